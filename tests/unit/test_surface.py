import json
import re
import textwrap
import tomllib
from pathlib import Path
from typing import get_args

import msgspec
import pytest

from actors.reducers.errors import InvalidError
from actors.reducers.graph.format import End, Retry, Shell
from actors.reducers.surface.lines import keys_and_lines
from actors.reducers.surface.processes.drafts import DOCUMENT_KEYS, GRAPH_KEYS, POLICY_KEYS
from actors.reducers.surface.processes.steps import STEP_KEYS
from actors.reducers.surface.project import Layers, read_project, warnings_of
from actors.reducers.surface.tables.settings import TABLES
from tests.support import shared

MANUAL = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
NOOP = {"id": "a", "type": "step", "impl": {"kind": "builtin", "name": "noop"}}


def load(text, files=()):
    layers = Layers({"actors.toml": textwrap.dedent(text).lstrip("\n").encode()})
    return read_project(layers, {name: data.encode() for name, data in dict(files).items()})


def process(body):
    return load("[process.p]\n" + textwrap.dedent(body)).config.processes["p"].process


def errors(text, files=()):
    with pytest.raises(InvalidError) as caught:
        load(text, files)
    return [str(problem) for problem in caught.value.problems]


def routes(graph):
    """Each edge's target by `node.outcome`; an end shows as its outcome, and a port after `:`."""
    ends = {node.id: f"<{node.outcome}>" for node in graph.nodes if isinstance(node, End)}
    return {
        f"{edge.source}.{edge.outcome}": ends.get(edge.to, edge.to)
        + (f":{edge.target_port}" if edge.target_port else "")
        for edge in graph.edges
    }


def flow(body):
    return routes(process(body).document.graphs["main"])


def dag(*nodes, **graphs):
    main = {"kind": "dag", "nodes": nodes}
    return json.dumps({"format": 1, "graphs": {"main": main, **graphs}}, indent=1)


def test_the_examples_of_the_manual_load_without_warnings():
    project = load("\n".join(re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)))
    assert {"docs", "check", "repair", "review", "measure-all"} <= project.linked.keys()
    assert warnings_of(list(project.linked.values()), project.config) == []


def test_the_manual_names_every_key():
    keys = {*STEP_KEYS, *POLICY_KEYS, *GRAPH_KEYS, *DOCUMENT_KEYS}
    for name, table in TABLES.items():
        entry = get_args(table)[1:]  # a table of named entries, such as [pools.api]
        prefix = f"{name}.NAME" if entry else name
        keys |= {f"{prefix}.{key}" for key in (entry[0] if entry else table).__struct_fields__}
    assert [key for key in keys if not re.search(f"`{key}[` ]", MANUAL)] == []


def test_a_one_line_process_takes_step_keys_and_shorthands():
    made = process("""
        run = "make"
        retry = 3
        stdout = "report"
        exit = { 2 = "stale" }
        copy = "./.env"
    """)
    graph = made.document.graphs["main"]
    [step] = graph.nodes
    assert (step.id, step.retry, step.outcomes) == ("run", Retry(attempts=3), ("ok", "stale"))
    assert step.impl == Shell("make", exit={"2": "stale"}, stdout="report")
    assert step.writes == tuple(graph.state) == ("report",)
    assert made.copy == (".env",)


def test_settings_are_normalised():
    config = load('engine.branch_prefix = "bots/"\norders.dir = "./work/"').config
    assert (config.engine.branch_prefix, config.orders.dir) == ("bots", "work")


def test_only_the_plain_outcome_ends_a_flow_as_a_success():
    assert flow("""
        start = "t"
        steps.t = { run = "x", exit = { 0 = "pass", 1 = "fail" } }
    """) == {"t.pass": "<ok>", "t.fail": "<failed>"}


def test_outcomes_that_a_step_reports_itself_come_from_next():
    assert flow("""
        start = "t"
        steps.t = { run = "x", max_visits = 2, next = { again = "t", done = "e", exhausted = "f", failed = "f" } }
        steps.e = { end = "fine" }
        steps.f = { end = "failed" }
    """) == {"t.again": "t", "t.done": "<fine>", "t.exhausted": "<failed>", "t.failed": "<failed>"}  # noqa: E501


