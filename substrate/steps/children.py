"""A bounded crew of threads, each of which looks after one child process at a time."""

import asyncio
import errno
import resource
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from queue import SimpleQueue

from actors.ports.executor import Stop
from actors.reducers.runs.job import Failed, Result, Stopped
from actors.substrate.engines.presence import FilePresence
from actors.substrate.steps.child import Berth, Captured, Ending, Wired
from actors.substrate.steps.family import Family, mark_name
from actors.substrate.steps.guard import Guard

MOST_CHILDREN = 256
_FILES_PER_CHILD = 12
_FILES_FOR_OTHERS = 512


class Turn:
    """What one piece of work, on its thread, is given to run a child with."""

    def __init__(
        self, children: "Children", work: "Work", done: Callable[[Result], None], number: int
    ) -> None:
        self.scratch = f"{children.folder}/{number}"  # a prefix for files, which the work removes
        self.work = work
        self.done = done
        self.stopped = False
        self.finished = False
        self.berth: Berth | None = None
        self._children = children
        self._mark = f"{number:012}"

    def given_space(self, write: Callable[[], None]) -> None:
        """Call `write`, waiting while the disk is full: that is no fault of the step's."""
        while not self.stopped:
            try:
                return write()
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
            time.sleep(0.1)

    def run(
        self, script: bytes, folder: str, env: dict[bytes, bytes], streams: Captured | Wired
    ) -> Ending:
        """As `Berth.run`, under the guard. The child's mark is added to `env`."""
        assert self.berth
        self.given_space(self.berth.prepare)
        if self.stopped:
            return "stopped"
        self._children.guard.ensure()
        name = self._children.mark_name
        env[name.encode()] = self._mark.encode()
        return self.berth.run(
            script, folder, env, streams, mark=f"{name}={self._mark}", stopped=lambda: self.stopped
        )


Work = Callable[[Turn], Result]
_Worker = tuple[Berth, SimpleQueue[Turn | None]]


class Children:
    """Work past the bound waits its turn. Call every method on the event loop."""

    def __init__(self, presence: FilePresence, grace_s: float) -> None:
        self.folder = str(presence.folder)
        self.mark_name = mark_name(presence.me)
        self.guard = Guard(presence)
        self.grace_s = grace_s
        self._loop = asyncio.get_running_loop()
        self._bound = _bound()
        self._numbers = count(1)
        self._waiting: deque[Turn] = deque()
        self._running: set[Turn] = set()
        self._workers: list[_Worker] = []
        self._idle: list[_Worker] = []
        self._emptied = asyncio.Event()
        self._closed = False

    def start(self, work: Work, done: Callable[[Result], None]) -> Stop:
        """Call `work` on a thread, and `done` with its result on the event loop."""
        turn = Turn(self, work, done, next(self._numbers))
        if self._closed:
            self._stop(turn)
        else:
            self._waiting.append(turn)
            self._dispatch()
        return lambda: self._stop(turn)

    async def close(self) -> None:
        """Stop all work, then kill whatever slipped away from a step, such as a daemon."""
        self._closed = True
        for turn in (*self._waiting, *self._running):
            self._stop(turn)
        await asyncio.sleep(0)
        while self._running:
            self._emptied.clear()
            await self._emptied.wait()
        if self._workers:
            await asyncio.to_thread(Family(f"{self.mark_name}=", set()).kill)
        self.guard.close()
        for berth, inbox in self._workers:
            inbox.put(None)
            berth.close()

    def _dispatch(self) -> None:
        while self._waiting and len(self._running) < self._bound:
            turn = self._waiting.popleft()
            if turn.finished:
                continue
            try:
                turn.berth, inbox = self._idle.pop() if self._idle else self._hire()
            except (OSError, RuntimeError) as error:  # out of descriptors or threads
                if self._running:
                    self._waiting.appendleft(turn)
                    return
                turn.finished = True
                self._loop.call_soon(turn.done, _failure(error))
                continue
            self._running.add(turn)
            inbox.put(turn)

    def _hire(self) -> _Worker:
        berth = Berth(f"{self.folder}/{len(self._workers)}", self.grace_s)
        worker: _Worker = (berth, SimpleQueue())
        try:
            threading.Thread(target=self._serve, args=[worker], name="step", daemon=True).start()
        except RuntimeError:
            berth.close()
            raise
        self._workers.append(worker)
        return worker

    def _serve(self, worker: _Worker) -> None:
        while turn := worker[1].get():
            try:
                result = turn.work(turn)
            except Exception as error:
                result = _failure(error)
            try:
                self._loop.call_soon_threadsafe(self._finish, worker, turn, result)
            except RuntimeError:
                return  # the engine was interrupted while closing, and its loop is gone

    def _finish(self, worker: _Worker, turn: Turn, result: Result) -> None:
        turn.finished = True
        self._running.remove(turn)
        self._idle.append(worker)
        self._dispatch()
        if not self._running:
            self._emptied.set()
        turn.done(result)

    def _stop(self, turn: Turn) -> None:
        if turn.finished or turn.stopped:
            return
        turn.stopped = True
        if turn.berth:
            turn.berth.wake()
        else:
            turn.finished = True
            self._loop.call_soon(turn.done, Stopped())


def _failure(error: Exception) -> Failed:
    return Failed("error", f"could not be run: {error}")


def _bound() -> int:
    """How many children fit in the limit on open files, which is first raised if it is low."""
    wanted = MOST_CHILDREN * _FILES_PER_CHILD + _FILES_FOR_OTHERS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return MOST_CHILDREN
    with suppress(ValueError, OSError):
        raised = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
        soft = raised
    return max(1, MOST_CHILDREN * soft // wanted)
