import json
import re
import tomllib
from pathlib import Path

import msgspec
import pytest
from jsonschema import Draft202012Validator

from actors.reducers.graph import drawing
from actors.reducers.graph.compiler import compile_document
from actors.reducers.graph.format import Document
from actors.reducers.surface import schemas
from actors.substrate.authored.definitions import FileDefinitions

DOCS = Path(__file__).parents[2] / "docs"
NOOP = {"id": "a", "type": "step", "impl": {"kind": "builtin", "name": "noop"}}


def samples(language, pages="*.md"):
    text = "\n".join(page.read_text() for page in sorted(DOCS.glob(pages)))
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def dag(*nodes):
    return {"format": 1, "graphs": {"main": {"kind": "dag", "nodes": list(nodes)}}}


def validator(schema):
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


@pytest.mark.slow
def test_what_compile_prints_runs_with_the_same_digest(folder):
    source = "from actors.flow import *\nflow = Flow(call('c', Dag(shell('a', 'echo é\\x1b\\x9b')))"
    folder.write("f.py", source + ", noop('b', timeout=30, retry=2), workspace='none')")
    compiled = folder.actors("compile", "f.py").stdout
    assert compiled.isascii()
    folder.write("other.json", compiled)
    runs = [folder.json("run", file)["run"] for file in ("f.py", "other.json")]
    assert len({folder.json("show", run)["digest"] for run in runs}) == 1
    validator(folder.json("schema", "graph")).validate(json.loads(compiled))


def test_every_process_of_the_manual_compiles_back_to_its_digest(folder):
    folder.write("actors.toml", "\n".join(samples("toml", "configuration.md")))
    definitions = FileDefinitions(folder.root, folder.root)
    assert len(definitions.config().processes) >= 5
    for name, pinned in definitions.config().processes.items():
        folder.write(f"{name}-copy.json", bytes(pinned.encoded))
        assert definitions.process(f"{name}-copy.json").digest == pinned.digest


@pytest.mark.slow
def test_the_manual_s_examples_fit_the_schemas(folder):
    config = validator(folder.json("schema", "config"))
    config.validate(tomllib.loads("\n".join(samples("toml", "configuration.md"))))
    for sample in samples("toml", "steps.md") + samples("toml", "flow-kit.md"):
        config.validate(tomllib.loads(sample))
    validator(schemas.graph_schema()).validate(json.loads(samples("json", "graphs.md")[0]))


@pytest.mark.parametrize(
    "text",
    [
        "engine.job = 4",
        'engine.jobs = "4"',
        'process."a b".run = "x"',
        'process.p = { run = "x", merge = "robot" }',
        'process.p = { run = "x", builtin = "noop" }',
        'process.p = { run = "x", retry = { attempt = 2 } }',
        'process.p = { run = "x", file = "p.json" }',
        'process.p.steps.a = { run = "x", next = "b" }',
        'process.p.steps.a = { run = "x", when = { field = "n", op = "==", value = 1 } }',
        'process.p = { start = "a", steps.a = { run = "x", needs = "b" } }',
        'process.p.steps.a = { timeout = "1s" }',
        "process.p = {}",
    ],
)
def test_the_config_schema_refuses_what_check_refuses(folder, text):
    folder.write("actors.toml", text)
    assert FileDefinitions(folder.root, folder.root).problems()
    assert not Draft202012Validator(schemas.config_schema()).is_valid(tomllib.loads(text))


def test_the_graph_schema_refuses_mistakes():
    graph = validator(schemas.graph_schema())
    assert graph.is_valid(dag(NOOP))
    for node in ({"need": []}, {"type": "stop"}, {"impl": {"kind": "shell"}}, {"when": {"x": 1}}):
        assert not graph.is_valid(dag(NOOP | node))
    assert not graph.is_valid(dag({"id": "a", "type": "step"}))


@pytest.mark.slow
def test_a_real_log_fits_the_events_schema(project):
    project.write(
        "actors.toml",
        """
        process.good = { run = "echo hi > hi.txt" }
        process.bad = { run = "false", retry = { attempts = 2, backoff = "1ms" } }
        """,
    )
    project.order("A", kind="good")
    project.order("B", kind="bad")
    project.commit()
    project.actors("up", "--until-idle", code=1)
    project.actors("merge", "A")
    events, schema = project.events(), validator(project.json("schema", "events"))
    assert len({event["type"] for event in events}) > 10
    for event in events:
        schema.validate(event)
    started = next(event for event in events if event["type"] == "AttemptStarted")
    for mistake in ({"type": "Begun"}, {"type": "RunEnded"}, {"data": {"step": 1, "attempt": 1}}):
        assert not schema.is_valid(started | mistake)


