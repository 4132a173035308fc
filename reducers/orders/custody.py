"""The moves of a lease. Each is proposed against one revision, and at most one wins.

Takeover and cancellation are moves too, so a holder that missed either finds its next move
stale. That is the fence check.
"""

from collections.abc import Container
from typing import Literal, assert_never

from msgspec.structs import replace

from actors.reducers.errors import RefusedError
from actors.reducers.orders.feedback import Remark
from actors.reducers.orders.lease import HELD, Change, Errand, Lease, Phase, Resume, Tips
from actors.reducers.orders.order import NewOrder, Scope
from actors.reducers.records import Event
from actors.reducers.scopes.locking import holds_lock, holds_scope
from actors.reducers.triggers.firing import Firing, Schedule


class StaleError(RefusedError):
    """The lease has moved on since it was read."""


class Move(Event, frozen=True):
    order: str
    after: int  # the revision it was decided on


class OrderClaimed(Move, frozen=True):
    holder: str
    expires_ms: int
    run: str
    digest: str
    worktree: bool
    scope: Scope | None = None
    firing: Firing | None = None
    kind: str = ""


class OrderTakenOver(Move, frozen=True):
    """Records the orphaning, and who continues the run."""

    previous: str | None
    cause: Literal["dead", "expired"]
    at_ms: int
    holder: str
    expires_ms: int


class OrderCancelling(Move, frozen=True):
    by: str
    merged: bool = False  # its errand is stopped because the offered work has landed


class OrderPlanned(Move, frozen=True):
    children: tuple[NewOrder, ...]


class OrderSplit(Move, frozen=True):
    """Its children are in the corpus. It closes with the last of them, and does not run again."""

    children: tuple[str, ...]


class OrderDelivering(Move, frozen=True):
    change: Change
    auto_merge: bool
    guarded: tuple[str, ...] = ()  # changed files that only a person may merge
    outside_scope: tuple[str, ...] = ()
    shared: bool = False
    open_findings: int = 0


class OrderPushed(Move, frozen=True):
    """The receipt of the push."""

    head: str


class OrderInReview(Move, frozen=True):
    """The receipt of the pull request, or of the local branch."""

    branch: str
    url: str = ""


class OrderRemarked(Move, frozen=True):
    """These are all the remarks for its next round."""

    remarks: tuple[Remark, ...]


class OrderReactivated(Move, frozen=True):
    holder: str
    expires_ms: int
    run: str
    errand: Errand


class OrderReturned(Move, frozen=True):
    """Its errand made no new work: its checks passed, or failed, or it needs a person."""

    checked: Tips | None = None
    remarks: tuple[Remark, ...] = ()
    note: str = ""
    gave_way: str = ""  # why its rework never began, and so has spent no round


class OrderClosing(Move, frozen=True):
    """The verdict. A generation gets one."""

    holder: str
    expires_ms: int
    merged: bool
    digest: str | None = None  # of a later definition, which a person says that it meets


class OrderDeferred(Move, frozen=True):
    reason: str
    needs_person: bool
    queued: bool = False
    proposed: bool = False


class OrderClosed(Move, frozen=True):
    closure: str


class OrderParked(Move, frozen=True):
    reason: str
    digest: str
    failed: bool = False
    open_findings: int = 0  # if it is parked for those


class OrderReleased(Move, frozen=True):
    reason: str
    resume: Resume | None = None
    keeps_lock: bool = False


AnyMove = (
    OrderClaimed
    | OrderTakenOver
    | OrderCancelling
    | OrderPlanned
    | OrderSplit
    | OrderDelivering
    | OrderPushed
    | OrderInReview
    | OrderRemarked
    | OrderReactivated
    | OrderReturned
    | OrderClosing
    | OrderDeferred
    | OrderClosed
    | OrderParked
    | OrderReleased
)

