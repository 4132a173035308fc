"""The table of sizes in docs/limits.md, and both sides of its limits."""

import gzip
import json
import re
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace

import pytest

from actors.cli import replaying
from actors.cli.shell import session
from actors.operations.acting import answering
from actors.reducers.durations import millis
from actors.reducers.errors import ActorsError, UnavailableError, UsageError
from actors.reducers.graph.running import interpreter
from actors.reducers.masking import Masks
from actors.reducers.orders.feedback import Remark
from actors.reducers.orders.lease import Change, Lease
from actors.reducers.orders.minting import listed
from actors.reducers.orders.order import Broken
from actors.reducers.orders.review import rounds
from actors.reducers.process import Mint
from actors.reducers.runs.inputs import plain_json
from actors.substrate.agents.drivers.claude import Claude
from actors.substrate.agents.errors import trouble
from actors.substrate.github.address import Address
from actors.substrate.github.transport import Transport
from actors.substrate.protocol import messages
from tests.bounds import parsers
from tests.github.conftest import Clock
from tests.github.fake.server import Listener

UNITS = {"": 1, "characters": 1, "KiB": 1 << 10, "MiB": 1 << 20, "days": 1}
PAGE = (Path(__file__).parents[2] / "docs/limits.md").read_text().partition("## Sizes")[2]
STATED = {
    what: int(number.replace(",", "")) * UNITS[unit]
    for what, number, unit in re.findall(r"^\| (.+?) \| ([\d,]+) ?(\w*) \|", PAGE, re.MULTILINE)
}


def constant(name):
    return resolve_name(f"actors.{name}")


def order(head, body=""):
    entry = parsers.order(f"---\n{head}\n---\n{body}".encode())
    if isinstance(entry, Broken):
        assert len(entry.id) < 300
        raise UsageError(f"{entry.path}:{entry.line}: {entry.message}")


def config(text):
    parsers.configuration(text.encode())


def each(template, count, between=", "):
    return between.join(template.format(n, n + 1) for n in range(count))


def nested(depth):
    """A value that is `depth` levels below the top."""
    return "[" * depth + "1" + "]" * depth


def padded(start, size, end=""):
    return start + "x" * (size - len(start) - len(end)) + end


def nodes(count):
    step = '{{"id": "n{}", "type": "step", "impl": {{"kind": "builtin", "name": "noop"}}}}'
    main = f'{{"kind": "dag", "nodes": [{each(step, count)}]}}'
    parsers.graph(f'{{"format": 1, "graphs": {{"main": {main}}}}}'.encode())


def calls(depth):
    chain = each('process.p{}.steps.s.call = "p{}"', depth, "\n")
    config(f'{chain}\nprocess.p{depth}.run = "true"')


def protocol(line):
    try:
        messages.read(line.encode())
    except messages.ProtocolError as error:
        raise UsageError(str(error)) from None


def agent_line(line):
    _, transcript = parsers.converse(Claude, f"{line}\n".encode())
    if "skipped" in transcript:
        raise UsageError(transcript)


def duration(days):
    config(f'gc.keep = "{days}d"')


def reset(days):
    if not trouble(f"Over the quota: try again in {days} days").until_ms:
        raise UsageError("no time")


def answer(length):
    answering._plain(SimpleNamespace(masks=Masks), "x" * length)


def send_back(length):
    waiting = parsers.order(parsers.sample("ours.md"))
    lease = Lease(waiting.id, phase="review", digest=waiting.digest, change=Change("b", "1", "2"))
    rounds.reject(lease, waiting, Remark(kind="comment", key="key", text="x" * length), Masks())


