"""Landing offered work: on a person's word, or by itself once its checks pass."""

from contextlib import suppress

from msgspec.structs import replace

from actors.orders import gated
from actors.orders.desk import Desk
from actors.orders.messages import Nudge
from actors.orders.review import errands, recall
from actors.orders.review.queues import AWAITS_TURN
from actors.orders.system.writer import Landed
from actors.ports.corpus import Deferred, Moved, Written
from actors.ports.workspaces import Conflict
from actors.reducers.errors import ActorsError, UnavailableError
from actors.reducers.evidence.findings import counted
from actors.reducers.orders import verdicts
from actors.reducers.orders.custody import OrderDeferred, StaleError
from actors.reducers.orders.feedback import clash
from actors.reducers.orders.lease import Errand, Lease, Tips
from actors.reducers.orders.review import checks, rounds
from actors.reducers.orders.review.remarks import cleaned
from actors.reducers.process import Process

_TRIES = 5


async def merge(desk: Desk, lease: Lease, at: Tips | None = None) -> Landed:
    assert lease.change
    if lease.change.admitted:  # what lands is the very commit that the kernel has judged
        if not at:
            await desk.corpus.refresh()
            at = Tips((await desk.services.shepherd.look(lease)).head, desk.corpus.revision)
        if refusal := await gated.objection(
            desk.services.project, lease.change, at.head, merging=True
        ):
            return Deferred(refusal)
    title = desk.order.title if desk.order else ""
    message = f"Merge {desk.id}: {title}"
    if lease.open_findings:
        message += f"\n\nIt is merged with {counted(lease.open_findings)}, which {lease.run} lists."
    result = await desk.services.writer.merge(lease.change, message, at)
    if isinstance(result, Written):
        desk.services.shepherd.backoff.clear(desk.id)
        with suppress(StaleError):  # another engine saw it merged first
            await desk.decide_done(lease, merged=True)
    return result


async def merge_itself(desk: Desk, lease: Lease, process: Process) -> None:
    services = desk.services
    shepherd, landings = services.shepherd, services.landings
    guarded = bool(process.checks or (lease.change and lease.change.admitted)) or shepherd.on_forge
    if not shepherd.backoff.due(desk.id) or (guarded and not services.may_run(desk.id)):
        return
    if shepherd.on_forge and not shepherd.sight(lease):
        return await _queue(desk, lease, rounds.AWAITS_CHECKS)
    if not landings.admits(desk.id):
        return await _queue(desk, lease, AWAITS_TURN)
    if guarded:
        with landings.turn(desk.id):
            await _answer(desk, await _land_if_sound(desk, lease, process), process)
    else:
        await _answer(desk, await merge(desk, await recall.sign(desk, lease)), process)
    if (first := landings.first()) and first.order != desk.id:
        services.post(first.order, Nudge())


async def _land_if_sound(desk: Desk, lease: Lease, process: Process) -> Landed | None:
    """None if something else has to happen first."""
    try:
        for _ in range(_TRIES):
            if not isinstance(result := await _try(desk, lease, process), Moved):
                return result
            if (lease := desk.lease).phase != "review":
                return None  # another engine has moved it on
    except StaleError:
        raise
    except ActorsError as error:
        return Deferred(str(error), brief=isinstance(error, UnavailableError))
    return Deferred("Its branch or the target keeps moving.", brief=True)


async def _try(desk: Desk, lease: Lease, process: Process) -> Landed | None:
    services, change = desk.services, lease.change
    assert change
    standing = await services.shepherd.look(lease)
    sight = services.shepherd.sight(lease)
    if standing.state == "merged" or not sight or rounds.heard(lease, sight, process):
        services.post(desk.id, Nudge())
        return None
    if not standing.settled:
        return None
    await desk.corpus.refresh()
    if not verdicts.merges_itself(lease, desk.order):  # the commit that moved it was to its order
        services.post(desk.id, Nudge())
        return None
    at = Tips(standing.head, desk.corpus.revision)
    if not process.checks or await _passed(desk, lease.checked, at):
        return await merge(desk, await recall.sign(desk, lease), at)
    own = replace(change, head=at.head)
    combined = await services.project.workspaces.combine(own, at.target, errands.update(desk))
    if isinstance(combined, Conflict):
        return combined
    if combined.conflicts:
        return Conflict(combined.conflicts)
    if not services.runs.suspending:
        errand = Errand("check", change, lease.run, at, combined.commit)
        await errands.reactivate(desk, lease, services.project.ids.mint("R", 10), errand)
    return None


async def _passed(desk: Desk, then: Tips | None, now: Tips) -> bool:
    if not then or then.head != now.head:
        return False
    paths = await desk.services.project.workspaces.changed(then.target, now.target)
    return checks.only_orders(paths, desk.services.config())


async def _answer(desk: Desk, result: Landed | None, process: Process) -> None:
    lease = desk.lease
    if isinstance(result, Deferred):
        await desk.defer(lease, result)
    elif isinstance(result, Conflict) and lease.change:
        remark = cleaned(clash(lease.change.head, result.paths), desk.services.project.masks())
        if remark.key in lease.heard:
            return await desk.park(lease, verdicts.conflict(lease.change, result.paths))
        await desk.make(rounds.sent_back(lease, [remark], process))


async def _queue(desk: Desk, lease: Lease, reason: str) -> None:
    if lease.note != reason:
        await desk.make(OrderDeferred(desk.id, lease.revision, reason, False, queued=True))
