"""What people do. Each act is a process of its own, and goes through the real operations."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from actors.engine import open_engine
from actors.operations.acting import answering, scheduling, steering, triggers
from actors.operations.looking.backlog import load
from actors.ports.corpus import Deferred
from actors.project import Project
from actors.reducers.orders.order import Order
from actors.reducers.orders.review.remarks import Remark
from actors.reducers.runs.machine import RunMachine
from conformance.simulation.loop import CURRENT
from conformance.simulation.ports import RETRY_S

if TYPE_CHECKING:
    from conformance.simulation.simulation import Simulation

Act = Callable[[Project], Awaitable[object]]


def _pick(sim: "Simulation", *phases: str) -> Order:
    """Mostly an order that the act makes sense for."""
    orders = list(sim.world.orders.entries.values())
    fitting = [it for it in orders if sim.witness.lease(it.id).phase in phases]
    order = sim.chance.choice(fitting if fitting and sim.chance.random() < 0.9 else orders)
    if sim.in_focus:
        order, sim.in_focus = sim.world.orders.entries[f"work/{sim.in_focus}.md"], None
    sim.note(f"picks {order.id}")
    return order


async def edit(sim: "Simulation", project: Project) -> None:
    order = _pick(sim, "running", "review", "closing", "parked")
    sim.commit(replace(order, digest=order.digest + "+", body=order.body + "More."))


async def close_by_hand(sim: "Simulation", project: Project) -> None:
    standing = sim.chance.choice(("done", "cancelled"))
    sim.commit(replace(_pick(sim, "running", "review"), standing=standing, status=standing))


async def reopen(sim: "Simulation", project: Project) -> None:
    sim.commit(replace(_pick(sim, "closed"), standing="ready", status="ready"))


async def cancel(sim: "Simulation", project: Project) -> None:
    await steering.cancel(project, _pick(sim, "running", "delivering", "review").id)


async def retry(sim: "Simulation", project: Project) -> None:
    order = _pick(sim, "parked", "review")
    run = sim.witness.runs.get(sim.witness.lease(order.id).run)
    steps = sorted(run.finished) if run else []
    step = sim.chance.choice(steps) if steps and sim.chance.random() < 0.3 else None
    await steering.retry(project, order.id, step)


async def reject(sim: "Simulation", project: Project) -> None:
    await answering.reject(project, _pick(sim, "review", "parked").id, message="Not so.")


async def merge(sim: "Simulation", project: Project) -> None:
    await _merge(sim, _pick(sim, "review").id, project)


async def _merge(sim: "Simulation", id: str, project: Project) -> None:
    sim.tell("merge_asked", id)
    await steering.merge(project, id)


async def merge_by_hand(sim: "Simulation", project: Project) -> None:
    if change := sim.witness.lease(_pick(sim, "review", "running").id).on_offer:
        sim.tell("merge_asked", change.branch.removeprefix("actors/"))
        await sim.reviews.merge(change, "By hand")


async def comment(sim: "Simulation", project: Project) -> None:
    remark = Remark(f"c{sim.loop.turns}", "comment", "reviewer", "Please.")
    if sim.config.forge.github:
        sim.reviews.remarks.setdefault(f"actors/{_pick(sim, 'review').id}", []).append(remark)


async def trigger(sim: "Simulation", project: Project) -> None:
    await triggers.trigger(project, "tick")


async def run(sim: "Simulation", project: Project) -> None:
    """`actors run`, which shares the pools and budgets with the engines."""
    async with open_engine(project) as engine:
        started = await engine.standalone.start("implementation", {})
        sim.tell("run_acknowledged", started.id)
        await started.result()


async def resume(sim: "Simulation", project: Project) -> None:
    """`actors run --resume`, whether or not the run's process is gone."""
    alone = [id for id, it in sim.witness.runs.items() if not it.machine.started.order]
    alone = [id for id in alone if sim.witness.copy(CURRENT.get(), id)]
    if not alone:
        return await run(sim, project)
    async with open_engine(project) as engine:
        await (await engine.standalone.resume(sim.chance.choice(alone))).result()


