"""What `gc` must keep, and why. An empty reason means that a thing may go."""

import re
from collections import defaultdict
from collections.abc import Callable
from hashlib import sha256
from typing import Any

from msgspec import Struct, json

from actors.reducers.names import is_operation
from actors.reducers.orders.custody import MOVE_TYPES
from actors.reducers.orders.lease import Lease
from actors.reducers.records import Event, Record

RECENT = "newer than the retention"
UNKNOWN = "the log knows nothing of it"
OPEN = "its run has not ended"
RETRYABLE = "`retry --from` can go on from its run"

LIFE_TYPES = ("RunStarted", "RunEnded", *MOVE_TYPES)
NAMING_TYPES = ("AttemptEnded", "SignalReceived", "RunActivated")  # they may name an artifact too

_DIGEST = re.compile(rb"[0-9a-f]{64}")
_PHASES = {"parked": "parked", "review": "in review", "open": "about to be retried"}


class OutputPruned(Event, frozen=True):
    """In the stream `pruned/<run>`, before the output goes."""


class WorkspacePruned(Event, frozen=True):
    """In the stream `retry/<run>`, where it competes with a retry for the run's workspace."""


class TombstonesPruned(Event, frozen=True):
    """In the stream `tombstones`, before they go."""

    orders: tuple[str, ...]


class _Id(Struct):
    id: str


class _Source(Struct):
    run: str | None = None


class _Kept(Struct):
    run: str
    results: dict[str, _Source]


class _Fields(Struct):
    """Only what is needed here, so that the runs of a newer release are understood too."""

    process: str = ""
    input: Any = None
    order: _Id | str | None = None
    workspace_of: str | None = None
    kept: _Kept | None = None
    status: str = ""
    closure: str = ""


_decode = json.Decoder(_Fields).decode
_encode_sorted = json.Encoder(order="sorted").encode


class RunFacts(Struct, gc=False):
    """One whose records can't be read stays as it begins here: open."""

    started_ms: int
    order: str | None = None
    job: bytes = b""  # the same for runs of one process with one input
    builds_on: frozenset[str] = frozenset()  # the runs whose results it kept
    artifacts: set[str] = set()
    status: str = ""
    ended_ms: int = 0


class Past:
    """The log, as far as it bears on retention. `touched` collects what new records concern."""

    def __init__(self, *, with_artifacts: bool = True) -> None:
        self.types = LIFE_TYPES + NAMING_TYPES * with_artifacts  # of the records that it needs
        self._with_artifacts = with_artifacts
        self.runs: dict[str, RunFacts] = {}  # oldest first
        self.users: dict[str, list[str]] = defaultdict(list)  # runs, by their workspace's owner
        self.moved_ms: dict[str, int] = {}
        self.closures: dict[str, str] = {}
        self.closed: set[str] = set()  # the orders whose last move closed them
        self.touched: set[str] = set()  # runs, orders and artifacts

    def add(self, record: Record) -> None:
        kind, _, id = record.stream.partition("/")
        self.touched.add(id)
        try:
            if kind == "run":
                self._add_to_run(id, record)
            elif kind == "order":
                self.moved_ms[id] = record.time_ms
                self.closed.discard(id)
                if record.type == "OrderClosed":
                    self.closed.add(id)
                    self.closures[id] = _decode(record.data).closure
        except ValueError:
            return

    def _add_to_run(self, id: str, record: Record) -> None:
        run = self.runs.get(id) or self.runs.setdefault(id, RunFacts(record.time_ms))
        if self._with_artifacts and (named := _digests_in(record.data)):
            run.artifacts |= named
            self.touched |= named
        if record.type == "RunEnded":
            run.status, run.ended_ms = _decode(record.data).status, record.time_ms
        elif record.type == "RunStarted":
            started = _decode(record.data)
            run.order = started.order.id if isinstance(started.order, _Id) else None
            run.job = sha256(_encode_sorted((started.process, started.input))).digest()
            if kept := started.kept:
                sources = (it.run for it in kept.results.values() if it.run)
                run.builds_on = frozenset((kept.run, *sources))
            owner = run.order or started.workspace_of or id
            self.users[owner].append(id)
            self.touched |= run.builds_on
            if not is_operation(owner):  # a firing needs nothing of the ones before it
                self.touched.add(owner)


class Retention:
    """Whatever ended after `cutoff_ms` stays."""

    def __init__(self, past: Past, lease_of: Callable[[str], Lease], cutoff_ms: int) -> None:
        self._past = past
        self._lease_of = lease_of
        self._cutoff_ms = cutoff_ms
        self._runs: dict[str, str] = {}
        self._owners: dict[str, str] = {}
        self._named: set[str] = set()
        succeeded: set[bytes] = set()
        needed: set[str] = set()
        for id, run in reversed(past.runs.items()):
            reason = self._judge(id, run, overtaken=run.job in succeeded)
            self._runs[id] = reason or ("a run that stays builds on it" if id in needed else "")
            if self._runs[id]:
                needed |= run.builds_on
                self._named |= run.artifacts
            if run.status == "succeeded" and not run.order:
                succeeded.add(run.job)

    def of_run(self, id: str) -> str:
        return self._runs.get(id, UNKNOWN)

    def of_owner(self, owner: str) -> str:
        """For the workspaces, refs and tombstone of an order, or of a run that has none."""
        if owner not in self._owners:
            runs = self._past.users.get(owner, [])
            reasons = (self._of_order(owner), *map(self.of_run, reversed(runs)))
            known = runs or owner in self._past.moved_ms
            self._owners[owner] = next(filter(None, reasons), "" if known else UNKNOWN)
        return self._owners[owner]

    def of_workspace(self, owner: str) -> str:
        if reason := self.of_owner(owner):
            return reason
        last = self._past.runs[runs[-1]] if (runs := self._past.users.get(owner)) else None
        if last and not last.order and last.status == "succeeded":
            return "`run --resume` has yet to deliver its work"
        return ""

    def of_artifact(self, digest: str, stored_ms: int, running_since_ms: float) -> str:
        if digest in self._named:
            return "a run that stays names it"
        if stored_ms > self._cutoff_ms:
            return RECENT
        # A step stores its artifact before its result names it.
        return "a step that is running may have stored it" if stored_ms >= running_since_ms else ""

    def _judge(self, id: str, run: RunFacts, overtaken: bool) -> str:
        if not run.status:
            return OPEN
        if not run.order:
            reason = "" if overtaken or run.status == "succeeded" else RETRYABLE
        elif is_operation(run.order):
            lease = self._lease_of(run.order)
            current = id in (lease.run, lease.errand and lease.errand.made_by)
            reason = _unfinished(lease) if current else ""
        else:
            reason = self._of_order(run.order)
        return reason or (RECENT if run.ended_ms > self._cutoff_ms else "")

    def _of_order(self, order: str) -> str:
        recent = self._past.moved_ms.get(order, 0) > self._cutoff_ms
        return _unfinished(self._lease_of(order)) or (RECENT if recent else "")


def _digests_in(data: bytes) -> set[str]:
    return set(map(bytes.decode, _DIGEST.findall(data)))


def _unfinished(lease: Lease) -> str:
    if lease.phase == "closed" or (lease.phase == "open" and not lease.resume):
        return ""
    return f"its order is {_PHASES.get(lease.phase, 'under way')}"
