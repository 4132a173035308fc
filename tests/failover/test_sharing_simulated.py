"""What peers share beyond custody: commands, budgets, caps, pauses and schedules."""

import asyncio
import random

import pytest

from actors.operations.acting import answering, scheduling, steering, triggers
from actors.operations.looking.history import runs
from actors.operations.looking.spending import spend
from actors.reducers.errors import RefusedError, UnavailableError
from actors.reducers.runs.job import Failed, Finished, Usage
from conformance.memory.clock import simulate
from tests.failover.team import HOUR_S, TTL_S, Team, now_s, until

GATED = """
[process.implementation.steps]
send = { run = "x", effect = "human-gated" }
"""
AGENT = """
agents.big = { driver = "claude", command = "x" }
process.implementation.no_change = "done"
process.implementation.steps.think = { agent = "big", prompt = "Go" }
"""


def spends(job, usd, after_s):
    asyncio.get_running_loop().call_later(after_s, job.talk.heard, Usage(usd))


@pytest.mark.parametrize("answer", [answering.approve, answering.reject])
def test_a_peer_answers_a_run_that_another_machine_holds(answer):
    team = Team(GATED)

    async def main():
        async with team.a.up():
            await until(lambda: team.a.logged("RunAsks"))
            await asyncio.sleep(1)
            assert "It is on a" in (await answer(team.b.project, "A")).message
            with pytest.raises(RefusedError, match="already answered"):
                await answering.approve(team.b.project, "A")
            await until(lambda: team.a.logged("RunEnded"), 30)
            await asyncio.sleep(1)
        assert b"letters" not in team.published()

    simulate(main())
    assert team.ran == ["a:send"] * (answer is answering.approve)


@pytest.mark.parametrize("sender", "ab")
def test_an_answer_outlasts_the_engine_that_was_to_take_it(sender):
    team = Team(GATED)

    async def main():
        async with team.a.up():
            await until(lambda: team.a.logged("RunAsks"))
        await answering.approve(getattr(team, sender).project, "A")
        async with team.b.up():
            await until(team.is_done, 30)

    simulate(main())
    assert team.ran == ["b:send"]


def test_a_signal_that_is_sent_twice_under_one_key_arrives_once():
    team = Team("""
        [process.implementation.steps]
        first = { builtin = "signal", signal = "go" }
        second = { builtin = "signal", signal = "go", needs = "first" }
    """)

    async def main():
        async with team.a.up():
            await asyncio.sleep(1)
            for pause_s in (0, 30, 30):
                await steering.signal(team.b.project, "A", "go", key="once")
                await asyncio.sleep(pause_s)
            assert len(team.a.logged("SignalReceived")) == 1
            await steering.signal(team.b.project, "A", "go")
            await until(team.is_done, 30)

    simulate(main())


def test_a_cancel_reaches_a_holder_that_sleeps_and_offline_it_fails_at_once():
    team = Team('process.implementation.run = "x"', lambda *_: (HOUR_S, Finished()))
    a, b = team.a, team.b

    async def main():
        async with a.up():
            await asyncio.sleep(70)
            a.link.cut = True
            with pytest.raises(UnavailableError):
                await steering.cancel(a.project, "A")
            await steering.cancel(b.project, "A")
            async with b.up():
                await until(lambda: b.logged("OrderParked"))
            a.link.cut = False
            await until(lambda: not a.world.workspaces.files, 60)
        return await a.lease()

    assert simulate(main()).note == "Cancelled by user."
    assert len(team.ran) == 1


def test_a_run_that_is_cancelled_before_it_was_published_is_over_on_its_own_machine():
    team = Team('process.implementation.run = "x"', lambda *_: (HOUR_S, Finished()))
    a, b = team.a, team.b

    async def main():
        async with a.up():
            await until(lambda: team.ran)
            a.link.cut = True
            await steering.cancel(b.project, "A")
            async with b.up():
                await until(lambda: b.logged("OrderParked"))
            a.link.cut = False
            await until(lambda: not a.world.workspaces.files, 60)
        return await runs(a.project)

    assert [it.status for it in simulate(main())] == ["cancelled"]
    assert not b.logged("RunStarted")


@pytest.mark.parametrize("same_log", [True, False])
def test_spending_under_a_former_name_counts_once(same_log):
    def script(laptop, job):
        spends(job, 2 if laptop.name == "a" else 1, 0.5)
        return 1, Failed("error", "No.")

    team = Team(f"budget.order_usd = 5\n{AGENT}", script)
    a, b = team.a, team.b

    async def main():
        async with a.up():
            await until(lambda: a.logged("OrderParked"))
        renamed = a if same_log else b
        renamed.link.machine, renamed.link.former_names = "new", {"a"}
        await steering.retry(renamed.project, "A")
        async with b.up():
            await until(lambda: len(b.logged("RunEnded")) == 2)
            await asyncio.sleep(5)
        await a.lease()
        return [await spend(it.project) for it in (a, b)]

    assert [(it.orders[0].usd, it.last_day.usd) for it in simulate(main())] == [(3, 3)] * 2


