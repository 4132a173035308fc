"""Routes and shared budgets on a virtual clock, where a day takes no time."""

import asyncio
import random

import pytest

from actors.engine import open_engine
from actors.operations.attendant import Attendant
from actors.operations.looking.spending import spend
from actors.reducers.runs.job import Failed, Finished, Paused, Session, Usage
from conformance.memory.clock import simulate
from conformance.memory.world import World

DAY_S = 86_400
ROUTES = """
[agents]
big = { driver = "claude", command = "x", structured = true, context_tokens = 900 }
small = { driver = "claude", command = "x", structured = true, context_tokens = 100 }
loose = { driver = "claude", command = "x", context_tokens = 900 }
spare = { driver = "claude", command = "x", structured = true, context_tokens = 900 }
"""


def now_s():
    return asyncio.get_running_loop().time()


def step(keys="", top=""):
    return f'{top}\nprocess.p.steps.a = {{ agent = "big", prompt = "Go"{keys} }}\n{ROUTES}'


async def run_all(world, count=1):
    async with open_engine(world.project) as engine:
        runs = [await engine.standalone.start("p", {}) for _ in range(count)]
        return [await run.result() for run in runs]


def routes(world):
    return [job.talk.agent for job in world.executor.started]


def quota(world, seconds):
    return Paused("quota", "No quota.", until_ms=world.project.clock.now_ms() + seconds * 1000)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_twenty_agents_in_two_engines_never_pass_the_day_and_all_finish(seed):
    """Like Claude Code, each keeps to `most_usd` and says what it cost only at its end."""
    chance, paid, owed = random.Random(seed), [], {}

    def script(job):
        cost = min(owed.setdefault(job.run, chance.randint(50, 400) / 100), job.talk.most_usd)
        owed[job.run] = round(owed[job.run] - cost, 9)
        seconds = chance.uniform(1, 5)
        paid.append((now_s() + seconds, cost))
        asyncio.get_running_loop().call_later(seconds - 0.01, job.talk.heard, Usage(cost))
        return seconds, Failed("over_budget", "Over.") if owed[job.run] else Finished()

    async def main():
        results = await asyncio.gather(run_all(world, 15), run_all(world, 15))
        return [it.status for some in results for it in some], await spend(world.project)

    world = World(step(top="engine.jobs = 10\nbudget.day_usd = 25"), script, seed)
    statuses, report = simulate(main())

    assert statuses == ["succeeded"] * 30
    days = [sum(cost for at, cost in paid if start <= at < start + DAY_S) for start, _ in paid]
    assert max(days) == pytest.approx(25)
    assert sum(day.usd for day in report.days) == pytest.approx(sum(cost for _, cost in paid))


def test_parallel_steps_share_their_orders_budget():
    config = f"""
        budget.order_usd = 6
        [process.p.steps]
        a = {{ agent = "big", prompt = "Go", readonly = true }}
        b = {{ agent = "big", prompt = "Go", readonly = true }}
        {ROUTES}"""
    world = World(config, lambda job: (1, Finished()))
    simulate(run_all(world))
    assert [job.talk.most_usd for job in world.executor.started] == [3, 3]


def test_a_result_that_follows_the_last_report_is_kept_though_it_is_over_budget():
    def script(job):
        asyncio.get_running_loop().call_later(9.9, job.talk.heard, Usage(tokens=500))
        return 10, Finished()

    [result] = simulate(run_all(World(step(", budget_tokens = 100"), script)))
    assert result.status == "succeeded"


def test_a_fallback_must_meet_the_steps_needs_and_gets_no_other_routes_session():
    def script(job):
        asyncio.get_running_loop().call_soon(job.talk.heard, Session(job.talk.agent, "s"))
        first = routes(world).count(job.talk.agent) == 1
        return 1, quota(world, 900 if job.talk.agent == "big" else 60) if first else Finished()

    keys = ', structured = true, context_tokens = 500, fallback = ["small", "loose", "spare"]'
    world = World(step(f'{keys}, model = "m"'), script)
    [result] = simulate(run_all(world))

    assert result.status == "succeeded"
    talks = [job.talk for job in world.executor.started]
    assert [(it.agent, it.route.model, it.session) for it in talks] == [
        ("big", "m", None), ("spare", None, None), ("spare", None, Session("spare", "s")),
    ]  # fmt: skip


def test_with_no_fit_fallback_every_run_waits_for_the_reset():
    starts = []

    def script(job):
        starts.append(round(now_s()))
        return 0, quota(world, 600) if len(starts) == 1 else Finished()

    world = World(step(', context_tokens = 500, fallback = ["small"]', "engine.jobs = 1"), script)
    assert {it.status for it in simulate(run_all(world, 3))} == {"succeeded"}
    assert (starts, set(routes(world))) == ([0, 600, 600, 600], {"big"})


def test_a_quota_that_names_no_reset_is_tried_less_and_less_up_to_the_steps_limit():
    world = World(step(', quota_wait = "1h"'), lambda job: (0, Paused("quota", "No quota.")))
    [result] = simulate(run_all(world))
    assert "quota_wait" in result.errors[0].message
    assert 5 < len(routes(world)) < 15


def test_a_missing_program_falls_back_and_the_last_one_is_unavailable():
    def script(job):
        return 0, Failed("unavailable", f"{job.talk.agent} is not installed")

    world = World(step(', fallback = ["spare"], retry = 3'), script)
    [result] = simulate(run_all(world))
    assert routes(world) == ["big", "spare"]
    assert "big is not installed" in result.errors[0].message


def test_escalation_climbs_once_a_try_and_spending_is_booked_to_the_route_that_ran():
    def script(job):
        asyncio.get_running_loop().call_soon(job.talk.heard, Usage(1))
        return 1, Failed("error", "No.")

    async def main():
        await run_all(world)
        return {line.name: line.usd for line in (await spend(world.project)).agents}

    world = World(step(', escalate = ["small", "spare"], retry = 4'), script)
    assert simulate(main()) == {"big": 1, "small": 1, "spare": 2}
    assert routes(world) == ["big", "small", "spare", "spare"]


def test_a_failed_notice_is_tried_again_later_and_then_no_more():
    times = []

    def script(job):
        if job.node.id != "notify":
            return 0, Paused("login", "Not logged in.")
        times.append(now_s())
        return 0, Failed("exit", "No.") if len(times) < 3 else Finished()

    async def main():
        async with open_engine(world.project) as engine:
            attendant = Attendant(engine, await engine.dispatch())
            async with attendant.attending():
                await engine.standalone.start("p", {})
                await asyncio.sleep(1000)

    world = World(step(top='engine.notify = "x"'), script)
    simulate(main())
    assert [round(at / 60) for at in times] == [0, 1, 3]
    assert len([job for job in world.executor.started if job.talk]) == 2  # it tried the login again
