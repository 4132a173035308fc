"""The thread on which a connection is used."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class Thread:
    """Steps wait for trips here, which by `run_in_executor` would cost more."""

    def __init__(self, name: str) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]] | None]
        self._calls = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._closed = False
        self._asked = self._served = 0

    @property
    def idle(self) -> bool:
        return self._asked == self._served

    def call(self, function: Callable[[], T]) -> asyncio.Future[T]:
        """Calls run in order. Once begun, one finishes even if it is cancelled."""
        if self._closed:
            raise RuntimeError(f"{self._thread.name} is closed")
        if self._thread.ident is None:
            self._thread.start()
        answer: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._asked += 1
        self._calls.put((function, answer))
        return answer

    def close(self) -> None:
        """Blocks until the calls so far are over."""
        self._closed = True
        if self._thread.ident is not None:
            self._calls.put(None)
            self._thread.join()

    def _serve(self) -> None:
        while call := self._calls.get():
            _perform(*call)
            del call  # or its data would stay in memory until the next
            self._served += 1


def _perform(function: Callable[[], T], answer: asyncio.Future[T]) -> None:
    if answer.cancelled():
        return
    result = error = None
    try:
        result = function()
    except BaseException as raised:
        error = raised
    with suppress(RuntimeError):  # the engine was interrupted, and its loop is gone
        answer.get_loop().call_soon_threadsafe(_settle, answer, result, error)


def _settle(answer: asyncio.Future[Any], result: object, error: BaseException | None) -> None:
    if answer.cancelled():
        return
    if error:
        answer.set_exception(error)
    else:
        answer.set_result(result)
