"""The order actors of one engine, and the dispatcher that starts them."""

import asyncio
import math
from collections import OrderedDict
from collections.abc import Collection
from dataclasses import dataclass

import anyio
from anyio.abc import TaskGroup

from actors.orders.actor import OrderActor
from actors.orders.corpus import Corpus
from actors.orders.desk import Services
from actors.orders.messages import Message, Nudge, Rework, RunOver, Start, Steer
from actors.orders.review.queues import Landings, Reworks
from actors.orders.review.shepherd import SETTLE_MS, Shepherd
from actors.orders.system.heartbeat import Heartbeat
from actors.orders.system.live_config import LiveConfig
from actors.orders.system.reconciler import Reconciler
from actors.orders.system.writer import CorpusWriter
from actors.orders.triggers.service import Triggers
from actors.ports.presence import Presence
from actors.project import Project
from actors.reducers.commands import CommandSent
from actors.reducers.durations import millis
from actors.reducers.errors import ActorsError
from actors.reducers.orders.lease import HELD, IN_FLIGHT, Lease
from actors.reducers.views import RUNS
from actors.runs.host import Runs
from actors.runtime.cursor import ReadModel
from actors.runtime.supervisor import Cell, Family, keep_running
from actors.runtime.waking import Pulse, wait_at_most

_CRASHES_BEFORE_PARKING = 3
# How long `until_idle` waits for something brief, such as a lock file, before calling it stuck.
_PATIENCE_MS = 30_000
# How long new orders wait for interrupted ones to take their slots back.
_HEAD_START_S = 5
# After a restart every unfinished order is nudged. They take turns, which bounds the memory.
_MOST_NUDGED = 64


@dataclass
class Allowance:
    """How many more orders an engine may start, and until when."""

    orders: float = math.inf
    until_ms: float = math.inf


