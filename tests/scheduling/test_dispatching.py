"""The real dispatcher, on a virtual clock."""

import asyncio

from actors.engine import open_engine
from actors.operations.registry import perform
from actors.orders.system.host import Allowance
from actors.reducers.errors import UnavailableError
from actors.reducers.runs.job import Finished
from conformance.memory.clock import simulate
from conformance.memory.world import World
from tests.unit.test_board import order
from tests.unit.test_board_scheduling import scoped


class Rig:
    """Every run takes 10 s. `starts` has the second at which each order's began."""

    def __init__(self, *orders, toml=""):
        self.starts = {}
        self.world = World(toml + '\nprocess.implementation.run = "x"', self.script)
        self.world.orders.put(orders)
        self.project = self.world.project

    def script(self, job):
        assert job.order.id not in self.starts
        self.starts[job.order.id] = self.project.clock.elapsed_ms() // 1000
        return 10, Finished()

    async def up(self, until="until_idle", **options):
        async with open_engine(self.project) as engine:
            await getattr(await engine.dispatch(**options), until)()


def test_overlapping_orders_run_in_turn_and_the_rest_together():
    rig = Rig(scoped("A", "src"), scoped("B", "src/b"), scoped("C", "docs"), order("D"))
    simulate(rig.up())
    assert rig.starts == {"A": 0, "C": 0, "D": 0, "B": 10}


def test_a_worktree_that_a_full_disk_kept_is_removed_once_there_is_room():
    rig = Rig(order("A"))
    workspaces, discard = rig.world.workspaces, rig.world.workspaces.discard

    async def discard_if_there_is_room(place):
        if rig.project.clock.elapsed_ms() < 30_000:
            raise UnavailableError("No space left on device")
        return await discard(place)

    workspaces.discard = discard_if_there_is_room
    simulate(rig.up())
    assert rig.starts == {"A": 0} and simulate(workspaces.places()) == []


def test_a_cap_holds_over_two_engines():
    rig = Rig(*map(order, "ABCD"), toml="engine.max_running = 2")

    async def main():
        await asyncio.gather(rig.up(), rig.up())

    simulate(main())
    assert sorted(second // 10 for second in rig.starts.values()) == [0, 0, 1, 1]


def test_the_engine_wakes_for_not_before_but_until_idle_does_not_wait():
    rig = Rig()

    async def main():
        rig.world.orders.put([order("A", not_before_ms=rig.project.clock.now_ms() + 30_000)])
        await rig.up()
        assert rig.starts == {}
        await rig.up("until_spent", allowance=Allowance(orders=1))

    simulate(main())
    assert rig.starts == {"A": 30}


def test_an_allowance_ends_the_engine_once_its_runs_have():
    rig = Rig(*map(order, "ABCDEF"), toml="engine.jobs = 1")

    async def main():
        await rig.up("until_spent", allowance=Allowance(orders=2))
        assert list(rig.starts) == ["A", "B"]
        await rig.up(
            "until_spent", allowance=Allowance(until_ms=rig.project.clock.now_ms() + 15_000)
        )
        return [row.id for row in await perform("ls", rig.project, state=["done"])]

    assert simulate(main()) == list(rig.starts) == ["A", "B", "C", "D"]


def test_a_pause_outlasts_engines_and_lets_runs_finish():
    rig = Rig(*map(order, "ABC"), toml="engine.jobs = 1")

    async def main():
        up = asyncio.create_task(rig.up())
        await asyncio.sleep(9.9)
        await perform("pause", rig.project)
        await perform("pause", rig.project, id="b")
        await up
        await rig.up()
        assert [row.status for row in await perform("ls", rig.project)] == [
            "done",
            *["blocked"] * 2,
        ]
        await perform("unpause", rig.project)
        await rig.up()
        assert list(rig.starts) == ["A", "C"]
        await perform("unpause", rig.project, id="B")
        await rig.up()

    simulate(main())
    assert list(rig.starts) == ["A", "C", "B"]


def test_a_wide_order_is_not_starved_by_a_stream_of_more_urgent_narrow_ones():
    rig = Rig(scoped("N0", "src/0", priority="high"), scoped("W", "src"))

    async def main():
        up = asyncio.create_task(rig.up())
        for n in range(1, 12):
            await asyncio.sleep(6)
            rig.world.orders.put([scoped(f"N{n}", f"src/{n}", priority="high")])
            if n == 4:
                assert "N4 waits for W" in (await perform("ls", rig.project))[4].reason
        await up

    simulate(main())
    assert list(rig.starts)[:6] == ["N0", "N1", "N2", "N3", "W", "N4"]
    assert len(rig.starts) == 13
