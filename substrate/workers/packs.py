"""Snapshots as git packs, for a repository that may lack anything. Everything here blocks."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from actors.reducers.errors import ActorsError, UnavailableError
from actors.reducers.masking import Masks
from actors.substrate.git.packing import pack_of
from actors.substrate.git.repository import Repository
from actors.substrate.git.workspaces.leaks import why_unfit
from actors.substrate.scratch.files import MOST_BYTES

_MOST_HAVES = 1000


class Outward(Struct, frozen=True):
    """What a worker is told of a worktree. It follows from the `Stay`."""

    stay: str
    copy: str
    tip: str
    snapshot: str
    number: int
    base: str
    setup: str | None
    copied: tuple[str, ...]


class Homeward(Struct, frozen=True):
    """The copy as a step left it. Of two from one stay, the higher `number` includes the other."""

    snapshot: str
    number: int
    pack: bytes


class Packer:
    def __init__(self, repository: Repository, masks: Callable[[], Masks]) -> None:
        self.repository = repository
        self._masks = masks

    def has(self, *commits: str) -> bool:
        """With all their files, which an interrupted `unpack` may have left out."""
        try:
            self.repository.run("rev-list", "--objects", "--quiet", *commits, "--not", "--all")
        except UnavailableError:
            raise
        except ActorsError:
            return False
        return True

    def haves(self) -> list[str]:
        listed = self.repository.run("rev-list", f"--max-count={_MOST_HAVES}", "--all")
        return listed.decode().split()

    def pack(self, base: str, snapshot: str, haves: Sequence[str], *more: str) -> bytes:
        """These commits, for a repository with `haves`. The work since `base` is screened."""
        if why := why_unfit(self.repository, base, snapshot, self._masks()):
            raise ActorsError(f"its work was not carried between machines, because {why}")
        pack = pack_of(self.repository, (base, snapshot, *more), haves, MOST_BYTES)
        if pack is None:
            raise ActorsError(
                f"its commits and files come to over {MOST_BYTES >> 20} MiB, too much to carry "
                "between machines. Bring the worker's clone up to date, and list large files "
                "in .gitignore."
            )
        return pack

    def unpack(self, pack: bytes) -> None:
        self.repository.run("unpack-objects", "-q", input=pack)
