"""Which parents close together with their last child."""

from collections import Counter
from collections.abc import Collection

from actors.reducers.orders.backlog.index import Index, is_closed
from actors.reducers.orders.order import Order

# In these phases a run is on its way to a verdict of its own.
_BUSY = ("running", "cancelling", "delivering", "review", "closing")


def finished_parents(index: Index, closing: Collection[str]) -> list[Order]:
    """Each comes after the children and dependencies that finish it."""
    orders = (index.order(key) for key in sorted({id.casefold() for id in closing}))
    queue = [order for order in orders if order and not is_closed(order)]
    given = len(queue)
    queued = {order.id.casefold() for order in queue}
    children_closing: Counter[str] = Counter()
    targets_closing: Counter[str] = Counter()
    for order in queue:  # which grows
        key = order.id.casefold()
        affected = set(index.dependents(key))
        for dependent in filter(None, map(index.order, affected)):
            unmet = index.unmet[dependent.path]
            targets_closing[dependent.path] += len(unmet.intersection(index.links.targets(key)))
        if (its_parent := index.parent(order)) is not None:
            children_closing[its_parent] += 1
            affected.add(its_parent)
        for other in sorted(affected - queued):
            parent = index.order(other)
            if (
                parent
                and parent.standing == "ready"
                and 0 < children_closing[other] == index.count_open_children(other)
                and targets_closing[parent.path] == len(index.unmet[parent.path])
                and not _is_busy(index, parent)
            ):
                queued.add(other)
                queue.append(parent)
    return queue[given:]


def _is_busy(index: Index, order: Order) -> bool:
    """Once its children are committed its run is over, though a crash may delay its lease."""
    lease = index.leases.get(order.id)
    if lease is None or lease.phase not in _BUSY:
        return False
    return not any(child.id.casefold() in index.files for child in lease.children)
