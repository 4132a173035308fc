"""The ScratchCopies port. A copy is the whole folder as one artifact, so it needs no repository."""

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256

from anyio import to_thread
from msgspec import msgpack

from actors.ports.artifacts import Artifacts
from actors.ports.workspaces import Place
from actors.reducers.errors import ActorsError, UnavailableError
from actors.reducers.masking import Masks
from actors.reducers.runs.events import ScratchCopy
from actors.substrate.disk.folders import Folders, names_in
from actors.substrate.scratch import files

Contents = dict[bytes, files.Entry]


def contents_of(copy: bytes) -> Contents:
    return msgpack.decode(copy, type=Contents)


@dataclass(frozen=True)
class ArtifactCopies:
    """What `keep` is given, `artifacts` can read."""

    folders: Folders
    artifacts: Artifacts
    keep: Callable[[bytes], Awaitable[None]]
    masks: Callable[[], Masks]
    most_bytes: int
    refusal: str = ""  # why only an empty folder is copied, if so

    async def take(self, place: Place, last: ScratchCopy | None) -> ScratchCopy:
        copy = await self._copy(place, last)
        if last and last.digest and copy != last:
            # If this step is superseded, the folder goes back to the last copy.
            with suppress(OSError):
                await to_thread.run_sync(self.folders.mark_anew, place)
        return copy

    async def _copy(self, place: Place, last: ScratchCopy | None) -> ScratchCopy:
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
        folder = self.folders.folder(place)
        if self.refusal and names_in(folder):  # any other reason might name one of its files
            raise ActorsError(self.refusal)
        contents = {} if self.refusal else files.read_folder(folder, self.most_bytes)
        data = msgpack.encode(dict(sorted(contents.items())))
        digest = sha256(data).hexdigest()
        if last and last.digest == digest:
            return digest, b""
        files.require_no_secret(contents, masks)
        return digest, data
