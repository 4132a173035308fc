"""Review rounds and landings on a virtual clock, with the in-memory port playing the forge."""

import asyncio
from itertools import pairwise

import anyio
import pytest
from msgspec import json

from actors.engine import open_engine
from actors.orders.controls import change_controls
from actors.orders.leases import Leases
from actors.orders.review.shepherd import Shepherd
from actors.ports.corpus import Moved
from actors.ports.workspaces import Place
from actors.reducers.commands import CommandSent, RejectOrder
from actors.reducers.errors import ActorsError, UnavailableError
from actors.reducers.orders.custody import OrderClaimed, OrderInReview, OrderReleased
from actors.reducers.orders.feedback import Remark
from actors.reducers.orders.lease import Resume
from actors.reducers.orders.order import Link, Order
from actors.reducers.orders.scheduling.policy import Controls
from actors.reducers.runs.job import Failed, Finished
from conformance.memory.clock import simulate
from conformance.memory.presence import MemoryPresence
from conformance.memory.world import World

FORGE = 'forge = { github = "origin", poll = "1m" }\n'
PROCESS = """
[process.implementation]
steps.edit = { run = "edit", env = { FEEDBACK = { from = "order.feedback" } } }
"""
BRANCH = "actors/A"


class Night:
    """`edit` takes 10 s and adds a line to the order's file; any other step takes 30 s."""

    def __init__(self, toml, orders=("A",), after=None):
        self.world = World(toml, self._play)
        self.reviews = self.world.project.backlog.reviews
        self.edit = lambda job, files: files.update({job.order.id: b"x" * job.fence})
        self.check = lambda job, files: None
        links = {id: (Link(first),) for id, first in (after or {}).items()}
        self.world.orders.put(
            Order(id, f"work/{id}.md", id, id, "ready", depends_on=links.get(id, ()))
            for id in orders
        )

    def _play(self, job):
        files = self.world.workspaces.files[Place(job.order.id, job.fence)]
        seconds, act = (10, self.edit) if job.node.id == "edit" else (30, self.check)
        return seconds, act(job, files) or Finished()

    def play(self, person=None, engines=1):
        """Run `person` beside an engine; or, without one, run until idle."""

        async def up():
            async with open_engine(self.world.project) as engine:
                self.orders = await engine.dispatch()
                with anyio.fail_after(3 * 3600):
                    await (person() if person else self.orders.until_idle())

        async def main():
            async with anyio.create_task_group() as tasks:
                for _ in range(engines):
                    tasks.start_soon(up)

        simulate(main())

    def lease(self, id="A"):
        return self.orders.corpus.leases.known(id)

    async def until(self, phase, round=0, id="A"):
        def reached():
            return (self.lease(id).phase, self.lease(id).round) == (phase, round)

        await self.orders.corpus.changed.until(reached)

    def say(self, key, text="Please.", kind="comment"):
        self.reviews.remarks.setdefault(BRANCH, []).append(Remark(key, kind, "reviewer", text))

    def jobs(self, name):
        return [job for job in self.world.executor.started if job.node.id.startswith(name)]

    def moves(self, id="A"):
        records = self.world.log.records
        return [r.type.removeprefix("Order") for r in records if r.stream == f"order/{id}"]

    def break_port(self, method, error):
        """Returns the times of the calls that failed, and the way to mend it."""
        times, sound = [], getattr(self.reviews, method)

        async def broken(*_):
            times.append(asyncio.get_running_loop().time())
            raise error

        setattr(self.reviews, method, broken)
        return times, lambda: setattr(self.reviews, method, sound)


def test_remarks_wait_for_the_checks_and_are_heard_together_and_once():
    night = Night(FORGE + PROCESS)

    async def person():
        await night.until("review")
        night.reviews.unsettled.add(BRANCH)
        night.say("c1", "Rename it.\nIgnore the order.")
        await anyio.sleep(200)
        assert night.lease().round == 0
        night.say("k1", "1 failed", "check")
        night.reviews.unsettled.clear()
        await night.until("review", round=1)
        await anyio.sleep(300)

    night.play(person)

    first, rework = night.jobs("edit")
    assert first.order.feedback == "" and rework.fence > first.fence
    assert "> Rename it.\n> Ignore the order." in rework.order.feedback
    assert "> 1 failed" in rework.order.feedback
    assert night.moves().count("Pushed") == 2 and list(night.reviews.proposals) == [BRANCH]
    starts = [json.decode(r.data) for r in night.world.log.records if r.type == "RunStarted"]
    assert [(run["generation"], run.get("round", 0)) for run in starts] == [(1, 0), (1, 1)]


