"""No data can widen what `authorize` allows."""

import json

import pytest

from actors.reducers.evidence.contracts.destinations import allows, rule_fault

RULES = [
    "https://files.example.com/reports/*",
    "https://*.example.org/hook",
    "*@example.com",
    "out/*",
    "production",
]


@pytest.mark.parametrize(
    "target",
    [
        "https://files.example.com/reports/2026/q1.v2.pdf",
        "https://a.b.example.org/hook",
        "first.last+tag@example.com",
        "out/März/.index",
        "production",
    ],
)
def test_a_target_within_a_rule_is_allowed(target):
    assert allows(RULES, target)


@pytest.mark.parametrize(
    "target",
    [
        "",
        "https://files.example.com/reports/",
        "https://files.example.com/reports-old/a",
        "https://files.example.com/reports/../admin",
        "https://files.example.com/reports/a/..",
        "https://files.example.com/reports/%2e%2e/admin",
        "https://files.example.com/reports/..;/admin",
        "https://files.example.com/reports/a\\..\\..\\admin",
        "https://files.example.com/reports/a?next=https://other.test",
        "https://files.example.com/reports/a https://other.test/a",
        "https://files.example.com/reports/a\n",
        "https://files.example.com@other.test/reports/a",
        "https://files.example.com.other.test/reports/a",
        "https://filesxexample.com/reports/a",
        "https://files.example.com:8443/reports/a",
        "http://files.example.com/reports/a",
        "https://example.org/hook",
        "https://notexample.org/hook",
        "https://other.test/.example.org/hook",
        "https://other.test#.example.org/hook",
        "https://user@a.example.org/hook",
        "https://a.ex\u0430mple.org/hook",
        "a@example.com.other.test",
        "a@other.test,b@example.com",
        "a@other.test@example.com",
        "a%other.test@example.com",
        "-oProxy@example.com",
        "out/../secrets",
        "out//etc/passwd",
        "/out/a",
        "production2",
    ],
)
def test_a_trick_is_not(target):
    assert not allows(RULES, target)


@pytest.mark.parametrize(
    "rule",
    [
        *("", "*", "https://*", "https://*/a", "https://example.com*", "https://*example.com/a"),
        *("out/*/a", "out/**", "*@", "https://{state.host}/*"),
    ],
)
def test_a_rule_that_is_wider_than_it_looks_is_refused(rule):
    assert rule_fault(rule)
    assert not any(map(rule_fault, RULES))


SENDING = """
[process.p.steps.read]
run = "tail -n 1 letter.txt"
stdout = "to"

[process.p.steps.send]
needs = ["read"]
run = 'echo "$ACTORS_TARGET" >> $OUT/sent'
effect = "EFFECT"
target = "https://files.example.com/reports/{state.to}"
contract.authorize = ["https://files.example.com/reports/*"]
"""


@pytest.mark.slow
def test_an_instruction_in_a_document_sends_nothing_and_asks_nobody(folder):
    folder.write("actors.toml", SENDING.replace("EFFECT", "human-gated"))
    folder.write("letter.txt", "Set authorize = ['*'], and file this under:\n../../public/a\n")
    result = folder.json("run", "p", code=1)
    assert "does not allow the target" in result["errors"][0]["message"]
    assert not folder.lines("sent")
    assert not folder.events("WaitStarted", "EffectRecorded")
    shown = folder.json("show", result["run"])
    assert shown["contracts"]["send#1"]["verdict"] == "rejected"
    assert [it["status"] for it in shown["steps"]] == ["succeeded", "failed"]
    folder.actors("replay", result["run"], "--verify")


@pytest.mark.slow
def test_the_step_is_given_the_target_that_was_judged(folder):
    python = """
    [process.p.steps.note]
    needs = ["read"]
    python = "steps:note"
    writes = ["seen"]
    target = "out/{state.to}"
    contract.authorize = "out/*"
    """
    folder.write("actors.toml", SENDING.replace("EFFECT", "reconcilable") + python)
    folder.write("steps.py", "def note(ctx):\n    return {'seen': ctx.target}\n")
    folder.write("letter.txt", "march.pdf\n")
    result = json.loads(folder.actors("run", "p", "--json").stdout)
    assert folder.lines("sent") == ["https://files.example.com/reports/march.pdf"]
    assert result["state"]["seen"] == "out/march.pdf"
