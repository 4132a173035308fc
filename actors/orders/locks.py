"""Hard locks across engines, on nothing stronger than compare-and-swap of one key.

A claim is made first and checked second, so of two that race, at least one sees the other.
Listing every lease for that would cost more with each tombstone. So the first claim of a lock
opens a roster and lists them once; from then on every claim signs the roster, and reads only the
leases on it. A claim that found no roster was made before that listing, and is in it.

Caps use the roster too: signing it brings each earlier claim to the board, which counts them.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import anyio
from msgspec import json

from actors.orders.desk import Desk
from actors.reducers.names import is_operation
from actors.reducers.orders.custody import OrderReleased
from actors.reducers.orders.lease import Lease
from actors.reducers.scopes.locking import Roster, clash, enrolled, holds_scope, is_lock, pause_ms
from actors.reducers.scopes.patterns import matches
from actors.runtime.waking import patiently

_KEY = "locks/roster"


async def obstacle(desk: Desk, claim: Lease) -> str | None:
    """Why the claim must be withdrawn, if it must."""
    store = desk.services.backlog.coordination
    while not claim.firing:
        value = await store.get(_KEY)
        if value is None:
            if not (is_lock(claim.scope) or _is_capped(desk)):
                break
            await store.swap(_KEY, None, json.encode(Roster(claim.run or "")))
            continue
        roster = Roster()
        with suppress(ValueError):  # a damaged one is made again
            roster = json.decode(value, type=Roster)
        others = await _others(desk, claim, roster)
        signed = json.encode(enrolled(roster, claim, others))
        if not roster.complete:
            await store.swap(_KEY, value, signed)  # win or lose, nobody need list them again
            continue
        for other in others:
            if _holds(desk, other) and (why := clash(claim.scope, other.scope)):
                return f"It gave way to {other.order}: {why}."
        if await store.swap(_KEY, value, signed):
            break
    return None


async def withdraw(desk: Desk, claim: Lease, reason: str) -> None:
    """Its rival may be withdrawing too, so the order is left alone for a random while."""
    await desk.make(OrderReleased(desk.id, claim.revision, reason, claim.resume, claim.locked))
    desk.services.runs.slots.release(claim.run or "")
    await anyio.sleep(pause_ms(claim) / 1000)
    # Rivals that waited for news of each other would get it at one moment, and collide again.
    for lease in list(desk.corpus.unfinished.values()):
        if lease.phase == "running" and lease.holder != desk.me:
            await desk.corpus.leases.read(lease.order)


async def give_way(desk: Desk, lease: Lease) -> bool:
    """Park work that was sent back, if a lock has taken its scope meanwhile.

    It can't wait in review: there it holds the scope, and a retry of the lock would wait for it.
    """
    if not (lease.rescoped and (why := await patiently(partial(obstacle, desk, lease)))):
        return False
    await desk.park(lease, f"{why} Reject it again once that order is done.")
    return True


def trespassing(desk: Desk, lease: Lease, paths: Iterable[str]) -> list[str]:
    """The changed files that are outside the lease's scope, and inside one that another holds."""
    if not (lease.scope and (own := lease.scope.patterns)):
        return []
    held = [
        pattern
        for other in desk.corpus.unfinished.values()
        if other.scope and _holds(desk, other)
        for pattern in other.scope.patterns
    ]
    return [path for path in paths if not matches(own, path) and matches(held, path)]


def _is_capped(desk: Desk) -> bool:
    policy = desk.corpus.board.policy
    services = desk.services
    if policy.max_review and (services.backlog.shared or services.presence.others()):
        return True  # alone, spare the extra swap
    caps = [kind.max_running for kind in policy.kinds.values()]
    return any((policy.max_running, *caps, *(it.limit for it in policy.limits.values())))


def _holds(desk: Desk, lease: Lease) -> bool:
    """A parent's lock would shut out its own children."""
    return holds_scope(lease) and not desk.corpus.board.is_parent(lease.order)


async def _others(desk: Desk, claim: Lease, roster: Roster) -> list[Lease]:
    """The other leases that may hold a scope. Those that matter to the claim are read afresh."""
    leases, claims = desk.corpus.leases, roster.claims
    if not roster.complete:
        await leases.read_all()
        claims = {order: lease.generation for order, lease in desk.corpus.unfinished.items()}
    others = []
    for order, generation in claims.items():
        if order != claim.order and not is_operation(order):
            lease = leases.known(order)
            # One that was parked may have been sent back, and have signed again.
            freed = lease.phase == "parked" and not holds_scope(lease)
            stale = lease.generation < generation or freed or clash(claim.scope, lease.scope)
            lease = await leases.read(order) if stale else lease
            # A later claim has yet to sign, and will find ours when it does; but a lock that
            # carries over was there first.
            if lease.generation <= generation or lease.locked or not roster.complete:
                others.append(lease)
    return others
