"""The compiler's messages, the interpreter's edges, and the warnings about parallel writes."""

import json
import sys
from itertools import combinations_with_replacement, pairwise
from pathlib import Path

import msgspec
import pytest

from actors.reducers.errors import InvalidError, UsageError
from actors.reducers.graph.checks import claims
from actors.reducers.graph.checks.races import warnings
from actors.reducers.graph.compiler import compile_document
from actors.reducers.graph.format import Document, TriggerRule
from actors.reducers.graph.rules import refusal
from actors.reducers.graph.running.interpreter import Halt, Interpreter, Outcome, RunError
from tests.support import shared

STATE = {"x": {}, "n": {"reducer": "add"}, "log": {"reducer": "append"}}


def node(type, id, **keys):
    return {"type": type, "id": id, **keys}


def step(id, *needs, **keys):
    return node("step", id, needs=needs, **keys)


def dag(*nodes, **keys):
    return {"kind": "dag", "nodes": nodes, "state": STATE} | keys


def flow(edges, *nodes, **keys):
    """`edges` are words like `from.outcome>to.port`. The first node starts, and `end` is added."""
    graph = {"kind": "flow", "start": nodes[0]["id"], "nodes": [*nodes, node("end", "end")]}
    graph["edges"] = []
    for word in edges.split():
        (source, _, outcome), (to, _, port) = (part.partition(".") for part in word.split(">"))
        edge = {"from": source, "outcome": outcome or "ok", "to": to, "target_port": port or None}
        graph["edges"].append(edge)
    return graph | {"state": STATE} | keys


def each(id="each", **keys):
    return node("foreach", id, **{"graph": "sub", "over": "x", "as": "x"} | keys)


def shell(**keys):
    return dag(step("a", impl={"kind": "shell", "run": "true"} | keys))


def plan(main, max_steps=10_000, **graphs):
    graphs = {"main": main, "sub": dag(step("work", writes=["x"]))} | graphs
    document = {"format": 1, "max_steps": max_steps, "graphs": graphs}
    return compile_document(msgspec.convert(document, Document))


def begin(main, input=None, **keys):
    run = Interpreter(plan(main, **keys), input or {})
    return run, run.start()


def ids(commands):
    return [command.occurrence for command in commands]


def codes(run):
    return [(error.occurrence, error.code) for error in run.result.errors]


def nested(depth):
    condition = {"all": []}
    for _ in range(depth):
        condition = {"not": condition}
    return condition


FORK = node("fork", "f", branches=["a", "b"])
GATHER = node("gather", "g", ports=["1", "2"])


