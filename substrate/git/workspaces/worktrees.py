"""The Workspaces port in a repository: a git worktree or a scratch folder for each place."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

from anyio import to_thread

from actors.ports.workspaces import Combined, Committed, Conflict, Opened, Place
from actors.reducers.errors import ActorsError
from actors.reducers.names import ref_name
from actors.reducers.orders.lease import Change
from actors.substrate.disk.folders import Folders, names_in
from actors.substrate.git.merging import combine
from actors.substrate.git.refs import keep, read_ref
from actors.substrate.git.repository import Repository, records_dir
from actors.substrate.git.trees import changed_between, commit_at, descends
from actors.substrate.git.workspaces.history import WORK, deliver, head_of
from actors.substrate.git.workspaces.worktree import Worktree, id_prefix

T = TypeVar("T")


def repair_all(repository: Repository, home: Path) -> None:
    """After a move, make git work in each worktree again. One that fails is mended when used."""
    for folder in home.glob("*@*"):
        worktree = Worktree(repository, folder)
        with suppress(ActorsError, OSError), worktree.turn():
            worktree.repair()


class Worktrees(Folders):
    def __init__(self, repository: Repository, home: Path, prefix: str) -> None:
        super().__init__(home.absolute())
        self._repository = repository
        self._prefix = prefix

    async def worktree(self, place: Place, at: str, copy: Sequence[str], *, reset: bool) -> Opened:
        def open(worktree: Worktree) -> bool:
            self.make(place)
            return worktree.open(at, copy, reset=reset)

        return Opened(self.folder(place), fresh=await self._in_turn(place, open))

    async def snapshot(self, place: Place) -> str:
        return await self._in_turn(place, Worktree.snapshot)

    async def commit(
        self, place: Place, base: str, snapshot: str, message: str, leave_out: Sequence[str]
    ) -> Committed | None:
        branch = f"{self._prefix}/{ref_name(place.owner)}"
        call = self._repository.call
        await self._in_turn(place, lambda worktree: worktree.require_deliverable(snapshot))
        committed = await call(self._commit, branch, base, snapshot, message, leave_out)
        if committed is None:
            return None
        holds_all = await call(self._holds_all, committed.change, snapshot)
        if holds_all:
            await self._in_turn(place, lambda worktree: worktree.mark_delivered(snapshot))
        return committed

    async def combine(self, change: Change, other: str, message: str) -> Combined | Conflict:
        return await self._repository.call(combine, self._repository, change, other, message)

    async def changed(self, old: str, new: str) -> tuple[str, ...]:
        return await self._repository.call(self._changed, old, new)

    async def discard(self, place: Place) -> str | None:
        def remove(worktree: Worktree) -> str | None:
            """All within the turn: after it, the folder may be another run's."""
            saved = worktree.discard()
            self._forget_owner(place)
            return saved

        with self._repository.plain_errors():
            if self._at(place).exists():
                return await self._in_turn(place, remove)
        return await super().discard(place)

    def _names(self) -> set[str]:
        """A worktree whose folder is gone, by hand or in a crash, still has refs to clear away."""
        prefix, records = id_prefix(self._home), names_in(records_dir(self._repository.common_dir))
        return super()._names() | {
            it.removeprefix(prefix) for it in records if it.startswith(prefix)
        }

    def _commit(
        self, branch: str, base: str, snapshot: str, message: str, leave_out: Sequence[str]
    ) -> Committed | None:
        git = self._repository.git
        base = str(commit_at(git, base).id)
        paths = {os.path.normpath(path) for path in leave_out}
        # Named for the request, so that asking again gives the same commit.
        request = ascii((base, snapshot, message, sorted(paths)))
        name = f"{WORK}{branch}/{sha256(request.encode()).hexdigest()[:12]}"
        head = read_ref(self._repository, name)
        if head is None:
            made = deliver(self._repository, base, snapshot, message, paths)
            if made is None:
                return None
            head = read_ref(self._repository, keep(self._repository, name, made)) or made
        return Committed(Change(branch, base, head), self._changed(base, head))

    def _changed(self, old: str, new: str) -> tuple[str, ...]:
        return tuple(sorted(changed_between(self._repository.git, old, new)))

    def _holds_all(self, change: Change, snapshot: str) -> bool:
        git = self._repository.git
        same_files = commit_at(git, change.head).tree_id == commit_at(git, snapshot).tree_id
        return same_files and descends(git, change.head, head_of(git, snapshot))

    def _at(self, place: Place) -> Worktree:
        return Worktree(self._repository, Path(self.folder(place)))

    async def _in_turn(self, place: Place, work: Callable[[Worktree], T]) -> T:
        def run() -> T:
            worktree = self._at(place)
            with self._repository.plain_errors(), worktree.turn():
                return work(worktree)

        return await to_thread.run_sync(run)
