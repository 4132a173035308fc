"""One walk through a run's records, after which any of its moments is a look-up."""

from bisect import bisect_right
from collections.abc import Iterator

from actors.reducers.errors import UsageError
from actors.reducers.graph.format import Call, Foreach
from actors.reducers.graph.running.history import View
from actors.reducers.graph.values import read, reduce
from actors.reducers.records import Record
from actors.reducers.replay.faults import damage
from actors.reducers.replay.journal import Journal
from actors.reducers.replay.moment import Change, FieldAt, Moment, StepAt, WaitAt
from actors.reducers.replay.tracing import (
    SeenWrite,
    Trace,
    TracedMachine,
    Write,
    since_of,
    version_of,
)
from actors.reducers.runs.events import RunEnded, awaited
from actors.reducers.runs.replay import DivergenceError, Walk, decode, opening
from actors.reducers.runs.timeline import retell
from actors.reducers.views import RunStatus

AT_WORK = ("due", "running", "waiting")


class Recording:
    """It walks only as far as it is asked. Raises DivergenceError if event 1 is unsound.

    With `first`, it is quicker and smaller, but must not be asked about any earlier event.
    """

    def __init__(self, journal: Journal, first: int = 1) -> None:
        records = self.records = journal.records
        self.fault = journal.fault
        if self.fault and self.fault.version == 1:
            raise DivergenceError(records[0].stream, self.fault)
        self.started, self.pinned = opening(records[0])
        self.trace = Trace(first)
        self.walked = 1
        self._walk = Walk(TracedMachine(self.started, self.pinned, self.trace))

    @property
    def last(self) -> int:
        """It falls if the walk finds a divergence."""
        return self.fault.version - 1 if self.fault else len(self.records)

    def extend(self, records: list[Record]) -> None:
        """`records` are the whole stream again, which has grown."""
        self.records = records
        self.fault = self.fault or damage(records)

    def walk_to(self, version: int) -> None:
        if (version := min(version, self.last)) > self.walked:
            try:
                self._walk.take(self.records[self.walked : version])
            except DivergenceError as error:
                self.fault = error.fault
            self.walked = min(version, self.last)

    def walk_to_end(self) -> None:
        """This verifies the run: `fault` is then the first thing wrong with it."""
        self.walk_to(self.last)
        try:
            if not self.fault:
                self._walk.finish(self.records[-1])
        except DivergenceError as error:
            self.fault = error.fault

    def require(self, version: int) -> int:
        """Walk to this event, or raise UsageError."""
        self.walk_to(version)
        if not 1 <= version <= self.last:
            why = f"In this run, {self.fault} " if self.fault else ""
            raise UsageError(f"{why}Choose an event from 1 to {self.last}, not {version}.")
        return version

    def moment(self, version: int | None = None) -> Moment:
        """By default, the last."""
        if version is None:
            self.walk_to(self.last)
        version = self.require(self.last if version is None else version)
        steps = list(self._steps_at(version))
        lively = [it for it in steps if it.since == version or it.status in AT_WORK]
        changes = self.changes(version - 1, version)
        paths = {_path(it.step) for it in lively}
        record = self.records[version - 1]
        return Moment(
            self.started.run, self.started.process, version, self.last, record.time_ms,
            record.type, retell(record), self._status(version, lively), self.state(version),
            {path: self.state(version, path) for path in sorted(paths) if path}, changes, steps,
            [self._wait_at(it.since) for it in lively if it.status == "waiting"], self.fault,
        )  # fmt: skip

    def state(self, version: int, path: str = "") -> dict[str, FieldAt]:
        """Writes of branches that have not met yet apply in the order of their events."""
        scope = self.trace.scopes[path]
        fields = {name: FieldAt(value) for name, value in scope.initial.items()}
        merged = 0
        if wholes := bisect_right(scope.wholes, version, key=version_of):
            view = scope.wholes[wholes - 1].view
            merged = view.head.length
            for name, write in _writers(view, scope.writes):
                fields[name] = FieldAt(view.value(name), write.step, write.version)
        reducers = scope.table.schema.reducers
        for write in scope.writes[merged : bisect_right(scope.writes, version, key=version_of)]:
            for name, value in write.writes:
                held = reduce(reducers[name], fields[name].value, value)
                fields[name] = FieldAt(held, write.step, write.version)
        return {name: FieldAt(read(it.value), it.step, it.version) for name, it in fields.items()}

    def changes(self, after: int, to: int) -> list[Change]:
        writes = self.trace.in_order
        first, end = (bisect_right(writes, version, key=version_of) for version in (after, to))
        return [change for write in writes[first:end] for change in changes_of(write)]

    def _wait_at(self, since: int) -> WaitAt:
        it = self.trace.waits[since]
        what = awaited(it.reason, it.name)
        return WaitAt(it.key, it.reason, what, it.message, it.deadline_ms, since)

    def _steps_at(self, version: int) -> Iterator[StepAt]:
        for marks in self.trace.marks.values():
            if marks[-1].since <= version:
                yield marks[-1]
            elif marks[0].since <= version:
                yield marks[bisect_right(marks, version, key=since_of) - 1]

    def _status(self, version: int, steps: list[StepAt]) -> RunStatus:
        if isinstance(event := decode(self.records[version - 1].data), RunEnded):
            return event.status
        # A call is as busy as the steps inside it.
        busy = {it.status for it in steps if it.status in AT_WORK and not self._is_call(it)}
        return "waiting" if busy == {"waiting"} else "running"

    def _is_call(self, step: StepAt) -> bool:
        vertex = self.pinned.plan.tables[step.graph].vertices.get(step.node)
        return vertex is not None and isinstance(vertex.node, Call | Foreach)


def changes_of(write: SeenWrite) -> Iterator[Change]:
    for name, value in write.writes:
        reducer = write.seen.schema.reducers[name]
        before = write.seen.value(name) if reducer in ("replace", "add") else None
        yield Change(write.version, write.step, name, reducer, value, before)


def _writers(view: View, writes: list[Write]) -> Iterator[tuple[str, Write]]:
    """The last write to each field. `view` has the first of `writes`, in an order of its own."""
    unknown, cell = set(view.held), view.head
    earlier = (writes[at] for at in reversed(range(cell.length)))
    met: dict[str, Write] = {}
    while unknown:
        step = cell.contribution.occurrence
        while step not in met:
            write = next(earlier)
            met[write.step] = write
        for name, _ in cell.contribution.writes:
            if name in unknown:
                unknown.remove(name)
                yield name, met[step]
        cell = cell.parent


def _path(step: str) -> str:
    return step[: step.rfind("/") + 1]
