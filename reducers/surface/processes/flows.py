"""The `next` and `gather` keys of a TOML flow, lowered to edges, forks, gathers and ends."""

from collections.abc import Mapping, Sequence

from actors.reducers.graph.outcomes import NO_CHANGE, VERDICTS, optional_for
from actors.reducers.surface.processes.steps import Written, exit_outcomes, plain_outcome
from actors.reducers.surface.shapes import advice
from actors.reducers.surface.sources import Spot, Table

Targets = str | list[str]


class Flow:
    """`origins` holds the spot that each added node stands for, and `endings` the added ends."""

    def __init__(self, steps: Mapping[str, Written], ends: Mapping[str, Sequence[str]]) -> None:
        """`ends` gives the outcomes of each process that the steps call."""
        self.nodes: list[Table] = []
        self.edges: list[Table] = []
        self.origins: dict[str, Spot] = {}
        self.endings: dict[str, str] = {}  # the outcome that leads to it
        self._steps = steps
        self._ends = ends
        self._entries = {name: name for name in steps}
        self._ports: dict[str, dict[str, str]] = {}  # by gathering step, then by arrival
        self._arrived: set[tuple[str, str]] = set()

    def lower(self, start: Targets, at: Spot) -> str:
        """Return the node to start at."""
        before = len(at.found)
        for name, step in self._steps.items():
            if step.node["type"] != "gather":
                self.nodes.append(step.node)
            if "gather" in step.routing:
                self._add_gather(name, step)
        first = self._lead("start", "", start, at)
        for name, step in self._steps.items():
            if step.node["type"] == "fork":
                self._route_fork(name, step)
            elif step.node["type"] != "end":
                self._route(name, step)
        if len(at.found) == before:
            self._refuse_idle_ports()
        return str(first["to"])

    def _add(self, wanted: str, node: Table, at: Spot) -> str:
        while wanted in self._steps or wanted in self.origins:
            wanted += "_"
        self.nodes.append({"id": wanted, **node})
        self.origins[wanted] = at
        return wanted

    def _add_gather(self, name: str, step: Written) -> None:
        at = step.at / "gather"
        ports = self._ports[name] = {}
        for number, arrivals in enumerate(step.routing["gather"], 1):
            for arrival in _listed(arrivals):
                source = arrival.partition(".")[0]
                if source not in self._steps:
                    at.refuse(f"There is no step {source!r}.{advice(source, self._steps, at)}")
                elif arrival in ports:
                    at.refuse(
                        f"{arrival!r} is listed twice. Name each outcome: '{source}.outcome'."
                    )
                ports[arrival] = str(number)
        numbers = [str(number + 1) for number in range(len(step.routing["gather"]))]
        node = {"type": "gather", "ports": numbers}
        if step.node["type"] == "gather":
            self.nodes.append({"id": name, **node})
        else:
            self._entries[name] = self._add(f"{name}-gather", node, at)
            self.edges.append({"from": self._entries[name], "to": name})

    def _route_fork(self, name: str, step: Written) -> None:
        branches = step.routing["fork"]
        pairs = list(
            branches.items() if isinstance(branches, dict) else zip(branches, branches, strict=True)
        )
        step.node["branches"] = [branch for branch, _ in pairs]
        for branch, target in pairs:
            self._connect(name, branch, self._arrive(name, branch, target, step.at / "fork"))

    def _route(self, name: str, step: Written) -> None:
        at = step.at / "next"
        routes = step.routing.get("next", {})
        outcomes = self._outcomes(step, routes if isinstance(routes, dict) else {})
        if not isinstance(routes, dict):
            if len(outcomes) != 1:
                example = ", ".join(f'{outcome} = "..."' for outcome in outcomes or ["failed"])
                at.refuse(f"Say which outcome leads where: next = {{ {example} }}.")
                return
            routes = {outcomes[0]: routes}
        possible = {*outcomes, *_reserved(step.node)}
        for outcome, targets in routes.items():
            if outcome in possible:
                self._connect(
                    name,
                    outcome,
                    self._lead(
                        name,
                        outcome,
                        targets,
                        at / outcome if isinstance(step.routing["next"], dict) else at,
                    ),
                )
            else:
                (at / outcome).refuse(_impossible(outcome, step.node, sorted(possible), at))
        if possible.issuperset(routes):
            self._end_unrouted(name, step, outcomes, routes)

    def _outcomes(self, step: Written, routes: Table) -> Sequence[str]:
        node = step.node
        if node["type"] == "step":
            outcomes = list(node.get("outcomes", _inferred(node, routes)))
            if NO_CHANGE in routes and NO_CHANGE in _reserved(node) and NO_CHANGE not in outcomes:
                outcomes.append(NO_CHANGE)
            node["outcomes"] = outcomes
            return outcomes
        if node["type"] == "call":
            return self._ends[node["graph"]]
        return ["true", "false"] if node["type"] == "if" else ["ok"]

    def _end_unrouted(
        self, name: str, step: Written, outcomes: Sequence[str], routes: Table
    ) -> None:
        """Only the outcome that means success may end the flow as one without saying so."""
        plain = plain_outcome(step.node)
        for outcome in outcomes:
            if outcome in routes:
                continue
            if outcome == plain or len(outcomes) == 1 or step.node["type"] == "if":
                end = self._add(f"{name}-end", {"type": "end"}, step.at)
            elif plain in outcomes:
                end = self._add(f"{name}-{outcome}", {"type": "end", "outcome": "failed"}, step.at)
            else:
                step.at.refuse(
                    f"It is not clear whether the outcome {outcome!r} is a success. Route it in "
                    """'next', if only to a step such as { end = "ok" } or { end = "failed" }."""
                )
                continue
            self.endings[end] = outcome
            self._connect(name, outcome, {"to": end})

    def _lead(self, source: str, outcome: str, targets: Targets, at: Spot) -> Table:
        """The far side of an edge to one step, or to a new fork of several."""
        names = _listed(targets)
        if len(names) == 1:
            return self._arrive(source, outcome, names[0], at)
        if len(set(names)) < max(len(names), 1):
            at.refuse("List one or more steps, each once.")
        fork = self._add(f"{source}-fork", {"type": "fork", "branches": names}, at)
        for name in names:
            self._connect(fork, name, self._arrive(source, outcome, name, at))
        return {"to": fork}

    def _arrive(self, source: str, outcome: str, target: str, at: Spot) -> Table:
        if target not in self._steps:
            at.refuse(f"There is no step {target!r}.{advice(target, self._steps, at)}")
        elif target in self._ports:
            for arrival in (f"{source}.{outcome}", source) if outcome else ():
                if port := self._ports[target].get(arrival):
                    self._arrived.add((target, arrival))
                    return {"to": self._entries[target], "target_port": port}
            fix = f"Add {source!r} to it" if outcome else "Start at a step with 'fork'"
            at.refuse(f"Only the steps in the 'gather' of {target!r} may lead to it. {fix}.")
        return {"to": target}

    def _connect(self, source: str, outcome: str, far_side: Table) -> None:
        self.edges.append({"from": source, "outcome": outcome, **far_side})

    def _refuse_idle_ports(self) -> None:
        for name, ports in self._ports.items():
            for arrival in ports:
                if (name, arrival) not in self._arrived:
                    (self._steps[name].at / "gather").refuse(
                        f"{arrival!r} never leads here. Name {name!r} in that step's 'next'."
                    )


