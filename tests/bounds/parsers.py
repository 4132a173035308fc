"""Each parser behind its door, with samples to mutate. A door hides the errors that are ours."""

from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import click
from msgspec import json

from actors.cli.shell import session
from actors.cli.times import deadline_ms
from actors.orders import leases
from actors.reducers.agents import prompt
from actors.reducers.agents.route import Route
from actors.reducers.config import OrdersConfig
from actors.reducers.durations import millis
from actors.reducers.errors import ActorsError
from actors.reducers.graph.conditions import compile_condition, holds
from actors.reducers.graph.running.interpreter import Interpreter
from actors.reducers.masking import MaskedStream, Masks
from actors.reducers.orders.backlog.links import Links
from actors.reducers.orders.order import Order
from actors.reducers.orders.scheduling.rank import rank
from actors.reducers.replay import journal
from actors.reducers.replay.recording import Recording
from actors.reducers.runs.job import Usage
from actors.reducers.runs.replay import verdict
from actors.reducers.scopes.patterns import matches, overlap, pattern_fault
from actors.reducers.surface import project
from actors.root import RECIPES
from actors.substrate.agents.conversation import Conversation
from actors.substrate.agents.driver import Request, Totals
from actors.substrate.agents.drivers.acp import Acp
from actors.substrate.agents.drivers.claude import Claude
from actors.substrate.agents.drivers.codex import Codex
from actors.substrate.agents.meter import Meter
from actors.substrate.agents.wording import question_in, report_in
from actors.substrate.github.address import locate
from actors.substrate.markdown.dialect import Dialect
from actors.substrate.markdown.reading import read_entry
from actors.substrate.markdown.times import TimeError, time_ms
from actors.substrate.markdown.touched import files_to_touch
from actors.substrate.protocol import messages

SAMPLES = Path(__file__).with_name("samples")
DIALECT = Dialect.of(OrdersConfig())
PARSERS = {}  # by name: the door, which takes bytes, and its samples


def sample(name):
    return (SAMPLES / name).read_bytes()


def parser(*samples, text=False):
    def register(door):
        def enter(data):
            with suppress(ActorsError):
                door(data.decode(errors="replace") if text else data)

        PARSERS[door.__name__] = enter, [it if type(it) is bytes else it.encode() for it in samples]
        return door

    return register


@parser(*map(sample, ("ours.md", "backlog.md", "wiki.md")))
def order(data):
    entry = read_entry("work/a.md", data, DIALECT)
    json.encode(entry)
    if isinstance(entry, Order):
        rank(entry)
    return entry


@parser("| File | Why |\n|---|---|\n| `a/b.py:12`, `c` | x |\n", "- **a.py**\n1. [b](c)", text=True)
def touched(text):
    assert all(files_to_touch(f"## Files to touch\n{text}"))


@parser("[[T-1-slug|An alias]], [[a/T-2.md#top]]", "['[[T-1]]', t-002]", text=True)
def wiki_links(text):
    entry = order(f"---\ndepends_on: {text}\n---\n".encode())
    links = Links()
    links.update(["t-1", "t-2"], ["t-1", "t-2"])
    for link in getattr(entry, "depends_on", ()):
        assert links.key(link.target.casefold()) in (None, "t-1", "t-2")


@parser("src/**/{a,b{c,d}}/[!a-f]?*.py", "app/[id]/x\\*", text=True)
def scope_pattern(text):
    pattern_fault(text)
    assert (overlap([text], ["src/**"]) is None) == (overlap(["src/**"], [text]) is None)
    matches([text], "src/a/x.py")


@parser("1h30m 2.5s", "07:00", "2030-02-01T14:30+01:00", "Feb 1st, 2030 at 2pm UTC", text=True)
def duration_or_time(text):
    with suppress(ValueError):
        assert millis(text) >= 0
    with suppress(TimeError):
        time_ms(text)
    assert deadline_ms(text, 1_800_000_000_000) >= 1_800_000_000_000


@parser(sample("actors.toml"))
def configuration(data):
    layers = project.Layers({"actors.toml": data})
    absent = dict.fromkeys(layers.process_files().values(), "It is absent.")
    read = project.read_project(layers, absent, recipes=RECIPES)
    project.warnings_of(list(read.linked.values()), read.config)
    return read.config


