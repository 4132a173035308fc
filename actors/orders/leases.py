"""Leases as this engine knows them. The coordination store is the truth; the log mirrors it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from operator import attrgetter
from sys import intern
from typing import NamedTuple
from urllib.parse import unquote
from weakref import WeakValueDictionary

from msgspec import Struct, json
from msgspec.structs import replace

from actors.ports.log import ConflictError
from actors.project import Project
from actors.reducers.errors import UnavailableError
from actors.reducers.names import OPS
from actors.reducers.orders import custody
from actors.reducers.orders.custody import AnyMove, StaleError
from actors.reducers.orders.lease import OPS_SUFFIX, ORDER_KEYS, Lease, key_of, plain_keys
from actors.reducers.orders.logged import replayed
from actors.reducers.orders.order import Order
from actors.reducers.records import SEMANTICS, Record
from actors.reducers.retention import TombstonesPruned
from actors.reducers.triggers.firing import Schedule
from actors.reducers.views import MIRRORED, revision_after
from actors.runtime.cursor import ReadModel
from actors.runtime.journal import Journal
from actors.runtime.waking import patiently

_PRUNED = "tombstones"
_MOST_TAILS = 256
_REPAIRED_AT_ONCE = 1024  # more leave megabytes behind in the allocator

Check = Callable[[Lease], None]


class _Stored(Struct, frozen=True, omit_defaults=True, gc=False):
    """The last move travels with the lease, so a crash before it is logged loses nothing."""

    order: str
    semantics: int
    lease: Lease
    move: AnyMove | None
    edition: int = 0  # counts the swaps of a shared lease, whose cargo may differ


class Swap(NamedTuple):
    expected: bytes | None
    old: _Stored
    value: bytes
    new: _Stored


class _Header(Struct):
    order: str
    semantics: int


_floor = attrgetter("revision", "generation", "fence", "phase", "closure", "replaceable")
_text = attrgetter("id", "digest", "kind")
_decode_stored = json.Decoder(_Stored).decode


def leases_of(project: Project, on_change: Callable[[Lease], None] = lambda _: None) -> "Leases":
    if not project.shared:
        return Leases(project, on_change)
    from actors.orders.peers.leases import SharedLeases

    return SharedLeases(project, on_change)


class Leases:
    def __init__(self, project: Project, on_change: Callable[[Lease], None]) -> None:
        self.order_of: Callable[[str], Order | None] = lambda id: None  # if its file has been read
        self._project = project
        self._store = project.require_backlog().coordination
        self._on_change = on_change
        self._known: dict[str, _Stored] = {}
        # Their bytes, but for a held one that encodes to them: thousands of runs may be waiting.
        self._values: dict[str, bytes | None] = {}
        self._logged: dict[str, int] = {}
        self._tails: dict[str, Record | None] = {}  # of the streams of leases that are moving
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def known(self, order: str) -> Lease:
        """The lease as last seen, which may be stale."""
        seen = self._known.get(order)
        return seen.lease if seen else Lease(order)

    async def read(self, order: str) -> Lease:
        async with self._lock(order):
            await self._read(order)
            await self._restore(order)
            return self.known(order)

    async def read_all(
        self, prefixes: Iterable[str] = (ORDER_KEYS, OPS), *, but: Iterable[str] = ()
    ) -> None:
        """The orders in `but` may be left out."""
        keys = plain_keys(but)
        listings = [(await self._store.list(prefix, but=keys)).items() for prefix in prefixes]
        for key, value in chain(*listings):
            stored = _decode(key, value)
            # A swap of ours may have overtaken the listing.
            known = self._known.get(stored.order)
            if _age(stored) > (_age(known) if known else (0, 0)):
                self._see(value, stored)

    async def make(self, move: AnyMove, check: Check = lambda _: None) -> Lease:
        """Raises RefusedError if the move is not allowed, or StaleError if it comes too late.

        `check` sees the very lease that would be replaced, and may raise to prevent that.
        """

        def moved(old: _Stored) -> _Stored:
            lease = custody.evolve(old.lease, custody.decide(old.lease, move))
            check(old.lease)
            return _Stored(move.order, SEMANTICS, lease, move)

        async with self._lock(move.order):
            await self._restore(move.order)
            await self._mirror(move.order)
            was_absent = self._last_seen(move.order)[0] is None
            lease = await patiently(partial(self._swap, move.order, moved, set()))
            if not await self._mirror(move.order) and was_absent:
                await self._undo_if_outlived(move.order)
        return lease

    def tombstones(self) -> list[str]:
        """The orders whose closed lease was in the store when it was last seen."""
        stored = (order for order, value in self._values.items() if value)
        return [order for order in stored if self.known(order).phase == "closed"]

    async def is_logged(self, order: str) -> bool:
        """Whether the log would give the tombstone back, as far as a later claim depends on it."""
        logged = replayed(Lease(order), await self._project.log.read(f"order/{order}"))
        return _floor(logged) == _floor(self.known(order))

    async def prune(self, orders: Sequence[str]) -> set[str]:
        """Delete tombstones that are logged, unless they have moved since they were last seen."""
        log = self._project.log
        while True:
            with suppress(ConflictError):
                journal = Journal(log, _PRUNED, await log.last(_PRUNED))
                now_ms = self._project.clock.now_ms()
                await journal.append([TombstonesPruned(tuple(orders))], now_ms, patient=False)
                break
        gone = await self._store.delete(
            {key_of(it): self._last_seen(it)[0] or b"" for it in orders}
        )
        return {order for order in orders if key_of(order) in gone}

    async def pruned(self) -> list[str]:
        """The orders whose tombstones were ever pruned. `read` restores one."""
        records = await self._project.log.read(_PRUNED)
        return [id for it in records for id in json.decode(it.data, type=TombstonesPruned).orders]

    async def renew(self, order: str, holder: str, fence: int, expires_ms: int) -> None:
        def extended(old: _Stored) -> _Stored:
            lease = custody.renewed(old.lease, holder, fence, expires_ms)
            # A move that is logged need travel no further, unless peers have logs of their own.
            logged = self._logged.get(order, 0) >= lease.revision and not self._project.shared
            return replace(old, lease=lease, move=None if logged else old.move)

        async with self._lock(order):
            await self._swap(order, extended, set(), partial(self._write, renewal=True))

    async def reschedule(self, order: str, old: Schedule | None, new: Schedule) -> None:
        def changed(stored: _Stored) -> _Stored:
            return replace(stored, lease=custody.rescheduled(stored.lease, old, new))

        async with self._lock(order):
            await self._swap(order, changed, set())

    async def alter(self, order: str, change: Callable[[Lease], Lease]) -> Lease:
        """Make a change that is no move, and may be made twice."""

        def altered(stored: _Stored) -> _Stored:
            return replace(stored, lease=change(stored.lease))

        async with self._lock(order):
            return await patiently(partial(self._swap, order, altered, set()))

    async def repair_log(self) -> None:
        """Log each move whose maker died before it could."""
        model, orders = ReadModel(self._project.log, self._project.tables, MIRRORED), [*self._known]
        for start in range(0, len(orders), _REPAIRED_AT_ONCE):
            streams = {f"order/{it}": it for it in orders[start : start + _REPAIRED_AT_ONCE]}
            logged = await model.get(streams)
            for stream, order in streams.items():
                self._logged[order] = max(logged.get(stream, 0), self._logged.get(order, 0))
                if self._logged[order] < self.known(order).revision:
                    async with self._lock(order):
                        await self._mirror(order)

    async def _swap(
        self,
        order: str,
        change: Callable[[_Stored], _Stored],
        uncertain: set[bytes],
        write: Callable[[Swap], Awaitable[bool]] | None = None,
    ) -> Lease:
        """`uncertain` collects values whose write failed, and which may be stored all the same."""
        if uncertain:
            await self._read(order)
        while True:
            expected, old = self._last_seen(order)
            if expected in uncertain:
                return old.lease
            new = change(old)
            if self._project.shared:
                new = replace(new, edition=old.edition + 1)
            value = json.encode(new)
            try:
                won = await (write or self._write)(Swap(expected, old, value, new))
            except UnavailableError:
                uncertain.add(value)
                raise
            if won:
                return self._see(value, new)
            await self._read(order)

    async def _write(self, swap: Swap, *, renewal: bool = False) -> bool:
        return await self._store.swap(key_of(swap.new.order), swap.expected, swap.value)

    async def _restore(self, order: str) -> None:
        """A lease that was deleted goes on from its logged moves, so its fence never falls."""
        value, stored = self._last_seen(order)
        if value is not None:
            return
        records = await self._project.log.read(f"order/{order}")
        self._keep_tail(order, records[-1] if records else None)
        lease = replayed(Lease(order), records)
        if lease.revision > stored.lease.revision:
            self._see(None, _Stored(order, SEMANTICS, lease, None))

    async def _undo_if_outlived(self, order: str) -> None:
        """The key was absent again only because another engine's tombstone had been pruned."""
        value, stored = self._last_seen(order)
        last = await self._project.log.last(f"order/{order}")
        outlived = last and logged_revision(last) > stored.lease.revision
        if value and outlived and await self._store.delete({key_of(order): value}):
            await self._read(order)
            await self._restore(order)
            raise StaleError(f"{order} has been closed meanwhile.")

    async def _mirror(self, order: str) -> bool:
        """True if this call logged the lease's last move."""
        appended = False
        stored, log, stream = self._last_seen(order)[1], self._project.log, f"order/{order}"
        while stored.move and self._logged.get(order, 0) < stored.lease.revision:
            last = self._tails.pop(order) if order in self._tails else await log.last(stream)
            if not last or logged_revision(last) < stored.lease.revision:
                journal = Journal(log, stream, last)
                try:
                    await journal.append([stored.move], self._project.clock.now_ms())
                except ConflictError:
                    continue
                appended = True
                if stored.lease.holder:
                    self._keep_tail(order, journal.last)
            self._logged[order] = stored.lease.revision
        return appended

    def _keep_tail(self, order: str, last: Record | None) -> None:
        self._tails[order] = last
        if len(self._tails) > _MOST_TAILS:
            del self._tails[next(iter(self._tails))]

    async def _read(self, order: str) -> Lease:
        value = await self._store.get(key_of(order))
        if value == self._last_seen(order)[0]:
            return self.known(order)
        stored = _unclaimed(order) if value is None else _decode(key_of(order), value)
        return self._see(value, stored if stored.order == order else _damaged(order))

    def _see(self, value: bytes | None, stored: _Stored) -> Lease:
        if stored.lease.holder and (order := self.order_of(stored.order)):
            stored = _sharing_text(stored, order)
        self._known[stored.order] = stored
        if stored.lease.holder and value == json.encode(stored):
            self._values.pop(stored.order, None)
        else:
            self._values[stored.order] = value
        self._on_change(stored.lease)
        return stored.lease

    def _last_seen(self, order: str) -> tuple[bytes | None, _Stored]:
        if not (stored := self._known.get(order)):
            return None, _unclaimed(order)
        return self._values[order] if order in self._values else json.encode(stored), stored

    def _lock(self, order: str) -> asyncio.Lock:
        return self._locks.setdefault(order, asyncio.Lock())


