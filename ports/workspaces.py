"""The folders that runs work in, and the review of what they changed.

Any method may raise UnavailableError if trying again can help, or another ActorsError if not.
Each is idempotent, and safe to call again after a crash in the middle of it.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

from actors.ports.corpus import Deferred, Moved, Written
from actors.reducers.orders.feedback import Standing
from actors.reducers.orders.lease import Change, Tips

if TYPE_CHECKING:
    from actors.reducers.runs.events import ScratchCopy


class Place(Struct, frozen=True, gc=False):
    """Names a workspace: the order or run that it is for, and the fence it was made under."""

    owner: str
    epoch: int


class Opened(Struct, frozen=True):
    """`fresh` says that the folder was just made, so it has not been set up."""

    folder: str
    fresh: bool


class Committed(Struct, frozen=True):
    change: Change
    paths: tuple[str, ...]


class Conflict(Struct, frozen=True):
    paths: tuple[str, ...]


class Combined(Struct, frozen=True):
    """In `commit`, the files in `conflicts` have conflict markers."""

    commit: str
    conflicts: tuple[str, ...] = ()


class Workspaces(Protocol):
    async def scratch(self, place: Place) -> Opened:
        """An empty folder that needs no repository, or the one made before."""

    async def scratch_mark(self, place: Place) -> int:
        """What tells the scratch folder from another host's.

        0 if it is gone, or is empty and has no part in a copy.
        """

    async def worktree(self, place: Place, at: str, copy: Sequence[str], *, reset: bool) -> Opened:
        """A worktree that holds `at`, which is a revision or a snapshot.

        One that exists is left as it is, unless `reset`: then what differs from `at` is saved
        under a ref and undone, and ignored files stay. `copy` names files or patterns of the
        user's checkout to bring along; they are never part of a snapshot or a commit.
        """

    async def snapshot(self, place: Place) -> str:
        """Durably record the worktree's files and commits, and disturb neither."""

    async def commit(
        self, place: Place, base: str, snapshot: str, message: str, leave_out: Sequence[str]
    ) -> Committed | None:
        """The snapshot as commits on `base`, kept under a ref; None if it has the same files.

        It needs no worktree. The paths in `leave_out` stay as they are at `base`. No branch
        moves until `Reviews.offer`. Raise UndeliverableError if the commits would leave work
        behind, or hold what they must not. If `base` is a merge that `combine` left with markers,
        none may remain, and the result is one merge commit that takes its place.
        """

    async def combine(self, change: Change, other: str, message: str) -> Combined | Conflict:
        """The change with the revision `other` merged in, as a commit to make a worktree at.

        Conflict is for one that markers can't show, such as in a binary or deleted file.
        """

    async def changed(self, old: str, new: str) -> tuple[str, ...]:
        """The paths that differ between two revisions."""

    async def places(self, owner: str | None = None) -> list[Place]:
        """The workspaces that exist: all, or one owner's."""

    def folder(self, place: Place) -> str:
        """Where the workspace is, or would be."""

    async def discard(self, place: Place) -> str | None:
        """Remove the workspace, after saving any work in it under a ref, which is returned.

        If the work can't be saved, raise and leave the workspace.
        """


class ScratchCopies(Protocol):
    """How a scratch folder follows its run to another host."""

    async def take(self, place: Place, last: "ScratchCopy | None") -> "ScratchCopy":
        """Durably store the folder as it is now, or say why its files must stay on this host.

        If it has changed from a `last` copy, it gets a new mark.
        """

    async def restore(self, place: Place, digest: str) -> None:
        """Replace the folder with the files of that copy, and give it a new mark."""


class Reviews(Protocol):
    async def offer(self, change: Change, replacing: str = "") -> None:
        """Put the change on its branch. Whatever else the branch held is saved under a ref.

        On a forge this is the push. It looks before it sends, and raises UndeliverableError
        sooner than drop a commit that is not ours: it only fast-forwards, unless the branch is
        at exactly `replacing`, or all that it holds has been merged.
        """

    async def propose(self, change: Change, title: str, body: str) -> str:
        """Ask for a review of the offered branch, unless one is open. Its address, if any."""

    async def look(self, change: Change) -> Standing:
        """Where its review stands. Comments are only those of people with write access.

        Once it says merged, the order source's next answer includes that merge.
        """

    async def merged(self, change: Change) -> bool:
        """Whether the target branch has taken it in, by merge, squash or rebase, ever.

        It is asked often, so it goes by what has been fetched, and asks no forge.
        """

    async def merge(
        self, change: Change, message: str, at: Tips | None = None
    ) -> Written | Conflict | Deferred | Moved:
        """Land the branch, with any commits that a person added to it, on the target.

        Moved, with nothing done, if `at` is given and either branch is somewhere else.
        """

    async def recall(self, change: Change) -> None:
        """Take it out of the forge's merge queue. Then `merged` says whether that came too late."""

    async def retire(self, change: Change) -> None:
        """Delete the branch of a merged change, unless it holds more or is checked out."""
