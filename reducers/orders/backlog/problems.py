"""The mistakes in a corpus that hold back an open order, or misplace it."""

from collections.abc import Iterator

from actors.reducers.errors import Problem
from actors.reducers.orders.backlog.index import File, Index
from actors.reducers.orders.order import Broken, Order
from actors.reducers.orders.scheduling import filters


def unreadable(file: Broken) -> Problem:
    return Problem("broken_order", f"{file.path}:{file.line}", file.message)


def problems(index: Index) -> Iterator[Problem]:
    cycles = set()
    for key, files in index.files.items():
        if (order := index.order(key)) and order.standing == "done":
            continue
        for file in files.values():
            if isinstance(file, Broken):
                yield unreadable(file)
            elif _is_open(file):
                yield from _of_order(index, file)
                cycles.add(index.cycles.through(key))
        if len(files) > 1:
            yield from _of_duplicates(index, key)
    for cycle in filter(None, cycles):
        # One of the first two files has the link that joins them.
        first, second = (index.order(key) for key in (cycle.loop * 2)[:2])
        assert first and second
        places = [
            (first.path, link.line)
            for link in first.depends_on
            if index.links.key(link.target.casefold()) == second.id.casefold()
        ]
        if second.parent:
            places.append((second.path, second.parent.line))
        yield _problem("cycle", *places[0], filters.loop(index, cycle))


def _is_open(file: File | None) -> bool:
    return isinstance(file, Order) and file.standing in ("ready", "taken", "unknown")


def _of_order(index: Index, order: Order) -> Iterator[Problem]:
    if order.standing == "unknown":
        words = filters.unknown_status(order)
        yield _problem("unknown_status", order.path, order.status_line, words)
    if order.created_ms is None and "created" in order.filled:
        message = "`created` is unclear as a date, so ranking ignores it; write it as 2030-02-01"
        yield Problem("unclear_date", order.path, message, warning=True)
    for role, link in filters.unknown_links(index, order):
        yield _problem(f"unknown_{role}", order.path, link.line, filters.unknown_link(role, link))


def _of_duplicates(index: Index, key: str) -> Iterator[Problem]:
    orders = [file for _, file in sorted(index.files[key].items()) if isinstance(file, Order)]
    awaited = any(order.standing != "done" for order in orders) and any(
        _is_open(index.order(dependent)) for dependent in index.dependents(key)
    )
    if awaited or any(map(_is_open, orders)):
        first = orders[0]
        yield _problem("duplicate_id", first.path, first.id_line, filters.duplicate(index, first))


def _problem(code: str, path: str, line: int, words: tuple[str, str]) -> Problem:
    return Problem(code, f"{path}:{line}", "; ".join(words))
