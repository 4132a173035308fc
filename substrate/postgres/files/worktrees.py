"""Each commit of a run's work is on the server, as a git pack, before the log names it."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path

from anyio import to_thread

from actors.ports.corpus import Deferred, Moved, OrderSource, Written
from actors.ports.workspaces import Combined, Committed, Conflict, Opened, Place, Reviews
from actors.reducers.errors import ActorsError, UnavailableError
from actors.reducers.masking import Masks
from actors.reducers.orders.feedback import Standing
from actors.reducers.orders.lease import Change, Tips
from actors.substrate.git.repository import Repository
from actors.substrate.git.workspaces.kept import owner_of
from actors.substrate.git.workspaces.leaks import ScreenedWorktrees
from actors.substrate.postgres.database import Database
from actors.substrate.postgres.files import MOST_BYTES

_SEND = "INSERT INTO packs VALUES ($1, $2, $3, now()) ON CONFLICT DO NOTHING"


class ElsewhereError(ActorsError):
    def __init__(self, commit: str, why: str) -> None:
        super().__init__(
            f"The work so far is on another host: its commit {commit[:12]} {why}. "
            "`actors retry` starts over."
        )


class Packs:
    """A pack holds what its commit adds to the corpus's branch, which every host can fetch."""

    def __init__(
        self,
        database: Database,
        repository: Repository,
        source: OrderSource,
        fetch: Callable[[], Awaitable[None]] | None,
    ) -> None:
        self._database = database
        self._repository = repository
        self._source = source
        self._fetch = fetch

    async def has(self, commit: str) -> bool:
        return await self._repository.call(self._repository.git.__contains__, commit)

    async def fork_of(self, commit: str) -> str:
        """Where it left the corpus's branch."""
        tip, git = await self._source.tip(), self._repository.git
        return str(await self._repository.call(git.merge_base, tip, commit) or tip)

    async def send(self, commit: str, fork: str, owner: str) -> None:
        wanted = f"{commit}\n^{fork}\n".encode()
        pack = await self._git(wanted, "pack-objects", "--revs", "--stdout", "--quiet")
        if len(pack) <= MOST_BYTES:
            await self._database.write(_SEND, commit, owner, pack)

    async def bring(self, commit: str) -> None:
        if await self.has(commit):
            return
        if self._fetch:
            await self._fetch()
        query = "SELECT data FROM packs WHERE commit = $1 LIMIT 1"
        for [pack] in await self._database.read(query, commit):
            try:
                await self._git(pack, "unpack-objects", "--strict", "-q")
            except UnavailableError:
                raise
            except ActorsError as error:
                raise ElsewhereError(commit, "builds on commits that this clone lacks") from error
        if not await self.has(commit):
            raise ElsewhereError(commit, "is not pushed, is too large to share, or holds a secret")

    async def _git(self, input: bytes, *args: str) -> bytes:
        return await to_thread.run_sync(lambda: self._repository.run(*args, input=input))


class SharedWorktrees(ScreenedWorktrees):
    def __init__(
        self,
        repository: Repository,
        home: Path,
        prefix: str,
        masks: Callable[[], Masks],
        packs: Packs,
    ) -> None:
        super().__init__(repository, home, prefix, masks)
        self._packs = packs

    async def worktree(self, place: Place, at: str, copy: Sequence[str], *, reset: bool) -> Opened:
        if not await self._packs.has(at):
            await self.discard(place)  # if the run has been here before, it has moved on since
            await self._packs.bring(at)
        return await super().worktree(place, at, copy, reset=reset)

    async def snapshot(self, place: Place) -> str:
        await self._share(snapshot := await super().snapshot(place), place.owner)
        return snapshot

    async def commit(
        self, place: Place, base: str, snapshot: str, message: str, leave_out: Sequence[str]
    ) -> Committed | None:
        for needed in (base, snapshot):
            await self._packs.bring(needed)
        if committed := await super().commit(place, base, snapshot, message, leave_out):
            await self._share(committed.change.head, place.owner)
        return committed

    async def combine(self, change: Change, other: str, message: str) -> Combined | Conflict:
        await self._packs.bring(change.head)
        if isinstance(combined := await super().combine(change, other, message), Combined):
            await self._share(combined.commit, owner_of(f"{change.branch}/"))
        return combined

    async def _share(self, commit: str, owner: str) -> None:
        fork = await self._packs.fork_of(commit)
        if fork != commit and not await self.unfit(fork, commit):
            await self._packs.send(commit, fork, owner)


class SharedReviews:
    """Any host may carry on with a change, which another may have made."""

    def __init__(self, inner: Reviews, packs: Packs) -> None:
        self._inner = inner
        self._packs = packs

    async def offer(self, change: Change, replacing: str = "") -> None:
        await self._inner.offer(await self._here(change), replacing)

    async def propose(self, change: Change, title: str, body: str) -> str:
        return await self._inner.propose(await self._here(change), title, body)

    async def look(self, change: Change) -> Standing:
        return await self._inner.look(await self._here(change))

    async def merged(self, change: Change) -> bool:
        return await self._inner.merged(await self._here(change))

    async def merge(
        self, change: Change, message: str, at: Tips | None = None
    ) -> Written | Conflict | Deferred | Moved:
        return await self._inner.merge(await self._here(change), message, at)

    async def recall(self, change: Change) -> None:
        await self._inner.recall(await self._here(change))

    async def retire(self, change: Change) -> None:
        await self._inner.retire(await self._here(change))

    async def _here(self, change: Change) -> Change:
        with suppress(ElsewhereError):  # its branch may have it
            await self._packs.bring(change.head)
        return change
