"""Seeing what would start, and holding it back."""

from collections.abc import Callable
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from actors.operations.looking.backlog import glance
from actors.orders.controls import change_controls, read_controls
from actors.project import Project
from actors.reducers.orders.lease import HELD
from actors.reducers.orders.scheduling import breaker, forecast
from actors.reducers.orders.scheduling.filters import as_argument
from actors.reducers.orders.scheduling.forecast import Upcoming
from actors.reducers.orders.scheduling.policy import Controls
from actors.runs.accounts import Accounts

MOST_UPCOMING = 100


class Pauses(Struct, frozen=True):
    everything: bool
    orders: list[str]
    message: str


async def next(project: Project, all: bool = False) -> list[Upcoming]:
    corpus = await glance(project)
    leases = corpus.unfinished.values()
    if all:
        return list(forecast.finishing(corpus.board, leases))
    slots = project.definitions.config().engine.jobs - sum(it.phase in HELD for it in leases)
    return list(islice(forecast.starting(corpus.board, slots), MOST_UPCOMING))


async def pause(project: Project, id: str | None = None) -> Pauses:
    """Runs under way go on. On return, no engine that has yet to claim an order will start it."""
    if id is None:
        message = "Paused. Runs under way go on, and nothing else starts until `actors unpause`."
        return _told(await _change(project, lambda old: replace(old, paused=True)), message)
    chosen = (await glance(project)).board.resolve(id)
    new = await _change(project, lambda it: replace(it, paused_orders=it.paused_orders | {chosen}))
    until = f"`actors unpause {as_argument(chosen)}`"
    return _told(new, f"Paused {chosen}. No new run of it starts until {until}.")


async def unpause(project: Project, id: str | None = None) -> Pauses:
    if id is None:
        await Accounts(project).change_pauses(lambda _: {})
        new = await _change(project, breaker.reset)
        still = ", ".join(sorted(new.paused_orders))
        return _told(new, "Unpaused." + (f" Still paused by name: {still}." if still else ""))
    paused = (await read_controls(project.require_backlog().coordination)).paused_orders
    chosen = id if id in paused else (await glance(project)).board.resolve(id)  # it may be gone
    new = await _change(project, lambda it: replace(it, paused_orders=it.paused_orders - {chosen}))
    still = " Everything is still paused, until `actors unpause`." if new.paused else ""
    return _told(new, f"Unpaused {chosen}.{still}")


async def _change(project: Project, change: Callable[[Controls], Controls]) -> Controls:
    return await change_controls(project.require_backlog().coordination, change)


def _told(controls: Controls, message: str) -> Pauses:
    return Pauses(controls.paused, sorted(controls.paused_orders), message)