@pytest.mark.parametrize(
    ("graph", "where", "words"),
    [
        (dag(), "main", "has no nodes"),
        (dag(step("a"), step("a")), "main", "'a' twice"),
        (dag(step("a b")), "main", "only letters"),
        (dag(step("a\n")), "main", "only letters"),
        (dag(step("a"), start="a"), "main", "no 'start'"),
        (dag(step("a"), state={"n": {"reducer": "add", "default": True}}), "main", "a boolean"),
        (dag(step("a"), state={"x": {"default": [float("nan")]}}), "main", "JSON value"),
        (dag(step("build"), step("a", "biuld")), "main.a", "Did you mean 'build'?"),
        (dag(step("b"), step("a", "b", "b.ok")), "main.a", "twice"),
        (dag(step("b"), step("a", "b.no")), "main.a", "Use one of: ok"),
        (dag(step("b"), step("a", "b.failed")), "main.a", "one_failed"),
        (dag(node("end", "a")), "main.a", "can't be in a dag"),
        (dag(step("a", writes=["lgo"])), "main.a", "Did you mean 'log'?"),
        (dag(step("a", outcomes=["ok", "failed"])), "main.a", "reserved"),
        (dag(step("a", outcomes=[])), "main.a", "no outcomes"),
        (dag(step("a", timeout="soon")), "main.a", "not a duration"),
        (dag(step("a", timeout=0)), "main.a", "timeout of zero"),
        (dag(step("a", retry={"attempts": 0})), "main.a", "retry.attempts = 0"),
        (dag(step("a", retry={"factor": 0.5})), "main.a", "retry.factor"),
        (dag(step("a", retry={"backoff": -1})), "main.a", "retry.backoff"),
        (dag(step("a", max_visits=0)), "main.a", "1 or more"),
        (dag(step("a", when={})), "main.a", "no keys"),
        (dag(step("a", when={"all": {}})), "main.a", "takes a list"),
        (dag(step("a", when={"field": "y", "op": "eq", "value": 1})), "main.a", "Declare it"),
        (dag(step("a", when={"field": "x", "op": "==", "value": 1})), "main.a", "eq, ne"),
        (dag(step("a", when={"field": "x", "op": "in", "value": "ab"})), "main.a", "takes a list"),
        (dag(step("a", when=nested(5000))), "main.a", "more than 64 deep"),
        (dag(node("call", "a", graph="subs")), "main.a", "Did you mean 'sub'?"),
        (dag(node("call", "a", graph="sub", input={"y": "x"})), "main.a", "field of 'sub'"),
        (dag(each(output={"x": "x"})), "main.each", "once for each item"),
        (dag(each(input={"x": "x"})), "main.each", "both 'as' and 'input'"),
        (dag(each(parallel=0)), "main.each", "parallel = 0"),
        (shell(run=" "), "main.a", "empty command"),
        (shell(run="a\0"), "main.a", "NUL"),
        (shell(exit={"256": "ok"}), "main.a", "0 to 255"),
        (shell(exit={"01": "ok"}), "main.a", "0 to 255"),
        (shell(exit={"1": "fine"}), "main.a", "one of its outcomes"),
        (shell(stdout="x"), "main.a", "among its 'writes'"),
        (shell(env={"A=B": ""}), "main.a", "letters, digits"),
        (shell(env={"A": "\0"}), "main.a", "NUL"),
        (shell(env={"A": {"from": "order.titel"}}), "main.a", "Did you mean 'order.title'?"),
        (shell(env={"A": {"from": "state.y"}}), "main.a", "declared under 'state'"),
        (flow("a>end", step("a"), start=None), "main", "no 'start'"),
        (flow("a>end b>end", step("a")), "main", "edge from 'b'"),
        (flow("a>ned", step("a")), "main.a", "Did you mean 'end'?"),
        (flow("", step("a")), "main.a", "no edge for its outcome 'ok'"),
        (flow("a>end a>end", step("a")), "main.a", "two edges"),
        (flow("a>end end>a", step("a")), "main.end", "no edge may leave"),
        (flow("a>end a.exhausted>end", step("a")), "main.a", "no 'max_visits'"),
        (flow("a>end", step("a", tolerate=True)), "main.a", "only in a dag"),
        (flow("f.a>end", node("fork", "f", branches=["a"])), "main.f", "fewer than two"),
        (flow("f.a>g.1 f.b>g.2 f.failed>end g>end", FORK, GATHER), "main.f", "'failed'"),
        (flow("f.a>g.1 f.b>g g>end", FORK, GATHER), "main.f", "target_port"),
        (flow("f.a>g.1 f.b>g.1 g>end", FORK, GATHER), "main.g", "its port '2'"),
        (flow("f.a>g.1 f.b>g.2 g>end", GATHER, FORK), "main", "starts at the gather"),
    ],
)
def test_a_mistake_is_named(graph, where, words):
    with pytest.raises(InvalidError) as raised:
        plan(graph)
    problem = raised.value.problems[0]
    assert (problem.code, problem.where) == ("format", where)
    assert words in problem.message


@pytest.mark.parametrize(
    ("graph", "code", "words"),
    [
        (dag(step("a", "b"), step("b", "c"), step("c", "a")), "cycle", "a needs b needs c needs a"),
        (dag(node("call", "a", graph="main")), "cycle", "main calls main"),
        (flow("a>end b>end", step("a"), step("b")), "unreachable", "node 'b'"),
        (
            flow("f.a>g.1 f.b>g.1 g>a a.ok>end a.failed>g.2", FORK, GATHER, step("a")),
            "duplicate_port",
            "branch f.a and branch f.b",
        ),
        (
            flow(
                "f.a>g.1 f.b>a a>g.2 a.exhausted>end g>end", FORK, GATHER, step("a", max_visits=1)
            ),
            "open_branch",
            "branch f.b",
        ),
    ],
)
def test_an_unsound_graph_is_explained(graph, code, words):
    with pytest.raises(InvalidError, match=words) as raised:
        plan(graph)
    assert [problem.code for problem in raised.value.problems] == [code]


