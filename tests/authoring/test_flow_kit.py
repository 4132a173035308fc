import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from random import Random
from typing import get_args, get_type_hints

import pytest

import actors
from actors import flow as kit
from actors.flow import steps
from actors.flow.lowering import Lowering
from actors.flow.parts import Policy
from actors.flow.sites import FlowError
from actors.reducers.graph.format import TriggerRule
from actors.reducers.surface.processes.drafts import SETTINGS, draft_declared
from actors.reducers.surface.processes.steps import WORK_KEYS
from actors.reducers.surface.project import link_process_file
from actors.substrate.authored.definitions import FileDefinitions

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/build-test-fix"
MANUAL = (ROOT / "docs/flow-kit.md").read_text()
SAMPLES = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
PRELUDE = """from actors.flow import *
def say(name, code=0, **keys): return shell(name, f"echo {name} >> said; exit {code}", **keys)
n = Field("n", 0, reducer="add")
"""


async def run(folder, source, **input):
    folder.write("f.py", (PRELUDE + source).encode())
    async with actors.open(folder.root) as engine:
        result = await (await engine.start("f.py", input)).result()
    said = folder.root / "said"
    return result, " ".join(said.read_text().split()) if said.exists() else ""


@pytest.mark.slow
def test_the_first_example_fixes_the_bug_and_is_approved(folder):
    shutil.copytree(EXAMPLE, folder.root, dirs_exist_ok=True)
    assert SAMPLES[0] == (EXAMPLE / "improve.py").read_text()
    assert folder.actors("graph", "improve.py").stdout in MANUAL
    result = folder.json("run", "improve")
    assert (result["outcome"], result["state"]) == ("approved", {"objections": []})
    assert "net + tax" in (folder.root / "prices.py").read_text()
    folder.write("prices.py", "X = eval('1')\n")
    result = folder.json("run", "improve.py:flow")
    assert (result["outcome"], result["state"]) == ("rejected", {"objections": ["it calls eval"]})


@pytest.mark.slow
def test_the_manual_s_dag_and_foreach_run(folder):
    folder.write("README.md", "12345")
    folder.write("f.py", SAMPLES[1])
    assert [size.strip() for size in folder.json("run", "f.py")["state"]["sizes"]] == ["5"]


@pytest.mark.slow
def test_mypy_passes_the_manual_and_finds_mistakes(folder):
    shutil.copy(EXAMPLE / "reviewers.py", folder.root)
    for number, sample in enumerate(SAMPLES):
        folder.write(f"sample{number}.py", sample)
    lines = [
        'from actors.flow import *; n, s, a = Field("n", 0), Field("s", ""), noop("a")',
        "def typed(ctx: Context) -> dict[str, int]: return {'n': n.get(ctx) + ctx.attempt}",
        "Flow([a, [when((n > 1) & ~(s == 'x'), a), loop(a, times=2)]], python(typed))",
        "steps = [a, a]; Flow(steps, a.on(failed=[]), parallel(*steps))",
        "when(n == 'x', a)  # wrong",
        "when(s > 1, a)  # wrong",
        "shell('a', 'b', timeuot=1)  # wrong",
        "Flow('make')  # wrong",
        "Dag(parallel(a, a))  # wrong",
        "Flow(a, merge='robot')  # wrong",
        "From('order.titel')  # wrong",
    ]
    folder.write("mistakes.py", "\n".join(lines))
    command = [sys.executable, "-m", "mypy", "--strict", "."]
    said = subprocess.run(command, cwd=folder.root, capture_output=True, text=True).stdout
    wrong = {f"mistakes.py:{at}" for at, line in enumerate(lines, 1) if "wrong" in line}
    assert set(re.findall(r"^(\S+): error", said, re.MULTILINE)) == wrong, said


def test_the_kit_has_every_key():
    tables = [value for name, value in vars(steps).items() if name.endswith("Keys")]
    keywords = {key for table in tables for key in table.__annotations__}
    spelled_by_functions = {
        "run",
        "python",
        "rpc",
        "wasm",
        "agent",
        "approval",
        "manifest",
        "role",
        "builtin",
        "duration",
    }
    assert keywords | spelled_by_functions | {"call", "foreach", "as"} == WORK_KEYS.keys()
    assert {*Policy.__annotations__, "start"} == SETTINGS.keys()
    assert get_args(get_type_hints(steps.DagKeys)["trigger_rule"]) == get_args(TriggerRule)


