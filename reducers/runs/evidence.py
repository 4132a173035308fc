"""What the settled steps of one run have shown: findings, cited sources, builds and receipts."""

from functools import cached_property
from typing import TYPE_CHECKING

from actors.reducers.evidence.standing import Findings
from actors.reducers.graph.format import Document, Role, Step
from actors.reducers.graph.running.interpreter import Dispatch, Interpreter
from actors.reducers.runs.job import Brief, Finished, Result
from actors.reducers.runs.proofs import place_of

if TYPE_CHECKING:
    from actors.reducers.evidence.ledger import Ledger
    from actors.reducers.evidence.releases.releasing import Releases


class RunEvidence:
    def __init__(self, document: Document, graph: Interpreter, order: Brief | None) -> None:
        self.findings = Findings(document)
        self.made: dict[str, object] = {}  # the latest writes of each step that builds
        self._graph = graph
        self._order = order

    @cached_property
    def ledger(self) -> "Ledger":
        from actors.reducers.evidence.ledger import Ledger

        return Ledger()

    @cached_property
    def releases(self) -> "Releases":
        from actors.reducers.evidence.releases.releasing import Releases

        return Releases()

    def take(self, step: str, node: Step, result: Result, dispatch: Dispatch | None) -> None:
        """Call it before the graph hears the result. Setup and a refused step have no dispatch."""
        finished = result if type(result) is Finished else None
        evidence = getattr(result, "evidence", None)
        if dispatch:
            if node.stage or node.release or node.contract or node.junit or evidence:
                self.releases.take(dispatch, result, self._order)
            builds = node.stage == "built" or (
                type(node.impl) is Role and node.impl.duty == "build"
            )
            if builds and finished:
                self.made[place_of(step)] = finished.writes
        if finished and not (evidence or node.contract or self.findings.any):
            return
        accepted = None
        if finished:
            accepted = self._graph.accepting(step, finished.outcome, finished.writes)
        if dispatch and finished and evidence and accepted:
            self.ledger.take(step, evidence, dispatch.state(), finished.writes)
        unsupported = self.ledger.findings.get(step, ()) if finished and evidence else ()
        self.findings.take(step, node, result, unsupported, accepted)
