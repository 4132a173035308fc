"""The notify hook, as a real command."""

import json

import pytest

from actors.operations.looking.backlog import load
from actors.operations.looking.needs import needs
from actors.root import open_project
from tests.agents.scripted import Scripted
from tests.support import wait_for

RECORD = 'echo "$ACTORS_NOTICE_KIND $ACTORS_NOTICE_SUBJECT" >> "$OUT/told"'


def configure(project, hook, more="", engine=""):
    project.write(
        "actors.toml",
        f"[engine]\nnotify = {json.dumps(hook)}\n{engine}\n"
        f'[process.implementation]\nrun = "touch $ACTORS_ORDER"\n{more}',
    )
    project.commit()


@pytest.mark.slow
def test_each_need_is_told_once_over_restarts_and_again_when_it_comes_back(project):
    agent = Scripted(project.outside, [{"ask": "Which colour?"}])
    for number, kind in enumerate(["implementation", "bad", "gated", "curious"], 1):
        project.order(f"T-{number}", kind=kind)
    processes = (
        '[process.bad]\nrun = "false"\n[process.gated]\nsteps.ok = { approval = "Ship it?" }\n'
        f'[process.curious]\nsteps.a = {{ agent = "scripted", prompt = "Go" }}\n{agent.toml()}'
    )
    configure(project, RECORD, processes)

    project.actors("up", "--until-idle", code=1)
    project.actors("up", "--until-idle")
    told = ["approval T-3", "parked T-2", "question T-4", "review T-1"]
    assert sorted(project.lines("told")) == told
    needs = project.json("status")["needs_you"]
    assert [need["kind"] for need in needs] == ["question", "approval", "review", "parked"]
    assert "Which colour?" in needs[0]["reason"]
    assert "actors approve" in needs[0]["next"]

    project.actors("retry", "T-2")
    project.actors("up", "--until-idle", code=1)
    assert project.lines("told")[4:] == ["parked T-2"]


@pytest.mark.slow
def test_it_tells_of_the_breaker_the_budget_and_a_run_with_no_order(project):
    agent = Scripted(project.outside, [{"tokens": 10}, {"error": "No."}])
    project.order("T-1", kind="costly")
    processes = (
        f'[process.costly]\nsteps.a = {{ agent = "scripted", prompt = "Go" }}\n{agent.toml()}'
        '[process.gated]\nsteps.ok = { approval = "Ship it?" }\n[budget]\nday_tokens = 10'
    )
    configure(project, RECORD, processes, "breaker = 1")
    project.start("run", "gated")
    run = wait_for(lambda: project.events("RunAsks"))[0]["stream"].removeprefix("run/")

    project.actors("up", "--until-idle", code=1)
    told = [f"approval {run}", "breaker breaker", "budget budget", "parked T-1"]
    assert sorted(project.lines("told")) == told


def test_a_title_reaches_the_hook_as_data(project):
    title = "$(touch ran) `touch ran`; touch ran"
    project.order("T-1", title=json.dumps(title))
    configure(project, 'cp "$ACTORS_INPUT" "$OUT/input"; echo "$ACTORS_NOTICE_TEXT" > "$OUT/text"')
    project.actors("up", "--until-idle")

    notice = json.loads((project.outside / "input").read_text())["state"]
    assert (notice["title"], notice["next"]) == (title, "`actors merge T-1`")
    assert project.lines("text")[0].startswith(f"T-1 {title}: ")
    assert not (project.root / "ran").exists()


@pytest.mark.slow
def test_a_hanging_hook_holds_up_no_order_and_a_kill_loses_no_notice(project):
    project.order("T-1")
    configure(project, f'if mkdir "$OUT/hung"; then exec sleep 600; fi; {RECORD}')
    engine = project.start("up")
    wait_for((project.outside / "hung").exists)
    project.order("T-2")
    project.commit()
    wait_for(lambda: project.statuses()["T-2"] == "review")
    engine.kill()
    engine.wait()

    engines = [project.start("up"), project.start("up")]
    wait_for(lambda: len(project.events("NoticeSent")) == 2)
    for engine in engines:
        engine.terminate()
        engine.wait()
    assert sorted(project.lines("told")) == ["review T-1", "review T-2"]


@pytest.mark.slow
def test_a_failing_hook_is_reported_and_fails_nothing(project):
    project.order("T-1")
    configure(project, "echo no network; exit 7")
    done = project.actors("up", "--until-idle")
    assert done.stderr.count("the notify command failed") == 1
    assert "no network" in done.stderr
    assert project.statuses() == {"T-1": "review"}


@pytest.mark.slow
def test_orders_that_one_thing_holds_up_are_one_item(project):
    project.order("T-1")
    project.order("T-2")
    project.write("actors.toml", 'process.implementation.run = "true"')
    project.commit()
    project.git("checkout", "-q", "-b", "side")
    project.write("README.md", "Theirs.\n")
    project.commit()
    project.git("checkout", "-q", "main")
    project.write("README.md", "Ours.\n")
    project.commit()
    project.git("merge", "side", check=False)  # it stops at the conflict, and holds every closure
    project.actors("up", "--until-idle")

    project.write("actors.local.toml", f"engine.notify = {json.dumps(RECORD)}")
    assert "  T-1, T-2  done\n" in project.actors("up", "--until-idle").stdout
    assert project.lines("told") == ["stuck T-1"]


@pytest.mark.slow
def test_a_lost_login_is_told_once_for_all_its_orders_and_a_doubt_for_its_own(project):
    agent = Scripted(project.outside, [{"login": True}])
    for number, kind in enumerate(["costly", "costly", "send"], 1):
        project.order(f"T-{number}", kind=kind)
    processes = (
        f'[process.costly]\nsteps.a = {{ agent = "scripted", prompt = "Go" }}\n{agent.toml()}'
        '[process.send]\nsteps.a = { run = "sleep 60", timeout = "100ms", effect = "reconcilable" }'
    )
    configure(project, RECORD, processes)
    project.actors("up", "--until-idle")
    project.actors("up", "--until-idle")
    assert sorted(project.lines("told")) == ["login scripted", "uncertain T-3"]


@pytest.mark.slow
async def test_a_login_is_one_need_even_to_an_engine_that_has_yet_to_hear_of_the_pause(project):
    agent = Scripted(project.outside, [{"login": True}])
    project.order("T-1", kind="costly")
    steps = 'steps.a = { agent = "scripted", prompt = "Go" }'
    configure(project, RECORD, f"[process.costly]\n{steps}\n{agent.toml()}")
    async with open_project(project.root) as opened:
        corpus = await load(opened)
        project.actors("up", "--until-idle")
        await corpus.leases.read_all()
        assert [(it.kind, it.id) for it in await needs(opened, corpus)] == [("login", "scripted")]
