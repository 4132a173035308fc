"""Committing new orders."""

from collections.abc import Callable, Sequence

import anyio
from msgspec import Struct

from actors.operations.looking.backlog import fresh_corpus
from actors.orders.creation import commit_new, require_no_secret, require_sound_scope
from actors.ports.corpus import Deferred
from actors.ports.destinations import Delivered, Destination
from actors.project import Project
from actors.reducers.control.requests import id_for, is_copy
from actors.reducers.errors import RefusedError, UsageError, suggestion
from actors.reducers.orders.order import NewOrder
from actors.reducers.orders.scheduling.board import Row
from actors.reducers.surface.plans import Planned, missing

_PATIENCE_MS = 10_000


class Submitted(Struct, frozen=True):
    created: list[Row]
    existing: list[str]  # ids


async def submit(
    project: Project,
    title: str,
    body: str = "",
    draft: bool = False,
    kind: str | None = None,
    id: str | None = None,
    scope: Sequence[str] = (),
    depends_on: Sequence[str] = (),
    key: str | None = None,
) -> Row:
    """Asked again with the same `key`, it finds the order that it committed before."""
    id = _checked_id(title, id, kind)
    corpus = await fresh_corpus(project, "Nothing was submitted.")
    board = corpus.board
    links = tuple(map(board.resolve, depends_on))
    while True:
        chosen = id or (id_for(key) if key else _mint(project, board.taken))
        order = NewOrder(chosen, title, body, draft, kind, tuple(scope), links)
        if id and board.taken(id) and not (key and any(is_copy(it, order) for it in board.files())):
            raise UsageError(f"There is already an order {id}. Choose another id, or leave it out.")
        if board.has(chosen) or await commit_new(project, corpus, [order]):
            return board.row(board.resolve(chosen))


async def submit_to(
    project: Project,
    destination: Destination,
    title: str,
    body: str = "",
    draft: bool = False,
    kind: str | None = None,
    id: str | None = None,
    scope: Sequence[str] = (),
    depends_on: Sequence[str] = (),
) -> Delivered:
    """Deliver an order to another project. Its kind, scope and links are in that one's terms."""
    id = _checked_id(title, id, kind)
    require_sound_scope(title, scope)
    deadline_ms = project.clock.elapsed_ms() + _PATIENCE_MS
    while True:
        known = {it.casefold(): it for it in await destination.ids()}
        if id and id.casefold() in known:
            raise UsageError(f"It already has an order {id}. Choose another id, or leave it out.")
        for link in depends_on:
            if link.casefold() not in known:
                hint = suggestion(link, known.values())
                raise UsageError(f"It has no order {link!r} to depend on.{hint}")
        chosen = id or _mint(project, known.__contains__)
        links = tuple(known[link.casefold()] for link in depends_on)
        order = NewOrder(chosen, title, body, draft, kind, tuple(scope), links)
        require_no_secret([order], project.masks())
        if isinstance(result := await destination.deliver(order), Delivered):
            return result
        if isinstance(result, Deferred):
            if not result.brief or project.clock.elapsed_ms() > deadline_ms:
                raise RefusedError(f"The order was not submitted. {result.reason}")
            await anyio.sleep(0.1)


async def submit_plan(project: Project, plan: Sequence[Planned]) -> Submitted:
    """Commit those that are missing, all or none."""
    corpus = await fresh_corpus(project, "Nothing was submitted.")
    board = corpus.board
    while (new := missing(plan, board)) and not await commit_new(project, corpus, new):
        pass  # someone else has committed meanwhile
    created = dict.fromkeys(order.id for order in new)
    existing = [it.order.id for it in plan if it.order.id not in created]
    return Submitted([board.row(id) for id in created], existing)


def _checked_id(title: str, id: str | None, kind: str | None) -> str | None:
    if not title.strip():
        raise UsageError('An order needs a title, as in: actors submit "Retry failed fetches"')
    for name, value in (("id", id), ("kind", kind)):
        if value is not None and not value.strip():
            raise UsageError(f"The {name} is empty. Give one, or leave the option out.")
    return id and id.strip()


def _mint(project: Project, taken: Callable[[str], bool]) -> str:
    while taken((id := project.ids.mint("T", 6)).casefold()):
        pass
    return id
