"""Every order's row, kept for those who ask often. It costs nothing while nobody does.

Finding all the rows of a large board takes longer than a request or the engine should wait. So it
is done in slices, with rests, and meanwhile requests are answered from the last listing.
"""

import asyncio
from contextlib import suppress
from typing import NamedTuple

import anyio

from actors.operations.looking.news import News, read_news, updated
from actors.orders.corpus import Corpus
from actors.project import Project
from actors.reducers.errors import ActorsError, Problem
from actors.reducers.orders.order import Order, Skipped
from actors.reducers.orders.scheduling.board import Row
from actors.reducers.orders.scheduling.policy import policy_of
from actors.reducers.orders.scheduling.rank import natural
from actors.runtime.waking import Pulse

_SLICE = 200  # rows between two turns of the event loop
_QUICK_MS = 20  # a request waits for a listing that takes no longer
_RESTS = 4  # times as long as it took, after a listing that was not quick
_LOOK_S = 1
_CLOSED = ("done", "cancelled")


class Listing(NamedTuple):
    """`rows` are in the order of their `keys`."""

    keys: list[str]
    rows: list[Row]
    problems: list[Problem]
    skipped: list[Skipped]
    linked: set[str]  # the unfinished orders that depend on others, and those others


class Survey:
    def __init__(self, project: Project, corpus: Corpus) -> None:
        self.corpus = corpus
        self.caught_up = Pulse()  # fires when an answer that was given has become outdated
        self._project = project
        self._listing: Listing | None = None
        self._outdated = asyncio.Event()
        self._task: asyncio.Task[Listing] | None = None
        self._rested_ms = 0
        self._is_slow = False
        self._owed = False
        self._keys: dict[tuple[str, str], str] = {}

    async def listing(self) -> Listing:
        if self._task is None and (self._listing is None or self._outdated.is_set()):
            self._task = asyncio.create_task(self._list())
        if task := self._task:
            await asyncio.wait([task], timeout=0 if self._is_slow else None)
            if task.done():
                if self._outdated.is_set():  # it began before a change that the caller may know of
                    self.caught_up.fire()
                return task.result()
            self._owed = True
        assert self._listing
        return self._listing

    async def news(self) -> dict[str, News]:
        return await read_news(self._project, self.corpus.unfinished.values())

    async def rows(self) -> tuple[list[str], list[Row]]:
        """With the news, which comes from the log and so changes without the board."""
        listing, news = await self.listing(), await self.news()
        if not news:
            return listing.keys, listing.rows
        return listing.keys, [updated(row, news) if row.id in news else row for row in listing.rows]

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    async def _list(self) -> Listing:
        clock = self._project.clock
        try:
            await asyncio.sleep(max(self._rested_ms - clock.elapsed_ms(), 0) / 1000)
            began_ms, outdated = clock.elapsed_ms(), self.corpus.changed.next()
            self._listing, self._outdated = await self._look(), outdated
            took_ms = clock.elapsed_ms() - began_ms
            self._is_slow = took_ms > _QUICK_MS and len(self._listing.rows) > _SLICE
            if self._is_slow:
                self._rested_ms = clock.elapsed_ms() + _RESTS * took_ms
            if self._owed:
                self._owed = False
                self.caught_up.fire()
            return self._listing
        finally:
            self._task = None

    async def _look(self) -> Listing:
        board, found, keys = self.corpus.board, {}, {}
        linked: set[str] = set()
        for count, file in enumerate(board.files(), 1):
            if row := board.row_at(file.path):
                name = (row.id, row.path)
                key = keys[name] = self._keys.get(name) or f"{natural(row.id)}\0\0\0{row.path}"
                found[key] = row
                if row.status not in _CLOSED and isinstance(file, Order) and file.depends_on:
                    linked.update(map(board.linked, file.depends_on), [row.id])
            if count % _SLICE == 0:
                await asyncio.sleep(0)
        self._keys, order = keys, sorted(found)
        await asyncio.sleep(0)
        rows = [found[key] for key in order]
        return Listing(order, rows, board.problems(), board.skipped(), linked)


async def keep_current(project: Project, corpus: Corpus) -> None:
    """Do for the corpus what an engine's reconciler would, changing nothing."""
    position = -1
    while True:
        with suppress(ActorsError):  # as while actors.toml is being edited
            if (end := await project.log.end()) != position:
                await corpus.leases.read_all()
                position = end
            if (policy := policy_of(project.definitions.config())) != corpus.board.policy:
                corpus.board.set_policy(policy)
            await corpus.refresh()
            if corpus.board.uncommitted:
                await corpus.check_uncommitted(list(corpus.board.uncommitted))
        await anyio.sleep(_LOOK_S)
