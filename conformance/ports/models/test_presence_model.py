"""Presence is a set of engines. Each of the two handles is one, so to reopen it is to restart."""

import asyncio
import tempfile
from contextlib import asynccontextmanager
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import invariant, rule

from actors.substrate.engines.presence import ask_engine, live_engines, open_presence
from conformance.memory import presence as memory
from conformance.ports.models.machine import (
    PICKS,
    SIDES,
    Machine,
    depths,
    explore,
    on_loop,
    pick,
    require_caught,
)
from tests.postgres.server import database_for, engine_at, settle


class PresenceMachine(Machine):
    def __init__(self, *args):
        self.ever = []
        super().__init__(*args)
        self.visitors = []

    async def opened(self, side):
        return self.met(await super().opened(side))

    def met(self, engine):
        assert engine.presence.me not in self.ever
        self.ever.append(engine.presence.me)
        engine.rung = asyncio.Event()
        engine.presence.on_ring(engine.rung.set)
        return engine

    @property
    def live(self):
        return self.handles + [engine for engine, _ in self.visitors]

    @rule()
    @on_loop
    async def another_joins(self):
        visit = self.connect(self.folder)
        self.visitors.append((self.met(await visit.__aenter__()), visit))

    @rule(which=PICKS)
    @on_loop
    async def another_leaves(self, which):
        if self.visitors:
            _, visit = self.visitors.pop(which % len(self.visitors))
            await visit.__aexit__(None, None, None)

    @rule(which=PICKS, times=st.integers(1, 3))
    @on_loop
    async def ring(self, which, times):
        ringer = pick(self.live, which)
        for _ in range(times):
            ringer.presence.ring()
        assert not any(engine.rung.is_set() for engine in self.live)
        await self.settle()
        for _ in range(4):  # a ring has arrived once the loop has looked for it
            await asyncio.sleep(0)
        assert [it.rung.is_set() for it in self.live] == [it is not ringer for it in self.live]
        for engine in self.live:
            engine.rung.clear()

    @rule(side=SIDES, answering=PICKS, asked=PICKS)
    @on_loop
    async def ask(self, side, answering, asked):
        presence, line = pick(self.live, answering).presence, b"%d" % self.fresh()
        other, ask = pick(self.ever, asked), self.handles[side].ask
        await self.settle()
        with presence.answering(lambda: line):
            assert (await ask(presence.me)).rstrip(b"\n") == line
            assert other == presence.me or await ask(other) is None
        assert await ask(presence.me) is None

    async def settle(self):
        """News takes time to reach another host."""
        await settle(*(it.presence for it in self.live if hasattr(it.presence, "fleet")))

    @invariant()
    @on_loop
    async def all_see_who_lives(self):
        await self.settle()
        live = {engine.presence.me for engine in self.live}
        assert self.handles[0].everyone() == live
        for presence in (engine.presence for engine in self.live):
            assert presence.others() == live - {presence.me}
            assert set(filter(presence.alive, [*self.ever, "E-NEVER", "", ".."])) == live

    def teardown(self):
        while self.visitors:
            self.another_leaves(which=0)
        super().teardown()


@asynccontextmanager
async def files(folder):
    with open_presence(folder) as presence:
        ask, everyone = partial(ask_engine, folder), partial(live_engines, folder)
        yield SimpleNamespace(presence=presence, ask=ask, everyone=everyone)


def imagined(engine=memory.MemoryPresence):
    machine_in = cache(lambda folder: memory.Machine())

    @asynccontextmanager
    async def connect(folder):
        presence = engine(machine := machine_in(folder))
        yield SimpleNamespace(
            presence=presence, ask=machine.ask, everyone=lambda: set(machine.listeners)
        )
        presence.kill()

    return connect


@pytest.mark.slow
@depths
@pytest.mark.parametrize("connect", [imagined(), files], ids=["memory", "files"])
def test_it_behaves_as_the_model(connect, depth, tmp_path):
    explore(PresenceMachine, connect, tmp_path, 5 * depth, steps=20)


@asynccontextmanager
async def own_host(folder):
    store = Path(tempfile.mkdtemp(dir=folder))
    async with database_for(folder) as database, engine_at(store, database) as presence:
        fleet = presence.fleet
        yield SimpleNamespace(presence=presence, ask=fleet.ask, everyone=fleet.live)


@pytest.mark.slow
def test_postgres_behaves_as_the_model(tmp_path):
    explore(PresenceMachine, own_host, tmp_path, 4, steps=20)


class NobodyDies(memory.MemoryPresence):
    def alive(self, engine):
        return engine.startswith("engine-")


class RingsOnlyOne(memory.MemoryPresence):
    def ring(self):
        asyncio.get_running_loop().call_soon(self.machine.deliver, min(self.others()))


@pytest.mark.parametrize("bug", [NobodyDies, RingsOnlyOne])
def test_a_planted_bug_is_caught(bug, tmp_path):
    require_caught(PresenceMachine, imagined(bug), tmp_path)
