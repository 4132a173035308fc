import errno
import itertools
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from actors.ports.corpus import Deferred, Moved, Written
from actors.reducers.errors import UnavailableError, UsageError
from actors.substrate.git.corpus.branch import Branch
from actors.substrate.git.corpus.files import FileUpdate
from actors.substrate.git.repository import discover
from tests.git.processes import at_change, die, fork, join, shell
from tests.support import Project, wait_for

VERDICT = {"work/a.md": b"done\n", "work/new.md": b"new\n"}


def close(branch, files=VERDICT):
    return branch.commit_files(branch.tip(), files, "Close")


def status(project):
    return set(project.git("status", "--porcelain=v1", "-b", "-uall").splitlines()[1:])


def landed(project, revision="main"):
    return project.git("show", f"{revision}:work/a.md") == "done"


def test_f23_only_our_files_are_committed_and_the_users_changes_survive(project, branch):
    shell(project.root, "echo staged > code.py; git add code.py; echo dirty > code.py; touch mine")
    before = status(project)
    assert close(branch) == Written(project.git("rev-parse", "main"))
    assert project.git("show", "--name-only", "--format=").split() == list(VERDICT)
    assert project.git("diff-files", "--name-only") == "code.py"
    assert status(project) == before
    assert project.git("reflog", "-1", "--format=%gs") == "actors: Close"
    project.git("commit", "-qm", "Mine")
    assert landed(project)
    assert project.git("show", "main:code.py") == "staged"
    assert (project.root / "code.py").read_text() == "dirty\n"


def test_a_write_needs_the_exact_tip_and_is_not_repeated(project, branch):
    tip = branch.tip()
    project.git("reset", "-q", "--hard", "HEAD~")
    assert branch.commit_files(tip, VERDICT, "Close") == Moved()
    assert close(branch) == close(branch)


def test_a_missing_or_unborn_branch_says_what_to_do(project, repository):
    with pytest.raises(UsageError, match=r"actors\.toml"):
        Branch(repository, "no such..").tip()
    project.git("switch", "-q", "--orphan", "new")
    with pytest.raises(UsageError, match="no commits yet"):
        Branch(repository, "new").tip()


