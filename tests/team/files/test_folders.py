"""A seat's folder and the project's side of it, on real git."""

import pytest

from actors.reducers.errors import ActorsError, RefusedError
from actors.reducers.team.files.carried import (
    Candidate,
    Carried,
    Content,
    File,
    Repository,
    Work,
    digest_of,
)
from actors.substrate.disk.artifacts import FileArtifacts
from actors.substrate.git.repository import discover
from actors.substrate.seats import capturing
from actors.substrate.seats.folder import GitSeatFolder
from actors.substrate.seats.project import GitSeatFiles
from tests.team.files.disk import MESS, all_of, files_in, shell


class Sides:
    def __init__(self, project):
        project.write(".gitignore", "cache/\n*.log\n")
        project.write("gone.txt", "Going.\n")
        project.write("src/app.py", "print(1)\n")
        self.project, self.base = project, project.commit()
        self.repository = discover(project.root)
        self.files = GitSeatFiles(FileArtifacts(project.outside), self.repository)

    async def seat(self, name, carried=None, clone=None):
        folder = GitSeatFolder(self.project.outside / name, self.base, clone, None)
        await folder.create(await self.files.history(self.base, await folder.have()), carried)
        return folder


@pytest.fixture
def sides(project):
    yield (sides := Sides(project))
    sides.repository.close()


@pytest.mark.slow
async def test_all_that_a_seat_has_is_made_again_in_another_folder(sides):
    first = await sides.seat("first", clone=sides.repository.common_dir)
    shell(first.path, MESS)
    before = all_of(first.path)
    carried = await first.capture()
    second = await sides.seat("second", carried)
    assert all_of(second.path) == before == all_of(first.path)
    assert "A local commit" in before[1]
    assert not carried.work.left


async def test_a_candidate_makes_the_seats_files_in_the_runs_folder(sides):
    seat = await sides.seat("seat")
    shell(
        seat.path, f"{MESS}\nrm -rf nested src; echo file > src; echo 1 > a.log; git add -f a.log"
    )
    candidate = await seat.candidate()
    for _ in range(2):
        await sides.files.bring(candidate, str(sides.project.root))
    expected = files_in(seat.path) | {"tool": (0o100755, b"#!/bin/sh\n")}
    del expected["cache/only"]
    assert files_in(sides.project.root) == expected
    tree, _ = await sides.files.applied(candidate)
    assert await sides.files.tree_of(sides.project.commit()) == tree


async def test_a_candidate_spares_other_changes_and_overwrites_none(sides):
    ours = Candidate(sides.base, {"README.md": Content(b"Ours\n"), "new": Content(b"New\n")})
    sides.project.write("src/app.py", "print(2)\n")
    sides.project.write("README.md", "Theirs\n")
    before = files_in(sides.project.root)
    with pytest.raises(ActorsError, match=r"Another step has changed.*README\.md"):
        await sides.files.bring(ours, str(sides.project.root))
    assert files_in(sides.project.root) == before
    sides.project.git("checkout", "README.md")
    await sides.files.bring(ours, str(sides.project.root))
    assert shell(sides.project.root, "cat README.md new src/app.py") == "Ours\nNew\nprint(2)\n"


async def test_what_is_too_large_to_carry_is_named_and_the_rest_is_kept(sides, monkeypatch):
    monkeypatch.setattr(capturing, "MOST_BYTES", 20_000)
    monkeypatch.setattr(capturing, "MOST_IN_IGNORED_FOLDER", 2)
    seat = await sides.seat("seat")
    shell(seat.path, "seq 9000 > big; echo 1 > small; mkdir cache; touch cache/a cache/b cache/c")
    work = (await seat.capture()).work
    assert (work.left, [*work.files]) == (("big", "cache"), ["small"])
    assert work.repositories[""].objects == ()  # the base's take up no room


async def test_too_much_history_is_refused_unless_the_seats_host_has_it(sides, monkeypatch):
    monkeypatch.setattr("actors.substrate.seats.project._MOST_HISTORY_BYTES", 10)
    with pytest.raises(ActorsError, match="Run the command in a full clone"):
        await sides.seat("far")
    assert (await sides.seat("near", clone=sides.repository.common_dir)).exists()


async def test_an_edit_is_saved_before_any_number_of_small_new_files(sides, monkeypatch):
    monkeypatch.setattr(capturing, "MOST_FILES", 3)
    seat = await sides.seat("seat")
    shell(seat.path, "seq 100 > src/app.py; touch a b c")
    assert "src/app.py" in (await seat.capture()).work.files


async def test_a_name_that_git_refuses_stops_no_saving_and_is_not_dropped_in_silence(sides):
    seat = await sides.seat("seat")
    shell(seat.path, "mkdir 'git~1' .Git.; touch 'git~1/a' .Git./b kept")
    work = (await seat.capture()).work
    assert ([*work.files], work.left) == (["kept"], (".Git./b", "git~1/a"))
    with pytest.raises(RefusedError, match=r"no file named \.Git\./b"):
        await seat.candidate()


@pytest.mark.parametrize(
    "repository",
    [
        Repository({"logs/HEAD": File(0o120000, digest_of(b"../out"))}, ()),
        Repository({}, (digest_of(b"../out"),)),
    ],
    ids=["a link among git's files", "no object"],
)
async def test_a_repository_that_git_could_not_have_made_is_refused(sides, repository):
    work = Work(sides.base, repositories={"": repository})
    with pytest.raises(RefusedError):
        await sides.seat("seat", Carried(work, {digest_of(b"../out"): b"../out"}))


async def test_a_repository_inside_the_folder_is_not_submitted_in_silence(sides):
    seat = await sides.seat("seat")
    shell(seat.path, "git init -q vendor; echo 1 > vendor/file")
    with pytest.raises(RefusedError, match="vendor/ is a git repository of its own"):
        await seat.candidate()


@pytest.mark.parametrize("name", ["../escaped", ".git/hooks/pre-commit", "out/escaped"])
async def test_carried_work_writes_nothing_outside_its_folder(sides, name):
    target = str(sides.project.outside).encode()
    files = {"out": File(0o120000, digest_of(target)), name: File(0o100755, digest_of(b""))}
    carried = Carried(Work(sides.base, files), {digest_of(target): target, digest_of(b""): b""})
    with pytest.raises(RefusedError):
        await sides.seat("seat", carried)
    assert not [
        *sides.project.outside.rglob("escaped"),
        *sides.project.outside.rglob("pre-*"),
    ]
