"""Which findings of a run are still open."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from msgspec import Struct

from actors.reducers.evidence.findings import Finding, OpenFinding
from actors.reducers.evidence.provenance import Derived
from actors.reducers.graph.format import Call, Document, Foreach, Step
from actors.reducers.graph.running.owners import Firing
from actors.reducers.runs.job import Failed, Finished, Result

_VISIT = re.compile(r"([^/#]+)#[0-9]+")
_ITEM = re.compile(r"\[[0-9]+\]$")
_UNCHECKED = Finding("Its effect happened, but its contract never accepted the output.")


class _Visit(Struct):
    place: str
    findings: list[Finding]
    accounts_for: set[str] = set()  # its writes that it has a claim or a derivation for
    rests_on: list[str] = []  # the steps and calls that wrote its operands


class Findings:
    """A visit that succeeds replaces the output of the step's earlier ones, and so their findings.

    A visit that fails only adds to them. So does one whose output adds to the earlier output.
    A visit that was replaced still counts while a value that is derived from its output does.
    """

    def __init__(self, document: Document) -> None:
        self._document = document
        self.any = False  # was ever found
        self._visits: dict[str, _Visit] = {}
        # By the visit of a call, or "" for the run, and by place: those not replaced within it.
        self._standing: dict[str, dict[str, list[str]]] = {}

    def open(self) -> tuple[OpenFinding, ...]:
        found: dict[tuple[str, Finding], str] = {}
        queue, met = [""], set()
        for step in queue:  # grows as we go
            if step in met:
                continue
            met.add(step)
            if visit := self._visits.get(step):
                found.update(((visit.place, it), step) for it in visit.findings)
                queue += visit.rests_on
            for visits in self._standing.get(step, {}).values():
                queue += visits
        return tuple(OpenFinding(step, it.kind, it.message) for (_, it), step in found.items())

    def take(
        self,
        step: str,
        node: Step,
        result: Result,
        more: Iterable[Finding],
        accepted: Firing | None,
    ) -> None:
        """Enter the step's last attempt. Nothing of the attempts before it was kept."""
        found = [*_findings_of(node, result), *more]
        self.any |= bool(found)
        if not self.any:
            return
        place = _VISIT.sub(lambda it: it[0] if it[1] in self._accumulating else it[1], step)
        visit, written = _Visit(place, found), set[str]()
        if accepted and type(result) is Finished:
            written = {*result.writes}
            if result.evidence:
                reported = result.evidence.reported
                visit.accounts_for = written & {it.field for it in reported.claims}
                visit.accounts_for |= written & {it.field for it in reported.derived}
                for field in _earlier_operands(reported.derived, written):
                    visit.rests_on += filter(self._is_known, accepted.authors(field))
        if matters := bool(found or visit.rests_on):
            self._visits[step] = visit
        for call in _calls_around(step):
            places = self._standing.get(call, {})
            if accepted and place in places:
                earlier = places.pop(place)
                if left := [it for it in earlier if self._visits[it].accounts_for - written]:
                    places[place] = left
            if matters:
                self._standing.setdefault(call, places).setdefault(place, []).append(step)

    def _is_known(self, step: str) -> bool:
        return step in self._visits or step in self._standing

    @cached_property
    def _accumulating(self) -> set[str]:
        """The nodes that write a field which keeps its earlier values."""
        return {
            node.id
            for graph in self._document.graphs.values()
            for node in graph.nodes
            if isinstance(node, Step | Call | Foreach)
            for field in (node.writes if isinstance(node, Step) else node.output)
            if graph.state[field].reducer != "replace"
        }


def _earlier_operands(derived: Iterable[Derived], written: set[str]) -> list[str]:
    """The operands that the step was given, and did not write itself."""
    operands = {
        name for it in derived for name in it.operands if name == it.field or name not in written
    }
    return sorted(operands)


def _calls_around(step: str) -> Iterator[str]:
    """The visits of the calls and foreach that a step is in, and then "" for the run."""
    while step:
        step = step.rpartition("/")[0]
        yield _ITEM.sub("", step)


def _findings_of(node: Step, result: Result) -> Iterator[Finding]:
    if not isinstance(result, Finished | Failed):
        return
    if evidence := result.evidence:
        yield from evidence.reported.findings
        yield from evidence.findings
        if evidence.tests and evidence.tests.fault and not evidence.findings:
            yield Finding(f"Its tests did not pass. {evidence.tests.fault}")
    if isinstance(result, Failed):
        if result.cause == "unavailable":
            yield Finding(result.message, "unavailable")
        elif result.cause in ("refused", "unaccepted"):
            yield Finding(result.message)
    elif node.contract and node.contract.judges_output:
        judged = result.outcome == "failed" or (
            evidence and (evidence.contract or evidence.not_run)
        )
        yield from () if judged else (_UNCHECKED,)  # a person said that it is done
