"""Compare-and-swap on single keys, which is all that leases need."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from msgspec import Struct


class Coordination(Protocol):
    """Keys look like `orders/<safe name>`. Values never repeat in a key."""

    async def get(self, key: str) -> bytes | None:
        """The current value."""

    async def swap(self, key: str, expected: bytes | None, value: bytes) -> bool:
        """Store `value` durably if the key holds `expected`. Of racing callers, one wins.

        False means that the key held something else. After UnavailableError the value may
        have been stored.
        """

    async def delete(self, expected: Mapping[str, bytes]) -> set[str]:
        """Delete each key that holds its value, and return those. A crash may bring one back."""

    async def list(self, prefix: str, *, but: Collection[str] = ()) -> dict[str, bytes]:
        """Every key under a prefix that ends in a slash, with its value.

        The caller has no use for the keys in `but`, which may be left out to save time.
        """


class Cargo(Struct, frozen=True):
    """What travels with a key's value, in the same commit."""

    files: dict[str, bytes] = {}  # by plain name
    revisions: tuple[str, ...] = ()  # snapshots or commits, which can be used wherever it is read


class SharedCoordination(Coordination, Protocol):
    """Keys that other machines swap too, through a remote that may be slow or out of reach.

    Reads need no network. They give all keys as of the last `refresh`, and every swap that
    returns, won or lost, has made one. A plain `swap` keeps the key's cargo.
    """

    @property
    def machine(self) -> str:
        """Names this clone to people. It stays the same, and no other clone has it."""

    @property
    def former_names(self) -> Collection[str]:
        """What `machine` was before the clone was moved, or its host renamed."""

    @property
    def trouble(self) -> str:
        """Why the remote was out of reach at the last try, or takes no swap for now; else empty."""

    def refreshed_ms(self) -> int:
        """When any process of this machine last refreshed, or 0. It is cheap enough to poll."""

    async def refresh(self) -> None:
        """Learn what the keys hold now, and where the corpus and the branches in review are."""

    async def publish(
        self,
        key: str,
        expected: bytes | None,
        value: bytes,
        cargo: Cargo | None = None,
        *,
        renewal: bool = False,
    ) -> bool:
        """A `swap` that also replaces the cargo, if one is given: both or neither.

        A renewal waits a moment for the others of its heartbeat, and is never crowded out.
        UndeliverableError means that the remote refuses this cargo, and nothing was stored.
        """

    async def cargo(self, key: str, value: bytes) -> Cargo | None:
        """What travels with `value`, or None if the key holds something else by now."""


class Stowage(Protocol):
    """Artifacts as a revision of a cargo, and back. The copy of a scratch folder is one."""

    async def stow(self, digests: Sequence[str]) -> str:
        """A revision that holds them, but for any that is missing or holds a secret."""

    async def unload(self, commit: str) -> None:
        """Store the artifacts of such a revision on this machine, if it is here."""

    async def recover(self, paths: Mapping[str, str], snapshot: str) -> None:
        """Store each artifact, by digest, whose bytes the snapshot has at its path."""
