"""Drafts become pinned processes, each holding a copy of every graph that it calls."""

import re
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from msgspec import Struct, convert
from msgspec.structs import replace

from actors.reducers.errors import InvalidError, Problem
from actors.reducers.graph.format import Call, Document, Foreach, Graph
from actors.reducers.graph.wiring import endings_of
from actors.reducers.process import Pinned, Process, contracts_of, pin
from actors.reducers.surface.processes.drafts import DOCUMENT_KEYS, GRAPH_KEYS, POLICY_KEYS, Draft
from actors.reducers.surface.processes.flows import Flow
from actors.reducers.surface.processes.steps import Written, exit_outcomes, written_fields
from actors.reducers.surface.shapes import advice
from actors.reducers.surface.sources import Spot, Table

# The spot names the subject already, and TOML has no word for nodes and graphs.
_SUBJECT = re.compile(r"^(node|graph) '[^']*'")
DEEPEST_CALLS = 64  # each caller holds a copy of all that is below it


class Unit(Struct, frozen=True):
    """One process's own graphs. In TOML a call names a process; in JSON, a graph of the file."""

    document: Document
    from_toml: bool
    at: Spot
    origins: dict[str, Spot]  # by `<graph>.<node>`
    endings: dict[str, str] = {}  # the ends that no step names, and the outcome that leads to each

    def locate(self, problem: Problem) -> Problem:
        """Move a problem of the compiled graph to where the user wrote it."""
        spot, message = self.origins.get(problem.where, self.at), problem.message
        outcome = self.endings.get(problem.where.removeprefix("main."))
        if outcome and problem.code == "open_branch":
            message = (
                f"The outcome {outcome!r} ends the flow inside a parallel branch. "
                "Route it, with 'next', towards the step that gathers the branches."
            )
        elif self.from_toml:
            message = _SUBJECT.sub("It", message)
        return spot.problem(problem.code, message, warning=problem.warning)


class Linked(Struct, frozen=True):
    """`uses` holds the processes that it calls, directly or not, down to `depth` calls deep."""

    pinned: Pinned
    unit: Unit
    uses: dict[str, "Linked"]
    depth: int


def link_all(
    drafts: Mapping[str, Draft | None], others: Mapping[str, Linked] = {}
) -> dict[str, Linked]:
    """Leaves out those that are refused, and their callers. None stands for a refused draft.

    The drafts may call `others` too. Their parts are among the result.
    """
    parts = {name: part for it in drafts.values() if it for name, part in it.parts.items()}
    drafts = {**drafts, **parts}
    known = {**others, **drafts}
    calls = {name: called(draft, known) if draft else {} for name, draft in drafts.items()}
    while True:
        try:
            order = list(TopologicalSorter(calls).static_order())
            break
        except CycleError as error:
            cycle = error.args[1][::-1]
            calls[cycle[0]].pop(cycle[1]).refuse(
                f"The calls form a cycle: {' -> '.join(cycle)}. Repeat with 'next' instead.",
                "cycle",
            )
    linked = dict(others)
    for name in order:
        if (draft := drafts.get(name)) and (process := link(name, draft, linked)):
            linked[name] = process
    return linked


def called(draft: Draft, known: Mapping[str, object]) -> dict[str, Spot]:
    """The processes that the draft calls. An unknown one is refused."""
    calls = {}
    for step in draft.steps.values():
        if step and (name := step.node.get("graph")):
            at = step.at / "call"
            if name in known:
                calls[name] = at
            else:
                named = [other for other in known if "/" not in other]
                at.refuse(f"There is no process {name!r}.{advice(name, named, at)}")
    return calls


def link(name: str, draft: Draft, others: Mapping[str, Linked]) -> Linked | None:
    """None if it is refused, or calls a process that is not among `others`."""
    before = len(draft.at.found)
    if draft.document is not None:
        unit = _json_unit(draft, draft.document) if draft.sound else None
    else:
        unit = _toml_unit(draft, others)
    if unit is None or len(draft.at.found) > before:
        return None
    document, uses = _with_callees(unit, others)
    depth = max((others[used].depth + 1 for used in uses), default=0)
    if depth > DEEPEST_CALLS:
        draft.at.refuse(f"Its calls go over {DEEPEST_CALLS} deep. Merge some of those processes.")
        return None
    policy = {key: value for key, value in draft.settings.items() if key in POLICY_KEYS}
    if policy.get("workspace") in (None, "worktree") and has_agent(document):
        policy.setdefault("no_change", "park")  # an agent that did nothing has not done the order
    main = document.graphs.get("main")
    if main and (mint := policy.get("mint")) and (field := mint["field"]) not in main.state:
        at = draft.at / "mint"
        hint = at.suggest(field, main.state) or " List it in a step's 'writes' or 'stdout'."
        at.refuse(f"There is no state field {field!r}.{hint}")
        return None
    try:
        pinned = pin(convert({"name": _own_name(name), "document": document, **policy}, Process))
    except InvalidError as error:
        for problem in error.problems:
            draft.at.record(unit.locate(problem))
        return None
    if pinned.process.workspace == "worktree" and _has_exposed_verifier(pinned.process, draft.at):
        return None
    return Linked(pinned, unit, {used: others[used] for used in uses}, depth)


