"""What would start, found by dispatching on a board and doing none of the work."""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from actors.reducers.orders.lease import IN_FLIGHT, Lease
from actors.reducers.orders.order import Order
from actors.reducers.orders.scheduling.board import Board
from actors.reducers.orders.scheduling.policy import Kind

Outlook = Literal["now", "queued", "unattended", "review", "after_merge"]


class Upcoming(Struct, frozen=True):
    id: str
    title: str
    kind: str
    outlook: Outlook


def starting(board: Board, slots: int) -> Iterator[Upcoming]:
    """The orders that could run side by side now. It uses the board up."""
    while order := board.next():
        board.pick(order)
        yield Upcoming(order.id, order.title, order.kind, "now" if slots > 0 else "queued")
        slots -= 1


def finishing(board: Board, leases: Iterable[Lease]) -> Iterator[Upcoming]:
    """All that would start, if each run succeeded and changed files. It uses the board up."""
    offered: list[Order] = []

    def finish(order: Order, reviewed: bool) -> None:
        if reviewed:
            offered.append(order)
            board.set_lease(Lease(order.id, phase="review", scope=order.scope))
        else:
            _close(board, order)

    for lease in list(leases):
        if (order := board.order(lease.order)) and lease.phase == "review":
            finish(replace(order, scope=lease.scope), not lease.auto_merge)
        elif order and lease.phase in IN_FLIGHT:
            finish(order, lease.phase != "closing" and _is_reviewed(board, order))
    while order := board.next():
        reviewed = _is_reviewed(board, order)
        yield Upcoming(order.id, order.title, order.kind, "review" if reviewed else "unattended")
        finish(order, reviewed)
    for order in offered:
        _close(board, order)
    while order := board.next():
        yield Upcoming(order.id, order.title, order.kind, "after_merge")
        _close(board, order)


def _is_reviewed(board: Board, order: Order) -> bool:
    return board.policy.kinds.get(order.kind, Kind()).reviewed


def _close(board: Board, order: Order) -> None:
    closing = [order, *board.finished_parents([order.id])]
    board.apply({it.path: replace(it, standing="done") for it in closing})
    board.set_lease(Lease(order.id, phase="closed"))
