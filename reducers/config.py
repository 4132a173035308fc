"""What actors.toml says, once read."""

from typing import TYPE_CHECKING, Literal

from msgspec import Struct, field

from actors.reducers.agents.route import Route
from actors.reducers.control.settings import Control, OtherProject
from actors.reducers.durations import Duration
from actors.reducers.graph.format import Strict
from actors.reducers.process import Pinned

if TYPE_CHECKING:
    from actors.reducers.team.profile import Profile


class EngineConfig(Strict, frozen=True):
    jobs: int = 4
    lease_ttl: Duration = "60s"
    grace: Duration = "5s"  # from TERM to KILL
    log_limit_mb: int = 16  # for each attempt
    worktrees: str | None = None
    branch_prefix: str = "actors"
    max_running: int | None = None  # orders, over all engines
    max_review: int | None = None
    tags: tuple[str, ...] = ()  # what this machine has
    notify: str | None = None  # a command, run when something needs a person
    breaker: int = 5  # failed orders in a row that pause dispatch
    runner: Literal["local", "temporal"] = "local"  # where steps run


class Match(Strict, frozen=True):
    """Patterns for the fields of an order. Each key that is given must fit."""

    id: tuple[str, ...] = ()
    title: tuple[str, ...] = ()
    path: tuple[str, ...] = ()
    kind: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    milestone: tuple[str, ...] = ()
    priority: tuple[str, ...] = ()
    impact: tuple[str, ...] = ()
    complexity: tuple[str, ...] = ()
    filled: tuple[str, ...] = ()


class OrderFilter(Strict, frozen=True):
    hold: Match = Match()
    unless: Match | None = None
    reason: str = ""


class Limit(Strict, frozen=True):
    """How many orders may hold a scope that overlaps these patterns, and who merges there."""

    patterns: tuple[str, ...]
    limit: int | None = None
    merge: Literal["human"] | None = None


class OrdersConfig(Strict, frozen=True):
    dir: str = "work"
    branch: str = "main"
    source: Literal["git", "embedded"] = "git"
    statuses: dict[str, Literal["draft", "ready", "taken", "done", "cancelled"]] = field(
        default_factory=dict
    )
    labels: tuple[str, ...] = ()
    limits: dict[str, Limit] = field(default_factory=dict)
    filters: dict[str, OrderFilter] = field(default_factory=dict)
    first: tuple[Match, ...] = ()


class Pool(Strict, frozen=True):
    """A limit that all runs share: attempts at once, attempts started in any window, or both."""

    concurrency: int | None = None
    rate: int | None = None
    per: Duration = "1m"


class Secret(Strict, frozen=True):
    """Where a secret's value is: in a variable of the engine, or in a file. Never here."""

    env: str | None = None
    file: str | None = None


class Budget(Strict, frozen=True):
    step_usd: float | None = None
    step_tokens: int | None = None
    order_usd: float | None = None
    order_tokens: int | None = None
    day_usd: float | None = None  # in any 24 hours
    day_tokens: int | None = None


class Forge(Strict, frozen=True):
    """Without `github`, review happens on local branches."""

    github: str | None = None  # the remote
    api: str | None = None  # its address, if the remote's does not tell
    repository: str | None = None  # `owner/name`, likewise
    poll: Duration = "60s"


class Http(Strict, frozen=True):
    """The read-only API. Without a `port`, it takes a free one and keeps it."""

    port: int = 0
    origins: tuple[str, ...] = ()  # of the external dashboards that may read it


class Peers(Strict, frozen=True):
    """Without `remote`, leases stay in this repository."""

    remote: str | None = None
    pushes_per_minute: int | None = None  # of each engine; without it, six in a heartbeat
    publish_outputs: bool = False  # scratch folders and artifacts go to the remote


class Store(Strict, frozen=True):
    """Without `url`, the log is a SQLite file on this machine."""

    url: str | None = None
    namespace: str | None = None


class Temporal(Strict, frozen=True):
    """The server through which steps reach workers."""

    address: str = ""  # `host:port`
    namespace: str = "default"
    tls: bool = False  # once read, it is on unless the server is on this machine
    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    secret: str | None = None  # the one that holds an API key


class Gc(Strict, frozen=True):
    keep: Duration = "30d"  # after it ended


class Telemetry(Strict, frozen=True):
    traces: str = ""  # the address of an OTLP/HTTP collector


class Config(Struct, frozen=True):
    """`files` are the project-relative paths it was, or could have been, read from."""

    engine: EngineConfig = field(default_factory=EngineConfig)
    orders: OrdersConfig = field(default_factory=OrdersConfig)
    pools: dict[str, Pool] = field(default_factory=dict)
    secrets: dict[str, Secret] = field(default_factory=dict)
    agents: dict[str, Route] = field(default_factory=dict)
    budget: Budget = field(default_factory=Budget)
    forge: Forge = field(default_factory=Forge)
    coordination: Peers = field(default_factory=Peers)
    store: Store = field(default_factory=Store)
    temporal: Temporal = field(default_factory=Temporal)
    http: Http = field(default_factory=Http)
    control: Control = field(default_factory=Control)
    projects: dict[str, OtherProject] = field(default_factory=dict)
    gc: Gc = field(default_factory=Gc)
    telemetry: Telemetry = field(default_factory=Telemetry)
    team: "Profile | None" = None
    processes: dict[str, Pinned] = field(default_factory=dict)
    files: tuple[str, ...] = ()
