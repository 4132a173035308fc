"""The Storage port: the store's files, and the refs of its repository if it has one."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from anyio import to_thread

from actors.ports.storage import KeptRef, Stored
from actors.substrate.disk.artifacts import DIGEST, FileArtifacts
from actors.substrate.disk.folders import remove_tree
from actors.substrate.git.refs import delete_unmoved
from actors.substrate.git.repository import Repository
from actors.substrate.git.workspaces import kept
from actors.substrate.steps.outputs import FileOutputs


class DiskStorage:
    def __init__(self, store: Path, repository: Repository | None) -> None:
        self._outputs = FileOutputs(store)
        self._artifacts = FileArtifacts(store)
        self._repository = repository

    async def outputs(self) -> dict[str, int]:
        def measure() -> dict[str, int]:
            return {it.name: _size(it.path) for it in _entries(self._outputs.store / "logs")}

        return await to_thread.run_sync(measure)

    async def remove_outputs(self, runs: Collection[str]) -> None:
        def remove() -> None:
            for run in runs:
                with suppress(FileNotFoundError):  # another gc is at it
                    remove_tree(self._outputs.folder(run))

        await to_thread.run_sync(remove)

    async def size(self, folder: str) -> int:
        return await to_thread.run_sync(_size, folder)

    async def artifacts(self) -> dict[str, Stored]:
        def measure() -> dict[str, Stored]:
            files = (it for it in _entries(self._artifacts.folder) if DIGEST.fullmatch(it.name))
            return {it.name: stored for it in files if (stored := _stored(it.path))}

        return await to_thread.run_sync(measure)

    async def remove_artifacts(self, artifacts: Mapping[str, Stored]) -> set[str]:
        def remove(digest: str) -> bool:
            path = self._artifacts.folder / digest
            with self._artifacts.turn():
                if same := _stored(path) == artifacts[digest]:
                    path.unlink()
            return same

        return await to_thread.run_sync(lambda: set(filter(remove, artifacts)))

    async def refs(self) -> list[KeptRef]:
        repository = self._repository
        return await repository.call(kept.listed, repository) if repository else []

    async def merged(
        self, refs: Collection[KeptRef], tip: str, closures: Mapping[str, str]
    ) -> set[str]:
        assert self._repository
        return await self._repository.call(kept.merged, self._repository.git, refs, tip, closures)

    async def remove_refs(self, refs: Collection[KeptRef]) -> set[str]:
        assert self._repository
        targets = {ref.name: ref.commit for ref in refs}
        return await to_thread.run_sync(delete_unmoved, self._repository, targets)


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def _size(top: str) -> int:
    size, entries = 0, _entries(top)
    while entries:
        if (entry := entries.pop()).is_dir(follow_symlinks=False):
            entries += _entries(entry.path)
        else:
            with suppress(FileNotFoundError, PermissionError):
                size += entry.stat(follow_symlinks=False).st_size
    return size


def _stored(path: str | Path) -> Stored | None:
    """The modification time is the artifact's seal, so its age is told by the inode's."""
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return None
    return Stored(status.st_size, status.st_ctime_ns)
