"""Noticing that a namespace was put back to an earlier state while it was in use."""

import asyncpg

from actors.reducers.errors import GoneError
from actors.substrate.disk.anchor import Footing

# A standby may only be behind.
INTACT = "pg_is_in_recovery() OR has_event($1, $2)"


class History(Footing):
    """A process that went on with a shorter one would do again what it has done."""

    def __init__(self, where: str) -> None:
        self.newest = (0, b"")  # the position and hash of the last event known to be stored
        self._where = where
        self._is_lost = False

    def saw(self, position: int | None, hash: bytes) -> None:
        if position:
            self.newest = max(self.newest, (position, hash))

    def holds(self) -> bool:
        return not self._is_lost

    def require(self, intact: bool = True) -> None:
        self._is_lost |= not intact
        if self._is_lost:
            raise GoneError(
                f"{self._where} has lost what this process saw there: it was restored from a "
                "backup, dropped, or failed over to a standby that was behind. A new engine "
                "repeats the lost work, effects too, so first cancel what must not happen twice."
            )

    async def check(self, db: asyncpg.Connection) -> None:
        if self.newest[0]:
            try:
                intact = await db.fetchval(f"SELECT {INTACT}", *self.newest)
            except (asyncpg.UndefinedFunctionError, asyncpg.UndefinedTableError):
                intact = False
            self.require(intact)
