"""A run passes from one machine to another with nothing but its lease."""

import asyncio
from dataclasses import replace

import pytest

from actors.operations.acting import answering, steering
from actors.operations.looking import replaying
from actors.operations.looking.history import runs
from actors.reducers.errors import RefusedError, UndeliverableError
from actors.reducers.masking import Masks
from actors.reducers.runs.job import Failed, Finished
from actors.reducers.runs.replay import verdict
from actors.runs.effects import effects_of
from conformance.memory.clock import simulate
from tests.failover.team import HOUR_S, TTL_S, Team, now_s, until

CHAIN = """
[process.implementation.steps]
one = { run = "x" }
two = { run = "x", needs = "one" }
three = { run = "x", needs = "two" }
"""
CHECKED = """
agents.big = { driver = "claude", command = "x" }
[process.implementation]
merge = "auto"
checks = "test"
steps.think = { agent = "big", prompt = "Go" }
"""


def sending(keys=""):
    return f"""
    [process.implementation.steps]
    one = {{ run = "x" }}
    send = {{ run = "x", needs = "one", effect = "reconcilable"{keys} }}
    last = {{ run = "x", needs = "send" }}
    """


def writing(**seconds):
    """Each step leaves a file that names its machine. `a_two=9` is how long that start takes."""

    def script(laptop, job):
        laptop.files(job)[job.node.id] = laptop.name.encode()
        return seconds.get(f"{laptop.name}_{job.node.id}", 1), Finished()

    return script


def test_a_peer_goes_on_from_the_published_step_and_the_other_is_fenced_out():
    team = Team(CHAIN, writing(a_two=100, a_three=HOUR_S))
    a, b = team.a, team.b

    async def main():
        async with a.up():
            await until(lambda: b'"AttemptEnded"' in team.published() if team.remote else False)
            a.link.cut = True
            async with b.up():
                await until(lambda: b.logged("OrderInReview"))
            assert team.ran == ["a:one", "a:two", "a:three", "b:two", "b:three"]
            a.link.cut = False
            await until(lambda: not a.world.workspaces.files, 60)
        lease = await a.lease()
        assert (lease.phase, lease.fence) == ("review", 2)
        work = await a.world.workspaces.files_at(lease.change.head)
        assert work == {"one": b"a", "two": b"b", "three": b"b"}
        mine, theirs = [await replaying.export(it.project, "A") for it in (a, b)]
        assert [it.hash for it in mine.records] == [it.hash for it in theirs.records]
        assert verdict(mine.records, mine.fault) is None
        assert [row.status for row in await runs(a.project)] == ["succeeded"]

    simulate(main())
    assert list(a.world.workspaces.saved.values()) == [{"one": b"a", "two": b"a", "three": b"a"}]
    assert len(a.logged("RunSuperseded")) == 1 and not b.logged("RunSuperseded")
    assert len(team.ran) == 5


@pytest.mark.parametrize("published", [False, True])
def test_a_run_that_ended_offline_gets_no_second_verdict(published):
    team = Team(CHAIN, writing(a_two=100 if published else 10))
    a, b = team.a, team.b

    async def main():
        async with a.up():
            await asyncio.sleep(80 if published else 5)
            a.link.cut = True
            async with b.up():
                await until(lambda: b.logged("OrderInReview"))
            a.link.cut = False
            await until(lambda: not a.world.workspaces.files, 60)
        return await a.world.workspaces.files_at((await a.lease()).change.head)

    assert simulate(main()) == {"one": b"a" if published else b"b", "two": b"b", "three": b"b"}
    assert not a.logged("OrderDelivering") and len(a.logged("RunSuperseded")) == 1


def test_a_stopped_engine_hands_over_at_once_and_the_run_can_come_back():
    team = Team(CHAIN, writing(a_two=HOUR_S, b_three=HOUR_S))

    async def main():
        for laptop, step in ((team.a, "a:two"), (team.b, "b:three"), (team.a, "a:three")):
            async with laptop.up():
                await until(lambda step=step: step in team.ran, 10)

    simulate(main())
    assert team.ran == ["a:one", "a:two", "b:two", "b:three", "a:three"]


