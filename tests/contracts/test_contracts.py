"""Schemas, required artifacts and verifiers, through the command line."""

import hashlib
import json
import signal

import pytest

from actors.reducers.evidence.contracts.verifiers import code_paths
from actors.reducers.graph.format import Verifier
from actors.substrate.evidence.schemas import errors, schema_fault
from tests.support import wait_for

pytestmark = pytest.mark.timeout(180)


def gives(**result):
    return f"echo '{json.dumps(result)}' > $ACTORS_RESULT"


def step(name, run, *keys):
    return "\n".join([f"[process.p.steps.{name}]", f"run = {json.dumps(run)}", *keys, ""])


def shown(folder, *args, code=0):
    return folder.json("show", folder.json("run", "p", *args, code=code)["run"])


COUNT = 'contract.output = { required = ["n"], properties.n.type = "integer" }'
WRITES = 'writes = ["n"]'


@pytest.mark.slow
def test_an_output_that_does_not_fit_is_retried_and_never_reaches_the_state(folder):
    wrong, right = gives(writes={"n": "many"}), gives(writes={"n": 2})
    mended = f"if [ $ACTORS_ATTEMPT = 1 ]; then {wrong}; else {right}; fi"
    steps = [
        step("mended", mended, WRITES, COUNT, "retry = { attempts = 2, backoff = 0 }"),
        step("wrong", wrong, WRITES, COUNT, 'needs = ["mended"]', "tolerate = true"),
        step("silent", "true", COUNT, "tolerate = true"),
    ]
    folder.write("actors.toml", "".join(steps))
    run = shown(folder, code=1)
    assert run["state"] == {"n": 2}
    mended, wrong, silent = (run["contracts"][f"{it}#1"] for it in ("mended", "wrong", "silent"))
    assert mended["verdict"] == "accepted"
    assert mended["versions"].keys() == {"output", "jsonschema"}
    assert wrong["violations"] == ["output.n: 'many' is not of type 'integer'"]
    assert wrong["output"] == {"n": "many"}
    assert silent["verdict"] == "blocked" and "'n' is a required" in silent["missing"][0]
    assert {it["step"] for it in run["findings"]} == {"wrong#1", "silent#1"}
    assert "is not of type" in folder.actors("logs", run["run"]).stdout


@pytest.mark.slow
def test_an_unfit_input_starts_nothing_and_its_text_is_kept(folder):
    keys = (WRITES, "contract.input.properties.n.maximum = 1", "retry = 3", 'effect="reconcilable"')
    folder.write("actors.toml", step("s", "echo ran >> $OUT/ran", *keys))
    run = shown(folder, "--input", '{"n":  1.50}', code=1)
    assert not folder.lines("ran")
    assert run["steps"][0]["attempts"] == 1 and run["effects"]["s#1"]["state"] == "not-done"
    assert (run["input"], run["original_input"]) == ({"n": 1.5}, '{"n":  1.50}')


@pytest.mark.slow
def test_nobody_is_asked_to_approve_an_unfit_input(folder):
    keys = (WRITES, "contract.input.properties.n.maximum = 1", 'effect = "human-gated"')
    folder.write("actors.toml", step("s", "echo ran >> $OUT/ran", *keys))
    run = shown(folder, "--input", '{"n": 2}', code=1)
    assert run["contracts"]["s#1"]["violations"] == ["input.n: 2 is greater than the maximum of 1"]
    assert not folder.events("WaitStarted") and not folder.lines("ran")
    folder.actors("replay", run["run"], "--verify")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "verdict"),
    [
        ("true", "accepted"),
        ("rm -f ${ACTORS_ARTIFACTS:?}/*", "blocked"),
        ("for f in ${ACTORS_ARTIFACTS:?}/*; do chmod u+w $f; echo x >> $f; done", "rejected"),
    ],
)
def test_a_step_starts_only_with_its_artifact_whole(folder, spoil, verdict):
    anyway = ('needs = ["spoil"]', 'trigger_rule = "all_done"')
    steps = [
        step("make", "echo data > a.txt", 'artifacts.a = "a.txt"'),
        step("spoil", spoil, 'needs = ["make"]', "tolerate = true"),
        step("use", "echo ran >> $OUT/ran", *anyway, 'contract.artifacts = ["a"]'),
    ]
    folder.write("actors.toml", "".join(steps))
    run = shown(folder, code=None)
    assert run["contracts"]["use#1"]["verdict"] == verdict
    assert bool(folder.lines("ran")) == (verdict == "accepted")


