"""The Stowage port.

Artifacts travel in a commit of their own, as snapshots do, so that a heartbeat sends none again.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256

import pygit2
from anyio import to_thread
from pygit2.enums import FileMode

from actors.reducers.errors import ActorsError
from actors.reducers.masking import Masks
from actors.substrate.disk.artifacts import FileArtifacts
from actors.substrate.git.repository import NOBODY, Repository
from actors.substrate.git.trees import Item, edited, item_at, new_commit, writing

# Nobody means to commit what is in a scratch folder, and a remote may be public.
UNPUBLISHED = (
    "scratch folders are not published. If the remote's readers may see them, set "
    "publish_outputs = true under [coordination]."
)


class GitStowage:
    def __init__(
        self, repository: Repository, artifacts: FileArtifacts, masks: Callable[[], Masks]
    ) -> None:
        self._repository = repository
        self._artifacts = artifacts
        self._masks = masks

    async def keep(self, data: bytes) -> None:
        await to_thread.run_sync(self._put, data)

    async def stow(self, digests: Sequence[str]) -> str:
        def commit(masks: Masks) -> str:
            git, items = self._repository.git, {}
            for digest in digests:
                if (data := self._read(digest)) is not None and not masks.found_in(data):
                    with writing():
                        items[digest] = Item(FileMode.BLOB, str(git.create_blob(data)))
            nobody, tree = pygit2.Signature(*NOBODY, 0, 0), edited(git, None, items)
            return str(new_commit(git, nobody, "Artifacts of a run\n", tree.id, []))

        return await self._repository.call(commit, self._masks())

    async def unload(self, commit: str) -> None:
        def store() -> None:
            for blob in self._tree(commit) or ():
                if isinstance(blob, pygit2.Blob) and not self._artifacts.has(str(blob.name)):
                    self._put(blob.data)

        await self._repository.call(store)

    async def recover(self, paths: Mapping[str, str], snapshot: str) -> None:
        def store() -> None:
            if not (tree := self._tree(snapshot)):
                return
            for digest, path in paths.items():
                item = item_at(tree, os.path.normpath(path))
                if item and item.mode != FileMode.COMMIT and not self._artifacts.has(digest):
                    data = self._repository.git[item.id].read_raw()
                    if sha256(data).hexdigest() == digest:
                        self._put(data)

        await self._repository.call(store)

    def _tree(self, commit: str) -> pygit2.Tree | None:
        found = self._repository.git.get(commit)
        return found.tree if isinstance(found, pygit2.Commit) else None

    def _read(self, digest: str) -> bytes | None:
        with suppress(ActorsError):
            self._artifacts.require_whole(digest)
            return (self._artifacts.folder / digest).read_bytes()
        return None

    def _put(self, data: bytes) -> None:
        self._artifacts.put([data], self._artifacts.folder.parent)