_ALLOWED_FROM: dict[type[Move], tuple[Phase, ...]] = {
    OrderClaimed: ("open", "parked", "closed"),
    OrderTakenOver: HELD,
    OrderCancelling: ("running",),
    OrderPlanned: ("running",),
    OrderSplit: ("closing",),
    OrderDelivering: ("running", "delivering"),
    OrderPushed: ("delivering",),
    OrderInReview: ("delivering",),
    OrderRemarked: ("review", "parked"),
    OrderReactivated: ("review",),
    OrderReturned: ("running",),
    OrderClosing: ("running", "review", "parked"),
    OrderDeferred: ("delivering", "review", "closing"),
    OrderClosed: ("closing",),
    OrderParked: ("open", *HELD, "delivering", "review", "parked", "closing"),
    OrderReleased: ("open", "running", "review", "parked", "closing", "closed"),
}
MOVE_TYPES = tuple(move.__name__ for move in _ALLOWED_FROM)


def decide(lease: Lease, move: AnyMove) -> AnyMove:
    """Return the move if it may be made, and refuse it otherwise."""
    if lease.opaque:
        raise RefusedError(f"{lease.order}: {lease.note}")
    still_held = (
        isinstance(move, OrderTakenOver)
        and move.cause == "expired"
        and move.at_ms < lease.expires_ms
    )
    if move.after != lease.revision or still_held:
        raise StaleError(f"{lease.order} is now {lease.phase}: someone else got there first.")
    # Earlier work can be merged while its rework is being stopped, or delivered.
    overtaken = lease.errand and isinstance(move, OrderClosing) and move.merged
    extended = lease.phase == "closing" and isinstance(move, OrderClosing) and move.digest
    if lease.phase not in _ALLOWED_FROM[type(move)] and not (overtaken or extended):
        raise RefusedError(f"{lease.order} is {lease.phase}, which does not allow that.")
    return move


def evolve(lease: Lease, move: AnyMove) -> Lease:
    lease = replace(lease, revision=lease.revision + 1, note="", needs_person=False, queued=False)
    fence = lease.fence + 1
    match move:
        case OrderClaimed():
            resume = lease.resume if lease.phase == "open" and move.digest == lease.digest else None
            return Lease(
                lease.order,
                revision=lease.revision,
                generation=lease.generation + 1,
                fence=fence,
                phase="running",
                holder=move.holder,
                expires_ms=move.expires_ms,
                run=move.run,
                digest=move.digest,
                kind=move.kind,
                redone=bool(lease.change),
                scope=move.scope,
                locked=holds_lock(lease) and move.scope == lease.scope,
                worktree=move.worktree,
                workspace=lease.workspace if resume else fence,
                replaceable=lease.replaceable,
                resume=resume,
                firing=move.firing,
                schedule=lease.schedule,
            )
        case OrderTakenOver():
            # The steps of a holder that is only asleep may still be writing to its worktree.
            shared = move.cause == "expired" and lease.worktree
            return replace(
                lease,
                fence=fence,
                holder=move.holder,
                expires_ms=move.expires_ms,
                workspace=fence if shared else lease.workspace,
            )
        case OrderCancelling():
            return replace(lease, phase="cancelling", cancelled_by=move.by, merged=move.merged)
        case OrderPlanned():
            return replace(lease, children=move.children)
        case OrderSplit():
            # A parent holds no scope, or its children would wait for it for ever.
            return Lease(
                lease.order,
                revision=lease.revision,
                generation=lease.generation,
                fence=lease.fence,
                phase="parked",
                run=lease.run,
                digest=lease.digest,
                kind=lease.kind,
                split=True,
                note="The children that it minted have been removed.",
            )
        case OrderDelivering():
            return replace(
                lease,
                phase="delivering",
                change=move.change,
                pushed=False,
                shared=lease.shared or move.shared,
                checked=None,
                auto_merge=move.auto_merge and not (move.guarded or move.open_findings),
                open_findings=move.open_findings,
                guarded=move.guarded,
                outside_scope=move.outside_scope,
            )
        case OrderPushed():
            replaceable = "" if lease.shared else move.head
            return replace(lease, pushed=True, replaceable=replaceable, errand=None)
        case OrderInReview():
            return replace(lease, phase="review", holder=None, url=move.url, errand=None)
        case OrderRemarked():
            remarked = _remarked(lease, move.remarks)
            taken_back = holds_scope(remarked) and not holds_scope(lease)
            return replace(remarked, rescoped=lease.rescoped or taken_back)
        case OrderReactivated():
            errand = move.errand
            return replace(
                lease,
                fence=fence,
                phase="running",
                holder=move.holder,
                expires_ms=move.expires_ms,
                run=move.run,
                workspace=fence,
                resume=None,
                rescoped=False,
                errand=errand,
                round=lease.round + (errand.kind == "rework"),
                remarks=(),
                heard=(*lease.heard, *(remark.key for remark in errand.remarks)),
                shared=lease.shared or errand.at.head != errand.offered.head,
            )
        case OrderReturned():
            if move.gave_way and lease.errand:
                lease = replace(lease, round=lease.round - 1, run=lease.errand.made_by)
            lease = replace(_remarked(_without_errand(lease), move.remarks), checked=move.checked)
            if move.note:
                return replace(lease, note=move.note, needs_person=True, auto_merge=False)
            return lease
        case OrderClosing():
            return replace(
                _without_errand(lease),
                phase="closing",
                holder=move.holder,
                expires_ms=move.expires_ms,
                merged=move.merged,
                digest=move.digest or lease.digest,
                mergers=(),
            )
        case OrderDeferred():
            lease = replace(lease, proposed=lease.proposed or move.proposed)
            return replace(
                lease, note=move.reason, needs_person=move.needs_person, queued=move.queued
            )
        case OrderClosed():
            return replace(lease, phase="closed", holder=None, closure=move.closure)
        case OrderParked():
            # A change stays on offer, so that merging it by hand still closes the order; but not
            # one that was made for another definition, or that has had its verdict.
            sent = lease.phase == "delivering" and lease.pushed
            offered = lease.change if sent else lease.on_offer
            return replace(
                _without_errand(lease),
                phase="parked",
                holder=None,
                note=move.reason,
                open_findings=move.open_findings or lease.open_findings,
                digest=move.digest,
                change=offered if move.digest == lease.digest else None,
            )
        case OrderReleased():
            if (lease.phase, lease.generation) == ("running", 1):  # its only run never began
                lease = replace(lease, kind="")
            # A scope left here would be held again if the order were cancelled, and so parked.
            scope = lease.scope if move.keeps_lock else None
            lease = replace(lease, scope=scope, locked=move.keeps_lock, remarks=(), open_findings=0)
            return replace(lease, phase="open", holder=None, note=move.reason, resume=move.resume)
        case _:
            assert_never(move)