def test_every_variant_lowers_as_its_toml_does(folder):
    folder.write(
        "actors.toml",
        """
        secrets.KEY = { env = "KEY" }
        pools.api = { concurrency = 1 }
        [process.f]
        setup = "make"
        deadline = 60
        state.n = { reducer = "add", default = 0 }
        state.log = { default = "" }
        steps.a = { run = "x", env = { N = { from = "state.n" } }, retry = 2, pool = "api" }
        steps.b = { python = "m:b", interpreter = "py", secrets = ["KEY"], needs = "a.ok" }
        steps.c = { rpc = "x", artifacts = { log = "out" }, needs = "b" }
        steps.d = { wasm = "x.wasm", memory_mb = 8, when = { field = "n", op = "ge", value = 1 } }
        steps.e = { builtin = "sleep", duration = 90 }
        steps.f = { builtin = "signal", signal = "f" }
        """,
    )
    source = """from datetime import timedelta
a = shell("a", "x", env={"N": n}, retry=2, pool="api")
b = python("m:b", interpreter="py", secrets=["KEY"], needs=[(a, "ok")])
c = rpc("c", "x", artifacts={Field("log", ""): "out"}, needs=[b])
d = wasm("d", "x.wasm", memory_mb=8, when=n >= 1)
flow = Dag(a, b, c, d, sleep("e", timedelta(seconds=90)), signal("f"), setup="make", deadline=60)
"""
    folder.write("f.py", (PRELUDE + source).encode())
    definitions = FileDefinitions(folder.root, folder.root)
    assert definitions.process("f.py").process == definitions.process("f").process


TWICE = 'shell("t", "echo t >> said; [ $(grep -c t said) = 2 ]", exit={0: "pass", 1: "fail"})'
COUNT = (
    """shell("c", '''echo c >> said; echo '{"writes": {"n": 1}}' >$ACTORS_RESULT''', writes=[n])"""
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parts", "said", "outcome"),
    [
        ('loop(say("a", 1), between=say("b"), times=3), say("z")', "a b a b a", None),
        ('loop(say("a", 1), times=2, exhausted=say("x")), say("z")', "a a x z", "ok"),
        ('loop(say("a", 1), between=say("b", 1), times=3, exhausted=say("x"))', "a b", None),
        ('loop(say("a", 1), between=say("b", 1).on(failed=[]), times=2)', "a b a", None),
        ('attempt(loop(say("a", 1), times=2), on_failure=say("h"))', "a a h", "ok"),
        (f'loop({TWICE}, until="pass", between=say("b"), times=5), say("z")', "t b t z", "ok"),
        (f"loop({COUNT}, until=n >= 3, times=5)", "c c c", "ok"),
        ('attempt(say("a", 1), say("b"), on_failure=say("h")), say("z")', "a h z", "ok"),
        ('attempt(say("a", 1), on_failure=[say("h"), end("failed")])', "a h", None),
        (f'{TWICE}.on(fail=[say("b"), end("gave-up")]), say("z")', "t b", "gave-up"),
        ('when((n == 0) & ~n.among([1]) | (n < 0), say("y"), otherwise=say("n"))', "y", "ok"),
        ('when(n != 0, say("y")), (a := say("a")), a', "a a", "ok"),
        ('parallel([], say("a", 1).on(failed=say("h"))), say("z")', "a h z", "ok"),
        ('call("c", Flow(say("a"), when(n == 0, end("no")))).on(no=say("n"))', "a n", "ok"),
        (
            'loop(call("in", Flow(loop(say("a", 1), times=2))), between=say("b"), times=2)',
            "a a b a a",
            None,
        ),
    ],
)
async def test_combinators(folder, parts, said, outcome):
    result, really_said = await run(folder, f"flow = Flow({parts})")
    assert (really_said, result.outcome) == (said, outcome)
    assert result.status == ("succeeded" if outcome else "failed")


async def test_a_function_in_the_flow_s_own_file_runs_outside_the_engine(folder):
    source = """import os
pid = Field("pid", 0)
async def double(ctx): return {"n": n.get(ctx), "pid": os.getpid()}
flow = Flow(python(double, writes=[n, pid]))
"""
    result, _ = await run(folder, source, n=21)
    assert result.state["n"] == 42
    assert "f" not in sys.modules


