"""The orders on a remote's branch. Reading needs no network, and a write is a push."""

import os
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial
from typing import Protocol

from msgspec.structs import replace

from actors.ports.corpus import Changes, Deferred, Moved, Written
from actors.reducers.config import OrdersConfig
from actors.reducers.errors import ActorsError, UnavailableError
from actors.reducers.orders.order import Entry, NewOrder, Order
from actors.substrate.git.corpus.branch import Branch
from actors.substrate.git.corpus.listings import raw_path
from actors.substrate.git.corpus.orders import GitOrders
from actors.substrate.git.remote.branch import FetchedBranch
from actors.substrate.git.remote.pushes import Pushed, Refused
from actors.substrate.git.trees import commit_at, item_at

Result = Written | Moved | Deferred


class Proposals(Protocol):
    """Where writes go when the branch takes changes only through a review."""

    branch: str

    def address(self) -> str:
        """Where a person finds the review, as far as is known without asking."""

    async def propose(self, on: str, commit: str) -> Deferred | Moved:
        """Add to the review what `commit` changes in its parent `on`, unless it has that."""

    async def restore(self, paths: Callable[[str, str], Awaitable[list[str]]]) -> None:
        """Undo the review's changes to the files that `paths` picks, given its fork and head."""

    async def tidy(self) -> None:
        """Remove the review's branch once all of it is merged."""


class _Pinned(Branch):
    """Lets GitOrders read any commit."""

    at = ""

    def tip(self) -> str:
        return self.at


def orders_at(branch: Branch, config: OrdersConfig, commit: str) -> GitOrders:
    pinned = _Pinned(branch.repository, branch.name)
    pinned.at = commit
    return GitOrders(pinned, config)


class RemoteOrders:
    def __init__(
        self, branch: FetchedBranch, config: OrdersConfig, proposals: Proposals | None = None
    ) -> None:
        self._branch = branch
        self._repository = branch.repository
        self._config = config
        self._proposals = proposals
        self._fetched = GitOrders(branch, config)
        self._local = GitOrders(branch.local, config)
        self._protected = False
        # The answers that stand until the next fetch, since the engine keeps asking.
        self._deferred: dict[tuple[str, Order | NewOrder], Deferred] = {}
        self._ahead: dict[str, tuple[tuple[str, str], dict[str, Entry]]] = {}

    async def fetch(self) -> None:
        await self._branch.fetch()
        self._deferred.clear()
        if self._proposals:
            await self._proposals.tidy()

    async def tip(self) -> str:
        return await self._fetched.tip()

    async def changes(self, since: str | None) -> Changes:
        return await self._fetched.changes(since)

    async def includes(self, revision: str, earlier: str) -> bool:
        return await self._fetched.includes(revision, earlier)

    async def recover(self) -> None:
        await self._local.recover()

    async def uncommitted(
        self, paths: Collection[str] | None = None, *, but: Collection[str] = ()
    ) -> dict[str, Entry | None]:
        branch, call = self._branch, self._repository.call
        found: dict[str, Entry | None] = {}
        if self._proposals and (held := await call(branch.remote.known, self._proposals.branch)):
            reason = f"{branch.label} is protected, so it waits for {self._proposals.address()}"
            found |= await self._only_in(held, reason, "merge that pull request")
        if local := await call(branch.local_tip):
            reason = f"its last commit is not on {branch.label}"
            fix = f"push it: `git pull --rebase && git push {branch.remote.name} {branch.name}`"
            found |= await self._only_in(local, reason, fix)
        if paths is not None:
            found = {path: found[path] for path in paths if path in found}
        return found | (await self._local.uncommitted(paths, but=but) if local else {})

    async def create(self, orders: Sequence[NewOrder], *, on: str) -> Result:
        return await self._write("create", orders, on, partial(self._fetched.create, orders, on=on))

    async def promote(self, orders: Sequence[Order], *, on: str) -> Result:
        commit = partial(self._fetched.promote, orders, on=on)
        return await self._write("promote", orders, on, commit)

    async def close(self, orders: Sequence[Order], *, on: str) -> Result:
        return await self._write("close", orders, on, partial(self._fetched.close, orders, on=on))

    async def withdraw(self, ids: Collection[str]) -> None:
        async def closed(fork: str, head: str) -> list[str]:
            entries = (await self._at(head).changes(fork)).entries.values()
            orders = (entry for entry in entries if isinstance(entry, Order) and entry.id in ids)
            return [os.fsdecode(raw_path(it.path)) for it in orders if it.standing == "done"]

        if self._proposals:
            self._deferred.clear()
            await self._proposals.restore(closed)

    def _at(self, commit: str) -> GitOrders:
        return orders_at(self._branch, self._config, commit)

    async def _write(
        self,
        verb: str,
        orders: Sequence[Order | NewOrder],
        on: str,
        commit: Callable[[], Awaitable[Result]],
    ) -> Result:
        keys = [(verb, order) for order in orders]
        if keys and all(key in self._deferred for key in keys):
            return self._deferred[keys[0]]
        result = await commit()
        if isinstance(result, Written) and result.revision != on:
            result = await self._publish(on, result.revision)
        if isinstance(result, Deferred) and not result.brief:
            self._deferred |= dict.fromkeys(keys, result)
        return result

    async def _publish(self, on: str, commit: str) -> Result:
        branch = self._branch
        if not self._protected:
            try:
                outcome = await branch.push(on, commit)
            except UnavailableError as error:
                raise UnavailableError(f"{error} The commit may have arrived even so.") from error
            if isinstance(outcome, Pushed):
                return Written(commit)
            if not isinstance(outcome, Refused):
                await branch.fetch()
                return Moved()
            if not (outcome.protected and self._proposals):
                return Deferred(f"{branch.label} refused the commit: {outcome.reason}")
            self._protected = True
        assert self._proposals
        try:
            return await self._proposals.propose(on, commit)
        except UnavailableError:
            raise
        except ActorsError as error:  # such as an expired token, which is no fault of the orders
            return Deferred(f"{branch.label} is protected, and needs a pull request. {error}")

    async def _only_in(self, commit: str, reason: str, fix: str) -> dict[str, Entry]:
        """The files that `commit` has changed since it left the branch, and the branch has not."""
        question = commit, await self.tip()
        if (known := self._ahead.get(reason)) and known[0] == question:
            return known[1]
        found: dict[str, Entry] = {}
        git, call = self._repository.git, self._repository.call
        fork = str(await call(git.merge_base, *question) or "")
        if fork and fork != commit:
            entries = (await self._at(commit).changes(fork)).entries
            if gone := [path for path, entry in entries.items() if entry is None]:
                before = (await self._at(fork).changes(commit)).entries
                entries |= {path: before.get(path) for path in gone}
            for path in await call(self._untouched, entries, fork, question[1]):
                if isinstance(entry := entries[path], Order):
                    found[path] = replace(entry, elsewhere=(reason, fix))
                elif entry:
                    found[path] = entry
        self._ahead[reason] = question, found
        return found

    def _untouched(self, paths: Collection[str], fork: str, tip: str) -> list[str]:
        old, new = (commit_at(self._repository.git, commit).tree for commit in (fork, tip))
        files = {path: os.fsdecode(raw_path(path)) for path in paths}
        return [path for path, file in files.items() if item_at(old, file) == item_at(new, file)]