def _remarked(lease: Lease, remarks: tuple[Remark, ...]) -> Lease:
    note = "it waits to be reworked" if remarks else ""
    return replace(lease, phase="review", holder=None, remarks=remarks, note=note)


def _without_errand(lease: Lease) -> Lease:
    """After checks, the order's run is again the one that did its work."""
    if not (errand := lease.errand):
        return lease
    run = errand.made_by if errand.kind == "check" else lease.run
    return replace(lease, errand=None, change=errand.offered, run=run)


def renewed(lease: Lease, holder: str, fence: int, expires_ms: int) -> Lease:
    """A renewal is no move: it changes no revision and is not logged."""
    if lease.phase not in HELD or (lease.holder, lease.fence) != (holder, fence):
        raise StaleError(f"{lease.order} is no longer held under fence {fence}.")
    return replace(lease, expires_ms=expires_ms)


def rescheduled(lease: Lease, old: Schedule | None, new: Schedule) -> Lease:
    """Nor is this a move, so a tick never makes the holder's next one stale."""
    if lease.opaque or lease.schedule != old:
        raise StaleError(f"Another engine has moved the schedule of {lease.order}.")
    return replace(lease, schedule=new)


def signed(lease: Lease, engine: str, after: int) -> Lease:
    """Nor is a try at merging, since one that is held up is repeated all night."""
    if lease.revision != after:
        raise StaleError(f"{lease.order} has moved on since its merge was decided.")
    return replace(lease, mergers=tuple(sorted({*lease.mergers, engine})))


def signed_off(lease: Lease, engines: Container[str]) -> Lease:
    return replace(lease, mergers=tuple(it for it in lease.mergers if it not in engines))


def orphaning(lease: Lease, holder_alive: bool, now_ms: int) -> Literal["dead", "expired"] | None:
    """Why another engine may step in for the holder, if it may."""
    if not holder_alive:
        return "dead"
    return "expired" if now_ms >= lease.expires_ms else None
