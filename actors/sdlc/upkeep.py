"""The step of each upkeep process. A chore edits its workspace, and yields a report's lines."""

from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager
from typing import Literal

from msgspec import Struct

from actors.ports.log import Log
from actors.ports.order_files import OrderFiles
from actors.reducers.config import OrdersConfig
from actors.reducers.errors import UsageError
from actors.reducers.orders.backlog.index import Index, is_closed
from actors.reducers.orders.order import Order
from actors.reducers.orders.scheduling.rank import natural
from actors.sdlc import aging, fixes, triage
from actors.sdlc.recipes import Aging


class Request(Struct, frozen=True):
    chore: Literal["aging", "archive", "triage", "fixes"]
    options: Aging
    orders: OrdersConfig


async def perform(
    request: Request,
    files: OrderFiles,
    open_log: Callable[[], AbstractAsyncContextManager[Log]],
    now_ms: int,
) -> list[str]:
    index = Index()
    index.apply(files.entries())
    # A broken or duplicated order is left for a person to repair.
    orders = sorted(filter(None, map(index.order, index.files)), key=lambda it: natural(it.id))
    match request.chore:
        case "aging":
            async with open_log() as log:
                busy = await aging.under_way(log)
            lines = aging.age(orders, index, files, request.options, now_ms, busy)
        case "archive":
            lines = _archive(orders, files)
        case "triage":
            lines = triage.report(orders, index)
        case "fixes":
            async with open_log() as log:
                lines = fixes.cut(await fixes.collect(log), orders, files)
    return list(lines) or ["There is nothing to do."]


def _archive(orders: list[Order], files: OrderFiles) -> Iterable[str]:
    for order in filter(is_closed, orders):
        try:
            if (path := files.archive(order)) != order.path:
                yield f"{order.id}: moved to {path}"
        except UsageError as error:
            yield f"{order.id}: left alone. {error}"
