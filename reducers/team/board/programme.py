"""A programme is one order with all that descend from it, or else the whole backlog."""

from collections import deque

from msgspec import Struct

from actors.reducers.orders.order import Order
from actors.reducers.orders.scheduling.board import Board
from actors.reducers.orders.scheduling.rank import natural
from actors.reducers.team.admission import admission_of

_CLOSED = ("done", "cancelled")


class Objective(Struct, frozen=True):
    """A parent order. `uncovered` is the part of its acceptance that no child repeats."""

    id: str
    title: str
    body: str
    children: int
    closed: int
    uncovered: tuple[str, ...]


class Programme(Struct, frozen=True):
    """`critical_path` is the longest chain of unfinished orders, from the one to do first."""

    objectives: list[Objective]
    counts: dict[str, int]  # of its orders, by status
    dependencies: dict[str, list[str]]  # what each unfinished order waits for
    critical_path: list[str]


def members(board: Board, root: str) -> list[Order]:
    orders = [it for it in board.files() if isinstance(it, Order) and board.order(it.id) is it]
    if root:
        children, found = _children(board, orders), {it.id: it for it in orders if it.id == root}
        queue = deque(found)
        while queue:
            new = {it.id: it for it in children.get(queue.popleft(), ()) if it.id not in found}
            found |= new
            queue += new
        orders = list(found.values())
    return sorted(orders, key=lambda it: (natural(it.id), it.id))


def programme(board: Board, orders: list[Order], root: str) -> Programme:
    children, counts = _children(board, orders), dict[str, int]()
    statuses = {it.id: board.status(it.id) for it in orders}
    for status in sorted(statuses.values()):
        counts[status] = counts.get(status, 0) + 1
    objectives = []
    for order in orders:
        own = children.get(order.id, [])
        if order.id == root or (own and statuses[order.id] not in _CLOSED):
            counted = [it for it in own if it.standing != "cancelled"]
            uncovered = admission_of(counted[0], order, own).uncovered if counted else ()
            closed = sum(statuses[it.id] in _CLOSED for it in own)
            objectives.append(
                Objective(order.id, order.title, order.body, len(own), closed, uncovered)
            )
    waits = {id: board.waits_for(id) for id, status in statuses.items() if status not in _CLOSED}
    dependencies = {id: others for id, others in waits.items() if others}
    return Programme(objectives, counts, dependencies, _longest_chain(dependencies))


def _children(board: Board, orders: list[Order]) -> dict[str, list[Order]]:
    found: dict[str, list[Order]] = {}
    for order in orders:
        if order.parent:
            found.setdefault(board.linked(order.parent), []).append(order)
    return found


def _longest_chain(waits: dict[str, list[str]]) -> list[str]:
    """Orders in a cycle, and those behind one, never come up."""
    dependents: dict[str, list[str]] = {}
    for id, others in waits.items():
        for other in others:
            dependents.setdefault(other, []).append(id)
    unmet = {id: len(others) for id, others in waits.items()}
    queue = deque(id for id in dependents if id not in waits)
    before: dict[str, str] = {}
    last = ""
    while queue:  # level by level, so whatever frees an order is the end of its longest chain
        last = queue.popleft()
        for id in dependents.get(last, ()):
            unmet[id] -= 1
            if not unmet[id]:
                before[id] = last
                queue.append(id)
    chain = []
    while last:
        chain.append(last)
        last = before.get(last, "")
    return chain[::-1] if chain[1:] else []
