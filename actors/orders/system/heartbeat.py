"""The heartbeat: renews the leases that this engine holds, and says when one can't be trusted."""

import asyncio
from functools import partial

import anyio
from msgspec import Struct

from actors.orders.leases import Leases
from actors.ports.clock import Clock
from actors.reducers.errors import ActorsError
from actors.reducers.orders.custody import StaleError
from actors.reducers.orders.lease import Lease
from actors.reducers.peers.pace import BEATS_PER_TTL
from actors.runs.actor import Abandon
from actors.runs.host import Runs
from actors.runtime.diagnostics import warn
from actors.runtime.waking import patiently

_RENEWALS_AT_ONCE = 128


class _Hold(Struct, gc=False):
    order: str
    fence: int
    until_ms: int  # on the clock that counts sleep
    renewing: bool = False


class Heartbeat:
    def __init__(
        self,
        leases: Leases,
        runs: Runs,
        clock: Clock,
        me: str,
        ttl_ms: int,
        *,
        patient: bool = False,
    ) -> None:
        """A `patient` one gives up no lease until the store says that it is lost."""
        self._patient = patient
        self._leases = leases
        self._runs = runs
        self._clock = clock
        self._me = me
        self._ttl_ms = ttl_ms
        self._holds: dict[str, _Hold] = {}  # by run

    def expiry(self) -> int:
        """When a lease taken now will expire."""
        return self._clock.now_ms() + self._ttl_ms

    def keep(self, lease: Lease) -> None:
        """If the lease is lost, its run is abandoned."""
        assert lease.run
        left_ms = min(lease.expires_ms - self._clock.now_ms(), self._ttl_ms)
        until_ms = self._clock.elapsed_ms() + left_ms
        self._holds[lease.run] = _Hold(lease.order, lease.fence, until_ms)

    def let_go(self, run: str) -> None:
        self._holds.pop(run, None)

    async def holds(self, run: str) -> bool:
        """Free while the last renewal is good; after a sleep it asks the store."""
        hold = self._holds.get(run)
        if hold and self._clock.elapsed_ms() >= hold.until_ms:
            await self._renew(run, hold)
        return hold is not None and self._holds.get(run) is hold

    async def run(self) -> None:
        # Each renewal has a task, so that one lease that is stuck can't let the others expire.
        room = asyncio.Semaphore(_RENEWALS_AT_ONCE)

        async def renew(run: str, hold: _Hold) -> None:
            try:
                await self._renew(run, hold)
            finally:
                room.release()

        async with anyio.create_task_group() as tasks:
            while True:
                await anyio.sleep(self._ttl_ms / BEATS_PER_TTL / 1000)
                for run in list(self._holds):
                    if (hold := self._holds.get(run)) and self._is_due(run, hold):
                        await room.acquire()
                        tasks.start_soon(renew, run, hold)

    def _is_due(self, run: str, hold: _Hold) -> bool:
        """Runs that only wait may be thousands, and a takeover would cost them no work.

        Among peers a renewal also publishes the run, and is the only sign of life.
        """
        half_gone = hold.until_ms - self._clock.elapsed_ms() < self._ttl_ms / 2
        return not hold.renewing and (half_gone or self._patient or run in self._runs.slots)

    async def _renew(self, run: str, hold: _Hold) -> None:
        hold.renewing = True
        try:
            extend = partial(self._extend, run, hold)
            await (patiently(extend) if self._patient else extend())
            return
        except StaleError:
            pass
        except ActorsError as error:
            warn("lease not renewed", error, order=hold.order)
            if self._clock.elapsed_ms() < hold.until_ms:
                return
        finally:
            hold.renewing = False
        if self._holds.get(run) is hold:
            del self._holds[run]
            self._runs.post(run, Abandon())

    async def _extend(self, run: str, hold: _Hold) -> None:
        if self._holds.get(run) is hold:
            until_ms = self._clock.elapsed_ms() + self._ttl_ms
            await self._leases.renew(hold.order, self._me, hold.fence, self.expiry())
            hold.until_ms = until_ms
