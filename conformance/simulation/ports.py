"""An imagined `actors` process, and the faulty ports through which it sees the world."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from actors.ports.presence import Presence
from actors.reducers.errors import ActorsError, UnavailableError
from actors.root.team import with_team
from conformance.memory.presence import MemoryPresence
from conformance.simulation.loop import Process
from conformance.simulation.steps import Steps

if TYPE_CHECKING:
    from conformance.simulation.simulation import Simulation
    from conformance.simulation.sites import Site

# The durable writes of each port. Any other method is a read.
WRITES = {
    "log": {"append"},
    "tables": set(),
    "coordination": {"swap", "publish", "delete"},
    "source": {"create", "promote", "close"},
    "reviews": {"offer", "propose", "merge", "recall", "retire"},
    "workspaces": {"scratch", "worktree", "snapshot", "commit", "combine", "discard"},
}
PASSING = "A passing fault"  # begins the message of each
RETRY_S = 2.1  # a write that failed is tried again within this
_START_MS = 1_800_000_000_000
_SLOW_READS = 0.1
_CAN_BREAK = ("workspaces.worktree", "workspaces.snapshot")
_AIMED = {"source": 15, "reviews": 15, "workspaces": 6, "coordination": 3}


class Program(Process):
    """`actors up`, or one command. It is also its own clock."""

    def __init__(self, sim: "Simulation", name: str, site: "Site") -> None:
        super().__init__(sim.loop, f"{name}@{site.name}" if site.name else name)
        self.sim = sim
        self.site = site
        self.children = Process(sim.loop, f"{name}'s steps")
        self.stopping = asyncio.Event()
        self.gone = False
        self.crashed = False
        self.skew_ms = 0
        self.cut_off_until = 0.0
        self.troubled_until = site.cut_off_until  # the end of the last fault that held it up
        self.given_up_s = -math.inf  # when other machines last took it for gone
        self._frozen_until = 0.0
        self.engines: list[str] = []
        project, backlog = site.project, site.project.require_backlog()
        own = {name: Faulty(self, name, project) for name in ("log", "tables", "workspaces")}
        shared = {it: Faulty(self, it, backlog) for it in ("source", "coordination", "reviews")}
        faulty = replace(
            project, **own, backlog=replace(backlog, **shared), clock=self, join=self._join
        )
        self.project = site.seen_by(self, faulty)
        if sim.config.team:
            self.project = with_team(self.project, None)

    def now_ms(self) -> int:
        return _START_MS + self.elapsed_ms() + self.skew_ms + self.site.skew_ms

    def elapsed_ms(self) -> int:
        return round(self.sim.true_s * 1000)

    def trouble(self, seconds: float) -> None:
        self.troubled_until = max(self.troubled_until, self.sim.loop.now + seconds)

    def crash(self) -> None:
        """Its steps outlive it by a moment, and it counts as alive until they are gone."""
        if not self.crashed:
            self.crashed = self.frozen = True
            self.sim.later(self.sim.chance.uniform(0, 0.05), self.bury)

    def bury(self) -> None:
        self.gone = self.children.frozen = True
        for engine in self.engines:
            self.leave(engine)

    def suspend(self) -> None:
        """Often for longer than a lease lasts. Its steps may go on meanwhile."""
        if self.frozen:
            return
        self.freeze(self.sim.chance.uniform(0.5, 4.5), steps_too=self.sim.chance.random() < 0.6)

    def freeze(self, seconds: float, *, steps_too: bool) -> None:
        self.frozen, self.children.frozen = True, steps_too
        self._frozen_until = max(self._frozen_until, until := self.sim.loop.now + seconds)
        self.trouble(seconds)
        self.sim.later(seconds, partial(self._wake, until))

    def _wake(self, until: float) -> None:
        if not self.crashed and until == self._frozen_until:
            self.sim.note(f"{self.name} wakes")
            self.children.thaw()
            self.thaw()

    @asynccontextmanager
    async def _join(self) -> AsyncIterator[tuple[Presence, Steps]]:
        presence = _Presence(self.sim, self.site)
        self.engines.append(presence.me)
        self.sim.note(f"joins as {presence.me}")
        try:
            async with self.site.enrol(self, presence) as enrolled:
                yield enrolled, Steps(self, presence.me)
        finally:
            self.leave(presence.me)

    def leave(self, engine: str) -> None:
        for step in [it for it in self.sim.running if it.engine == engine]:
            step.kill()
        self.site.machine.kill(engine)


class _Presence(MemoryPresence):
    def __init__(self, sim: "Simulation", site: "Site") -> None:
        super().__init__(site.machine)
        self._sim = sim

    def ring(self) -> None:
        if not (self.others() and self._sim.strikes("lost ring")):
            self._sim.later(self._sim.chance.random() ** 3 / 5, super().ring)


class Faulty:
    """The port that `owner` has under `name`, with delays and faults around each call."""

    def __init__(self, program: Program, name: str, owner: object) -> None:
        self._program = program
        self._sim = program.sim
        self._name = name
        self._port = getattr(owner, name)
        times = _AIMED.get(name, 1) if name == self._sim.scenario.aim else 1
        self._strikes = partial(self._sim.strikes, times=times)

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._port, name)
        if not callable(method):
            return method
        if asyncio.iscoroutinefunction(method):
            method = partial(self._write if name in WRITES[self._name] else self._read, method)
        setattr(self, name, method)
        return method

    async def _read(self, method: Callable[..., Awaitable[Any]], *args: Any, **named: Any) -> Any:
        await self._delay(what := f"{self._name}.{method.__name__}", args)
        await self._require_reach(what, writing=False)
        sure = self._name in ("log", "tables") or self._sim.scenario.topology == "fleet"
        if not sure and self._sim.strikes("failed read", method.__name__):
            raise UnavailableError(f"{PASSING}: the read failed.")
        answer = await method(*args, **named)
        if (draw := self._sim.chance.random()) < _SLOW_READS:
            await asyncio.sleep(draw / 10)  # so the answer may be stale
        return answer

    async def _write(self, method: Callable[..., Awaitable[Any]], *args: Any, **named: Any) -> Any:
        sim, what = self._sim, f"{self._name}.{method.__name__}"
        await self._delay(what, args)
        await self._pause("crash before a write", what)
        await self._require_reach(what, writing=True)
        if sim.loop.now < sim.disk_full_until:
            sim.seen["write to a full disk"] += 1
            raise UnavailableError(f"{PASSING}: the disk is full.")
        if self._strikes("failed write", what):
            self._program.trouble(0)
            raise UnavailableError(f"{PASSING}: the write failed.")
        if what in _CAN_BREAK and sim.strikes("damaged worktree", what):
            raise ActorsError(f"The worktree {self._port.folder(args[0])} is damaged.")
        answer = await method(*args, **named)
        sim.witness.wrote(self._program, what, args, answer)
        await self._pause("crash after a write", what)
        if lost := self._strikes("lost reply", what):
            await self._stall(sim.chance.uniform(0.2, 1.5))
        if lost or self._strikes("ambiguous write", what):
            self._program.trouble(0)
            raise UnavailableError(f"{PASSING}: the write was not acknowledged.")
        return answer

    async def _delay(self, what: str, args: tuple[Any, ...]) -> None:
        sim = self._sim
        for delay in sim.delays:
            if delay.from_s <= sim.loop.now < delay.until_s and delay.call in f"{what} {args}":
                sim.delays.remove(delay)
                sim.note(f"FAULT delay of {what} until {delay.until_s}")
                return await self._stall(delay.until_s - sim.loop.now)

    async def _pause(self, crash: str, what: str) -> None:
        """A process that is frozen here does not come back from the sleep."""
        sim = self._sim
        if self._strikes(crash, what):
            self._program.crash()
        elif self._strikes("suspension at a write", what):
            self._program.suspend()
        elif self._strikes("slow write", what):
            await self._stall(sim.chance.uniform(0.05, 0.6))
        await asyncio.sleep(sim.chance.random() / 200)

    async def _stall(self, seconds: float) -> None:
        self._program.trouble(seconds)
        await asyncio.sleep(seconds)

    async def _require_reach(self, what: str, *, writing: bool) -> None:
        if self._sim.over:
            raise asyncio.CancelledError
        if not await self._program.site.reach(self._program, what, writing=writing):
            self._sim.seen["call across a partition"] += 1
            raise UnavailableError(f"{PASSING}: the coordination store can't be reached.")
