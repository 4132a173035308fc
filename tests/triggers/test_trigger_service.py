"""The trigger service in the real engine, on in-memory ports and virtual time."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import datetime
from functools import wraps

import pytest

from actors.engine import open_engine
from actors.operations.registry import perform
from actors.orders.leases import Leases
from actors.reducers.errors import ActorsError
from actors.reducers.orders.custody import OrderClaimed
from actors.reducers.runs.job import Failed, Finished
from actors.reducers.surface.project import Layers, read_project
from conformance.memory.clock import VirtualClock, simulate
from conformance.memory.world import World

HOUR_MS = 3_600_000


class WallClock(VirtualClock):
    """It jumps when the machine sleeps, which the loop's clock does not."""

    slept_ms = 0

    def elapsed_ms(self):
        return super().elapsed_ms() + self.slept_ms

    def set(self, text):
        self.slept_ms += int(datetime.fromisoformat(text).timestamp()) * 1000 - self.now_ms()


class Site:
    """One process, `p`. Its step takes `seconds`, writes the file `writes` and gives `result`."""

    def __init__(self, on, seconds=1, writes=None, keys=""):
        self.seconds, self.writes, self.result, self.watch = seconds, writes, Finished(), Finished()
        self.keys, self.clock, self.jobs = keys, WallClock(), []
        self.world = World("", self._play)
        self.project = replace(self.world.project, clock=self.clock)
        self.configure(on)

    def configure(self, on):
        toml = f'[process.p]\nrun = "x"\nstate.n = {{ default = 0 }}\n{self.keys}\n'
        toml += f"on = {{ {on} }}" if on else ""
        config = read_project(Layers({"actors.toml": toml.encode()}), {}).config
        self.project.definitions.config = lambda: config

    def _play(self, job):
        if job.step == "watch":
            return 0.1, self.watch
        self.jobs.append(job)
        for files in self.world.workspaces.files.values() if self.writes else ():
            files[self.writes] = job.run.encode()
        return self.seconds, self.result

    @property
    def told(self):
        return [job.order.body for job in self.jobs]

    @asynccontextmanager
    async def engine(self, **options):
        async with open_engine(self.project) as engine:
            yield await engine.dispatch(**options)

    async def up(self, seconds, **options):
        async with self.engine(**options):
            await asyncio.sleep(seconds)

    async def until_idle(self):
        async with self.engine() as orders:
            await orders.until_idle()

    def ask(self, operation, /, **arguments):
        return perform(operation, self.project, **arguments)

    async def statuses(self):
        return [run.status for run in reversed(await self.ask("runs"))]


def simulated(test):
    @wraps(test)
    def run(**arguments):
        simulate(test(**arguments))

    return run


@pytest.mark.parametrize(
    "case",
    [("30 2 * * *", "2027-03-14", "07:00:00"), ("30 1 * * *", "2027-11-07", "05:30:00")],
)
@simulated
async def test_f20_a_daily_job_fires_once_when_the_clocks_change(case):
    cron, day, time = case
    site = Site(f'cron = "{cron}", tz = "America/New_York"')
    site.clock.set(f"{day}T04:00Z")
    async with site.engine():
        for _ in range(30):
            await asyncio.sleep(3)
            site.clock.slept_ms += 600_000
    assert site.told == [f"Fired for the time {day} {time} UTC."]


@pytest.mark.parametrize("case", ["sleep", "restart"])
@simulated
async def test_f21_missed_times_coalesce_into_one_prompt_run(case):
    site = Site('cron = "0 * * * *"')
    site.clock.set("2027-06-01T09:30Z")
    async with site.engine():
        await asyncio.sleep(2)
        assert not site.jobs
        site.clock.slept_ms += 3 * HOUR_MS
        if case == "sleep":
            await asyncio.sleep(1)
            assert site.jobs
    await site.until_idle()
    await site.until_idle()
    covers = "3 times, from 2027-06-01 10:00:00 UTC to 2027-06-01 12:00:00 UTC"
    assert set(site.told) == {f"Fired once for {covers}."}
    assert await site.statuses() == ["succeeded"]


