"""No process outlives its step or its engine, and no stranger is harmed."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from actors.reducers.runs.job import Finished, Stopped
from actors.substrate.engines.presence import live_engines, open_presence
from actors.substrate.steps import children, family
from tests.substrate.steps import noted_pids, open_steps, running
from tests.support import wait_for

NOTE = "echo $$ >> pids"
SLEEP = f"sh -c '{NOTE}; exec sleep 600'"
SETSID = (
    f"'{sys.executable}' -S -c 'import os, sys; os.setsid(); os.execvp(sys.argv[1], sys.argv[1:])'"
)
# A child, a grandchild, one with no environment, a daemon, and one with a session but no mark.
TREE = f"""{NOTE}; ({SLEEP} & wait) & (env -i {SLEEP} &); ({SETSID} {SLEEP} >/dev/null 2>&1 &)
{SETSID} env -i {SLEEP} & wait"""
TREE_SIZE = 5

ENGINE = f"""
    import asyncio, sys
    from pathlib import Path
    sys.path.insert(0, {str(Path(__file__).parents[2])!r})
    from tests.substrate.steps import open_steps

    async def main():
        async with open_steps(Path(sys.argv[1])) as steps:
            print(steps.presence.me, flush=True)
            await asyncio.gather(*(steps.run(sys.argv[2]) for _ in range(int(sys.argv[3]))))

    asyncio.run(main())