def test_several_mistakes_are_reported_up_to_a_limit():
    for mistakes, reported in ((3, 3), (500, 20)):
        with pytest.raises(InvalidError) as raised:
            plan(dag(*(step(f"s{index}", "nothing") for index in range(mistakes))))
        assert len(raised.value.problems) == reported


def test_a_proof_that_takes_too_long_is_refused(monkeypatch):
    monkeypatch.setattr(claims, "MAX_EFFORT", 3)
    with pytest.raises(InvalidError) as raised:
        plan(flow("f.a>g.1 f.b>g.2 g>end", FORK, GATHER))
    assert raised.value.problems[0].code == "too_complex"


def test_the_example_in_the_manual_runs():
    page = (Path(__file__).parents[2] / "docs/graphs.md").read_text()
    document = msgspec.json.decode(page.split("```json")[1].split("```")[0], type=Document)
    run = Interpreter(compile_document(document), {})
    run.start()
    run.finish("test#1", "pass", {})
    for name in ("safety", "style"):
        run.finish(f"review#1/{name}#1", "ok", {"notes": name})
    assert run.result.state == {"notes": ["style", "safety"]}


def test_a_full_shell_step_compiles():
    env = {"A": "b", "B": {"from": "order.id"}, "C": {"from": "failure.log_tail"}}
    impl = {"kind": "shell", "run": "true", "exit": {"0": "failed", "255": "ok"}, "stdout": "x"}
    impl["env"] = env | {"D": {"from": "state.n"}}
    _, [job] = begin(dag(step("a", impl=impl, writes=["x"], timeout="1m", retry={"attempts": 2})))
    assert job.node.impl.stdout == "x"


@pytest.mark.parametrize(
    ("value", "op", "operand", "expected"),
    [
        (1, "eq", 1.0, True),
        (True, "eq", 1, False),
        ({"a": [0]}, "eq", {"a": [False]}, False),
        ({"a": [None], "b": 1}, "eq", {"b": 1, "a": [None]}, True),
        ([1], "eq", [1, 1], False),
        (2**80 + 1, "eq", 2**80, False),
        (True, "ne", 1, True),
        (10**400, "gt", 1.5, True),
        (2, "le", 2, True),
        (2, "lt", 2, False),
        (2, "ge", 2, True),
        ("b", "ge", "a", False),
        (True, "le", 2, False),
        ("a", "in", ["b", "a"], True),
        (True, "in", [1], False),
    ],
)
def test_comparisons(value, op, operand, expected):
    test = {"field": "x", "op": op, "value": operand}
    when = {"all": [{"not": {"any": []}}, {"any": [{"any": []}, test]}]}
    _, started = begin(dag(step("a", when=when)), {"x": value})
    assert bool(started) == expected


@pytest.mark.parametrize(
    ("input", "words"),
    [
        ({"logs": []}, "Did you mean 'log'"),
        ({"log": "a"}, "'log' must be a list, not a string"),
        ({"n": True}, "'n' must be a number"),
        ({"n": float("nan")}, "'n' must be a number"),
    ],
)
def test_an_unfit_run_input_is_refused(input, words):
    with pytest.raises(UsageError, match=words):
        begin(dag(step("a")), input)


def test_every_reducer_and_no_leak_between_runs():
    state = STATE | {"more": {"reducer": "extend", "default": [0]}, "map": {"reducer": "merge"}}
    compiled = plan(dag(step("a", writes=[*state]), step("b", "a", writes=[*state]), state=state))
    for _ in range(2):
        run = Interpreter(compiled, {"n": 2**70})
        [first] = run.start()
        writes = {"x": 1, "n": 1, "log": [1], "more": [], "map": {"a": {"p": 1}, "b": 1}}
        [second] = run.finish("a#1", "ok", writes)
        run.finish("b#1", "ok", {"x": 10**200, "log": 2, "more": [1], "map": {"a": {"q": 2}}})
        assert run.result.state == {
            "x": 10**200,
            "n": 2**70 + 1,
            "log": [[1], 2],
            "more": [0, 1],
            "map": {"a": {"q": 2}, "b": 1},
        }
        assert second.state() == writes | {"n": 2**70 + 1, "log": [[1]], "more": [0]}
        assert first.state() == {"x": None, "n": 2**70, "log": [], "more": [0], "map": {}}


