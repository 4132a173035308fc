"""Noticing that a project's folder was moved or deleted while it was in use."""

import os
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio

from actors.reducers.errors import GoneError

_WATCH_S = 4  # every write checks for itself, so this only ends an engine that is at rest


class Footing(ABC):
    """What an engine can't go on without."""

    @abstractmethod
    def holds(self) -> bool: ...

    @abstractmethod
    def require(self) -> None:
        """Raises GoneError unless it holds."""

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        """Once it is gone, end the block as a crash would, and raise GoneError."""
        failure: Exception | None = None

        async def watch() -> None:
            while self.holds():
                await anyio.sleep(_WATCH_S)
            tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(watch)
            try:
                yield
                tasks.cancel_scope.cancel()
                return
            except Exception as error:
                failure = error  # raised below, so that the caller gets it bare
            tasks.cancel_scope.cancel()
        self.require()
        raise failure or GoneError("The project was moved and put back. Start again.")


class Anchor(Footing):
    """A folder as it is now. Another that takes its path is not the same."""

    def __init__(self, folder: Path) -> None:
        self._folder = str(folder)
        self._inode = folder.stat().st_ino

    def holds(self) -> bool:
        try:
            return os.stat(self._folder).st_ino == self._inode
        except OSError as error:
            return not isinstance(error, FileNotFoundError | NotADirectoryError)

    def require(self) -> None:
        if not self.holds():
            raise GoneError(
                f"{self._folder} was moved or deleted while actors was using it. Run the command "
                "again in the project's new place; `actors up` resumes what was under way."
            )


def make_below(top: Path, folder: Path) -> None:
    """Create `folder` and what leads to it, but never bring back a `top` that has gone."""
    for part in folder.relative_to(top).parts:
        top /= part
        with suppress(FileExistsError):
            top.mkdir()
