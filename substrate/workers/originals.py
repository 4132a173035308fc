"""The engine's side of a worktree whose steps run in a copy. Everything here blocks."""

from contextlib import suppress
from pathlib import Path

import pygit2
from msgspec import json

from actors.ports.courier import Stay
from actors.reducers.errors import ActorsError
from actors.reducers.offers import Lodging
from actors.substrate.disk.durable import write_durably
from actors.substrate.git.trees import changed_between, commit_at, differences, edited, item_at
from actors.substrate.git.workspaces.history import head_of, snapshot_of
from actors.substrate.git.workspaces.worktree import Worktree
from actors.substrate.workers.packs import Homeward, Outward, Packer

_LODGING = "lodging"


class Original:
    def __init__(self, packer: Packer, folder: str) -> None:
        self._packer = packer
        self._repository = packer.repository
        self._worktree = Worktree(packer.repository, Path(folder))

    def lodging(self) -> Lodging:
        with suppress(FileNotFoundError):
            return json.decode((self._worktree.records / _LODGING).read_bytes(), type=Lodging)
        return Lodging()

    def lodge(self, lodging: Lodging) -> None:
        with self._worktree.turn():
            write_durably(self._worktree.records / _LODGING, json.encode(lodging))

    def outward(self, stay: Stay) -> Outward:
        with self._worktree.turn():
            stay.snapshot = stay.snapshot or self._worktree.snapshot()
            facts = (stay.origin.commit, stay.origin.setup, stay.origin.copy)
            return Outward(stay.id, stay.copy or "", stay.tip, stay.snapshot, stay.number, *facts)

    def land(self, stay: Stay, work: Homeward) -> None:
        """All of it or none. Doing it again changes nothing."""
        with self._worktree.turn():
            if work.number > stay.number:
                if work.snapshot != stay.snapshot:
                    self._packer.unpack(work.pack)
                    self._take_in(stay, work.snapshot)
                stay.snapshot, stay.number = work.snapshot, work.number

    def _take_in(self, stay: Stay, theirs: str) -> None:
        worktree, git, call = self._worktree, self._repository.git, self._repository.call_blocking
        ours = worktree.snapshot()
        wanted = call(_joined, git, stay.snapshot, ours, theirs)
        try:
            worktree.move_to(wanted, stay.origin.copy, known=ours)
            if (found := worktree.snapshot()) != wanted:
                lost = call(changed_between, git, found, wanted)
                raise ActorsError(
                    f"its change to {min(lost, default='a commit')!r} can't be made on the "
                    "engine's machine, where that is a submodule or a file of `copy`. "
                    "Have the step commit the submodule's new commit, or leave that file alone."
                )
        except ActorsError:
            worktree.move_to(ours, stay.origin.copy, known=wanted)
            raise


def _joined(git: pygit2.Repository, began: str, ours: str, theirs: str) -> str:
    """`theirs`, with what a person has changed here meanwhile."""
    if ours == began:
        return theirs
    old, here, there = (commit_at(git, it).tree for it in (began, ours, theirs))
    changes = differences(old, there)
    tree = edited(git, here, {path: new for path, (_, new) in changes.items()})
    # A file displaces a folder of its name, so each side's changes are looked for in the result.
    both = (*changes.items(), *differences(old, here).items())
    clashes = [repr(path) for path, (_, new) in both if item_at(tree, path) != new]
    first = head_of(git, began)
    heads = {head_of(git, ours), head_of(git, theirs)} - {first}
    if clashes or len(heads) > 1:
        raise ActorsError(
            f"it changed {min(clashes, default='HEAD')} on another machine while that was changed "
            "in the run's worktree too. Edit a worktree only while none of its steps runs."
        )
    head = heads.pop() if heads else first
    return snapshot_of(git, head, head, str(tree.id), ())