@pytest.mark.parametrize("path", ["../out", ".git/config", "work", "code.py/below"])
def test_a_path_that_cannot_be_a_file_is_refused(branch, path):
    with pytest.raises(UsageError, match=path):
        close(branch, {path: b""})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "path"),
    [
        ("echo mine > work/a.md", "work/a.md"),
        ("echo mine > work/a.md; git add work; echo old > work/a.md", "work/a.md"),
        ("rm work/a.md", "work/a.md"),
        ("chmod +x work/a.md", "work/a.md"),
        ("git update-index --assume-unchanged work/a.md; echo mine > work/a.md", "work/a.md"),
        ("git update-index --skip-worktree work/a.md; echo mine > work/a.md", "work/a.md"),
        ("echo mine > work/new.md", "work/new.md"),
        ("echo new.md > .gitignore; echo mine > work/new.md", "work/new.md"),
        ("mkdir work/new.md; touch work/new.md/mine", "work/new.md"),
        ("ln -s nowhere work/new.md", "work/new.md"),
    ],
)
def test_s2_the_users_own_file_defers_the_write(project, branch, script, path):
    shell(project.root, script)
    before = status(project), branch.tip()
    result = close(branch)
    assert (result.paths, result.brief) == ((path,), False)
    assert (status(project), branch.tip()) == before
    assert not list(project.root.glob(".git/**/*.lock"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "begin",
    [
        "merge other",
        "rebase other",
        "rebase --apply other",
        "cherry-pick other",
        "bisect start @ @~2",
    ],
)
def test_s2_it_waits_for_an_unfinished_operation(project, branch, begin):
    shell(project.root, "git switch -qc other; echo 1 > code.py; git commit -qam 1")
    shell(project.root, "git switch -q main; echo 2 > code.py; git commit -qam 2")
    project.git(*begin.split(), check=False)
    command = begin.split()[0]
    assert f"git {command}" in close(branch).reason
    project.git(command, "reset" if command == "bisect" else "--abort")
    assert isinstance(close(branch), Written)


@pytest.mark.slow
@pytest.mark.parametrize("begin", ["rebase other", "rebase --apply other", "bisect start @ @~2"])
def test_s2_it_waits_for_another_worktree_that_will_come_back_to_the_branch(project, branch, begin):
    shell(project.root, "git switch -qc other; echo 1 > code.py; git commit -qam 1")
    linked = Project(project.outside / "linked")
    project.git("worktree", "add", "-q", str(linked.root), "main")
    shell(linked.root, "for n in 2 3; do echo $n > code.py; git commit -qam $n; done")
    linked.git(*begin.split(), check=False)
    assert branch.checkout() is None
    assert f"git {begin.split()[0]}" in close(branch).reason


def test_s2_the_verdict_lands_on_its_branch_wherever_that_is_checked_out(project, branch):
    project.git("switch", "-qc", "other")
    assert branch.checkout() is None
    close(branch)
    assert landed(project) and not landed(project, "other") and not status(project)
    linked = Project(project.outside / "linked")
    project.git("worktree", "add", "-q", str(linked.root), "main")
    assert branch.checkout() == linked.root
    close(branch, {"work/b.md": b"done\n"})
    assert (linked.root / "work/b.md").read_text() == "done\n"
    assert not status(linked)


def test_s2_it_waits_while_the_users_editor_is_open(project, branch):
    shell(project.root, "echo mine > code.py; git add code.py")
    editor = "touch ../editing; read go; echo Mine >"
    words = ["git", "-c", f"core.editor={editor}", "commit", "-q"]
    with subprocess.Popen(words, cwd=project.root, stdin=subprocess.PIPE) as commit:
        wait_for((project.root.parent / "editing").exists)
        assert not (project.root / ".git/index.lock").exists()
        assert "git commit" in close(branch).reason
    assert commit.returncode == 0
    assert isinstance(close(branch), Written)


@pytest.mark.parametrize("name", ["index.lock", "HEAD.lock", "refs/heads/main.lock"])
def test_f24_a_lock_of_someone_elses_is_never_deleted(project, branch, name):
    lock = project.write(f".git/{name}", "")
    os.utime(lock, (0, 0))
    assert close(branch).brief
    branch.recover()
    assert list(project.root.glob(".git/**/*.lock")) == [lock]
    lock.unlink()
    assert isinstance(close(branch), Written)


@pytest.mark.slow
@pytest.mark.parametrize("commits", [25, pytest.param(200, marks=pytest.mark.slow)])
def test_f24_a_user_commits_while_two_engines_write(project, branch, commits):
    def engine(name):
        mine = Branch(discover(project.root), "main")
        count = 0
        while count < 3 or not (project.outside / "stop").exists():
            count += isinstance(close(mine, {f"work/{name}.md": b"%d\n" % count}), Written)
            shell(project.outside, "sleep 0.05")

    engines = [fork(lambda name=name: engine(name)) for name in "ab"]
    try:
        for number in range(commits):
            if number % 5 == 0:  # lets the engines in
                wait_for(lambda: project.git("log", "-1", "--format=%s") == "Close")
            project.write("code.py", f"{number}\n")
            for words in (["add", "code.py"], ["commit", "-qm", "Mine", *["-a"] * (number % 2)]):
                while error := subprocess.run(
                    ["git", *words], cwd=project.root, capture_output=True
                ).stderr:
                    assert b"index.lock': File exists" in error
    finally:
        (project.outside / "stop").touch()
        assert [join(pid) for pid in engines] == [0, 0]
    touched = project.git("log", "--grep=Mine", "--name-only", "--format=").split()
    assert touched == ["code.py"] * commits
    assert not status(project)


def nothing(project):
    return {}


def unlock_and_work_on(project):
    shell(project.root, "find .git -name '*.lock' -delete; echo later > later; git add later")
    shell(project.root, "git commit -qm Mine later; echo mine >> work/a.md")
    return {"work/a.md": (project.root / "work/a.md").read_text(), "later": "later\n"}


def no_space():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "meanwhile"),
    [
        pytest.param(die, nothing, id="s2_killed"),
        pytest.param(die, unlock_and_work_on, id="s2_user_works_on", marks=pytest.mark.slow),
        pytest.param(no_space, nothing, id="f29_full_disk", marks=pytest.mark.slow),
    ],
)
def test_a_fault_at_any_moment_loses_nothing(project, branch, fault, meanwhile):
    shell(project.root, "echo staged > code.py; git add code.py; echo dirty > code.py")
    shutil.rmtree(project.root / ".git/hooks")
    for moment in itertools.count():
        copy = Project(Path(shutil.copytree(project.root, project.outside / str(moment))))

        def write(copy=copy, moment=moment):
            doomed = Branch(discover(copy.root), "main")
            at_change(moment, lambda: (os.mkfifo(copy.root.with_suffix(".hit")), fault()))
            try:
                close(doomed)
            except OSError as error:
                assert error.errno == errno.ENOSPC

        assert join(fork(write)) in (0, -signal.SIGKILL)
        if not copy.root.with_suffix(".hit").exists():
            break
        assert (copy.root / "work/a.md").read_text() in ("old\n", "done\n")
        theirs = meanwhile(copy)
        assert Branch(discover(copy.root), "main").recover() is None
        assert status(copy) == {"MM code.py"} | ({" M work/a.md"} if theirs else set()), moment
        assert all((copy.root / path).read_text() == text for path, text in theirs.items())
        assert not list(copy.root.glob(".git/**/*.lock"))
    assert moment > 20 and landed(copy)