@parser(sample("graph.json"))
def graph(data):
    pinned = project.link_process_file("g", project.draft_process_file("g.json", data), {}).pinned
    Interpreter(pinned.plan, {}).start()
    return pinned


@parser('{"not": {"any": [{"field": "n", "op": "in", "value": [1, "a"]}, {"all": []}]}}')
def condition(data):
    try:
        predicate = compile_condition(json.decode(data), ["n"])
    except (ValueError, RecursionError):
        return
    assert all(type(holds(predicate, {"n": it}.get)) is bool for it in (None, 1, "a", [1], {}))


@parser("Do {order.title}, {{state.n}} {stat.n} {failure.log_tail} {x.y} {state.n}", text=True)
def placeholders(text):
    prompt.typos_in(text)
    known = {"order": {}, "state": {}, "failure": {}}
    for name in prompt.names_in(text):
        known[name.partition(".")[0]][name.partition(".")[2]] = "\0"
    assert ("\0" in prompt.filled(text, known)) == bool(prompt.names_in(text) or "\0" in text)


@parser(
    '{"jsonrpc": "2.0", "id": 1, "result": {"outcome": "ok", "writes": {"n": [1]}}}',
    '{"jsonrpc": "2.0", "id": 1, "error": {"code": 1, "message": "no", "data": {}}}',
    '{"jsonrpc": "2.0", "method": "progress", "params": {"id": 1, "message": "half"}}',
)
def step_protocol(line):
    with suppress(messages.ProtocolError):
        json.encode(messages.read(line).error)


def converse(driver, data):
    """How the agent ended, and its transcript."""
    written, meter = [], Meter(Route(input_usd=1, output_usd=1), Usage())

    def heard(event):
        if isinstance(event, Totals):
            meter.advance(event)
            assert 0 <= meter.used.usd < 1e20 and 0 <= meter.used.tokens < 2**63

    agent = driver(Request("Go", "", "/project", "/scratch"))
    talk = Conversation(agent, SimpleNamespace(write=written.append), str, heard, lambda: False, 0)
    talk.do(agent.begin())
    talk.on_stdout(data)
    talk.finish(0)
    if talk.ended:
        question_in(talk.ended.text), report_in(talk.ended.text)
        assert (talk.ended.until_ms or 0) < 2**45
    return talk.ended, b"".join(written).decode()


@parser(sample("claude.jsonl"))
def claude_stream(data):
    return converse(Claude, data)


@parser(sample("codex.jsonl"))
def codex_stream(data):
    return converse(Codex, data)


@parser(sample("acp.jsonl"))
def acp_stream(data):
    return converse(Acp, data)


@parser("git@github.com:o/n.git", "https://u:p@git.example.com:8443/o/n/", text=True)
def remote_url(text):
    address = locate(text)
    assert address.api.startswith("https://") and "@" not in address.host
    address.loopback, address.variables  # noqa: B018 (each parses it again)


@parser(
    '{"order": "T-1", "semantics": 1, "move": null, "lease": {"order": "T-1", "revision": 2,'
    ' "phase": "review", "change": {"branch": "b", "base": "a", "head": "c"}}}'
)
def lease_blob(data):
    json.encode(leases._decode("leases/T-1", data))


@parser((SAMPLES.parents[1] / "replay/format-1.jsonl").read_bytes())
def run_journal(data):
    read = journal.parse(data, "run.jsonl")
    str(verdict(read.records, read.fault))
    if read.records:
        Recording(read).walk_to_end()


@parser("history 'order/T 1' -n 20 --json", 'actors approve T-1 -m "a\\" b" # c', text=True)
def shell_line(text):
    if (words := session._split(text)) and not {"-h", "--help"} & {*words}:
        with suppress(click.ClickException, click.exceptions.Exit):
            session._parse(words[0], words[1:], False)


@parser('pass"word-1\nand pass"word-1 or cGFzcyJ3b3JkLTE= again')
def secret_masking(data):
    secret, _, rest = data.partition(b"\n")
    masks, stream = Masks([("S", secret[:200])]), MaskedStream()
    shown = stream.feed(rest[:20], masks) + stream.feed(rest[20:], masks) + stream.end()
    assert b"*" in secret or not masks.found_in(shown)
    text = rest.decode(errors="replace")
    masks.message(text), masks.fields({text: [text, 1234567]})
