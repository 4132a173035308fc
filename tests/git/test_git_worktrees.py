import asyncio
import itertools
import os
import shutil
import signal
from pathlib import Path

import pytest

from actors.ports.workspaces import Place
from actors.reducers.errors import ActorsError, UndeliverableError, UsageError
from actors.substrate.git.repository import discover
from actors.substrate.git.workspaces.worktrees import Worktrees
from tests.git.processes import at_change, die, fork, join, shell

PLACE = Place("T-1", 1)
SUBMODULE = "git -c protocol.file.allow=always submodule -q"
COMMIT_IN_LIB = "echo fix >> lib/code.py; git -C lib commit -qam Fix"


@pytest.fixture
def run(project, branch, worktrees):
    return Run(project, branch.tip(), worktrees)


class Run:
    def __init__(self, project, base, worktrees):
        self.project, self.base, self.worktrees = project, base, worktrees
        self.folder = Path(worktrees.folder(PLACE))
        self.copy = [".env"]
        project.write(".env", "secret")

    async def open(self, at=None, reset=False):
        return await self.worktrees.worktree(PLACE, at or self.base, self.copy, reset=reset)

    async def step(self, script):
        await self.open()
        shell(self.folder, script)
        return await self.worktrees.snapshot(PLACE)

    async def deliver(self, script):
        snapshot = await self.step(script)
        return await self.worktrees.commit(PLACE, self.base, snapshot, "Rest", ["work/a.md"])

    def refs(self, kind=""):
        return self.project.git(
            "for-each-ref", "--format=%(refname)", f"refs/actors/{kind}"
        ).split()

    def everything_kept(self):
        return self.project.git("log", "-p", "--glob=refs/*")


async def test_a_worktree_is_detached_runs_no_hooks_and_leaves_no_trace(project, run):
    for name in ("post-checkout", "post-index-change", "reference-transaction"):
        project.write(f".git/hooks/{name}", f"#!/bin/sh\ntouch '{project.outside}/ran'").chmod(
            0o755
        )
    await run.open()
    assert f"{run.folder}\nHEAD {run.base}\ndetached" in project.git(
        "worktree", "list", "--porcelain"
    )
    assert await run.worktrees.snapshot(PLACE) == run.base
    assert await run.worktrees.discard(PLACE) is None
    assert not (project.outside / "ran").exists()
    assert len(project.git("worktree", "list").splitlines()) == 1
    assert not run.refs() and not list(run.folder.parent.iterdir())


async def test_s7_a_steps_commits_are_delivered_without_the_order_or_copies(project, run):
    committed = await run.deliver(
        "echo 1 > code.py; git commit -qam First; echo cheat > work/a.md; git add -A;"
        "echo 2 > code.py; git commit -qam Second; touch rest"
    )
    history = f"{run.base}..{committed.change.head}"
    assert project.git("log", "--format=%s", history).split() == ["Rest", "Second", "First"]
    assert committed.paths == ("code.py", "rest")
    assert "cheat" not in project.git("log", "-p", history)
    assert await run.worktrees.discard(PLACE)  # the edit to the order is not lost either
    assert "secret" not in run.everything_kept()


@pytest.mark.slow
async def test_s5_a_snapshot_disturbs_nothing_and_a_reset_restores_commits_too(project, run):
    look = "git log --format=%s; git status --porcelain --ignored; cat code.py"
    snapshot = await run.step(
        "printf 'cache\\nforced\\n' > .gitignore; git add .gitignore; git commit -qm Ignore;"
        "touch cache forced new; git add -f forced; echo x >> code.py; rm README.md"
    )
    before = shell(run.folder, look)
    await run.step("echo x >> code.py; git add -A; git commit -qm Half; git switch -qc side")
    shell(run.folder, "echo hidden >> .gitignore; touch hidden; git init -q sub; touch sub/f")
    project.git("gc", "-q", "--prune=now")
    await run.open(snapshot, reset=True)
    assert shell(run.folder, look) == before
    assert await run.worktrees.snapshot(PLACE) == snapshot
    assert project.git("log", "-1", "--format=%s", "side") == "Half"
    assert "hidden" in project.git("log", "--name-only", "--glob=refs/actors/saved/*")


