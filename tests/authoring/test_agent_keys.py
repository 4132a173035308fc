"""Agents, approvals, effects, budgets and forges, as people write them."""

import textwrap

import pytest

from actors.reducers.errors import InvalidError
from actors.reducers.graph import drawing
from actors.reducers.graph.running.interpreter import Interpreter
from actors.reducers.surface.project import Layers, read_project, warnings_of
from actors.sdlc.recipes import RECIPES
from actors.substrate.authored.definitions import FileDefinitions

TOKEN = "ghp_" + "x7" * 18
AGENT = '[process.p]\nagent = "claude"\nprompt = "Go"\n'
USE = '[process.p]\nuse = "sdlc.implementation"\nagent = "claude"\nchecks = "make test"\n'
FORGE = '[forge]\ngithub = "origin"\n'
PLAIN = '[agents.plain]\ndriver = "command"\ncommand = "./agent"\n'


def load(text):
    return read_project(Layers({"actors.toml": textwrap.dedent(text).encode()}), {}, (), RECIPES)


def pinned(text):
    return load(text).config.processes["p"]


def error(text):
    with pytest.raises(InvalidError) as caught:
        load(text)
    [problem] = caught.value.problems
    return str(problem)


def warnings(text):
    project = load(text)
    return [str(it) for it in warnings_of(list(project.linked.values()), project.config)]


def walk(steps, **outcomes):
    """The steps that run when these give those outcomes, and the status of the run."""
    interpreter, visited = Interpreter(pinned(f"[process.p]\n{steps}").plan, {}), []
    pending = interpreter.start()
    for it in pending:
        visited.append(it.node.id)
        pending += interpreter.finish(it.occurrence, outcomes.get(it.node.id, "ok"), {})
    return " ".join(visited), interpreter.result.status


ASKS = ['approval = "Ship?"', 'run = "x", effect = "human-gated"']
FAILURES = [
    *((step, outcome) for step in ASKS for outcome in ("rejected", "expired")),
    *(('agent = "claude", prompt = "Go"', it) for it in ("stalled", "over_budget", "unavailable")),
]


@pytest.mark.parametrize(("step", "outcome"), FAILURES)
def test_a_named_failure_is_no_success_unless_it_is_routed(step, outcome):
    def flow(routes):
        others = "".join(f'steps.{name} = {{ run = "x" }}\n' for name in routes.values())
        table = ", ".join(f'{key} = "{name}"' for key, name in routes.items())
        return f'start = "a"\nsteps.a = {{ {step}, next = {{ {table} }} }}\n{others}'

    assert walk(flow({"ok": "go"}), a=outcome) == ("a", "failed")
    assert walk(flow({"ok": "go", "failed": "any"}), a=outcome) == ("a any", "succeeded")
    routed = flow({"ok": "go", "failed": "any", outcome: "own"})
    assert walk(routed, a=outcome) == ("a own", "succeeded")
    assert walk(routed) == ("a go", "succeeded")
    dag = f'steps.a = {{ {step} }}\nsteps.go = {{ run = "x", needs = "a" }}'
    assert walk(dag, a=outcome) == ("a", "failed")


def test_an_agent_step_lists_no_change_only_if_it_is_routed():
    def outcomes(keys):
        text = f"""
            [process.p]
            start = "a"
            steps.a = {{ agent = "claude", prompt = "Go", {keys} }}
            steps.b = {{ end = "ok" }}
        """
        return pinned(text).process.document.graphs["main"].nodes[0].outcomes

    assert outcomes('next = { ok = "b", stalled = "b" }') == ("ok",)
    assert outcomes('next = { no_change = "b" }') == ("ok", "no_change")
    own = 'structured = true, next = { yes = "b", no = "b", unavailable = "b" }'
    assert outcomes(own) == ("yes", "no")


