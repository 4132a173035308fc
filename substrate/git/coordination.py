"""The Coordination port on git refs. Swaps that arrive together share their syncs.

Each key is a ref to a blob, so that history and `git log --all` never show it. One blob holds
the values of a whole batch, so its refs all have the same content and can be links to one synced
file. A batch then costs four syncs, where libgit2 would spend four on each swap.
"""

import asyncio
import os
import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from io import BytesIO
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import pygit2

from actors.reducers.errors import ActorsError
from actors.substrate.batches import Batches
from actors.substrate.disk.anchor import make_below
from actors.substrate.disk.durable import sync
from actors.substrate.disk.locks import BusyError
from actors.substrate.disk.stamps import Readings
from actors.substrate.git.memos import Memo
from actors.substrate.git.refs import (
    NAMESPACE,
    PATIENCE_S,
    delete_unmoved,
    in_turn,
    read_ref,
    readings_of,
    targets_under,
)
from actors.substrate.git.repository import Repository
from actors.substrate.git.trees import writing

_LARGEST_BATCH = 64
_MEMO_GAIN = 20  # how many values a memo gives in the time of reading one blob
_HEADING = re.compile(rb"([!-~]+) (\d{1,9})\n")  # a key, and the length of the value below it


class _Swap(NamedTuple):
    key: str
    expected: bytes | None
    value: bytes


class GitRefs:
    def __init__(self, repository: Repository) -> None:
        # Its own thread, so that a renewal never waits behind a merge.
        self._repository = repository.twin()
        self._values = lru_cache(maxsize=4)(self._read_values)
        self._readings: Callable[[str], Readings[bytes | None]] = cache(
            partial(readings_of, repository)
        )
        self._swaps = Batches[_Swap, bool](
            lambda swaps: self._repository.call(self._commit, swaps), most=_LARGEST_BATCH
        )

    async def get(self, key: str) -> bytes | None:
        readings = self._readings(NAMESPACE + key.rpartition("/")[0])
        return await readings.get(key, partial(self._repository.call, self._get, key))

    async def list(self, prefix: str, *, but: Collection[str] = ()) -> dict[str, bytes]:
        return await self._repository.call(self._list, prefix, but)

    async def swap(self, key: str, expected: bytes | None, value: bytes) -> bool:
        deadline = time.monotonic() + PATIENCE_S
        while True:
            try:
                return await self._swaps.write(key, _Swap(key, expected, value))
            except BusyError:
                if time.monotonic() > deadline:
                    raise
            await asyncio.sleep(0.01)

    async def delete(self, expected: Mapping[str, bytes]) -> set[str]:
        def holding() -> dict[str, str]:
            targets = {key: read_ref(self._repository, NAMESPACE + key) for key in expected}
            return {
                NAMESPACE + key: target
                for key, target in targets.items()
                if target and self._values(target).get(key) == expected[key]
            }

        refs = await self._repository.call(holding)
        gone = await asyncio.to_thread(delete_unmoved, self._repository, refs)
        return {name.removeprefix(NAMESPACE) for name in gone}

    def _commit(self, swaps: Sequence[_Swap]) -> Sequence[bool | Exception]:
        common = self._repository.common_dir
        with writing():
            blob = self._repository.git.create_blob(b"".join(map(_entry, swaps)))
        # If a crash leaves it behind, `git gc` clears it away by its name.
        token = f"{common}/objects/tmp_ref_{os.urandom(8).hex()}"
        with open(token, "xb", buffering=0) as file:
            try:
                if file.write(f"{blob}\n".encode()) <= len(str(blob)):
                    raise OSError(f"unable to write {token}")
                os.fsync(file.fileno())
                results = [self._attempt(swap, token) for swap in swaps]
            finally:
                os.unlink(token)
        for folder in {swap.key.rpartition("/")[0] for swap in swaps}:
            with suppress(FileNotFoundError):  # `git pack-refs` has taken its refs in
                sync(common / NAMESPACE / folder)
        return results

    def _attempt(self, swap: _Swap, token: str) -> bool | Exception:
        try:
            with self._repository.plain_errors():
                name = NAMESPACE + swap.key
                return in_turn(self._repository, name, partial(self._move, swap, token), 0)
        except ActorsError as error:
            return error

    def _move(self, swap: _Swap, token: str) -> bool:
        """Git's own protocol: create `<ref>.lock` with the new content, compare, and rename."""
        ref = f"{self._repository.common_dir}/{NAMESPACE}{swap.key}"
        lock = f"{ref}.lock"
        try:
            os.link(token, lock)
        except FileExistsError:
            raise BusyError(f"{lock} is held by another git command.") from None
        except FileNotFoundError:  # `git pack-refs` removes the folders that it has emptied
            make_below(self._repository.common_dir, Path(ref).parent)
            raise BusyError(f"The folder of {lock} is being removed.") from None
        try:
            if self._get(swap.key) == swap.expected:
                os.rename(lock, ref)
                return True
        except BaseException:
            os.unlink(lock)
            raise
        os.unlink(lock)
        return False

    def _get(self, key: str) -> bytes | None:
        """A damaged ref reads as empty, so that it spoils only its own key."""
        try:
            target = read_ref(self._repository, NAMESPACE + key)
            return None if target is None else self._values(target).get(key, b"")
        except pygit2.GitError:
            return b""

    def _list(self, prefix: str, but: Collection[str]) -> dict[str, bytes]:
        """Tombstones pile up and never change, so a memo spares reading each one's blob."""
        file = self._repository.common_dir / "actors" / f"refs-{crc32(prefix.encode()):x}.memo"
        memo = Memo(file, dict[str, tuple[str, bytes]])
        targets = targets_under(self._repository, NAMESPACE + prefix, but)
        worthwhile = len(targets) * _MEMO_GAIN > len(but)
        known = memo.read() if worthwhile else {}
        read, found, values = {}, {}, cache(self._read_values)
        for name, target in targets.items():
            key = name.removeprefix(NAMESPACE)
            if (kept := known.get(key)) and kept[0] == target:
                read[key] = kept
            elif target:
                with suppress(pygit2.GitError, KeyError):
                    read[key] = target, values(target)[key]
            if (value := read[key][1] if key in read else self._get(key)) is not None:
                found[key] = value
        new = sum(known.get(key) is not kept for key, kept in read.items())
        if not but:
            memo.write(read, new + len(known.keys() - read.keys()))
        return found

    def _read_values(self, target: str) -> dict[str, bytes]:
        blob = self._repository.git.get(target)
        values, reader = {}, BytesIO(blob.data if isinstance(blob, pygit2.Blob) else b"")
        while match := _HEADING.fullmatch(reader.readline()):
            values[match[1].decode()] = reader.read(int(match[2]) + 1)[:-1]
        return values


def _entry(swap: _Swap) -> bytes:
    return b"%b %d\n%b\n" % (swap.key.encode(), len(swap.value), swap.value)