@pytest.mark.parametrize(
    ("outcome", "writes", "words"),
    [
        ("fine", {}, "outcome 'fine'"),
        ("exhausted", {}, "outcome 'exhausted'"),
        ("ok", {"n": 1, "x": 1}, "wrote 'x'"),
        ("ok", {"n": "1"}, "'n' must be a number"),
        ("ok", {"n": 1e101}, "at most 1e100"),
    ],
)
def test_a_bad_result_is_explained(outcome, writes, words):
    run, _ = begin(dag(step("a", writes=["n"], max_visits=1)))
    run.finish("a#1", outcome, writes)
    assert codes(run) == [("a#1", "bad_result")]
    assert words in run.result.errors[0].message


def test_a_failure_keeps_its_message_and_later_results_are_ignored():
    run, _ = begin(dag(step("a")))
    assert run.finish("b#1", "ok", {}) == run.start() == []
    run.finish("a#1", "failed", {"junk": 1}, "exited 3")
    assert run.finish("a#1", "ok", {}) == run.cancel() == run.start() == []
    assert run.result == Outcome("failed", errors=(RunError("a#1", "step_failed", "exited 3"),))


def test_a_conflict_names_both_steps_and_stops_what_follows():
    run, _ = begin(dag(step("a", writes=["x"]), step("b", writes=["x"]), step("c", "a", "b")))
    assert run.finish("b#1", "ok", {"x": 1}) == run.finish("a#1", "ok", {"x": 1}) == []
    assert codes(run) == [("c#1", "conflict")]
    assert "a#1 and b#1 both wrote 'x'" in run.result.errors[0].message


@pytest.mark.parametrize(
    ("edge", "errors"),
    [("a.exhausted>end", []), ("a.failed>end", []), ("", [("a#3", "exhausted")])],
)
def test_max_visits(edge, errors):
    looping = step("a", outcomes=["again", "done"], max_visits=2)
    run, _ = begin(flow(f"a.again>a a.done>end {edge}", looping))
    assert ids(run.finish("a#1", "again", {})) == ["a#2"]
    assert run.finish("a#2", "again", {}) == []
    assert (run.result.status, codes(run)) == ("failed" if errors else "succeeded", errors)


def test_the_failed_step_passes_control_nodes_and_ends_at_a_success():
    edges = "a>end a.failed>f f.a>g.1 f.b>g.2 g>b b>c c>end"
    run, _ = begin(flow(edges, step("a"), FORK, GATHER, step("b"), step("c")))
    assert run.finish("a#1", "failed", {})[0].failed_step == "a#1"
    assert run.finish("b#1", "ok", {})[0].failed_step is None


def test_the_failed_step_comes_out_of_a_call_and_goes_into_a_handler():
    handler = node("call", "h", graph="sub", needs=["fine", "next"], trigger_rule="one_failed")
    run, _ = begin(dag(step("fine"), each(), step("next", "each"), handler), {"x": [0, 1, 2]})
    run.finish("each#1[2]/work#1", "failed", {})
    run.finish("each#1[1]/work#1", "failed", {})
    run.finish("each#1[0]/work#1", "ok", {})
    [job] = run.finish("fine#1", "ok", {})
    assert (job.occurrence, job.failed_step) == ("h#1/work#1", "each#1[1]/work#1")


def test_a_call_gives_the_outcome_of_its_end():
    ends = node("end", "no", outcome="no"), node("end", "bad", outcome="failed")
    sub = flow("w.a>end w.b>no w.c>bad", step("w", outcomes=["a", "b", "c"]), *ends)
    main = flow("c>end c.no>no", node("call", "c", graph="sub", input={"n": "x"}), ends[0])
    run, [job] = begin(main, {"x": 7}, sub=sub)
    run.finish("c#1/w#1", "b", {})
    assert (job.state()["n"], run.result.outcome) == (7, "no")
    run, _ = begin(main, {"x": 7}, sub=sub)
    run.finish("c#1/w#1", "c", {})
    assert codes(run) == [("c#1", "child_failed"), ("c#1/bad#1", "end_failed")]
    assert codes(begin(main, {"x": "7"}, sub=sub)[0]) == [("c#1", "bad_input")]


