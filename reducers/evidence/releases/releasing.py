"""What a run has established towards a release, and whether a step may consume one."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import convert

from actors.reducers.evidence.contracts.terms import target_of
from actors.reducers.evidence.findings import OpenFinding, counted, listed
from actors.reducers.evidence.record import Evidence
from actors.reducers.evidence.releases.release import Dossier, File, Handover, Release, StageReceipt
from actors.reducers.graph.format import Step
from actors.reducers.graph.running.interpreter import Dispatch
from actors.reducers.runs.effects.guarded import plain_outcome
from actors.reducers.runs.events import RunStarted
from actors.reducers.runs.job import Brief, Finished, Result
from actors.reducers.runs.proofs import place_of


class Releases:
    def __init__(self) -> None:
        self.made: dict[str, Release] = {}  # by the digest of the manifest
        self.receipts: list[StageReceipt] = []
        self._checks: dict[str, tuple[str, Evidence]] = {}  # the latest from each place

    def take(self, dispatch: Dispatch, result: Result, order: Brief | None) -> None:
        step, node = dispatch.occurrence, dispatch.node
        place = place_of(step)
        evidence: Evidence = getattr(result, "evidence", None) or Evidence()
        self._checks.pop(place, None)
        if evidence.contract or evidence.tests:
            self._checks[place] = step, evidence
        if node.stage == "effective":  # unlike the others, it can stop being true
            self.receipts = [it for it in self.receipts if place_of(it.step) != place]
        if not (isinstance(result, Finished) and result.outcome == plain_outcome(node)):
            return
        if evidence.release:
            self.made[evidence.release.manifest.digest] = evidence.release
        if not (node.stage or node.undoes):
            return
        state = dispatch.state()
        target = target_of(node, state, order)
        if not node.stage:
            gone = {(node.undoes, target), ("effective", target), ("effective", "")}
            self.receipts = [it for it in self.receipts if (it.stage, it.target) not in gone]
            return
        if node.stage == "built":
            # An effect that was settled by other means has stored nothing.
            if stored := [result.writes[it] for it in node.artifacts if it in result.writes]:
                subjects = convert(stored, tuple[File, ...])
                self.receipts.append(StageReceipt("built", step, subjects, None, target))
        elif release := self._named(node, state):
            digest = release.manifest.digest
            self.receipts.append(StageReceipt(node.stage, step, release.subjects, digest, target))

    def dossier(
        self, started: RunStarted, snapshot: str | None, findings: tuple[OpenFinding, ...]
    ) -> Dossier:
        checks = dict(self._checks.values())
        validators = {
            step: {"verdict": it.contract.verdict, **it.contract.versions}
            for step, it in checks.items()
            if it.contract
        }
        tests = {step: it.tests for step, it in checks.items() if it.tests}
        return Dossier(
            started.process, started.digest, started.base, snapshot, validators, tests, findings
        )

    def handover(
        self, node: Step, state: Mapping[str, Any], findings: Sequence[OpenFinding] | None
    ) -> Handover:
        """Without `findings`, the step sends nothing, so none stops it."""
        if not (release := self._named(node, state)):
            return Handover(
                refusal=f"the field {node.release!r} holds no manifest that this run made. "
                "Put a `manifest` step before this one."
            )
        known = {*release.findings}
        if newer := [it for it in findings or () if it not in known]:
            return Handover(
                refusal=f"the run has {counted(len(newer))} that the manifest does not list: "
                f"{'; '.join(listed(newer, 3)).rstrip('.')}. Make the manifest after every check."
            )
        return Handover(release)

    def _named(self, node: Step, state: Mapping[str, Any]) -> Release | None:
        match state.get(node.release or ""):
            case {"digest": str(digest)}:
                return self.made.get(digest)
        return None
