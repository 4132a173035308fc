"""Once faults stop, everything finishes or says what it waits for."""

import math
from typing import TYPE_CHECKING

from actors.operations.looking.backlog import ls
from actors.operations.looking.status import status
from actors.reducers.orders.custody import OrderParked
from actors.reducers.orders.lease import IN_FLIGHT, Lease
from actors.reducers.runs.asking import ANSWERS
from conformance.simulation.invariants.base import Invariant
from conformance.simulation.ports import PASSING, RETRY_S, Program

if TYPE_CHECKING:
    from conformance.simulation.simulation import Simulation


class Patience(Invariant):
    """A fault that passes by itself fails no run and parks no order."""

    name = "patience"

    def lease_moved(self, by, old, new, move):
        if isinstance(move, OrderParked):
            self.require(PASSING not in move.reason, f"{move.order} is parked: {move.reason}")

    def logged(self, by, record):
        if record.type in ("AttemptEnded", "RunAborted"):
            self.require(PASSING.encode() not in record.data, f"{record.stream}: {record.data}")


async def unrest(sim: "Simulation") -> str | None:
    """What has yet to come to rest, if anything."""
    now = sim.loop.now
    troubles = [it.troubled_until + RETRY_S * sim.several for it in sim.living()]
    if max([sim.disk_full_until + RETRY_S, *troubles]) > now:
        return "A fault has not ended."
    if any(now < site.down_until < math.inf for site in sim.sites):
        return "A machine is yet to come back."
    if sim.world.orders.edits:
        return "An edit is uncommitted."
    for step in sim.running:
        if not step.owner.startswith("ops/"):
            return f"{step} still runs."
    for lease in sim.witness.leases.values():
        if why := _moving(sim, lease):
            return f"{lease.order} {why}: {lease}"
    return await _unexplained(sim)


def _moving(sim: "Simulation", lease: Lease) -> str | None:
    run = sim.witness.runs.get(lease.run)
    if lease.firing:  # a trigger goes on firing, so it is enough that no firing is left over
        old = lease.phase in IN_FLIGHT and not (run and run.began_s > sim.scenario.storm_s)
        return "is left over" if old else None
    if sim.witness.moved_s[lease.order] + 0.3 > sim.loop.now:
        return "has only just moved"
    if lease.order in sim.witness.unlogged and not sim.witness.unlogged[lease.order].gone:
        return "has a move that its maker has yet to log"
    if lease.phase == "running" and run and not run.machine.ended:
        waits, attempts = run.machine.waits, run.machine.attempts
        reasons = {wait.reason for wait in waits.values()} - {"workspace"}
        if not (reasons and reasons <= ANSWERS.keys() and len(waits) == len(attempts)):
            return "has a run that asks nothing of anyone"
        if sim.scenario.attentive and reasons != {"budget"}:
            return "asks a question that can't be answered"
        return None if sim.lives(lease.holder) else "has no live holder"
    if lease.phase in IN_FLIGHT and not lease.needs_person:
        return f"stays {lease.phase}"
    if lease.on_offer in sim.reviews._merged:
        return "is merged, and not closed"
    return None


async def _unexplained(sim: "Simulation") -> str | None:
    """Ask as a person would, with `status` and `ls`."""
    before = dict(sim.witness.moved_s)
    project = Program(sim, "status", sim.sites[0]).project
    report, rows = await status(project), await ls(project)
    needs = {need.id for need in report.needs_you}
    waiting = any(row.status == "waiting" for row in rows)
    capped = waiting and "max_running" in sim.scenario.toml
    for row in rows:
        lease = sim.witness.lease(row.id)
        held = report.paused or capped or "budget" in needs
        if row.status == "review" and lease.remarks:
            told = held or row.id in needs or row.reason != lease.note
        elif row.status == "review":
            stalls = lease.auto_merge and not lease.needs_person
            told = row.id in needs and not (stalls and _is_wanted(sim, lease))
        elif row.status == "ready":
            told = capped
        else:
            told = row.status in ("done", "cancelled") or (row.status != "running" and row.reason)
        if not told:
            return f"{row.id} is {row.status} ({row.reason}), and nothing says why: {lease}"
    moved = {id for id, at in sim.witness.moved_s.items() if at != before.get(id)}
    if any(not id.startswith("ops/") for id in moved):
        return "Orders keep moving."
    for row in rows:
        sim.seen[f"at rest: {row.status}"] += 1
    return None


def _is_wanted(sim: "Simulation", lease: Lease) -> bool:
    return sim.world.orders.entries[f"work/{lease.order}.md"].digest == lease.digest
