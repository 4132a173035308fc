"""Read models in a SQLite file of their own, which is thrown away if it is damaged.

SQLite notices only damage to its own structure, so each row has a checksum. And each table notes
the hash of the last event that it reflects, in case the log is deleted or restored from a backup.
"""

import sqlite3
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import TypeVar
from zlib import crc32

from actors.substrate.sqlite.database import (
    SHRINK,
    Turns,
    advise,
    connect,
    in_batches,
    is_damage,
    lay_out,
    transaction,
)
from actors.substrate.sqlite.thread import Thread
from actors.substrate.system import to_the_end, unusable

T = TypeVar("T")

_FORMAT = 2  # part of the file's name, so two versions of the program never fight over one
_SCHEMA = (
    """CREATE TABLE positions (
        name TEXT PRIMARY KEY,
        position INTEGER NOT NULL,
        hash BLOB
    ) WITHOUT ROWID""",
    """CREATE TABLE entries (
        created INTEGER PRIMARY KEY,
        name TEXT NOT NULL,
        key TEXT NOT NULL,
        value BLOB NOT NULL,
        checksum INTEGER NOT NULL,
        UNIQUE (name, key)
    )""",
    "CREATE INDEX by_age ON entries (name)",
)
_ROW = "CAST(key AS BLOB), CAST(value AS BLOB), checksum"
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
FILE = f"tables-{_FORMAT}.db"


class _DamageError(sqlite3.DatabaseError):
    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


@asynccontextmanager
async def open_tables(store: Path) -> AsyncIterator["SqliteTables"]:
    """Nothing is opened or created until the tables are used."""
    tables = SqliteTables(store / FILE)
    try:
        yield tables
    finally:
        await to_the_end(tables.close())


class SqliteTables:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = Thread("tables")
        self._turns: Turns | None = None
        self._db: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._in_memory = False

    async def position(self, table: str) -> int:
        return await self._call(lambda db: _position(db, table))

    async def get(self, table: str, keys: Collection[str]) -> dict[str, bytes]:
        wanted = list(keys)
        return await self._call(lambda db: _get(db, table, wanted))

    async def newest(
        self, table: str, limit: int | None = None, before: str | None = None
    ) -> list[bytes]:
        older = "AND created < (SELECT created FROM entries WHERE name = :table AND key = :before)"
        query = f"""SELECT {_ROW} FROM entries WHERE name = :table {"" if before is None else older}
            ORDER BY created DESC LIMIT :limit"""
        values = {"table": table, "before": before, "limit": -1 if limit is None else limit}
        return await self._call(lambda db: [*_checked(db.execute(query, values)).values()])

    async def put(self, table: str, rows: Mapping[str, bytes], *, after: int, to: int) -> bool:
        pairs = list(rows.items())

        def write(db: sqlite3.Connection) -> bool:
            hash = _logged_hashes(self._path.parent, [to])[0]
            return transaction(db, lambda: _put(db, table, pairs, after, to, hash))

        return await self._call(write, writes=True)

    async def shrink(self) -> None:
        await self._call(lambda db: advise(db, SHRINK))

    async def close(self) -> None:
        if self._turns:
            self._turns.closing = True
            await self._thread.call(self._disconnect)
            self._turns.close()
        self._thread.close()

    async def _call(self, work: Callable[[sqlite3.Connection], T], *, writes: bool = False) -> T:
        turns = self._turns = self._turns or Turns(self._path)

        def attempt() -> T:
            if self._db and self._in_memory:
                return work(self._db)
            # Another process may have found the file damaged and replaced it.
            if self._db is None or self._inode != self._current_inode():
                self._db = turns.take(self._connect)
            return turns.take(work, self._db) if writes else turns.patiently(work, self._db)

        def mended() -> T:
            try:
                return attempt()
            except sqlite3.DatabaseError as error:
                if not is_damage(error):
                    raise
            turns.take(self._discard)
            return attempt()

        def with_room() -> T:
            try:
                return mended()
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF not in _NO_ROOM:
                    raise
            self._move_to_memory()
            return attempt()

        try:
            return await self._thread.call(with_room)
        except (sqlite3.DatabaseError, OSError) as error:
            raise unusable(self._path, error) from error

    def _connect(self) -> sqlite3.Connection:
        try:
            return self._open()
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise
        # In this same turn: we hold the file open no longer, so a new one could get its inode.
        self._discard()
        return self._open()

    def _open(self) -> sqlite3.Connection:
        self._disconnect()
        db = connect(self._path)
        self._inode = self._current_inode()
        try:
            db.execute("PRAGMA synchronous = OFF")
            lay_out(db, _SCHEMA, _FORMAT)
            # Only checkpoints are synced: a power cut leaves old rows, never wrong ones.
            db.execute("PRAGMA synchronous = NORMAL")
            _require_same_log(db, self._path.parent)
        except BaseException:
            db.close()
            raise
        return db

    def _move_to_memory(self) -> None:
        """Reading a table first writes to it, and a full disk must not stop a reader."""
        copy = sqlite3.connect(":memory:", isolation_level=None)
        if self._db:
            self._db.backup(copy)
        lay_out(copy, _SCHEMA, _FORMAT)
        self._disconnect()
        self._db, self._in_memory = copy, True

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def _discard(self) -> None:
        if self._inode == self._current_inode():
            for suffix in ("-wal", "-shm", ""):
                Path(f"{self._path}{suffix}").unlink(missing_ok=True)
        self._disconnect()

    def _current_inode(self) -> int | None:
        try:
            return self._path.stat().st_ino
        except FileNotFoundError:
            return None