async def test_s5_a_reset_ends_a_merge_and_clears_the_locks_of_a_killed_git(run):
    snapshot = await run.step(
        "echo 1 > code.py; git commit -qam 1; git tag one; git checkout -q @~;"
        "echo 2 > code.py; git commit -qam 2; git merge one || true;"
        'touch "$(git rev-parse --git-dir)/index.lock"'
    )
    assert "<<<<" in run.project.git("show", f"{snapshot}:code.py")
    await run.open(run.base, reset=True)
    assert shell(
        run.folder, "git commit -q --allow-empty -m Next; git log --format=%s"
    ).split() == [
        "Next",
        "Change",
        "Begin",
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    "script",
    [
        "git sparse-checkout set --sparse-index elsewhere",
        "git config core.splitIndex true; git config core.autocrlf true",
        "git rm -qr .; git commit -qm Empty",
    ],
)
async def test_a_worktree_is_whole_whatever_the_checkout_is_like(project, run, script):
    shell(project.root, script)
    run.base = project.git("rev-parse", "main")
    assert await run.step("true") == run.base
    assert (await run.deliver("mkdir -p work; echo new > work/b.md")).paths == ("work/b.md",)
    assert await run.worktrees.discard(PLACE) is None


async def test_a_file_that_a_later_step_ignores_is_not_delivered(run):
    await run.step("touch junk")
    assert (await run.deliver("echo junk > .gitignore")).paths == (".gitignore",)


async def test_snapshots_stay_right_once_the_index_is_kept(project, run):
    await run.open()
    [index] = project.root.glob(".git/worktrees/*/index")
    os.utime(index, (1, 1))
    assert (await run.deliver("echo new > code.py")).paths == ("code.py",)
    assert list(project.root.glob(".git/actors/worktrees/*/index-*"))
    assert await run.deliver("echo old > code.py") is None


@pytest.mark.slow
@pytest.mark.parametrize(
    "script",
    [
        "git checkout -q @~; git checkout main -- .",
        "git switch -q --orphan lone; git checkout main -- .",
        "git switch -qc side",
        "rm .git",
        'rm -r "$(git rev-parse --git-dir)"',
        "chmod -R a-w work",
    ],
)
async def test_the_files_are_delivered_on_the_base_whatever_a_step_did(project, run, script):
    committed = await run.deliver(f"{script}; echo new > new")
    assert committed.paths == ("new",)
    assert project.git("rev-parse", f"{committed.change.head}~") == run.base
    await run.worktrees.discard(PLACE)
    assert not run.folder.exists()


async def test_f22_edits_untracked_files_and_detached_commits_are_saved(project, run):
    await run.open()
    shell(run.folder, "echo left > code.py; git commit -qam Left; git checkout -q @~")
    shell(run.folder, "echo detached > code.py; git commit -qam Own")
    shell(run.folder, "echo edited > README.md; echo untracked > new")
    ref = await run.worktrees.discard(PLACE)
    project.git("gc", "-q", "--prune=now")
    assert project.git("show", f"{ref}:new", f"{ref}:README.md").split() == ["untracked", "edited"]
    assert project.git("show", f"{ref}:code.py") == "detached"
    assert "+left" in run.everything_kept()
    assert run.refs() == run.refs("saved")


async def test_f22_a_worktree_whose_work_cannot_be_saved_stays(project, run):
    await run.step("echo work > new")
    project.write(".git/refs/actors/saved", run.base)
    with pytest.raises(ActorsError):
        await run.worktrees.discard(PLACE)
    assert (run.folder / "new").read_text() == "work\n"


async def test_f22_a_nested_repository_gives_its_files_and_keeps_its_commits(run):
    committed = await run.deliver(
        "git init -q a; touch a/f; git init -q a/b; touch a/b/g; git init -q empty;"
        "git -C a/b add g; git -C a/b commit -qm Own"
    )
    assert committed.paths == ("a/b/g", "a/f")
    with pytest.raises(ActorsError, match="a/b is a repository of its own"):
        await run.worktrees.discard(PLACE)
    shutil.rmtree(run.folder / "a/b/.git")
    assert await run.worktrees.discard(PLACE) is None


@pytest.fixture
def with_submodule(project, run):
    shell(project.root, f"git clone -q . ../lib; {SUBMODULE} add ../lib; git commit -qm Lib")
    run.base = project.git("rev-parse", "main")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo precious > lib/mine", "not initialised"),
        (f"{SUBMODULE} update --init; echo precious > lib/mine", "uncommitted changes"),
        (f"{SUBMODULE} update --init; echo fix >> lib/code.py", "uncommitted changes"),
        (f"{SUBMODULE} update --init; {COMMIT_IN_LIB}", "on no remote"),
        (f"{SUBMODULE} update --init; {COMMIT_IN_LIB}; git commit -qam Bump", "on no remote"),
    ],
)
async def test_f22_work_in_a_submodule_is_neither_delivered_nor_removed(
    run, with_submodule, script, cause
):
    with pytest.raises(UndeliverableError, match=f"T-1@1/lib is a submodule .*{cause}"):
        await run.deliver(script)
    files = sorted((run.folder / "lib").iterdir())
    with pytest.raises(ActorsError, match=cause):
        await run.worktrees.discard(PLACE)
    assert files and sorted((run.folder / "lib").iterdir()) == files


