"""The one way that new orders reach the corpus."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

import anyio

from actors.orders.corpus import Corpus
from actors.ports.corpus import Deferred, Moved, Written
from actors.project import Project
from actors.reducers.errors import RefusedError, UsageError
from actors.reducers.masking import Masks
from actors.reducers.orders.order import NewOrder
from actors.reducers.scopes.patterns import pattern_fault

_PATIENCE_MS = 10_000


def require_no_secret(orders: Sequence[NewOrder], masks: Masks) -> None:
    for order in orders:
        parts = (order.id, order.title, order.body, order.kind or "", *order.scope, *order.labels)
        for secret in masks.found_in("\n".join(parts).encode(errors="replace")).values():
            which = "The order" if len(orders) == 1 else f"The order {masks.text(order.id)}"
            raise UsageError(
                f"{which} holds the secret {secret}, and an order is committed. Take it out, "
                "and list it in the `secrets` of the step that needs it."
            )


def require_sound_scope(title: str, patterns: Sequence[str]) -> None:
    for fault in filter(None, map(pattern_fault, patterns)):
        raise UsageError(f"In the scope of {title!r}, {fault}.")


async def commit_new(project: Project, corpus: Corpus, orders: Sequence[NewOrder]) -> bool:
    """All or none. False if the corpus had moved on. Either way, it is up to date afterwards."""
    require_no_secret(orders, project.masks())
    for order in orders:
        require_sound_scope(order.title, order.scope)
    write = partial(project.require_backlog().source.create, orders, on=corpus.revision)
    which = "order was" if len(orders) == 1 else "orders were"
    return await write_soon(project, corpus, write, f"The {which} not submitted.")


async def write_soon(
    project: Project,
    corpus: Corpus,
    write: Callable[[], Awaitable[Written | Moved | Deferred]],
    refusal: str,
) -> bool:
    """Wait out what passes by itself, and refuse the rest. False if the corpus had moved on."""
    deadline_ms = project.clock.elapsed_ms() + _PATIENCE_MS
    while isinstance(result := await write(), Deferred):
        if result.proposed:
            await corpus.load()  # which lists the orders as waiting for it
            return True
        if not result.brief or project.clock.elapsed_ms() > deadline_ms:
            raise RefusedError(f"{refusal} {result.reason}")
        await anyio.sleep(0.1)
    await corpus.refresh()
    return isinstance(result, Written)
