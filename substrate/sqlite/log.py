"""The log in one SQLite file. Appends that arrive together share one commit."""

import asyncio
import sqlite3
from binascii import a2b_hex
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager
from functools import partial
from io import BytesIO
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar, cast

import aiosqlite
from msgspec import json

from actors.ports.log import ConflictError, Page
from actors.reducers.errors import ActorsError
from actors.reducers.records import Record
from actors.substrate.anchor import Anchor
from actors.substrate.sqlite.bells import Bells
from actors.substrate.sqlite.caches import shrink
from actors.substrate.sqlite.database import (
    ROWS_PER_STATEMENT,
    Turns,
    connect,
    in_batches,
    is_damage,
    prepare,
    transaction,
)
from actors.substrate.system import to_the_end, unusable

T = TypeVar("T")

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
_decode_columns = json.Decoder(
    tuple[list[str], list[int], list[int], list[str], list[int], list[int]]
).decode
_ROWS_PER_SELECT = 500  # with more, malloc gives each page's memory back and must fetch it again


@asynccontextmanager
async def open_log(store: Path) -> AsyncIterator["SqliteLog"]:
    log = SqliteLog(store / "log.db")
    try:
        await log.open()
        yield log
    finally:
        await to_the_end(log.close())


class _Connection(aiosqlite.Connection):
    """aiosqlite with one trip to its thread for a whole function, not one for each statement."""

    def __init__(self, path: Path) -> None:
        super().__init__(partial(connect, path), iter_chunk_size=64)

    async def open(self) -> None:
        try:
            await self
        except BaseException:
            self._thread.join()  # or it prints a traceback on finding the event loop closed
            raise

    async def call(self, function: Callable[[sqlite3.Connection], T]) -> T:
        return cast(T, await self._execute(function, self._conn))  # type: ignore[no-untyped-call]


class SqliteLog:
    """Reads have a connection of their own, so they go on while a writer waits."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._turns = Turns(path)
        self._anchor = Anchor(path.parent)
        self._bells = Bells(path.parent / "watchers")
        self._writer = _Connection(path)
        self._reader = _Connection(path)
        self._waiting: list[tuple[Sequence[Record], asyncio.Future[None]]] = []
        self._committer: asyncio.Task[None] | None = None

    async def open(self) -> None:
        try:
            await self._writer.open()
            await self._writer.call(lambda db: self._turns.patiently(self._prepare, db))
            await self._reader.open()
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from error

    async def close(self) -> None:
        self._turns.closing = True
        async with AsyncExitStack() as stack:
            stack.callback(self._turns.close)
            stack.push_async_callback(self._writer.close)
            stack.push_async_callback(self._reader.close)
            if self._committer:
                await asyncio.wait([self._committer])

    async def append(self, records: Sequence[Record]) -> None:
        if not records:
            return
        loop = asyncio.get_running_loop()
        stored = loop.create_future()
        self._waiting.append((records, stored))
        # A task of its own, so that cancelling one appender can't abandon the others.
        if self._committer is None:
            self._committer = loop.create_task(self._commit_waiting())
        await stored

    async def read(self, stream: str, after: int = 0, limit: int | None = None) -> list[Record]:
        return await self._read(lambda db: _stream(db, stream, after, limit))

    async def last(self, stream: str) -> Record | None:
        newest = "WHERE stream = ? ORDER BY version DESC LIMIT 1"
        records = await self._read(lambda db: _select(db, newest, stream))
        return records[0] if records else None

    async def follow(
        self, after: int, *, types: Collection[str] | None = None, limit: int = 1000
    ) -> Page:
        return await self._read(lambda db: _follow(db, after, types, limit))

    async def end(self) -> int:
        return await self._read(_end)

    async def shrink(self) -> None:
        for connection in (self._reader, self._writer):
            await connection.call(shrink)

    def watch(self, callback: Callable[[], None]) -> AbstractContextManager[None]:
        return self._bells.listening(callback)

    async def _read(self, query: Callable[[sqlite3.Connection], T]) -> T:
        try:
            return await self._reader.call(lambda db: self._turns.patiently(query, db))
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from error

    async def _commit_waiting(self) -> None:
        try:
            while self._waiting:
                batch, self._waiting = self._waiting, []
                commit = partial(_commit, [records for records, _ in batch])
                try:
                    self._anchor.require()  # a step that a move broke has not failed
                    errors = await self._writer.call(partial(self._turns.take, commit))
                except Exception as error:
                    errors = {index: self._explain(error) for index in range(len(batch))}
                self._bells.ring()
                for index, (_, stored) in enumerate(batch):
                    if stored.done():
                        continue
                    if index in errors:
                        stored.set_exception(errors[index])
                    else:
                        stored.set_result(None)
        finally:
            self._committer = None

    def _prepare(self, db: sqlite3.Connection) -> None:
        prepare(db, self._path, self._turns, _SCHEMA, FORMAT)

    def _explain(self, error: Exception) -> Exception:
        if is_damage(error):
            return ActorsError(
                f"{self._path} is damaged ({error}). Restore it from a backup, or move "
                f"{self._path.parent} aside to start a new history. Orders and branches that "
                "are in git are not affected."
            )
        return unusable(self._path, error) if isinstance(error, sqlite3.Error) else error


def _commit(appends: list[Sequence[Record]], db: sqlite3.Connection) -> dict[int, Exception]:
    """Store every append that continues its stream; return the others' errors by index."""
    records = [record for append in appends for record in append]
    try:
        # Each statement hands the GIL to the event loop and back, so one is best.
        if len(records) <= ROWS_PER_STATEMENT:
            _insert(db, records)
        else:
            transaction(db, lambda: _insert(db, records))
    except sqlite3.IntegrityError:
        return transaction(db, lambda: _insert_each(db, appends))
    return {}


