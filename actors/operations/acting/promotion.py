"""Turning drafts ready."""

from collections.abc import Sequence
from functools import partial

from msgspec import Struct

from actors.operations.looking.backlog import fresh_corpus
from actors.orders.creation import write_soon
from actors.project import Project
from actors.reducers.errors import UsageError
from actors.reducers.orders.order import Order
from actors.reducers.orders.scheduling.board import Board, Row
from actors.reducers.orders.scheduling.filters import as_argument

_REFUSAL = "Nothing was promoted."


class Promoted(Struct, frozen=True):
    promoted: list[Row]
    already: list[str]  # ids that were ready before


async def promote(project: Project, ids: Sequence[str]) -> Promoted:
    """All or none, in one commit."""
    corpus = await fresh_corpus(project, _REFUSAL)
    board, source = corpus.board, project.require_backlog().source
    while True:
        orders = [_promotable(board, id) for id in dict.fromkeys(map(board.resolve, ids))]
        drafts = [order for order in orders if order.standing == "draft"]
        write = partial(source.promote, drafts, on=corpus.revision)
        if not drafts or await write_soon(project, corpus, write, _REFUSAL):
            already = [order.id for order in orders if order.standing == "ready"]
            return Promoted([board.row(order.id) for order in drafts], already)


def _promotable(board: Board, id: str) -> Order:
    order = board.order(id)
    if order and order.standing in ("draft", "ready"):
        return order
    row = board.row(id)
    reason = row.reason or f"it is {row.status}"
    raise UsageError(
        f"{_REFUSAL} {id} is not a committed draft: {reason}. "
        f"`actors explain {as_argument(id)}` has more."
    )
