"""What every Presence promises."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from actors.substrate.engines.presence import open_presence
from conformance.memory.presence import Machine, MemoryPresence
from tests.postgres.server import database_for, engine_at, settle


@pytest.fixture(params=["memory", "files", "postgres"])
async def join(request, tmp_path):
    """Each call starts an engine, and gives its presence and the way to end it."""
    machine, hosts = Machine(), []

    async def join():
        own = await everyone.enter_async_context(AsyncExitStack())
        if request.param == "memory":
            own.callback((presence := MemoryPresence(machine)).kill)
        elif request.param == "files":
            presence = own.enter_context(open_presence(tmp_path / "store"))
        else:
            database = await everyone.enter_async_context(database_for(tmp_path))
            own = await everyone.enter_async_context(AsyncExitStack())
            own.push_async_callback(lambda: settle(*hosts))
            presence = await own.enter_async_context(
                engine_at(tmp_path / str(len(hosts)), database)
            )
            hosts.append(presence)
            await settle(*hosts)
        return presence, own.aclose

    async with AsyncExitStack() as everyone:
        yield join
        hosts.clear()


async def test_engines_see_each_other_until_one_ends(join):
    (a, _), (b, end_b) = await join(), await join()
    assert a.alive(a.me) and a.alive(b.me) and b.alive(a.me)
    assert (a.others(), b.others()) == ({b.me}, {a.me})
    await end_b()
    assert a.dead(b.me) and not a.alive(b.me)
    assert a.others() == set()
    assert (await join())[0].me not in (a.me, b.me)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["E-NEVER", "", ".", "..", "../engines"])
async def test_a_stranger_is_not_alive(join, name):
    a, _ = await join()
    assert not a.alive(name)
    assert (await join())[0].others() == {a.me}


async def test_a_ring_reaches_each_of_the_others_every_time(join):
    (a, _), (b, _), (c, _), (_, end_d) = await join(), await join(), await join(), await join()
    await end_d()
    heard = asyncio.Queue()
    for name, presence in [("a", a), ("b", b), ("b again", b), ("c", c)]:
        presence.on_ring(lambda name=name: heard.put_nowait(name))
    for _ in range(3):
        a.ring()
        assert heard.empty()
        assert {await heard.get() for _ in range(3)} == {"b", "b again", "c"}


@pytest.mark.slow
async def test_ringing_an_engine_that_is_not_listening_never_blocks(join):
    (a, _), (b, _) = await join(), await join()
    heard = asyncio.Event()
    b.on_ring(heard.set)
    for _ in range(66_000):  # more than a pipe holds
        a.ring()
    assert await heard.wait()
