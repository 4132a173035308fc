"""What a run's end, or a person's command, means for an order."""

from collections.abc import Iterable, Sequence
from itertools import islice

from actors.reducers.config import Config
from actors.reducers.errors import RefusedError, some
from actors.reducers.evidence.findings import counted
from actors.reducers.orders.custody import OrderCancelling, OrderParked, OrderReleased
from actors.reducers.orders.lease import Change, Lease, Resume
from actors.reducers.orders.order import Order
from actors.reducers.orders.scheduling.filters import as_argument
from actors.reducers.runs.events import RunEnded
from actors.reducers.runs.job import Brief
from actors.reducers.scopes.locking import holds_lock
from actors.reducers.scopes.patterns import matches

_MOST_PATHS = 10


def brief(order: Order) -> Brief:
    scope = order.scope.patterns if order.scope else ()
    return Brief(
        order.id,
        order.title,
        order.kind,
        order.path,
        order.body,
        order.labels,
        scope,
        requires=order.requires,
    )


def still_wanted(order: Order | None, lease: Lease) -> bool:
    return order is not None and order.standing == "ready" and order.digest == lease.digest


def merges_itself(lease: Lease, order: Order | None) -> bool:
    unopposed = lease.phase == "review" and lease.auto_merge and not lease.remarks
    return unopposed and still_wanted(order, lease)


def configuring(paths: Iterable[str], config: Config) -> list[str]:
    files = {file.casefold() for file in config.files}
    return [path for path in paths if path.casefold() in files]


def guarded(
    paths: Sequence[str], config: Config, trespassing: Iterable[str] = ()
) -> tuple[str, ...]:
    """The changed files that only a person may merge.

    First come those that steer the engine: a run must not be able to approve itself.
    """
    folder = f"{config.orders.dir}/".casefold()
    found = configuring(paths, config) + [p for p in paths if p.casefold().startswith(folder)]
    if policy := [p for it in config.orders.limits.values() if it.merge for p in it.patterns]:
        # On some file systems, another case is the same folder.
        folded = [pattern.casefold() for pattern in policy]
        found += (p for p in paths if matches(policy, p) or matches(folded, p.casefold()))
    return joined(found, trespassing)


def joined(earlier: Iterable[str], later: Iterable[str]) -> tuple[str, ...]:
    return tuple(islice(dict.fromkeys([*earlier, *later]), _MOST_PATHS))


def outside_scope(paths: Iterable[str], lease: Lease) -> tuple[str, ...]:
    if not (lease.scope and (patterns := lease.scope.patterns)):
        return ()
    return tuple(islice((path for path in paths if not matches(patterns, path)), _MOST_PATHS))


def why_it_ended(ended: RunEnded) -> str:
    if not ended.errors:
        return f"Its run was {ended.status}."
    first = ended.errors[0]
    more = f" ({len(ended.errors) - 1} more errors)" if len(ended.errors) > 1 else ""
    where = f"{first.occurrence}: " if first.occurrence else ""
    return f"{where}{first.message}{more}"


def qualified(ended: RunEnded, lease: Lease) -> str:
    count, first = counted(len(ended.findings)), str(ended.findings[0])[:300].rstrip(".")
    fix = "" if lease.firing else " Mark it done to accept that, or retry it."
    return f"Its run finished with {count}: {first}.{fix}"


def conflict(change: Change, paths: Sequence[str]) -> str:
    return (
        f"{change.branch} conflicts in {some(paths, _MOST_PATHS)}. "
        f"Merge it by hand with `git merge {change.branch}`, or retry the order on the new base."
    )


def outdated(lease: Lease) -> str:
    if not lease.merged:
        return "Its run succeeded, but the order changed meanwhile. Mark it done, or retry it."
    return (
        "Its work is merged, but the order changed after its run began. If that work is enough, "
        f"`actors merge --already {as_argument(lease.order)}` closes it. A retry would add to it."
    )


def cancelled(who: str) -> str:
    return f"Cancelled by {who}."


def cancel(lease: Lease, order: Order | None, who: str) -> OrderCancelling | OrderParked:
    require_not_merging(lease, order)
    if lease.phase == "running":
        return OrderCancelling(lease.order, lease.revision, who)
    waiting = lease.phase in ("open", "review") or (lease.phase == "parked" and order is not None)
    stuck = lease.phase == "delivering" and lease.needs_person
    if (waiting or stuck) and order and order.standing == "ready":
        return OrderParked(lease.order, lease.revision, cancelled(who), order.digest)
    raise RefusedError(f"{lease.order} is {_state(lease, order)}, so there is nothing to cancel.")


def retry(lease: Lease, order: Order | None, who: str, step: str | None) -> OrderReleased:
    require_not_merging(lease, order)
    if lease.phase in ("parked", "review", "closed") and order and order.standing == "ready":
        resume = Resume(lease.run, step) if step and lease.run else None
        if step and lease.round:
            raise RefusedError(
                f"{lease.order} has been reworked. Retry it without --from, or use `actors reject`."
            )
        if step and not (resume and order.digest == lease.digest and lease.phase != "closed"):
            raise RefusedError(f"{lease.order} has no run as it is now. Retry it without --from.")
        reason = f"Retried by {who}."
        return OrderReleased(lease.order, lease.revision, reason, resume, holds_lock(lease))
    if lease.phase in ("running", "cancelling"):
        fix = "Cancel it first."
    elif order and order.standing != "ready":
        fix = f"Set its status to ready in {order.path}, and commit that."
    else:
        fix = f"`actors explain {as_argument(lease.order)}` says what it waits for."
    raise RefusedError(f"{lease.order} is {_state(lease, order)}, so it can't be retried. {fix}")


def mergeable(lease: Lease) -> Change:
    if lease.phase in ("review", "parked") and lease.change:
        return lease.change
    raise RefusedError(
        f"{lease.order} has no work in review. "
        f"`actors show {as_argument(lease.order)}` says where it stands."
    )


def require_not_merging(lease: Lease, order: Order | None) -> None:
    """Unless its merge waits for something, it may have landed without the lease saying so."""
    if merges_itself(lease, order) and not (lease.needs_person or lease.queued):
        raise too_late(lease)


def too_late(lease: Lease) -> RefusedError:
    return RefusedError(f"{lease.order} is being merged, so it is too late for that.")


def _state(lease: Lease, order: Order | None) -> str:
    if order and order.standing != "ready":
        return order.standing
    names = {"open": "not started", "closing": "done", "closed": "done", "delivering": "finished"}
    return names.get(lease.phase, lease.phase)