def test_an_agent_that_changes_nothing_parks_unless_the_process_says_otherwise(folder):
    assert pinned(AGENT).process.no_change == "park"
    assert pinned(AGENT + 'workspace = "none"').process.no_change == "done"
    assert (
        pinned(AGENT.replace(".p]", ".q]") + '[process.p]\ncall = "q"').process.no_change == "park"
    )
    folder.write("actors.toml", AGENT + 'no_change = "done"\nreply = "said"')
    folder.write("p.json", folder.actors("compile", "p").stdout)
    definitions = FileDefinitions(folder.root, folder.root)
    assert definitions.process("p.json").digest == definitions.process("p").digest
    assert definitions.process("p").process.no_change == "done"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (AGENT.replace("claude", "Claud"), ":2: process.p.agent: There is no agent 'Claud'. Did"),
        (AGENT + 'fallback = "zed"', ":4: process.p.fallback: There is no agent 'zed'. Add [a"),
        (USE.replace("claude", "cladue"), ":3: process.p.agent: There is no agent 'cladue'"),
        (USE + 'review = "codx"', ":5: process.p.review: There is no agent 'codx'. Did you mean"),
        ('[process.p]\nagent = "claude"', "The key 'prompt' is missing"),
        (AGENT.replace("Go", "{order.titel}"), "not a part of the order. Did you mean 'title'?"),
        (AGENT.replace("Go", "{state.x}"), "{state.x} in its prompt"),
        (AGENT.replace("Go", "{failure.log}"), "not a part of the failure"),
        (AGENT + 'outcomes = ["ok", "no"]', "Set structured = true"),
        (AGENT + 'writes = "x"', "Set structured = true"),
        (AGENT + 'outcomes = ["ok", "stalled"]', "which it has anyway"),
        (AGENT + 'effect = "reconcilable"', "Move it to a run, python, rpc or wasm step"),
        (AGENT + "budget_usd = 0", "budget_usd = 0. Make it a finite number above 0"),
        (AGENT + "budget_tokens = -1", "Make it 1 or more"),
        (AGENT + 'quota_wait = "soon"', "bad quota_wait"),
        (AGENT + "max_rounds = -1", "Use 0 for no rework"),
        (AGENT + 'checks = [" "]', "could never fail"),
        (AGENT.replace("claude", "codex") + "[budget]\nday_usd = 5", "set input_usd"),
        ('[process.p]\nrun = "x"\nidempotent = true', 'Add effect = "reconcilable"'),
        ('[process.p]\nrun = "x"\neffect = "reconcilable"\nexpires = "1h"', "for an approval"),
        ('[process.p]\nrun = "x"\neffect = "human-gated"\nfiles = "../x"', "below the step's"),
        ('[process.p]\nrun = "x"\neffect = "human-gated"\ntarget = "{state.t}"', "in its target"),
        ('[process.p]\napproval = "{failure.step}?"', "Only a prompt is told of a failure"),
        ('[process.p]\napproval = "Go?"\ntimeout = "1h"', "'expires'. Use that key"),
        ('[process.p]\napproval = "Go?"\nretry = 2', "which an approval does not use"),
        (
            '[process.p.steps]\na.approval = "Go?"\nb = { run = "x", needs = "a.rejected" }',
            "only a flow can route that outcome",
        ),
        ('[agents.mine]\nmodel = "m"', ":1: agents.mine: It has no driver"),
        ('[agents.mine]\ndriver = "acp"', "needs the command that starts the agent"),
        ('[agents.mine]\ndriver = "Claude"', "Did you mean 'claude'?"),
        ('[agents.claude]\ncommand = "claude \'x"', "No closing quotation"),
        ("[agents.codex]\ninput_usd = 1", "Add 'output_usd'"),
        ("[agents.codex]\ninput_usd = -1\noutput_usd = 1", "can't be negative"),
        ("[budget]\nday_usd = 0", ":2: budget.day_usd: 0 leaves nothing to spend"),
        ("[budget]\nstep_tokens = -5", "leaves nothing to spend"),
        ("[budget]\nday_usd = nan", "not a finite number"),
        *(
            (f"[budget]\nday_usd = {typed}", "day_usd = 12.50")
            for typed in ('"$5"', "$5", "5 USD", "5,50", "1,000", '"5"', ".5")
        ),
        *((f"[budget]\nday_tokens = {it}", "day_tokens = 200_000") for it in ("2M", '"2k"', "1.5")),
        ("[engine]\nbreaker = -1", "0 to turn it off"),
        (FORGE + 'api = "http://github.example.com"', "could read the token"),
        (FORGE + 'api = "http://localhost.example.com"', "could read the token"),
        (FORGE + 'api = "github.example.com"', "not the address of an API"),
        (FORGE + 'api = "https://[x"', "not the address of an API"),
        (FORGE + 'repository = "a/b/c"', '"owner/name"'),
        (FORGE + 'poll = "10ms"', "too short"),
        (FORGE + '[orders]\nsource = "embedded"', "Pull requests need a repository"),
        ('[forge]\nrepository = "a/b"', 'Add github = "origin"'),
        (USE + 'steps.implment.timeout = "1h"', "no such step to change. Did you mean 'implement'"),
        (USE + 'steps.fix.timout = "1h"', ":5: process.p.steps.fix.timout: Unknown key"),
    ],
)
def test_a_mistake_is_reported_once_with_its_fix(text, message):
    assert message in error(text)