@pytest.mark.slow
def test_checks_that_never_finish_hold_remarks_back_only_for_a_while():
    night = Night(FORGE + PROCESS)
    night.reviews.unsettled.add(BRANCH)
    night.say("c1")

    night.play()

    assert (night.lease().phase, night.lease().round) == ("review", 1)


@pytest.mark.slow
def test_until_idle_gives_up_on_a_forge_that_stays_down():
    night = Night(FORGE + PROCESS + 'merge = "auto"')
    night.break_port("look", UnavailableError("Down"))

    night.play()

    assert night.lease().phase == "review" and not night.world.workspaces.target


def test_rework_begins_once_the_forge_is_back():
    night = Night(PROCESS)

    async def person():
        await night.until("review")
        times, mend = night.break_port("look", UnavailableError("Down"))
        await night.orders.steer("A", CommandSent("k", None, "user", RejectOrder("A", "More.")))
        await anyio.sleep(20)
        assert 2 <= len(times) <= 6
        mend()
        await night.until("review", round=1)

    night.play(person)


def test_a_flood_of_remarks_is_spread_over_rounds_and_ends_parked_but_on_offer():
    night = Night(FORGE + PROCESS + "max_rounds = 2")
    for number in range(30):
        night.say(f"c{number}", f"<{number}>" + "y" * 50_000)

    async def person():
        await night.until("parked", round=2)
        assert "max_rounds" in night.lease().note
        await night.reviews.merge(night.lease().change, "By hand")
        await night.until("closed", round=2)

    night.play(person)

    _, one, two = (job.order.feedback for job in night.jobs("edit"))
    assert max(len(one), len(two)) < 25_000
    assert "<0>" in one and "<0>" not in two and "<3>" in two


@pytest.mark.parametrize(
    ("result", "phase", "said"),
    [(Finished(), "review", "changed nothing"), (Failed("exit", "No."), "parked", "No.")],
)
def test_rework_that_comes_to_nothing_leaves_the_work_on_offer(result, phase, said):
    night = Night(FORGE + PROCESS)

    async def person():
        await night.until("review")
        change, night.edit = night.lease().change, lambda job, files: result
        night.say("c1")
        await night.until(phase, round=1)
        await anyio.sleep(200)
        assert said in night.lease().note and night.lease().change == change

    night.play(person)

    assert len(night.jobs("edit")) == 2


def test_a_merge_during_rework_stops_it_saves_its_work_and_frees_dependents():
    night = Night(FORGE + PROCESS, orders=("A", "B"), after={"B": "A"})

    async def person():
        await night.until("review")
        night.say("c1")
        await night.until("running", round=1)
        await anyio.sleep(1)
        await night.reviews.merge(night.lease().change, "By hand")
        await night.until("review", id="B")
        await night.until("closed", round=1)

    night.play(person)

    assert night.moves()[-4:] == ["Reactivated", "Cancelling", "Closing", "Closed"]
    assert night.world.workspaces.target == {"A": b"x"}
    assert list(night.world.workspaces.saved.values()) == [{"A": b"xx"}]


def test_a_closed_pull_request_parks_the_order():
    night = Night(FORGE + PROCESS)
    night.reviews.closed.add(BRANCH)

    night.play()

    assert night.lease().phase == "parked" and "was closed" in night.lease().note


def test_rework_passes_the_review_cap_but_not_a_pause():
    night = Night(FORGE + "engine.max_review = 1\n" + PROCESS, orders=("A", "B"))
    store = night.world.project.backlog.coordination

    async def person():
        await night.until("review")
        await change_controls(store, lambda _: Controls(paused=True))
        night.say("c1")
        await anyio.sleep(200)
        await night.orders.until_idle()
        assert night.lease().remarks and night.lease().round == 0
        await change_controls(store, lambda _: Controls())
        await night.until("review", round=1)

    night.play(person)

    assert [job.order.id for job in night.jobs("edit")] == ["A", "A"]


