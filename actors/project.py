"""The ports of one project, as the composition root or a simulation supplies them."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from actors.ports.artifacts import Artifacts
from actors.ports.clock import Clock, Ids
from actors.ports.coordination import Coordination, SharedCoordination, Stowage
from actors.ports.corpus import OrderSource
from actors.ports.definitions import Definitions
from actors.ports.executor import Executor, Outputs
from actors.ports.fingerprints import Fingerprints
from actors.ports.log import Log, Tables
from actors.ports.presence import Presence
from actors.ports.spans import SpanSink
from actors.ports.storage import Storage
from actors.ports.workers import Parcels
from actors.ports.workspaces import Reviews, ScratchCopies, Workspaces
from actors.reducers.errors import UsageError
from actors.reducers.masking import Masks
from actors.reducers.peers.machines import machine_of
from actors.reducers.runs.job import Failed, Job

if TYPE_CHECKING:
    from actors.ports.gate import Gate
    from actors.ports.seats import SeatFiles


class SystemActor(NamedTuple):
    """One that the root adds to an engine's own. It is given the engine."""

    name: str
    run: Callable[[Any], Awaitable[None]]
    dispatching: bool = False  # only an engine that works through the backlog has it


async def _fit(base: str, snapshot: str) -> str:
    return ""


@dataclass(frozen=True)
class Backlog:
    """The ports that orders need and runs do not."""

    source: OrderSource
    coordination: Coordination
    reviews: Reviews
    checked_out: Callable[[], str | None] = lambda: None  # the branch that the user is on
    fetch: Callable[[], Awaitable[None]] | None = None  # brings a remote corpus up to date
    branches: Reviews | None = None  # local ones, if `reviews` is a forge
    shared: SharedCoordination | None = None  # `coordination` itself, if it is on a remote
    stowage: Stowage | None = None  # for what travels with those leases
    publishes_outputs: bool = False  # all artifacts do
    before_peers: Coordination | None = None  # the clone's own leases, once it shares others
    # Why a snapshot must stay on this machine, given its base; or "".
    unfit: Callable[[str, str], Awaitable[str]] = _fit
    admit: Callable[[], Awaitable[None]] | None = None  # refuses a clone that must not dispatch

    @property
    def local_reviews(self) -> Reviews:
        """For work that belongs to no order, and so stays on this machine."""
        return self.branches or self.reviews


async def _no_answer(engine: str) -> bytes | None:
    return None


@dataclass(frozen=True)
class Project:
    root: str
    log: Log
    tables: Tables
    outputs: Outputs
    definitions: Definitions
    workspaces: Workspaces
    clock: Clock
    ids: Ids
    live_engines: Callable[[], set[str]]
    join: Callable[[], AbstractAsyncContextManager[tuple[Presence, Executor]]]
    backlog: Backlog | None = None
    artifacts: Artifacts | None = None
    fingerprints: Fingerprints | None = None
    # Why a job's input schema would refuse it, so that nobody is asked to approve it in vain.
    unfit_input: Callable[[Job], Awaitable[Failed | None]] | None = None
    # Who sits in a seat, and in which role. It refuses a seat that may carry out no effect.
    effect_seat: "Callable[[Project, str], Awaitable[str]] | None" = None
    # What a live engine is `answering`, or None. A suspended one never replies.
    ask_engine: Callable[[str], Awaitable[bytes | None]] = _no_answer
    ring_engines: Callable[[], None] = lambda: None  # as `Presence.ring`, without joining them
    storage: Callable[[], Storage] | None = None
    span_sink: Callable[[str], SpanSink] | None = None  # given a collector's address
    masks: Callable[[], Masks] = Masks  # of its secrets, as they are now
    # Ends a run's attempts that outlived their engine on workers. True if one may yet act.
    recall: Callable[[str], Awaitable[bool]] | None = None
    gate: "Gate | None" = None  # if it has a team
    seat_files: "Callable[[], SeatFiles] | None" = None  # what its seats are given, and send
    actors: tuple[SystemActor, ...] = ()
    parcels: Parcels | None = None  # if other machines share the log
    scratch_copies: ScratchCopies | None = None  # if other machines may take its runs over
    release_memory: Callable[[], Awaitable[None]] | None = None  # to the system, what it can spare
    store: str = ""  # the folder of its log
    folder: str = ""  # where the caller is, relative to the root
    principal: str = "user"
    inside_step: bool = False  # the caller is one of this project's own steps

    @property
    def shared(self) -> SharedCoordination | None:
        """Its leases, if it is one of several peers, each with a log of its own."""
        return self.backlog.shared if self.backlog else None

    def elsewhere(self, engine: str | None) -> bool:
        """Whether the engine is another peer's."""
        return bool(self.shared and machine_of(engine) not in ("", self.shared.machine))

    def require_backlog(self) -> Backlog:
        if self.backlog is None:
            self.definitions.config()  # a mistake in it may be what hides the orders
            raise UsageError(
                f"{self.root} is not in a git repository, which orders and worktrees need. "
                "Run `git init` and `actors init`, or try `actors demo`. For orders without git, "
                'set source = "embedded" under [orders] in actors.toml.'
            )
        return self.backlog
