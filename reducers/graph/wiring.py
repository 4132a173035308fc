"""Turns a flow's edges, or a dag's needs, into ports and routes."""

from collections.abc import Collection, Mapping

from actors.reducers.graph.checks.findings import Findings
from actors.reducers.graph.conditions import Predicate, compile_condition
from actors.reducers.graph.format import (
    AnyNode,
    Call,
    End,
    Fork,
    Gather,
    Graph,
    If,
    Step,
    Work,
)
from actors.reducers.graph.outcomes import optional_outcomes
from actors.reducers.graph.plan import DAG_END, EXHAUSTED, FAILED, Route, Vertex

# What a call to each graph can give.
Endings = Mapping[str, Collection[str]]


def endings_of(graph: Graph) -> Collection[str]:
    if graph.kind == "dag":
        return ("ok",)
    ends = (node for node in graph.nodes if isinstance(node, End))
    return dict.fromkeys(end.outcome for end in ends if end.outcome != FAILED)


def wire_flow(name: str, graph: Graph, endings: Endings, found: Findings) -> dict[str, Vertex]:
    vertices = {}
    for node in graph.nodes:
        found.at(name, node.id)
        if isinstance(node, Work) and (
            node.needs
            or node.tolerate
            or node.when is not None
            or node.trigger_rule != "all_success"
        ):
            found.add(
                "has 'needs', 'trigger_rule', 'when' or 'tolerate', which apply only in a dag. "
                "In a flow, use edges and 'if' nodes."
            )
        ports = len(node.ports) if isinstance(node, Gather) else 1
        vertices[node.id] = Vertex(node, ports, _predicate(node, graph, found), {})
    found.at(name)
    if graph.start is None:
        found.add("is a flow with no 'start'. Name the node that runs first.")
    elif found.known("starts at", graph.start, vertices, "one of its nodes") and isinstance(
        vertices[graph.start].node, Gather
    ):
        found.add(f"starts at the gather {graph.start!r}. Start at a node before its fork.")
    _add_edges(name, graph, vertices, found)
    for vertex in vertices.values():
        found.at(name, vertex.node.id)
        _check_edges(vertex, _outcomes(vertex.node, endings), found)
    return vertices


def _add_edges(name: str, graph: Graph, vertices: dict[str, Vertex], found: Findings) -> None:
    ports = {
        node.id: {port: index for index, port in enumerate(node.ports)}
        for node in graph.nodes
        if isinstance(node, Gather)
    }
    fed = set()
    for edge in graph.edges:
        found.at(name)
        if not found.known("has an edge from", edge.source, vertices, "one of its nodes"):
            continue
        found.at(name, edge.source)
        found.known("leads to", edge.to, vertices, "a node of this graph")
        port = 0
        if edge.to in ports:
            verb = f"enters the gather {edge.to!r}"
            if edge.target_port is None:
                found.add(f"{verb} by no port. Name one in the edge's 'target_port'.")
            elif found.known(f"{verb} by", edge.target_port, ports[edge.to], "one of its ports"):
                port = ports[edge.to][edge.target_port]
                fed.add((edge.to, edge.target_port))
        edges = vertices[edge.source].edges
        if edge.outcome in edges:
            found.add(f"has two edges for {edge.outcome!r}. Remove one, or branch with a fork.")
        edges[edge.outcome] = Route(edge.outcome, edge.to, port)
    for gather, names in ports.items():
        found.at(name, gather)
        for unfed in (port for port in names if (gather, port) not in fed):
            found.add(f"has no edge into its port {unfed!r}. Add one, or remove the port.")


def _check_edges(vertex: Vertex, outcomes: Collection[str], found: Findings) -> None:
    node = vertex.node
    if isinstance(node, End):
        if vertex.edges:
            found.add("is an end, so no edge may leave it. Remove the edge.")
        return
    allowed = dict.fromkeys(outcomes)
    if isinstance(node, Work):
        allowed[FAILED] = None
    if isinstance(node, Step) and node.max_visits is not None:
        allowed[EXHAUSTED] = None
    allowed |= dict.fromkeys(_optional(node))
    for outcome in vertex.edges:
        if outcome == EXHAUSTED and outcome not in allowed and isinstance(node, Step):
            found.add("has an edge for 'exhausted' but no 'max_visits'. Set that, or remove it.")
        else:
            found.known("has an edge for", outcome, allowed, "one of its outcomes")
    for outcome in outcomes:
        if outcome not in vertex.edges:
            found.add(f"has no edge for its outcome {outcome!r}. Say where that leads.")


def wire_dag(name: str, graph: Graph, endings: Endings, found: Findings) -> dict[str, Vertex]:
    found.at(name)
    if graph.start is not None or graph.edges:
        found.add("is a dag, so it has no 'start' or 'edges'. Use 'needs', or make it a flow.")
    nodes = {node.id: node for node in graph.nodes}
    dependents: dict[str, list[Route]] = {id: [] for id in nodes}
    for node in graph.nodes:
        found.at(name, node.id)
        if not isinstance(node, Work):
            found.add("can't be in a dag, which has only step, call and foreach. Use a flow.")
            continue
        for port, need in enumerate(node.needs):
            needed, dot, outcome = need.partition(".")
            if not found.known("needs", needed, nodes, "a node of this graph"):
                continue
            routes = dependents[needed]
            if routes and routes[-1].to == node.id:
                found.add(f"needs {needed!r} twice. List it once.")
            if outcome == FAILED:
                found.add(f"needs {need!r}. Need {needed!r}, with the trigger_rule 'one_failed'.")
            elif dot and outcome in _optional(nodes[needed]):
                found.add(f"needs {need!r}, but only a flow can route that outcome. Use a flow.")
            elif dot:
                outcomes = _outcomes(nodes[needed], endings)
                found.known("needs the outcome", outcome, outcomes, f"one that {needed!r} has")
            routes.append(Route(outcome or None, node.id, port))
    sinks = [routes for routes in dependents.values() if not routes]
    for port, routes in enumerate(sinks):
        routes.append(Route(None, DAG_END, port))
    vertices = {}
    for id, node in nodes.items():
        found.at(name, id)
        ports = len(node.needs) if isinstance(node, Work) else 0
        when = _predicate(node, graph, found)
        vertices[id] = Vertex(node, ports or 1, when, {}, tuple(dependents[id]))
    vertices[DAG_END] = Vertex(End(DAG_END), len(sinks), None, {})
    return vertices


def _outcomes(node: AnyNode, endings: Endings) -> Collection[str]:
    match node:
        case Step():
            return node.outcomes
        case Call():
            return endings[node.graph]
        case If():
            return ("true", "false")
        case Fork():
            return node.branches
        case End():
            return ()
        case _:
            return ("ok",)


def _optional(node: AnyNode) -> tuple[str, ...]:
    return optional_outcomes(node) if isinstance(node, Step) else ()


def _predicate(node: AnyNode, graph: Graph, found: Findings) -> Predicate | None:
    if isinstance(node, Work | If) and node.when is not None:
        try:
            return compile_condition(node.when, graph.state)
        except ValueError as error:
            found.add(f"has a bad 'when': {error}")
    return None