async def test_python_and_toml_call_each_other_and_names_do_not_collide(folder):
    folder.write(
        "actors.toml",
        """
        process.check = { run = "echo toml >> said" }
        process.inner = { file = "f.py:inner" }
        process.outer.steps.go = { call = "inner" }
        """,
    )
    source = """inner = Flow(call("check", Flow(say("own"))), call("named", "check"))
flow = Flow(call("main", Flow(say("first"))), call("x", "outer"))"""
    assert (await run(folder, source))[1] == "first own toml"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ('say("a", timeuot=1)', "Did you mean 'timeout'?"),
        ('shell("a", "x", timeout="soon")', "not a duration"),
        ('shell("a b", "x")', "A name holds only"),
        ('shell("a", "x", exit={0: "pass", 1: "fail"})', "what follows the outcome 'fail'"),
        ('noop("a").on(faild=[])', "no outcome 'faild'"),
        ('noop("a"), noop("a")', "Another step is named 'a'"),
        ('noop("a", needs=["b"])', "only in a Dag"),
        ('call("a", "nothing")', "no process 'nothing'"),
        ('call("a", Flow(shell("b", "x", retry=0)))', "retry.attempts = 0"),
        ('call("a", Flow(noop("b", secrets=["K"])))', "no secret 'K'"),
        ('when(n > 0 and n < 3, noop("a"))', "no value until the process runs"),
        ('when(n > "1", noop("a"))', "compare numbers"),
        ('shell("a", f"echo {n}")', "can't be pasted into text"),
        ('noop("a", writes=[Field("x", float("nan"))])', "not a finite number"),
        ('noop("a", writes=[Field("x", {1})])', "JSON can't hold {1}"),
        ('noop("a", writes=[n, Field("n", 1)])', "A different field is named 'n'"),
        ("python(lambda ctx: None)", "can't be a lambda"),
        ('parallel(noop("a"), end())', "can't end the flow"),
        ('loop(loop(noop("a"), times=2), times=2)', "call() that"),
        ('attempt(parallel(noop("a"), noop("b")), on_failure=[])', "call() that"),
        ('end(), noop("a")', "has ended before this"),
    ],
)
def test_a_mistake_is_reported_at_its_line(folder, wrong, message):
    folder.write("f.py", f"{PRELUDE}flow = Flow(\n{wrong}\n)".encode())
    [problem] = FileDefinitions(folder.root, folder.root).problems("f.py")
    assert message in problem.message
    assert problem.where == ("f.py:2" if wrong.startswith("say") else "f.py:5")


def test_check_warns_of_a_race_in_a_called_flow_at_its_line(folder):
    source = """x = Field("x", "")
both = Flow(parallel(shell("a", "x", stdout=x), shell("b", "x", stdout=x)))
flow = Flow(call("both", both))"""
    folder.write("f.py", (PRELUDE + source).encode())
    [problem] = folder.json("check", "f.py")["problems"]
    assert (problem["where"], problem["warning"]) == ("f.py:5", True)


N, STEP = kit.Field("n", 0), kit.noop("a")
CHOICE = kit.shell("b", "x", exit={0: "yes", 1: "no"})


COMBINATORS = [
    lambda a, b: [a, b],
    kit.parallel,
    lambda a, b: kit.when(N > 0, a, otherwise=b),
    lambda a, b: CHOICE.on(no=a, failed=b),
    lambda a, b: kit.attempt(a, on_failure=b),
    lambda a, b: kit.loop(a, between=b, times=2),
    lambda a, b: kit.loop(a, CHOICE, until="yes", times=2, exhausted=b),
    lambda a, b: kit.loop(a, until=N > 0, between=b, times=2),
]


def random_part(random, depth):
    if depth == 0 or random.random() < 0.2:
        return random.choice([STEP, STEP, STEP, STEP, [], kit.end()])
    return random.choice(COMBINATORS)(*(random_part(random, depth - 1) for _ in range(2)))


@pytest.mark.slow
def test_whatever_the_kit_accepts_is_sound():
    random, accepted = Random(1), 0
    for _ in range(2000):
        try:
            table = Lowering(kit.Flow(random_part(random, 3), STEP), "f").processes["f"].table
        except FlowError:
            continue
        declared = {"f": {"value": json.loads(json.dumps(table)), "where": "f.py"}}
        link_process_file("f", draft_declared(declared, []), {})
        accepted += 1
    assert accepted > 400
