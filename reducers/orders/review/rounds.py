"""What a review means for its order: rework, a wait, or a person."""

from collections.abc import Sequence

from msgspec import Struct

from actors.reducers.errors import RefusedError, UsageError
from actors.reducers.graph.format import Agent, Binding
from actors.reducers.masking import Masks
from actors.reducers.orders import verdicts
from actors.reducers.orders.custody import OrderDeferred, OrderParked, OrderRemarked
from actors.reducers.orders.feedback import Remark, Standing
from actors.reducers.orders.lease import Change, Lease
from actors.reducers.orders.order import Order
from actors.reducers.orders.review.remarks import LONGEST_REMARK, batch, cleaned, one_line, summary
from actors.reducers.orders.scheduling.filters import as_argument
from actors.reducers.process import Process

AWAITS_CHECKS = "it waits for the checks of its pull request"
_SLOW_CHECKS = "The checks of its pull request have not finished. It merges when they pass."
_UNREADABLE = "Its review can't be read. "
_FAULTY = "Its review shows "
_CLOSED = "Its pull request was closed. Reopen and merge it, or retry the order."
_FEEDBACK = Binding("order.feedback")


class Sight(Struct, frozen=True):
    """The last look at a review. `overdue` says that its checks have had time enough."""

    change: Change
    standing: Standing | None
    overdue: bool = False
    error: str = ""  # why there is no standing


def takes_feedback(process: Process) -> bool:
    """Whether a step would read the remarks. Any other process would only repeat itself."""
    return any(
        isinstance(step.impl, Agent) or _FEEDBACK in getattr(step.impl, "env", {}).values()
        for step in process.document.steps()
    )


def heard(
    lease: Lease, sight: Sight, process: Process
) -> OrderParked | OrderRemarked | OrderDeferred | None:
    """The move that a look calls for, on a lease in review."""
    if not (standing := sight.standing):
        return _waiting(lease, _UNREADABLE + sight.error, needs_person=True)
    if standing.state == "closed":
        return parked(lease, _CLOSED)
    known = {*lease.heard, *(remark.key for remark in lease.remarks)}
    fresh = [remark for remark in standing.remarks if remark.key not in known]
    if not (lease.auto_merge or lease.remarks or takes_feedback(process)):
        if faults := [remark for remark in standing.remarks if remark.kind != "comment"]:
            return _waiting(lease, _left_to_a_person(lease, faults), needs_person=True)
        fresh = []
    if lease.remarks and not takes_feedback(process):
        return None  # a person has sent it back
    if fresh and (standing.settled or sight.overdue):
        move = sent_back(lease, fresh, process)
        return None if isinstance(move, OrderRemarked) and move.remarks == lease.remarks else move
    if lease.remarks:
        return None
    if not standing.settled and (fresh or lease.auto_merge):
        slow = sight.overdue
        return _waiting(lease, _SLOW_CHECKS if slow else AWAITS_CHECKS, needs_person=slow)
    if lease.auto_merge and (unmet := [it for it in standing.remarks if it.kind != "comment"]):
        return parked(lease, f"Rework did not clear {summary(unmet)}.")
    if lease.note in (AWAITS_CHECKS, _SLOW_CHECKS) or lease.note.startswith((_UNREADABLE, _FAULTY)):
        return OrderDeferred(lease.order, lease.revision, "", needs_person=False)
    return None


def is_clear(sight: Sight) -> bool:
    """Whether nothing is left to wait for, once it has been `heard`."""
    return sight.standing is not None and sight.standing.settled


def sent_back(
    lease: Lease, remarks: Sequence[Remark], process: Process
) -> OrderParked | OrderRemarked:
    assert lease.change
    if takes_feedback(process):
        return OrderRemarked(lease.order, lease.revision, batch([*lease.remarks, *remarks]))
    if clashes := [remark for remark in remarks if remark.kind == "conflict"]:
        return parked(lease, verdicts.conflict(lease.change, clashes[0].text.splitlines()))
    fix = f"Fix it on {lease.change.branch} and merge that, or retry the order."
    return parked(lease, f"Its process has no agent to act on {summary(remarks)}. {fix}")


def out_of_rounds(lease: Lease, process: Process) -> OrderParked | None:
    if lease.round < process.max_rounds:
        return None
    return parked(
        lease,
        f"It has had the {process.max_rounds} round{'s' * (process.max_rounds != 1)} of rework "
        f"that max_rounds allows, and there is still {summary(lease.remarks)}. "
        "Its work stays on offer: finish and merge it, or retry the order.",
    )


def reject(lease: Lease, order: Order | None, comment: Remark, masks: Masks) -> OrderRemarked:
    """A person's word sends any process back to work, since a script can read it too."""
    verdicts.mergeable(lease)
    verdicts.require_not_merging(lease, order)
    if len(comment.text) > LONGEST_REMARK:
        raise UsageError(f"The message is over {LONGEST_REMARK} characters. Shorten it.")
    if not verdicts.still_wanted(order, lease):
        raise RefusedError(
            f"{lease.order} has changed since its run began, so that work can't be reworked. "
            f"`actors retry {as_argument(lease.order)}` starts over."
        )
    remarks = (*lease.remarks, cleaned(comment, masks))
    if batch(remarks) != remarks:
        raise RefusedError(f"{lease.order} has a full round of remarks. Add yours after that.")
    return OrderRemarked(lease.order, lease.revision, remarks)


def unchanged(what: str, said: str) -> str:
    """The note for a run that changed nothing, with its agent's last word."""
    return f"{what} changed nothing." + (f" The agent said: {one_line(said, 1000)}" * bool(said))


def parked(lease: Lease, reason: str) -> OrderParked:
    return OrderParked(lease.order, lease.revision, reason, lease.digest)


def _left_to_a_person(lease: Lease, faults: Sequence[Remark]) -> str:
    return (
        f"{_FAULTY}{summary(faults)}. Fix that on its branch, or retry the order. "
        f"If you have taken its work in, `actors merge --already {as_argument(lease.order)}`."
    )


def _waiting(lease: Lease, reason: str, *, needs_person: bool) -> OrderDeferred | None:
    if lease.note == reason:
        return None
    return OrderDeferred(lease.order, lease.revision, reason, needs_person, queued=not needs_person)
