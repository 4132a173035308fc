"""Presence between real processes, and the machine's clock and ids."""

import os
import signal
import time

import pytest

from actors.substrate.engines.presence import live_engines, open_presence
from actors.substrate.system import RandomIds, SystemClock

PRELUDE = """
    import asyncio, sys
    from pathlib import Path
    from actors.substrate.engines.presence import live_engines, open_presence
    store = Path(sys.argv[1])
"""
IDLE = """
    async def main():
        with open_presence(store) as presence:
            print(presence.me, flush=True)
            input()
    asyncio.run(main())
"""


async def test_s6_a_suspended_engine_is_alive_and_a_killed_one_is_cleared_away(python, store):
    other = python(PRELUDE + IDLE, store)
    name = other.stdout.readline().strip()
    other.send_signal(signal.SIGSTOP)
    with open_presence(store) as presence:
        presence.ring()
        assert presence.others() == {name}
    other.kill()
    other.wait()
    assert live_engines(store) == set()
    assert os.listdir(store / "engines") == [name]
    with open_presence(store) as presence:
        assert os.listdir(store / "engines") == [presence.me]


@pytest.mark.slow
def test_s6_engines_that_start_while_others_probe_never_look_dead(python, store):
    program = """
    async def main():
        for _ in range(300):
            with open_presence(store) as presence:
                assert presence.me in live_engines(store)
            assert presence.me not in live_engines(store)
    asyncio.run(main())
    """
    engines = [python(PRELUDE + program, store) for _ in range(4)]
    assert [engine.wait() for engine in engines] == [0] * 4
    assert os.listdir(store / "engines") == []


def test_looking_creates_nothing(store):
    assert live_engines(store) == set()
    assert not store.exists()


def test_ids_use_crockfords_alphabet():
    prefix, _, random = RandomIds().mint("T", 5000).partition("-")
    assert (prefix, len(random)) == ("T", 5000)
    assert set(random) == set("0123456789ABCDEFGHJKMNPQRSTVWXYZ")


def test_the_clock_counts_milliseconds():
    clock = SystemClock()
    before, elapsed = time.time(), clock.elapsed_ms()
    time.sleep(0.01)
    assert before * 1000 < clock.now_ms() <= time.time() * 1000
    assert 9 <= clock.elapsed_ms() - elapsed <= (time.time() - before) * 1000 + 2
