"""The reconciler: compares leases, log, workspaces and corpus, and wakes whatever is behind.

It is level-triggered. A missed ring or a lost message only delays things until the next look.
"""

from collections.abc import Callable, Container
from functools import partial

from actors.orders.desk import Services
from actors.orders.leases import logged_revision
from actors.reducers.orders.backlog.index import is_closed
from actors.reducers.orders.custody import MOVE_TYPES
from actors.reducers.orders.lease import HELD, IN_FLIGHT, Lease
from actors.runtime.cursor import Cursor
from actors.runtime.waking import Pulse, patiently, wait_at_most

_TICK_S = 0.35
_TICKS_PER_LOOK = 4  # while nothing changes
_TICKS_PER_IDLE_LOOK = 8  # and nothing is under way either
_TICKS_PER_SWEEP = 16


class Reconciler:
    def __init__(
        self,
        services: Services,
        nudge: Callable[[str], None],
        busy: Container[str],
        rung: Pulse,
        position: int,
        on_tick: Callable[[], None],
    ) -> None:
        """`on_tick` is for others who poll, as each waking costs more than a look."""
        self._on_tick = on_tick
        self._services = services
        self._corpus = services.corpus
        self._nudge = nudge
        self._busy = busy
        self._rung = rung
        self._moves = Cursor(services.project.log, position, MOVE_TYPES)
        self._revision = ""
        self._others: set[str] = set()

    async def recover(self) -> None:
        """Pick up after engines that are gone."""
        await patiently(self._services.backlog.source.recover)
        await self._corpus.leases.repair_log()
        places = await self._services.project.workspaces.places()
        for order in [*self._corpus.unfinished, *(place.owner for place in places)]:
            if (lease := self._corpus.leases.known(order)).revision and not self._rests(lease):
                self._nudge(order)

    async def run(self) -> None:
        ticks, was_rung, changed = 0, True, self._corpus.changed.next()
        while True:
            rung, sweep = self._rung.next(), ticks % _TICKS_PER_SWEEP == 0
            period = _TICKS_PER_LOOK if self._corpus.unfinished else _TICKS_PER_IDLE_LOOK
            due = was_rung or changed.is_set() or ticks % period == 0
            lookout = self._services.lookout
            if due or (lookout and lookout.has_news) or await self._corpus.is_behind():
                changed = self._corpus.changed.next()
                await self.look(at_others=was_rung or sweep)
            if sweep:
                await self._reread_resting()
            await wait_at_most(rung, _TICK_S)
            ticks, was_rung = ticks + 1, rung.is_set()
            self._on_tick()

    async def look(self, *, at_others: bool = True) -> None:
        corpus = self._corpus
        if at_others:
            await self._follow_others()
        if self._services.lookout:
            for order in await self._services.lookout.to_attend(self._services.presence.me):
                self._nudge(order)
        self._services.config()
        await corpus.refresh()
        if corpus.board.uncommitted:
            await corpus.check_uncommitted(list(corpus.board.uncommitted))
        new_commit, self._revision = corpus.revision != self._revision, corpus.revision
        edited = set(corpus.take_edited())
        for lease in list(corpus.unfinished.values()):
            order = lease.order
            maybe_merged = new_commit and lease.on_offer
            stalled = order not in self._busy and self._is_stalled(lease)
            if maybe_merged or (order in edited and not self._rests(lease)) or stalled:
                self._nudge(order)
        first = self._services.landings.first()
        if first and first.phase == "review" and first.order not in self._busy:
            self._nudge(first.order)

    async def _follow_others(self) -> None:
        leases = self._corpus.leases
        async for records in self._moves.pages():
            for record in records:
                order = record.stream.removeprefix("order/")
                if logged_revision(record) > leases.known(order).revision:
                    await patiently(partial(leases.read, order))  # the cursor has moved on
                    self._nudge(order)
        alive = self._services.presence.others()
        self._others |= alive
        if gone := self._others - alive:
            # One may have died between moving a lease and logging that.
            await leases.read_all()
            await self.recover()
            self._others -= gone  # only now, so that a look that fails is made again

    async def _reread_resting(self) -> None:
        """A lease without a holder never expires, so nothing else would show a missed move."""
        for lease in [it for it in self._corpus.unfinished.values() if it.holder is None]:
            if await self._corpus.leases.read(lease.order) != lease:
                self._nudge(lease.order)

    def _rests(self, lease: Lease) -> bool:
        """Whether it is parked, and its actor would find nothing to do. There may be thousands."""
        if lease.phase != "parked" or lease.holder or lease.on_offer or self._services.lookout:
            return False
        order = self._corpus.board.order(lease.order)
        return order is not None and not is_closed(order)

    def _is_stalled(self, lease: Lease) -> bool:
        presence = self._services.presence
        if lease.phase not in HELD and not self._services.shepherd.backoff.due(lease.order):
            return False
        if lease.phase == "review":  # one that is queued is woken by a look, or in its turn
            return lease.auto_merge and bool(lease.note) and not (lease.queued or lease.remarks)
        if lease.phase not in IN_FLIGHT or lease.holder is None:
            return False
        if lease.holder == presence.me:
            return lease.phase != "running" or lease.run not in self._services.runs.tickets
        if lease.phase == "running" and not self._services.may_run(lease.order):
            return False
        now_ms = self._services.project.clock.now_ms()
        return self._services.orphaning(lease, now_ms) is not None
