"""Where a run's branches met, and which steps met there."""

from collections import defaultdict, deque
from typing import Any

from actors.reducers.graph.format import Call, Foreach, Gather, Step
from actors.reducers.graph.plan import Plan, Vertex
from actors.reducers.graph.running.interpreter import Dispatch, Interpreter
from actors.reducers.graph.running.owners import Firing, Owner, Token
from actors.reducers.runs.attempt import report
from actors.reducers.runs.job import Stopped
from actors.reducers.runs.machine import History, RunMachine


def joins(run: RunMachine, history: History) -> dict[str, list[str]]:
    """By occurrence, earliest first: each gather, foreach, and step that needs several others."""
    graph = _Watched(run.pinned.plan, run.started.input)
    due = deque(graph.start())
    while due:
        if isinstance(demand := due.popleft(), Dispatch) and demand.occurrence in history:
            result = history[demand.occurrence][1].result
            if not isinstance(result, Stopped):
                graph.ran.add(demand.occurrence)
                due += graph.finish(demand.occurrence, *report(demand.node, result))
    return graph.joined


class _Watched(Interpreter):
    """Follows each token back to the steps or joins that it came from, which no real run needs."""

    _skips_ends = False

    def __init__(self, plan: Plan, input: dict[str, Any]) -> None:
        super().__init__(plan, input)
        self.ran: set[str] = set()
        self.joined: dict[str, list[str]] = {}
        self._arrived: dict[tuple[str, str], list[str]] = defaultdict(list)  # by path and node
        self._origins: dict[str, list[str]] = {}  # of what each occurrence was given
        self._endings: dict[str, list[str]] = defaultdict(list)  # of the graphs that it called

    def _fire(self, owner: Owner, vertex: Vertex) -> None:
        node = vertex.node
        occurrence = f"{owner.path}{node.id}#{owner.visits.get(node.id, 0) + 1}"
        origins = self._origins[occurrence] = [*{*self._arrived.pop((owner.path, node.id), ())}]
        if isinstance(node, Gather) or (isinstance(node, Step) and len(origins) > 1):
            self.joined[occurrence] = origins
        if owner.caller and not (vertex.edges or vertex.dependents):
            self._endings[owner.caller.firing.occurrence] += origins
        super()._fire(owner, vertex)

    def _follow(self, firing: Firing, outcome: str, token: Token) -> None:
        self._arrived[firing.owner.path, firing.vertex.edges[outcome].to] += self._sent(firing)
        super()._follow(firing, outcome, token)

    def _settle(self, firing: Firing, outcome: str | None, token: Token) -> None:
        sent = self._sent(firing)
        for route in firing.vertex.dependents:
            self._arrived[firing.owner.path, route.to] += sent
        super()._settle(firing, outcome, token)

    def _sent(self, firing: Firing) -> list[str]:
        name, node = firing.occurrence, firing.vertex.node
        if isinstance(node, Call | Foreach) and (endings := self._endings.pop(name, None)):
            if isinstance(node, Call):
                return endings
            self.joined[name] = endings
        return [name] if name in self.ran or name in self.joined else self._origins[name]