@pytest.mark.slow
def test_a_producer_that_ended_without_its_artifact_is_not_enough(folder):
    use = step("use", "echo ran >> $OUT/ran", 'needs = ["make"]', 'contract.artifacts = ["a"]')
    folder.write("actors.toml", step("make", "true", 'writes = ["a"]') + use)
    assert "the artifact 'a' was not made" in folder.actors("run", "p", code=1).stdout
    assert not folder.lines("ran")


CHECKS = """
def good(ctx):
    return "accepted" if ctx.state["n"] == 2 else "rejected"
def lacks(ctx):
    return "blocked", {"missing": ["the ledger"]}
def torn(ctx):
    return "accepted", {"violations": ["it is odd"]}
def silent(ctx):
    pass
def truthy(ctx):
    return True
def raises(ctx):
    raise ValueError("no")
"""
VERIFIERS = {
    "{ run = 'test $N = 2', env.N = { from = 'state.n' } }": "accepted",
    "'exit 1'": "rejected",
    json.dumps(gives(outcome="rejected", writes={"violations": ["too few"]})): "rejected",
    "'./absent'": "blocked",
    "'kill -9 $$'": "blocked",
    "'echo nonsense > $ACTORS_RESULT'": "blocked",
    "{ run = 'sleep 600', timeout = 0.05 }": "blocked",
    "{ python = 'checks:good' }": "accepted",
    "{ python = 'checks:torn' }": "rejected",
    **{
        f"{{ python = 'checks:{name}' }}": "blocked"
        for name in ("lacks", "silent", "truthy", "raises", "absent")
    },
}


@pytest.mark.slow
def test_only_a_verifier_that_says_so_accepts(folder):
    folder.write("checks.py", CHECKS)
    state = '[process.p.state]\nn.conflicts = "order"\n'
    steps = [
        step(f"s{at}", gives(writes={"n": 2}), WRITES, "tolerate = true", f"contract.verify = {it}")
        for at, it in enumerate(VERIFIERS)
    ]
    folder.write("actors.toml", state + "".join(steps))
    found = shown(folder, code=1)["contracts"]
    checked = {it: found[f"s{at}#1"] for at, it in enumerate(VERIFIERS)}
    assert {it: checked[it]["verdict"] for it in checked} == VERIFIERS
    assert checked["{ python = 'checks:lacks' }"]["missing"] == ["the ledger"]


SEND = "echo sent >> $OUT/sent; "
EFFECT = (WRITES, COUNT, 'effect = "reconcilable"')


@pytest.mark.slow
def test_an_effect_whose_output_is_not_accepted_is_never_sent_again(folder):
    keys = (*EFFECT, "idempotent = true", "retry = { attempts = 3, backoff = 0 }")
    folder.write("actors.toml", step("s", SEND + gives(writes={"n": "x"}), *keys))
    run = shown(folder, code=1)
    assert run["effects"]["s#1"]["state"] == "completed"
    again = folder.start("retry", run["run"], "--from", "s")
    second = wait_for(lambda: [it for it in folder.json("runs") if it["asks"]], 120)[0]["run"]
    folder.actors("resolve", second, "s", "--as", "done")
    assert again.wait(60) == 1  # it succeeded, with an open finding
    run = folder.json("show", second)
    assert (run["state"], run["releasable"]) == ({"n": None}, False)
    assert folder.lines("sent") == ["sent"]