def test_a_list_forks_and_gather_joins_in_its_own_order():
    assert flow("""
        start = ["a", "pick"]
        steps.a = { run = "x", next = "g" }
        steps.pick = { run = "x", exit = { 1 = "other" }, next = { ok = "g", other = "b" } }
        steps.b = { run = "x", next = "g" }
        steps.g = { run = "x", gather = [["pick", "b"], "a"] }
    """) == {
        "start-fork.a": "a",
        "start-fork.pick": "pick",
        "a.ok": "g-gather:2",
        "pick.ok": "g-gather:1",
        "pick.other": "b",
        "b.ok": "g-gather:1",
        "g-gather.ok": "g",
        "g.ok": "<ok>",
    }


def test_added_nodes_never_take_a_step_name():
    assert flow("""
        start = "a"
        steps.a = { run = "x", next = ["a-fork", "g"] }
        steps.a-fork = { run = "x", next = "g" }
        steps.g = { gather = ["a", "a-fork"] }
    """) == {
        "a.ok": "a-fork_",
        "a-fork_.a-fork": "a-fork",
        "a-fork_.g": "g:1",
        "a-fork.ok": "g:2",
        "g.ok": "<ok>",
    }


def test_called_graphs_are_copied_once_under_names_that_do_not_collide():
    inner = dag(
        {"id": "c", "type": "call", "graph": "main2"}, main2={"kind": "dag", "nodes": [NOOP]}
    )
    project = load(
        """
        [process.top]
        steps.a = { call = "main" }
        steps.b = { call = "j" }
        [process.main]
        call = "j"
        [process.j]
        file = "./j.json"
        """,
        {"j.json": inner},
    )
    graphs = project.config.processes["top"].process.document.graphs
    calls = {name: [getattr(n, "graph", None) for n in g.nodes] for name, g in graphs.items()}
    assert calls == {"main": ["main_", "j"], "main_": ["j"], "j": ["j-main2"], "j-main2": [None]}
    assert project.files["top"] == ("j.json",)


def test_a_whole_process_in_json_keeps_its_digest_and_takes_overrides():
    pinned = load('[process.p]\nrun = "x"\nmerge = "auto"').config.processes["p"]
    files = {"p.json": msgspec.json.encode(pinned.process).decode()}
    again = load('process.p.file = "p.json"', files).config.processes["p"]
    assert again.digest == pinned.digest
    overridden = load('process.p = { file = "p.json", merge = "human" }', files)
    assert overridden.config.processes["p"].process.merge == "human"


