"""Checks a document and turns it into the tables that the interpreter runs."""

from actors.reducers.errors import InvalidError
from actors.reducers.graph.checks.claims import prove
from actors.reducers.graph.checks.findings import Findings, problem
from actors.reducers.graph.checks.nodes import check_node
from actors.reducers.graph.format import Call, Document, Foreach, Graph, Work
from actors.reducers.graph.plan import MAIN, Plan, Schema, Table, Vertex
from actors.reducers.graph.values import first_value, is_exclusive, json_fault, start_fault
from actors.reducers.graph.walks import find_cycle
from actors.reducers.graph.wiring import endings_of, wire_dag, wire_flow

__all__ = ["Plan", "compile_document"]

MOST_NODES = 100_000
MOST_FIELDS = 10_000  # of one graph; every step is given them all


def compile_document(document: Document) -> Plan:
    """Raise InvalidError unless every graph is well formed and provably can't stall."""
    found = Findings()
    found.at(MAIN)
    if MAIN not in document.graphs:
        found.add("is missing. A run starts there: add it, or rename a graph.")
    found.at_least_one("max_steps", document.max_steps)
    if sum(len(graph.nodes) for graph in document.graphs.values()) > MOST_NODES:
        found.add(f"has over {MOST_NODES:,} nodes, with those it calls. Loop with 'foreach'.")
        found.raise_any()
    for name, graph in document.graphs.items():
        _check_parts(name, graph, document, found)
    found.raise_any()

    endings = {name: endings_of(graph) for name, graph in document.graphs.items()}
    wired = {
        name: (wire_dag if graph.kind == "dag" else wire_flow)(name, graph, endings, found)
        for name, graph in document.graphs.items()
    }
    found.raise_any()

    _check_calls(document)
    tables = {name: _table(name, graph, wired[name]) for name, graph in document.graphs.items()}
    return Plan(document, tables)


def _check_parts(name: str, graph: Graph, document: Document, found: Findings) -> None:
    found.at(name)
    found.name("name", name)
    found.names("node", [node.id for node in graph.nodes])
    if not graph.nodes:
        found.add("has no nodes. Add a step.")
    if len(graph.state) > MOST_FIELDS:
        found.add(f"has over {MOST_FIELDS:,} state fields. Collect values in one, with 'merge'.")
    for key, field in graph.state.items():
        found.name("state field", key)
        default = first_value(field)
        if fault := json_fault(default) or start_fault(field.reducer, default):
            found.add(f"has a bad default for {key!r}: it {fault}.")
    for node in graph.nodes:
        found.at(name, node.id)
        check_node(node, graph, document, found)


def _check_calls(document: Document) -> None:
    callers = {
        name: {node.graph: node.id for node in graph.nodes if isinstance(node, Call | Foreach)}
        for name, graph in document.graphs.items()
    }
    if cycle := find_cycle({name: list(callees) for name, callees in callers.items()}):
        caller = callers[cycle[0]][cycle[1 % len(cycle)]]
        text = f"makes a graph call itself: {_spell(cycle, 'calls')}. Use a loop in a flow instead."
        raise InvalidError([problem("cycle", cycle[0], caller, text)])


def _table(name: str, graph: Graph, vertices: dict[str, Vertex]) -> Table:
    schema = Schema(
        {key: field.reducer for key, field in graph.state.items()},
        {key: first_value(field) for key, field in graph.state.items()},
        frozenset(key for key, field in graph.state.items() if is_exclusive(field)),
    )
    if graph.start is not None:
        anchors = prove(name, vertices, graph.start).anchors
        return Table(name, False, graph.fail_fast, schema, vertices, (graph.start,), anchors)
    links = {id: [route.to for route in vertex.dependents] for id, vertex in vertices.items()}
    if cycle := find_cycle(links):
        cycle = [cycle[0], *reversed(cycle[1:])]
        text = f"waits for itself: {_spell(cycle, 'needs')}. Remove one of these needs."
        raise InvalidError([problem("cycle", name, cycle[0], text)])
    roots = tuple(node.id for node in graph.nodes if isinstance(node, Work) and not node.needs)
    return Table(name, True, graph.fail_fast, schema, vertices, roots, {})


def _spell(cycle: list[str], verb: str) -> str:
    names = cycle if len(cycle) <= 8 else [*cycle[:6], "...", cycle[-1]]
    return f" {verb} ".join([*names, cycle[0]])
