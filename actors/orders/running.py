"""An order that this engine holds: from the claim, through its run, to what that run earned."""

from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from actors.orders import gated, locks, minting
from actors.orders.desk import Desk, Services
from actors.orders.messages import RunOver, Start
from actors.orders.review import errands
from actors.ports.gate import NO_TEAM
from actors.ports.workspaces import Committed, Place
from actors.reducers.errors import RefusedError, UndeliverableError, UsageError
from actors.reducers.orders import verdicts
from actors.reducers.orders.custody import (
    OrderCancelling,
    OrderClaimed,
    OrderDelivering,
    OrderParked,
    OrderReturned,
    StaleError,
)
from actors.reducers.orders.lease import Lease, Resume
from actors.reducers.orders.review.rounds import unchanged
from actors.reducers.process import Pinned, WorkspaceMode
from actors.reducers.runs.events import RunAborted, RunCancelled
from actors.reducers.runs.keeping import keep
from actors.reducers.runs.machine import RunMachine, new_run
from actors.reducers.scopes.locking import holds_scope
from actors.runs.actor import CustodyLostError, Ticket
from actors.runs.host import SuspendedError
from actors.runtime.waking import patiently


async def claim(desk: Desk, start: Start) -> None:
    order, services = start.order, desk.services
    try:
        if pinned := services.config().processes.get(order.kind):
            worktree = pinned.process.workspace in (None, "worktree")
            move = OrderClaimed(
                order.id, start.after, desk.me, services.heartbeat.expiry(), start.run,
                order.digest, worktree, order.scope, kind=order.kind,
            )  # fmt: skip
            # Waiting with the slot keeps the dispatcher from claiming the whole backlog.
            await patiently(partial(_begin, desk, await desk.make(move)))
    except StaleError:
        pass
    finally:
        if start.run not in services.runs.tickets:
            services.runs.slots.release(start.run)


async def attend(desk: Desk, lease: Lease, over: RunOver | None) -> None:
    """See that the lease's run is hosted here; or judge it, if it is `over`."""
    assert lease.run
    services, runs = desk.services, desk.services.runs
    if lease.phase == "running" and not over and desk.why_gone:
        await desk.corpus.refresh()
        if desk.why_gone:
            await desk.make(OrderCancelling(desk.id, lease.revision, "a commit"))
            return
    if lease.phase == "running" and lease.errand and await services.shepherd.is_merged(lease):
        await desk.make(OrderCancelling(desk.id, lease.revision, "its merge", merged=True))
        return
    if over and over.run == lease.run:
        if isinstance(over.how, RunMachine):
            return await _judge(desk, lease, over.how)
        if not isinstance(over.how, CustodyLostError | SuspendedError):
            return await desk.park(lease, f"Its run can't go on: {over.how}", failed=True)
    if services.lookout:
        from actors.orders.peers import arrivals, duties

        if runs.suspending and lease.run not in runs.tickets:
            return await duties.release(desk, lease)
        if lease.run not in runs.tickets and (reason := await arrivals.missing_work(desk, lease)):
            return await _give_up(desk, lease, reason)
    if lease.run not in runs.tickets and not runs.suspending:
        if not await services.project.log.last(f"run/{lease.run}"):
            if lease.worktree and not lease.resume:  # if the log was lost, old work is still there
                await services.project.workspaces.discard(Place(desk.id, lease.workspace))
            return await _begin(desk, lease)
        if not services.lookout:  # among peers, the adoption is published before any step starts
            expiry = services.heartbeat.expiry()
            await desk.corpus.leases.renew(desk.id, desk.me, lease.fence, expiry)
        await desk.tidy(lease)
        if desk.lease.revision != lease.revision:
            return  # it has moved on meanwhile, perhaps to another engine's run
        _host(desk, desk.lease, None)
    if lease.phase == "cancelling":
        runs.post(lease.run, RunCancelled(lease.cancelled_by))
    elif services.lookout:
        await duties.deliver_letters(desk, lease)


async def _give_up(desk: Desk, lease: Lease, reason: str) -> None:
    """The run is ended and not just left, so that a person hears of any effect in doubt."""
    assert lease.run
    last = await desk.services.project.log.last(f"run/{lease.run}")
    if last and last.type == "RunEnded":
        return await desk.park(lease, reason, failed=True)
    _host(desk, lease, None)
    desk.services.runs.post(lease.run, RunAborted("workspace", reason))