def test_foreach_edges():
    assert begin(dag(each()), {"x": []})[0].result.status == "succeeded"
    assert codes(begin(dag(each()), {"x": "ab"})[0]) == [("each#1", "bad_input")]
    assert codes(begin(dag(each(**{"as": "n"})), {"x": [1, ""]})[0]) == [("each#1", "bad_input")]
    run, _ = begin(dag(each(output={"n": "x"})), {"x": ["a"]})
    run.finish("each#1[0]/work#1", "ok", {})
    assert codes(run) == [("each#1", "bad_result")]


def test_foreach_keeps_to_its_parallel_limit():
    run, started = begin(dag(each(parallel=2, output={"log": "x"})), {"x": ["a", "b", "c"]})
    assert [job.state()["x"] for job in started] == ["a", "b"]
    assert ids(run.finish("each#1[1]/work#1", "ok", {})) == ["each#1[2]/work#1"]
    assert (
        run.finish("each#1[2]/work#1", "ok", {}) == run.finish("each#1[0]/work#1", "ok", {}) == []
    )
    assert run.result.state["log"] == ["a", "b", "c"]


def test_cancel_halts_children_and_waits_for_them():
    run, started = begin(dag(step("a"), each(parallel=1)), {"x": [0, 1]})
    assert run.cancel() == [Halt("a#1"), Halt("each#1[0]/work#1")]
    assert run.cancel() == run.abort("deadline", "too late") == []
    for job in started:
        assert run.result is None
        assert run.finish(job.occurrence, "failed", {}) == []
    assert run.result == Outcome("cancelled")


def test_stops_work_before_the_start():
    cancelled, aborted = (Interpreter(plan(dag(step("a"))), {}) for _ in range(2))
    assert cancelled.cancel() == cancelled.start() == []
    assert aborted.abort("workspace", "no room") == aborted.start() == []
    assert cancelled.result == Outcome("cancelled")
    assert aborted.result == Outcome("failed", errors=(RunError("", "workspace", "no room"),))


def test_fail_fast_stops_only_its_own_graph():
    sub = dag(step("a"), step("b"), fail_fast=True)
    run, _ = begin(dag(node("call", "c", graph="sub", tolerate=True), step("d")), sub=sub)
    assert run.finish("c#1/a#1", "failed", {}) == [Halt("c#1/b#1")]
    assert run.finish("c#1/b#1", "failed", {}) == run.finish("d#1", "ok", {}) == []
    assert (run.result.status, codes(run)) == ("succeeded", [("c#1/a#1", "step_failed")])


def test_the_budget_starts_no_step_just_to_halt_it():
    run, started = begin(dag(step("a"), step("b"), step("c")), max_steps=2)
    assert (started, codes(run)) == ([], [("", "budget")])
    assert "higher 'max_steps'" in run.result.errors[0].message


@pytest.mark.slow
def test_nested_loops_stop_before_they_fill_the_memory():
    state = STATE | {"items": {"default": list(range(4000))}}
    inner = dag(each(over="items"), state=state)
    run, _ = begin(dag(each(over="items", graph="inner"), state=state), inner=inner)
    assert run.fatal == "budget"


def test_depth_needs_no_stack():
    depth = sys.getrecursionlimit() + 200
    names = ["main", *(f"g{index}" for index in range(depth)), "sub"]
    graphs = {name: dag(node("call", "c", graph=callee)) for name, callee in pairwise(names)}
    run, [job] = begin(**graphs)
    run.finish(job.occurrence, "ok", {})
    assert run.result.status == "succeeded"

    edges = "".join(
        f"f{n}.a>f{n + 1} f{n}.b>g{n}.1 g{n + 1}>g{n}.2 " for n in range(depth)
    ).replace(f"g{depth}>", f"f{depth}>")
    nodes = [kind | {"id": f"{kind['id']}{n}"} for n in range(depth) for kind in (FORK, GATHER)]
    run, [job] = begin(flow(f"{edges} g0>end", *nodes, step(f"f{depth}")))
    run.finish(job.occurrence, "ok", {})
    assert run.result.status == "succeeded"