class Orders:
    """Until `dispatch` is called, it only does what it is asked to."""

    def __init__(
        self, tasks: TaskGroup, project: Project, presence: Presence, runs: Runs, corpus: Corpus
    ) -> None:
        self.corpus = corpus
        self.draining = False
        self.allowance = Allowance()
        self.given_up: dict[str, Exception] = {}
        self._tasks = tasks
        self._project = project
        self._runs = runs
        config = self.config = LiveConfig(project, corpus)
        self._only: Collection[str] | None = None  # None: it dispatches nothing
        self._reconciler: Reconciler | None = None
        self._to_nudge: OrderedDict[str, None] = OrderedDict()
        self._family: Family[Message] = Family(tasks, "order", self._behave, self._on_passive)
        backlog = project.require_backlog()
        ttl_ms = millis(config().engine.lease_ttl)
        heartbeat = Heartbeat(
            corpus.leases, runs, project.clock, presence.me, ttl_ms, patient=bool(project.shared)
        )
        writer = CorpusWriter(backlog, corpus)
        self._shepherd = Shepherd(project, corpus, config, self._nudge)
        self._landings = Landings(corpus, self._will_move)
        self._reworks = Reworks(corpus, config, self._shepherd.backoff)
        lookout = None
        if project.shared:
            from actors.orders.peers.lookout import Lookout

            lookout = Lookout(project, corpus, ttl_ms)
        self._services = Services(
            project, backlog, presence, corpus, heartbeat, writer, runs, config,
            self._may_run, self._post, self._shepherd, self._landings, self._reworks,
            tasks, lookout,
        )  # fmt: skip
        self._triggers = Triggers(self._services, self._family.active, self._fires_nothing)
        tasks.start_soon(keep_running, "heartbeat", heartbeat.run)
        tasks.start_soon(keep_running, "corpus-writer", writer.run, writer.mailbox)

    def __contains__(self, order: object) -> bool:
        """Whether the dispatcher must leave the order alone."""
        return order in self._family.active or order in self._to_nudge or order in self.given_up

    @property
    def busy(self) -> bool:
        return bool(self._family.active or self._runs.tickets)

    @property
    def stranded(self) -> bool:
        """Whether trouble with the forge holds up an order that this engine was to move."""

        def is_stranded(lease: Lease) -> bool:
            if lease.phase == "review":
                return self._shepherd.cannot_read(lease)
            unsent = lease.phase in ("delivering", "closing") and bool(lease.note)
            return unsent and self._shepherd.backoff.failing(lease.order)

        leases = (it for id, it in self.corpus.unfinished.items() if self._may_run(id))
        return self._shepherd.on_remote and any(map(is_stranded, leases))

    async def dispatch(self, only: Collection[str], rung: Pulse, position: int) -> None:
        """Start working through the backlog. The leases were read at log `position` or later."""
        self._only = only
        self._reconciler = Reconciler(
            self._services, self._nudge, self, rung, position, self._triggers.tick
        )
        await self._reconciler.recover()
        self._tasks.start_soon(keep_running, "reconciler", self._reconciler.run)
        self._tasks.start_soon(keep_running, "dispatcher", self._dispatcher)
        self._tasks.start_soon(keep_running, "shepherd", self._shepherd.run)
        self._tasks.start_soon(keep_running, "trigger-service", self._triggers.run)

    async def steer(self, order: str, envelope: CommandSent) -> str:
        self.given_up.pop(order, None)
        await self._family.send(order, message := Steer(envelope))
        return await asyncio.shield(message.reply)

    async def until_spent(self) -> None:
        """Return once the allowance is used up, and what it started has come to rest."""
        while self.may_start() or self.corpus.board.picked:
            woken, timed = self.corpus.changed.next(), self.allowance.until_ms < math.inf
            await (wait_at_most(woken, 1) if timed else woken.wait())
        await self.until_idle()

    async def until_idle(self) -> None:
        """Return once only a person could move anything on."""
        assert self._reconciler
        clock, changed = self._project.clock, self.corpus.changed
        revisions: dict[str, int] = {}
        since_ms = 0
        self._triggers.winding_down = True
        while True:
            woken = changed.next()
            if not self._has_work():
                await self._reconciler.look()
                await changed.until(lambda: not self._family.active)
                await self._shepherd.look_around(last=True)
                await changed.until(lambda: not self._family.active)
                if await self._triggers.fire_due():
                    continue
                pending = await self._pending()
                if pending != revisions:
                    revisions, since_ms = pending, clock.elapsed_ms()
                leases = list(map(self.corpus.leases.known, pending))
                stuck = all(lease.note for lease in leases)
                patience_ms = SETTLE_MS if any(it.queued for it in leases) else 0
                patient = not stuck or clock.elapsed_ms() - since_ms < patience_ms + _PATIENCE_MS
                if not (self._has_work() or (pending and patient)):
                    return
                woken = changed.next()
            await wait_at_most(woken, 1)

    async def _pending(self) -> dict[str, int]:
        """The leases that will move without a person, perhaps in another engine."""
        me = self._services.presence.me
        moving = {
            f"run/{lease.run}": lease
            for order, lease in self.corpus.unfinished.items()
            if (lease.phase in IN_FLIGHT or (lease.phase == "review" and lease.note))
            and not (lease.needs_person or lease.remarks)
            and order not in self.given_up
            and (lease.holder == me or self._may_run(order))
        }
        runs = await ReadModel(self._project.log, self._project.tables, RUNS).get(moving)
        return {
            lease.order: lease.revision
            for stream, lease in moving.items()
            if not (lease.phase == "running" and stream in runs and runs[stream].open_ended)
        }

    def _has_work(self) -> bool:
        if self._family.active or not self._runs.slots.idle:
            return True
        return self.may_start() and bool(self._reworks.next(self) or self.corpus.board.next(self))

    def may_start(self) -> bool:
        allowance, now_ms = self.allowance, self._project.clock.now_ms()
        return not self.draining and allowance.orders > 0 and now_ms < allowance.until_ms

    def _has_room(self) -> bool:
        """The next landing has the first call on a slot, or finished work would pile up."""
        if not (self._runs.slots.free and self.may_start()) or self._is_offline():
            return False
        first, me = self._landings.first(), self._services.presence.me
        return not first or first.run in self._runs.tickets or first.holder not in (None, me)

    def _may_claim(self) -> bool:
        return self._has_room() and not self._reworks.holds_claims

    async def _dispatcher(self) -> None:
        corpus, slots = self.corpus, self._runs.slots
        held = [order for order, lease in corpus.unfinished.items() if lease.phase in HELD]
        with anyio.move_on_after(_HEAD_START_S):
            await corpus.changed.until(lambda: self._family.active.keys().isdisjoint(held))
        while True:
            woken = corpus.changed.next()
            while self._has_room() and (id := self._reworks.next(skip=self)):
                slots.take(run := self._project.ids.mint("R", 10))
                self._reworks.picked.add(id)
                self._post(id, Rework(run))
            while self._may_claim() and (order := corpus.board.next(skip=self)):
                run = self._project.ids.mint("R", 10)
                slots.take(run)
                self.allowance.orders -= 1
                overdue = corpus.board.pick(order)
                self._post(order.id, Start(order, corpus.leases.known(order.id).revision, run))
                if overdue:
                    await corpus.mark_overdue(overdue)
            # Nothing fires when the backoff of a rework ends.
            await (wait_at_most(woken, 1) if self._reworks.waiting else woken.wait())

    async def _behave(self, cell: Cell[Message]) -> None:
        actor = OrderActor(self._services, cell.name)
        if (error := cell.last_error) and not cell.mailbox:
            cell.mailbox.post(Nudge())
        if error and cell.restarts >= _CRASHES_BEFORE_PARKING:
            known = isinstance(error, ActorsError)
            await actor.park(str(error) if known else f"The engine keeps failing on it: {error!r}")
        while cell.mailbox:
            message = cell.mailbox.take_one()
            try:
                await actor.handle(message)
            except Exception:
                # Hosting the run again would passivate this actor, and forget its crashes.
                if isinstance(message, RunOver):
                    cell.mailbox.post(message)
                raise
            finally:
                self._unpick(cell.name, message)

    def _unpick(self, id: str, message: Message) -> None:
        if isinstance(message, Rework):
            self._reworks.picked.discard(id)
            self.corpus.changed.fire()
        if isinstance(message, Start) and message.order.id in self.corpus.board.picked:
            self.corpus.board.unpick(message.order.id)
            self.allowance.orders += message.run not in self._runs.tickets
            self.corpus.changed.fire()

    def _on_passive(self, cell: Cell[Message], failure: Exception | None) -> None:
        if failure:
            self.given_up[cell.name] = failure
            for message in cell.mailbox.take():
                self._unpick(cell.name, message)
                if isinstance(message, Steer):
                    message.reply.set_exception(failure)
        while self._to_nudge and len(self._family.active) < _MOST_NUDGED:
            self._nudge(self._to_nudge.popitem(last=False)[0])
        if not self._to_nudge:
            self._to_nudge.clear()  # or it keeps its largest size
        self.corpus.changed.fire()

    def _post(self, order: str, message: Message) -> None:
        self._family.activate(order).post(message)

    def _nudge(self, order: str) -> None:
        cell = self._family.active.get(order)
        if order in self.given_up or (cell and cell.mailbox):
            return
        if cell or len(self._family.active) < _MOST_NUDGED:
            self._post(order, Nudge())
        else:
            self._to_nudge[order] = None

    def _fires_nothing(self) -> bool:
        paused = self.corpus.board.controls.paused
        return not self.may_start() or bool(self._only) or paused or self._is_offline()

    def _is_offline(self) -> bool:
        return bool(self._project.shared and self._project.shared.trouble)

    def _will_move(self, lease: Lease) -> bool:
        if lease.holder in (None, self._services.presence.me):
            return self._may_run(lease.order) and lease.order not in self.given_up
        return self._may_run(lease.order) or self._services.presence.alive(lease.holder or "")

    def _may_run(self, order: str) -> bool:
        return self._only is not None and (not self._only or order in self._only)
