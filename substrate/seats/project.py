"""The SeatFiles port, on the project's repository and artifacts."""

import os
import tempfile
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path

import pygit2
from anyio import to_thread
from pygit2.enums import FileMode

from actors.reducers.errors import ActorsError, UnavailableError, UsageError
from actors.reducers.masking import Masks
from actors.reducers.team.files.carried import Candidate, History, Kind, decoded
from actors.substrate.disk.artifacts import FileArtifacts
from actors.substrate.git.packing import pack_of
from actors.substrate.git.repository import Repository, join_paths, split_paths
from actors.substrate.git.trees import Item, commit_at, differences, edited, item_at, writing
from actors.substrate.git.workspaces.leaks import why_unfit
from actors.substrate.seats.disk import is_file

MODES: dict[Kind, int] = {
    "file": FileMode.BLOB,
    "executable": FileMode.BLOB_EXECUTABLE,
    "link": FileMode.LINK,
}
_MOST_HISTORY_BYTES = 256 * 2**20


async def _nothing(*_: object) -> None:
    pass


class GitSeatFiles:
    """If the project has several hosts, `send` shares an artifact and `fetch` brings a commit."""

    def __init__(
        self,
        artifacts: FileArtifacts,
        repository: Repository | None,
        masks: Callable[[], Masks] = Masks,
        send: Callable[[str, int], Awaitable[None]] = _nothing,
        fetch: Callable[[str], Awaitable[None]] = _nothing,
    ) -> None:
        self._artifacts = artifacts
        self._repository = repository
        self._masks = masks
        self._send = send
        self._fetch = fetch

    async def put(self, data: bytes) -> str:
        store = self._artifacts.folder.parent
        try:
            digest, size = await to_thread.run_sync(self._artifacts.put, [data], store)
        except OSError as error:
            raise UnavailableError(f"{store}: {error.strerror}. Make room there.") from error
        await self._send(digest, size)
        return digest

    async def tree_of(self, commit: str, but: Collection[str] = (), as_in: str = "") -> str:
        repository = await self._with(commit)
        return await repository.call(_tree_of, repository.git, commit, but, as_in)

    async def unfit(self, base: str, snapshot: str) -> str:
        repository = await self._with(snapshot)
        if not (masks := self._masks()):
            return ""
        with repository.plain_errors():
            return await to_thread.run_sync(why_unfit, repository, base, snapshot, masks)

    async def history(self, commit: str, have: Collection[str]) -> History:
        repository = await self._with(commit)
        pack = await to_thread.run_sync(pack_of, repository, [commit], have, _MOST_HISTORY_BYTES)
        if pack is None:
            raise UsageError(
                f"The seat's host lacks over {_MOST_HISTORY_BYTES >> 20} MiB of the history. "
                "Run the command in a full clone of the repository, after `git fetch`."
            )
        shallow = repository.common_dir / "shallow"
        return History(pack, shallow.read_bytes() if shallow.exists() else b"")

    async def contents(self, commit: str, paths: Collection[str]) -> list[bytes]:
        repository = await self._with(commit)
        return await repository.call(contents_at, repository.git, commit, paths)

    async def applied(self, candidate: Candidate) -> tuple[str, list[str]]:
        repository = await self._with(candidate.base)
        return await repository.call(_applied, repository.git, candidate)

    async def bring(self, candidate: Candidate, folder: str) -> None:
        repository = await self._with(candidate.base)
        tree, paths = await self.applied(candidate)
        with repository.plain_errors():
            await to_thread.run_sync(_bring, repository, Path(folder), candidate.base, tree, paths)

    async def _with(self, commit: str) -> Repository:
        if not self._repository:
            raise UsageError("This project is not in a git repository, so a seat has no files.")
        await self._fetch(commit)
        return self._repository


def contents_at(git: pygit2.Repository, commit: str, paths: Collection[str]) -> list[bytes]:
    tree = commit_at(git, commit).tree
    items = (item_at(tree, path) for path in paths)
    return [git[it.id].read_raw() for it in items if it and it.mode != FileMode.COMMIT]


def _tree_of(git: pygit2.Repository, commit: str, but: Collection[str], as_in: str) -> str:
    tree = commit_at(git, commit).tree
    items = {path: item_at(commit_at(git, as_in).tree, path) for path in but}
    undo = {path: item for path, item in items.items() if item != item_at(tree, path)}
    return str((edited(git, tree, undo) if undo else tree).id)


def _applied(git: pygit2.Repository, candidate: Candidate) -> tuple[str, list[str]]:
    base, files = commit_at(git, candidate.base).tree, candidate.files
    items: dict[str, Item | None] = dict.fromkeys(map(decoded, files))
    with writing():
        for name, content in files.items():
            if content:
                items[decoded(name)] = Item(MODES[content.kind], str(git.create_blob(content.data)))
    tree = edited(git, base, items)
    return str(tree.id), sorted(differences(base, tree))


def _bring(repository: Repository, folder: Path, base: str, tree: str, paths: list[str]) -> None:
    """A two-way merge, through an index that says how each of the paths is now."""
    with tempfile.TemporaryDirectory() as scratch:
        env = {"GIT_INDEX_FILE": os.path.join(scratch, "index")}

        def git(*args: str, paths: Collection[str] = ()) -> bytes:
            return repository.run(*args, cwd=folder, env=env, input=join_paths([*paths]))

        present = {path for path in paths if is_file(folder, path)}
        git("read-tree", base)
        git("update-index", "--force-remove", "-z", "--stdin", paths={*paths} - present)
        git("update-index", "--add", "--replace", "-z", "--stdin", paths=present)
        try:
            if git("diff-index", "--cached", "--name-only", tree, "--"):
                git("read-tree", "-m", "-u", base, tree)
        except UnavailableError:
            raise
        except ActorsError as error:
            raise ActorsError(
                "Another step has changed a file that the seat changed too. Give each its own "
                f"files, or order them with `needs`. {error}"
            ) from None
        ignored = split_paths(git("ls-files", "-z", "--cached", "--ignored", "--exclude-standard"))
    if forced := sorted({*ignored} & {*paths}):  # or the next snapshot would leave them out
        add = ("update-index", "--add", "--replace", "-z", "--stdin")
        repository.run(*add, cwd=folder, input=join_paths(forced))