RESULT = '{"jsonrpc": "2.0", "id": 1, "result": {"writes": {"a": '
# Each row's constant; then what takes an input of a given size, and how it refuses too large a one.
# Those with a constant alone are tested below, or with their feature.
LIMITS = {
    "An order's file": (
        "reducers.orders.limits:LARGEST_BYTES",
        lambda n: order("id: a", "x" * (n - 14)),
        "work/a.md:1: .*over 1 MiB; move",
    ),
    "An order's id": (
        "reducers.orders.limits:LONGEST_ID",
        lambda n: order(f"status: done\nid: {'x' * n}"),
        "work/a.md:3: .*shorter `id`",
    ),
    "An order's title": (
        "reducers.orders.limits:LONGEST_TITLE",
        lambda n: order(f"title: {'x' * n}"),
        "work/a.md:2: the title is over",
    ),
    "An order's dependencies": (
        "reducers.orders.limits:MOST_LINKS",
        lambda n: order(f"deps: [{each('T-{}', n)}]"),
        "work/a.md:2: .*dependencies; group",
    ),
    "An order's labels and required tags": (
        "reducers.orders.limits:MOST_LABELS",
        lambda n: order(f"requires: gpu\nlabels: {each('l{}', n - 1)}"),
        "labels and required tags; remove",
    ),
    "Patterns in a scope, with braces expanded": (
        "reducers.scopes.patterns:MOST_PATTERNS",
        lambda n: order("id: a", "## Files to touch\n- {a,b,c}/\n" + each("- {}.py", n - 3, "\n")),
        "patterns, with braces expanded; name folders",
    ),
    "A pattern": (
        "reducers.scopes.syntax:MAX_LENGTH",
        lambda n: order(f"scope: {'x' * n}"),
        "longer than 1000",
    ),
    "What the braces of one pattern make": (
        "reducers.scopes.syntax:MAX_ALTERNATIVES",
        lambda n: order(f"scope: a{{{each('{:x}', n, ',')}}}"),
        "braces that make more",
    ),
    "Frontmatter keys": (
        "substrate.markdown.frontmatter:_MOST_KEYS",
        lambda n: order(each("k{}: 1", n, "\n")),
        "work/a.md:1002: .*keys; move",
    ),
    "Frontmatter nesting": (
        "substrate.markdown.frontmatter:_DEEPEST",
        lambda n: order(f"x: {nested(n - 1)}"),
        "nested over",
    ),
    "Frontmatter aliases": (
        "substrate.markdown.frontmatter:_MOST_ALIASES",
        lambda n: order(f"x: &a 1\ny: [{each('*a', n)}]"),
        "aliases; write",
    ),
    "`actors.toml`, or a TOML or JSON process file": (
        "reducers.surface.sources:MAX_BYTES",
        lambda n: parsers.graph(parsers.sample("graph.json").ljust(n)),
        "g.json: The file is larger",
    ),
    "Nesting in such a file": (
        "reducers.surface.sources:MAX_DEPTH",
        lambda n: config(f'[process.a]\nrun = "true"\nstate.x.default = {nested(n - 5)}'),
        "actors.toml:3: .*Flatten",
    ),
    "The name of a process, step, field or outcome": (
        "reducers.graph.checks.findings:LONGEST_NAME",
        lambda n: config(f'[process.a]\nrun = "true"\nstdout = "{"x" * n}"'),
        "actors.toml:1: .*Shorten",
    ),
    "Nodes in a process, with those that it calls": (
        "reducers.graph.compiler:MOST_NODES",
        nodes,
        "g.json.* over 100,000 nodes",
    ),
    "State fields in a graph": (
        "reducers.graph.compiler:MOST_FIELDS",
        lambda n: config(f'[process.a]\nrun = "true"\nstate = {{{each("f{} = {{}}", n)}}}'),
        "over 10,000 state fields",
    ),
    "Depth of calls between processes": (
        "reducers.surface.processes.linking:DEEPEST_CALLS",
        calls,
        "actors.toml:1: process.p0: Its calls go over",
    ),
    "Operations to prove that a flow can't stall": ("reducers.graph.checks.claims:MAX_EFFORT",),
    "A duration": ("reducers.durations:_LONGEST_MS", duration, "ten years"),
    "A step's result, captured output or protocol line": (
        "substrate.steps.endings:MOST_RESULT_BYTES",
        lambda n: protocol(padded(f'{RESULT}"', n, '"}}}')),
        "more than 1 MiB. Keep",
    ),
    "Nesting in a write, an input or a signal's data": (
        "reducers.graph.values:MAX_NESTING",
        lambda n: protocol(RESULT + nested(n) + "}}}"),
        "write to 'a' must not be nested",
    ),
    "All that a run's steps and calls write": (
        "reducers.graph.running.interpreter:MOST_WRITTEN_BYTES",
    ),
    "A secret, or a variable filled from state": ("substrate.secrets:MOST_VALUE_BYTES",),
    "An agent's line": (
        "substrate.agents.conversation:MOST_LINE_BYTES",
        lambda n: agent_line(padded('{"a": "', n, '"}')),
        "more than 64 MiB",
    ),
    "Nesting in an agent's line": (
        "substrate.agents.conversation:DEEPEST_LINE",
        lambda n: agent_line(f'{{"type": "user", "message": {{"content": {nested(n - 2)}}}}}'),
        "nested more than",
    ),
    "The time until a quota's reset": ("substrate.agents.errors:FURTHEST_RESET_DAYS", reset, "no"),
    "A run's input, or a signal's data": (
        "reducers.runs.inputs:_LARGEST_BYTES",
        lambda n: plain_json({"a": "x" * (n - 9)}),
        "over 4 MiB; pass",
    ),
    "A trigger's input": ("operations.acting.triggers:_LARGEST_INPUT_KB",),
    "`-m`, as an answer to a run": (
        "operations.acting.answering:_MOST_CHARACTERS",
        answer,
        "Shorten",
    ),
    "`-m`, to send reviewed work back": (
        "reducers.orders.review.remarks:LONGEST_REMARK",
        send_back,
        "Shorten",
    ),
    "A line in `actors shell`": (
        "cli.shell.session:LONGEST_LINE",
        lambda n: session._split(("word " * n)[:n]),
        "Shorten",
    ),
    "A journal file": ("cli.replaying:LARGEST_JOURNAL_BYTES",),
    "A [manifest](releases.md) given to `verify`": ("substrate.evidence.verifying:MOST_BYTES",),
    "A reply from the forge": ("substrate.github.transport:LARGEST_REPLY_BYTES",),
    "Pages in a list from the forge": ("substrate.github.transport:_PAGES",),
    "History sent for a seat's folder": ("substrate.seats.project:_MOST_HISTORY_BYTES",),
}


