"""The executor that runs an attempt inside the layers which its step asks for."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import anyio

from actors.ports.executor import Executor, Stop
from actors.reducers.masking import Masks
from actors.reducers.runs.job import Failed, Job, Result, Stopped
from actors.substrate.disk.artifacts import FileArtifacts
from actors.substrate.steps.following import Follow

T = TypeVar("T")

# A layer calls `attempt.run` for the step itself, and `run_bare` for a command of its own.
Layer = Callable[[Job, "Attempt"], Awaitable[Result]]

_THREADS = 4


class Place(NamedTuple):
    root: Path  # the user's checkout
    artifacts: FileArtifacts
    scratch: Path  # a folder that goes when the engine does
    masks: Callable[[], Masks]  # what `run` returns is masked already; a layer's own text is not


class Attempt:
    """What a layer has of the attempt: the layers below it, and whether it was stopped."""

    def __init__(self, wrapper: "Wrapper", layers: Sequence[Layer]) -> None:
        self.place = wrapper.place
        self.stopped = False
        self._wrapper = wrapper
        self._below = list(reversed(layers))
        self._stop_step: Stop | None = None

    def stop(self) -> None:
        self.stopped = True
        if self._stop_step:
            self._stop_step()

    async def run(self, job: Job) -> Result:
        """Run the job through the remaining layers. One job at a time."""
        if not self._below:
            return await self.run_bare(job)
        layer = self._below.pop()
        try:
            return await layer(job, self)
        finally:
            self._below.append(layer)

    async def run_bare(self, job: Job) -> Result:
        """Run the job with no layer around it. One job at a time."""
        if self.stopped:
            return Stopped()
        ended: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._stop_step = self._wrapper.inner.start(job, ended.set_result)
        return await ended

    async def in_thread(self, work: Callable[[], T]) -> T:
        """Long work looks at `stopped` now and then."""
        return await anyio.to_thread.run_sync(work, limiter=self._wrapper.threads)

    async def report(self, job: Job, done: Callable[[Result], None]) -> None:
        try:
            result = await self.run(job)
        except Exception as error:
            result = Failed("error", self.place.masks().message(str(error) or repr(error)))
        done(result)


class Wrapper:
    def __init__(
        self,
        inner: Executor,
        follow: Follow,
        place: Place,
        layers_of: Callable[[Job], Sequence[Layer]],
    ) -> None:
        self.inner = inner
        self.place = place
        self.threads = anyio.CapacityLimiter(_THREADS)
        self._follow = follow
        self._layers_of = layers_of

    def start(self, job: Job, done: Callable[[Result], None]) -> Stop:
        if not (layers := self._layers_of(job)):
            return self.inner.start(job, done)
        attempt = Attempt(self, layers)
        return self._follow(attempt.report(job, done), attempt.stop)