@simulated
async def test_s15_engines_together_and_in_turn_fire_each_time_once():
    site = Site('every = "10s"')
    await asyncio.gather(site.up(35), site.up(55), site.up(45))
    await site.up(10)
    assert len(site.told) == len(set(site.told)) == 6


@simulated
async def test_a_firing_that_was_stored_but_not_claimed_is_not_lost():
    site = Site('every = "1h"')
    await site.until_idle()
    site.clock.slept_ms += HOUR_MS
    async with site.engine() as orders:
        make = orders.corpus.leases.make

        async def hang(move, check):
            await (asyncio.Future() if isinstance(move, OrderClaimed) else make(move, check))

        orders.corpus.leases.make = hang
        await asyncio.sleep(2)
    [row] = await site.ask("triggers")
    assert (row.last.status, site.jobs) == ("waiting", [])
    await site.until_idle()
    assert await site.statuses() == ["succeeded"]


@pytest.mark.parametrize(
    "case",
    [
        ("skip", ["succeeded", "running"]),
        ("allow", ["succeeded", "succeeded", "running", "running"]),
        ("replace", ["cancelled", "cancelled", "cancelled", "running"]),
    ],
)
@simulated
async def test_overlap(case):
    site = Site(f'every = "10s", overlap = "{case[0]}"', seconds=22)
    async with site.engine():
        await asyncio.sleep(45)
        assert await site.statuses() == case[1]


@simulated
async def test_until_idle_ends_though_firings_outlast_their_interval():
    site = Site('every = "1s", overlap = "allow"', seconds=5)
    await site.until_idle()
    assert not site.jobs
    site.clock.slept_ms += 1000
    await site.until_idle()
    assert await site.statuses() == ["succeeded"]


@simulated
async def test_until_idle_goes_on_firing_while_an_order_runs():
    site = Site('every = "10s", overlap = "allow"', seconds=25)
    await site.ask("submit", title="An order", id="T-1", kind="p")
    await site.until_idle()
    assert [job.order.id for job in site.jobs] == ["T-1", "ops/p", "ops/p.2"]


@simulated
async def test_only_and_drain_fire_nothing():
    site = Site('watch = "x"')
    await site.ask("submit", title="An order", id="T-1", draft=True)
    await site.ask("trigger", name="p")
    await site.up(5, only=["T-1"])
    await site.up(5, drain=True)
    assert not site.world.executor.started


@simulated
async def test_a_pause_holds_firings_back_and_they_coalesce():
    site = Site('every = "10s"')
    async with site.engine():
        await asyncio.sleep(2)
        await site.ask("pause")
        await asyncio.sleep(32)
        assert not site.jobs
        await site.ask("unpause")
        await asyncio.sleep(5)
    assert len(site.jobs) == 1
    assert "3 times" in site.told[0]


@simulated
async def test_a_watch_fires_while_its_command_succeeds():
    site = Site('watch = "x", every = "10s"')
    async with site.engine():
        await asyncio.sleep(25)
        site.watch = Failed("exit", "exited with 1", 1)
        await asyncio.sleep(30)
    assert (len(site.jobs), len(site.world.executor.started)) == (3, 3 + 6)


@simulated
async def test_a_changed_or_restored_trigger_starts_afresh():
    site = Site('every = "1h"')
    async with site.engine():
        for on in ('every = "2h"', "", 'every = "2h"'):
            await asyncio.sleep(2)
            site.clock.slept_ms += 5 * HOUR_MS
            site.configure(on)
        await asyncio.sleep(2)
        assert not site.jobs
        site.clock.slept_ms += 2 * HOUR_MS
        await asyncio.sleep(2)
    assert len(site.jobs) == 1