@pytest.mark.parametrize("skew_s", [-HOUR_S, HOUR_S])
def test_a_wrong_clock_takes_no_lease_that_is_being_renewed(skew_s):
    team = Team(CHAIN, writing(a_two=2 * TTL_S))
    team.b.skew(skew_s)

    async def main():
        async with team.a.up():
            await until(lambda: team.ran)
            async with team.b.up():
                await until(lambda: team.a.logged("OrderInReview"))

    simulate(main())
    assert team.ran == ["a:one", "a:two", "a:three"]


def test_an_effect_waits_offline_and_never_goes_once_the_lease_is_lost():
    team = Team(sending(), writing(a_one=10))
    a, b = team.a, team.b

    async def main():
        async with a.up():
            await until(lambda: team.ran)
            a.link.cut = True
            async with b.up():
                await until(lambda: b.logged("OrderInReview"))
            a.link.cut = False
            await until(lambda: not a.world.workspaces.files, 60)

    simulate(main())
    assert team.ran == ["a:one", "b:one", "b:send", "b:last"]


def test_an_effect_that_waited_offline_goes_on_return_unless_a_peer_has_cancelled():
    team = Team(sending(), writing(a_one=10), orders="AB")
    a, b = team.a, team.b

    async def main():
        async with a.up():
            await until(lambda: len(team.ran) == 2)
            a.link.cut = True
            await asyncio.sleep(30)
            assert "on a, which stops them" in (await steering.cancel(b.project, "B")).message
            a.link.cut = False
            await until(lambda: a.logged("OrderInReview") and a.logged("OrderParked"), 60)

    simulate(main())
    assert [job.order.id for job in a.world.executor.started if job.key] == ["A"]


@pytest.mark.slow
@pytest.mark.parametrize("keys", ["", ', reconcile = "check"', ", idempotent = true"])
def test_not_found_proves_nothing_while_the_sender_may_live(keys):
    def script(laptop, job):
        if job.node.impl.run == "check":
            return 1, Finished(writes={"$printed": "not-done"})
        return HOUR_S if (laptop.name, job.node.id) == ("a", "send") else 1, Finished()

    team = Team(sending(keys), script)
    a, b = team.a, team.b

    def sends():
        jobs = a.world.executor.started + b.world.executor.started
        return [job.key for job in jobs if job.key and job.node.impl.run == "x"]

    async def main():
        async with a.up():
            await until(sends)
            a.link.cut = True
            async with b.up():
                await until(lambda: b.logged("RunAsks", "RunEnded"))
                if "idempotent" in keys:
                    assert len(sends()) == 2 and len(set(sends())) == 1
                else:
                    a.link.cut = False
                    await asyncio.sleep(30)
                    await answering.resolve(a.project, "A", "send", "done")
                    await until(team.is_done, 60)
                    assert len(sends()) == 1
            a.link.cut = False

    simulate(main())
    assert "b:one" not in team.ran


def test_a_retry_on_another_machine_knows_the_effects_and_how_they_were_resolved():
    def script(laptop, job):
        return HOUR_S if job.node.id == "send" else 1, Finished()

    team = Team(sending(), script)
    a, b = team.a, team.b

    async def main():
        async with a.up():
            await until(lambda: "a:send" in team.ran)
            await steering.cancel(a.project, "A")
        run = (await b.lease()).run
        await answering.resolve(b.project, "A", "send", "done")
        with pytest.raises(RefusedError, match="no uncertain effect"):
            await answering.resolve(a.project, "A", "send", "not-done")
        assert (await effects_of(a.project, run))["send#1"].state == "completed"
        await steering.retry(b.project, "A")
        async with b.up():
            await until(lambda: b'"repeat"' in b"".join(it.data for it in b.logged("RunAsks")))

    simulate(main())
    assert team.ran == ["a:one", "a:send", "b:one"]


def test_retry_from_a_step_takes_the_files_of_the_last_run_wherever_it_was():
    def script(laptop, job):
        files = laptop.files(job)
        files[job.node.id] = files.get(job.node.id, b"") + laptop.name.encode()
        fails = job.node.id == "two" and len(files["two"]) < 3
        return 1, Failed("exit", "No.") if fails else Finished()

    team = Team(CHAIN, script)
    a, b = team.a, team.b

    async def main():
        for laptop in (a, b, a):
            if team.ran:
                await steering.retry(laptop.project, "A", "two")
            async with laptop.up():
                await asyncio.sleep(20)
        return await a.world.workspaces.files_at((await a.lease()).change.head)

    assert simulate(main()) == {"one": b"a", "two": b"aba", "three": b"a"}


