"""Runs a plan. Only the start, step results and stops come from outside.

The same calls in the same order give the same commands, so a run is rebuilt by repeating them.
Each call fires every node that it makes ready, first in first out, before it returns.
"""

from collections import deque
from itertools import count
from typing import Any, Literal, Protocol

from msgspec import Struct, json

from actors.reducers.errors import UsageError, suggestion
from actors.reducers.graph.conditions import holds
from actors.reducers.graph.format import Call, End, Foreach, Fork, If, Step, Work
from actors.reducers.graph.outcomes import optional_outcomes
from actors.reducers.graph.plan import DAG_END, EXHAUSTED, FAILED, MAIN, Plan, Schema, Vertex
from actors.reducers.graph.rules import Status, refusal
from actors.reducers.graph.running.history import ConflictError, View, Writes, first_view, merge
from actors.reducers.graph.running.owners import (
    Family,
    Firing,
    NodeError,
    Owner,
    Token,
    check_result,
)
from actors.reducers.graph.values import start_fault

MOST_WRITTEN_BYTES = 256 << 20  # as JSON, by all the steps and calls of a run
_encode = json.Encoder().encode


class Dispatch(Struct, frozen=True, gc=False):
    """Run this step, and report its end to `finish`. `failed_step` is the failure that led here."""

    occurrence: str
    node: Step
    failed_step: str | None
    _view: View

    def state(self) -> dict[str, Any]:
        """The values are shared with the run and its plan: never change them."""
        return self._view.state()


class Halt(Struct, frozen=True):
    """Ask a step from an earlier call to stop. Its end must still be reported to `finish`."""

    occurrence: str


class RunError(Struct, frozen=True, order=True):
    """`occurrence` is empty for an error of the whole run. Field names are stored."""

    occurrence: str
    code: str
    message: str


class Outcome(Struct, frozen=True):
    """Only a success has an outcome and state. It may have errors too, which a caller handled."""

    status: Literal["succeeded", "failed", "cancelled"]
    outcome: str | None = None
    state: dict[str, Any] | None = None
    errors: tuple[RunError, ...] = ()


Progress = Literal["due", "running", "succeeded", "failed", "skipped", "stopped"]


class Observer(Protocol):
    """Hears what only the interpreter knows. Whoever reports a step's end knows that already."""

    def opened(self, owner: Owner, initial: dict[str, Any]) -> None: ...

    def closed(self, owner: Owner) -> None:
        """A called graph has finished."""

    def began(self, firing: Firing, status: Progress, detail: str = "") -> None:
        """A step was dispatched, a call has started, or a control node has fired."""

    def became(self, firing: Firing, status: Progress, detail: str = "") -> None: ...

    def wrote(self, firing: Firing, writes: Writes) -> None: ...