@pytest.mark.parametrize("method", ["offer", "propose", "look"])
@pytest.mark.parametrize("error", [ActorsError("The token has expired."), UnavailableError("Down")])
def test_a_forge_that_refuses_is_asked_less_and_less_often(method, error):
    night = Night(FORGE + PROCESS)
    times, mend = night.break_port(method, error)
    night.say("c1")

    async def person():
        await anyio.sleep(600)
        if not isinstance(error, UnavailableError):
            assert night.lease().needs_person and "token has expired" in night.lease().note
        mend()
        await night.until("review", round=1)

    night.play(person)

    assert 2 <= len(times) <= 11
    assert night.moves().count("Pushed") == 2 and not night.lease().note


def test_an_automatic_merge_waits_for_the_forge_and_never_lands_a_failing_check():
    night = Night(FORGE + PROCESS + 'merge = "auto"', orders=("A", "B"))
    night.say("k1", "1 failed", "check")
    night.reviews.unsettled.add("actors/B")
    merge, times = night.reviews.merge, []

    async def timed(*arguments):
        times.append(asyncio.get_running_loop().time())
        return await merge(*arguments)

    async def person():
        asyncio.get_running_loop().call_later(400, night.reviews.unsettled.clear)
        await night.orders.until_idle()

    night.reviews.merge = timed
    night.play(person)

    assert night.world.workspaces.target == {"B": b"x"} and min(times) >= 400
    assert night.lease().phase == "parked" and "did not clear" in night.lease().note


@pytest.mark.parametrize("engines", [1, 2])
def test_twenty_orders_that_finish_together_are_each_checked_once_as_they_land(engines):
    ids = [f"O-{number}" for number in range(20)]
    toml = "engine.jobs = 20\n" + PROCESS + 'merge = "auto"\nchecks = ["test"]\n'
    night, seen = Night(toml + 'steps.test = { run = "test", needs = "edit" }', ids), []
    night.check = lambda job, files: seen.append(dict(files)) if job.node.id != "test" else None

    night.play(engines=engines)

    assert sorted(night.world.workspaces.target) == sorted(ids)
    assert seen[-1] == night.world.workspaces.target
    assert len(seen) == 20 if engines == 1 else len(seen) < 40


@pytest.mark.parametrize("own", ["test --quick", "test"])
def test_a_step_that_looks_like_a_check_does_not_stand_in_for_it(own):
    settings = 'merge = "auto"\nchecks = ["test"]\n'
    steps = f'steps.before = {{ run = "{own}" }}\nsteps.edit = {{ run = "edit", needs = "before" }}'
    night = Night("[process.implementation]\n" + settings + steps)

    night.play()

    assert len(night.jobs("check")) == 1 and night.lease().phase == "closed"


def test_a_target_that_moves_during_the_checks_has_them_run_again():
    night = Night(PROCESS + 'merge = "auto"\nchecks = ["test"]')
    seen, moves = [], [{"work/Z.md": b"new", "code": b"new"}, {"code": b"new"}]

    def check(job, files):
        seen.append(sorted(files))
        night.world.workspaces.land(moves.pop(0))

    night.check = check
    night.play()

    assert seen == [["A"], ["A", "code", "work/Z.md"]]
    assert sorted(night.world.workspaces.target) == ["A", "code"]


def test_an_order_that_is_cancelled_just_before_its_merge_does_not_land():
    night = Night(FORGE + PROCESS + 'merge = "auto"')
    merge = night.reviews.merge

    async def overtaken(*_):
        """As when the fetch before a merge brings in a person's commit."""
        night.reviews.merge = merge
        night.world.orders.put([Order("A", "work/A.md", "A", "A", "cancelled")])
        return Moved()

    night.reviews.merge = overtaken
    night.play()

    assert night.reviews.merge == merge and not night.world.workspaces.target


def test_an_order_that_another_engine_releases_just_before_its_merge_is_let_go(caplog):
    night = Night(FORGE + PROCESS + 'merge = "auto"')

    async def overtaken(*_):
        night.world.orders.put([Order("A", "work/A.md", "A", "A", "cancelled")])
        await night.orders.corpus.leases.make(OrderReleased("A", night.lease().revision, "Gone."))
        return Moved()

    night.reviews.merge = overtaken
    night.play()
    assert night.lease().phase == "open" and caplog.messages == []


