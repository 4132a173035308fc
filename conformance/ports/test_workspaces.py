"""What every implementation of the Workspaces and Reviews ports promises."""

import asyncio
from pathlib import Path

import pytest

from actors.ports.corpus import Moved, Written
from actors.ports.workspaces import Conflict, Opened, Place
from actors.reducers.errors import UndeliverableError, UsageError
from actors.reducers.orders.feedback import Standing
from actors.reducers.orders.lease import Tips
from actors.substrate.disk.folders import Folders
from actors.substrate.git.corpus.branch import Branch
from actors.substrate.git.repository import discover
from actors.substrate.git.reviews import LocalReviews
from actors.substrate.git.workspaces.worktrees import Worktrees
from conformance.memory.workspaces import MemoryReviews, MemoryWorkspaces

ONE, TWO = Place("T-1", 1), Place("T-2", 1)
START = {"README.md": b"A project.\n", "order.md": b"ready\n"}


class InMemory:
    def __init__(self):
        self.workspaces = MemoryWorkspaces()
        self.reviews = MemoryReviews(self.workspaces)
        self.base = self.workspaces.land(START)
        self.workspaces.checkout[".env"] = b"secret"

    def write(self, place, path, content):
        self.workspaces.files[place][path] = content

    def files(self, place):
        return self.workspaces.files[place]

    def saved(self):
        return self.workspaces.saved

    def branches(self):
        return self.reviews.branches

    async def files_at(self, revision):
        return await self.workspaces.files_at(revision)


class InGit:
    def __init__(self, project, repository):
        self.project = project
        self.workspaces = Worktrees(repository, project.outside / "workspaces", "actors")
        self.reviews = LocalReviews(Branch(repository, "main"))
        project.write("order.md", START["order.md"])
        self.base = project.commit()
        project.write(".env", "secret")

    def write(self, place, path, content):
        Path(self.workspaces.folder(place), path).write_bytes(content)

    def files(self, place):
        found = Path(self.workspaces.folder(place)).iterdir()
        return {path.name: path.read_bytes() for path in found if path.name != ".git"}

    def saved(self):
        return {ref: self._files_at(ref) for ref in self._refs("refs/actors/saved/")}

    def branches(self):
        return {
            r.removeprefix("refs/heads/"): id for r, id in self._refs("refs/heads/actors/").items()
        }

    async def files_at(self, revision):
        return self._files_at(revision)

    def _refs(self, prefix):
        lines = self.project.git("for-each-ref", "--format=%(refname) %(objectname)", prefix)
        return dict(line.split() for line in lines.splitlines())

    def _files_at(self, revision):
        paths = self.project.git("ls-tree", "--name-only", revision).splitlines()
        return {
            path: self.project.git("show", f"{revision}:{path}").encode() + b"\n" for path in paths
        }


@pytest.fixture(params=["memory", "git"])
def world(request):
    return make_world(request)


@pytest.fixture(params=["memory", "git", "folders"])
def workspaces(request, tmp_path):
    if request.param == "folders":
        return Folders(tmp_path / "workspaces")
    return make_world(request).workspaces


def make_world(request):
    if request.param == "memory":
        return InMemory()
    project = request.getfixturevalue("project")
    repository = discover(project.root)
    request.addfinalizer(repository.close)
    return InGit(project, repository)


async def work(world, place, files, leave_out=()):
    await world.workspaces.worktree(place, world.base, [".env"], reset=False)
    for path, content in files.items():
        world.write(place, path, content)
    snapshot = await world.workspaces.snapshot(place)
    return await world.workspaces.commit(place, world.base, snapshot, "Work", leave_out)


async def test_a_scratch_folder_is_made_once_and_discarded(workspaces):
    assert await workspaces.places() == []
    assert await workspaces.scratch(ONE) == Opened(workspaces.folder(ONE), fresh=True)
    assert await workspaces.scratch(ONE) == Opened(workspaces.folder(ONE), fresh=False)
    assert await workspaces.places() == [ONE]
    assert [await workspaces.discard(ONE) for _ in range(2)] == [None, None]
    assert await workspaces.places() == []


