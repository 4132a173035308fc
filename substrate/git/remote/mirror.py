"""A remote's leases as they were last fetched, for every process of this clone to read.

Git moves the fetched refs one by one. Readers go by a file that is written afterwards, so they
never see half of a fetch.
"""

import os
import time
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

import pygit2
from msgspec import msgpack

from actors.reducers.names import safe_name
from actors.substrate.disk.durable import write_durably
from actors.substrate.git.locks import stamp
from actors.substrate.git.refs import NAMESPACE, refs_under
from actors.substrate.git.repository import Repository


class Held(NamedTuple):
    commit: str
    value: bytes


class Mirror:
    def __init__(self, repository: Repository, remote: str) -> None:
        name = safe_name(remote)
        self.refs = f"{NAMESPACE}remotes/{name}/"
        self._repository = repository
        self._file = repository.common_dir / "actors" / f"leases-{name}"
        self._dated = self._file.with_name(f"fetched-{name}")
        self._known: tuple[object, dict[str, Held]] = (None, {})

    async def read(self) -> dict[str, Held]:
        with self._repository.plain_errors():
            version, keys = self._known
            if version == stamp(self._file):
                return keys
        return await self._repository.call(self._read)

    async def note(self) -> None:
        """Call it after a fetch, before another can begin."""
        await self._repository.call(self._note)

    def noted_ms(self) -> int:
        dated = stamp(self._dated)
        return dated[1] // 10**6 if dated else 0

    def _read(self) -> dict[str, Held]:
        if (version := stamp(self._file)) != self._known[0]:
            keys: dict[str, Held] = {}
            with suppress(FileNotFoundError, ValueError):  # the next fetch writes it again
                keys = msgpack.decode(self._file.read_bytes(), type=dict[str, Held])
            self._known = version, keys
        return self._known[1]

    def _note(self) -> None:
        old, new = self._read(), {}
        for ref, commit in refs_under(self._repository, self.refs).items():
            held = old.get(key := ref.removeprefix(self.refs))
            new[key] = held if held and held.commit == commit else Held(commit, self._value(commit))
        if new != old:
            write_durably(self._file, msgpack.encode(new))
            self._known = stamp(self._file), new
        self._dated.touch()
        os.utime(self._dated, ns=(time.time_ns(),) * 2)  # the kernel's own times are coarse

    def _value(self, id: str) -> bytes:
        """What is no lease reads as empty, so that it spoils only its own key."""
        commit = self._repository.git.get(id)
        message = commit.raw_message if isinstance(commit, pygit2.Commit) else b""
        lines = message.split(b"\n")
        return unquote_to_bytes(lines[3]) if len(lines) == 5 else b""
