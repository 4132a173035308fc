"""Deciding between an automatic merge and a person who calls it off.

Nobody holds a lease in review, and a merge moves the branch before the lease. So an engine signs
the lease before each try, and a person's move is made only on a lease that no other live engine
has signed. Both are swaps of that lease, so one comes first.
"""

from collections.abc import Callable
from contextlib import suppress

import anyio

from actors.orders.desk import Desk
from actors.reducers.errors import RefusedError
from actors.reducers.orders import custody, verdicts
from actors.reducers.orders.custody import AnyMove, OrderDeferred
from actors.reducers.orders.lease import Lease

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
        if lease.mergers and await desk.services.shepherd.is_merged(lease):
            raise verdicts.too_late(lease)
        with suppress(_UnderWayError):
            return await desk.make(move, require_no_try)
        await anyio.sleep(_LOOK_S)
        lease = await desk.read_lease()
    raise RefusedError(
        f"{verdicts.too_late(lease)} If its engine has stopped ({', '.join(lease.mergers)}), "
        "ask again on that machine, or mark the order's file cancelled."
    )


def _others_trying(desk: Desk, lease: Lease) -> set[str]:
    dead = desk.services.presence.dead
    return {engine for engine in lease.mergers if engine != desk.me and not dead(engine)}