def test_the_table_is_true_to_the_constants():
    actual = {what: constant(name) for what, (name, *_) in LIMITS.items()}
    actual["A duration"] //= millis("1d")
    actual["A trigger's input"] <<= 10
    assert actual == STATED


@pytest.mark.slow
@pytest.mark.parametrize(
    "what",
    [
        pytest.param(what, marks=[pytest.mark.slow] * (row[1] is nodes))
        for what, row in LIMITS.items()
        if row[1:]
    ],
)
def test_the_limit_is_taken_and_one_more_is_refused(what):
    _, take, refusal = LIMITS[what]
    take(STATED[what])
    with pytest.raises(ActorsError, match=refusal):
        take(STATED[what] + 1)


def test_a_refusal_does_not_repeat_a_huge_key():
    with pytest.raises(UsageError, match=r"actors.toml:1: x+\.\.\.x+: Unknown key") as refused:
        config(f"{'x' * 50_000} = 1")
    assert len(str(refused.value)) < 2100


def test_a_run_cannot_mint_what_a_person_could_not_write():
    assert listed({"plan": [{"title": "x" * 1000}]}, Mint("plan"), "T-1")
    with pytest.raises(UsageError, match="Item 1 of `plan` is too large: the title"):
        listed({"plan": [{"title": "x" * 1001}]}, Mint("plan"), "T-1")


def test_a_huge_order_is_refused_and_nothing_is_committed(project):
    project.write("actors.toml", '[process.shell]\nrun = "true"\n')
    head = project.commit()
    assert "over 1,000 characters" in project.actors("submit", "x" * 1001, code=2).stderr
    with open("/dev/zero") as endless:
        done = project.actors("submit", "Title", "--body", "-", stdin=endless, code=2)
    assert "over 1 MiB" in done.stderr and project.git("rev-parse", "HEAD") == head


@pytest.mark.slow
def test_the_input_of_a_trigger(project):
    project.write("actors.toml", 'process.a = { run = "true", on.event = "go", state.x = {} }')
    project.commit()
    for more, code in ((0, 0), (1, 2)):
        input = padded('{"x":"', STATED["A trigger's input"] + more, '"}')
        done = project.actors("trigger", "go", "--input", input, code=code)
    assert "over 64 KiB" in done.stderr


