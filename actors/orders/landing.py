"""An order that has its verdict: the closure is committed. Any engine may do this."""

from contextlib import suppress

from actors.orders import minting
from actors.orders.desk import Desk
from actors.orders.system.writer import Void
from actors.ports.corpus import Deferred, Written
from actors.reducers.errors import ActorsError, UnavailableError, UsageError
from actors.reducers.orders import verdicts
from actors.reducers.orders.custody import (
    OrderClosed,
    OrderReleased,
    OrderSplit,
)
from actors.reducers.orders.lease import Lease
from actors.reducers.orders.scheduling.filters import closed_in_error
from actors.runtime.diagnostics import warn


async def close(desk: Desk, lease: Lease) -> None:
    if lease.children:
        try:
            result = await minting.commit(desk, lease)
        except UsageError as error:
            return await desk.park(lease, minting.refusal(error), failed=True)
    else:
        # A firing has no file to mark as done.
        result = Written("") if lease.firing else await desk.services.writer.close(lease)
    if isinstance(result, Void) and lease.proposed:
        result = await _withdraw(desk) or result
    if (order := desk.order) and order.standing == "done" and lease.outdated_by(order):
        result = Deferred(closed_in_error(order))
    if isinstance(result, Deferred):
        if result.proposed and not lease.note:
            with suppress(UnavailableError):
                await _clear_away(desk, lease)  # a person may take all night to merge its closure
        return await desk.defer(lease, result)
    if isinstance(result, Void):
        return await desk.park(lease, verdicts.outdated(lease), desk.order)
    try:
        await _clear_away(desk, lease)
    except UnavailableError as error:
        return await desk.defer(lease, Deferred(str(error), brief=True))
    desk.services.shepherd.backoff.clear(desk.id)
    if children := tuple(child.id for child in lease.children if child.parent):
        await desk.make(OrderSplit(desk.id, lease.revision, children))
    else:
        await desk.make(OrderClosed(desk.id, lease.revision, result.revision))


async def release_if_gone(desk: Desk, lease: Lease) -> None:
    if reason := desk.why_gone:
        if lease.split and desk.order and desk.order.standing == "done":
            reason = "It is done."
        if gate := desk.services.project.gate:
            await gate.dismiss(desk.id)
        await desk.make(OrderReleased(desk.id, lease.revision, reason))


async def _withdraw(desk: Desk) -> Deferred | None:
    """Take its closure out of the review, with those of the parents that it finished."""
    corpus, parents = desk.corpus, desk.corpus.board.finished_parents
    waiting = {id for id, it in corpus.unfinished.items() if it.phase == "closing" and it.proposed}
    unfinished = set(parents(waiting)) - set(parents(waiting - {desk.id}))
    try:
        await desk.services.backlog.source.withdraw({desk.id, *(it.id for it in unfinished)})
    except ActorsError as error:
        reason = f"It has changed, and its closure can't be taken back yet. {error}"
        return Deferred(reason, brief=isinstance(error, UnavailableError))
    await corpus.refresh()
    return None


async def _clear_away(desk: Desk, lease: Lease) -> None:
    await desk.tidy(lease, last_chance=True)
    if lease.change:
        try:
            await desk.services.backlog.reviews.retire(lease.change)
        except ActorsError as error:
            if isinstance(error, UnavailableError) or not desk.services.shepherd.on_remote:
                raise
            warn("branch kept", error, branch=lease.change.branch)
