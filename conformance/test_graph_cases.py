"""The language-neutral cases, under random result orders and a crash after every result."""

import json
import random
from pathlib import Path

import msgspec
import pytest

from actors.reducers.errors import InvalidError
from actors.reducers.graph.compiler import compile_document
from actors.reducers.graph.format import Document
from actors.reducers.graph.running.interpreter import Interpreter

CASES = json.loads(Path(__file__).with_name("graph-cases.json").read_bytes())["cases"]


def cases(accepted):
    chosen = [case for case in CASES if (case["expect"]["verdict"] == "ok") == accepted]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case["name"])


def rebuild(plan, results):
    """A new interpreter that has had `results`, and what it dispatched on the way."""
    run = Interpreter(plan, {})
    dispatches = run.start()
    for result in results:
        dispatches += run.finish(*result)
    return run, [(step.occurrence, step.state(), step.failed_step) for step in dispatches]


@cases(accepted=False)
def test_rejected(case):
    with pytest.raises(InvalidError) as raised:
        compile_document(msgspec.convert(case["document"], Document))
    [problem] = raised.value.problems
    assert problem.code == case["expect"]["verdict"]
    assert repr(problem.where.removeprefix("main.")) in problem.message


@cases(accepted=True)
def test_accepted(case):
    plan = compile_document(msgspec.convert(case["document"], Document))
    for seed in range(8):
        choose = random.Random(seed).choice
        results = []
        run, dispatched = rebuild(plan, results)
        while run.result is None:
            answered = {result[0] for result in results}
            occurrence = choose([id for id, *_ in dispatched if id not in answered])
            answer = case["script"].get(occurrence, {})
            results.append((occurrence, answer.get("outcome", "ok"), answer.get("writes", {})))
            before = dispatched
            run, dispatched = rebuild(plan, results)
            assert dispatched[: len(before)] == before
        seen = {
            "verdict": "ok",
            "anchors": plan.tables["main"].anchors,
            "status": run.result.status,
            "outcome": run.result.outcome,
            "state": run.result.state,
            "fatal": run.fatal,
            "errors": [[error.occurrence, error.code] for error in run.result.errors],
            "ran": sorted(id for id, *_ in dispatched),
            "firings": run.firings,
            "statuses": run.statuses,
        }
        assert {key: seen[key] for key in case["expect"]} == case["expect"]
