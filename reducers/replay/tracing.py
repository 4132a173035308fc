"""The run machine, noting what changes at each event. It decides the same."""

from bisect import insort_left
from operator import attrgetter
from typing import Any

from msgspec import Struct

from actors.reducers.graph.format import Step
from actors.reducers.graph.plan import DAG_END, FAILED, MAIN, Table
from actors.reducers.graph.running.history import View, Writes
from actors.reducers.graph.running.interpreter import Dispatch, Interpreter
from actors.reducers.graph.running.owners import Firing, Owner
from actors.reducers.process import Pinned
from actors.reducers.replay.moment import StepAt, StepStatus
from actors.reducers.runs.attempt import is_failure
from actors.reducers.runs.events import (
    AttemptEnded,
    AttemptInterrupted,
    AttemptStarted,
    Decision,
    Input,
    RunStarted,
    Settled,
    WaitStarted,
    awaited,
)
from actors.reducers.runs.job import Failed, Finished, Paused, Stopped
from actors.reducers.runs.machine import SETUP, RunMachine

version_of = attrgetter("version")
since_of = attrgetter("since")


class Write(Struct, gc=False):
    version: int
    step: str
    writes: Writes


class SeenWrite(Write, gc=False):
    seen: View  # what the step started from


class Whole(Struct, gc=False):
    """A view that has all the writes so far, in the order that the run merged them."""

    version: int
    view: View


class Scope(Struct, gc=False):
    """One execution of one graph, which has a state of its own."""

    version: int
    table: Table
    initial: dict[str, Any]
    writes: list[Write] = []
    wholes: list[Whole] = []


class Trace:
    """Every list is in the order of the events.

    What no moment from `first` on can show is forgotten, which is nearly all of a long run.
    """

    def __init__(self, first: int) -> None:
        self.first = first
        self.scopes: dict[str, Scope] = {}  # by path, such as "" or "each#1[0]/"
        self.marks: dict[str, list[StepAt]] = {}  # by occurrence, less its visit
        self.waits: dict[int, WaitStarted] = {}  # by version
        self.in_order: list[SeenWrite] = []


class TracedMachine(RunMachine):
    """It is also its interpreter's `Observer`."""

    __slots__ = ("_input", "_trace")

    def __init__(self, started: RunStarted, pinned: Pinned, trace: Trace) -> None:
        self._trace = trace
        self._input = 1  # the number of the event being applied
        self._decisions = []
        super().__init__(started, pinned, graph=Interpreter(pinned.plan, started.input, self))

    def apply(self, cause: Input, now_ms: int) -> list[Decision] | None:
        version = self._input = self._input + len(self._decisions) + 1
        decisions = RunMachine.apply(self, cause, now_ms)
        if type(cause) is AttemptEnded and cause.step in self.attempts:  # it is not over yet
            result = cause.result
            if is_failure(result):
                why = result.message if isinstance(result, Failed) else ""
                self._mark(cause.step, "failed", why, version)
            elif isinstance(result, Stopped | Paused):
                self._mark(cause.step, "stopped", "", version)
        for decision in decisions or ():
            version += 1
            if type(decision) is AttemptStarted:
                again = f"attempt {decision.attempt}" if decision.attempt > 1 else ""
                self._mark(decision.step, "running", again, version)
            elif type(decision) is WaitStarted:
                self._trace.waits[version] = decision
                what = f"for {awaited(decision.reason, decision.name)}"
                self._mark(decision.key, "waiting", what, version)
            elif type(decision) is AttemptInterrupted:
                self._mark(decision.step, "stopped", "interrupted", version)
        return decisions

    def opened(self, owner: Owner, initial: dict[str, Any]) -> None:
        version = self._input + len(self._decisions)
        self._trace.scopes[owner.path] = Scope(version, owner.table, initial, [], [])

    def closed(self, owner: Owner) -> None:
        if self._input + len(self._decisions) < self._trace.first:
            del self._trace.scopes[owner.path]

    def began(self, firing: Firing, status: StepStatus, detail: str = "") -> None:
        if (length := firing.view.head.length) > 1:
            scope = self._trace.scopes[firing.owner.path]
            if length == len(scope.writes):
                if (version := self._input + len(self._decisions)) <= self._trace.first:
                    scope.wholes.clear()
                scope.wholes.append(Whole(version, firing.view))
        self.became(firing, status, detail)

    def became(self, firing: Firing, status: StepStatus, detail: str = "") -> None:
        if (node := firing.vertex.node.id) != DAG_END:
            owner, version = firing.owner, self._input + len(self._decisions)
            mark = StepAt(firing.occurrence, owner.table.name, node, status, detail, version)
            if version <= self._trace.first:
                self._trace.marks[owner.path + node] = [mark]
            else:
                self._trace.marks.setdefault(owner.path + node, []).append(mark)

    def wrote(self, firing: Firing, writes: Writes) -> None:
        trace, version = self._trace, self._input + len(self._decisions)
        if version < trace.first:
            write = Write(version, firing.occurrence, writes)
        else:
            write = SeenWrite(version, firing.occurrence, writes, firing.view)
            trace.in_order.append(write)
        trace.scopes[firing.owner.path].writes.append(write)

    def _mark(self, step: str, status: StepStatus, detail: str, said_at: int = 0) -> None:
        """What an event itself says, at `said_at`, goes before what followed from it."""
        version = said_at or self._input + len(self._decisions)
        if not (marks := self._trace.marks.get(step.rpartition("#")[0])):  # no graph has it
            self._trace.marks[SETUP] = [StepAt(step, MAIN, SETUP, status, detail, version)]
            return
        last = marks[-1]
        mark = StepAt(step, last.graph, last.node, status, detail, version)
        if said_at and last.since >= said_at:
            insort_left(marks, mark, key=since_of)
        elif version <= self._trace.first:
            marks[-1] = mark
        else:
            marks.append(mark)

    def _end_wait(self, wait: WaitStarted) -> None:
        self._mark(wait.key, "due", "")
        super()._end_wait(wait)

    def _report(self, step: str, node: Step, settled: Settled, dispatch: Dispatch | None) -> None:
        result = settled.result
        if isinstance(result, Finished):
            status: StepStatus = "failed" if result.outcome == FAILED else "succeeded"
            self._mark(step, "kept" if settled.run else status, result.outcome)
        elif isinstance(result, Failed):
            self._mark(step, "failed", result.message)
        else:
            self._mark(step, "stopped", "")
        RunMachine._report(self, step, node, settled, dispatch)
