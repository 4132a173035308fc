"""The one way to consume the log, and the read models built with it."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from functools import partial
from typing import Generic, TypeVar

from msgspec import json

from actors.ports.log import Log, Tables
from actors.reducers.records import Record
from actors.reducers.views import ONLY_ROW, Row, View

T = TypeVar("T")

_PAGE = 500  # a larger one leaves megabytes behind in the allocator
_MOST_UNSTORED = 20_000  # events, which an interrupted fold may have to read again


class Cursor:
    def __init__(self, log: Log, position: int, types: Collection[str] | None = None) -> None:
        self.position = position
        self._log = log
        self._types = types

    async def pages(self) -> AsyncIterator[list[Record]]:
        """What is new, to the end of the log. `position` is past each page as it is yielded."""
        while True:
            page = await self._log.follow(self.position, types=self._types, limit=_PAGE)
            if page.position > self.position:
                self.position = page.position
                yield page.records
            if len(page.records) < _PAGE:
                return


class ReadModel(Generic[Row]):
    """A view's table. Whoever reads it first brings it up to date."""

    def __init__(self, log: Log, tables: Tables, view: View[Row]) -> None:
        self._log = log
        self._tables = tables
        self._view = view
        self._decode = json.Decoder(view.row).decode

    async def get(self, streams: Collection[str]) -> dict[str, Row]:
        return await self._current(partial(self._stored, streams))

    async def only(self) -> Row | None:
        """Of a view with `one_row`."""
        return (await self.get([ONLY_ROW])).get(ONLY_ROW)

    async def newest(self, limit: int | None = None, before: str | None = None) -> list[Row]:
        rows = await self._current(partial(self._tables.newest, self._view.table, limit, before))
        return list(map(self._decode, rows))

    async def catch_up(self) -> int:
        """Returns the position that it reached."""
        while (position := await self._fold_new()) is None:
            pass
        return position

    async def _current(self, read: Callable[[], Awaitable[T]]) -> T:
        """A read that meets damage empties the tables, and so finds nothing."""
        while True:
            position = await self.catch_up()
            if (rows := await read()) or await self._tables.position(self._view.table) >= position:
                return rows

    async def _fold_new(self) -> int | None:
        """None if another process moved the table meanwhile."""
        position = await self._tables.position(self._view.table)
        cursor, rows = Cursor(self._log, position, self._view.types), dict[str, Row]()
        async for records in cursor.pages():
            await self._fold(records, rows)
            if len(rows) >= _PAGE or cursor.position - position >= _MOST_UNSTORED:
                if not await self._store(rows, position, cursor.position):
                    return None
                position, rows = cursor.position, {}
        stored = position == cursor.position or await self._store(rows, position, cursor.position)
        return cursor.position if stored else None

    async def _fold(self, records: list[Record], rows: dict[str, Row]) -> None:
        """A damaged record spoils only its own row."""
        key_of, fold, keyed = self._view.key, self._view.fold, []
        for record in records:
            try:
                keyed.append((key_of(record), record))
            except ValueError:
                continue
        if missing := dict(keyed).keys() - rows.keys():
            rows |= await self._stored(missing)
        for key, record in keyed:
            try:
                rows[key] = fold(rows.get(key), record)
            except ValueError:
                continue

    async def _store(self, rows: dict[str, Row], after: int, to: int) -> bool:
        encoded = {key: json.encode(row) for key, row in rows.items()}
        return await self._tables.put(self._view.table, encoded, after=after, to=to)

    async def _stored(self, streams: Collection[str]) -> dict[str, Row]:
        rows = await self._tables.get(self._view.table, streams)
        return {stream: self._decode(row) for stream, row in rows.items()}
