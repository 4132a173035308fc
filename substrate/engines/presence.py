"""Each engine keeps a folder, `engines/<id>`, locked for as long as it or its guard lives.

The engine's lock is exclusive and a probe's is shared, so a probe never looks like an engine.
"""

import asyncio
import errno
import fcntl
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from actors.ports.presence import ENGINE
from actors.reducers.names import safe_name
from actors.substrate.disk.folders import names_in
from actors.substrate.engines import asking, pipes
from actors.substrate.steps.family import end_orphans
from actors.substrate.system import RandomIds, make_store, unusable

_BELL = "bell"
_DYING_S = 1.0


@contextmanager
def open_presence(store: Path, kind: str = ENGINE) -> Iterator["FilePresence"]:
    """Enter this inside a running event loop, and leave it after the executor has closed."""
    loop = asyncio.get_running_loop()
    make_store(store)
    with ExitStack() as stack:
        try:
            folder, lock = _claim_folder(store.absolute() / "engines", kind)
            stack.callback(os.close, lock)
            stack.callback(_clear, folder)
            bell = pipes.make_pipe(folder / _BELL)
        except OSError as error:
            raise unusable(store, error.strerror) from error
        stack.callback(os.close, bell)
        presence = FilePresence(folder, lock)
        loop.add_reader(bell, pipes.answer, bell, presence._rung)
        stack.callback(loop.remove_reader, bell)
        # An engine that was just killed lives on until its steps are gone. Its runs come first.
        deadline = time.monotonic() + _DYING_S
        while _any_deaf(folder.parent, presence.others()) and time.monotonic() < deadline:
            time.sleep(0.005)
        yield presence


def live_engines(store: Path) -> set[str]:
    """For commands that only look: it creates, removes and ends nothing."""
    return {name for name in names_in(store / "engines") if _held(store / "engines" / name)}


async def ask_engine(store: Path, engine: str) -> bytes | None:
    return await asking.ask(store / "engines" / safe_name(engine))


def ring_engines(store: Path) -> None:
    _ring_all(str(store / "engines"))


class FilePresence:
    """A process that inherits `fd` keeps this engine alive. `folder` is removed with the engine."""

    def __init__(self, folder: Path, fd: int) -> None:
        self.me = folder.name
        self.folder = folder
        self.fd = fd
        self._engines = str(folder.parent)
        self._callbacks: list[Callable[[], None]] = []

    def alive(self, engine: str) -> bool:
        if not engine:
            return False
        return engine == self.me or _held(self.folder.parent / safe_name(engine), _clear)

    def dead(self, engine: str) -> bool:
        return not self.alive(engine)

    def others(self) -> set[str]:
        return {name for name in names_in(self._engines) if name != self.me and self.alive(name)}

    def ring(self) -> None:
        _ring_all(self._engines, but=self.me)

    def on_ring(self, callback: Callable[[], None]) -> None:
        self._callbacks.append(callback)

    def answering(self, report: Callable[[], bytes]) -> AbstractContextManager[None]:
        return asking.answering(self.folder, report)

    def _rung(self) -> None:
        for callback in self._callbacks:
            callback()


def _claim_folder(engines: Path, kind: str) -> tuple[Path, int]:
    engines.mkdir(exist_ok=True)
    # A probe may clear the folder before we lock it. Nobody knows that id yet: take another.
    while True:
        folder = engines / RandomIds().mint(kind, 12)
        folder.mkdir()
        with ExitStack() as undo, suppress(FileNotFoundError, BlockingIOError):
            lock = os.open(folder, os.O_RDONLY)
            undo.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            folder.stat()
            undo.pop_all()
            return folder, lock


def _held(folder: Path, clear: Callable[[Path], bool] = lambda folder: True) -> bool:
    """Whether the folder is locked, or else `clear` could not finish with it."""
    try:
        probe = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except (FileNotFoundError, NotADirectoryError):
        return False
    try:
        fcntl.flock(probe, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    else:
        return not clear(folder)
    finally:
        os.close(probe)


def _clear(folder: Path) -> bool:
    """End the steps of an engine whose guard died with it; False if some are still going."""
    gone = end_orphans(str(folder), just_died=False)
    if gone:
        shutil.rmtree(folder, ignore_errors=True)
    return gone


def _any_deaf(engines: Path, names: set[str]) -> bool:
    """Only the engine itself reads its bell, not its guard."""
    for name in names:
        try:
            os.close(os.open(engines / name / _BELL, os.O_WRONLY | os.O_NONBLOCK))
        except OSError as error:
            if error.errno == errno.ENXIO:
                return True
    return False


def _ring_all(engines: str, but: str = "") -> None:
    with suppress(OSError):
        for name in names_in(engines):
            if name != but:
                pipes.ring(f"{engines}/{name}/{_BELL}")
