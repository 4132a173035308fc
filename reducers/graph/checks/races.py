"""Finds nodes that may write one `conflicts: "error"` field in parallel, before anything runs.

Two writers are kept apart if one always follows the other, or if they depend on opposite sides of
one choice. Sets of writers are bits in an integer, which keeps a large graph quick to check.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from actors.reducers.errors import Problem
from actors.reducers.graph.checks.claims import prove
from actors.reducers.graph.checks.findings import problem
from actors.reducers.graph.format import AnyNode, Call, Fork, Step, Work
from actors.reducers.graph.plan import Plan, Table
from actors.reducers.graph.walks import in_order

_WITH_ONE_NEED = {
    "one_success": "all_success",
    "none_failed_min_one_success": "all_success",
    "one_failed": "all_failed",
}


@dataclass
class _Event:
    """A node's firing. It takes a side in some `choices`, as do the events that it `implies`."""

    implies: list[str] = field(default_factory=list)
    choices: list[tuple[Hashable, str]] = field(default_factory=list)


def warnings(plan: Plan) -> list[Problem]:
    """One warning for each field that is at risk."""
    return [warning for table in plan.tables.values() for warning in _races(table)]


def _races(table: Table) -> Iterator[Problem]:
    written = {
        id: fields
        for id, vertex in table.vertices.items()
        if (fields := [name for name in _writes(vertex.node) if name in table.schema.exclusive])
    }
    if len(written) < 2:
        return
    events = _dag_events(table) if table.is_dag else _flow_events(table, written)
    writers = [id for id in events if id in written]
    bits = {id: 1 << index for index, id in enumerate(writers)}
    apart = _opposed(events, bits)
    before = _ancestors(table, events, bits) if table.is_dag else {}
    earlier: dict[str, int] = defaultdict(int)
    reported = set()
    for id in writers:
        for name in written[id]:
            rivals = earlier[name] & ~(apart[id] | before.get(id, 0) | bits[id])
            earlier[name] |= bits[id]
            if rivals and name not in reported:
                reported.add(name)
                text = (
                    f"and node {writers[rivals.bit_length() - 1]!r} may both write {name!r} in "
                    "parallel, which fails the run where they join. Run one after the other, or "
                    f"give {name!r} a reducer such as 'append', or set its 'conflicts' to 'order'."
                )
                yield problem("conflict", table.name, id, text, warning=True)


def _writes(node: AnyNode) -> tuple[str, ...]:
    if isinstance(node, Call):
        return tuple(node.output)
    return node.writes if isinstance(node, Step) else ()


def _flow_events(table: Table, written: dict[str, list[str]]) -> dict[str, _Event]:
    """A claim is in one place at a time, so to hold it is a choice against its other holders."""
    events = {}
    for id, claims in prove(table.name, table.vertices, table.starts[0]).claims.items():
        if id in written or len(claims) > 1 or isinstance(table.vertices[id].node, Fork):
            sources = [claim.source for claim in claims if claim.source]
            events[id] = _Event(sources, [(claim, id) for claim in claims])
    return events


def _dag_events(table: Table) -> dict[str, _Event]:
    """The choices are whether a need succeeds, and with which outcome."""
    links = {id: [route.to for route in vertex.dependents] for id, vertex in table.vertices.items()}
    events = {}
    for id in in_order(links):
        node, event = table.vertices[id].node, _Event()
        events[id] = event
        if not isinstance(node, Work):
            continue
        rule: str = node.trigger_rule
        if len(node.needs) == 1:
            rule = _WITH_ONE_NEED.get(rule, rule)
        for needed, _, outcome in (need.partition(".") for need in node.needs):
            if rule in ("all_success", "all_failed"):
                event.choices.append(((needed, "status"), rule))
            if rule == "all_success":
                event.implies.append(needed)
                if outcome:
                    event.choices.append(((needed, "outcome"), outcome))
    return events


def _opposed(events: dict[str, _Event], bits: dict[str, int]) -> dict[str, int]:
    """For each event, the writers that depend on the other side of one of its choices."""
    dependent = dict.fromkeys(events, 0) | bits
    on_side: dict[tuple[Hashable, str], int] = defaultdict(int)
    on_any_side: dict[Hashable, int] = defaultdict(int)
    for id, event in reversed(events.items()):
        for implied in event.implies:
            dependent[implied] |= dependent[id]
        for choice, side in event.choices:
            on_side[choice, side] |= dependent[id]
            on_any_side[choice] |= dependent[id]
        del dependent[id]
    opposed = dict.fromkeys(events, 0)
    for id, event in events.items():
        for implied in event.implies:
            opposed[id] |= opposed[implied]
        for choice, side in event.choices:
            opposed[id] |= on_any_side[choice] & ~on_side[choice, side]
    return opposed


def _ancestors(table: Table, events: dict[str, _Event], bits: dict[str, int]) -> dict[str, int]:
    before = dict.fromkeys(events, 0)
    for id in events:
        for route in table.vertices[id].dependents:
            before[route.to] |= before[id] | bits.get(id, 0)
    return before
