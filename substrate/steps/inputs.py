"""The file at $ACTORS_INPUT."""

import os
from contextlib import suppress

_MOST_KEPT_BYTES = 2**16


class InputFile:
    """Lent to one attempt after another, each time by a new name. Its methods block.

    Two renames cost less than making and removing a file, which quick steps would feel.
    """

    def __init__(self, resting_path: str) -> None:
        self._resting_path = resting_path
        self._fd = -1
        self._as_made: tuple[int, ...] | None = None
        self._size = 0

    def lend(self, path: str, data: bytes) -> None:
        try:
            os.rename(self._resting_path, path)
        except FileNotFoundError:
            self.discard()
            self._fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            self._as_made, self._size = _identity(os.fstat(self._fd)), 0
        written = 0
        while written < len(data):
            written += os.pwrite(self._fd, data[written:], written)
        if self._size > written:
            os.ftruncate(self._fd, written)

    def take_back(self, path: str) -> None:
        """Keep it only if the step has not moved, replaced or linked it, or changed its mode."""
        with suppress(OSError):
            found = os.lstat(path)
            self._size = found.st_size
            if _identity(found) == self._as_made and self._size <= _MOST_KEPT_BYTES:
                return os.rename(path, self._resting_path)
        self.discard()
        with suppress(OSError):
            os.unlink(path)

    def discard(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)
        self._fd, self._as_made = -1, None
        with suppress(OSError):
            os.unlink(self._resting_path)


def _identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_nlink, status.st_mode, status.st_uid
