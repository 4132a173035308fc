"""On generated graphs, a moment agrees with the machine that was really running then."""

import random

import msgspec
import pytest

from actors.reducers.process import Process, pin
from actors.reducers.records import seal
from actors.reducers.replay.journal import Journal
from actors.reducers.replay.recording import AT_WORK, Recording
from actors.reducers.runs.events import (
    AttemptEnded,
    RunActivated,
    RunAdopted,
    RunCancelled,
    WaitEnded,
)
from actors.reducers.runs.job import Failed, Finished
from actors.reducers.runs.machine import new_run
from conformance.test_graph_properties import random_dag, random_flow
from tests.replay.runs import recording_of


def generated(rng):
    main, inner = (rng.choice([random_flow, random_dag])(rng) for _ in range(2))
    plain = [at for at, it in enumerate(main["nodes"]) if it.keys() == {"id", "type", "writes"}]
    for at in plain[:2]:
        main["nodes"][at] = {"id": main["nodes"][at]["id"], "type": "call", "graph": "inner"}
    for node in (*main["nodes"], *inner["nodes"]):
        if node["type"] == "step":
            node |= {
                "impl": {"kind": "shell", "run": "x"},
                "retry": {"attempts": rng.randint(1, 2)},
            }
    document = {"format": 1, "graphs": {"main": main, "inner": inner}}
    return pin(msgspec.convert({"name": "p", "document": document}, Process))


def next_input(machine, rng):
    if machine.wants_slot:
        return RunActivated()
    if rng.random() < 0.03:
        return rng.choice([RunCancelled("user"), RunAdopted("other")])
    attempt = rng.choice([it for it in machine.attempts.values() if it.phase != "due"])
    if wait := machine.waits.get(attempt.step):
        return WaitEnded(wait.key, wait.deadline_ms)
    writes = dict.fromkeys(attempt.node.writes, attempt.step)
    result = Finished(rng.choice(attempt.node.outcomes), writes)
    return AttemptEnded(
        attempt.step, attempt.number, Failed("exit", "no") if rng.random() < 0.1 else result
    )


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [range(60), pytest.param(range(60, 600), marks=pytest.mark.slow)])
def test_moments_agree_with_the_machine(seeds):
    for seed in seeds:
        rng = random.Random(seed)
        machine = new_run("R-1", generated(rng), "owner", "none")
        events, truth = [machine.started], {}
        while not machine.ended:
            cause = next_input(machine, rng)
            if (decisions := machine.apply(cause, 0)) is not None:
                events += [cause, *decisions]
                phases = {step: it.phase for step, it in machine.attempts.items()}
                out = {step for step in phases if phases[step] in ("running", "stopping")}
                truth[len(events)] = out, set(machine.waits)
        recording = recording_of(seal("run/R-1", None, events, 0))
        recording.walk_to_end()
        assert recording.fault is None, seed
        calls = {
            it.id for it in machine.process.document.graphs["main"].nodes if hasattr(it, "graph")
        }
        for version, (out, waits) in truth.items():
            at = recording.moment(version)
            steps = [it for it in at.steps if it.graph != "main" or it.node not in calls]
            assert {it.step for it in steps if it.status == "running"} == out, seed
            assert {it.step for it in at.waits} == waits, seed
            for state in (at.state, *at.called.values()):
                assert state["last"].step == state["last"].value, seed
                assert len(set(state["log"].value)) == len(state["log"].value), seed
        assert not [it for it in at.steps if it.status in AT_WORK], seed
        if machine.ended.state:
            assert {name: it.value for name, it in at.state.items()} == machine.ended.state, seed


@pytest.mark.slow
def test_forgetting_what_came_before_changes_no_moment():
    for seed in range(100):
        rng = random.Random(seed)
        machine = new_run("R-1", generated(rng), "owner", "none")
        events = [machine.started]
        while not machine.ended:
            cause = next_input(machine, rng)
            if (decisions := machine.apply(cause, 0)) is not None:
                events += [cause, *decisions]
        journal = Journal("R-1", seal("run/R-1", None, events, 0), None)
        whole = Recording(journal)
        for version in rng.sample(range(1, len(events) + 1), min(len(events), 20)):
            forgetful = Recording(journal, first=version)
            assert forgetful.moment(version) == whole.moment(version), (seed, version)
            forgetful.walk_to_end()
            assert forgetful.moment(version) == whole.moment(version), (seed, version)
