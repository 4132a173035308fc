"""Locks that a crash can't leave in anyone's way."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zlib import crc32

from actors.reducers.errors import UnavailableError


class BusyError(UnavailableError):
    """A living process holds the lock."""


@contextmanager
def exclusive(path: Path, wait_s: float = 0, *, shared: bool = False) -> Iterator[None]:
    """Exclude our other threads and processes. The kernel lets go if the holder dies.

    Holders that are `shared` exclude only those that are not.
    """
    try:
        fd = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)
    except FileNotFoundError:
        for folder in (path.parent.parent, path.parent):  # never a repository that has moved
            folder.mkdir(exist_ok=True)
        fd = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)
    try:
        deadline = time.monotonic() + wait_s
        while not _try_flock(fd, fcntl.LOCK_SH if shared else fcntl.LOCK_EX):
            if time.monotonic() >= deadline:
                raise BusyError(f"Another actors process holds {path}. Is it suspended?")
            time.sleep(0.002)
        yield
    finally:
        os.close(fd)


def lock_file(folder: Path, name: str) -> Path:
    """Names share 4,096 files, which bounds their number: deleting a lock file would race."""
    return folder / f"{crc32(name.encode()) % 4096:03x}"


def _try_flock(fd: int, how: int) -> bool:
    try:
        fcntl.flock(fd, how | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
