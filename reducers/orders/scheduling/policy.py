"""What a project and its people have said about which orders start, and in what sequence."""

from fnmatch import fnmatchcase

from msgspec import Struct, field

from actors.reducers.agents.route import Route
from actors.reducers.config import Budget, Config, Limit, Match, OrderFilter
from actors.reducers.graph.format import Agent
from actors.reducers.orders.order import Order
from actors.reducers.process import Process

Words = tuple[str, str]  # a reason, and what would change it


class Kind(Struct, frozen=True):
    required: tuple[str, ...] = ()
    max_running: int | None = None
    reviewed: bool = True  # a person merges what it changes
    agents: tuple[Agent, ...] = ()  # its agent steps
    anywhere: bool = False  # its steps go to workers on any machine


class Policy(Struct, frozen=True):
    """The part of the configuration that scheduling reads."""

    kinds: dict[str, Kind]
    tags: frozenset[str] = frozenset()
    labels: tuple[str, ...] = ()
    max_running: int | None = None
    max_review: int | None = None
    limits: dict[str, Limit] = field(default_factory=dict)
    filters: dict[str, OrderFilter] = field(default_factory=dict)
    first: tuple[Match, ...] = ()
    breaker: int = 0
    budget: Budget = field(default_factory=Budget)
    routes: dict[str, Route] = field(default_factory=dict)


class AgentHolds(Struct, frozen=True):
    """What budgets and paused routes hold back: whole kinds, and orders by id."""

    kinds: dict[str, Words] = field(default_factory=dict)
    orders: dict[str, Words] = field(default_factory=dict)
    resets: dict[str, int] = field(default_factory=dict)  # by kind, of quotas worth waiting for


class Controls(Struct, frozen=True, omit_defaults=True):
    """What all engines share beside the leases.

    `overdue` has the orders that were overtaken too often, each with the generation of its lease
    at the time, so that the mark lapses when it is claimed.
    """

    revision: int = 0
    paused: bool = False
    paused_orders: frozenset[str] = frozenset()
    overdue: dict[str, int] = field(default_factory=dict)
    failed: tuple[str, ...] = ()  # the orders that have failed since one last succeeded
    tripped_ms: int = 0  # when the breaker paused everything, if it did


def policy_of(config: Config) -> Policy:
    processes = {name: pinned.process for name, pinned in config.processes.items()}
    kinds = {
        name: Kind(
            it.required,
            it.max_running,
            it.merge == "human" and it.workspace in (None, "worktree"),
            it.document.agents(),
            _goes_anywhere(it, config),
        )
        for name, it in processes.items()
    }
    engine, orders = config.engine, config.orders
    return Policy(
        kinds,
        frozenset(map(str.casefold, engine.tags)),
        orders.labels,
        engine.max_running,
        engine.max_review,
        orders.limits,
        orders.filters,
        orders.first,
        engine.breaker,
        config.budget,
        config.agents,
    )


def _goes_anywhere(process: Process, config: Config) -> bool:
    if config.engine.runner == "local" or process.workspace == "checkout":
        return False
    if process.workspace == "none":
        return True

    from actors.reducers.offers import worktree_travels

    return config.store.url is not None and worktree_travels(process)


def matches(match: Match, order: Order) -> bool:
    """Whether, for each key that is given, one of its patterns fits, in any case."""
    for key in match.__struct_fields__:
        if patterns := getattr(match, key):
            value = getattr(order, key)
            texts = value if isinstance(value, tuple) else (value or "",)
            if not any(fnmatchcase(t.casefold(), p.casefold()) for t in texts for p in patterns):
                return False
    return True