def test_checks_and_rework_move_too_and_publish_nothing_that_a_check_printed():
    def script(laptop, job):
        if job.talk:
            laptop.files(job)["work"] = job.run.encode()
            return 1, Finished()
        laptop.world.executor.print(job, b"printed-only")
        fails = team.ran.count(team.ran[-1]) == 1
        return HOUR_S if laptop.name == "a" else 1, Failed("exit", "No.") if fails else Finished()

    team = Team(CHECKED, script)

    async def main():
        async with team.a.up():
            await until(lambda: len(team.ran) == 2)
        async with team.b.up():
            await until(team.is_done)
        return await team.a.lease()

    assert simulate(main()).round == 1
    assert [it[0] for it in team.ran] == list("aabbb")
    events = b"".join(it.data for it in team.b.world.log.records)
    assert b"No." in events and b"printed-only" not in events + team.published()


def withhold_snapshots(laptop):
    async def unfit(base, snapshot):
        return "one holds the secret TOKEN."

    backlog = replace(laptop.project.backlog, unfit=unfit)
    laptop.world.project = replace(laptop.project, backlog=backlog)


def refuse_commits(laptop):
    publish = laptop.link.publish

    async def refusing(key, expected, value, cargo=None, **options):
        if cargo and cargo.revisions:
            raise UndeliverableError("one holds the secret TOKEN.")
        return await publish(key, expected, value, cargo, **options)

    laptop.link.publish = refusing


@pytest.mark.parametrize("hinder", [withhold_snapshots, refuse_commits])
def test_work_that_may_not_leave_holds_up_no_effect_and_parks_the_order_elsewhere(hinder):
    team = Team(sending(), writing(a_last=HOUR_S))
    hinder(team.a)

    async def main():
        async with team.a.up():
            await until(lambda: "a:last" in team.ran)
        assert not team.remote["orders/A"][1].revisions
        async with team.b.up():
            await until(lambda: team.b.logged("OrderParked"))
        assert [row.status for row in await runs(team.b.project)] == ["failed"]
        return await team.b.lease()

    assert simulate(main()).note == "Its work stayed on a, because one holds the secret TOKEN."
    assert team.ran == ["a:one", "a:send", "a:last"]


def test_a_journal_with_a_secret_stays_and_so_does_its_effect():
    team = Team(sending(', target = "hunter2-hunter2"'))
    masks = Masks([("TOKEN", b"hunter2-hunter2")])
    team.a.world.project = replace(team.a.project, masks=lambda: masks)

    async def main():
        async with team.a.up():
            await until(lambda: team.a.logged("OrderParked"))
        return await team.b.lease()

    assert "the secret TOKEN" in simulate(main()).note
    assert team.ran == ["a:one"] and b"hunter2" not in team.published()


def test_a_damaged_journal_is_never_taken_for_an_absent_one():
    team = Team(sending(), writing(a_last=HOUR_S))

    async def main():
        async with team.a.up():
            await until(lambda: "a:last" in team.ran)
        files = team.remote["orders/A"][1].files
        files |= {name: it[:-30] for name, it in files.items() if name.endswith(".jsonl")}
        async with team.b.up():
            await asyncio.sleep(TTL_S)

    simulate(main())
    assert team.ran == ["a:one", "a:send", "a:last"]


def test_ordinary_steps_cost_no_push():
    steps = "".join(f's{n} = {{ run = "x", needs = "s{n - 1}" }}\n' for n in range(1, 50))
    team = Team(f'[process.implementation.steps]\ns0.run = "x"\n{steps}')
    publish, times = team.a.link.publish, []

    async def counted(*args, **options):
        times.append(now_s())
        return await publish(*args, **options)

    async def main():
        team.a.link.publish = counted
        async with team.a.up():
            await until(team.is_done)

    simulate(main())
    assert len(team.ran) == 50 and times and not [at for at in times if 1 < at < 49]
