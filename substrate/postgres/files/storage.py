"""The Storage port: this host's disk, and the copies on the server."""

from collections.abc import Collection, Mapping
from pathlib import Path

from actors.ports.storage import KeptRef, Stored
from actors.substrate.disk.storage import DiskStorage
from actors.substrate.git.repository import Repository
from actors.substrate.postgres.database import Database

_NS = "(extract(epoch FROM stored) * 1e6)::bigint * 1000"
_PACKS = "packs of "  # no ref has a space in its name


class SharedStorage(DiskStorage):
    """An owner's packs count as one ref that is merged: their host has refs of its own to them."""

    def __init__(self, store: Path, repository: Repository | None, database: Database) -> None:
        super().__init__(store, repository)
        self._database = database
        self._on_disk: dict[str, Stored] = {}

    async def artifacts(self) -> dict[str, Stored]:
        self._on_disk = await super().artifacts()
        found = dict(self._on_disk)
        for digest, size, ns in await self._database.read(
            f"SELECT digest, length(data), {_NS} FROM artifacts"
        ):
            found[digest] = Stored(size, max(ns, found.get(digest, Stored(0, 0)).changed_ns))
        return found

    async def remove_artifacts(self, artifacts: Mapping[str, Stored]) -> set[str]:
        on_disk = {it: self._on_disk[it] for it in artifacts if it in self._on_disk}
        gone = await super().remove_artifacts(on_disk)
        query = f"DELETE FROM artifacts WHERE digest = $1 AND {_NS} <= $2 RETURNING digest"
        for digest in artifacts.keys() - (on_disk.keys() - gone):
            if await self._database.write(query, digest, artifacts[digest].changed_ns):
                gone.add(digest)
        return gone

    async def refs(self) -> list[KeptRef]:
        rows = await self._database.read(f"SELECT owner, max({_NS}) FROM packs GROUP BY owner")
        return await super().refs() + [KeptRef(_PACKS + it, str(ns), it) for it, ns in rows]

    async def merged(
        self, refs: Collection[KeptRef], tip: str, closures: Mapping[str, str]
    ) -> set[str]:
        packs, others = _split(refs)
        return {it.name for it in packs} | await super().merged(others, tip, closures)

    async def remove_refs(self, refs: Collection[KeptRef]) -> set[str]:
        packs, others = _split(refs)
        query = f"DELETE FROM packs WHERE owner = $1 AND {_NS} <= $2"
        for it in packs:
            await self._database.write(query, it.owner, int(it.commit))
        return {it.name for it in packs} | (await super().remove_refs(others) if others else set())


def _split(refs: Collection[KeptRef]) -> tuple[list[KeptRef], list[KeptRef]]:
    packs = [it for it in refs if it.name.startswith(_PACKS)]
    return packs, [it for it in refs if not it.name.startswith(_PACKS)]