async def _begin(desk: Desk, lease: Lease) -> None:
    """Start the run of a claim, if the order, read again, is still the one that was claimed."""
    assert lease.run
    if desk.lease.revision != lease.revision:
        return  # this is a second try, and the first had withdrawn the claim before it failed
    if lease.phase == "cancelling":
        return await _stopped(desk, lease)
    if lease.errand:
        return await _begin_errand(desk, lease)
    if reason := await locks.obstacle(desk, lease):
        return await locks.withdraw(desk, lease, reason)
    corpus, fetch = desk.corpus, desk.services.backlog.fetch
    if fetch and desk.services.config().store.url:
        await fetch()  # a fleet's leases tell of another host's commits before its clone has them
    await corpus.refresh()
    if (order := desk.order) and not lease.firing:
        await corpus.check_uncommitted([order.path])
    pinned = desk.services.config().processes.get(order.kind) if order else None
    same = order and order.digest == lease.digest
    if not (order and pinned and same and (lease.firing or corpus.board.fit(desk.id))):
        return await locks.withdraw(desk, lease, "It changed while it was being claimed.")
    facts: dict[str, Any] = {"base": corpus.revision}
    try:
        facts |= await kept_for(desk, lease.resume) if lease.resume else {}
    except (RefusedError, UsageError) as error:
        return await desk.park(lease, str(error), failed=True)
    if lease.resume and desk.services.lookout:
        from actors.orders.peers.duties import drop_stale_workspace

        await drop_stale_workspace(desk, lease, facts["kept"])
    facts |= {"order": verdicts.brief(order)}
    facts |= {"input": lease.firing.input} if lease.firing else {}
    await _start(desk, lease, pinned, pinned.process.workspace or "worktree", facts)


async def _begin_errand(desk: Desk, lease: Lease) -> None:
    order = desk.order
    pinned = desk.services.config().processes.get(order.kind) if order else None
    if not (order and pinned and verdicts.still_wanted(order, lease)):
        note = "Its order or its process has changed. Merge it as it is, or retry it."
        await desk.make(OrderReturned(desk.id, lease.revision, note=note))
        return
    assert lease.errand
    # With no scope it held nothing in review, so a strict lock may have been taken meanwhile.
    unscoped = lease.errand.kind == "rework" and not holds_scope(replace(lease, phase="review"))
    if unscoped and (why := await locks.obstacle(desk, lease)):
        remarks = lease.errand.remarks
        await desk.make(OrderReturned(desk.id, lease.revision, remarks=remarks, gave_way=why))
        return
    pinned, facts = errands.run_for(lease, order, pinned)
    await _start(desk, lease, pinned, "worktree", facts)


async def _start(
    desk: Desk, lease: Lease, pinned: Pinned, workspace: WorkspaceMode, facts: dict[str, Any]
) -> None:
    assert lease.run
    facts |= {"fence": lease.fence, "generation": lease.generation, "round": lease.round}
    project, checks = desk.services.project, lease.errand and lease.errand.kind == "check"
    if desk.services.config().team and not project.gate:
        return await desk.park(lease, "[team] is new. Restart `actors up`, then retry the order.")
    if lease.errand and lease.errand.offered.admitted and not project.gate:
        return await desk.park(lease, NO_TEAM)
    if project.gate and desk.order and not (lease.firing or checks):
        family = desk.corpus.board.family(desk.order)
        if refusal := await project.gate.admit(desk.order, pinned.process, *family):
            return await desk.park(lease, refusal)
        facts["admitted"] = True
    await desk.tidy(lease)
    try:
        run = new_run(lease.run, pinned, desk.me, workspace, **facts)
    except UsageError as error:  # the process no longer takes that input
        return await desk.park(lease, str(error), failed=True)
    _host(desk, lease, run)


async def kept_for(desk: Desk, resume: Resume) -> dict[str, Any]:
    """What a run takes over from an earlier one. Refuses if the process no longer allows it."""
    records = await desk.services.project.log.read(f"run/{resume.run}")
    pinned = desk.services.config().processes.get(desk.order.kind) if desk.order else None
    if not (records and pinned):
        raise RefusedError(f"{desk.id} has no results to keep. Retry it without --from.")
    old, kept = keep(records, pinned, pinned.process.workspace or "worktree", resume.step)
    if old.admitted and not desk.services.project.gate:
        raise RefusedError(NO_TEAM)
    if desk.services.lookout:
        from actors.orders.peers.arrivals import missing_results

        if reason := await missing_results(desk, records, kept.results):
            raise RefusedError(reason)
    return {"kept": kept, "base": old.base, "against": old.against}


