"""Deciding between an automatic merge and a person who calls it off.

Nobody holds a lease in review, and a merge moves the branch before the lease. So an engine signs
the lease before each try, and a person's move is made only on a lease that no other live engine
has signed. Both are swaps of that lease, so one comes first. A try can leave the work in a forge's
merge queue, so the person's move also takes it out of that.
"""

from collections.abc import Callable
from contextlib import suppress

import anyio

from actors.orders.desk import Desk
from actors.reducers.errors import ActorsError, RefusedError
from actors.reducers.orders import custody, verdicts
from actors.reducers.orders.custody import AnyMove, OrderDeferred
from actors.reducers.orders.lease import Lease
from actors.runtime.diagnostics import warn

_LOOKS, _LOOK_S = 40, 0.05  # a try that is held up again ends well within these


class _UnderWayError(Exception):
    pass


async def sign(desk: Desk, lease: Lease) -> Lease:
    """Raises StaleError if the merge has been called off. It can't be from here to `sign_off`."""
    if lease.queued:
        lease = await desk.make(OrderDeferred(desk.id, lease.revision, "", needs_person=False))
    return await desk.corpus.leases.alter(
        desk.id, lambda now: custody.signed(now, desk.me, lease.revision)
    )


async def sign_off(desk: Desk) -> None:
    """For when the lease says what became of this engine's try. It speaks for the dead too."""
    if over := set(desk.lease.mergers) - _others_trying(desk, desk.lease):
        await desk.corpus.leases.alter(desk.id, lambda now: custody.signed_off(now, over))


async def call_off(desk: Desk, decide: Callable[[Lease], AnyMove]) -> Lease:
    """Make a move after which nothing merges by itself. It waits a little for a try to end."""

    def require_no_try(lease: Lease) -> None:
        if _others_trying(desk, lease):
            raise _UnderWayError

    lease = desk.lease
    for _ in range(_LOOKS):
        move = decide(lease)
        await _require_unmerged(desk, lease)
        with suppress(_UnderWayError):
            moved = await desk.make(move, require_no_try)
            await leave_queue(desk, lease)  # a person, or a try just now, may have put it there
            return moved
        await anyio.sleep(_LOOK_S)
        lease = await desk.read_lease()
    raise RefusedError(
        f"{verdicts.too_late(lease)} If its engine has stopped ({', '.join(lease.mergers)}), "
        "ask again on that machine, or mark the order's file cancelled."
    )


async def leave_queue(desk: Desk, lease: Lease) -> None:
    """For a move that stands even if the forge can't be reached."""
    if desk.services.shepherd.on_forge and (change := lease.on_offer):
        try:
            await desk.services.backlog.reviews.recall(change)
        except ActorsError as error:
            warn("not taken out of any merge queue", error, order=desk.id)


async def _require_unmerged(desk: Desk, lease: Lease) -> None:
    shepherd = desk.services.shepherd
    may_be_queued = shepherd.on_forge and lease.auto_merge and lease.phase == "review"
    if may_be_queued and lease.change and not _others_trying(desk, lease):
        try:
            await desk.services.backlog.reviews.recall(lease.change)
        except ActorsError as error:
            raise RefusedError(
                f"{desk.id} may be in a merge queue, and was not taken out. {error} "
                "Ask again, or close its pull request."
            ) from None
    if (lease.mergers or may_be_queued) and await shepherd.is_merged(lease):
        raise verdicts.too_late(lease)


def _others_trying(desk: Desk, lease: Lease) -> set[str]:
    dead = desk.services.presence.dead
    return {engine for engine in lease.mergers if engine != desk.me and not dead(engine)}