def verify(db: sqlite3.Connection, store: Path) -> None:
    """Raise what reading any part of the tables would."""
    _require_same_log(db, store)
    rows = db.execute(f"SELECT {_ROW} FROM entries")
    while some := rows.fetchmany(1000):
        _checked(some)


def _require_same_log(db: sqlite3.Connection, store: Path) -> None:
    noted = db.execute("SELECT position, hash FROM positions").fetchall()
    if [hash for _, hash in noted] != _logged_hashes(store, [position for position, _ in noted]):
        raise _DamageError("it was made from another log")


def _logged_hashes(store: Path, positions: list[int]) -> list[bytes | None]:
    """None where the log has no such event."""
    address = (store / "log.db").absolute().as_uri()
    ask = "SELECT hash FROM records WHERE position = ?"
    with (
        suppress(sqlite3.DatabaseError),
        closing(sqlite3.connect(f"{address}?mode=ro", uri=True)) as log,
    ):
        return [(log.execute(ask, [at]).fetchone() or [None])[0] for at in positions]
    return [None for _ in positions]


def _checked(rows: Iterable[tuple[bytes, bytes, int]]) -> dict[str, bytes]:
    found = {}
    for key, value, checksum in rows:
        if key is None or value is None or crc32(value, crc32(key)) != checksum:
            raise _DamageError("a row is not as it was written")
        found[key.decode()] = value
    return found


def _position(db: sqlite3.Connection, table: str) -> int:
    rows = db.execute("SELECT position FROM positions WHERE name = ?", (table,)).fetchall()
    return int(rows[0][0]) if rows else 0


def _get(db: sqlite3.Connection, table: str, keys: list[str]) -> dict[str, bytes]:
    found: dict[str, bytes] = {}
    for wanted, values in in_batches([(key,) for key in keys]):
        query = f"SELECT {_ROW} FROM entries WHERE name = ? AND key IN ({wanted})"
        found |= _checked(db.execute(query, (table, *values)))
    return found


def _put(
    db: sqlite3.Connection,
    table: str,
    pairs: list[tuple[str, bytes]],
    after: int,
    to: int,
    hash: bytes | None,
) -> bool:
    if _position(db, table) != after:
        return False
    rows = [(table, key, row, crc32(row, crc32(key.encode()))) for key, row in pairs]
    for query, values in in_batches(rows):
        db.execute(
            f"""INSERT INTO entries (name, key, value, checksum) {query} ON CONFLICT (name, key)
            DO UPDATE SET value = excluded.value, checksum = excluded.checksum""",
            values,
        )
    db.execute("INSERT OR REPLACE INTO positions VALUES (?, ?, ?)", (table, to, hash))
    return True