@pytest.mark.slow
def test_names_and_commands_stay_text_in_every_drawing(folder):
    folder.write(
        "actors.toml",
        r"""
        [process.p]
        start = "subgraph"
        steps.subgraph = { run = "echo \"<b>\" `x` \u001b[2J &lt; \\", next = "end" }
        steps.end = { builtin = "noop" }
        """,
    )
    text, mermaid, dot = (
        folder.actors("graph", "p", "--format", format).stdout
        for format in ("text", "mermaid", "dot")
    )
    assert "\x1b" not in text + mermaid + dot
    unquoted = re.sub(r'"[^"]*"', "", mermaid).split()
    assert (unquoted.count("end"), unquoted.count("subgraph")) == (1, 1)
    assert "#34;#60;b#62;#34; #96;x#96;" in mermaid
    assert r'echo \"<b>\" `x` \\x1b[2J &amp;lt; \\"' in dot


def test_a_dag_is_listed_in_running_order():
    document = dag(NOOP | {"needs": ["b.ok"], "tolerate": True}, NOOP | {"id": "b"})
    outline = drawing.outline(compile_document(msgspec.convert(document, Document)))
    assert outline == "main (dag)\n   b  noop\n   a  noop (may fail)  ← b.ok"


@pytest.mark.slow
def test_a_long_chain_of_loops_is_drawn():
    count = 20_000
    nodes = [NOOP | {"id": f"s{n}"} for n in range(count)] + [{"id": f"s{count}", "type": "end"}]
    edges = [{"from": f"s{n}", "to": f"s{n + 1}"} for n in range(count)]
    edges += [{"from": f"s{n}", "outcome": "failed", "to": "s0"} for n in range(count)]
    main = {"kind": "flow", "start": "s0", "nodes": nodes, "edges": edges}
    plan = compile_document(msgspec.convert({"format": 1, "graphs": {"main": main}}, Document))
    assert drawing.outline(plan).count("↺ s0") == count
    assert drawing.mermaid(plan).count("-.->") == drawing.dot(plan).count("dashed") == count


DOCUMENT = """{"format": 1, "graphs": {"main": {"kind": "dag", "nodes": [
{"id": "a", "type": "step", "impl": {"kind": "shell", "run": "true"},
%s}]}}}"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("p.json", DOCUMENT % '"id": "b"', "p.json:3: The file has graphs.main.nodes[0].id twice"),
        ("p.json", DOCUMENT % '"timeout": NaN', "p.json:3: graphs.main.nodes[0].timeout: nan is"),
        (
            "p.json",
            DOCUMENT % '"need": []',
            "p.json:3: graphs.main.nodes[0].need: Unknown key. Did",
        ),
        ("p.json", DOCUMENT % '"needs": ["a"]', "node 'a' waits for itself: a needs a. Remove one"),
        ("p.toml", 'run = "a"\nrun = "b"\n', "p.toml:2: The file is not valid TOML"),
        ("p.toml", 'run = "a"\ntimeout = nan', "p.toml:2: timeout: nan is not a finite number"),
        ("p.toml", 'run = "a"\ntimeuot = 1', "p.toml:2: timeuot: Unknown key. Did you mean"),
    ],
)
def test_a_hand_written_mistake_is_refused_with_its_place(folder, file, text, expected):
    folder.write(file, text)
    assert expected in folder.actors("check", file, code=1).stdout
    assert expected in folder.actors("run", file, code=2).stderr


@pytest.mark.slow
def test_check_warns_when_parallel_steps_write_one_error_field(folder):
    steps = 'steps.a = { run = "x", stdout = "f" }\nsteps.b = { run = "x", stdout = "f" }\n'
    folder.write("p.toml", steps)
    said = folder.actors("check", "p.toml").stdout
    assert said.startswith("warning: p.toml:") and "'f'" in said and "reducer" in said
    folder.write("p.toml", steps + 'state.f.reducer = "append"')
    assert folder.json("check", "p.toml") == {"ok": True, "problems": []}