class _TellOrder(Struct, frozen=True):
    """That its run is over. A closure would be several times the size, for each run that waits."""

    services: Services
    order: str
    run: str

    def __call__(self, how: RunMachine | Exception) -> None:
        self.services.post(self.order, RunOver(self.run, how))


def _host(desk: Desk, lease: Lease, new: RunMachine | None) -> None:
    assert lease.run
    heartbeat, place = desk.services.heartbeat, Place(desk.id, lease.workspace)
    heartbeat.keep(lease)
    on_over = _TellOrder(desk.services, desk.id, lease.run)
    ticket = Ticket(lease.run, place, on_over, lease.fence, heartbeat, new)
    if desk.services.lookout:
        from actors.orders.peers.publisher import LeasePublisher

        ticket.publisher = LeasePublisher(desk.services, lease)
    desk.services.runs.host(ticket)


async def _judge(desk: Desk, lease: Lease, run: RunMachine) -> None:
    ended, started = run.ended, run.started
    assert ended
    if lease.phase == "cancelling":
        return await _stopped(desk, lease)
    if lease.errand and lease.errand.kind == "check":
        return await errands.judge_checks(desk, lease, run)
    if ended.status != "succeeded":
        return await desk.park(lease, verdicts.why_it_ended(ended), failed=True)
    if started.admitted and not desk.services.project.gate:
        return await desk.park(lease, NO_TEAM)
    try:
        lease = await minting.plan(desk, lease, run)
    except UsageError as error:
        return await desk.park(lease, minting.refusal(error), failed=True)
    committed = None
    if ended.snapshot and started.base and started.order:
        place, message = Place(desk.id, lease.workspace), f"{desk.id}: {started.order.title}"
        message += f" (rework {lease.round})" if lease.errand else ""
        own_files = sorted({started.order.path, (desk.order or started.order).path} - {""})
        reports = [path for step in run.process.document.steps() for path in step.junit]
        try:
            committed = await desk.services.project.workspaces.commit(
                place, started.base, ended.snapshot, message, own_files + reports
            )
        except UndeliverableError as error:
            return await desk.park(lease, str(error), failed=True)
    if committed and started.admitted:
        change = replace(committed.change, admitted=started.run)
        if refusal := await gated.objection(desk.services.project, change, change.head):
            return await desk.park(lease, refusal, failed=True)
        committed = replace(committed, change=change)
    if committed:
        await _hand_off(
            desk, lease, committed, len(ended.findings), auto=run.process.merge == "auto"
        )
    elif lease.errand:
        note = unchanged("Its rework", run.said)
        await desk.tidy(await desk.make(OrderReturned(desk.id, lease.revision, note=note)))
    elif ended.findings and not lease.children:  # no review would bring them before a person
        reason, count = verdicts.qualified(ended, lease), len(ended.findings)
        await desk.make(OrderParked(desk.id, lease.revision, reason, lease.digest, False, count))
    elif run.process.no_change == "park" and not lease.children:
        await desk.park(lease, unchanged("Its run succeeded but", run.said))
    else:
        await desk.decide_done(lease, merged=False)


async def _hand_off(
    desk: Desk, lease: Lease, committed: Committed, findings: int, *, auto: bool
) -> None:
    """Rework adds to what is on offer, so what was said of that still holds."""
    change, paths = committed.change, committed.paths
    if errand := lease.errand:
        base = errand.at.target or errand.offered.base
        change = replace(errand.offered, base=base, head=change.head, admitted=change.admitted)
    trespassing = locks.trespassing(desk, lease, paths)
    guarded = verdicts.guarded(paths, desk.services.config(), trespassing)
    guarded = verdicts.joined(lease.guarded, guarded)
    outside = verdicts.joined(lease.outside_scope, verdicts.outside_scope(paths, lease))
    facts = (change, auto, guarded, outside)
    await desk.make(OrderDelivering(desk.id, lease.revision, *facts, open_findings=findings))


async def _stopped(desk: Desk, lease: Lease) -> None:
    if lease.merged:
        await desk.decide_done(lease, merged=True)
    else:
        await desk.park(lease, verdicts.cancelled(lease.cancelled_by))