"""


@pytest.fixture
def engine(python, store):
    """Start an engine in another process, and wait until its steps have noted `pids` pids."""

    def start(command=TREE, copies=1, pids=TREE_SIZE):
        process = python(ENGINE, store, command, copies)
        process.me = process.stdout.readline().strip()
        wait_for(lambda: len(noted_pids(store.with_name("checkout"))) >= pids)
        process.steps = noted_pids(store.with_name("checkout"))
        return process

    return start


def guards(engine):
    found = []
    for child in psutil.Process(engine.pid).children():
        if running([child.pid]) and "actors-guard" in child.cmdline():
            found.append(child)
    return found


def kill_with_guard(engine):
    [guard] = guards(engine)
    engine.send_signal(signal.SIGSTOP)
    guard.kill()
    engine.kill()
    engine.wait()
    wait_for(lambda: not running([guard.pid]))


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_f6_s6_an_engine_counts_as_alive_until_its_whole_tree_is_dead(engine, store, number):
    process = engine()
    assert live_engines(store) == {process.me}
    process.send_signal(number)
    while live_engines(store):
        time.sleep(0.001)
    assert running(process.steps) == []
    assert os.listdir(store / "engines") == []


def test_f6_an_engine_killed_in_the_midst_of_spawning_leaves_nothing(engine, store):
    process = engine("exec env -i sh -c 'echo $$ >> pids; exec sleep 600'", copies=200, pids=1)
    process.kill()
    wait_for(lambda: not live_engines(store))
    folder = str(store.with_name("checkout").resolve())
    assert [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == folder] == []


async def test_f6_the_next_engine_ends_the_steps_if_the_guard_died_too(engine, store):
    process = engine()
    with open_presence(store) as presence:
        kill_with_guard(process)
        assert live_engines(store) == {presence.me}
        assert running(process.steps) == process.steps
        wait_for(lambda: not presence.alive(process.me))
        assert running(process.steps) == []
        assert os.listdir(store / "engines") == [presence.me]


def test_f6_a_dead_guard_is_replaced(engine, store):
    process = engine()
    [first] = guards(process)
    first.kill()
    wait_for(lambda: not running([first.pid]) and guards(process))
    assert running(process.steps) == process.steps
    process.kill()
    wait_for(lambda: not live_engines(store))
    assert running(process.steps) == []


def test_f6_the_steps_of_an_engine_inside_a_step_die_too(engine, store, monkeypatch):
    for name, value in {"INNER": ENGINE.replace("\n    ", "\n"), "STEP": SLEEP}.items():
        monkeypatch.setenv(name, value)
    process = engine(f""" '{sys.executable}' -c "$INNER" "$ACTORS_STORE" "$STEP" 1""", pids=1)
    process.kill()
    wait_for(lambda: not live_engines(store))
    assert running(process.steps) == []


@pytest.mark.parametrize("just_died", [True, False])
def test_a_stranger_that_was_given_a_steps_pid_is_spared(tmp_path, just_died):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        noted = tmp_path / "0.session"
        noted.write_text(f"{stranger.pid}\n")
        os.utime(noted, (time.time() - 60,) * 2)
        assert family.end_orphans(str(tmp_path), just_died=just_died)
        assert stranger.poll() is None
        noted.touch()
        assert family.end_orphans(str(tmp_path), just_died=just_died)
        assert stranger.wait() == -signal.SIGKILL


@pytest.fixture(params=["native", "as on macOS"])
async def steps(request, store, monkeypatch):
    if request.param != "native":
        monkeypatch.delattr(os, "pidfd_open", raising=False)
        monkeypatch.setattr(family, "scan_proc", family.scan_ps)
    async with open_steps(store, grace="200ms") as steps:
        yield steps


@pytest.mark.parametrize("leftover", [SLEEP, f"{SLEEP} >/dev/null 2>&1", f"{SETSID} {SLEEP}"])
async def test_f7_a_background_process_neither_holds_up_nor_outlives_its_step(steps, leftover):
    result = await steps.run(f"{leftover} & until [ -s pids ]; do sleep 0.01; done; echo ok")
    assert result == Finished(exit_code=0)
    assert steps.log() == b"ok\n"
    assert running(await steps.pids(1)) == []


async def test_f10_stopping_ends_a_tree_that_ignores_term(steps):
    result, stop = steps.start(f"trap '' TERM; {TREE}")
    pids = await steps.pids(TREE_SIZE)
    stop()
    assert await result == Stopped()
    assert running(pids) == []


async def test_f10_a_timeout_ends_a_step_that_ignores_term_and_closed_its_output(steps):
    result = await steps.run(f"trap '' TERM; exec {SLEEP} >&- 2>&-", timeout="300ms")
    assert result.cause == "timeout" and result.message.endswith("timed out after 300ms")
    assert running(noted_pids(steps.folder)) == []


async def test_f10_a_stopped_step_gets_its_grace_and_is_heard_out(store):
    async with open_steps(store, grace="1h") as steps:
        farewell = "head -c 100000 /dev/zero; echo bye; exit 0"
        result, stop = steps.start(f"trap '{farewell}' TERM; {SLEEP} & wait")
        await steps.pids(1)
        stop()
        assert await result == Stopped()
        assert steps.log().endswith(b"\0" * 100_000 + b"bye\n")


async def test_closing_leaves_no_process_or_descriptor(store):
    before = psutil.Process().num_fds(), psutil.Process().children()
    async with open_steps(store) as steps:
        await steps.run(f"{SETSID} {SLEEP} >&- 2>&- & until [ -s pids ]; do sleep 0.01; done")
        result, _ = steps.start(SLEEP)
        pids = await steps.pids(2)
    assert result.result() == Stopped()
    assert running(pids) == []
    assert psutil.Process().children() == before[1]
    wait_for(lambda: psutil.Process().num_fds() == before[0])


async def test_steps_past_the_bound_queue_and_their_timeouts_have_not_begun(store, monkeypatch):
    monkeypatch.setattr(children, "MOST_CHILDREN", 1)
    async with open_steps(store) as steps:
        first, _ = steps.start(SLEEP, timeout="1100ms")
        dropped, stop = steps.start("touch ran")
        queued, _ = steps.start("true", timeout="1s")
        stop()
        assert await dropped == Stopped()
        assert not first.done()
        assert await queued == Finished(exit_code=0)
        assert first.done() and not (steps.folder / "ran").exists()


@pytest.mark.slow
@pytest.mark.parametrize("count", [500, pytest.param(20_000, marks=pytest.mark.slow)])
def test_a_wide_fork_fits_in_a_low_limit_on_open_files(python, store, count):
    limit = "\n    import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))"
    assert python(limit + ENGINE, store, NOTE, count).wait() == 0
    assert len(noted_pids(store.with_name("checkout"))) == count


def test_it_all_works_on_uvloop(store):
    from actors.reducers.records import Record
    from actors.substrate.sqlite.log import open_log

    async def main():
        async with open_log(store) as log, open_steps(store) as steps:
            await log.append([Record("a", 1, 0, "T", b"", b"")])
            assert await steps.run("true") == Finished(exit_code=0)
            rung = asyncio.Event()
            steps.presence.on_ring(rung.set)
            with open_presence(store) as other:
                other.ring()
            await rung.wait()

    pytest.importorskip("uvloop").run(main())
