import errno
import os
import subprocess
import sys
from pathlib import Path

import psutil  # it must load before a test feigns another platform
import pygit2
import pytest

from actors.ports.workspaces import Place
from actors.reducers.errors import UnavailableError, UsageError
from actors.substrate.git import activity
from actors.substrate.git.repository import discover
from actors.substrate.git.workspaces.worktrees import Worktrees
from tests.git.processes import shell
from tests.support import wait_for


def test_outside_a_repository_there_is_none_even_without_git(folder, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert discover(folder.root) is None


def test_it_is_found_from_below_whatever_a_hook_exported(project, monkeypatch):
    below = project.write("a/b/c", "").parent
    monkeypatch.setenv("GIT_DIR", str(project.outside))
    found = discover(below)
    assert (found.root, found.common_dir) == (project.root, project.root / ".git")


def test_the_current_branch_may_be_unborn_or_absent(project, repository):
    project.git("switch", "-q", "--detach")
    assert repository.current_branch() is None
    project.git("switch", "-q", "--orphan", "new/one")
    assert repository.current_branch() == "new/one"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("git init -q --bare", "bare repository"),
        ("git init -q --object-format=sha256", "SHA-256"),
        (
            "git init -q; git config core.repositoryFormatVersion 1;"
            "git config extensions.refStorage reftable",
            "git refs migrate",
        ),
    ],
)
def test_a_repository_that_we_cannot_use_is_refused_by_cause(folder, script, cause):
    shell(folder.root, script)
    with pytest.raises(UsageError, match=cause):
        discover(folder.root)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [("PATH", "", "not installed"), ("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1", "safe.directory")],
)
def test_a_git_that_will_not_run_is_explained(project, monkeypatch, name, value, cause):
    monkeypatch.setenv(name, value)
    with pytest.raises(UsageError, match=cause):
        discover(project.root)


async def test_s7_a_runs_worktree_leads_to_the_checkout_it_was_made_from(project):
    linked = project.outside / "linked"
    project.git("worktree", "add", "-q", str(linked))
    worktrees = Worktrees(discover(linked), project.outside / "workspaces", "actors")
    opened = await worktrees.worktree(Place("T-1", 1), "main", [], reset=False)
    assert discover(Path(opened.folder)).root == linked


async def test_f29_a_full_disk_is_a_plain_error(repository):
    def write():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.raises(UnavailableError, match="No space left"):
        await repository.call(write)


def test_without_an_identity_commits_are_by_actors(repository, home):
    (home / ".gitconfig").unlink()
    me = repository.signature()
    assert (me.name, me.email) == ("actors", "actors@localhost")


def test_git_children_hold_our_files_in_a_session_of_their_own(repository):
    reader, writer = os.pipe()
    repository.hold_fds = (writer,)
    script = f"import os; os.write({writer}, str(os.getsid(0)).encode())"
    repository.run("-c", f'alias.probe=!{sys.executable} -c "{script}"', "probe")
    assert int(os.read(reader, 99)) != os.getsid(0)
    os.close(reader)
    os.close(writer)


@pytest.mark.parametrize("platform", [sys.platform, "darwin"])
def test_running_commands_are_seen_on_each_platform(project, monkeypatch, platform):
    monkeypatch.setattr(sys, "platform", platform)
    words = ["git", "-C", str(project.root), "cat-file", "--batch"]
    with subprocess.Popen(words, stdin=subprocess.PIPE) as git:
        seen = wait_for(lambda: activity.running([project.root]))
        assert seen == [activity.Command(git.pid, "cat-file", project.root)]


@pytest.mark.slow
def test_packs_that_pile_up_do_not_each_keep_a_descriptor(project, repository):
    contents, before = [b"%d" % n for n in range(200)], psutil.Process().num_fds()
    for content in contents:
        stream = b"blob\ndata %d\n%s\n" % (len(content), content)
        repository.run("fast-import", "--quiet", input=stream)
        assert repository.git[pygit2.hash(content)].data == content
    assert psutil.Process().num_fds() - before < 100

    project.git("repack", "-a", "-d", "--keep-unreachable")  # and so deletes those it has closed
    assert [repository.git.odb.read(pygit2.hash(it))[1] for it in contents] == contents