async def test_s8_places_give_back_the_exact_owner(workspaces):
    owners = ["a..b", "x.lock", "Fix cache", "../up", "a@1", "50%41", "c++", "é\n", "long " * 99]
    places = {Place(owner, epoch) for owner in owners for epoch in (1, 12)}
    for place in places:
        await workspaces.scratch(place)
    assert set(await workspaces.places()) == places


async def test_without_a_repository_a_worktree_is_refused_with_the_fix(tmp_path):
    with pytest.raises(UsageError, match="git init"):
        await Folders(tmp_path).worktree(ONE, "main", [], reset=False)


async def test_a_worktree_that_exists_is_left_as_it_is(world):
    assert (await world.workspaces.worktree(ONE, world.base, [".env"], reset=False)).fresh
    assert world.files(ONE) == START | {".env": b"secret"}
    world.write(ONE, "new", b"x\n")
    assert not (await world.workspaces.worktree(ONE, world.base, [".env"], reset=False)).fresh
    assert world.files(ONE) == START | {".env": b"secret", "new": b"x\n"}


async def test_s5_a_reset_saves_the_leftovers_and_restores_the_snapshot(world):
    await world.workspaces.worktree(ONE, world.base, [".env"], reset=False)
    world.write(ONE, "log", b"1\n")
    snapshot = await world.workspaces.snapshot(ONE)
    world.write(ONE, "log", b"1\n2\n")
    world.write(ONE, "half", b"h\n")
    for _ in range(2):
        assert not (await world.workspaces.worktree(ONE, snapshot, [".env"], reset=True)).fresh
        assert world.files(ONE) == START | {"log": b"1\n", ".env": b"secret"}
        assert list(world.saved().values()) == [START | {"log": b"1\n2\n", "half": b"h\n"}]


async def test_s5_another_place_can_start_from_a_snapshot(world):
    await work(world, ONE, {"log": b"1\n"})
    snapshot = await world.workspaces.snapshot(ONE)
    await world.workspaces.worktree(Place("T-1", 2), snapshot, [], reset=True)
    assert world.files(Place("T-1", 2)) == START | {"log": b"1\n"}


async def test_s7_a_commit_leaves_out_copies_and_the_paths_it_is_told_to(world):
    files = {"new": b"x\n", "order.md": b"done\n", ".env": b"other"}
    committed = await work(world, ONE, files, leave_out=["order.md"])
    assert committed.paths == ("new",)
    assert (committed.change.branch, committed.change.base) == ("actors/T-1", world.base)
    assert await world.files_at(committed.change.head) == START | {"new": b"x\n"}
    assert world.branches() == {}
    assert await work(world, ONE, files, leave_out=["order.md"]) == committed


async def test_s3_no_change_makes_no_commit(world):
    assert await work(world, ONE, {}) is None
    assert await world.workspaces.discard(ONE) is None
    assert await work(world, TWO, {"order.md": b"done\n"}, leave_out=["order.md"]) is None


async def test_f22_discard_saves_the_work_and_a_commit_needs_no_worktree(world):
    await world.workspaces.worktree(ONE, world.base, [".env"], reset=False)
    world.write(ONE, "new", b"x\n")
    snapshot = await world.workspaces.snapshot(ONE)
    ref = await world.workspaces.discard(ONE)
    assert world.saved() == {ref: START | {"new": b"x\n"}}
    assert await world.workspaces.places() == []
    assert (await world.workspaces.commit(ONE, world.base, snapshot, "Work", [])).paths == ("new",)


