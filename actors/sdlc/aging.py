"""Orders that nobody reviews go stale, and then rotten. Cancelling those is only proposed."""

from collections.abc import Iterable
from datetime import UTC, datetime

from actors.ports.log import Log
from actors.ports.order_files import OrderFiles
from actors.reducers.durations import millis
from actors.reducers.errors import UsageError
from actors.reducers.orders import custody
from actors.reducers.orders.backlog.index import Index, is_closed
from actors.reducers.orders.lease import IN_FLIGHT, Lease
from actors.reducers.orders.logged import replay_into
from actors.reducers.orders.order import Order
from actors.runtime.cursor import Cursor
from actors.sdlc.recipes import Aging

_DAY_MS = 86_400_000


async def under_way(log: Log) -> set[str]:
    """The orders that are running or in review. Cancelling one would set its work aside."""
    leases: dict[str, Lease] = {}
    async for records in Cursor(log, 0, custody.MOVE_TYPES).pages():
        replay_into(leases, records)
    return {id for id, it in leases.items() if it.phase in (*IN_FLIGHT, "review")}


def age(
    orders: list[Order], index: Index, files: OrderFiles, limits: Aging, now_ms: int, busy: set[str]
) -> Iterable[str]:
    rotten: dict[str, tuple[Order, int]] = {}  # by key, with the days since its review
    for order in orders:
        if order.standing not in ("draft", "ready") or order.id in busy:
            continue
        try:
            reviewed_ms = files.time_ms(order, "last_reviewed")
            if reviewed_ms is None:
                today = datetime.fromtimestamp(now_ms / 1000, UTC).date()
                files.set_value(order, "last_reviewed", today.isoformat())
                yield f"{order.id}: had no last_reviewed, so it ages from today"
                continue
            # An order that is put off on purpose is not neglected.
            age_ms = now_ms - max(reviewed_ms, order.not_before_ms or 0)
            freshness = _freshness(age_ms, limits)
            if freshness != (files.value(order, "freshness") or "fresh"):
                files.set_value(order, "freshness", freshness)
                if freshness != "rotten":
                    yield f"{order.id}: {freshness}"
            if freshness == "rotten":
                rotten[order.id.casefold()] = order, age_ms // _DAY_MS
        except UsageError as error:
            yield f"{order.id}: left alone. {error}"
    needed = _needed(orders, index, set(rotten))
    for key, (order, days) in rotten.items():
        said = f"{order.id}: rotten, {days} days without review"
        try:
            if key in needed:
                yield f"{said}; kept for {needed[key]}"
            else:
                files.cancel(order)
                yield f"{said}; merging this cancels it"
        except UsageError as error:
            yield f"{said}. {error}"


def _freshness(age_ms: int, limits: Aging) -> str:
    if age_ms >= millis(limits.rotten_after):
        return "rotten"
    return "stale" if age_ms >= millis(limits.stale_after) else "fresh"


def _needed(orders: list[Order], index: Index, rotten: set[str]) -> dict[str, str]:
    """The rotten orders that a living one depends on or belongs to, each with that one's id."""
    needed: dict[str, str] = {}
    living = [it for it in orders if not is_closed(it) and it.id.casefold() not in rotten]
    for order in living:  # which grows
        links = (index.links.key(link.target.casefold()) for link in order.depends_on)
        for key in (*links, index.parent(order)):
            if key in rotten and key not in needed and (kept := index.order(key)):
                needed[key] = order.id
                living.append(kept)
    return needed
