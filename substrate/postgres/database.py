"""One namespace on a server: its connections, its notices, and the poll that backs them up."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import asyncpg

from actors.reducers.errors import ActorsError, GoneError, UnavailableError, UsageError
from actors.substrate.postgres.address import Address
from actors.substrate.postgres.connection import SILENCE_S, Connection, Rows
from actors.substrate.postgres.history import INTACT, History
from actors.substrate.postgres.schema import migrate, schema_of
from actors.substrate.system import to_the_end

POLL_S = 1.0
MOST_WRITES = 1000  # in one statement
_LONGEST_KEY = 2000  # an index takes little more, and one refusal would fail its whole batch
_RETRY_S = 5  # how long a read is repeated, unless the process is `patient`
_NOTICE_S = 0.02  # notices are sent no more often, since each wakes every listener
_FAREWELL_S = 2
_NEWEST = "SELECT position, hash FROM events ORDER BY position DESC LIMIT 1"
_LOOK = f"""SELECT position, hash, ARRAY(SELECT id FROM present), {INTACT}
    FROM (SELECT) AS always LEFT JOIN ({_NEWEST}) AS newest ON true"""


@asynccontextmanager
async def open_database(
    address: Address,
    namespace: str,
    *,
    patient: bool = False,
    on_outage: Callable[[Exception], None] = lambda error: None,
) -> AsyncIterator["Database"]:
    database = Database(address, namespace, on_outage)
    database.patient += patient
    try:
        await database.open()
        yield database
    finally:
        await to_the_end(database.close())


def indexable(name: str) -> str:
    if len(name.encode()) > _LONGEST_KEY:
        raise UsageError(f"{name[:40]}... is over {_LONGEST_KEY} bytes. Use a shorter name.")
    return name


class Database:
    """Everything is read on the connection that listens.

    The server sends a notice ahead of the result of any later query. So whoever has read an
    engine's id anywhere has already heard that it joined, and can't take it for a dead one.
    """

    def __init__(
        self, address: Address, namespace: str, on_outage: Callable[[Exception], None]
    ) -> None:
        self.address = address
        self.namespace = namespace
        self.where = f"The namespace {namespace} at {address.label}"
        self.channel = schema_of(namespace)
        self.history = History(self.where)
        self.patient = 0  # while above zero, reads outwait an outage
        self.enrolled: set[str] = set()  # the engines that have joined and not left
        self.lapsed: set[str] = set()  # those of them that have stopped renewing
        self.listeners: list[Callable[[list[str]], None]] = []  # get each notice's words
        self.log_writer = Connection(address, namespace, self.history, self._migrate)
        self.writer = Connection(address, namespace, self.history, self._migrate)
        self._reader = Connection(address, namespace, self.history, self._listen)
        self._on_outage = on_outage
        self._end = 0
        self._watching = False
        self._unsent: set[tuple[str, str]] = set()
        self._sender: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    async def open(self) -> None:
        for end, hash in await (self.read if self.patient else self._reader.fetch)(_NEWEST):
            self._end = end
            self.history.saw(end, hash)
        self.spawn(self._poll())

    async def close(self) -> None:
        if self._sender:
            await asyncio.wait([self._sender], timeout=_FAREWELL_S)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for connection in (self._reader, self.writer, self.log_writer):
            await connection.close()

    async def read(self, query: str, *values: object) -> Rows:
        return await self._repeat(self._reader, query, *values)

    async def value(self, query: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        rows = await self.read(query, *values)
        return rows[0][0] if rows else None

    async def _repeat(self, connection: Connection, query: str, *values: object) -> Rows:
        pause, deadline = 0.02, time.monotonic() + _RETRY_S
        while True:
            try:
                return await connection.fetch(query, *values)
            except GoneError:
                raise
            except UnavailableError:
                if not self.patient and time.monotonic() > deadline:
                    raise
            await asyncio.sleep(pause)
            pause = min(pause * 2, 1)

    async def write(self, query: str, *values: object) -> Rows:
        """For a statement that does no harm if it runs twice: it is repeated as a read is."""
        return await self._repeat(self.writer, query, *values)

    def spawn(self, work: Awaitable[None]) -> asyncio.Task[None]:
        """It is cancelled when the database closes."""
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def tell(self, notice: str) -> None:
        """Never blocks and never fails. Equal notices coalesce, and any may be lost."""
        self._send(self.channel, notice)

    def tell_watchers(self) -> None:
        self._send(f"{self.channel}.log", "appended")

    def watch_log(self) -> None:
        """From now on, hear of each append at once, and not only at the next poll."""
        if not self._watching:
            self._watching = True
            self.spawn(self._begin_watching())

    async def look(self) -> None:
        """Find out what a lost notice would have told, and which engines have lapsed."""
        expected = set(self.enrolled)  # one that joins meanwhile may not be in the answer
        [(end, hash, present, intact)] = await self._reader.fetch(_LOOK, *self.history.newest)
        self.history.require(intact)
        self.history.saw(end, hash)
        self.lapsed = expected.difference(present)
        if (end or 0) != self._end:
            self._end = end or 0
            self._hear("moved")

    async def _poll(self) -> None:
        failing = False
        while True:
            await asyncio.sleep(POLL_S)
            try:
                await self.look()
                failing = False
            except ActorsError as error:
                if not failing:
                    self._on_outage(error)
                failing = True

    async def _begin_watching(self) -> None:
        with suppress(ActorsError):
            await self._reader.reconnect()
            await self.look()

    def _send(self, channel: str, notice: str) -> None:
        self._unsent.add((channel, notice))
        self._sender = self._sender or self.spawn(self._send_unsent())

    async def _send_unsent(self) -> None:
        """Not within a commit: the server lets only one that notifies sync at a time."""
        query = "SELECT pg_notify(a, b) FROM unnest($1::text[], $2::text[]) AS notices (a, b)"
        while self._unsent:
            notices, self._unsent = self._unsent, set()
            with suppress(ActorsError):
                await self.writer.fetch(query, *zip(*notices, strict=True))
            await asyncio.sleep(_NOTICE_S)
        self._sender = None

    def _hear(self, notice: str) -> None:
        match words := notice.split():
            case ["joined", engine]:
                self.enrolled.add(engine)
            case ["left", engine]:
                self.enrolled.discard(engine)
        for listener in list(self.listeners):
            listener(words)

    async def _migrate(self, db: asyncpg.Connection) -> None:
        await migrate(db, self.namespace, self.where)

    async def _listen(self, db: asyncpg.Connection) -> None:
        await self._migrate(db)
        async with asyncio.timeout(SILENCE_S):
            for channel in [self.channel, f"{self.channel}.log"][: 1 + self._watching]:
                await db.add_listener(channel, lambda *notice: self._hear(str(notice[-1])))
            expected = set(self.enrolled)
            rows = await db.fetch("SELECT id, id IN (SELECT id FROM present) FROM engines")
        found = {engine for engine, _ in rows}
        self.enrolled = (self.enrolled - expected) | found
        self.lapsed = {engine for engine, present in rows if not present}