@simulated
async def test_a_schedule_outlasts_a_spell_with_no_processes():
    site = Site('every = "2h"')
    async with site.engine():
        await asyncio.sleep(2)
        site.clock.slept_ms += HOUR_MS
        empty = read_project(Layers({"actors.toml": b""}), {}).config
        site.project.definitions.config = lambda: empty
        await asyncio.sleep(2)
        site.configure('every = "2h"')
        await asyncio.sleep(2)
        site.clock.slept_ms += HOUR_MS
        await asyncio.sleep(2)
    assert len(site.jobs) == 1


@simulated
async def test_at_rest_it_seldom_reads_the_log_yet_a_request_runs_at_once():
    site, reads = Site('event = "e"'), []
    follow = site.world.log.follow

    def counted(after, **options):
        reads.append(options["types"])
        return follow(after, **options)

    site.world.log.follow = counted
    async with site.engine():
        await asyncio.sleep(60)
        assert 0 < reads.count(["TriggerRequested"]) < 20
        for count, seconds in enumerate((7, 8, 9), 1):
            await asyncio.sleep(seconds)
            await site.ask("trigger", name="e")
            await asyncio.sleep(0.6)
            assert len(site.jobs) == count


@simulated
async def test_requests_run_in_turn_and_like_ones_together():
    site = Site('event = "e"')
    for n in (1, 1, 2):
        await site.ask("trigger", name="e", input={"n": n})
    await site.until_idle()
    store, key = site.project.backlog.coordination, "ops/p@lease"
    site.project = replace(
        site.project, backlog=replace(site.project.backlog, coordination=type(store)())
    )
    await site.until_idle()  # the lease is gone, and comes back from the log
    assert await site.project.backlog.coordination.get(key)
    assert [job.state["n"] for job in site.jobs] == [1, 2]
    assert "2 requests" in site.told[0]


@pytest.mark.parametrize("case", ["merge", "cancel"])
@simulated
async def test_firings_skip_until_a_review_is_settled(case):
    site = Site('every = "10s", overlap = "allow"', writes="report")
    async with site.engine():
        await asyncio.sleep(35)
        [row], [need] = await site.ask("triggers"), (await site.ask("status")).needs_you
        assert (row.skipped, row.last.status, need.id, len(site.jobs)) == (2, "review", "ops/p", 1)
        await site.ask(case, **{"id" if case == "merge" else "target": "ops/p"})
        assert ("report" in site.world.workspaces.target) == (case == "merge")
        await asyncio.sleep(10)
    assert len(site.jobs) == 2


@pytest.mark.parametrize("case", ["report", "actors.toml", "work/T-1.md"])
@simulated
async def test_s7_only_ordinary_files_merge_by_themselves(case):
    site = Site('event = "e"', writes=case, keys='merge = "auto"')
    await site.ask("trigger", name="e")
    await site.until_idle()
    lease = await Leases(site.project, lambda lease: None).read("ops/p")
    assert lease.phase == ("closed" if case == "report" else "review")
    assert (case in site.world.workspaces.target) == (case == "report")


@simulated
async def test_a_failure_shows_until_the_next_firing_and_a_run_can_be_cancelled():
    site = Site('every = "10s"')
    site.result = Failed("exit", "exited with 1", 1)
    async with site.engine():
        await asyncio.sleep(15)
        [need] = (await site.ask("status")).needs_you
        assert (need.status, "exited with 1" in need.reason) == ("parked", True)
        with pytest.raises(ActorsError, match="actors trigger p"):
            await site.ask("retry", id="ops/p")
        site.seconds = 100
        await asyncio.sleep(10)
        assert [row.id for row in (await site.ask("status")).active] == ["ops/p"]
        assert not (await site.ask("trigger", name="p"))[0].queued
        await site.ask("cancel", target=site.jobs[-1].run)
        assert not (await site.ask("status")).needs_you
    assert await site.statuses() == ["failed", "cancelled"]
