"""Engines on many hosts. Each renews a row; those of this store's folder have their locks too.

A row that lapses proves nothing, for its engine may be suspended or cut off. A row is deleted only
by a process that has seen its engine's lock free, so an engine without one is dead.
"""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from datetime import timedelta
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

from actors.ports.presence import Presence
from actors.reducers.errors import ActorsError
from actors.substrate.disk.folders import names_in
from actors.substrate.engines import presence as files
from actors.substrate.postgres.database import POLL_S, Database
from actors.substrate.system import to_the_end, unusable

T = TypeVar("T")

_BEATS_PER_TTL = 5
_FAREWELL_S = 5
_ANSWER_POLL_S = 0.02
_JOIN = """WITH joined AS (INSERT INTO engines VALUES ($1, $2, $3, now()) ON CONFLICT DO NOTHING)
    SELECT pg_notify($4, 'joined ' || $1)"""
_RENEW = "UPDATE engines SET renewed = now() WHERE id = $1 RETURNING id"
_LEAVE = "WITH gone AS (DELETE FROM engines WHERE id = $1) SELECT pg_notify($2, 'left ' || $1)"
_ASK = """WITH it AS (UPDATE engines SET asked = asked + 1 WHERE id = $1 RETURNING asked)
    SELECT asked, pg_notify($2, 'ask ' || $1 || ' ' || asked) FROM it"""
_ANSWER = "UPDATE engines SET answered = greatest(answered, $2), report = $3 WHERE id = $1"


class Fleet:
    """The engines of a namespace, as one host sees them."""

    def __init__(self, database: Database, store: Path) -> None:
        self.database = database
        self._store = store
        # Each engine that joins from here leaves a mark. A copy of the store finds none.
        site = (socket.gethostname(), store, store.stat().st_ino, database.where)
        self._marks = store / "joined" / sha256(ascii(site).encode()).hexdigest()[:16]

    def live(self) -> set[str]:
        return self.elsewhere() | files.live_engines(self._store)

    def elsewhere(self) -> set[str]:
        """The engines of other hosts that have not lapsed."""
        return self.database.enrolled - self.database.lapsed - self.joined_here()

    def joined_here(self) -> set[str]:
        return names_in(self._marks)

    def ring(self) -> None:
        self.database.tell("ring all")

    async def ask(self, engine: str) -> bytes | None:
        if engine not in self.elsewhere():
            return await files.ask_engine(self._store, engine)
        database = self.database
        query = "SELECT answered, report FROM present WHERE id = $1"
        for asked, _ in await database.writer.fetch(_ASK, engine, database.channel):
            while rows := await database.read(query, engine):
                if rows[0]["answered"] >= asked:
                    return bytes(rows[0]["report"] or b"") or None
                await asyncio.sleep(_ANSWER_POLL_S)
        return None

    @asynccontextmanager
    async def join(
        self, locally: Callable[[], AbstractAsyncContextManager[tuple[Presence, T]]], ttl_ms: int
    ) -> AsyncIterator[tuple["FleetPresence", T]]:
        """Make an engine of this host known to the others."""
        try:
            async with locally() as (local, executor), self._enrolled(local, ttl_ms) as presence:
                yield presence, executor
        finally:  # only now are its steps gone
            await to_the_end(self._leave())

    @asynccontextmanager
    async def _enrolled(self, local: Presence, ttl_ms: int) -> AsyncIterator["FleetPresence"]:
        database, presence = self.database, FleetPresence(self, local)
        try:
            self._marks.mkdir(parents=True, exist_ok=True)
            (self._marks / local.me).touch()
        except OSError as error:
            raise unusable(self._marks, error.strerror) from error
        row = (local.me, socket.gethostname(), timedelta(milliseconds=ttl_ms))
        await database.write(_JOIN, *row, database.channel)
        database.listeners.append(presence.hear)
        database.patient += 1
        keepers = [database.spawn(it) for it in (self._renew(local, ttl_ms), self._sweep(local))]
        try:
            yield presence
        finally:
            for keeper in keepers:
                keeper.cancel()
            database.patient -= 1
            database.listeners.remove(presence.hear)

    async def _renew(self, local: Presence, ttl_ms: int) -> None:
        while True:
            await asyncio.sleep(ttl_ms / _BEATS_PER_TTL / 1000)
            with suppress(ActorsError):
                rows = await self.database.write(_RENEW, local.me)
                self.database.history.require(intact=bool(rows))  # or others take it for dead

    async def _sweep(self, local: Presence) -> None:
        while True:
            with suppress(ActorsError):
                await self._bury(local.alive)
            await asyncio.sleep(POLL_S)

    async def _leave(self) -> None:
        """If it fails, the row lapses, and the next engine of this host deletes it."""
        with suppress(ActorsError, TimeoutError):
            async with asyncio.timeout(_FAREWELL_S):
                await self._bury(lambda engine: (self._store / "engines" / engine).exists())

    async def _bury(self, lives: Callable[[str], bool]) -> None:
        """Tell the other hosts of the engines that have ended here."""
        for engine in self.joined_here():
            if not lives(engine):
                await self.database.writer.fetch(_LEAVE, engine, self.database.channel)
                self.database.enrolled.discard(engine)
                (self._marks / engine).unlink(missing_ok=True)


class FleetPresence:
    def __init__(self, fleet: Fleet, local: Presence) -> None:
        self.me = local.me
        self._fleet = fleet
        self._database = fleet.database
        self._local = local
        self._callbacks: list[Callable[[], None]] = []
        self._report: Callable[[], bytes] | None = None

    def alive(self, engine: str) -> bool:
        return self._local.alive(engine) or engine in self._fleet.elsewhere()

    def dead(self, engine: str) -> bool:
        unheard_of = engine not in self._database.enrolled
        return self._local.dead(engine) and (unheard_of or engine in self._fleet.joined_here())

    def others(self) -> set[str]:
        return self._local.others() | self._fleet.elsewhere()

    def ring(self) -> None:
        self._database.tell(f"ring {self.me}")

    def on_ring(self, callback: Callable[[], None]) -> None:
        self._callbacks.append(callback)

    @contextmanager
    def answering(self, report: Callable[[], bytes]) -> Iterator[None]:
        self._report = report
        try:
            with self._local.answering(report):
                yield
        finally:
            self._report = None

    def hear(self, words: list[str]) -> None:
        match words:
            case ["ring", self.me]:
                pass
            case ["ring", _] | ["moved"]:
                for callback in self._callbacks:
                    callback()
            case ["ask", self.me, number]:
                self._database.spawn(self._answer(int(number)))

    async def _answer(self, number: int) -> None:
        with suppress(ActorsError):
            report = self._report and self._report()
            await self._database.writer.fetch(_ANSWER, self.me, number, report)