@pytest.mark.slow
async def test_a_submodule_that_is_untouched_or_pushed_holds_nothing_back(run, with_submodule):
    assert await run.deliver("mkdir lib/empty") is None
    assert await run.deliver(f"rmdir lib/empty; {SUBMODULE} update --init") is None
    pushed = await run.deliver(f"{COMMIT_IN_LIB}; git -C lib push -q origin HEAD:refs/heads/fix")
    assert pushed.paths == ("lib",)
    assert await run.worktrees.discard(PLACE) is None


async def test_a_worktree_deleted_by_hand_comes_back_and_the_users_own_stay(project, run):
    project.git("worktree", "add", "-q", "../unplugged")
    shutil.rmtree(project.root.parent / "unplugged")
    snapshot = await run.step("echo work > new")
    shutil.rmtree(run.folder)
    assert (await run.open(snapshot)).fresh
    assert (run.folder / "new").exists() and not run.refs("saved")
    shutil.rmtree(run.folder)
    assert project.git("rev-parse", await run.worktrees.discard(PLACE)) == snapshot
    assert "unplugged" in project.git("worktree", "list")


async def test_a_folder_from_an_earlier_clone_is_never_deleted(project, run):
    await run.step("echo work > new")
    shell(project.root, "rm -r .git/actors .git/worktrees")
    with pytest.raises(ActorsError, match="no record"):
        await run.worktrees.discard(PLACE)
    assert (await run.open()).fresh
    assert len(list(run.folder.parent.glob("*.old-*/new"))) == 1
    assert await run.worktrees.places() == [PLACE]


async def test_copy_takes_patterns_and_folders_and_spares_tracked_files(project, run):
    shell(project.root, "mkdir -p keys/deep; echo secret > keys/deep/k; echo secret > README.md")
    run.copy = ["keys", "*.md", "*.py", ".e*", "absent"]
    committed = await run.deliver("grep -q secret keys/deep/k README.md; echo new > code.py")
    assert committed.paths == ("code.py",)
    await run.open(reset=True)
    assert shell(run.folder, "cat keys/deep/k README.md .env").split() == ["secret"] * 3
    assert "secret" not in run.everything_kept()
    with pytest.raises(UsageError, match="not inside"):
        await run.worktrees.worktree(Place("T-2", 1), run.base, ["../outside"], reset=False)


async def test_s8_many_places_with_any_name_work_at_once(project, run):
    async def work(owner):
        place = Place(owner, 1)
        opened = await run.worktrees.worktree(place, run.base, [], reset=False)
        shell(opened.folder, "touch new; git add new; git commit -qm Work")
        snapshot = await run.worktrees.snapshot(place)
        committed = await run.worktrees.commit(place, run.base, snapshot, "Work", [])
        project.git("check-ref-format", "--branch", committed.change.branch)
        project.git("fsck")
        return await run.worktrees.discard(place)

    owners = ["a..b", "x.lock", "Fix cache", "-f", "é/*", "long" * 99]
    assert await asyncio.gather(*map(work, owners)) == [None] * 6


@pytest.mark.slow
async def test_f22_a_kill_at_any_moment_loses_no_work(project, run):
    async def life(place, moment):
        worktrees = Worktrees(discover(project.root), run.folder.parent, "actors")
        at_change(moment, die)
        folder = (await worktrees.worktree(place, run.base, [".env"], reset=False)).folder
        Path(folder, "new").write_text(f"first {moment}\n")
        await worktrees.worktree(place, run.base, [".env"], reset=True)
        Path(folder, "new").write_text(f"second {moment}\n")
        await worktrees.snapshot(place)
        await worktrees.discard(place)

    for moment in itertools.count():
        place = Place("T-1", moment)
        code = join(fork(lambda p=place, m=moment: asyncio.run(life(p, m))))
        if code == 0:
            break
        assert code == -signal.SIGKILL
        project.git("worktree", "list")
        new = Path(run.worktrees.folder(place), "new")
        work = new.read_text().strip() if new.exists() else ""
        await run.worktrees.worktree(place, run.base, [".env"], reset=True)
        assert shell(new.parent, "git status --porcelain") == "?? .env", moment
        await run.worktrees.discard(place)
        assert work in run.everything_kept(), moment
    assert moment > 50 and await run.worktrees.places() == []
    assert run.refs() == run.refs("saved") and "secret" not in run.everything_kept()


async def test_a_slow_discard_leaves_a_worktree_that_was_made_after_its_turn(run):
    in_turn = run.worktrees._in_turn

    async def then_suspended(place, work):
        run.worktrees._in_turn = in_turn
        saved = await in_turn(place, work)
        await run.open()  # `retry --from`, in another engine
        (run.folder / "new").write_text("work")
        return saved

    await run.open()
    run.worktrees._in_turn = then_suspended
    await run.worktrees.discard(PLACE)
    assert (run.folder / "new").read_text() == "work"