async def scribble(sim: "Simulation", project: Project) -> None:
    """An edit that stays uncommitted for a while, and is then undone."""
    order, edits = _pick(sim, "running", "open"), sim.world.orders.edits
    edits[order.path] = replace(order, digest="scribbled")
    sim.later(sim.chance.uniform(0, 3), lambda: edits.pop(order.path, None))


async def obstruct(sim: "Simulation", project: Project) -> None:
    """An uncommitted change holds up every merge. As it goes, someone may cancel."""
    sim.reviews.deferred = Deferred("There are uncommitted changes in the way.")
    seconds = sim.chance.uniform(0, 3)
    sim.later(seconds, partial(setattr, sim.reviews, "deferred", None))
    if sim.chance.random() < 0.5:
        await asyncio.sleep(seconds + sim.chance.uniform(0, 1))
        await steering.cancel(project, _pick(sim, "review").id)


async def pause(sim: "Simulation", project: Project) -> None:
    await scheduling.pause(project)
    await asyncio.sleep(sim.chance.uniform(0, 2))
    await scheduling.unpause(project)


async def prune(sim: "Simulation", project: Project) -> None:
    """The part of `actors gc` that removes tombstones."""
    corpus = await load(project)
    done = [id for id in corpus.leases.tombstones() if corpus.board.order(id)]
    done = [id for id in done if corpus.board.status(id) == "done"]
    # `gc.keep` is far longer than any claim stays on its way to the store.
    quiet_s = max(it.troubled_until for it in sim.living())
    done = [id for id in done if not quiet_s or quiet_s + RETRY_S < sim.witness.moved_s[id]]
    if logged := [id for id in done if await corpus.leases.is_logged(id)]:
        sim.seen["pruned tombstone"] += len(await corpus.leases.prune(logged))


def chores(sim: "Simulation") -> dict[str, Act]:
    """By order, what an attentive person would do now."""
    found: dict[str, Act] = {}
    for id, lease in sim.witness.leases.items():
        run = sim.witness.runs.get(lease.run)
        if lease.phase == "review" and not (lease.auto_merge or lease.remarks):
            rejects = sim.stormy and sim.chance.random() < 0.25
            rejection = partial(answering.reject, target=id, message="Not so.")
            found[id] = rejection if rejects else partial(_merge, sim, id)
        elif lease.phase == "parked" and sim.stormy and sim.chance.random() < 0.3:
            found[id] = partial(steering.retry, id=id)
        elif lease.phase == "running" and run and (answer := _answer(sim, run.machine)):
            order = sim.world.orders.entries[f"work/{id}.md"]
            # An effect of an order that was edited can't be approved.
            found[id] = (
                answer if order.digest == lease.digest else partial(steering.cancel, target=id)
            )
    return found


def _answer(sim: "Simulation", machine: RunMachine) -> Act | None:
    for step, wait in machine.waits.items():
        which = {"target": machine.started.run, "step": step}
        if wait.reason == "approval" or (wait.reason == "repeat" and sim.chance.random() < 0.5):
            return partial(answering.approve, **which)
        if wait.reason in ("repeat", "uncertain"):
            key = machine.attempts[step].guard.effect.intent.key
            if key in sim.provider:
                return partial(answering.resolve, **which, verdict="done")
            if not _may_yet_land(sim, key):
                return partial(answering.resolve, **which, verdict="not-done")
    return None


def _may_yet_land(sim: "Simulation", key: str) -> bool:
    """A careful person says "not done" only once no sleeper could still send it."""
    unsettled = any(it.troubled_until + sim.ttl_s > sim.loop.now for it in sim.living())
    return unsettled or any(step.job.key == key for step in sim.running)