class Interpreter:
    """`result` is set once the root has finished and every running step was reported.

    `fatal` is why the whole run was stopped, `firings` the budget used, and `statuses` how each
    occurrence in a dag ended.
    """

    _skips_ends = True  # off in a subclass that follows every token

    def __init__(self, plan: Plan, input: dict[str, Any], observer: Observer | None = None) -> None:
        """Raise UsageError for an input that `main` does not declare or can't hold."""
        self.result: Outcome | None = None
        self.fatal: str | None = None
        self.firings = 0
        self.statuses: dict[str, Status] = {}
        self._plan = plan
        self._max_steps = plan.document.max_steps
        self._observer = observer
        self._written_bytes = 0
        self._root = Owner(plan.tables[MAIN], "", None)
        self._initial = _with_input(self._root.table.schema, input)
        self._queue: deque[tuple[Owner, Vertex]] = deque()
        self._running: dict[str, Firing] = {}
        self._commands: dict[str, Dispatch | Halt] = {}
        self._errors: list[RunError] = []

    def start(self) -> list[Dispatch | Halt]:
        if self.result is None and not self._root.active:
            self._open(self._root, self._initial, None)
        return self._drain()

    def finish(
        self, occurrence: str, outcome: str, writes: dict[str, Any], message: str = ""
    ) -> list[Dispatch | Halt]:
        """A step has ended; `message` says why if it failed. One that isn't running is ignored."""
        if (firing := self._running.pop(occurrence, None)) is None:
            return []
        owner = firing.owner
        del owner.work[occurrence]
        if not owner.stopped:
            try:
                if outcome != "ok":
                    _check_success(firing, outcome, message)
                check_result(firing, outcome, writes)
            except NodeError as error:
                self._fail(firing, error, outcome)
            else:
                self._succeed(firing, outcome, tuple(writes.items()))
        owner.active -= 1
        if not owner.active:
            self._close(owner)
        return self._drain()

    def accepting(self, occurrence: str, outcome: str, writes: dict[str, Any]) -> Firing | None:
        """The running step, if `finish` would take this as its success and apply the writes."""
        if not (firing := self._running.get(occurrence)) or firing.owner.stopped:
            return None
        try:
            _check_success(firing, outcome, "")
            check_result(firing, outcome, writes)
        except NodeError:
            return None
        return firing

    def cancel(self) -> list[Dispatch | Halt]:
        self._stop_run("cancelled", None)
        return self._drain()

    def abort(self, code: str, message: str) -> list[Dispatch | Halt]:
        """Stop the run as failed, with this error. The first reason to stop a run stands."""
        self._stop_run(code, message)
        return self._drain()

    def discard(self) -> None:
        """It is of no more use. Without its cycles it is freed now, and not with thousands more."""
        owners = [self._root]
        for owner in owners:  # grows as we go
            for work in owner.work.values():
                if isinstance(work, Family):
                    owners += work.live.values()
                    work.live.clear()
            owner.work.clear()

    def _drain(self) -> list[Dispatch | Halt]:
        queue = self._queue
        while queue:
            owner, vertex = queue.popleft()
            if not owner.stopped:
                self._fire(owner, vertex)
            owner.active -= 1
            if not owner.active:
                self._close(owner)
        commands = [*self._commands.values()]
        self._commands = {}
        if self._observer:  # only now, as a step may be dropped before anyone hears of it
            for command in commands:
                if type(command) is Dispatch:
                    self._observer.began(self._running[command.occurrence], "due")
        return commands

    # Firing

    def _fire(self, owner: Owner, vertex: Vertex) -> None:
        if self.firings >= self._max_steps:
            return self._stop_for_budget()
        self.firings += 1
        node, visits = vertex.node, owner.visits
        id = node.id
        visit = visits[id] = visits[id] + 1 if id in visits else 1
        occurrence = f"{owner.path}{id}#{visit}"
        ports = owner.waiting.pop(id)
        first = ports[0]
        view, failed_step = first.view, first.failed_step
        if vertex.ports > 1:
            views = []
            for port in range(vertex.ports):
                views.append(ports[port].view)
                failed_step = failed_step or ports[port].failed_step
            try:
                view = merge(views)
            except ConflictError as error:
                return self._conflict(Firing(owner, vertex, occurrence, view, None), str(error))
        firing = Firing(owner, vertex, occurrence, view, failed_step)
        if type(node) is not Step and not isinstance(node, Work):
            self._steer(firing)
        elif (
            (node.needs or vertex.when is not None)
            and owner.table.is_dag
            and (status := _held_back(firing, node, ports))
        ):
            self._skip(firing, status)
        elif not isinstance(node, Step):
            self._call(firing, node)
        elif node.max_visits is not None and visit > node.max_visits:
            self._exhaust(firing, node)
        else:
            owner.active += 1
            owner.work[occurrence] = self._running[occurrence] = firing
            self._commands[occurrence] = Dispatch(occurrence, node, failed_step, view)

    def _conflict(self, firing: Firing, message: str) -> None:
        if firing.owner.table.is_dag and isinstance(firing.vertex.node, Work):
            self.statuses[firing.occurrence] = "failed"
        self._tell(firing, "failed", message)
        self._record(firing.owner, RunError(firing.occurrence, "conflict", message), None)

    def _skip(self, firing: Firing, status: Status) -> None:
        if status == "skipped":
            why, failed_step = "", None
        else:
            why, failed_step = "a step that it needs failed", firing.failed_step
        self._tell(firing, "skipped", why)
        self._settle(firing, None, Token(firing.view, failed_step, status))

    def _steer(self, firing: Firing) -> None:
        """Fire a control node, which finishes at once."""
        owner, node, when = firing.owner, firing.vertex.node, firing.vertex.when
        if type(node) is End:
            return self._end(firing, node)
        token = Token(firing.view, firing.failed_step)
        answer = "" if when is None else "true" if holds(when, firing.view.value) else "false"
        if self._observer:
            self._observer.began(firing, "succeeded", answer)
        if isinstance(node, If):
            self._follow(firing, answer, token)
        elif isinstance(node, Fork):
            for branch in node.branches:
                self._follow(firing, branch, token)
        else:
            round = owner.visits.get(owner.table.anchors[node.id], 0)
            if owner.rounds.get(node.id) == round:
                return self._stop_for_bug(f"{firing.occurrence} fired twice for one fork")
            owner.rounds[node.id] = round
            self._follow(firing, "ok", token)

    def _end(self, firing: Firing, node: End) -> None:
        owner = firing.owner
        if self._observer:
            self._observer.began(firing, "succeeded", node.outcome)
        if owner.waiting or owner.active > 1:
            self._stop_for_bug(f"{firing.occurrence} fired while other work was open")
        elif node.outcome == FAILED:
            after = f", after {firing.failed_step} failed" if firing.failed_step else ""
            text = f"the flow reached an end with the outcome 'failed'{after}."
            self._tell(firing, "failed", text)
            self._record(owner, RunError(firing.occurrence, "end_failed", text), firing.failed_step)
        else:
            owner.ending = node.outcome, firing.view

    def _exhaust(self, firing: Firing, step: Step) -> None:
        self._tell(firing, "skipped", EXHAUSTED)
        if EXHAUSTED in firing.vertex.edges:
            return self._follow(firing, EXHAUSTED, Token(firing.view, firing.failed_step))
        text = (
            f"step {step.id!r} has used up its max_visits of {step.max_visits}. Raise that, or "
            "say where the outcome 'exhausted' leads."
        )
        self._fail(firing, NodeError(EXHAUSTED, text, firing.occurrence))

    # Passing tokens on

    def _succeed(self, firing: Firing, outcome: str, writes: Writes) -> None:
        if self._observer and writes:
            self._observer.wrote(firing, writes)
        # Calls count too: one that hands a list back to `extend` doubles it, with no step at all.
        for _, value in writes:
            self._written_bytes += len(_encode(value))
            if self._written_bytes > MOST_WRITTEN_BYTES:
                return self._stop_for_size(firing)
        owner = firing.owner
        view = firing.view.after(firing.occurrence, writes) if writes else firing.view
        if not owner.table.is_dag:
            self._follow(firing, outcome, Token(view))
        elif (
            owner.active == 1
            and self._skips_ends
            and firing.vertex.dependents[0].to == DAG_END
            and owner.table.vertices[DAG_END].ports == 1
            and not (owner.waiting or self._queue or self.firings >= self._max_steps)
            and not (self._observer and view.head.length > 1)  # it would hear of the merge
        ):
            # Only the dag's end could fire next. Each item of a foreach is spared that firing.
            self.statuses[firing.occurrence] = "success"
            self.firings += 1
            owner.ending = "ok", view
        else:
            self._settle(firing, outcome, Token(view))

    def _fail(self, firing: Firing, error: NodeError, outcome: str = FAILED) -> None:
        owner, node = firing.owner, firing.vertex.node
        assert isinstance(node, Work)
        self._tell(firing, "failed", error.message)
        if owner.table.is_dag:
            self._settle(firing, None, Token(firing.view, error.failed_step, "failed"))
        elif error.code == "step_failed" and outcome in firing.vertex.edges:
            return self._follow(firing, outcome, Token(firing.view, error.failed_step))
        elif FAILED in firing.vertex.edges:
            return self._follow(firing, FAILED, Token(firing.view, error.failed_step))
        if not node.tolerate:
            recorded = RunError(firing.occurrence, error.code, error.message)
            self._record(owner, recorded, error.failed_step)

    def _follow(self, firing: Firing, outcome: str, token: Token) -> None:
        route = firing.vertex.edges[outcome]
        self._deliver(firing.owner, route.to, route.port, token)

    def _settle(self, firing: Firing, outcome: str | None, token: Token) -> None:
        """Tell a dag node's dependents how it ended. Only a success has an outcome."""
        self.statuses[firing.occurrence] = token.status
        for route in firing.vertex.dependents:
            missed = outcome and route.outcome and route.outcome != outcome
            sent = Token(token.view, None, "skipped") if missed else token
            self._deliver(firing.owner, route.to, route.port, sent)

    def _deliver(self, owner: Owner, id: str, port: int, token: Token) -> None:
        waiting = owner.waiting
        if id not in waiting:
            ports = waiting[id] = {port: token}
        elif port in (ports := waiting[id]):
            return self._stop_for_bug(f"two tokens met in a port of {owner.path}{id}")
        else:
            ports[port] = token
        vertex = owner.table.vertices[id]
        if len(ports) == vertex.ports:
            owner.active += 1
            self._queue.append((owner, vertex))

    def _tell(self, firing: Firing, status: Progress, detail: str = "") -> None:
        if self._observer:
            self._observer.became(firing, status, detail)

    # Owners

    def _open(self, owner: Owner, initial: dict[str, Any], failed_step: str | None) -> None:
        if self._observer:
            self._observer.opened(owner, initial)
        token = Token(first_view(owner.table.schema, initial, count()), failed_step)
        for id in owner.table.starts:
            self._deliver(owner, id, 0, token)

    def _call(self, firing: Firing, node: Call | Foreach) -> None:
        if self._observer:
            self._observer.began(firing, "running")
        try:
            family = Family(firing, node, self._plan.tables[node.graph])
        except NodeError as error:
            return self._fail(firing, error)
        firing.owner.active += 1
        firing.owner.work[firing.occurrence] = family
        if self._advance(family):
            firing.owner.active -= 1  # never to 0, as the firing itself still counts

    def _advance(self, family: Family) -> bool:
        """Start the children that there is room for. True if the call is over."""
        firing = family.firing
        while family.room and not firing.owner.stopped:
            child, initial = family.next_child()
            self._open(child, initial, firing.failed_step)
            # Nested loops could otherwise fill the memory with work that can never be paid for.
            if self.firings + len(self._queue) > self._max_steps:
                self._stop_for_budget()
        if family.live:
            return False
        del firing.owner.work[firing.occurrence]
        if firing.owner.stopped:
            self._tell(firing, "stopped")
            return True
        try:
            outcome, writes = family.result()
        except NodeError as error:
            self._fail(firing, error)
        else:
            self._tell(firing, "succeeded", outcome)
            self._succeed(firing, outcome, writes)
        return True

    def _close(self, owner: Owner) -> None:
        """The last of the owner's work is over, which finishes it and may finish its callers."""
        while not owner.active:
            if not (owner.ending or owner.failed or owner.stopped):
                self._stop_for_bug(f"graph {owner.table.name!r} stalled")
            family = owner.caller
            if family is None:
                return self._conclude()
            if self._observer:
                self._observer.closed(owner)
            family.collect(owner)
            if not self._advance(family):
                return
            owner = family.firing.owner
            owner.active -= 1

    def _conclude(self) -> None:
        root, errors = self._root, tuple(sorted(self._errors))
        if root.ending and not root.failed and not root.stopped:
            self.result = Outcome("succeeded", root.ending[0], root.ending[1].state(), errors)
        else:
            self.result = Outcome(
                "cancelled" if self.fatal == "cancelled" else "failed", errors=errors
            )

    # Failing and stopping

    def _record(self, owner: Owner, error: RunError, failed_step: str | None) -> None:
        self._errors.append(error)
        owner.failed = True
        if failed_step:  # the least, so that the order of results does not choose
            owner.failed_step = min(failed_step, owner.failed_step or failed_step)
        if owner.table.fail_fast:
            self._stop(owner)

    def _stop_for_budget(self) -> None:
        self._stop_run(
            "budget",
            f"the run needs more than its max_steps of {self._max_steps}. If it is "
            "not stuck in a loop, set a higher 'max_steps' in the process.",
        )

    def _stop_for_size(self, firing: Firing) -> None:
        self._stop_run(
            "too_large",
            f"{firing.occurrence} takes the run's writes to state past "
            f"{MOST_WRITTEN_BYTES >> 20} MiB. Keep large data in files or artifacts.",
        )

    def _stop_for_bug(self, what: str) -> None:
        self._stop_run("invariant", f"{what}. This is a bug in actors: please report it.")

    def _stop_run(self, code: str, message: str | None) -> None:
        if self.fatal is not None or self.result is not None:
            return
        self.fatal = code
        if message is not None:
            self._errors.append(RunError("", code, message))
        self._stop(self._root)
        if not self._root.active:
            self._conclude()

    def _stop(self, top: Owner) -> None:
        owners = [top]
        for owner in owners:  # grows as we go
            if owner.stopped:
                continue
            owner.stopped = True
            for occurrence, work in list(owner.work.items()):
                if isinstance(work, Family):
                    owners += work.live.values()
                elif self._commands.pop(occurrence, None) is None:
                    self._commands[occurrence] = Halt(occurrence)
                else:
                    # Nobody has heard of this step yet: queue it again, to be dropped unfired.
                    del owner.work[occurrence], self._running[occurrence]
                    self._queue.append((owner, work.vertex))


def _check_success(firing: Firing, outcome: str, message: str) -> None:
    step = firing.vertex.node
    assert isinstance(step, Step)
    if outcome == FAILED or outcome in optional_outcomes(step):
        cause = "the step failed." if outcome == FAILED else f"the step ended as {outcome!r}."
        raise NodeError("step_failed", " ".join(message.splitlines()) or cause, firing.occurrence)


def _held_back(firing: Firing, node: Work, ports: dict[int, Token]) -> Status | None:
    """The status of a dag's node that is not to run."""
    status = None
    if node.needs:
        status = refusal(node.trigger_rule, {token.status for token in ports.values()})
    when = firing.vertex.when
    if status is None and when is not None and not holds(when, firing.view.value):
        return "skipped"
    return status


def _with_input(schema: Schema, input: dict[str, Any]) -> dict[str, Any]:
    for field, value in input.items():
        if field not in schema.reducers:
            raise UsageError(
                f"The input {field!r} is not a state field of this process. Declare it under "
                f"'state', or leave it out.{suggestion(str(field), schema.reducers)}"
            )
        if fault := start_fault(schema.reducers[field], value):
            raise UsageError(f"The input {field!r} {fault}.")
    return schema.defaults | input
