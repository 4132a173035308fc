"""The PR shepherd: looks at each review in turn, and wakes the orders that have news."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import anyio
from msgspec.structs import replace

from actors.orders.corpus import Corpus
from actors.orders.review.backoff import Backoff
from actors.orders.system.outages import record_outage
from actors.project import Project
from actors.reducers.config import Config
from actors.reducers.durations import millis
from actors.reducers.errors import ActorsError, UnavailableError
from actors.reducers.orders.feedback import Standing
from actors.reducers.orders.lease import Change, Lease
from actors.reducers.orders.review.remarks import cleaned
from actors.reducers.orders.review.rounds import Sight
from actors.runtime.diagnostics import warn
from actors.runtime.waking import wait_at_most

_TICK_S = 0.25
_TICKS_PER_POLL = 20
SETTLE_MS = 30 * 60_000  # how long anything waits for the forge's checks
_LOCAL_REST = 4  # times as long as the looks took, since they share git with the runs
_FORGE = ""  # in the backoff, for all reviews at once


@dataclass(slots=True)
class _Watch:
    change: Change
    since_ms: int  # from when its checks have been running, as far as is known
    looked_ms: int
    revision: str  # of the corpus, at that look
    sight: Sight | None = None
    had_last_look: bool = False


class Shepherd:
    def __init__(
        self,
        project: Project,
        corpus: Corpus,
        config: Callable[[], Config],
        nudge: Callable[[str], None],
    ) -> None:
        self.backoff = Backoff(project.clock)  # of what each order sends to the remote
        self.on_forge = bool(config().forge.github)
        self.on_remote = self.on_forge or bool(config().coordination.remote)  # work is pushed
        self._project = project
        self._reviews = project.require_backlog().reviews
        self._corpus = corpus
        self._config = config
        self._nudge = nudge
        self._looks = Backoff(project.clock)
        self._watches: dict[str, _Watch] = {}
        self._one_at_a_time = asyncio.Lock()

    @property
    def poll_ms(self) -> int:
        return millis(self._config().forge.poll)

    def notice(self, lease: Lease) -> None:
        watch, change = self._watches.get(lease.order), lease.on_offer
        if not change:
            self._watches.pop(lease.order, None)
        elif not watch or watch.change != change:
            now_ms = self._project.clock.elapsed_ms()
            self._watches[lease.order] = _Watch(change, now_ms, now_ms, change.base)
            self._corpus.changed.fire()

    def sight(self, lease: Lease) -> Sight | None:
        watch = self._watches.get(lease.order)
        return watch.sight if watch and watch.change == lease.on_offer else None

    def cannot_read(self, lease: Lease) -> bool:
        return self._looks.failing(_FORGE) or self._looks.failing(lease.order)

    async def is_merged(self, lease: Lease) -> bool:
        sight = self.sight(lease)
        if sight and sight.standing and sight.standing.state == "merged":
            return True
        return bool(lease.on_offer and await self._reviews.merged(lease.on_offer))

    async def look(self, lease: Lease) -> Standing:
        """Where the lease's review stands now. If that is news, its order is woken."""
        self.notice(lease)
        return await self._look(lease.order, self._watches[lease.order])

    async def run(self) -> None:
        while True:
            woken, began = self._corpus.changed.next(), anyio.current_time()
            await self.look_around()
            took = 0 if self.on_forge else anyio.current_time() - began
            await anyio.sleep(max(_TICK_S, took * _LOCAL_REST))
            if self.on_forge and self._watches:
                await wait_at_most(woken, self.poll_ms / 1000 / _TICKS_PER_POLL)
            elif not any(self._due(*it) for it in self._watches.items()):
                await woken.wait()

    async def look_around(self, *, last: bool = False) -> None:
        """The `last` look, before an engine ends, does not wait for the time of the next poll."""
        for order, watch in list(self._watches.items()):
            owed = last and self.on_forge and not watch.had_last_look
            ready = self._looks.due(_FORGE) and self._looks.due(order)
            if ready and self._watches.get(order) is watch and (owed or self._due(order, watch)):
                watch.had_last_look |= last
                with suppress(ActorsError):  # it is in the backoff, or in the sight
                    await self._look(order, watch)

    def _due(self, order: str, watch: _Watch) -> bool:
        if self.on_forge:
            return self._project.clock.elapsed_ms() - watch.looked_ms >= self.poll_ms
        # The reconciler sees local merges, and an automatic merge finds its own conflicts.
        lease = self._corpus.leases.known(order)
        awaits_person = lease.phase == "review" and not lease.auto_merge
        return awaits_person and watch.revision != self._corpus.revision

    async def _look(self, order: str, watch: _Watch) -> Standing:
        async with self._one_at_a_time:
            revision = self._corpus.revision
            try:
                standing = await self._reviews.look(watch.change)
            except UnavailableError as error:
                warn("review not read", error, order=order)
                self._looks.failed(_FORGE, self.poll_ms if self.on_forge else 0)
                if self.on_forge:
                    await record_outage(self._project, "forge", error)
                raise
            except ActorsError as error:
                self._looks.failed(order, self.poll_ms)
                said = self._project.masks().message(str(error))
                self._see(order, watch, Sight(watch.change, None, error=said))
                raise
            if self.on_forge:
                await record_outage(self._project, "forge", None)
            self._looks.clear(_FORGE)
            self._looks.clear(order)
            watch.revision, watch.looked_ms = revision, self._project.clock.elapsed_ms()
            sight = self._sight(order, watch, standing)
            self._see(order, watch, sight)
            assert sight.standing
            return sight.standing

    def _sight(self, order: str, watch: _Watch, standing: Standing) -> Sight:
        before = watch.sight.standing if watch.sight else None
        if standing.head != (before.head if before else standing.head):
            watch.since_ms = watch.looked_ms
        age_ms = watch.looked_ms - watch.since_ms
        # Just after a push, a forge has no checks to show yet, which looks as if all had passed.
        early = self.on_forge and age_ms < self.poll_ms
        settled = standing.settled and not (early and self._corpus.leases.known(order).auto_merge)
        masks = self._project.masks()
        remarks = tuple(cleaned(remark, masks) for remark in standing.remarks)
        overdue = not (settled or early) and age_ms >= SETTLE_MS
        return Sight(watch.change, replace(standing, remarks=remarks, settled=settled), overdue)

    def _see(self, order: str, watch: _Watch, sight: Sight) -> None:
        if sight != watch.sight:
            watch.sight = sight
            self._nudge(order)
