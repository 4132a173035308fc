"""The processes that `use` can name."""

from functools import partial

from msgspec import json

from actors.reducers.config import OrdersConfig
from actors.reducers.durations import Duration, millis
from actors.reducers.graph.format import Strict
from actors.reducers.surface.processes.recipes import Recipe
from actors.reducers.surface.sources import Table
from actors.sdlc.delivery import Delivery, delivery
from actors.sdlc.implementation import Implementation, implementation

# -P keeps the worktree's own modules from shadowing ours.
_COMMAND = """exec "$ACTORS_PYTHON" -P -c 'import actors.root; actors.root.upkeep()'"""


class NoOptions(Strict, frozen=True):
    pass


class Aging(Strict, frozen=True):
    stale_after: Duration = "30d"
    rotten_after: Duration = "90d"


def _upkeep(chore: str, options: Strict, orders: OrdersConfig) -> Table:
    """The settings are pinned here, since none may be read from a run's worktree."""
    if orders.source != "git":
        raise ValueError('Upkeep edits order files, so it needs orders.source = "git".')
    given = {"chore": chore, "options": options, "orders": orders}
    return {
        "workspace": "worktree",
        "merge": "human",
        "steps": {chore: {"run": _COMMAND, "env": {"UPKEEP": json.encode(given).decode()}}},
    }


def _aging(options: Aging, orders: OrdersConfig) -> Table:
    if not 0 < millis(options.stale_after) < millis(options.rotten_after):
        raise ValueError("stale_after must be above zero, and rotten_after longer than it.")
    return _upkeep("aging", options, orders)


RECIPES = {
    "sdlc.implementation": Recipe(Implementation, implementation),
    "sdlc.delivery": Recipe(Delivery, delivery),
    "sdlc.aging": Recipe(Aging, _aging),
    "sdlc.archive": Recipe(NoOptions, partial(_upkeep, "archive")),
    "sdlc.triage": Recipe(NoOptions, partial(_upkeep, "triage")),
    "sdlc.fixes": Recipe(NoOptions, partial(_upkeep, "fixes")),
}
