"""The ScratchCopies port. A copy is the whole folder as one artifact, so it needs no repository."""

import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from hashlib import sha256

from anyio import to_thread
from msgspec import msgpack

from actors.ports.artifacts import Artifacts
from actors.ports.workspaces import Place
from actors.reducers.errors import ActorsError, UnavailableError
from actors.reducers.masking import Masks
from actors.reducers.runs.events import ScratchCopy
from actors.substrate.folders import Folders
from actors.substrate.scratch import files

Contents = dict[bytes, files.Entry]


def contents_of(copy: bytes) -> Contents:
    return msgpack.decode(copy, type=Contents)


@dataclass(frozen=True)
class ArtifactCopies:
    """What `keep` is given, `artifacts` can read. `screen` blocks, and refuses what must stay."""

    folders: Folders
    artifacts: Artifacts
    keep: Callable[[bytes], Awaitable[None]]
    masks: Callable[[], Masks]
    most_bytes: int
    screen: Callable[[Contents], None] | None = None

    async def take(self, place: Place, last: ScratchCopy | None) -> ScratchCopy:
        try:
            digest, data = await to_thread.run_sync(self._pack, place, last, self.masks())
            if data:
                await self.keep(data)
        except UnavailableError:
            raise
        except ActorsError as error:
            return ScratchCopy(withheld=str(error))
        except OSError as error:
            name = os.fsdecode(error.filename or "its folder")
            return ScratchCopy(withheld=f"{name} could not be copied: {error.strerror}.")
        return ScratchCopy(digest)

    async def restore(self, place: Place, digest: str) -> None:
        def fill(folder: str) -> None:
            files.apply(folder, files.changes({}, contents_of(data)))

        data = b"".join([piece async for piece in self.artifacts.read(digest)])
        await to_thread.run_sync(self.folders.refill, place, fill)

    def _pack(self, place: Place, last: ScratchCopy | None, masks: Masks) -> tuple[str, bytes]:
        """No bytes, if they are those of the last copy."""
        self.folders.keep_mark(place)
        contents = files.read_folder(self.folders.folder(place), self.most_bytes)
        data = msgpack.encode(dict(sorted(contents.items())))
        digest = sha256(data).hexdigest()
        if last and last.digest == digest:
            return digest, b""
        if last and last.digest:  # if this step is superseded, the folder goes back to that copy
            self.folders.mark_anew(place)
        files.require_no_secret(contents, masks)
        if self.screen:
            self.screen(contents)
        return digest, data