def test_all_problems_are_reported_at_their_lines():
    assert errors("""
        [engine]
        job = 2
        dir = "work"

        [process.check]
        steps.lint = { run = "x", timout = "1s" }

        [process.check.steps.test]
        run = "x"
        needs = ["lnt"]
    """) == [
        "actors.toml:2: engine.job: Unknown key. Did you mean 'jobs'?",
        "actors.toml:3: engine.dir: Unknown key. It belongs in [orders].",
        "actors.toml:6: process.check.steps.lint.timout: Unknown key. Did you mean 'timeout'?",
        "actors.toml:10: process.check.steps.test.needs: There is no step 'lnt'. "
        "Did you mean 'lint'?",
    ]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("engine.jobs = 0", "1 or more"),
        ("engine.jobs = true", "whole number"),
        ("engine.jobs = 99999999999999999999", "64 bits"),
        ('engine.lease_ttl = "10ms"', "too short"),
        ('engine.grace = "soon"', "not a duration"),
        ("engine.grace = nan", "finite"),
        ('engine.branch_prefix = "a..b"', "git does not allow"),
        ('orders.branch = "-f"', "git does not allow"),
        ('orders.dir = "a/../../b"', "not inside the project"),
        ('orders.dir = "/work"', "not inside the project"),
        ('orders.statuses.next = "redy"', "'ready'"),
        ("engine = 3", "Expected a table"),
        ("jobs = 3", "[engine]"),
        ("process = 3", "[process.docs]"),
        ('process.run = "x"', "A process is a table"),
        ('process."a b".run = "x"', "letters, digits"),
        ("process.p.run = make", "quotes"),
        ("engine.jobs =\N{NO-BREAK SPACE}2", r"column 14 ('\xa0')"),
        ('process.p = { run = "a", run = "b" }', "only once"),
        ("process.p = {}", "does nothing"),
        ('process.p.run = " "', "empty"),
        ('process.p.run = "a\\u0000"', "NUL"),
        ('process.p.rn = "x"', "'run'"),
        ('process.p = { run = "x", worksapce = "none" }', "'workspace'"),
        ('process.p = { run = "x", builtin = "noop" }', "one thing"),
        ('process.p = { builtin = "noop", stdout = "x" }', "goes with 'run'"),
        ('process.p = { run = "x", env = { PORT = 80 } }', "text in quotes"),
        ('process.p = { run = "x", timeout = "soon" }', "not a duration"),
        ('process.p = { run = "x", retry = 0 }', "attempts"),
        ('process.p = { run = "x", copy = "../.env" }', "not inside the project"),
        ('process.p = { run = "x", workspace = "none", merge = "auto" }', "only to a worktree"),
        ('process.p = { run = "x", state.d.default = [2027-01-01] }', "date or time"),
        (f'process.p = {{ run = "x", state.d.default = {"[" * 70}{"]" * 70} }}', "nested"),
        (f"x = {'[' * 5000}{']' * 5000}", "nested"),
        ('process.p = { timeout = "1s", steps.a.run = "x" }', "belongs on a step"),
        ('process.p.steps.a = { run = "x", setup = "y" }', "belongs on a process"),
        ('process.p.steps.a = { run = "x", next = "a" }', "only in a flow"),
        ('process.p.steps.a = { run = "x", needs = "a" }', "process.p.steps.a"),
        ('process.p.steps.a = "x"', "A step is a table"),
        ('process.p.steps = [{ run = "x" }]', "Give each step a name"),
        ('process.p.call = "q"', "no process 'q'"),
        ('process = { p.call = "q", q.call = "p" }', "p -> q -> p"),
        ('process.p.file = "../p.json"', "not inside the project"),
    ],
    ids=lambda value: value[:60],
)
def test_a_mistake_gets_one_message_with_its_line(line, expected):
    [message] = errors(f"# Settings\n{line}\n")
    assert message.startswith("actors.toml:2: ")
    assert expected in message


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ('next = "c"', "There is no step 'c'"),
        ('needs = "b"', "only in a dag"),
        ("next = []", "one or more"),
        ('next = ["b", "b"]', "each once"),
        ('exit = { 1 = "fail" }, next = "b"', "which outcome"),
        ('exit = { 0 = "pass", 1 = "fail" }, next = { pas = "b", fail = "b" }', "'pass'"),
        ('next = { fail = "b" }', "'failed'"),
        ('next = { ok = "b", exhausted = "b" }', "max_visits"),
        ('outcomes = ["yes", "no"], next = { yes = "b" }', "'no' is a success"),
        ('gather = "b", next = "b"', "Start at a step with 'fork'"),
        ('timeout = "1s"', "process.p.steps.b"),
    ],
)
def test_a_flow_that_could_mean_two_things_is_refused(step, expected):
    text = f'[process.p]\nstart = "a"\nsteps.a = {{ run = "x", {step} }}\nsteps.b.run = "x"'
    [message] = errors(text)
    assert expected in message


