"""The Coordination port on PostgreSQL."""

import asyncio
from collections.abc import Collection, Mapping, Sequence

from actors.substrate.batches import Batches
from actors.substrate.postgres.database import MOST_WRITES, Database, indexable

_Swap = tuple[bytes, bytes | None, bytes | None]  # the key, the old value and the new


class PostgresKeys:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._swaps = Batches[_Swap, bool](self._commit, most=MOST_WRITES, spawn=database.spawn)

    async def get(self, key: str) -> bytes | None:
        rows = await self._database.read("SELECT value FROM leases WHERE key = $1", key.encode())
        return rows[0][0] if rows else None

    async def swap(self, key: str, expected: bytes | None, value: bytes) -> bool:
        return await self._write(key, expected, value)

    async def delete(self, expected: Mapping[str, bytes]) -> set[str]:
        deletions = (self._write(key, value, None) for key, value in expected.items())
        deleted = await asyncio.gather(*deletions)
        return {key for key, gone in zip(expected, deleted, strict=True) if gone}

    async def list(self, prefix: str, *, but: Collection[str] = ()) -> dict[str, bytes]:
        query = "SELECT key, value FROM leases WHERE key >= $1 AND key < $2 ORDER BY key"
        beyond = prefix.removesuffix("/") + "0"  # the character after the slash
        rows = await self._database.read(query, prefix.encode(), beyond.encode())
        return {key.decode(): value for key, value in rows}

    def _write(self, key: str, old: bytes | None, new: bytes | None) -> asyncio.Future[bool]:
        return self._swaps.write(indexable(key), (key.encode(), old, new))

    async def _commit(self, swaps: Sequence[_Swap]) -> Sequence[bool]:
        keys, olds, news = zip(*swaps, strict=True)
        rows = await self._database.writer.fetch("SELECT swap($1, $2, $3)", keys, olds, news)
        won = {row[0] for row in rows}
        return [key in won for key in keys]
