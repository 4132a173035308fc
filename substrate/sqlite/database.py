"""What the SQLite files share: how to connect, and taking turns at writing."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from actors.reducers.errors import UnavailableError, UsageError
from actors.substrate.system import make_store, unusable

T = TypeVar("T")
Args = TypeVarTuple("Args")

ROWS_PER_STATEMENT = 128
_FEW_ROWS = 16
BUSY_S = 0.1  # how long SQLite itself waits for a lock
SMALL_CACHE = "PRAGMA cache_size = -512"  # KiB; the system caches the file as well
SHRINK = "PRAGMA shrink_memory"


class Turns:
    """Lets one process at a time write to a database. Its methods block, so use a thread.

    SQLite's own locks let one connection commit while another checkpoints, which can corrupt the
    file before version 3.51.3. Checkpoints happen inside commits, so a turn covers both.
    """

    def __init__(self, database: Path) -> None:
        make_store(database.parent)
        self.closing = False  # set from any thread to end the waiting
        self._database = database
        try:
            self._fd = os.open(database.with_suffix(".lock"), os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise unusable(database, error.strerror) from error

    def take(self, function: Callable[[*Args], T], *args: *Args) -> T:
        """Call `function` in our turn, and again for as long as the database is busy."""
        return self.patiently(self.take_now, function, *args)

    def take_now(self, function: Callable[[*Args], T], *args: *Args) -> T:
        """Raises BlockingIOError if it is another process's turn."""
        fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            return function(*args)
        finally:
            fcntl.flock(self._fd, fcntl.LOCK_UN)

    def patiently(self, function: Callable[[*Args], T], *args: *Args) -> T:
        """Call `function`, without a turn, until it meets no lock."""
        pause = 0.0001
        while True:
            try:
                return function(*args)
            except BlockingIOError:
                pass
            except sqlite3.OperationalError as error:
                if not is_busy(error):
                    raise
            if self.closing:
                raise UnavailableError(f"Another process has {self._database} locked.")
            time.sleep(pause)
            pause = min(pause * 2, 0.005)

    def close(self) -> None:
        os.close(self._fd)


def connect(path: Path) -> sqlite3.Connection:
    """A statement commits by itself unless it is in a `transaction`."""
    db = sqlite3.connect(path, timeout=BUSY_S, isolation_level=None, check_same_thread=False)
    advise(db, SMALL_CACHE)
    return db


def advise(db: sqlite3.Connection, pragma: str) -> None:
    with suppress(sqlite3.Error):  # the next real statement reports a lock or damage
        db.execute(pragma)


def transaction(db: sqlite3.Connection, function: Callable[[], T]) -> T:
    db.execute("BEGIN IMMEDIATE")
    try:
        result = function()
        db.execute("COMMIT")
        return result
    except BaseException:
        with suppress(sqlite3.Error):
            db.rollback()
        raise


def in_batches(rows: Sequence[Sequence[object]]) -> Iterator[tuple[str, list[object]]]:
    """Queries that give these rows in order, each with its parameters.

    They come in few sizes, because a connection keeps each query that it has run, and with it the
    last parameters: one for every size would add up to ten megabytes.
    """
    for start in range(0, len(rows), ROWS_PER_STATEMENT):
        some = rows[start : start + ROWS_PER_STATEMENT]
        count, width, values = len(some), len(some[0]), [*chain.from_iterable(some)]
        if count <= _FEW_ROWS:  # padding would slow these most
            yield _values(count, width), values
        else:
            size = 1 << (count - 1).bit_length()
            padding = [0] * (width * (size - count))
            yield f"SELECT * FROM ({_values(size, width)}) LIMIT ?", [*values, *padding, count]


@cache
def _values(count: int, width: int) -> str:
    row = f"({','.join('?' * width)})"
    return f"VALUES {','.join([row] * count)}"


def format_of(db: sqlite3.Connection) -> int:
    """0 for a database that has not been laid out yet."""
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def lay_out(db: sqlite3.Connection, schema: tuple[str, ...], format: int) -> None:
    """Call this in a turn. It does nothing if another process got there first."""
    if format_of(db) == 0:
        db.execute("PRAGMA journal_mode = WAL")
        statements = (*schema, f"PRAGMA user_version = {format}")
        transaction(db, lambda: [db.execute(statement) for statement in statements])


def prepare(
    db: sqlite3.Connection, path: Path, turns: Turns, schema: tuple[str, ...], format: int
) -> None:
    """Sync every commit, lay out a new file, and refuse one of a newer format."""
    db.execute("PRAGMA synchronous = FULL")
    db.execute("PRAGMA fullfsync = ON")
    db.execute("PRAGMA temp_store = MEMORY")
    if format_of(db) == 0:
        turns.take(lay_out, db, schema, format)
    if (found := format_of(db)) > format:
        raise UsageError(
            f"{path} has store format {found}, and this version of actors reads format "
            f"{format}. Upgrade actors-runner."
        )


def is_busy(error: Exception) -> bool:
    return _code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL)


def is_damage(error: Exception) -> bool:
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _code(error: Exception) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF
