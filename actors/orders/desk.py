"""What an order's actor works with in every phase: the lease, the order and the common moves."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal

from anyio.abc import TaskGroup

from actors.orders import gated
from actors.orders.corpus import Corpus
from actors.orders.leases import Check
from actors.orders.messages import Message
from actors.orders.review.queues import Landings, Reworks
from actors.orders.review.shepherd import Shepherd
from actors.orders.system.heartbeat import Heartbeat
from actors.orders.system.writer import CorpusWriter
from actors.ports.corpus import Deferred
from actors.ports.presence import Presence
from actors.ports.workspaces import Place
from actors.project import Backlog, Project
from actors.reducers.config import Config
from actors.reducers.errors import ActorsError, UnavailableError
from actors.reducers.orders import custody
from actors.reducers.orders.custody import AnyMove, OrderClosing, OrderDeferred, OrderParked
from actors.reducers.orders.lease import HELD, Lease
from actors.reducers.orders.order import Order
from actors.reducers.process import Process
from actors.reducers.triggers.operation import stand_in
from actors.runs.aborting import portable
from actors.runs.host import Runs
from actors.runtime.diagnostics import warn
from actors.runtime.waking import patiently

if TYPE_CHECKING:
    from actors.orders.peers.lookout import Lookout


@dataclass(frozen=True)
class Services:
    """What all the orders of an engine share."""

    project: Project
    backlog: Backlog
    presence: Presence
    corpus: Corpus
    heartbeat: Heartbeat
    writer: CorpusWriter
    runs: Runs
    config: Callable[[], Config]
    may_run: Callable[[str], bool]
    post: Callable[[str, Message], None]
    shepherd: Shepherd
    landings: Landings
    reworks: Reworks
    tasks: TaskGroup
    lookout: "Lookout | None"  # if it has peers

    def orphaning(self, lease: Lease, now_ms: int) -> Literal["dead", "expired"] | None:
        """Why this engine may step in for the lease's holder, if it may."""
        far = self.project.elsewhere(lease.holder)
        if self.lookout and far and not self.lookout.is_silent(lease):
            return None
        return custody.orphaning(lease, not self.presence.dead(lease.holder or ""), now_ms)


class Desk:
    def __init__(self, services: Services, id: str) -> None:
        self.services = services
        self.id = id
        self.me = services.presence.me
        self.corpus = services.corpus

    @property
    def lease(self) -> Lease:
        return self.corpus.leases.known(self.id)

    @property
    def order(self) -> Order | None:
        return stand_in(self.lease) or self.corpus.board.order(self.id)

    @property
    def process(self) -> Process | None:
        pinned = self.services.config().processes.get(order.kind) if (order := self.order) else None
        return pinned.process if pinned else None

    @property
    def why_gone(self) -> str | None:
        """Why nobody wants its work any more, if so."""
        if (order := self.order) and order.standing in ("done", "cancelled"):
            return f"It was marked {order.standing} by hand."
        return None if order or self.corpus.board.has(self.id) else "Its file was removed."

    async def read_lease(self) -> Lease:
        """It outwaits a store that is out of reach, which is no fault of the order's."""
        return self._noticed(await patiently(partial(self.corpus.leases.read, self.id)))

    async def make(self, move: AnyMove, check: Check = lambda _: None) -> Lease:
        await self.corpus.count(move)
        run, ours = self.lease.run, self.lease.holder == self.me and self.lease.phase in HELD
        lease = self._noticed(await self.corpus.leases.make(move, check))
        # A run that was taken over stays with the heartbeat, which finds that out and stops it.
        if run and ours and lease.phase not in HELD:
            self.services.heartbeat.let_go(run)
        self.corpus.changed.fire()
        self.services.presence.ring()
        return lease

    async def decide_done(self, lease: Lease, *, merged: bool, digest: str | None = None) -> str:
        """If its team's kernel refuses, it is parked instead, and the reason is returned."""
        if refusal := await gated.completion(self.services.project, lease):
            if (lease.phase, lease.note) != ("parked", refusal):
                await self.park(lease, refusal)
            return refusal
        expiry = self.services.heartbeat.expiry()
        await self.make(OrderClosing(self.id, lease.revision, self.me, expiry, merged, digest))
        return ""

    async def park(
        self, lease: Lease, reason: str, order: Order | None = None, *, failed: bool = False
    ) -> None:
        """It stays parked for as long as it is defined as `order` is, or as it was claimed."""
        digest = order.digest if order else lease.digest
        reason = self._publishable(lease, reason)
        await self.make(OrderParked(self.id, lease.revision, reason, digest, failed))

    async def defer(self, lease: Lease, deferred: Deferred) -> None:
        """The reconciler has it try again. A forge is asked less often each time."""
        shepherd = self.services.shepherd
        if deferred.proposed:
            shepherd.backoff.clear(self.id)
        elif shepherd.on_remote:
            shepherd.backoff.failed(self.id, 0 if deferred.brief else shepherd.poll_ms)
        reason = self._publishable(lease, self.services.project.masks().message(deferred.reason))
        if lease.note != reason:
            proposed = deferred.proposed and not lease.children
            facts = (reason, not deferred.brief)
            await self.make(OrderDeferred(self.id, lease.revision, *facts, proposed=proposed))

    async def tidy(self, lease: Lease, *, last_chance: bool = False) -> None:
        """Save and remove the workspaces that this lease has left behind, never a successor's.

        At the `last_chance`, trouble that will pass is raised, so that the caller tries again.
        """
        if lease.phase in HELD and lease.workspace == 1:
            return  # it is in its first, and looking lists those of every order
        if lease.phase == "delivering":  # others may have finished that, and `retry --from` begun
            lease = await self.corpus.leases.read(self.id)
        workspaces = self.services.project.workspaces
        for place in await workspaces.places(self.id):
            wanted = lease.phase in HELD or (lease.phase == "open" and lease.resume)
            in_use = wanted and place.epoch == lease.workspace
            if place.epoch <= lease.fence and not in_use:
                try:
                    await workspaces.discard(place)
                except ActorsError as error:
                    if last_chance and isinstance(error, UnavailableError):
                        raise
                    warn("workspace kept", error, folder=workspaces.folder(place))

    def _publishable(self, lease: Lease, note: str) -> str:
        """Among peers a lease is pushed, and its note may quote any error."""
        project = self.services.project
        return portable(project, Place(self.id, lease.workspace), note) if project.shared else note

    def _noticed(self, lease: Lease) -> Lease:
        for each in (self.services.shepherd, self.services.landings, self.services.reworks):
            each.notice(lease)
        return lease
