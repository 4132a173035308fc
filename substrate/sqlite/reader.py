"""A connection that only reads, so that no query waits behind a commit."""

import asyncio
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import aiosqlite

from actors.substrate.sqlite.database import BUSY_S, SHRINK, SMALL_CACHE, is_busy
from actors.substrate.system import to_the_end

_PAUSE_S = 0.005


class Reader:
    def __init__(self, path: Path, explain: Callable[[sqlite3.Error], Exception]) -> None:
        self._db = aiosqlite.connect(path, timeout=BUSY_S, isolation_level=None)
        self._explain = explain
        self._closing = False

    async def open(self) -> None:
        try:
            await to_the_end(self._connect())  # or its thread would outlive the event loop
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from error

    async def close(self) -> None:
        self._closing = True
        await self._db.close()

    async def rows(self, query: str, *values: object) -> list[Any]:
        """It outwaits a lock, as when another process recovers the file after a crash."""
        while True:
            try:
                return list(await self._db.execute_fetchall(query, values))
            except sqlite3.DatabaseError as error:
                if self._closing or not is_busy(error):
                    raise self._explain(error) from error
            await asyncio.sleep(_PAUSE_S)

    async def shrink(self) -> None:
        await self._advise(SHRINK)

    async def _connect(self) -> None:
        await self._db
        await self._advise(SMALL_CACHE)

    async def _advise(self, pragma: str) -> None:
        with suppress(sqlite3.Error):  # the next real statement reports a lock or damage
            await self._db.execute_fetchall(pragma)
