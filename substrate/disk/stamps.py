"""Telling that a file has changed without reading it."""

import os
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

T = TypeVar("T")

# File times are coarse, on some file systems by two seconds. Until a file is this old, an edit
# can leave its stamp as it was.
SETTLED_NS = 2_100_000_000


def stamp(path: str) -> tuple[int, ...] | None:
    """It begins with the time of the last change. None if the file is out of reach."""
    try:
        stat = os.stat(path)
    except OSError:
        return None
    return (stat.st_ctime_ns, stat.st_mtime_ns, stat.st_size, stat.st_ino)


class Readings(Generic[T]):
    """What was read from some files, kept for as long as none of them changes.

    A folder changes whenever a file in it is created, replaced or removed.
    """

    def __init__(self, *paths: str) -> None:
        self._paths = paths
        self._stamps: list[tuple[int, ...] | None] = []
        self._kept: dict[str, T] = {}

    async def get(self, name: str, read: Callable[[], Awaitable[T]]) -> T:
        settled_ns, stamps = time.time_ns() - SETTLED_NS, list(map(stamp, self._paths))
        if stamps != self._stamps:
            self._stamps, self._kept = stamps, {}
        # If the files change during the read, its result goes to a dictionary that is dropped.
        kept = self._kept
        if name in kept:
            return kept[name]
        value = await read()
        if all(it is None or it[0] < settled_ns for it in stamps):
            kept[name] = value
        return value