@pytest.mark.slow
async def test_a_change_goes_from_offer_to_merge_and_leaves_nothing_behind(world):
    first, second = await asyncio.gather(
        work(world, ONE, {"a": b"a\n"}), work(world, TWO, {"b": b"b\n"})
    )
    for place, change in (ONE, first.change), (TWO, second.change):
        await world.reviews.offer(change)
        await world.reviews.offer(change)
        assert await world.workspaces.discard(place) is None
        await world.reviews.retire(change)
        assert world.branches() == {change.branch: change.head}
        assert not await world.reviews.merged(change)
        landed = await world.reviews.merge(change, "Merge")
        assert isinstance(landed, Written)
        assert await world.reviews.merge(change, "Merge") == landed
        await world.reviews.retire(change)
        assert await world.reviews.merged(change)
    assert await world.files_at(landed.revision) == START | {"a": b"a\n", "b": b"b\n"}
    assert world.branches() == world.saved() == {}


async def test_a_conflict_names_its_paths(world):
    first = await work(world, ONE, {"README.md": b"one\n"})
    second = await work(world, TWO, {"README.md": b"two\n", "b": b"b\n"})
    await world.reviews.merge(first.change, "Merge")
    assert await world.reviews.merge(second.change, "Merge") == Conflict(("README.md",))
    assert not await world.reviews.merged(second.change)


async def test_an_offer_saves_what_the_branch_held(world):
    first = await work(world, ONE, {"a": b"1\n"})
    await world.reviews.offer(first.change)
    second = await work(world, Place("T-1", 2), {"a": b"2\n"})
    await world.reviews.offer(second.change)
    assert world.branches() == {"actors/T-1": second.change.head}
    assert list(world.saved().values()) == [START | {"a": b"1\n"}]


async def offered(world, place, path, content):
    change = (await work(world, place, {path: content})).change
    await world.reviews.offer(change)
    return change


async def test_a_look_shows_a_conflict_under_one_key_and_then_the_merge(world):
    one = await offered(world, ONE, "README.md", b"One.\n")
    two = await offered(world, TWO, "README.md", b"Two.\n")
    assert await world.reviews.propose(two, "Title", "Body") == ""
    assert await world.reviews.look(two) == Standing("open", two.head)

    await world.reviews.merge(one, "Merge")

    standing = await world.reviews.look(two)
    assert [(it.kind, it.text) for it in standing.remarks] == [("conflict", "README.md")]
    assert await world.reviews.look(two) == standing
    assert (await world.reviews.look(one)).state == "merged"


async def test_a_merge_at_given_tips_lands_the_combined_files_or_nothing(world):
    one, two = await offered(world, ONE, "a", b"1\n"), await offered(world, TWO, "b", b"2\n")
    target = (await world.reviews.merge(one, "Merge")).revision
    combined = await world.workspaces.combine(two, target, "Update")

    for stale in (Tips(two.head, world.base), Tips(one.head, target)):
        assert await world.reviews.merge(two, "Merge", stale) == Moved()
    landed = await world.reviews.merge(two, "Merge", Tips(two.head, target))

    assert await world.files_at(landed.revision) == await world.files_at(combined.commit)
    assert await world.workspaces.changed(world.base, landed.revision) == ("a", "b")


async def test_a_combined_conflict_is_committed_only_without_its_markers(world):
    one = await offered(world, ONE, "README.md", b"One.\n")
    two = await offered(world, TWO, "README.md", b"Two.\n")
    workspaces, place = world.workspaces, Place("T-2", 2)
    target = (await world.reviews.merge(one, "Merge")).revision
    combined = await workspaces.combine(two, target, "Update")
    await workspaces.worktree(place, combined.commit, (), reset=False)

    async def commit():
        snapshot = await workspaces.snapshot(place)
        return await workspaces.commit(place, combined.commit, snapshot, "Resolve", ())

    assert combined.conflicts == ("README.md",) and b"<<<<<<< " in world.files(place)["README.md"]
    with pytest.raises(UndeliverableError, match=r"README\.md"):
        await commit()
    world.write(place, "README.md", b"Both.\n")
    assert (await world.files_at((await commit()).change.head))["README.md"] == b"Both.\n"
