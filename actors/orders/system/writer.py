"""The corpus writer: the only actor that commits to the branch. Verdicts share commits."""

import asyncio
import math
from dataclasses import dataclass, field
from functools import partial

import anyio

from actors.orders.corpus import Corpus
from actors.ports.corpus import Deferred, Moved, Written
from actors.ports.workspaces import Conflict
from actors.project import Backlog
from actors.reducers.errors import UnavailableError
from actors.reducers.orders.custody import StaleError
from actors.reducers.orders.lease import Change, Lease, Tips
from actors.reducers.orders.order import NewOrder, Order
from actors.reducers.orders.verdicts import still_wanted
from actors.runtime.mailbox import Mailbox
from actors.runtime.waking import patiently

# Closing takes at most about a tenth of the time, so that verdicts gather and the user's own git
# commands get through. Dependents don't wait for it.
_PAUSE_PER_COMMIT = 9
_LONGEST_PAUSE_S = 2


Landed = Written | Deferred | Conflict | Moved


@dataclass(frozen=True)
class Void:
    """The order is no longer the one that earned the verdict."""


@dataclass(frozen=True)
class _Close:
    lease: Lease
    reply: asyncio.Future[Written | Deferred | Void] = field(default_factory=asyncio.Future)


@dataclass(frozen=True)
class _Merge:
    change: Change
    message: str
    at: Tips | None
    reply: asyncio.Future[Landed] = field(default_factory=asyncio.Future)


@dataclass(frozen=True)
class _Create:
    orders: tuple[NewOrder, ...]
    on: str
    reply: asyncio.Future[Written | Moved | Deferred] = field(default_factory=asyncio.Future)


class CorpusWriter:
    def __init__(self, backlog: Backlog, corpus: Corpus) -> None:
        self._backlog = backlog
        self._corpus = corpus
        self._proposed: set[str] = set()  # their closures wait in a review
        self.mailbox: Mailbox[_Close | _Merge | _Create] = Mailbox(capacity=4096)

    async def close(self, lease: Lease) -> Written | Deferred | Void:
        await self.mailbox.send(request := _Close(lease))
        return await asyncio.shield(request.reply)

    async def merge(self, change: Change, message: str, at: Tips | None = None) -> Landed:
        await self.mailbox.send(request := _Merge(change, message, at))
        return await asyncio.shield(request.reply)

    async def create(self, orders: tuple[NewOrder, ...], *, on: str) -> Written | Moved | Deferred:
        await self.mailbox.send(request := _Create(orders, on))
        return await asyncio.shield(request.reply)

    async def run(self) -> None:
        closes: list[_Close] = []
        not_before = 0.0
        while True:
            with anyio.CancelScope(deadline=not_before if closes else math.inf) as pause:
                await self.mailbox.wait()
            for request in self.mailbox.take():
                if isinstance(request, _Merge):
                    await self._merge(request)
                elif isinstance(request, _Create):
                    await self._create(request)
                else:
                    closes.append(request)
            began = anyio.current_time()
            if closes and (pause.cancel_called or began >= not_before):
                await self._close_or_blame(closes)
                closes, now = [], anyio.current_time()
                not_before = now + min((now - began) * _PAUSE_PER_COMMIT, _LONGEST_PAUSE_S)

    async def _close_or_blame(self, requests: list[_Close]) -> None:
        """If a shared commit fails, each verdict tries alone, so only the one at fault fails."""
        try:
            await patiently(partial(self._close_all, requests))
        except Exception as error:
            for request in requests:
                if len(requests) > 1:
                    await self._close_or_blame([request])
                elif not request.reply.done():
                    request.reply.set_exception(error)

    async def _merge(self, request: _Merge) -> None:
        try:
            result = await self._backlog.reviews.merge(request.change, request.message, request.at)
            request.reply.set_result(result)
        except Exception as error:
            request.reply.set_exception(error)

    async def _create(self, request: _Create) -> None:
        try:
            result = await self._backlog.source.create(request.orders, on=request.on)
            await self._corpus.refresh()
            request.reply.set_result(result)
        except UnavailableError as error:
            request.reply.set_result(Deferred(str(error), brief=True))
        except Exception as error:
            request.reply.set_exception(error)

    async def _close_all(self, requests: list[_Close]) -> None:
        while requests := [request for request in requests if not request.reply.done()]:
            await self._corpus.refresh()
            requests = [request for request in requests if not await self._overtaken(request)]
            due = [(request, order) for request in requests if (order := self._due(request))]
            if not due:
                return
            orders = [order for _, order in due]
            known = self._corpus.leases.known
            self._proposed = {id for id in self._proposed if known(id).phase == "closing"}
            closing = {*self._proposed, *(order.id for order in orders)}
            parents = self._corpus.board.finished_parents(closing)
            result = await self._close(orders + parents)
            if isinstance(result, Written):
                await self._corpus.refresh()
            elif isinstance(result, Deferred):
                self._proposed = closing if result.proposed else self._proposed
                # One edited file holds back only its own verdict, or its last child's.
                due = self._in_the_way(due, set(result.paths)) or due
            else:
                continue
            for request, _ in due:
                request.reply.set_result(result)

    async def _close(self, orders: list[Order]) -> Written | Moved | Deferred:
        try:
            return await self._backlog.source.close(orders, on=self._corpus.revision)
        except UnavailableError as error:
            if not self._backlog.fetch:
                raise
            return Deferred(str(error), brief=True)  # a remote may be away all night

    async def _overtaken(self, request: _Close) -> bool:
        """While this engine slept, another may have closed the order, and a person reopened it."""
        lease = request.lease
        if not self._backlog.shared and self._corpus.clock.now_ms() < lease.expires_ms:
            return False
        if (await self._corpus.leases.read(lease.order)).revision == lease.revision:
            return False
        request.reply.set_exception(StaleError(f"{lease.order} has moved on."))
        return True

    def _due(self, request: _Close) -> Order | None:
        """The order to close; or None, once the request is answered without a commit."""
        order = self._corpus.board.order(request.lease.order)
        if still_wanted(order, request.lease):
            return order
        if not order and self._corpus.board.has(request.lease.order):
            request.reply.set_result(Deferred("Its file is invalid. `actors check` says why."))
            return None
        done = order and order.standing == "done"
        request.reply.set_result(Written(self._corpus.revision) if done else Void())
        return None

    def _in_the_way(
        self, due: list[tuple[_Close, Order]], paths: set[str]
    ) -> list[tuple[_Close, Order]]:
        def touches(order: Order) -> bool:
            parents = self._corpus.board.finished_parents([order.id])
            return any(closed.path in paths for closed in (order, *parents))

        return [(request, order) for request, order in due if touches(order)]
