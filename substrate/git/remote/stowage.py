"""The Stowage port, and which scratch folders may go to a remote.

Artifacts travel in a commit of their own, as snapshots do, so that a heartbeat sends none again.
"""

import os
import stat
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256

import pygit2
from anyio import to_thread
from pygit2.enums import FileMode

from actors.reducers.errors import ActorsError
from actors.reducers.masking import Masks
from actors.substrate.artifacts import FileArtifacts
from actors.substrate.git.repository import NOBODY, Repository, join_paths, split_paths
from actors.substrate.git.trees import EMPTY_BLOB, Item, edited, item_at, new_commit, writing
from actors.substrate.scratch.copies import Contents, contents_of

# What lies beside these answers to rules of its own, and a repository's packs can't be searched.
_OF_GIT = {".git", ".gitignore"}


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

    async def recover(self, paths: Mapping[str, str], snapshot: str, scratch_copy: str) -> None:
        def found_at(path: str, tree: pygit2.Tree | None, contents: Contents) -> Iterator[bytes]:
            if tree and (item := item_at(tree, path)) and item.mode != FileMode.COMMIT:
                yield self._repository.git[item.id].read_raw()
            if entry := contents.get(os.fsencode(path)):
                yield entry.data

        def store() -> None:
            tree = self._tree(snapshot) if snapshot else None
            copy = self._read(scratch_copy) if scratch_copy else None
            contents = contents_of(copy) if copy else {}
            for digest, path in paths.items():
                if not self._artifacts.has(digest):
                    for data in found_at(os.path.normpath(path), tree, contents):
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


def require_nothing_ignored(repository: Repository, contents: Contents) -> None:
    """A scratch folder is held to the rules of the checkout, as if its files were there."""
    names = sorted(os.fsdecode(it) for it in contents)
    private = [it for it in names if os.path.basename(it).casefold() in _OF_GIT]
    files = [it for it in names if not stat.S_ISDIR(contents[os.fsencode(it)].mode)]
    for name in private or _ignored(repository, files):
        why = "marks files as git's own" if private else "is a file that git ignores"
        raise ActorsError(
            f"{name!r} {why}, so the folder was not published. Have the step remove it, or set "
            "publish_outputs = true under [coordination] if the remote's readers may see it."
        )


def _ignored(repository: Repository, paths: Sequence[str]) -> list[str]:
    """Through an index, since `git check-ignore` refuses a path that is a link in the checkout."""
    with tempfile.TemporaryDirectory() as folder:
        env = {"GIT_INDEX_FILE": os.path.join(folder, "index")}
        entries = join_paths([f"100644 {EMPTY_BLOB}\t{path}" for path in paths])
        repository.run("update-index", "-z", "--index-info", input=entries, env=env)
        ask = ("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
        return split_paths(repository.run(*ask, env=env))