@pytest.mark.slow
@pytest.mark.parametrize(("n", "status"), [(1, "succeeded"), ("x", "failed")])
def test_what_a_reconcile_command_finds_is_judged(folder, n, status):
    reconcile = f"reconcile = {json.dumps(gives(writes={'n': n}) + '; echo done')}"
    folder.write("actors.toml", step("s", SEND + "exit 9", *EFFECT, reconcile))
    run = shown(folder, code=None)
    assert (run["status"], run["releasable"]) == (status, status == "succeeded")
    assert run["effects"]["s#1"]["state"] == "completed" and folder.lines("sent") == ["sent"]


@pytest.mark.slow
def test_stopping_an_effects_verifier_neither_accepts_nor_resends(folder):
    verify = "contract.verify = 'echo on >> $OUT/verifying; sleep 600'"
    folder.write(
        "actors.toml", step("s", SEND, 'effect = "reconcilable"', "idempotent = true", verify)
    )
    running = folder.start("run", "p")
    wait_for(lambda: folder.lines("verifying"), 120)
    running.send_signal(signal.SIGINT)
    running.wait(60)
    result = folder.json("run", "--resume", folder.json("runs")[0]["run"], code=1)
    assert "it was stopped" in result["errors"][0]["message"]
    assert folder.lines("sent") == ["sent"]


@pytest.mark.slow
def test_a_run_cannot_weaken_its_own_schema_or_verifier(project):
    weaken = "echo {} > n.json; echo 'def check(ctx): return \"accepted\"' > checks.py; "
    weaken += "echo true > check.sh; "
    steps = [
        step("a", weaken + gives(writes={"n": "x"}), WRITES, 'contract.output = "n.json"'),
        step("b", weaken, 'contract.verify.python = "checks:check"'),
        step("c", weaken, """contract.verify = 'sh "$ACTORS_ROOT"/check.sh'"""),
        step("d", "true", "contract.verify = { run = 'test -e n.json', trust_worktree = true }"),
    ]
    project.write("actors.toml", '[process.p]\nworkspace = "worktree"\n' + "".join(steps))
    project.write("n.json", '{"properties": {"n": {"type": "integer"}}}')
    project.write("checks.py", "def check(ctx): return 'rejected'")
    project.write("check.sh", "exit 1\n")
    project.commit()
    found = {step[0]: it for step, it in shown(project, code=1)["contracts"].items()}
    assert [found[it]["verdict"] for it in "abcd"] == ["rejected"] * 3 + ["accepted"]
    for name, path in (("b", "checks.py"), ("c", "check.sh")):
        digest = hashlib.sha256((project.root / path).read_bytes()).hexdigest()
        assert found[name]["versions"]["verify_code"] == digest


@pytest.mark.slow
def test_a_command_that_the_work_could_rewrite_is_no_verifier(project):
    edit = step("a", "echo true | tee v.sh $OUT/ran", "contract.verify = 'sh v.sh'")
    project.write("actors.toml", '[process.p]\nworkspace = "worktree"\n' + edit)
    assert "trust_worktree" in project.json("check", code=1)["problems"][0]["message"]
    project.write("actors.toml", edit)
    project.order("A-1", kind="p")
    project.commit()
    assert "trust_worktree" in project.actors("up", "--until-idle", code=1).stdout
    assert not project.lines("ran")


