"""Artifacts on disk: read-only files, `artifacts/<SHA-256>` in the store.

Each is sealed with a modification time that follows from its digest. Any write breaks the seal, so
one `stat` finds an accident. A writer can restore the seal, so whatever leaves is hashed again.
"""

import hashlib
import math
import os
import re
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from anyio import to_thread
from msgspec import json

from actors.reducers.errors import ActorsError, UsageError
from actors.substrate.disk.durable import sync
from actors.substrate.disk.locks import exclusive

PIECE_BYTES = 2**20
DIGEST = re.compile(r"[0-9a-f]{64}")
_REFERENCE = re.compile(rb'"digest":"([0-9a-f]{64})"')


class FileArtifacts:
    """But for `read`, its methods block."""

    def __init__(self, store: Path) -> None:
        self.folder = store.absolute() / "artifacts"

    def put(self, pieces: Iterable[bytes], scratch: Path) -> tuple[str, int]:
        """Store the bytes durably, by way of a file in `scratch`. Gives their digest and size."""
        import tempfile

        fd, partial = tempfile.mkstemp(".artifact", dir=scratch)
        try:
            with open(fd, "wb") as file:
                hashed = hashlib.sha256()
                for piece in pieces:
                    hashed.update(piece)
                    file.write(piece)
                file.flush()
                digest, size = hashed.hexdigest(), file.tell()
                _seal(fd, digest)
                os.fsync(fd)
            self.folder.mkdir(exist_ok=True)
            with self.turn():
                os.replace(partial, self.folder / digest)  # which also mends a damaged one
        except BaseException:
            os.unlink(partial)
            raise
        sync(self.folder)
        sync(self.folder.parent)
        return digest, size

    def turn(self) -> AbstractContextManager[None]:
        """Keeps `gc` from removing an artifact just as it is stored again."""
        return exclusive(self.folder.with_suffix(".lock"), math.inf)

    def has(self, digest: str) -> bool:
        return os.path.exists(self.folder / digest)

    def require_whole(self, digest: str, *, trust_seal: bool = True) -> None:
        with suppress(FileNotFoundError):
            if trust_seal and os.stat(self.folder / digest).st_mtime == _seal_time(digest):
                return
        self.rehash(digest)

    def rehash(
        self, digest: str, copy: Path | None = None, stopped: Callable[[], bool] = lambda: False
    ) -> int:
        """Check every byte, and give their number. A `copy` gets the very bytes that are hashed."""
        try:
            file = open(self.folder / digest, "rb")  # noqa: SIM115
        except FileNotFoundError:
            raise _unusable(digest, "is not in the store") from None
        with file, open(copy, "xb") if copy else nullcontext() as target:
            hashed = hashlib.sha256()
            while piece := file.read(PIECE_BYTES):
                if stopped():
                    raise ActorsError("It was stopped.")
                hashed.update(piece)
                if target:
                    target.write(piece)
            if hashed.hexdigest() != digest:
                raise _unusable(digest, "was changed after it was stored")
            if target:
                os.fchmod(target.fileno(), 0o400)
            with suppress(OSError):
                _seal(file.fileno(), digest)
            return file.tell()

    async def read(self, digest: str) -> AsyncIterator[bytes]:
        if not DIGEST.fullmatch(digest):
            raise UsageError(
                f"{digest!r} is not a digest. Give all 64 characters of an artifact's `digest`, "
                "as it stands in the run's state."
            )
        await to_thread.run_sync(lambda: self.require_whole(digest, trust_seal=False))
        with open(self.folder / digest, "rb") as file:
            while piece := await to_thread.run_sync(file.read, PIECE_BYTES):
                yield piece


def digests_in(state: object) -> set[str]:
    """Those that it may refer to artifacts by, at any depth."""
    return set(map(bytes.decode, _REFERENCE.findall(json.encode(state))))


def _unusable(digest: str, fault: str) -> ActorsError:
    return ActorsError(
        f"The artifact {digest} {fault}. Run the step that makes it again. "
        "A step that wants to change or move an artifact must work on a copy."
    )


def _seal(fd: int, digest: str) -> None:
    os.fchmod(fd, 0o400)
    os.utime(fd, (_seal_time(digest),) * 2)


def _seal_time(digest: str) -> int:
    """An even second between 2001 and 2018, which any file system can hold."""
    return 10**9 + 2 * int(digest[:7], 16)
