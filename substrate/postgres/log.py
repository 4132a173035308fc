"""The Log port on PostgreSQL."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

from actors.ports.log import ConflictError, Page
from actors.reducers.records import Record
from actors.substrate.batches import Batches
from actors.substrate.postgres.connection import Rows
from actors.substrate.postgres.database import MOST_WRITES, Database, indexable

COLUMNS = "stream, version, time_ms, type, data, hash, position"
_ROWS_PER_SELECT = 5000
_APPEND = "SELECT * FROM append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)"
_READ = f"SELECT {COLUMNS} FROM events WHERE stream = $1 AND version > $2 ORDER BY version LIMIT $3"
_LAST = f"SELECT {COLUMNS} FROM events WHERE stream = $1 ORDER BY version DESC LIMIT 1"
_END = "SELECT coalesce(max(position), 0) FROM events"
# The page and the end come from one snapshot. With no records there is one row, of the end alone.
_PAGE = f"""SELECT {COLUMNS}, reached FROM ({_END}) AS log (reached)
    LEFT JOIN ({{}} ORDER BY position LIMIT $2) AS page ON true ORDER BY position"""
_FOLLOW = _PAGE.format("SELECT * FROM events WHERE position > $1")
# Written so that only the index by type can serve, however rare or common the type is.
_FOLLOW_TYPES = _PAGE.format(
    """SELECT of_type.* FROM unnest($3::text[]) AS wanted, LATERAL (
        SELECT * FROM events WHERE (type, position) > (wanted, $1) AND type <= wanted
        ORDER BY type, position LIMIT $2
    ) AS of_type"""
)


class PostgresLog:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._appends = Batches[Sequence[Record], bool](
            self._commit, most=MOST_WRITES, spawn=database.spawn
        )

    async def append(self, records: Sequence[Record]) -> None:
        if records and not await self._appends.write(indexable(records[0].stream), records):
            first = records[0]
            raise ConflictError(f"version {first.version} does not continue {first.stream}")

    async def read(self, stream: str, after: int = 0, limit: int | None = None) -> list[Record]:
        records: list[Record] = []
        while True:
            most = _ROWS_PER_SELECT if limit is None else limit
            rows = await self._database.read(_READ, stream.encode(), after + len(records), most)
            records += records_of(rows)
            if limit is not None or len(rows) < most:
                return records

    async def last(self, stream: str) -> Record | None:
        records = records_of(await self._database.read(_LAST, stream.encode()))
        return records[0] if records else None

    async def follow(
        self, after: int, *, types: Collection[str] | None = None, limit: int = 1000
    ) -> Page:
        if types is None:
            rows = await self._database.read(_FOLLOW, after, limit)
        else:
            rows = await self._database.read(_FOLLOW_TYPES, after, limit, list(set(types)))
        records = [] if rows[0][0] is None else records_of(rows)
        full = records and len(records) == limit
        return Page(records, records[-1].position if full else max(after, rows[0]["reached"]))

    async def end(self) -> int:
        return int(await self._database.value(_END))

    @contextmanager
    def watch(self, callback: Callable[[], None]) -> Iterator[None]:
        def hear(words: list[str]) -> None:
            if words in (["appended"], ["moved"]):
                callback()

        self._database.watch_log()
        self._database.listeners.append(hear)
        try:
            yield
        finally:
            self._database.listeners.remove(hear)

    async def _commit(self, appends: list[Sequence[Record]]) -> list[bool]:
        streams = [append[0].stream.encode() for append in appends]
        records = [record for append in appends for record in append]
        history = self._database.history
        [(refused, reached, newest)] = await self._database.log_writer.fetch(
            _APPEND,
            *history.newest,
            streams,
            [append[0].version for append in appends],
            [stream for stream, append in zip(streams, appends, strict=True) for _ in append],
            [record.version for record in records],
            [record.time_ms for record in records],
            [record.type for record in records],
            [record.data for record in records],
            [record.hash for record in records],
        )
        history.require(intact=refused is not None)
        history.saw(reached, newest)
        self._database.tell_watchers()
        lost = set[bytes](refused)
        return [stream not in lost for stream in streams]


def records_of(rows: Rows) -> list[Record]:
    return [Record(row[0].decode(), *row[1:7]) for row in rows]
