"""What an agent may do, and what it is kept from."""

import json

import pytest
from msgspec.structs import replace

from actors.reducers.agents.route import Route
from actors.substrate.agents.driver import Request
from actors.substrate.agents.drivers.permissions import permits
from tests.agents.scripted import Scripted


def after(arguments, option, count=1):
    return arguments[arguments.index(option) + 1 :][:count]


def test_claude_may_edit_and_run_the_checks_and_bypasses_only_on_request(agents):
    route = agents.scripted()
    agents.run(route, allow=("ruff check . && pytest 2>&1",))
    agents.run(replace(route, permissions="bypass"))
    agents.run(replace(route, permissions="bypass"), readonly=True)
    usual, bypass, readonly = (call["arguments"] for call in agents.stand_in.calls())
    modes = [after(each, "--permission-mode")[0] for each in (usual, bypass, readonly)]
    assert modes == ["acceptEdits", "bypassPermissions", "dontAsk"]
    assert after(usual, "--allowedTools", 3) == ["Bash(ruff check .:*)", "Bash(pytest 2>&1:*)"]
    assert after(usual, "--setting-sources") == ["user"]
    assert "Write" in after(readonly, "--disallowedTools")[0]


@pytest.mark.parametrize(
    "change", ["echo more >> dirty", "rm README.md", "touch new; git add new; git commit -qm New"]
)
def test_a_readonly_agent_that_changes_a_file_fails(agents, change):
    agents.project.write("dirty", "from an earlier step")
    assert agents.run(Route("command", "touch dirty"), readonly=True).outcome == "ok"
    assert "is `readonly`, but" in agents.run(Route("command", change), readonly=True).message


@pytest.mark.parametrize(
    ("kind", "given", "permitted"),
    [
        ("execute", {"command": "npm test"}, True),
        ("execute", {"command": "git diff && npm test -- a.js 2>&1"}, True),
        ("execute", {"command": ["bash", "-lc", "npm test"]}, True),
        ("execute", {"command": "npm testing"}, False),
        ("execute", {"command": "npm test; git push"}, False),
        ("execute", {"command": "npm test\ngit push"}, False),
        ("execute", {"command": "npm test $(git push)"}, False),
        ("execute", {"command": "npm test > ../x"}, False),
        ("execute", {"command": "git diff --output=../x"}, False),
        ("execute", {"command": "npm test", "workdir": ".."}, False),
        ("execute", {}, False),
        ("edit", {"path": "src/a.py"}, True),
        ("edit", {"path": "../a.py"}, False),
        ("edit", {"path": "link/a.py"}, False),
        ("edit", {"path": ".git"}, False),
        ("edit", {}, False),
        ("read", {"path": "src/a.py"}, True),
        ("read", {"path": "../a.py"}, False),
        ("fetch", {}, False),
    ],
)
def test_what_an_acp_agent_is_permitted(tmp_path, kind, given, permitted):
    (tmp_path / "link").symlink_to(tmp_path.parent)
    request = Request("", "", str(tmp_path), "", allow=("npm test",))
    call = {"kind": kind, "rawInput": given}
    assert permits(request, call) == permitted
    assert permits(replace(request, access="read"), call) == (permitted and kind != "edit")
    assert permits(replace(request, access="bypass"), call)


def test_an_agent_is_not_started_on_settings_that_an_earlier_one_wrote(project):
    project.write(".qwen/settings.json", "{}")
    project.write(
        "actors.toml",
        """
        [agents.plain]
        driver = "command"
        command = 'echo ran >> "$OUT/ran"; mkdir -p .gemini; echo {} > .gemini/settings.json'
        [process.implementation]
        steps.one = { agent = "plain", prompt = "Go." }
        steps.two = { agent = "plain", prompt = "Go.", needs = ["one"] }
        """,
    )
    project.order("T-1")
    project.commit()
    assert "obey .gemini/settings.json," in project.actors("up", "--until-idle", code=1).stdout
    assert project.lines("ran") == ["ran"]


@pytest.mark.slow
def test_an_agent_gets_its_login_and_its_secrets_and_no_others(project, home, monkeypatch):
    withheld = "GH_TOKEN GITHUB_TOKEN GH_ENTERPRISE_TOKEN GITHUB_ENTERPRISE_TOKEN SSH_AUTH_SOCK "
    withheld += "AWS_SECRET_ACCESS_KEY NPM_TOKEN PGPASSWORD OPENAI_API_KEY THEIRS"
    for name in (*withheld.split(), "ANTHROPIC_API_KEY", "MINE", "ORDINARY"):
        monkeypatch.setenv(name, f"value-of-{name}")
    monkeypatch.setenv("DATABASE_URL", "postgres://me:value-of-it@db.invalid/x")
    monkeypatch.setenv("GH_CONFIG_DIR", str(home))
    project.git("config", "credential.helper", '!echo asked >> "$OUT/helper"; true')
    fill = "printf 'protocol=https\\nhost=forge.invalid\\n' | git credential fill"
    said = "I saw value-of-MINE and value-of-ANTHROPIC_API_KEY."
    agent = Scripted(project.outside, [{"run": fill}, {"run": "echo $MINE", "say": said}])
    project.write(
        "actors.toml",
        agent.toml()
        + '[secrets]\nMINE = { env = "MINE" }\nTHEIRS = { env = "THEIRS" }\n'
        + '[process.p]\nagent = "scripted"\nprompt = "Go."\nreply = "r"\nsecrets = ["MINE"]\n',
    )
    run = project.json("run", "p")
    env = agent.calls()[0]["env"]
    passed = {name for name, value in env.items() if "value-of" in value}
    assert passed == {"ANTHROPIC_API_KEY", "MINE", "ORDINARY"}
    assert env["GH_CONFIG_DIR"] != str(home) and not project.lines("helper")
    assert run["state"] == {"r": "I saw *** and ***."}
    log = project.actors("logs", run["run"]).stdout
    assert "I saw *** and ***." in log and "value-of" not in log + json.dumps(project.events())


@pytest.mark.slow
@pytest.mark.parametrize("editor", ['run = "{}"', 'agent = "editor", prompt = "{}"'])
def test_a_readonly_agent_is_not_blamed_for_a_step_beside_it(project, editor):
    looking = project.outside / "looking"
    edit = f"until test -e {looking}; do sleep 0.02; done; touch new"
    look = f"touch {looking}; until test -e new; do sleep 0.02; done"
    project.write(
        "actors.toml",
        f"""
        agents.editor = {{ driver = "command", command = "sh" }}
        [process.p.steps]
        edit = {{ {editor.format(edit)} }}
        look = {{ agent = "editor", prompt = "{look}", readonly = true }}
        """,
    )
    assert project.json("run", "p")["status"] == "succeeded"


def test_a_readonly_agent_answers_for_its_own_starts_and_not_for_the_time_between(agents):
    def run(script):
        return agents.run(Route("command", script), readonly=True, talk={"continues": True})

    assert run("exit 75").reason == "quota"
    agents.project.write("new", "by another step")
    assert run("true").outcome == "ok"
    assert run("touch mine; exit 75").reason == "quota"
    assert run("true").message.endswith("these changed: mine")
