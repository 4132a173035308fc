"""The executor for this machine: one runner for each kind of `impl`."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cache
from pathlib import Path
from types import NoneType

import anyio

from actors.ports.executor import Executor, Stop
from actors.reducers.config import EngineConfig
from actors.reducers.durations import millis
from actors.reducers.graph.format import Agent, Builtin, Python, Rpc, Shell, Wasm
from actors.reducers.runs.job import Failed, Job, Result
from actors.substrate.engines.presence import FilePresence
from actors.substrate.secrets import Secrets
from actors.substrate.steps.builtin import BuiltinRunner
from actors.substrate.steps.children import Children
from actors.substrate.steps.company import Company
from actors.substrate.steps.environment import Environments
from actors.substrate.steps.outputs import FileOutputs
from actors.substrate.steps.shell import ShellRunner
from actors.substrate.steps.site import Site

_PROGRAMS = {Shell, Python, Rpc, Wasm}


class LocalExecutor:
    def __init__(
        self, runners: Mapping[type, Executor], company: Company, tags: Collection[str]
    ) -> None:
        self._runners = runners
        self._tags = {*map(str.casefold, tags)}
        self._company = company

    def start(self, job: Job, done: Callable[[Result], None]) -> Stop:
        for tag in job.node.requires:
            if tag.casefold() not in self._tags:
                asyncio.get_running_loop().call_soon(done, _lacking(tag))
                return lambda: None
        if (kind := type(job.node.impl)) in _PROGRAMS:
            done = self._company.writer(job.folder, done)
        return self._runners[kind].start(job, done)


def _lacking(tag: str) -> Failed:
    return Failed(
        "unavailable",
        f"it requires {tag!r}, which this machine lacks. Use one that has it under [engine] tags. "
        "A worker on another machine needs PostgreSQL, and takes no step of a process that works "
        "in the checkout, or in a worktree with an approval of `files`.",
    )


class _OnDemand:
    """A runner that is made, and so imported, only once a step needs it."""

    def __init__(self, make: Callable[[], Executor]) -> None:
        self._runner = cache(make)

    def start(self, job: Job, done: Callable[[Result], None]) -> Stop:
        return self._runner().start(job, done)


class _Agents:
    """The drivers are imported only once a step needs one."""

    def __init__(self, site: Site, company: Company) -> None:
        self._site = site
        self._company = company

    def start(self, job: Job, done: Callable[[Result], None]) -> Stop:
        from actors.substrate.agents.runner import Attempt

        reader = None
        if isinstance(job.node.impl, Agent) and job.node.impl.readonly:
            reader, done = self._company.reader(job.folder, done)
            reader.alone &= not job.accompanied
        else:
            done = self._company.writer(job.folder, done)
        return self._site.children.start(Attempt(self._site, job, reader).perform, done)


@asynccontextmanager
async def open_executor(
    store: Path,
    presence: FilePresence,
    engine: EngineConfig,
    root: Path,
    secrets: Secrets | None = None,
) -> AsyncIterator[LocalExecutor]:
    """`root` is the user's checkout. Leaving stops every attempt and waits until it is gone."""
    children = Children(presence, millis(engine.grace) / 1000)
    log_bytes = engine.log_limit_mb * 2**20
    secrets = secrets or Secrets(root)
    environments, outputs = Environments(store, root, secrets), FileOutputs(store, secrets.masks)
    site = Site(str(root), children, environments, outputs, log_bytes)
    closing = AsyncExitStack()
    closing.push_async_callback(children.close)

    def python_runner() -> Executor:
        from actors.substrate.python.runner import PythonRunner

        runner = PythonRunner(site)
        closing.push_async_callback(runner.close)
        return runner

    def program_runner() -> Executor:
        from actors.substrate.protocol.programs import ProgramRunner

        return ProgramRunner(site)

    python, programs, company = _OnDemand(python_runner), _OnDemand(program_runner), Company()
    try:
        yield LocalExecutor(
            {
                NoneType: BuiltinRunner(),
                Builtin: BuiltinRunner(),
                Shell: ShellRunner(site),
                Python: python,
                Rpc: programs,
                Wasm: programs,
                Agent: _Agents(site, company),
            },
            company,
            engine.tags,
        )
    finally:
        with anyio.CancelScope(shield=True):
            await closing.aclose()
