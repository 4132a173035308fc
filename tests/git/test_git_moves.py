"""A repository that is moved, copied or used from a second checkout; and work in a submodule."""

from contextlib import closing, suppress
from pathlib import Path

import pygit2
import pytest

from actors import root
from actors.ports.workspaces import Place
from actors.reducers.errors import ActorsError, UnavailableError
from actors.substrate.git.corpus.branch import Branch
from actors.substrate.git.repository import discover
from tests.git.processes import at_change, fork, join, shell
from tests.support import wait_for

PLACE = Place("T-1", 1)
SUBMODULE = "git -c protocol.file.allow=always submodule -q"


async def work_in(folder, script="echo work > new"):
    async with root.open_project(folder) as project:
        opened = await project.workspaces.worktree(PLACE, "main", [], reset=False)
    shell(opened.folder, script)
    return Path(opened.folder)


async def worktrees_of(folder):
    async with root.open_project(folder) as project:
        return [Path(project.workspaces.folder(it)) for it in await project.workspaces.places()]


def move(project):
    old, project.root = project.root, project.root.with_name("moved")
    old.rename(project.root)
    return old


def add_submodule(project):
    shell(project.root, f"git clone -q . ../lib; {SUBMODULE} add ../lib; git commit -qm Lib")


async def test_worktrees_and_their_submodules_work_again_after_a_move(project):
    add_submodule(project)
    worktree = await work_in(project.root, f"{SUBMODULE} update --init; touch new lib/new")
    deeper = project.outside / "deeper"
    project.root.rename(deeper)
    assert await worktrees_of(deeper) == [worktree]
    assert shell(worktree, "git status --porcelain").split() == ["M", "lib", "??", "new"]
    assert shell(worktree / "lib", "git status --porcelain") == "?? new"
    async with root.open_project(worktree) as inside:
        assert inside.root == str(deeper)


async def test_worktrees_beside_the_repository_move_with_it(project):
    project.write("actors.toml", '[engine]\nworktrees = "../trees"')
    await work_in(project.root)
    for name in (project.root.name, "trees"):
        project.root.with_name(name).rename(project.outside / name)
    project.root = project.outside / project.root.name
    [worktree] = await worktrees_of(project.root)
    assert shell(worktree, "git status --porcelain") == "?? new"
    assert str(worktree) in project.git("worktree", "list")


async def test_linked_checkouts_share_worktrees(project):
    project.git("worktree", "add", "-q", "../second")
    worktree = await work_in(project.root.with_name("second"))
    project.git("worktree", "remove", "../second")
    assert await work_in(project.root, "test -f new") == worktree


@pytest.mark.parametrize("original_moves", [False, True])
async def test_a_copy_and_a_newcomer_at_the_old_path_get_their_own(project, original_moves):
    worktree = await work_in(project.root)
    shell(project.root, "cp -a . ../copy")
    if original_moves:
        shell(project.outside, f"git clone -q ../moved '{move(project)}'")
        assert await worktrees_of(project.root.with_name("my project")) == []
    assert await worktrees_of(project.root.with_name("copy")) == []
    assert await work_in(project.root.with_name("copy"), "test ! -e new") != worktree
    assert await worktrees_of(project.root) == [worktree]
    assert shell(worktree, "git rev-parse --git-common-dir") == str(project.root / ".git")


@pytest.mark.slow
@pytest.mark.parametrize("moment", range(8, 44, 4))
def test_a_move_in_the_middle_of_a_commit_is_put_right(project, branch, moment):
    on, old = branch.tip(), project.root

    def write():
        at_change(moment, lambda: move(project))
        with suppress(ActorsError, OSError):
            Branch(discover(old), "main").commit_files(on, {"work/a.md": b"new"}, "Write")

    assert join(fork(write)) == 0 and not old.exists()
    project.root = old.with_name("moved")
    with closing(discover(project.root)) as repository:
        assert Branch(repository, "main").recover() is None
    assert project.git("status", "--porcelain") == ""
    assert project.commit() != on  # no lock is left in the way


def test_the_same_trouble_reads_the_same_each_time(repository):
    messages = set()
    for name in ("a1", "b2"):
        with pytest.raises(UnavailableError) as raised, repository.plain_errors():
            raise pygit2.GitError(f"'objects/tmp_object_git2_{name}': No space left on device")
        messages.add(str(raised.value))
    assert len(messages) == 1


@pytest.mark.slow
def test_an_engine_stops_when_its_repository_moves_and_loses_nothing(project):
    project.write(
        "actors.toml",
        """
        [process.implementation]
        steps.a = { run = "echo a >> $OUT/ran; echo precious > a" }
        steps.b.needs = ["a"]
        steps.b.run = "echo b >> $OUT/ran; until [ -e $OUT/go ]; do sleep .02; done; git status"
        """,
    )
    project.order("T-1")
    project.commit()
    engine = project.start("up", "--until-idle")
    wait_for(lambda: "b" in project.lines("ran"))
    old = move(project)
    (project.outside / "go").touch()
    assert engine.wait(30) == 1
    *before, last = engine.output.read_text().splitlines()
    assert "was moved or deleted" in last
    assert all("T-1" in line and "moved" not in line for line in before), before
    project.actors("up", "--until-idle")
    assert project.git("show", "actors/T-1:a") == "precious"
    assert project.lines("ran") == ["a", "b", "b"] and not old.exists()


@pytest.mark.slow
def test_f22_an_order_that_writes_in_a_submodule_is_parked_with_its_worktree(project, home):
    add_submodule(project)
    project.write("actors.toml", '[process.implementation]\nrun = "echo precious > lib/new"')
    project.order("T-1")
    project.commit()
    said = project.actors("up", "--until-idle", code=1).stdout
    [file] = home.glob("**/T-1@1/lib/new")
    assert f"parked: {file.parent} is a submodule" in said and "submodule update --init" in said
