"""The moving parts of a run: executions of a graph, their tokens and their work in progress."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from actors.reducers.graph.format import Call, Foreach, Step
from actors.reducers.graph.plan import Table, Vertex
from actors.reducers.graph.rules import Status
from actors.reducers.graph.running.history import View, Writes
from actors.reducers.graph.values import describe, start_fault, write_fault


class Token(Struct, frozen=True, gc=False):
    view: View
    failed_step: str | None = None
    status: Status = "success"


class Owner(Struct, eq=False):
    """One execution of one graph. It has finished when `active` falls to 0."""

    table: Table
    path: str
    caller: "Family | None"
    index: int = 0  # among its caller's children
    active: int = 0  # queued firings, running steps and calls
    waiting: dict[str, dict[int, Token]] = {}
    visits: dict[str, int] = {}
    rounds: dict[str, int] = {}  # per gather, its anchor's visit when it last fired
    work: "dict[str, Firing | Family]" = {}
    stopped: bool = False
    failed: bool = False
    failed_step: str | None = None
    ending: tuple[str, View] | None = None


class Firing(Struct, frozen=True):
    """One occurrence of a node, with what its ports gave it."""

    owner: Owner
    vertex: Vertex
    occurrence: str
    view: View
    failed_step: str | None

    def authors(self, field: str) -> Iterator[str]:
        """The steps and calls whose writes it sees in a field, also by way of its graph's input."""
        found = [*self.view.authors(field)]
        yield from found
        is_replaced = found and self.view.schema.reducers[field] == "replace"
        if (family := self.owner.caller) and not is_replaced:
            node = family.node
            if isinstance(node, Foreach) and field == node.item:
                yield from family.firing.authors(node.over)
            elif field in node.input:
                yield from family.firing.authors(node.input[field])


class NodeError(Exception):
    """A node fails, with an error code and a line for the user."""

    def __init__(self, code: str, message: str, failed_step: str | None = None) -> None:
        self.code = code
        self.message = message
        self.failed_step = failed_step


def check_result(firing: Firing, outcome: str, writes: dict[str, Any]) -> None:
    """Raise NodeError unless the step declared all that it reports."""
    step, fault = firing.vertex.node, None
    assert isinstance(step, Step)
    if outcome not in step.outcomes:
        fault = (
            f"the step gave the outcome {outcome!r:.80}, which it does not declare. Add that to "
            f"its 'outcomes', or give one of: {', '.join(step.outcomes)}."
        )
    for field, value in writes.items():
        if field not in step.writes:
            fault = f"the step wrote {field!r:.80}, which it does not declare. Add it to 'writes'."
        elif unfit := write_fault(firing.view.schema.reducers[field], value):
            fault = f"the step's write to {field!r} {unfit}."
    if fault:
        raise NodeError("bad_result", fault, firing.occurrence)


class Family:
    """A call or foreach and its children. A call is treated as a loop over one item."""

    def __init__(self, firing: Firing, node: Call | Foreach, table: Table) -> None:
        """Raise NodeError if the children can't take their input."""
        self.firing = firing
        self.node = node
        self.table = table
        self.live: dict[int, Owner] = {}
        self.started = 0
        self._outcome = "ok"
        self._outputs: dict[int, list[tuple[str, Any]]] = {}
        self._failures: dict[int, str | None] = {}
        self._initial = table.schema.defaults.copy()
        for inner, outer in node.input.items():
            self._initial[inner] = firing.view.value(outer)
            self._check_input(inner, self._initial[inner], f"the input from {outer!r}")
        self._items = self._list_items(node) if isinstance(node, Foreach) else [None]
        limit = (isinstance(node, Foreach) and node.parallel) or len(self._items)
        self.room = min(limit, len(self._items))  # for more children now
        self._held_back = len(self._items) - self.room

    def _list_items(self, node: Foreach) -> list[Any]:
        items = self.firing.view.value(node.over)
        if not isinstance(items, list):
            text = f"{node.over!r} must be a list to loop over, not {describe(items)}."
            raise NodeError("bad_input", text)
        if node.max_items and len(items) > node.max_items:
            text = f"{node.over!r} has {len(items)} items, and max_items is {node.max_items}."
            raise NodeError("bad_input", text)
        takes_anything = self.table.schema.reducers[node.item] == "replace"
        for index, item in enumerate(() if takes_anything else items):
            self._check_input(node.item, item, f"item {index} of {node.over!r}")
        return items

    def _check_input(self, field: str, value: Any, origin: str) -> None:
        if fault := start_fault(self.table.schema.reducers[field], value):
            text = f"{origin} goes to {field!r} of graph {self.table.name!r}, so it {fault}."
            raise NodeError("bad_input", text)

    def next_child(self) -> tuple[Owner, dict[str, Any]]:
        """A new live child, and the state that it starts from. Only while there is `room`."""
        index, node, initial = self.started, self.node, self._initial
        if type(node) is Foreach:
            path, initial = f"{self.firing.occurrence}[{index}]/", initial.copy()
            initial[node.item] = self._items[index]
        else:
            path = f"{self.firing.occurrence}/"
        self.started = index + 1
        self.room -= 1
        child = self.live[index] = Owner(self.table, path, self, index)
        return child, initial

    def collect(self, child: Owner) -> None:
        del self.live[child.index]
        if self._held_back:
            self._held_back -= 1
            self.room += 1
        if child.failed or child.ending is None:
            self._failures[child.index] = child.failed_step
            return
        outcome, view = child.ending
        if type(self.node) is Call:
            self._outcome = outcome
        writes = self._outputs[child.index] = []
        for outer, inner in self.node.output.items():
            writes.append((outer, view.value(inner)))

    def result(self) -> tuple[str, Writes]:
        """Raise NodeError if a child failed or an output does not fit."""
        if self._failures:
            text = f"graph {self.table.name!r} failed"
            if isinstance(self.node, Foreach):
                text += f" for {len(self._failures)} of {len(self._items)} items"
            steps = (step for _, step in sorted(self._failures.items()) if step)
            raise NodeError("child_failed", f"{text}.", next(steps, None))
        writes = [write for index in range(self.started) for write in self._outputs[index]]
        reducers = self.firing.view.schema.reducers
        for field, value in writes:
            if fault := write_fault(reducers[field], value):
                text = f"the output of graph {self.table.name!r} to {field!r} {fault}."
                raise NodeError("bad_result", text)
        return self._outcome, writes