def test_f29_a_file_that_does_not_fit_is_never_cut_short(project, branch):
    big = {"work/a.md": b"done\n" * 10_000}

    def write():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        cramped = Branch(discover(project.root), "main")
        with pytest.raises(UnavailableError):
            close(cramped, big)

    assert join(fork(write)) == 0
    assert not status(project) and not list(project.root.glob(".git/**/*.lock"))
    assert isinstance(close(branch, big), Written)


def test_s2_a_user_may_remove_the_lock_of_a_suspended_writer(project, branch, monkeypatch):
    prepare = FileUpdate.prepare

    def suspended(update):
        monkeypatch.undo()
        prepare(update)
        shell(project.root, "rm .git/index.lock; touch mine; git add mine")

    with monkeypatch.context() as monkeypatch:
        monkeypatch.setattr(FileUpdate, "prepare", suspended)
        assert close(branch).brief
    assert isinstance(close(branch), Written)
    assert status(project) == {"A  mine"}


def test_many_files_are_committed_at_once(project, branch):
    files = {f"work/{number}.md": b"done\n" * number for number in range(30)}
    assert isinstance(close(branch, files), Written)
    assert {path: (project.root / path).read_bytes() for path in files} == files
    assert not status(project) and not project.git("fsck", "--strict")


def test_a_suspended_writer_defers_the_others(project, branch):
    def write():
        stalled = Branch(discover(project.root), "main")
        at_change(14, lambda: os.kill(os.getpid(), signal.SIGSTOP))
        assert isinstance(close(stalled), Written)

    pid = fork(write)
    os.waitpid(pid, os.WUNTRACED)
    result = close(branch)
    os.kill(pid, signal.SIGCONT)
    assert isinstance(result, Deferred) and join(pid) == 0
    assert landed(project) and not status(project)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "on_disk"),
    [
        ("git config core.splitIndex true; git update-index --split-index", b"done\n"),
        ("git update-index --index-version 4; git gc -q", b"done\n"),
        ("git config core.autocrlf true; rm work/*; git checkout -q work", b"done\r\n"),
        ("git sparse-checkout set elsewhere", None),
        ("git sparse-checkout set --sparse-index elsewhere", None),
        (
            "git config filter.up.smudge 'tr a-z A-Z'; git config filter.up.clean 'tr A-Z a-z';"
            "echo 'work/* filter=up' > .git/info/attributes; rm work/*; git checkout -q work",
            b"DONE\n",
        ),
        (
            "git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib;"
            "git commit -qm Lib",
            b"done\n",
        ),
    ],
)
def test_the_checkouts_own_settings_hold(project, branch, script, on_disk):
    shell(project.root, script)
    assert isinstance(close(branch), Written)
    file = project.root / "work/a.md"
    assert (file.read_bytes() if file.exists() else None) == on_disk
    assert landed(project) and not status(project)


def test_modes_and_odd_names_are_kept(project, branch):
    shell(project.root, "chmod +x work/a.md; git commit -qam Mode")
    odd = ["work.md", "work/*.md", ":(top)x", '-a "b"\n', "é/\udcff.md"]
    for content in (b"1", b"2"):
        assert isinstance(close(branch, VERDICT | dict.fromkeys(odd, content)), Written)
    assert [(project.root / name).read_bytes() for name in odd] == [b"2"] * 5
    assert os.access(project.root / "work/a.md", os.X_OK) and not status(project)
    project.git("fsck", "--strict")


def test_advance_follows_every_kind_of_change_in_both_directions(project, branch):
    old = branch.tip()
    shell(project.root, "rm -r work code.py; touch work; mkdir code.py lib; touch code.py/x")
    shell(project.root, "rm README.md; ln -s work README.md; git add -A")
    shell(project.root, f"git update-index --add --cacheinfo 160000,{old},lib; git commit -qm All")
    new = branch.tip()
    for on, commit in ((new, old), (old, new)):
        assert branch.advance(on, commit) == Written(commit)
        assert not status(project)