def _insert_each(db: sqlite3.Connection, appends: list[Sequence[Record]]) -> dict[int, Exception]:
    errors: dict[int, Exception] = {}
    for index, records in enumerate(appends):
        try:
            # Versions are consecutive, so only the first can conflict: there is nothing to undo.
            _insert(db, records)
        except sqlite3.IntegrityError:
            first = records[0]
            errors[index] = ConflictError(
                f"version {first.version} does not continue {first.stream}"
            )
    return errors


def _insert(db: sqlite3.Connection, records: Sequence[Record]) -> None:
    for query, values in in_batches(list(map(_row, records))):
        db.execute(f"INSERT INTO events ({', '.join(_COLUMNS)}) {query}", values)


def _follow(db: sqlite3.Connection, after: int, types: Collection[str] | None, limit: int) -> Page:
    end = _end(db)
    if end <= after:
        return Page([], after)
    wanted = "" if types is None else f"type IN ({','.join('?' * len(types))}) AND"
    # Asked of the view itself, SQLite would sort every later record of those types.
    positions = f"""SELECT position FROM records
        WHERE {wanted} position > ? AND position <= ? ORDER BY position LIMIT ?"""
    clause = f"WHERE position IN ({positions}) ORDER BY position LIMIT ?"
    records = _select(db, clause, *(types or ()), after, end, limit, limit)
    return Page(records, records[-1].position if len(records) == limit else end)


def _stream(db: sqlite3.Connection, stream: str, after: int, limit: int | None) -> list[Record]:
    clause = "WHERE stream = ? AND version > ? ORDER BY version LIMIT ?"
    if limit is not None:
        return _select(db, clause, stream, after, limit)
    records: list[Record] = []
    while True:
        more = _select(db, clause, stream, after + len(records), _ROWS_PER_SELECT)
        records += more
        if len(more) < _ROWS_PER_SELECT:
            return records


def _select(db: sqlite3.Connection, clause: str, *values: object) -> list[Record]:
    if (joined := _value(db, _SELECT.format(clause), *values)) is None:
        return []
    page = BytesIO(joined)
    streams, versions, times, types, sizes, positions = _decode_columns(page.readline())
    links = map(a2b_hex, page.readline()[:-1].split(b","))
    data = [page.read(size if size <= _LARGEST_JOINED_BYTES else 0) for size in sizes]
    for at, size in enumerate(sizes):
        if len(data[at]) != size:  # it is large, or an old SQLite ended the page at a zero byte
            data[at] = _value(db, "SELECT data FROM records WHERE position = ?", positions[at])
    return list(map(Record, streams, versions, times, types, data, links, positions))


def _end(db: sqlite3.Connection) -> int:
    return int(_value(db, "SELECT max(position) FROM records") or 0)


def _value(db: sqlite3.Connection, query: str, *values: object) -> Any:
    return db.execute(query, values).fetchall()[0][0]