def _sharing_text(stored: _Stored, order: Order) -> _Stored:
    """An equal one. What was decoded has copies of its own, which would double its size."""
    lease = stored.lease
    if lease.digest is order.digest or (lease.order, lease.digest, lease.kind) != _text(order):
        return stored
    holder = lease.holder and intern(lease.holder)
    lease = replace(lease, order=order.id, digest=order.digest, kind=order.kind, holder=holder)
    return replace(stored, order=order.id, lease=lease)


def _age(stored: _Stored) -> tuple[int, int]:
    return stored.lease.revision, stored.edition


def _unclaimed(order: str) -> _Stored:
    return _Stored(order, SEMANTICS, Lease(order), None)


def logged_revision(record: Record) -> int:
    """The revision that a logged move produced, or 0 if it can't be read."""
    try:
        return revision_after(record)
    except ValueError:
        return 0


def _decode(key: str, value: bytes) -> _Stored:
    try:
        if (stored := _decode_stored(value)).semantics <= SEMANTICS:
            return stored
    except (ValueError, RecursionError):
        pass
    try:
        header = json.decode(value, type=_Header)
    except (ValueError, RecursionError):
        header = None
    if not header or header.semantics <= SEMANTICS:
        return _damaged(unquote(key.removeprefix(ORDER_KEYS).removesuffix(OPS_SUFFIX)))
    note = (
        f"Its lease was written by a newer actors (semantics {header.semantics}; this one knows "
        f"{SEMANTICS}). Upgrade to work on it."
    )
    return _opaque(header.order, header.semantics, note)


def _damaged(order: str) -> _Stored:
    note = (
        f"Its lease can't be read. Delete it with `git update-ref -d refs/actors/{key_of(order)}`, "
        "and it is restored from the log."
    )
    return _opaque(order, 0, note)


def _opaque(order: str, semantics: int, note: str) -> _Stored:
    lease = Lease(order, semantics, revision=1, phase="running", note=note, needs_person=True)
    return _Stored(order, semantics, lease, None)
