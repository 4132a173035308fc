"""Named pipes, by which the processes of one store wake each other."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def make_pipe(path: Path) -> int:
    """It is open for writing too, or it would read as closed after the first ring."""
    os.mkfifo(path, 0o600)
    return os.open(path, os.O_RDWR | os.O_NONBLOCK)


def ring(path: str) -> None:
    """Never blocks or fails. A missing or unread pipe is of the dead, and a full one has rung."""
    with suppress(OSError):
        pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)  # with a reader, a write can't SIGPIPE
        try:
            os.write(pipe, b".")
        finally:
            os.close(pipe)


def answer(pipe: int, callback: Callable[[], None]) -> None:
    """One call does for all the rings so far."""
    with suppress(BlockingIOError):
        os.read(pipe, 65536)
    callback()