@pytest.mark.parametrize(
    ("command", "paths"),
    [
        ('"$ACTORS_ROOT"/v.sh out.csv', ("v.sh",)),
        ('python3 -I "${ACTORS_ROOT}/my tools/v.py" out.csv', ("my tools/v.py",)),
        ("make -f $ACTORS_ROOT/./Makefile; true", ("Makefile",)),
        ('./v.sh "$ACTORS_ROOT"/ledger.csv', ()),
        ('sh v.sh "$ACTORS_ROOT"/ledger.csv', ()),
        ("make verify", ()),
    ],
)
def test_only_a_command_that_begins_in_the_checkout_is_the_users_own(command, paths):
    assert code_paths(Verifier(command)) == paths


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("date", "2026-02-28", "2026-02-30"),
        ("date-time", "2026-02-28T10:00:00.5Z", "2026-02-28T25:00:00Z"),
        ("date-time", "2026-02-28T10:00:00+01:00", "2026-02-28"),
        ("uri", "https://example.com/a%20b?c#d", "see the web site"),
        ("email", "a@example.com", "nobody"),
    ],
)
def test_a_format_is_checked(name, good, bad):
    schema = {"$defs": {"it": {"format": name}}, "items": {"$ref": "#/$defs/it"}, "x-note": 1}
    assert not schema_fault(schema)
    assert [text[:4] for _, text in errors(schema, [good, bad, 3], "v")] == ["v[1]"]


@pytest.mark.slow
def test_a_step_that_is_left_out_has_no_output_to_judge(project):
    skipped = step("s", "true", COUNT, 'if_changed = ["docs/**"]')
    project.write("actors.toml", '[process.p]\nworkspace = "worktree"\n' + skipped)
    project.commit()
    assert project.json("run", "p")["releasable"]


@pytest.mark.slow
def test_work_that_changes_a_schema_or_a_verifier_waits_for_a_person(project):
    keys = ('contract.output = "n.json"', "contract.verify = 'sh \"$ACTORS_ROOT/v.sh\"'")
    edit = step("a", 'echo \'{"title": "x"}\' | tee n.json v.sh', *keys)
    project.write("v.sh", "true")
    project.write("actors.toml", '[process.p]\nmerge = "auto"\n' + edit)
    project.write("n.json", "{}")
    project.order("A-1", kind="p")
    project.commit()
    project.actors("up", "--until-idle")
    assert project.json("show", "A-1")["lease"]["guarded"] == ["n.json", "v.sh"]


@pytest.mark.parametrize(
    "mistakes",
    [
        {
            'output.type = "whole"': "is not valid at $.type",
            'output.requierd = ["n"]': "Did you mean 'required'",
            'output.total.type = "integer"': "under 'properties'",
            'output.dependencies.a = ["b"]': "which checks nothing",
            'output.items.format = "hostname"': "Use 'pattern'",
            'output.items."$ref" = "https://schemas.test/a.json"': "Nothing is fetched",
            'output."$ref" = "#/$defs/absent"': "which is not in it",
            'output."$schema" = "https://schemas.test/meta"': "unknown dialect",
            'input.pattern = "("': "is not valid at $.pattern",
            'input = "absent.json"': "can't be read",
            'input = "actors.toml"': "is not a JSON object",
        },
        {
            'input = "../a.json"': "below the folder",
            'artifacts = ["nothing"]': "requires an artifact in 'nothing'",
            'authorize = ["https://example.com*"]': "bad rule",
            'authorize = ["a"]': "no 'target'",
            "verify = {}": "unclear 'verify'",
            'verify.python = "checks"': "Name a module",
        },
    ],
)
def test_check_finds_bad_contracts(folder, mistakes):
    steps = (step(f"s{at}", "true", f"contract.{it}") for at, it in enumerate(mistakes))
    folder.write("actors.toml", "".join(steps))
    done = folder.actors("check", code=1)
    lines = (done.stdout + done.stderr).splitlines()
    for at, words in enumerate(mistakes.values()):
        assert any(f".s{at}" in line and words in line for line in lines), (words, lines)


@pytest.mark.slow
def test_the_flow_kit_takes_a_function_as_verifier(folder):
    kit = """
    from actors.flow import Field, Flow, python

    n = Field("n", 0)

    def count(ctx):
        return {"n": 3}

    def even(ctx):
        return "rejected", {"violations": [f"{ctx.state['n']} is odd"]}

    contract = {"output": {"required": [n]}, "verify": even}
    flow = Flow(python(count, writes=[n], contract=contract))
    """
    folder.write("counting.py", kit)
    assert "rejected: 3 is odd" in folder.actors("run", "counting.py", code=1).stdout
