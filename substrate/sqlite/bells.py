"""How a writer wakes those who watch the log, in any process: each has a named pipe."""

import asyncio
import errno
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from actors.substrate.engines import pipes
from actors.substrate.system import RandomIds, unusable


class Bells:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._name = str(folder)

    def ring(self) -> None:
        """Never blocks and never fails."""
        with suppress(OSError):
            for name in os.listdir(self._name):
                _ring(f"{self._name}/{name}")

    @contextmanager
    def listening(self, callback: Callable[[], None]) -> Iterator[None]:
        name = RandomIds().mint("W", 12)
        unready, path = self._folder.with_name(name), self._folder / name
        with ExitStack() as stack:
            try:
                self._folder.mkdir(exist_ok=True)
                bell = pipes.make_pipe(unready)
                stack.callback(os.close, bell)
                unready.rename(path)  # only now, or a writer would take it for a dead watcher's
            except OSError as error:
                raise unusable(self._folder, error.strerror) from error
            stack.callback(path.unlink, missing_ok=True)
            loop = asyncio.get_running_loop()
            loop.add_reader(bell, pipes.answer, bell, callback)
            stack.callback(loop.remove_reader, bell)
            yield


def _ring(path: str) -> None:
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_NONBLOCK))
    except OSError as error:
        if error.errno == errno.ENXIO:  # its watcher has died
            with suppress(OSError):
                os.unlink(path)
    else:
        pipes.ring(path)
