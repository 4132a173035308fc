"""A worktree and its copy in another repository, with no server between them."""

from contextlib import closing
from pathlib import Path

import pytest

from actors.ports.courier import Stay
from actors.reducers.errors import ActorsError
from actors.reducers.graph.format import Step
from actors.reducers.masking import Masks
from actors.reducers.offers import Lodging
from actors.reducers.runs.job import Job, Origin
from actors.substrate.git.repository import discover
from actors.substrate.git.workspaces.worktree import Worktree
from actors.substrate.workers import packs
from actors.substrate.workers.copies import Copies, Visit
from actors.substrate.workers.originals import Original
from tests.support import Project


class Pair:
    def __init__(self, base, near, far, tmp_path):
        self.here = Project(tmp_path / "T-1@1")
        self.far = Project(far.root)
        self.worktree = Worktree(near, self.here.root)
        self.worktree.open(base, (), reset=False)
        self.stay = Stay("V-1", Origin(base, None, ()), Lodging(), "O-1", base)
        self._near, self._far = packs.Packer(near, Masks), packs.Packer(far, Masks)
        self._original = Original(self._near, str(self.here.root))
        self.copies = Copies(self._far, tmp_path / "copies")

    def visit(self):
        outward = self._original.outward(self.stay)
        self._far.unpack(self._near.pack(outward.base, outward.snapshot, self._far.haves()))
        visit = Visit(self.copies, Job("R-1", "a#1", 1, Step("a"), {}, "T-1@1"), outward)
        assert visit.enter()
        self.there = Project(Path(visit.folder))
        return closing(visit)

    def land(self, work):
        self._original.land(self.stay, work)

    def files(self):
        return {it.name: it.read_text() for it in self.here.root.glob("*.txt")}


@pytest.fixture
def pair(project, tmp_path):
    project.git("init", "-q", str(tmp_path / "far"))
    with closing(discover(project.root)) as near, closing(discover(tmp_path / "far")) as far:
        yield Pair(project.git("rev-parse", "HEAD"), near, far, tmp_path)


@pytest.mark.slow
def test_a_report_that_comes_late_or_twice_undoes_nothing(pair):
    with pair.visit() as one, pair.visit() as two:
        pair.there.write("a.txt", "first")
        early = one.leave()
        pair.there.write("a.txt", "second")
        late = two.leave()

    for work in (late, early, late):
        pair.land(work)
        assert pair.files() == {"a.txt": "second"}


@pytest.mark.parametrize("name", ["mine.txt", "a.txt"])
def test_an_edit_by_hand_is_kept_while_a_step_is_away(pair, name):
    with pair.visit() as visit:
        pair.there.write("a.txt", "a step's")
        pair.there.write("b.txt", "a step's")
        pair.here.write(name, "by hand")
        work = visit.leave()

    if name == "a.txt":
        with pytest.raises(ActorsError, match=r"changed 'a\.txt' on another machine"):
            pair.land(work)
        assert pair.files() == {"a.txt": "by hand"}
    else:
        pair.land(work)
        assert pair.files() == {"a.txt": "a step's", "b.txt": "a step's", name: "by hand"}


def test_commits_that_came_back_are_saved_with_their_worktree(pair, project):
    with pair.visit() as visit:
        pair.there.write("a.txt", "committed")
        made = pair.there.commit()
        pair.land(visit.leave())

    assert project.git("rev-parse", pair.worktree.discard()) == made


def test_a_copy_is_removed_only_once_no_step_uses_it(pair):
    with pair.visit():
        [(name, run)] = pair.copies.runs().items()
        pair.copies.remove(name, run)
        assert pair.there.root.exists()

    pair.copies.remove(name, run)

    assert not pair.there.root.exists() and not pair.copies.runs()


def test_work_that_is_too_large_to_carry_is_refused(pair, monkeypatch):
    with pair.visit() as visit:
        pair.there.write("a.txt", "more than ten bytes")
        monkeypatch.setattr(packs, "MOST_BYTES", 10)

        with pytest.raises(ActorsError, match="too much to carry"):
            visit.leave()


def test_a_file_made_by_hand_is_not_displaced_by_a_file_named_as_its_folder(pair):
    with pair.visit() as visit:
        pair.there.write("notes", "a step's")
        pair.here.write("notes/mine.txt", "by hand")
        work = visit.leave()

    with pytest.raises(ActorsError, match=r"changed 'notes/mine\.txt' on another machine"):
        pair.land(work)
    assert (pair.here.root / "notes/mine.txt").read_text() == "by hand"


@pytest.mark.parametrize(
    ("is_committed", "is_dirty"), [(False, False), (True, False), (False, True)]
)
def test_copy_does_not_put_a_workers_tracked_file_over_the_work(pair, is_committed, is_dirty):
    pair.far.write("a.txt", "out of date")
    pair.far.commit()
    if is_dirty:
        pair.far.write("a.txt", "the worker's own")
    pair.here.write("a.txt", "first")
    if is_committed:
        pair.here.commit()
    pair.stay.origin = Origin(pair.stay.origin.commit, None, ("*.txt",))

    with pair.visit() as visit:
        pair.there.write("a.txt", (pair.there.root / "a.txt").read_text() + " second")
        pair.land(visit.leave())

    assert pair.files() == {"a.txt": "first second"}
