"""Which orders the others are really waiting for: the ends of the chains of dependencies."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple

from actors.reducers.orders.scheduling.board import Row

_FIRST = "parked review invalid waiting draft blocked cancelled running ready done"
_URGENCY = {status: place for place, status in enumerate(_FIRST.split())}
_GROUPED = ("invalid", "blocked", "ready")  # one reason can hold thousands of these


class Cause(NamedTuple):
    """Orders that wait for no other order, all for the same reason."""

    rows: list[Row]
    holds_up: int  # orders, directly or not
    via: list[str]  # the orders between the first of these and one that was asked about


def causes(
    asked: Iterable[str],
    rows: Mapping[str, Row],
    waits_for: Callable[[str], Sequence[str]],
    most: int,
) -> tuple[list[Cause], int]:
    """The `most` that hold up the most orders, and how many more there are."""
    reached_from: dict[str, str | None] = dict.fromkeys(asked)
    dependents: dict[str, list[str]] = {id: [] for id in reached_from}
    groups: dict[object, list[Row]] = defaultdict(list)
    for id in (queue := list(reached_from)):
        row = rows[id]
        # An order in a cycle is never merely blocked, so no chain loops.
        blockers = waits_for(id) if row.status == "blocked" else ()
        if not blockers:
            groups[(row.status, row.reason) if row.status in _GROUPED else id].append(row)
        for blocker in blockers:
            dependents.setdefault(blocker, []).append(id)
            if blocker not in reached_from:
                reached_from[blocker] = id
                queue.append(blocker)

    behind = _behind(dependents)
    ranked = []
    for group in groups.values():
        bits = 0
        for row in group:
            bits |= behind[row.id]
        ranked.append((bits.bit_count(), group))
    ranked.sort(key=lambda it: (-it[0], _URGENCY[it[1][0].status]))
    found = [Cause(group, count, _via(group[0].id, reached_from)) for count, group in ranked[:most]]
    return found, len(ranked) - len(found)


def _behind(dependents: Mapping[str, list[str]]) -> dict[str, int]:
    """The orders behind each, a bit for each, so that one reached two ways counts once."""
    places = {id: place for place, id in enumerate(dependents)}
    behind: dict[str, int] = {}
    for id in TopologicalSorter(dependents).static_order():
        behind[id] = 0
        for dependent in dependents[id]:
            behind[id] |= behind[dependent] | 1 << places[dependent]
    return behind


def _via(id: str, reached_from: Mapping[str, str | None]) -> list[str]:
    chain = []
    while before := reached_from[id]:
        chain.append(id := before)
    return chain[-2::-1]