def _listed(targets: Targets) -> list[str]:
    return [targets] if isinstance(targets, str) else targets


def _reserved(node: Table) -> list[str]:
    """The outcomes that need no route: all but `no_change` then fail the run."""
    if node["type"] in ("if", "gather"):
        return []
    kind = node.get("impl", {}).get("kind")
    optional = [*optional_for(kind, node.get("effect")), *([NO_CHANGE] if kind == "agent" else [])]
    return ["failed", *(["exhausted"] if "max_visits" in node else []), *optional]


def _inferred(node: Table, routes: Table) -> list[str]:
    """Those of the exit codes, or else all that `next` routes if that can't be a misspelling.

    Were `pas` taken for an outcome of its own, `pass` would end the flow and skip the rest.
    """
    by_exit = exit_outcomes(node)
    if _has_fixed_outcomes(node):
        return by_exit
    if verdicts := VERDICTS.get(node["impl"].get("duty")):
        return [it for it in verdicts if it in by_exit or it in routes]
    reserved = {"exhausted", *_reserved(node)}
    routed = [outcome for outcome in routes if outcome not in reserved]
    mapped = by_exit if node["impl"].get("exit") else []
    if len(routed) > 1 and set(mapped) <= set(routed):
        return list(dict.fromkeys([*mapped, *routed]))
    return by_exit


def _has_fixed_outcomes(node: Table) -> bool:
    impl = node["impl"]
    return bool(
        impl["kind"] == "approval" or (impl["kind"] == "agent" and not impl.get("structured"))
    )


def _impossible(outcome: str, node: Table, possible: list[str], at: Spot) -> str:
    message = f"The step has no such outcome.{advice(outcome, possible, at)}"
    if node["type"] != "step":
        return message
    if outcome == "exhausted":
        return "Only a step with 'max_visits' can be exhausted. Add that, or remove this route."
    if verdicts := VERDICTS.get(node["impl"].get("duty")):
        return f"The step has no such outcome. Its duty gives: {', '.join(verdicts)}."
    if node["impl"]["kind"] == "role":
        return f"{message} To add one, give it a 'duty' that judges, or list it in 'outcomes'."
    if node["impl"]["kind"] == "approval":
        return message
    if node["impl"]["kind"] == "agent":
        return f"{message} To add one, set structured = true and list it in 'outcomes'."
    return f"{message} To add one, map it in 'exit' or list it in 'outcomes'."
