"""The Reviews port on a remote's branches, so that anyone with a clone can review and merge."""

from collections.abc import Awaitable, Callable, Container

from actors.ports.corpus import Deferred, Moved, Written
from actors.ports.workspaces import Conflict
from actors.reducers.errors import UnavailableError, UndeliverableError
from actors.reducers.orders.feedback import Standing
from actors.reducers.orders.lease import Change, Tips
from actors.substrate.git.refs import delete_refs, keep, refs_under
from actors.substrate.git.remote.branch import FetchedBranch
from actors.substrate.git.remote.pushes import Pushed, Refused, Update
from actors.substrate.git.reviews import LocalReviews
from actors.substrate.git.trees import descends
from actors.substrate.git.workspaces.history import SAVED, WORK

_TRIES = 5


class PushedBranches:
    """Putting work on the remote and taking it off again, with a forge or without."""

    def __init__(self, target: FetchedBranch, fetched: LocalReviews) -> None:
        self._target = target
        self._fetched = fetched
        self._remote = target.remote
        self._repository = target.repository
        self._call = self._repository.call
        self._git = self._repository.git

    async def offer(self, change: Change, replacing: str = "") -> None:
        for tried in range(_TRIES):
            held = await self._held(change.branch, () if tried else (None, replacing))
            if held and await self._descends(held, change.head):
                return
            await self._call(self._require_published_base, change, held)
            if held and not await self._descends(change.head, held):
                await self._give_up(change, held, replacing)
            outcome = await self._remote.push(Update(change.branch, held, change.head))
            if isinstance(outcome, Pushed):
                return
            if isinstance(outcome, Refused):
                raise UndeliverableError(
                    f"{self._remote.name} refused the branch {change.branch}: {outcome.reason} "
                    f"The work is in commit {change.head[:12]}. Remove the cause, and retry."
                )
        raise UnavailableError(f"{change.branch} keeps moving on {self._remote.name}. Try again.")

    async def merged(self, change: Change) -> bool:
        return await self._fetched.merged(change)

    async def retire(self, change: Change) -> None:
        merged = await self.merged(change)
        held = await self._held(change.branch, (None, change.head))
        if held is None:
            await self._remote.forget(change.branch)
        elif (merged and held == change.head) or await self._is_spent(change.branch, held):
            await self._remote.push(Update(change.branch, held, None))  # a refusal leaves it
        if merged:
            await self._call(self._drop_work, change)

    async def _held(self, branch: str, likely: Container[str | None]) -> str | None:
        return await self._remote.fetch(branch)

    async def _is_spent(self, branch: str, held: str) -> bool:
        return await self._call(self._target.has, held)

    async def _give_up(self, change: Change, held: str, replacing: str) -> None:
        """Save what the branch holds, if it may be replaced."""
        if held != replacing and not await self._is_spent(change.branch, held):
            raise UndeliverableError(
                f"{change.branch} on {self._remote.name} has commits that are not from actors, up "
                f"to {held[:12]}, and the new work would drop them. It is in commit "
                f"{change.head[:12]}. Merge it into that branch by hand; or rename or delete the "
                "branch there, and retry."
            )
        name = f"{SAVED}{change.branch.rpartition('/')[2]}/{held[:12]}"
        await self._call(keep, self._repository, name, held)

    def _require_published_base(self, change: Change, held: str | None) -> None:
        """Only the run's own commits are published, never the user's that it was built on."""
        private = self._target.unpushed_under(self._repository, change.head, [held] if held else [])
        if not (self._target.has(change.base) or (held and descends(self._git, held, change.base))):
            private = change.base
        if private:
            raise UndeliverableError(
                f"The work builds on commit {private[:12]}, which is not on "
                f"{self._target.label}, and pushing it would publish that too. It is in commit "
                f"{change.head[:12]}. Retry the order, to start from {self._target.label}."
            )

    def _drop_work(self, change: Change) -> None:
        work = refs_under(self._repository, f"{WORK}{change.branch}/").items()
        spent = {name: id for name, id in work if descends(self._git, change.head, id)}
        delete_refs(self._repository, spent)

    async def _descends(self, commit: str, ancestor: str) -> bool:
        return await self._call(lambda: descends(self._git, commit, ancestor))


class _Fetched(LocalReviews):
    """Reads the remote's branches as last fetched. Its merge only makes the commit."""

    def __init__(self, target: FetchedBranch) -> None:
        super().__init__(target)
        self._remote = target.remote

    def _ref(self, branch: str) -> str:
        return self._remote.tracking(branch)


class RemoteReviews(PushedBranches):
    def __init__(self, target: FetchedBranch, refresh: Callable[[], Awaitable[None]]) -> None:
        """`refresh` fetches the target and the branches in review."""
        super().__init__(target, _Fetched(target))
        self._refresh = refresh

    async def propose(self, change: Change, title: str, body: str) -> str:
        return ""

    async def look(self, change: Change) -> Standing:
        return await self._fetched.look(change)

    async def merge(
        self, change: Change, message: str, at: Tips | None = None
    ) -> Written | Conflict | Deferred | Moved:
        for _ in range(_TRIES):
            await self._refresh()
            on = await self._call(self._target.tip)
            result = await self._fetched.merge(change, message, at)
            if not isinstance(result, Written):
                return result
            if await self._call(self._target.has, result.revision):
                return result  # it had been merged
            if not await self._descends(result.revision, on):
                continue  # another fetch came between, and found the target rewritten
            outcome = await self._target.push(on, result.revision)
            if isinstance(outcome, Pushed):
                return result
            if isinstance(outcome, Refused):
                return Deferred(f"{self._target.label} refused the merge: {outcome.reason}")
        return Deferred(f"{self._target.label} keeps moving. Try again shortly.", brief=True)

    async def recall(self, change: Change) -> None:
        """There is no queue: a merge is over when `merge` returns."""

    async def _held(self, branch: str, likely: Container[str | None]) -> str | None:
        """Each refresh has fetched it, and a push fails if it has moved since."""
        known = await self._call(self._remote.known, branch)
        return known if known in likely else await self._remote.fetch(branch)
