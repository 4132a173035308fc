"""The board, kept in step with the corpus and the leases."""

import asyncio
from collections.abc import Collection, Container, Mapping
from functools import partial

from msgspec.structs import replace

from actors.orders.controls import change_controls, read_controls
from actors.orders.leases import leases_of
from actors.ports.corpus import Changes
from actors.project import Project
from actors.reducers.agents.holds import Books, holds
from actors.reducers.errors import UnavailableError, UsageError
from actors.reducers.names import is_operation
from actors.reducers.orders.custody import Move
from actors.reducers.orders.lease import Lease
from actors.reducers.orders.order import Order
from actors.reducers.orders.scheduling import breaker
from actors.reducers.orders.scheduling.board import Board
from actors.reducers.orders.scheduling.policy import Controls, policy_of
from actors.runs.accounts import Accounts
from actors.runtime.waking import Pulse, patiently


class Corpus:
    def __init__(self, project: Project, changed: Pulse | None = None) -> None:
        self.board = Board(())
        self.board.set_policy(policy_of(project.definitions.config()))
        self.leases = leases_of(project, self._on_lease)
        self.leases.order_of = self.board.order
        self.revision = ""
        self.changed = changed or Pulse()
        self.unfinished: dict[str, Lease] = {}  # not closed, nor open unless with a lock
        self.accounts = Accounts(project)
        self.books = Books()
        self._project = project
        self._held_for = self.board.policy
        self._source = project.require_backlog().source
        self._store = project.require_backlog().coordination
        self.clock = project.clock
        self._edited: set[str] = set()
        self._judged: dict[str, tuple[int, str]] = {}
        self._refreshing = asyncio.Lock()

    @property
    def has_agents(self) -> bool:
        return any(kind.agents for kind in self.board.policy.kinds.values())

    async def load(self) -> None:
        await self._first_look()
        await self._load({})

    async def glance(self, unclosed: Container[str]) -> None:
        """As `load`, for a command that only looks, and at far less cost in an old backlog.

        Of the orders that are done and not among `unclosed`, it may miss the tombstones, edits
        and spending.
        """
        await self._first_look()
        settled, unsettled = {}, []
        for it in self.board.files():
            if type(it) is Order and it.standing == "done" and it.id not in unclosed:
                settled[it.path] = it.id
            else:
                unsettled.append(it.id)
        if len(settled) > len(unsettled):  # or reading all accounts is quicker
            self.accounts = Accounts(self._project, among=unsettled)
        await self._load(settled)

    async def recall(self, order: Order) -> None:
        """Read what a glance may have missed of it."""
        await self.leases.read(order.id)
        await self.check_uncommitted([order.path])
        if self.accounts.among is not None:
            self.accounts = Accounts(self._project, [*self.accounts.among, order.id])
            await self.read_books()

    async def _first_look(self) -> None:
        """The files come first, so that leases share their text. Nobody dispatches from it yet."""
        if not self.revision:
            self._apply(await self._changes())

    async def _load(self, settled: Mapping[str, str]) -> None:
        # Leases first: a tombstone is written after its closure, so none is seen without it.
        await self.leases.read_all(but=settled.values())
        await self.refresh()
        await self._restore_pruned()
        self.board.set_uncommitted(await self._source.uncommitted(but=settled))
        self.changed.fire()

    async def is_behind(self) -> bool:
        """Whether a commit, a pause or an order's time has come. It is cheap enough to poll."""
        if self.clock.now_ms() >= self.board.next_alarm_ms:
            return True
        tip, controls = await self._source.tip(), await read_controls(self._store)
        return tip != self.revision or controls != self.board.controls

    async def refresh(self) -> None:
        async with self._refreshing:
            doubtful = self.board.doubtful()
            changes = await self._changes()
            # Read after the corpus, so that no order is seen without a pause that came before it.
            self._see_controls(await read_controls(self._store))
            await self._read_books()
            if self.board.set_time(self.clock.now_ms()):
                self.changed.fire()
            if changes.revision != self.revision:
                self._apply(changes)
                doubtful = self.board.doubtful()
            for lease in doubtful:
                await self._judge_reopening(lease)

    async def check_uncommitted(self, paths: Collection[str]) -> None:
        before = dict(self.board.uncommitted)
        self.board.set_uncommitted(await self._source.uncommitted(paths), among=paths)
        if before != self.board.uncommitted:
            self.changed.fire()

    async def mark_overdue(self, ids: Collection[str]) -> None:
        def marked(old: Controls) -> Controls:
            marks = old.overdue | {id: self.leases.known(id).generation for id in ids}
            live = {
                id: generation
                for id, generation in marks.items()
                if self.board.has(id) and generation >= self.leases.known(id).generation
            }
            return replace(old, overdue=live)

        async with self._refreshing:
            self._see_controls(await change_controls(self._store, marked))

    async def count(self, move: Move) -> None:
        """Tell the breaker of a move. Do so before making it, so that no claim slips between."""
        limit, now_ms = self.board.policy.breaker, self.clock.now_ms()
        count = partial(breaker.counted, move=move, limit=limit, now_ms=now_ms)
        if count(self.board.controls) != self.board.controls:
            async with self._refreshing:
                self._see_controls(await patiently(partial(change_controls, self._store, count)))

    async def read_books(self) -> None:
        async with self._refreshing:
            await self._read_books()

    def take_edited(self) -> list[str]:
        """The orders whose files have changed since the last call."""
        edited, self._edited = self._edited, set()
        return sorted(edited)

    async def _changes(self) -> Changes:
        try:
            return await self._source.changes(self.revision or None)
        except UsageError as error:
            if not self.revision:
                raise
            # The branch was there, and may be again. Its absence is no fault of any order's.
            raise UnavailableError(str(error)) from error

    def _apply(self, changes: Changes) -> None:
        self.revision = changes.revision
        self._edited |= self.board.apply(changes.entries)
        self.changed.fire()

    async def _restore_pruned(self) -> None:
        """A pruned tombstone matters again once its order is no longer done."""
        for id in await self.leases.pruned():
            if (order := self.board.order(id)) and order.standing == "ready":
                lease = await self.leases.read(id)
                if lease.phase == "closed":
                    await self._judge_reopening(lease)

    async def _judge_reopening(self, lease: Lease) -> None:
        """A ready order under a tombstone was reopened only if its closure is in its past."""
        question = (lease.revision, self.revision)
        if self._judged.get(lease.order) != question:
            reopened = await self._source.includes(self.revision, lease.closure or "")
            if self.leases.known(lease.order).revision == lease.revision:
                self.board.set_reopened(lease.order, reopened)
                self._judged[lease.order] = question
                self.changed.fire()

    async def _read_books(self) -> None:
        books = await self.accounts.books() if self.has_agents else self.books
        if books is not self.books or self.board.policy is not self._held_for:
            self.books, self._held_for = books, self.board.policy
            self.board.set_agent_holds(holds(self.board.policy, books))
            self.changed.fire()

    def _see_controls(self, controls: Controls) -> None:
        if controls != self.board.controls:
            self.board.set_controls(controls)
            self.changed.fire()

    def _on_lease(self, lease: Lease) -> None:
        before = self.unfinished.get(lease.order)
        if not is_operation(lease.order):
            self.board.set_lease(lease)
        if lease.phase == "closed" or (lease.phase == "open" and not lease.locked):
            self.unfinished.pop(lease.order, None)
        else:
            self.unfinished[lease.order] = lease
        # A try at a merge is no news, or each that is held up would bring on the next.
        if not (before and before.revision == lease.revision and before.mergers != lease.mergers):
            self.changed.fire()
