"""The actor of each pool in use. It calls waiting steps in turn, and records each start.

A step that is called may still wait for a slot, so what counts against the limit is the start
itself. Engines agree on that by appending to the pool's stream.
"""

import asyncio
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import anyio
from anyio.abc import TaskGroup
from msgspec import json

from actors.ports.executor import Executor, Stop
from actors.ports.log import ConflictError
from actors.ports.presence import Presence
from actors.project import Project
from actors.reducers import pools
from actors.reducers.config import Pool
from actors.reducers.errors import UsageError
from actors.reducers.pools import PoolUsed
from actors.reducers.records import Record
from actors.reducers.runs.job import Failed, Job, Result, Stopped
from actors.runtime.journal import Journal
from actors.runtime.supervisor import Cell, Family
from actors.runtime.waking import patiently

_POLL_S = 0.1  # for another engine's attempts to end
_LONGEST_NAP_S = 5

_Key = tuple[str, str]  # run and step


@dataclass
class _Line:
    """This engine's steps, on their way through one pool."""

    waiting: OrderedDict[_Key, Callable[[], None]] = field(default_factory=OrderedDict)
    called: set[_Key] = field(default_factory=set)
    starting: OrderedDict[_Key, Callable[[bool], None]] = field(default_factory=OrderedDict)
    running: dict[_Key, Stop] = field(default_factory=dict)


class Pools:
    def __init__(
        self, tasks: TaskGroup, project: Project, presence: Presence, executor: Executor
    ) -> None:
        self._project = project
        self._presence = presence
        self._executor = executor
        self._limits: dict[str, Pool] = {}
        self._lines: dict[str, _Line] = defaultdict(_Line)
        self._family: Family[None] = Family(tasks, "pool", self._behave, lambda *_: None)

    def limit(self, name: str) -> Pool | None:
        """As configured now; or as it last was, if the file is broken or has lost the pool."""
        with suppress(UsageError):
            self._limits |= self._project.definitions.config().pools
        return self._limits.get(name)

    def wait(self, name: str, key: _Key, on_turn: Callable[[], None]) -> None:
        if not self.limit(name):
            return on_turn()  # to be told so by `start`
        self._lines[name].called.discard(key)
        self._lines[name].waiting[key] = on_turn
        self._wake(name)

    def withdraw(self, run: str, keep: Callable[[str], bool] = lambda step: False) -> None:
        """Give up the turns that the run's steps were called for, but for those to `keep`."""
        for name, line in self._lines.items():
            if gone := {key for key in line.called if key[0] == run and not keep(key[1])}:
                line.called -= gone
                self._wake(name)

    def leave(self, run: str) -> None:
        self.withdraw(run)
        for line in self._lines.values():
            for key in [key for key in line.waiting if key[0] == run]:
                del line.waiting[key]

    def start(self, job: Job, done: Callable[[Result], None]) -> Stop:
        """As the executor's, once the start is recorded."""
        name, key = job.node.pool or "", (job.run, job.step)
        if not self.limit(name):
            missing = Failed("error", f"its pool {name!r} is no longer declared in actors.toml")
            asyncio.get_running_loop().call_soon(done, missing)
            return lambda: None
        line = self._lines[name]

        def finish(result: Result) -> None:
            del line.running[key]
            self._wake(name)
            done(result)

        def go(may: bool) -> None:
            if may:
                line.running[key] = self._executor.start(job, finish)
            else:
                done(Stopped(started=False))  # which spends no attempt, and sends it back to wait

        def stop() -> None:
            if line.starting.get(key) is go:
                del line.starting[key]
                self._wake(name)
                go(False)
            elif key in line.running:
                line.running[key]()

        line.called.discard(key)
        line.starting[key] = go
        self._wake(name)
        return stop

    def _wake(self, name: str) -> None:
        if not (mailbox := self._family.activate(name)):
            mailbox.post(None)

    async def _behave(self, cell: Cell[None]) -> None:
        line = self._lines[cell.name]
        while True:
            cell.mailbox.take()
            try:
                nap_s = await self._settle(cell.name, line)
            except ConflictError:
                continue
            # While a step runs it stays, to be counted again if another host writes it off.
            if not (line.waiting or line.starting or line.running):
                return
            with anyio.move_on_after(nap_s):
                await cell.mailbox.wait()

    async def _settle(self, name: str, line: _Line) -> float:
        """Start and call what there is room for, and say how soon to look again."""
        log, me, stream = self._project.log, self._presence.me, f"pool/{name}"
        pool = self.limit(name)
        assert pool
        last, recorded = await self._read(stream)
        alive = [engine for engine in recorded.running if self._presence.alive(engine)]
        now_ms = self._project.clock.now_ms()
        use = pools.current(recorded, pool, alive, me, len(line.running), now_ms)
        asking = list(line.starting)
        if going := set(asking[: pools.room(use, pool)]):
            use = pools.started(use, pool, me, len(going), now_ms)
        if going or use.running.get(me) != recorded.running.get(me):
            await Journal(log, stream, last).append([use], now_ms)
        if going and pool.concurrency and await self._written_off(stream):
            return 0
        for key in asking:
            if go := line.starting.pop(key, None):
                go(key in going)
        spare = pools.room(use, pool) - len(line.starting) - len(line.called)
        for key in list(islice(line.waiting, max(spare, 0))):
            line.called.add(key)
            line.waiting.pop(key)()
        if not line.waiting:
            return _LONGEST_NAP_S
        nap_s = _POLL_S if use.running.keys() - {me} else _LONGEST_NAP_S
        if (opening_ms := pools.next_opening_ms(use, pool)) is not None:
            return min(nap_s, max(opening_ms - self._project.clock.now_ms(), 1) / 1000)
        return nap_s

    async def _written_off(self, stream: str) -> bool:
        """An append can be acknowledged so late that another host has given its turns away."""
        _, recorded = await self._read(stream)
        return self._presence.me not in recorded.running

    async def _read(self, stream: str) -> tuple[Record | None, PoolUsed]:
        last = await patiently(partial(self._project.log.last, stream))
        return last, json.decode(last.data, type=PoolUsed) if last else PoolUsed()