@pytest.mark.slow
def test_deep_values_do_not_reach_the_log(folder):
    folder.write(
        "actors.toml", """process.a = { run = 'cp result "$ACTORS_RESULT"', writes = "x" }"""
    )
    for depth, code in ((64, 0), (65, 1)):
        folder.write("result", f'{{"writes": {{"x": {nested(depth)}}}}}')
        done = folder.actors("run", "a", "--input", f'{{"x": {nested(64)}}}', code=code)
    assert "nested more than 64" in done.stdout + done.stderr
    done = folder.actors("run", "a", "--input", f'{{"x": {nested(65)}}}', code=2)
    assert "nested more than 64" in done.stderr


@pytest.mark.slow
def test_a_list_that_doubles_on_each_turn_stops_the_run(folder):
    folder.write(
        "actors.toml",
        f"""
        [process.loop]
        start = "again"
        state.notes = {{ reducer = "extend", default = ["{"x" * 1000}"] }}
        steps.again.call = "inner"
        steps.again.input.notes = "notes"
        steps.again.output.notes = "notes"
        steps.again.next = "more"
        steps.more.if = {{ field = "notes", op = "ne", value = [] }}
        steps.more.next = {{ true = "again", false = "done" }}
        steps.done.end = "ok"

        [process.inner]
        builtin = "noop"
        state.notes = {{}}
        """,
    )
    done = folder.actors("run", "loop", code=1)
    assert "again#19 takes the run's writes to state past 256 MiB" in done.stdout + done.stderr
    [run] = folder.json("runs")
    folder.actors("replay", run["run"], "--verify")


@pytest.mark.parametrize(("more", "errors"), [(0, []), (1, ["too_large"])])
def test_the_writes_of_a_run_add_up(monkeypatch, more, errors):
    monkeypatch.setattr(interpreter, "MOST_WRITTEN_BYTES", 100)
    text = b'[process.a]\nsteps.a = {run = "a", writes = "x"}\nsteps.b = {run = "b", writes = "y"}'
    run = interpreter.Interpreter(parsers.configuration(text).processes["a"].plan, {})
    run.start()
    run.finish("a#1", "ok", {"x": "x" * 48})
    run.finish("b#1", "ok", {"y": "x" * (48 + more)})
    assert [error.code for error in run.result.errors] == errors


def test_a_journal_past_the_limit_is_not_read(folder, monkeypatch):
    with folder.write("huge.jsonl", "").open("wb") as sparse:
        sparse.truncate(STATED["A journal file"] + 1)
    assert "huge.jsonl is over 1,024 MiB" in folder.actors("replay", "huge.jsonl", code=2).stderr
    path = folder.write("run.jsonl", parsers.PARSERS["run_journal"][1][0])
    monkeypatch.setattr(replaying, "LARGEST_JOURNAL_BYTES", path.stat().st_size)
    assert replaying.read_journal(str(path)).fault is None
    with pytest.raises(UsageError, match="/dev/zero is over"):
        replaying.read_journal("/dev/zero")


@pytest.mark.slow
async def test_a_reply_from_the_forge_is_measured_as_it_is_unpacked(monkeypatch):
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", "made-up")
    most = STATED["A reply from the forge"]
    bodies = {"fits": padded('"', most, '"'), "over": "x" * (most + 1), "deep": nested(5000)}

    def reply(request):
        body = bodies[request.path.rpartition("/")[2]].encode()
        return 200, {"Content-Encoding": "gzip"}, gzip.compress(body, 1)

    server, clock = Listener(reply), Clock()
    transport = Transport(Address(server.url, "o/n"), clock, clock.sleep)
    try:
        assert await transport.get("/fits", str) == json.loads(bodies["fits"])
        with pytest.raises(UnavailableError, match="/repos/o/n/over with over 32 MiB"):
            await transport.get("/over", str)
        with pytest.raises(UnavailableError, match="did not answer as GitHub does"):
            await transport.get("/deep", object)
    finally:
        await transport.close()
        server.stop()
