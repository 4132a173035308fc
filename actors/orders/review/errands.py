"""The runs that offered work needs: rework, and the checks before it lands."""

from typing import Any

from msgspec.structs import replace

from actors.orders import locks
from actors.orders.desk import Desk
from actors.ports.workspaces import Conflict
from actors.reducers.errors import ActorsError, UnavailableError
from actors.reducers.graph.format import Shell
from actors.reducers.orders import verdicts
from actors.reducers.orders.custody import (
    OrderReactivated,
    OrderRemarked,
    OrderReturned,
    StaleError,
)
from actors.reducers.orders.feedback import Remark, clash
from actors.reducers.orders.lease import Errand, Lease, Tips
from actors.reducers.orders.order import Order
from actors.reducers.orders.review import rounds
from actors.reducers.orders.review.checks import checking
from actors.reducers.orders.review.remarks import cleaned, feedback
from actors.reducers.process import Pinned
from actors.reducers.runs.job import Failed
from actors.reducers.runs.machine import History, RunMachine
from actors.reducers.runs.replay import rebuild

_UNSHARED = "Run the command to see what it prints."


async def reactivate(desk: Desk, lease: Lease, run: str, errand: Errand) -> None:
    if await locks.give_way(desk, lease):
        return
    expiry = desk.services.heartbeat.expiry()
    await desk.make(OrderReactivated(desk.id, lease.revision, desk.me, expiry, run, errand))


async def rework(desk: Desk, run: str) -> None:
    """Begin a round, if the review, looked at again, still asks for one."""
    lease = await desk.read_lease()
    if not (lease.phase == "review" and lease.remarks):
        return
    try:
        await _rework(desk, lease, run)
    except StaleError:
        await desk.read_lease()
    except ActorsError as error:
        desk.services.shepherd.backoff.failed(desk.id)
        sight = desk.services.shepherd.sight(lease)
        if not (isinstance(error, UnavailableError) or (sight and sight.error)):
            await desk.park(lease, f"Its rework can't begin. {error}")


async def _rework(desk: Desk, lease: Lease, run: str) -> None:
    change, remarks = lease.change, lease.remarks
    assert change and desk.process
    if move := rounds.out_of_rounds(lease, desk.process):
        await desk.make(move)
        return
    standing = await desk.services.shepherd.look(lease)
    if standing.state != "open":
        desk.services.shepherd.backoff.failed(desk.id)  # until its actor has dealt with that
        return
    await desk.corpus.refresh()
    start, at = standing.head, Tips(standing.head, "")
    # A check that failed on the merged work may pass on the branch alone.
    if any(remark.kind != "comment" for remark in remarks):
        at, own = Tips(standing.head, desk.corpus.revision), replace(change, head=standing.head)
        combined = await desk.services.project.workspaces.combine(own, at.target, update(desk))
        if isinstance(combined, Conflict):
            return await desk.park(lease, verdicts.conflict(change, combined.paths))
        clashes = [remark for remark in standing.remarks if remark.kind == "conflict"]
        if combined.conflicts:
            found = cleaned(clash(at.head, combined.conflicts), desk.services.project.masks())
            clashes = [replace(found, key=clashes[0].key) if clashes else found]
        start, remarks = combined.commit, (*clashes, *(r for r in remarks if r.kind != "conflict"))
    if not remarks:
        await desk.make(OrderRemarked(desk.id, lease.revision, ()))
        return
    desk.services.shepherd.backoff.clear(desk.id)
    if desk.services.reworks.has_room(lease):  # another engine may have taken it meanwhile
        await reactivate(desk, lease, run, Errand("rework", change, lease.run, at, start, remarks))


def update(desk: Desk) -> str:
    """The message of a commit that merges the target in."""
    return f"{desk.id}: Merge {desk.services.config().orders.branch}"


def run_for(lease: Lease, order: Order, pinned: Pinned) -> tuple[Pinned, dict[str, Any]]:
    """The process of the lease's errand, and the facts that its run starts with."""
    assert lease.errand
    brief = replace(verdicts.brief(order), feedback=feedback(lease.errand.remarks))
    against = lease.errand.at.target or lease.errand.offered.base
    facts = {"base": lease.errand.start, "against": against, "order": brief}
    if lease.errand.kind == "check":
        return checking(pinned.process), facts
    return pinned, facts | ({"input": lease.firing.input} if lease.firing else {})


async def judge_checks(desk: Desk, lease: Lease, run: RunMachine) -> None:
    assert lease.errand and run.ended
    if run.ended.status == "succeeded":
        await desk.make(OrderReturned(desk.id, lease.revision, checked=lease.errand.at))
    elif not ((remark := await _failed_check(desk, run)) and desk.process):
        reason = f"Its checks could not run. {verdicts.why_it_ended(run.ended)}"
        return await desk.park(lease, reason, failed=True)
    elif isinstance(move := rounds.sent_back(lease, [remark], desk.process), OrderRemarked):
        await desk.make(OrderReturned(desk.id, lease.revision, remarks=move.remarks))
    else:
        await desk.make(replace(move, failed=True))
        return  # its worktree stays, for a person to look into
    await desk.tidy(desk.lease)


async def _failed_check(desk: Desk, run: RunMachine) -> Remark | None:
    project, id = desk.services.project, run.started.run
    history: History = {}
    rebuild(await project.log.read(f"run/{id}"), history)
    for step, (node, settled) in history.items():
        if isinstance(settled.result, Failed) and isinstance(node.impl, Shell):
            if settled.result.cause == "unavailable":
                return None  # no rework would help
            # The remark goes on the lease, and no step's log may be published with that.
            tail = (
                _UNSHARED
                if project.shared
                else await project.outputs.tail(id, step, settled.attempt)
            )
            text = f"{tail.rstrip()}\n{settled.result.message}"
            where = f"on the work merged with its target; `actors logs {id}`"
            return cleaned(Remark(id, "check", node.impl.run, text, where), project.masks())
    return None
