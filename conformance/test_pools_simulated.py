"""Pools and deadlines on a virtual clock, where times are exact."""

import asyncio
import random

import pytest

from actors.engine import open_engine
from actors.reducers.runs.job import Failed, Finished
from conformance.memory.clock import simulate
from conformance.memory.world import World

CONFIG = """
engine.jobs = 3
pools.api = { concurrency = 4, rate = 10, per = "1m" }
[process.p]
fail_fast = true
steps.a = { run = "x", pool = "api", retry = 2 }
steps.b = { run = "x", pool = "api" }
steps.long = { run = "x" }
steps.c = { run = "x", pool = "api", needs = "a" }
"""


async def run_all(world, process, count):
    async with open_engine(world.project) as engine:
        runs = [await engine.standalone.start(process, {}) for _ in range(count)]
        return [await run.result() for run in runs]


@pytest.mark.parametrize("seed", range(5))
def test_two_engines_keep_to_a_pool_though_slots_are_scarce_and_steps_fail(seed):
    chance, starts = random.Random(seed), []

    def script(job):
        if job.node.pool:
            starts.append(asyncio.get_running_loop().time())
        seconds = chance.uniform(0, 10 if job.node.pool else 60)
        return seconds, Failed("exit", "No.") if chance.random() < 0.15 else Finished()

    async def main():
        return await asyncio.gather(run_all(world, "p", 12), run_all(world, "p", 12))

    world = World(CONFIG, script, seed)
    running, most, start = set(), 0, world.executor.start

    def counted(job, done):
        nonlocal most
        key = (job.run, job.step)
        running.update([key] if job.node.pool else [])
        most = max(most, len(running))
        return start(job, lambda result: (running.discard(key), done(result)))

    world.executor.start = counted
    results = [result for results in simulate(main()) for result in results]

    assert {result.status for result in results} == {"succeeded", "failed"}
    assert most == 4
    assert min(later - first for first, later in zip(starts, starts[10:], strict=False)) >= 60


@pytest.mark.parametrize(("deadline", "status"), [("61s", "succeeded"), ("59s", "failed")])
def test_a_deadline_adds_up_running_time_and_leaves_out_waits(deadline, status):
    config = f"""
        [process.p]
        deadline = "{deadline}"
        steps.a = {{ run = "x", retry = {{ attempts = 2, backoff = "1h" }} }}
        steps.nap = {{ builtin = "sleep", duration = "1h", needs = "a" }}
        steps.b = {{ run = "x", needs = "nap" }}
    """

    def script(job):
        return 20, Failed("exit", "No.") if (job.step, job.attempt) == ("a#1", 1) else Finished()

    [result] = simulate(run_all(World(config, script), "p", 1))
    assert result.status == status


def test_engines_that_wake_for_one_turn_spend_no_deadline_on_losing_it():
    config = """
        pools.api = { rate = 1, per = "1m" }
        process.p = { run = "x", pool = "api", deadline = "5s" }
    """
    world = World(config, lambda job: (1, Finished()))

    async def main():
        return await asyncio.gather(run_all(world, "p", 2), run_all(world, "p", 2))

    assert {result.status for results in simulate(main()) for result in results} == {"succeeded"}


def test_max_parallel_holds_back_neither_a_sleep_nor_a_pool():
    config = """
        pools.db.concurrency = 1
        process.other = { run = "x", pool = "db" }
        [process.p]
        max_parallel = 1
        steps.pooled = { run = "x", pool = "db" }
        steps.long = { run = "x" }
        steps.nap = { builtin = "sleep", duration = "100s" }
    """
    world = World(config, lambda job: (100 if job.step == "long#1" else 1, Finished()))

    async def ends_at(process, start_s):
        await asyncio.sleep(start_s)
        await run_all(world, process, 1)
        return round(asyncio.get_running_loop().time())

    async def main():
        return await asyncio.gather(ends_at("p", 0), ends_at("other", 10))

    assert simulate(main()) == [101, 11]


def test_the_step_of_an_engine_that_was_written_off_counts_again_once_it_is_back():
    config = """
        pools.db.concurrency = 1
        process.long = { run = "x", pool = "db" }
        process.short = { steps.short = { run = "x", pool = "db" } }
    """
    world = World(config, lambda job: (1 if job.step == "short#1" else 100, Finished()))

    async def main():
        long = asyncio.create_task(run_all(world, "long", 1))
        await asyncio.sleep(1)
        silent = world.machine.listeners.pop("engine-1")
        await run_all(world, "short", 1)
        world.machine.listeners["engine-1"] = silent
        await asyncio.sleep(10)
        await run_all(world, "short", 1)
        ended_s = asyncio.get_running_loop().time()
        await long
        return round(ended_s)

    assert simulate(main()) == 101
