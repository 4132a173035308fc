"""The log in one SQLite file. Appends that arrive together share one commit."""

import sqlite3
from binascii import a2b_hex
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager
from functools import partial
from io import BytesIO
from operator import attrgetter
from pathlib import Path

from msgspec import json

from actors.ports.log import ConflictError, Page
from actors.reducers.records import Record
from actors.substrate.batches import Batches
from actors.substrate.sqlite.bells import Bells
from actors.substrate.sqlite.database import ROWS_PER_STATEMENT, in_batches, transaction
from actors.substrate.sqlite.durable import Durable
from actors.substrate.sqlite.reader import Reader
from actors.substrate.system import to_the_end

FORMAT = 1

# Nothing is ever deleted, so the row ids that SQLite gives out are positions without gaps.
# Streams are numbered as they begin. That keeps the busy ones together in their index, so a
# commit dirties a few pages, however big the log is, where random names would dirty one each.
_SCHEMA = (
    "CREATE TABLE streams (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
    """CREATE TABLE records (
        position INTEGER PRIMARY KEY,
        stream_id INTEGER NOT NULL,
        version INTEGER NOT NULL,
        time_ms INTEGER NOT NULL,
        type TEXT NOT NULL,
        data BLOB NOT NULL,
        hash BLOB NOT NULL
    )""",
    "CREATE UNIQUE INDEX by_stream ON records (stream_id, version)",
    "CREATE INDEX by_type ON records (type)",
    """CREATE VIEW events AS
    SELECT name AS stream, version, time_ms, type, data, hash, position
    FROM records JOIN streams ON id = stream_id""",
    # A version that is taken breaks a UNIQUE rule; one that leaves a gap gets a NULL stream_id.
    """CREATE TRIGGER append INSTEAD OF INSERT ON events BEGIN
        INSERT INTO streams (name) SELECT new.stream WHERE new.version = 1;
        INSERT INTO records VALUES (
            NULL,
            (SELECT id FROM streams WHERE name = new.stream AND (new.version = 1 OR EXISTS (
                SELECT 1 FROM records WHERE stream_id = id AND version = new.version - 1
            ))),
            new.version, new.time_ms, new.type, new.data, new.hash
        );
    END""",
)
_COLUMNS = ("stream", "version", "time_ms", "type", "data", "hash")
_row = attrgetter(*_COLUMNS)
# Many records come back as one row: each row costs a wait for the GIL, which a busy event loop
# makes a thousand times longer than the read. So does each column, and an array for each record
# would double the work. Large data is left out and fetched by itself.
_LARGEST_JOINED_BYTES = 8192
_SELECT = f"""SELECT CAST(
    json_array(
        json_group_array(stream), json_group_array(version), json_group_array(time_ms),
        json_group_array(type), json_group_array(size), json_group_array(position)
    ) || char(10) || group_concat(hex(hash)) || char(10)
    || group_concat(CASE WHEN size <= {_LARGEST_JOINED_BYTES} THEN data ELSE '' END, '')
    AS BLOB) FROM (SELECT *, length(CAST(data AS BLOB)) AS size FROM events {{}})"""
_DATA = "SELECT position, data FROM records WHERE position IN (SELECT value FROM json_each(?))"
_decode_columns = json.Decoder(
    tuple[list[str], list[int], list[int], list[str], list[int], list[int]]
).decode
_MOST_APPENDS = 1000  # in one commit
_AFRESH = "to start a new history. Orders and branches that are in git are not affected"
_ROWS_PER_SELECT = 500  # with more, malloc gives each page's memory back and must fetch it again


@asynccontextmanager
async def open_log(store: Path) -> AsyncIterator["SqliteLog"]:
    log = SqliteLog(store / "log.db")
    try:
        await log.open()
        yield log
    finally:
        await to_the_end(log.close())


