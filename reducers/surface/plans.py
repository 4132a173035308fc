"""Orders that are declared together: which of them are new, and what their links mean."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from msgspec import Struct, convert
from msgspec.structs import replace

from actors.reducers.errors import InvalidError, Problem, UsageError
from actors.reducers.orders.order import NewOrder
from actors.reducers.orders.scheduling.board import Board
from actors.reducers.surface.shapes import conform_table, shape_of
from actors.reducers.surface.sources import Declared, Spot, Table


class Planned(Struct, frozen=True):
    order: NewOrder
    where: str

    def problem(self, message: str) -> Problem:
        return Problem("order", self.where, message)


def read_plan(declarations: Sequence[Table]) -> list[Planned]:
    """Raise InvalidError with all that is wrong."""
    found: list[Problem] = []
    plan: dict[str, Planned] = {}
    for declaration in declarations:
        source = Declared(**declaration)
        at, before = Spot((source,), found), len(found)
        table = conform_table(source.value, shape_of(NewOrder), at)
        if len(found) > before:
            continue
        planned = Planned(convert(table, NewOrder), source.name)
        if (other := plan.setdefault(planned.order.id.casefold(), planned)) is not planned:
            at.refuse(f"{other.order.id} is listed already, from {other.where}. Change one id.")
        if planned.order.kind is not None and not planned.order.kind.strip():
            at.refuse("The kind is empty. Give one, or leave it out.")
    if found:
        raise InvalidError(found)
    return list(plan.values())


def missing(plan: Sequence[Planned], board: Board) -> list[NewOrder]:
    """The orders still to commit, each after its dependencies. Raise InvalidError if any can't."""
    declared = {planned.order.id.casefold(): planned for planned in plan}
    # A finished order's file may have been cleared away, but its lease remembers it.
    gone = {key for key, it in declared.items() if _finished_and_gone(it.order.id, board)}
    new: dict[str, NewOrder] = {}
    problems = []
    for key, planned in declared.items():
        order = planned.order
        try:
            if board.taken(order.id):
                _require_same(order, board)
            elif key not in gone:
                links = [
                    declared[link.casefold()].order.id
                    if link.casefold() in declared
                    else board.resolve(link)
                    for link in order.depends_on
                    if link.casefold() not in gone
                ]
                new[order.id] = replace(order, depends_on=tuple(dict.fromkeys(links)))
        except UsageError as error:
            problems.append(planned.problem(str(error)))
    try:
        ids = list(TopologicalSorter({id: new[id].depends_on for id in new}).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"The orders wait for each other: {' -> '.join(cycle)}. Remove one link."
        problems.append(declared[cycle[0].casefold()].problem(message))
    if problems:
        raise InvalidError(problems)
    return [new[id] for id in ids if id in new]


def _finished_and_gone(id: str, board: Board) -> bool:
    lease = board.lease(id)
    return lease is not None and lease.phase == "closed" and not board.taken(id)


def _require_same(order: NewOrder, board: Board) -> None:
    row = board.row(order.id)
    if row.title.split() != order.title.split():
        raise UsageError(
            f"{row.path} has the id {row.id} and another title, {row.title!r}. If it is the same "
            "order, make the titles agree. If not, choose another id."
        )
