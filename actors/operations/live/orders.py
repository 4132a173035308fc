"""The orders, the frontier and the leases."""

from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Callable, Iterable
from heapq import nsmallest
from typing import Annotated

from msgspec import Meta, Struct, structs

from actors.operations.live.pages import LIMIT, After, Limit, MissingError, Page, cursor, key_of
from actors.operations.live.survey import Survey
from actors.operations.looking.backlog import standing
from actors.operations.looking.news import explained
from actors.operations.looking.status import Status, status
from actors.orders.corpus import Corpus
from actors.project import Project
from actors.reducers.orders.lease import Lease
from actors.reducers.orders.scheduling import board as boards
from actors.reducers.orders.scheduling.board import Answer, Row
from actors.reducers.orders.scheduling.frontier import Place
from actors.reducers.orders.scheduling.rank import natural
from actors.reducers.scopes.locking import holds_lock, holds_scope


class OrderRow(Row, frozen=True):
    """`needs` are the orders that it depends on, and `run` is its latest."""

    needs: tuple[str, ...] = ()
    parent: str | None = None
    run: str | None = None


class OrderPage(Struct, frozen=True):
    """`total` is over all pages. `counts`, by status, leave the filter `state` aside."""

    items: list[OrderRow]
    next: str | None
    total: int
    counts: dict[str, int]


class OrderReport(Struct, frozen=True):
    """`next` is what would move it on."""

    row: OrderRow
    body: str
    next: str
    filters: list[Answer]
    lease: Lease | None
    dependents: list[str]


class Dependencies(Struct, frozen=True):
    """The edges are each node's `needs`. `total` is how many nodes there are without a limit."""

    nodes: list[OrderRow]
    total: int


class Candidate(Struct, frozen=True):
    row: OrderRow
    filters: list[Answer]


class Custody(Struct, frozen=True):
    """A lock is a scope that is held beyond the end of a run."""

    lease: Lease
    holds_scope: bool
    holds_lock: bool


async def overview(project: Project, survey: Survey) -> Status:
    """What needs a person, and how things stand. Long lists are cut short; `counts` is whole."""
    listing = await survey.listing()
    report = await status(project, survey.corpus, (listing.rows, listing.problems, listing.skipped))
    lists = ("active", "blocked", "merged", "problems", "skipped")
    return structs.replace(report, **{name: getattr(report, name)[:LIMIT] for name in lists})


async def orders(
    project: Project,
    survey: Survey,
    q: Annotated[str, Meta(description="Part of the id or title, in any case.")] = "",
    state: tuple[boards.Status, ...] = (),
    kind: tuple[str, ...] = (),
    label: tuple[str, ...] = (),
    milestone: tuple[str, ...] = (),
    after: After = "",
    limit: Limit = LIMIT,
) -> OrderPage:
    """The orders, by id. An order must have one of the values of each filter that is given."""
    keys, rows = await survey.rows()
    found: list[int] | range = range(len(rows))
    if text := q.casefold():
        found = [n for n in found if text in f"{rows[n].id}\n{rows[n].title}".casefold()]
    filters: list[tuple[tuple[str, ...], Callable[[Row], Iterable[str]]]] = [
        (kind, lambda row: (row.kind,)),
        (label, lambda row: row.labels),
        (milestone, lambda row: (row.milestone or "",)),
    ]
    for values, values_of in filters:
        if wanted := set(map(str.casefold, values)):
            found = [
                n for n in found if not wanted.isdisjoint(map(str.casefold, values_of(rows[n])))
            ]
    counts: Counter[str] = Counter([rows[n].status for n in found])
    if state:
        found = [n for n in found if rows[n].status in state]
    start = bisect_right(found, key_of(after, str), key=keys.__getitem__) if after else 0
    page = found[start : start + limit]
    next = cursor(keys[page[-1]]) if start + limit < len(found) else None
    items = [_linked(survey.corpus, rows[n]) for n in page]
    return OrderPage(items, next, len(found), dict(counts))


async def order(project: Project, survey: Survey, id: str) -> OrderReport:
    """One order, with what each scheduling filter says of it."""
    corpus, news = survey.corpus, await survey.news()
    board, id = corpus.board, _known(corpus, id)
    filters, found = explained(corpus, id, news).filters, board.order(id)
    row, next = await standing(project, corpus, id)
    body = found.body if found else ""
    return OrderReport(
        _linked(corpus, row), body, next, filters, board.lease(id), board.dependents(id)
    )


async def dependencies(
    project: Project, survey: Survey, around: str = "", limit: Limit = LIMIT
) -> Dependencies:
    """The orders linked to one, nearest first; or else the unfinished ones that have a link."""
    corpus, (_, rows) = survey.corpus, await survey.rows()
    board = corpus.board
    if around:
        by_id = {row.id: row for row in rows}
        seen = {_known(corpus, around): None}
        queue = deque(seen)
        while queue and len(seen) <= limit:
            id = queue.popleft()
            new = [it for it in (*_needs(corpus, id), *board.dependents(id)) if it not in seen]
            seen |= dict.fromkeys(new)
            queue += new
        found = [by_id[id] for id in seen if id in by_id]
    else:
        linked = (await survey.listing()).linked
        found = [row for row in rows if row.id in linked]
    return Dependencies([_linked(corpus, row) for row in found[:limit]], len(found))


async def frontier(
    project: Project, survey: Survey, after: After = "", limit: Limit = LIMIT
) -> Page[Candidate]:
    """The orders that only capacity or other orders can hold back, best ranked first."""
    corpus, board = survey.corpus, survey.corpus.board
    places = board.frontier()
    if after:
        last = key_of(after, Place)
        places = [place for place in places if place > last]
    page = nsmallest(limit, places)
    items = [
        Candidate(_linked(corpus, board.row(it.id)), board.explain(it.id).filters) for it in page
    ]
    return Page(items, cursor(page[-1]) if len(places) > limit else None)


async def leases(
    project: Project, survey: Survey, after: After = "", limit: Limit = LIMIT
) -> Page[Custody]:
    """The leases that are unfinished or hold a lock, by order."""
    last = key_of(after, tuple[str, str]) if after else ("", "")
    unfinished = survey.corpus.unfinished
    keys = sorted(key for id in unfinished if (key := (natural(id), id)) > last)
    found = [unfinished[id] for _, id in keys[:limit]]
    items = [Custody(lease, holds_scope(lease), holds_lock(lease)) for lease in found]
    return Page(items, cursor(keys[limit - 1]) if len(keys) > limit else None)


def _known(corpus: Corpus, id: str) -> str:
    if not corpus.board.taken(id):
        raise MissingError(f"No order has the id {id!r}.")
    return corpus.board.resolve(id)


def _needs(corpus: Corpus, id: str) -> tuple[str, ...]:
    order = corpus.board.order(id)
    return tuple(map(corpus.board.linked, order.depends_on)) if order else ()


def _linked(corpus: Corpus, row: Row) -> OrderRow:
    order, lease = corpus.board.order(row.id), corpus.board.lease(row.id)
    parent = corpus.board.linked(order.parent) if order and order.parent else None
    needs, run = _needs(corpus, row.id), lease.run if lease else None
    return OrderRow(**structs.asdict(row), needs=needs, parent=parent, run=run)