@pytest.mark.parametrize(
    "text",
    [
        FORGE + f'token = "{TOKEN}"',
        FORGE + f'poll = "{TOKEN}"',
        FORGE + f"{TOKEN} = true",
        f'forge = "{TOKEN}"',
        f'forge.github = "https://{TOKEN}@github.com/a/b"',
        f'agents.claude.env.GH_TOKEN = "{TOKEN}"',
        FORGE + 'token = "x7x7x7"',
        FORGE + 'api = "https://me:x7x7x7@github.example.com"',
    ],
)
def test_a_pasted_token_is_refused_and_not_shown(text):
    message = error(text)
    assert "token" in message
    assert "x7x7" not in message


def test_sound_settings_are_taken():
    config = load(
        FORGE
        + 'api = "http://127.0.0.1:9/"\npoll = "10ms"\n[engine]\nbreaker = 0\nnotify = ""\n'
        + "[budget]\nday_usd = 0.5\n[agents.codex]\ninput_usd = 0\noutput_usd = 0\n"
        + AGENT.replace("claude", "codex")
    ).config
    assert (config.forge.api, config.budget.day_usd) == ("http://127.0.0.1:9", 0.5)
    assert (config.engine.breaker, config.engine.notify) == (0, None)


def test_what_would_never_be_used_is_a_warning():
    [fallback] = warnings(PLAIN + AGENT + 'structured = true\nfallback = ["plain", "codex"]')
    assert "process.p.fallback: 'plain' will never be used" in fallback
    effect = '[process.p]\nrun = "x"\neffect = "reconcilable"\nretry = 3\n'
    [retry] = warnings(effect)
    assert "could repeat its effect" in retry
    assert warnings(effect + "idempotent = true") == []


def test_a_process_file_is_checked_against_the_project_s_routes(folder):
    folder.write("p.toml", 'agent = "plain"\nprompt = "Go"')
    definitions = FileDefinitions(folder.root, folder.root)
    assert "There is no agent 'plain'" in definitions.problems("p.toml")[0].message
    folder.write("actors.toml", PLAIN)
    assert definitions.problems("p.toml") == []


def test_the_steps_of_a_ready_made_process_can_be_changed_replaced_and_added():
    changes = """
        steps.implement = { timeout = "2h", next = "format" }
        steps.format = { run = "make format", next = "check" }
        steps.fix = { run = "./autofix" }
    """
    vertices = pinned(USE + changes).plan.tables["main"].vertices
    implement, fix = vertices["implement"], vertices["fix"]
    assert (implement.node.timeout, implement.node.impl.agent) == ("2h", "claude")
    assert implement.edges["ok"].to == "format"
    assert (fix.node.impl.run, fix.node.max_visits, fix.edges["ok"].to) == ("./autofix", 3, "check")


def test_the_kit_lowers_them_as_toml_does_and_they_are_drawn(folder):
    folder.write(
        "actors.toml",
        """
        [process.f]
        start = "a"
        state.said = { default = "" }
        steps.a = { agent = "claude", prompt = "Go", reply = "said", fallback = "codex", next = { ok = "b", no_change = "b" } }
        steps.b = { approval = "{state.said}?", expires = "1h", next = { ok = "c", rejected = "end-no" } }
        steps.end-no = { end = "no" }
        steps.c = { run = "x", effect = "reconcilable", target = "prod", next = "end-ok" }
        steps.end-ok = { end = "ok" }
        """,  # noqa: E501
    )
    folder.write(
        "f.py",
        """
        from actors.flow import *
        flow = Flow(
            agent("a", "claude", prompt="Go", reply=Field("said", ""), fallback=["codex"])
            .on(no_change=[]),
            approval("b", "{state.said}?", expires="1h").on(rejected=end("no")),
            shell("c", "x", effect="reconcilable", target="prod"),
        )
        """,
    )
    definitions = FileDefinitions(folder.root, folder.root)
    kit, toml = (definitions.process(it).plan for it in ("f.py", "f"))
    assert kit.tables["main"].vertices == toml.tables["main"].vertices
    assert "agent claude: Go (or codex)" in drawing.outline(kit)
    assert "$ x (reconcilable, on prod)" in drawing.outline(kit)
    assert '-.->|"rejected"|' in drawing.mermaid(kit)