class SqliteLog:
    """Reads have a connection of their own, so they go on while a writer waits."""

    def __init__(self, path: Path) -> None:
        self._writer = Durable(path, _SCHEMA, FORMAT, afresh=_AFRESH)
        self._reader = Reader(path, self._writer.explain)
        self._bells = Bells(path.parent / "watchers")
        self._appends = Batches[Sequence[Record], None](self._commit, most=_MOST_APPENDS)

    async def open(self) -> None:
        await self._writer.open()
        await self._reader.open()

    async def close(self) -> None:
        self._writer.stop_waiting()
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._writer.close)
            stack.push_async_callback(self._reader.close)
            await self._appends.settle()

    async def append(self, records: Sequence[Record]) -> None:
        if records:
            await self._appends.write(records[0].stream, records)

    async def read(self, stream: str, after: int = 0, limit: int | None = None) -> list[Record]:
        clause = "WHERE stream = ? AND version > ? ORDER BY version LIMIT ?"
        if limit is not None:
            return await self._select(clause, stream, after, limit)
        records: list[Record] = []
        while True:
            more = await self._select(clause, stream, after + len(records), _ROWS_PER_SELECT)
            records += more
            if len(more) < _ROWS_PER_SELECT:
                return records

    async def last(self, stream: str) -> Record | None:
        records = await self._select("WHERE stream = ? ORDER BY version DESC LIMIT 1", stream)
        return records[0] if records else None

    async def follow(
        self, after: int, *, types: Collection[str] | None = None, limit: int = 1000
    ) -> Page:
        end = await self.end()
        if end <= after:
            return Page([], after)
        wanted = "" if types is None else f"type IN ({','.join('?' * len(types))}) AND"
        # Asked of the view itself, SQLite would sort every later record of those types.
        positions = f"""SELECT position FROM records
            WHERE {wanted} position > ? AND position <= ? ORDER BY position LIMIT ?"""
        clause = f"WHERE position IN ({positions}) ORDER BY position LIMIT ?"
        records = await self._select(clause, *(types or ()), after, end, limit, limit)
        return Page(records, records[-1].position if len(records) == limit else end)

    async def end(self) -> int:
        [(end,)] = await self._reader.rows("SELECT max(position) FROM records")
        return int(end or 0)

    async def shrink(self) -> None:
        await self._reader.shrink()
        await self._writer.shrink()

    def watch(self, callback: Callable[[], None]) -> AbstractContextManager[None]:
        return self._bells.listening(callback)

    async def _select(self, clause: str, *values: object) -> list[Record]:
        [(joined,)] = await self._reader.rows(_SELECT.format(clause), *values)
        if joined is None:
            return []
        page = BytesIO(joined)
        streams, versions, times, types, sizes, positions = _decode_columns(page.readline())
        links = map(a2b_hex, page.readline()[:-1].split(b","))
        data = [page.read(size if size <= _LARGEST_JOINED_BYTES else 0) for size in sizes]
        # These are large, or an old SQLite ended the page at a zero byte.
        if missing := {positions[at]: at for at, size in enumerate(sizes) if len(data[at]) != size}:
            for position, whole in await self._reader.rows(_DATA, str([*missing])):
                data[missing[position]] = whole
        return list(map(Record, streams, versions, times, types, data, links, positions))

    async def _commit(self, appends: list[Sequence[Record]]) -> Sequence[ConflictError | None]:
        try:
            return await self._writer.in_turn(partial(_store, appends), alone=len(appends) == 1)
        finally:
            self._bells.ring()


def _store(
    appends: list[Sequence[Record]], db: sqlite3.Connection
) -> Sequence[ConflictError | None]:
    """Store every append that continues its stream."""
    records = [record for append in appends for record in append]
    try:
        # Each statement hands the GIL to the event loop and back, so one is best.
        if len(records) <= ROWS_PER_STATEMENT:
            _insert(db, records)
        else:
            transaction(db, lambda: _insert(db, records))
    except sqlite3.IntegrityError:
        return transaction(db, lambda: [_try_insert(db, append) for append in appends])
    return [None] * len(appends)


def _try_insert(db: sqlite3.Connection, records: Sequence[Record]) -> ConflictError | None:
    try:
        # Versions are consecutive, so only the first can conflict: there is nothing to undo.
        _insert(db, records)
    except sqlite3.IntegrityError:
        first = records[0]
        return ConflictError(f"version {first.version} does not continue {first.stream}")
    return None


def _insert(db: sqlite3.Connection, records: Sequence[Record]) -> None:
    for query, values in in_batches(list(map(_row, records))):
        db.execute(f"INSERT INTO events ({', '.join(_COLUMNS)}) {query}", values)
