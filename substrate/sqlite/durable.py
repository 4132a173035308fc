"""A SQLite file that several processes share, and whose every commit is synced."""

import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from actors.reducers.errors import ActorsError
from actors.substrate.disk.anchor import Anchor
from actors.substrate.sqlite.database import (
    SHRINK,
    Turns,
    advise,
    connect,
    is_busy,
    is_damage,
    prepare,
    transaction,
)
from actors.substrate.sqlite.thread import Thread
from actors.substrate.system import to_the_end, unusable

T = TypeVar("T")

_QUICK_S = 0.001
_QUICK_IN_A_ROW = 8


class Durable:
    """It is laid out when first used. `afresh` says what moving the store aside would come to."""

    def __init__(
        self,
        path: Path,
        schema: tuple[str, ...],
        format: int,
        afresh: str = "to start with no orders",
    ) -> None:
        self._path = path
        self._schema = schema
        self._format = format
        self._afresh = afresh
        self._turns = Turns(path)
        self._anchor = Anchor(path.parent)
        self._thread = Thread(path.stem)
        self._db: sqlite3.Connection | None = None
        self._quick_writes = 0  # since the last slow one

    async def open(self) -> None:
        await self._call(lambda db: None)

    async def read(self, query: Callable[[sqlite3.Connection], T]) -> T:
        return await self._call(lambda db: self._turns.patiently(query, db))

    async def write(self, change: Callable[[sqlite3.Connection], T]) -> T:
        """One transaction. Once begun it finishes, even if the caller is cancelled."""
        return await self.in_turn(lambda db: transaction(db, lambda: change(db)))

    async def in_turn(self, change: Callable[[sqlite3.Connection], T], alone: bool = False) -> T:
        """As `write`, but each statement commits by itself.

        The trip to the thread takes as long as a quick disk does, and gains nothing for a write
        that is `alone`. So that is made on the event loop, until the disk is slow once.
        """
        if alone and self._quick_writes >= _QUICK_IN_A_ROW and self._thread.idle and self._db:
            self._anchor.require()
            try:
                return self._turns.take_now(self._timed, change, self._db)
            except BlockingIOError:
                pass
            except sqlite3.DatabaseError as error:
                if not is_busy(error):
                    raise self.explain(error) from error
        return await self._call(lambda db: self._turns.take(self._timed, change, db))

    async def shrink(self) -> None:
        await self._thread.call(lambda: advise(self._connection(), SHRINK))

    def stop_waiting(self) -> None:
        """From now on, what meets another process's lock fails."""
        self._turns.closing = True

    async def close(self) -> None:
        self.stop_waiting()
        try:
            await to_the_end(self._thread.call(self._disconnect))
        finally:
            self._thread.close()
            self._turns.close()

    def explain(self, error: sqlite3.Error) -> ActorsError:
        if is_damage(error):
            return ActorsError(
                f"{self._path} is damaged ({error}). Restore it from a backup, or move "
                f"{self._path.parent} aside {self._afresh}."
            )
        return unusable(self._path, error)

    async def _call(self, work: Callable[[sqlite3.Connection], T]) -> T:
        self._anchor.require()  # a step that a move broke has not failed
        try:
            return await self._thread.call(lambda: work(self._connection()))
        except sqlite3.DatabaseError as error:
            raise self.explain(error) from error

    def _timed(self, change: Callable[[sqlite3.Connection], T], db: sqlite3.Connection) -> T:
        began = time.monotonic()
        try:
            return change(db)
        finally:
            quick = time.monotonic() - began < _QUICK_S
            self._quick_writes = self._quick_writes + 1 if quick else 0

    def _connection(self) -> sqlite3.Connection:
        if self._db is None:
            self._db = connect(self._path)
            try:
                layout = (self._schema, self._format)
                self._turns.patiently(prepare, self._db, self._path, self._turns, *layout)
            except BaseException:
                self._disconnect()
                raise
        return self._db

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
        self._db = None