def test_an_orders_budget_follows_it_and_counts_what_the_fenced_machine_spent():
    def script(laptop, job):
        if laptop.name == "a":
            spends(job, 2, 10)
            spends(job, 1, 200)
            return HOUR_S, Finished()
        spends(job, 0.5, 0.5)
        return 1, Failed("error", "No.")

    team = Team(f"budget.order_usd = 5\n{AGENT}", script)
    a, b = team.a, team.b

    async def main():
        async with a.up():
            await asyncio.sleep(100)
            a.link.cut = True
            async with b.up():
                await until(lambda: b.logged("OrderParked"))
            a.link.cut = False
            await asyncio.sleep(60)
        await steering.retry(b.project, "A")
        async with b.up():
            await until(lambda: len(b.logged("OrderParked")) == 2)
        await a.lease()
        return [await spend(it.project) for it in (a, b)]

    reports = simulate(main())
    assert [job.talk.most_usd for job in b.world.executor.started] == [3, 1.5]
    assert [(it.orders[0].usd, it.last_day.usd) for it in reports] == [(4, 4)] * 2


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_two_machines_together_never_pass_the_days_budget(seed):
    chance, paid = random.Random(seed), []

    def script(laptop, job):
        paid.append(cost := min(chance.randint(100, 300) / 100, job.talk.most_usd))
        spends(job, cost, (seconds := chance.uniform(5, 30)) - 0.01)
        return seconds, Finished()

    team = Team(
        f"engine.jobs = 3\nbudget.day_usd = 20\n{AGENT}", script, "ABCDEFGHIJKLMNOPQRSTUVWX"
    )

    async def main():
        async with team.a.up(), team.b.up():
            await asyncio.sleep(400)

    simulate(main())
    assert sum(paid) == pytest.approx(20) and set(team.ran) == {"a:think", "b:think"}


def test_a_sleeping_machine_does_not_keep_its_share_of_the_day():
    team = Team(
        f"engine.jobs = 1\nbudget.day_usd = 20\n{AGENT}",
        lambda laptop, job: (HOUR_S if laptop.name == "a" else 1, Finished()),
    )

    async def main():
        async with team.a.up():
            await asyncio.sleep(70)
            team.put("B")
            team.a.link.cut = True
            async with team.b.up():
                await asyncio.sleep(TTL_S / 2)
                assert team.ran == ["a:think"]
                await until(lambda: team.is_done("A") and team.is_done("B"))
            team.a.link.cut = False

    simulate(main())


def test_a_cap_and_a_pause_hold_across_machines():
    starts = []

    def script(laptop, job):
        starts.append(now_s())
        return 40, Finished()

    team = Team('engine.max_running = 2\nprocess.implementation.run = "x"', script, "ABCDEF")

    async def main():
        await scheduling.pause(team.b.project)
        async with team.a.up(), team.b.up():
            await asyncio.sleep(30)
            assert not starts
            await scheduling.unpause(team.a.project)
            await until(lambda: all(map(team.is_done, "ABCDEF")))

    simulate(main())
    assert max(sum(at <= other < at + 39 for other in starts) for at in starts) == 2


@pytest.mark.slow
@pytest.mark.parametrize("skew_s", [0, -150])
def test_each_scheduled_time_fires_once_even_on_a_laptop_that_comes_later(skew_s):
    team = Team('process.tick = { run = "x", on = { cron = "* * * * *" } }', orders="")
    team.b.skew(skew_s)

    async def main():
        async with team.a.up():
            await asyncio.sleep(130)
            async with team.b.up():
                await asyncio.sleep(180)
        async with team.b.up():
            await asyncio.sleep(300 - skew_s)

    simulate(main())
    jobs = [job for laptop in team.laptops for job in laptop.world.executor.started]
    assert len(jobs) == len({job.order.body for job in jobs}) == 10


def test_requests_from_two_machines_fire_once_each():
    team = Team('process.tick = { run = "x", on = { cron = "0 0 1 1 *" } }', orders="")

    async def main():
        async with team.a.up(), team.b.up():
            for laptop in (team.a, team.b, team.a, team.b):
                await triggers.trigger(laptop.project, "tick")
                await asyncio.sleep(40)
        async with team.a.up():  # a new engine reads its machine's requests again
            await asyncio.sleep(40)

    simulate(main())
    assert len(team.ran) == 4
