"""Generated graphs: accepted ones finish, ignore the order of results, and merge as specified.

The reference here keeps each history as a plain list, with everything that each write saw.
"""

import random
from collections import Counter
from itertools import count

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from actors.reducers.errors import InvalidError
from actors.reducers.graph.checks.races import warnings
from actors.reducers.graph.compiler import compile_document
from actors.reducers.graph.format import Document, TriggerRule
from actors.reducers.graph.running import history
from actors.reducers.graph.running.interpreter import Interpreter

STATE = {"log": {"reducer": "append"}, "last": {"conflicts": "order"}, "only": {}}
seeds = st.integers(0, 2**32)


@pytest.fixture(autouse=True, scope="module")
def small_blocks():
    """Small graphs must cross the boundaries between blocks of marks too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(history, "_BLOCK", 4)
        yield


def step(id, rng, **keys):
    writes = rng.choice([[], ["log"], ["log", "last"], ["log", "last"], ["log", "only"]])
    return {"id": id, "type": "step", "writes": writes, **keys}


def random_flow(rng):
    """Sound by construction: loose ends are extended, forked, looped and gathered in any groups."""
    nodes, edges, ids = [], [], (f"n{number}" for number in count())

    def link(exits, to, port=None):
        edges.extend({"from": a, "outcome": b, "to": to, "target_port": port} for a, b in exits)

    def add(exits, node):
        nodes.append(node)
        link(exits, node["id"])
        return node["id"]

    def gather(lines):
        ports = [str(port) for port in range(len(lines))]
        id = add([], {"id": next(ids), "type": "gather", "ports": ports})
        for port, exits in zip(ports, lines, strict=True):
            link(exits, id, port)
        return [(id, "ok")]

    def region(exits, size):
        lines = [exits]
        for _ in range(size):
            rng.shuffle(lines)
            exits, move = lines.pop(), rng.random()
            if move < 0.35:
                lines.append([(add(exits, step(next(ids), rng)), "ok")])
            elif move < 0.6:
                branches = ["a", "b", "c"][: rng.randint(2, 3)]
                id = add(exits, {"id": next(ids), "type": "fork", "branches": branches})
                lines += [[(id, branch)] for branch in branches]
            elif move < 0.8 and lines:
                lines.append(gather([exits, lines.pop()]))
            elif move < 0.9:
                id = add(exits, step(next(ids), rng, outcomes=["l", "r"]))
                lines.append(region([(id, "l")], size // 3) + region([(id, "r")], size // 3))
            else:
                id = add(exits, step(next(ids), rng, max_visits=2))
                link(region([(id, "ok")], size // 3), id)
                lines.append([(id, "exhausted")])
        return gather(lines) if len(lines) > 1 else lines[0]

    start = add([], step("start", rng))
    add(region([(start, "ok")], rng.randint(2, 16)), {"id": "end", "type": "end"})
    return {"kind": "flow", "start": start, "nodes": nodes, "edges": edges, "state": STATE}


def rewired(graph, rng):
    """The same flow with edges led astray, which is usually unsound."""
    edges = [dict(edge) for edge in graph["edges"]]
    for _ in range(rng.randint(1, 2)):
        one, other = rng.choice(edges), rng.choice(edges)
        was = {key: one[key] for key in ("to", "target_port")}
        one.update({key: other[key] for key in was})
        if rng.random() < 0.5:
            other.update(was)
    return graph | {"edges": edges}


def random_dag(rng, plain=False):
    nodes = []
    for index in range(rng.randint(1, 14)):
        needs = [node["id"] for node in rng.sample(nodes, rng.randint(0, min(index, 3)))]
        keys = {}
        if not plain:
            needs = [need + rng.choice(["", "", ".l", ".r"]) for need in needs]
            rule = rng.choice(["all_success", rng.choice(TriggerRule.__args__)])
            keys = {"outcomes": ["l", "r"], "trigger_rule": rule, "tolerate": rng.random() < 0.8}
        nodes.append(step(f"n{index}", rng, needs=needs, **keys))
    rng.shuffle(nodes)
    return {"kind": "dag", "nodes": nodes, "state": STATE}


def plan_of(main, max_steps=400, **graphs):
    document = {"format": 1, "max_steps": max_steps, "graphs": {"main": main, **graphs}}
    return compile_document(msgspec.convert(document, Document))


def answer(seed, occurrence, outcomes, failing=0.0):
    rng = random.Random(f"{seed} {occurrence}")
    return "failed" if rng.random() < failing else rng.choice(outcomes)


def play(plan, seed, order, failing=0.0):
    """The finished interpreter, and what each step was shown."""
    rng, run, shown = random.Random(order), Interpreter(plan, {}), {}
    running = run.start()
    while running:
        job = running.pop(rng.randrange(len(running)))
        if hasattr(job, "node") and job.occurrence not in shown:
            shown[job.occurrence] = job
            if rng.random() < 0.5:  # reading early must change nothing
                job.state()
            outcome = answer(seed, job.occurrence, job.node.outcomes, failing)
            writes = dict.fromkeys(job.node.writes, job.occurrence)
            running += run.finish(job.occurrence, outcome, writes)
    assert run.result is not None, "stalled"
    assert run.fatal in (None, "budget"), run.result.errors
    return run, {id: (job.state(), job.failed_step) for id, job in shown.items()}


def assert_order_is_irrelevant(plan, seed, failing):
    runs = [play(plan, seed, order, failing) for order in range(4)]
    first, shown = runs[0]
    for run, others in runs[1:]:
        assert run.fatal == first.fatal
        if not run.fatal:
            assert (run.result, run.firings, others) == (first.result, first.firings, shown)
            assert run.statuses == first.statuses


def fold(writes):
    state = {"log": [], "last": None, "only": None}
    for occurrence, fields, _ in writes:
        for field in fields:
            state[field] = [*state["log"], occurrence] if field == "log" else occurrence
    return state


def reference(graph, seed):
    """What each step sees, where conflicts arise and the final state, when no step fails."""
    nodes = {node["id"]: node for node in graph["nodes"]}
    if graph["kind"] == "flow":
        edges = [(e["from"], e["outcome"], e["to"], e["target_port"]) for e in graph["edges"]]
        ports = {id: node.get("ports", [None]) for id, node in nodes.items()}
        tokens = {(graph["start"], None): []}
    else:
        needed = {need for node in nodes.values() for need in node["needs"]}
        nodes["$end"] = {"type": "end", "needs": [id for id in nodes if id not in needed]}
        edges = [(need, "ok", id, need) for id, node in nodes.items() for need in node["needs"]]
        ports = {id: node["needs"] or [None] for id, node in nodes.items()}
        tokens = {(id, None): [] for id, node in nodes.items() if not node["needs"]}
    visits, shown, conflicts, final = Counter(), {}, [], None
    while ready := [id for id in nodes if all((id, port) in tokens for port in ports[id])]:
        id, node = ready[0], nodes[ready[0]]
        visits[id] += 1
        occurrence = f"{id}#{visits[id]}"
        seen = list(dict.fromkeys(write for port in ports[id] for write in tokens.pop((id, port))))
        rivals = [write for write in seen if "only" in write[1]]
        if any(a != b and a[0] not in b[2] and b[0] not in a[2] for a in rivals for b in rivals):
            conflicts.append(occurrence)
            continue
        outcomes = node.get("branches", ["ok"])
        if node["type"] == "end":
            final = fold(seen)
        elif visits[id] > node.get("max_visits", visits[id]):
            outcomes = ["exhausted"]
        elif node["type"] == "step":
            shown[occurrence] = fold(seen)
            outcomes = [answer(seed, occurrence, node.get("outcomes", ["ok"]))]
            saw = frozenset(write[0] for write in seen)
            seen = [*seen, (occurrence, tuple(node["writes"]), saw)]
        for source, outcome, to, port in edges:
            if source == id and outcome in outcomes:
                tokens[to, port] = seen
    return shown, sorted(conflicts), final


def assert_matches_reference(graph, seed):
    plan = plan_of(graph, max_steps=10_000)
    run, shown = play(plan, seed, order=seed)
    states = {id: state for id, (state, _) in shown.items()}
    conflicts = [error.occurrence for error in run.result.errors]
    assert (states, conflicts, run.result.state) == reference(graph, seed)
    assert warnings(plan) or not conflicts
    return plan, conflicts


@settings(max_examples=200)
@given(seeds)
def test_sound_flows_are_accepted_and_match_the_reference(seed):
    graph = random_flow(random.Random(seed))
    plan, conflicts = assert_matches_reference(graph, seed)
    if not any("outcomes" in node for node in graph["nodes"]):  # so every step runs
        assert bool(warnings(plan)) == bool(conflicts)
    assert_order_is_irrelevant(plan, seed, failing=0.03)


@settings(max_examples=300)
@given(seeds)
def test_dags_match_the_reference(seed):
    plan, conflicts = assert_matches_reference(random_dag(random.Random(seed), plain=True), seed)
    assert bool(warnings(plan)) == bool(conflicts)


@pytest.mark.slow
@settings(max_examples=150)
@given(seeds)
def test_dags_with_triggers_and_failures_ignore_order(seed):
    plan = plan_of(random_dag(random.Random(seed)))
    assert_order_is_irrelevant(plan, seed, failing=0.2)
    errors = play(plan, seed, 0, failing=0.2)[0].result.errors
    assert warnings(plan) or all(error.code != "conflict" for error in errors)


@pytest.mark.slow
def test_rewired_flows_are_rejected_or_safe():
    verdicts = Counter()
    for seed in range(2500):
        rng = random.Random(seed)
        try:
            plan = plan_of(rewired(random_flow(rng), rng))
        except InvalidError as error:
            verdicts[error.problems[0].code] += 1
        else:
            verdicts["ok"] += 1
            assert_order_is_irrelevant(plan, seed, failing=0)
    assert verdicts["ok"] > 200
    assert {"stall", "reentry", "shared_node", "duplicate_port", "open_branch"} <= set(verdicts)


@pytest.mark.slow
@settings(max_examples=60)
@given(seeds)
def test_children_ignore_order_and_parallel_limits(seed):
    rng = random.Random(seed)
    graphs = {"flow": random_flow(rng), "dag": random_dag(rng)}
    results = []
    for parallel in (None, 1, 2):
        each = {"id": "each", "type": "foreach", "graph": "dag", "over": "items", "as": "last"}
        nodes = [
            each | {"output": {"log": "log"}, "parallel": parallel, "tolerate": True},
            {"id": "call", "type": "call", "graph": "flow", "output": {"log": "log"}},
            step("last", random.Random(0), needs=["each", "call"], trigger_rule="all_done"),
        ]
        main = {"kind": "dag", "nodes": nodes, "state": STATE | {"items": {"default": [1, 2, 3]}}}
        run, shown = play(plan_of(main, 10_000, **graphs), seed, parallel or 0, failing=0.05)
        results.append((run.result, run.firings, shown))
    assert results[0] == results[1] == results[2]


@settings(max_examples=150)
@given(seeds)
def test_a_stop_at_any_moment_ends_once_every_step_is_reported(seed):
    rng = random.Random(seed)
    each = {"id": "each", "type": "foreach", "graph": "dag", "over": "items", "as": "last"}
    nodes = [each | {"parallel": 2}, {"id": "call", "type": "call", "graph": "flow"}]
    main = {"kind": "dag", "nodes": nodes, "state": {"items": {"default": [1, 2, 3]}}}
    graphs = {"main": main, "flow": random_flow(rng), "dag": random_dag(rng)}
    graphs = {name: graph | {"fail_fast": rng.random() < 0.5} for name, graph in graphs.items()}
    run = Interpreter(plan_of(max_steps=rng.choice([rng.randint(1, 60), 10_000]), **graphs), {})
    running, halted, commands = {}, set(), run.start()
    while True:
        asked = [command.occurrence for command in commands if not hasattr(command, "node")]
        assert set(asked) <= running.keys() - halted
        halted.update(asked)
        running |= {job.occurrence: job for job in commands if hasattr(job, "node")}
        assert run.fatal != "invariant"
        assert run.fatal is None or running.keys() <= halted
        assert (run.result is None) == bool(running)
        if not running:
            break
        if rng.random() < 0.03:
            commands = run.cancel()
        else:
            job = running.pop(rng.choice(list(running)))
            outcome = answer(seed, job.occurrence, job.node.outcomes, failing=0.1)
            commands = run.finish(job.occurrence, outcome, {})