@pytest.mark.slow
def test_a_long_history_is_built_read_and_freed():
    turns = 100_000
    looping = step("a", writes=["log"], max_visits=turns)
    run, jobs = begin(flow("a>a a.exhausted>end", looping), max_steps=turns + 2)
    for turn in range(turns):
        jobs = run.finish(jobs[0].occurrence, "ok", {"log": turn})
    assert run.result.state["log"] == list(range(turns))


def test_f17_a_join_waits_for_the_branch_that_was_not_skipped():
    join = step("join", "skipped", "slow", trigger_rule="none_failed_min_one_success")
    run, started = begin(dag(step("skipped", when={"any": []}), step("slow"), join))
    assert (ids(started), run.statuses) == (["slow#1"], {"skipped#1": "skipped"})
    assert ids(run.finish("slow#1", "ok", {})) == ["join#1"]


@pytest.mark.parametrize("order", ["BCD", "CBD", "CDB"])
def test_f18_a_join_of_uneven_branches_runs_once(order):
    nodes = step("A"), step("B", "A"), step("C", "A"), step("D", "C"), step("J", "B", "D")
    edges = "A>f f.a>B f.b>C C>D B>g.1 D>g.2 g>J J>end"
    for graph in dag(*nodes), flow(edges, *map(step, "ABCDJ"), FORK, GATHER):
        run, _ = begin(graph)
        started = [ids(run.finish(f"{id}#1", "ok", {})) for id in f"A{order}J"]
        assert ["J#1" in batch for batch in started] == [False, False, False, True, False]
        assert (started[-1], run.result.status) == ([], "succeeded")


def test_trigger_rules_agree_with_airflow():
    documented = json.loads((shared("vectors/airflow-trigger-rules") / "rules.json").read_bytes())
    assert set(TriggerRule.__args__) <= {entry["rule"] for entry in documented}
    bad = {"failed", "upstream_failed"}
    runs_when = {
        "all_success": lambda ended: ended == {"success"},
        "all_done": lambda ended: True,
        "all_failed": lambda ended: ended <= bad,
        "one_success": lambda ended: "success" in ended,
        "one_failed": lambda ended: bool(ended & bad),
        "none_failed": lambda ended: ended <= {"success", "skipped"},
        "none_failed_min_one_success": lambda ended: ended - {"skipped"} == {"success"},
        "none_skipped": lambda ended: ended <= {"success", *bad},
    }
    for ended in map(set, combinations_with_replacement(["success", "skipped", *bad], 4)):
        for rule in TriggerRule.__args__:
            assert (refusal(rule, ended) is None) == runs_when[rule](ended), (rule, ended)


def writer(id, *needs, **keys):
    return step(id, *needs, writes=["x", "log"], **keys)


PICK = step("t", outcomes=["l", "r"])


@pytest.mark.parametrize(
    ("graph", "warned"),
    [
        (dag(writer("a"), writer("b")), True),
        (dag(writer("a"), node("call", "b", graph="sub", output={"x": "x"})), True),
        (dag(writer("a"), step("m", "a"), writer("b", "m", trigger_rule="all_done")), False),
        (dag(PICK, writer("a", "t.l"), step("m", "t.r"), writer("b", "m")), False),
        (dag(PICK, writer("a", "t.l"), writer("b", "t.r", trigger_rule="all_done")), True),
        (dag(PICK, writer("a", "t"), writer("b", "t", trigger_rule="one_failed")), False),
        (flow("f.a>a f.b>b a>g.1 b>g.2 g>end", FORK, writer("a"), writer("b"), GATHER), True),
        (flow("f.a>a f.b>g.2 a>g.1 g>b b>end", FORK, writer("a"), writer("b"), GATHER), False),
        (flow("t.l>a t.r>b a>end b>end", PICK, writer("a"), writer("b")), False),
    ],
)
def test_parallel_writers_are_warned_of(graph, warned):
    found = warnings(plan(graph))
    assert [(problem.where, problem.warning) for problem in found] == [("main.b", True)] * warned
    assert all("node 'b' and node 'a' may both write 'x'" in each.message for each in found)
