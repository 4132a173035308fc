"""What each draft lacks before it can be promoted."""

import re
from collections import defaultdict
from collections.abc import Iterable

from actors.reducers.orders.backlog.index import Index, is_closed
from actors.reducers.orders.order import Order
from actors.reducers.orders.scheduling.filters import as_argument, unknown_link, unknown_links

_ACCEPTANCE = re.compile(r"^[^\w\n]*(acceptance|done when|definition of done)", re.I | re.MULTILINE)


def report(orders: list[Order], index: Index) -> Iterable[str]:
    """The drafts that hold up the most come first."""
    by_title = defaultdict(list)
    for order in orders:
        by_title[_title(order)].append(order.id)
    drafts = [(it, _waiting_for(it, index)) for it in orders if it.standing == "draft"]
    for draft, waiting in sorted(drafts, key=lambda pair: -pair[1]):
        faults = [unknown_link(*unknown)[0] for unknown in unknown_links(index, draft)]
        if not draft.body.strip():
            faults.append("it has no description")
        elif not _ACCEPTANCE.search(draft.body):
            faults.append("it has no Acceptance section")
        if twin := next((id for id in by_title[_title(draft)] if id != draft.id), None):
            faults.append(f"{twin} has the same title")
        yield f"{draft.id}: {draft.title}" + (f" (holds up {waiting})" if waiting else "")
        for line in faults or [f"it looks complete: actors promote {as_argument(draft.id)}"]:
            yield f"  {line}"


def _title(order: Order) -> str:
    return " ".join(order.title.casefold().split())


def _waiting_for(order: Order, index: Index) -> int:
    dependents = map(index.order, set(index.dependents(order.id.casefold())))
    return sum(not is_closed(it) for it in dependents if it)
