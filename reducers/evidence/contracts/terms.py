"""The terms of a contract that need no I/O, and so are met before an attempt begins."""

from collections.abc import Mapping
from typing import Any

from msgspec import structs

from actors.reducers.agents.prompt import filled
from actors.reducers.evidence.contracts.contract import Checked, verdict_on
from actors.reducers.evidence.contracts.destinations import allows
from actors.reducers.evidence.record import Evidence
from actors.reducers.graph.format import Step
from actors.reducers.runs.job import Brief, Failed

_LONGEST_SHOWN = 200


def target_of(node: Step, state: Mapping[str, Any], order: Brief | None) -> str:
    given = {"state": state, "order": order and structs.asdict(order)}
    return filled(node.target or "", given)


def refusal(node: Step, state: Mapping[str, Any], order: Brief | None) -> Failed | None:
    """Why the step may not start, nor anyone be asked to approve it."""
    contract = node.contract
    assert contract
    missing, violations = [], []
    for field in contract.artifacts:
        match state.get(field):
            case {"digest": str(), "size": int(), "name": str()}:
                pass
            case None:
                missing.append(f"the artifact {field!r} was not made")
            case _:
                violations.append(f"{field!r} holds something that is no artifact")
    rules = contract.authorize
    if rules is not None and not allows(rules, target := target_of(node, state, order)):
        violations.append(f"'authorize' does not allow the target {target[:_LONGEST_SHOWN]!r}")
    return refused(verdict_on(missing, violations)) if missing or violations else None


def refused(checked: Checked) -> Failed:
    message = f"It was not started, as its input is {checked.words}"
    return Failed("refused", message, evidence=Evidence(contract=checked))