def test_a_branch_that_misses_its_gather_is_named():
    text = (
        '[process.p]\nstart = ["a", "b"]\nsteps.a.run = "x"\nsteps.b = { run = "x", next = "g" }\n'
    )
    [message] = errors(text + 'steps.g.gather = ["a", "b"]')
    assert "'a' never leads here" in message
    [message] = errors('[process.p]\nstart = ["a", "b"]\nsteps.a.run = "x"\nsteps.b.run = "x"')[:1]
    assert "ends the flow inside a parallel branch" in message


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            '"id": "a"',
            '"id": "a", "id": "b"',
            "p.json:8: The file has graphs.main.nodes[0].id twice",
        ),
        ('"id": "a"', '"id": "a", "timeout": NaN', "p.json:8: graphs.main.nodes[0].timeout: nan"),
        ('"id": "a"', '"id": "a", "timeout": 1e999', "not a finite number"),
        ('"id": "a"', '"id": "a", "need": []', "p.json:8: graphs.main.nodes[0].need: Unknown key"),
        ('"id": "a"', '"id": "a", "needs": ["b"]', "p.json:7: graphs.main.nodes[0]"),
        ('"id": "a"', '"id": "\\ud800"', "surrogate"),
        ('"id": "a",', "", "The key 'id' is missing"),
        ('"step"', '"stp"', "p.json:9: graphs.main.nodes[0].type: 'stp' is not allowed. Did"),
        ('"noop"', '"noop",', "is not valid JSON"),
        ('"format": 1', '"format": true', "Expected 1"),
        ('"format": 1', '"format": ' + "1" * 5000, "too many digits"),
        ('"format": 1', '"format": ' + "[" * 100_000, "p.json:2: The file is nested"),
    ],
    ids=lambda value: value[:40],
)
def test_json_is_strict(old, new, expected):
    [message] = errors('process.p.file = "p.json"', {"p.json": dag(NOOP).replace(old, new)})
    assert expected in message


def test_a_json_step_must_do_something():
    [message] = errors('process.p.file = "p.json"', {"p.json": dag({"id": "a", "type": "step"})})
    assert "Give it an 'impl'" in message


def test_a_flood_of_problems_is_cut_short():
    steps = "".join(f'steps.s{n} = {{ run = "x", needs = "gone" }}\n' for n in range(500))
    messages = errors(f"[process.p]\n{steps}")
    assert len(messages) == 51
    assert "more problems" in messages[-1]


def test_lines_are_found_past_strings_and_comments_that_look_like_keys():
    text = "\n".join(
        [
            'a = """',
            'b = \\""" [c] """"  # d = [',
            "[ t . 'x.y' ]",
            "e = '''",
            "f = 1'''",
            "g = [ # h = 1",
            '  { i = 07:32:00, "j=" = [] },',
            "  2,",
            "]",
            "k.l = 1",
        ]
    )
    assert tomllib.loads(text)["t"]["x.y"]["k"] == {"l": 1}
    table = ("t", "x.y")
    assert dict(keys_and_lines(text, is_json=False)) == {
        ("a",): 1,
        table: 3,
        (*table, "e"): 4,
        (*table, "g"): 6,
        (*table, "g", 0): 7,
        (*table, "g", 0, "i"): 7,
        (*table, "g", 0, "j="): 7,
        (*table, "g", 1): 8,
        (*table, "k", "l"): 10,
    }


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {as_toml(item)}' for key, item in value.items()) + "}"
    return json.dumps(value)


def wiring(graph):
    ports = {node["id"]: list(node["ports"]) for node in graph["nodes"] if "ports" in node}
    return {
        (edge["from"], edge.get("outcome", "ok")): (
            edge["to"],
            ports[edge["to"]].index(edge["target_port"]) if edge["to"] in ports else None,
        )
        for edge in graph["edges"]
    }


def as_step(node, edges):
    next_ = {outcome: to for (source, outcome), (to, _) in edges.items() if source == node["id"]}
    match node["type"]:
        case "end":
            return {"end": node.get("outcome", "ok")}
        case "fork":
            return {"fork": next_}
        case "gather":
            ports = [(node["id"], port) for port in range(len(node["ports"]))]
            arrivals = [[".".join(e) for e, to in edges.items() if to == port] for port in ports]
            return {"gather": arrivals, "next": next_}
        case _:
            outcomes = [outcome for outcome in next_ if outcome != "failed"]
            return {"builtin": "noop", "outcomes": outcomes or ["ok"], "next": next_}


def test_the_shape_of_every_sound_reference_flow_can_be_written_in_toml():
    cases = json.loads(shared("graph-cases.json").read_text())["cases"]
    documents = [case["document"] for case in cases if case["expect"]["verdict"] == "ok"]
    flows = [g for document in documents for g in document["graphs"].values() if "start" in g]
    assert len(flows) > 10
    for graph in flows:
        edges = wiring(graph)
        steps = {node["id"]: as_step(node, edges) for node in graph["nodes"]}
        made = process(f"start = {as_toml(graph['start'])}\nsteps = {as_toml(steps)}")
        assert edges.items() <= wiring(msgspec.to_builtins(made.document.graphs["main"])).items()