def _has_exposed_verifier(process: Process, at: Spot) -> bool:
    """Where only an order makes it a worktree, the step is refused when it is due."""
    for verifier in (it.verify for it in contracts_of(process) if it.verify):
        from actors.reducers.evidence.contracts.verifiers import IN_WORKTREE, may_be_the_works

        if may_be_the_works(verifier):
            at.refuse(f"A step has verify = {verifier.run!r}, but {IN_WORKTREE}")
            return True
    return False


def has_agent(document: Document) -> bool:
    return bool(document.agents())


def _own_name(name: str) -> str:
    """What a file defines goes by `<file>/<name>`, so that it hides no process of actors.toml."""
    return name.rpartition("/")[2]


def _json_unit(draft: Draft, document: Table) -> Unit:
    origins = {}
    for name, graph in document["graphs"].items():
        at = origins[name] = draft.at / "graphs" / name
        for index, node in enumerate(graph["nodes"]):
            spot = origins[f"{name}.{node['id']}"] = at / "nodes" / index
            if node["type"] == "step" and node.get("impl") is None:
                spot.refuse(
                    f"The step {node['id']!r} does nothing. Give it an 'impl', such as "
                    '{"kind": "shell", "run": "make"}.'
                )
    return Unit(convert(document, Document), False, draft.at, origins)


def _toml_unit(draft: Draft, others: Mapping[str, Linked]) -> Unit | None:
    steps = {name: step for name, step in draft.steps.items() if step}
    for step in steps.values():
        _check_needs(step, draft.steps)
    callees = {step.node["graph"] for step in steps.values() if "graph" in step.node}
    if not draft.sound or not callees <= others.keys():
        return None
    graph = {key: value for key, value in draft.settings.items() if key in GRAPH_KEYS}
    graph["state"] = {
        name: declaration
        for step in steps.values()
        for name, declaration in written_fields(step.node).items()
    } | graph.get("state", {})
    origins = {name: step.at for name, step in steps.items()}
    endings = {}
    if "start" in draft.settings:
        ends = {
            name: list(endings_of(others[name].unit.document.graphs["main"])) for name in callees
        }
        flow = Flow(steps, ends)
        start = flow.lower(draft.settings["start"], draft.at / "start")
        graph |= {"kind": "flow", "start": start, "nodes": flow.nodes, "edges": flow.edges}
        origins, endings = origins | flow.origins, flow.endings
    else:
        graph |= {"kind": "dag", "nodes": [_dag_node(step.node) for step in steps.values()]}
    limits = {key: value for key, value in draft.settings.items() if key in DOCUMENT_KEYS}
    document = convert({"format": 1, "graphs": {"main": graph}, **limits}, Document)
    return Unit(document, True, draft.at, {f"main.{n}": at for n, at in origins.items()}, endings)


def _check_needs(step: Written, steps: Mapping[str, object]) -> None:
    for need in step.node.get("needs", ()):
        if (name := need.partition(".")[0]) not in steps:
            at = step.at / "needs"
            at.refuse(f"There is no step {name!r}.{advice(name, steps, at)}")


def _dag_node(node: Table) -> Table:
    return {"outcomes": exit_outcomes(node), **node} if "impl" in node else node


def _with_callees(root: Unit, others: Mapping[str, Linked]) -> tuple[Document, tuple[str, ...]]:
    """Each called graph is copied once, under its process's name where that is free."""
    if not root.from_toml:
        return root.document, ()
    names = {("", "main"): "main"}  # by (process, graph); the root has no name
    taken, pending = {"main"}, list(names)

    def copy_of(process: str, graph: str) -> str:
        if (process, graph) not in names:
            name = _own_name(process if graph == "main" else f"{process}-{graph}")
            while name in taken:
                name += "_"
            taken.add(name)
            names[process, graph] = name
            pending.append((process, graph))
        return names[process, graph]

    graphs: dict[str, Graph] = {}
    for process, name in pending:
        unit = others[process].unit if process else root
        nodes = list(unit.document.graphs[name].nodes)
        for index, node in enumerate(nodes):
            if isinstance(node, Call | Foreach):
                callee = (node.graph, "main") if unit.from_toml else (process, node.graph)
                nodes[index] = replace(node, graph=copy_of(*callee))
        graphs[names[process, name]] = replace(unit.document.graphs[name], nodes=tuple(nodes))
    uses = tuple(dict.fromkeys(process for process, _ in pending if process))
    return replace(root.document, graphs=graphs), uses