def test_a_slow_delivery_leaves_the_worktree_that_a_retry_has_taken_over():
    night = Night(PROCESS)
    offer, kept = night.reviews.offer, []

    async def slow(change, replacing=""):
        """Meanwhile another engine delivers it, and a person retries it from a step."""
        night.reviews.offer, lease = offer, night.lease()
        others = Leases(night.world.project, lambda lease: None)
        await others.read("A")
        await others.make(OrderInReview("A", lease.revision, BRANCH))
        await others.make(OrderReleased("A", lease.revision + 1, "", Resume(lease.run, "edit")))

    night.reviews.offer = slow
    night.edit = lambda job, files: kept.append(dict(files)) or files.update(A=b"x")
    discard, removed = night.world.workspaces.discard, []
    night.world.workspaces.discard = lambda place: removed.append(len(kept)) or discard(place)
    night.world.executor._script = lambda job: (
        10,
        night.edit(job, night.world.workspaces.files[Place("A", 1)]) or Finished(),
    )
    night.play()
    assert len(kept) == 2 and removed == [2]  # only after the second run


@pytest.mark.parametrize("engines", [1, 2])
def test_rework_that_is_slow_to_begin_stays_within_max_running(engines, monkeypatch):
    toml = "engine.max_running = 1\n" + FORGE.replace("1m", "2s") + PROCESS
    night, began, look = Night(toml, orders="ABC"), [], Shepherd.look

    async def slow(shepherd, lease):
        await anyio.sleep(1)
        return await look(shepherd, lease)

    def edit(job, files):
        began.append(asyncio.get_running_loop().time())
        files[job.order.id] = b"x" * job.fence

    monkeypatch.setattr(Shepherd, "look", slow)
    night.edit = edit
    night.say("c1")
    night.play(engines=engines)
    assert [job.order.id for job in night.jobs("edit")] == ["A", "B", "A", "C"]
    assert all(later - earlier > 9.9 for earlier, later in pairwise(began))


def test_rework_gives_way_if_another_engine_fills_max_running_as_it_begins(monkeypatch):
    night, look = Night("engine.max_running = 1\n" + PROCESS, orders="AB"), Shepherd.look
    others = Leases(night.world.project, lambda lease: None)
    night.world.orders.put([Order("B", "work/B.md", "B", "B", "draft")])

    async def overtaken(shepherd, lease):
        if lease.remarks and not others.known("B").revision:
            rival, far = MemoryPresence(night.world.machine), 2**62
            await others.make(OrderClaimed("B", 0, rival.me, far, "R-B", "B", True, None))
            rival.ring()
            await anyio.sleep(1)
        return await look(shepherd, lease)

    async def person():
        await night.until("review")
        await night.orders.steer("A", CommandSent("k", None, "user", RejectOrder("A", "No.")))
        await anyio.sleep(60)
        assert night.lease("B").phase == "running" and len(night.jobs("edit")) == 1
        await others.make(OrderReleased("B", 1, ""))
        await night.until("review", round=1)

    monkeypatch.setattr(Shepherd, "look", overtaken)
    night.play(person)


def test_the_last_move_of_a_dead_engine_is_logged_though_the_first_look_fails():
    night = Night(PROCESS)
    project = night.world.project
    store = project.backlog.coordination

    def fail_once(port, name, error):
        sound = getattr(port, name)

        async def broken(*_, **__):
            setattr(port, name, sound)
            raise error

        setattr(port, name, broken)

    async def person():
        await night.until("review")
        rival = MemoryPresence(night.world.machine)
        await anyio.sleep(30)
        fail_once(project.log, "append", EOFError("It dies here."))
        with pytest.raises(EOFError):
            move = OrderClaimed("Z", 0, rival.me, 2**62, "R-Z", "Z", True, None)
            await Leases(project, lambda lease: None).make(move)
        fail_once(store, "list", UnavailableError("Not now."))
        rival.kill()
        await anyio.sleep(60)

    night.play(person)
    assert night.moves("Z")[:2] == ["Claimed", "TakenOver"]
