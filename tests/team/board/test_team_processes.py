"""The demo, and a delegated seat, with real engines and real commands."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from tests.commands.test_first_steps import suggested
from tests.support import ACTORS, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

DELEGATED = f"""
process.implementation.steps.build = {{ role = "builder" }}

[team.capacity]
patience = 0

[team.capacity.delegate.builder]
command = '''
echo $$ >> "$OUT/started"
"{ACTORS}" team work --command 'echo > "$OUT/busy"; until [ -e "$OUT/go" ]; do sleep 0.1; done
echo done > made.txt'
echo $? >> "$OUT/ended"'''
max_seats = 1
max_starts = 1
"""


def test_the_demo_delivers_one_change_and_all_that_it_suggests_works(folder, home):
    (home / ".gitconfig").unlink()
    foreign = {"ACTORS_TOKEN": "actors-of_another_project"}
    told = folder.actors("demo", "--team", env=os.environ | foreign, timeout=500).stdout
    assert "is stale" in told and 'Production still says "Coming soon"' in told
    folder.root /= "actors-demo"

    page = folder.git("show", "main:hours.md")
    assert "Monday" in page and "Sunday" in page and "door code" not in page
    assert (folder.root / "live.md").read_text().strip() == page
    events = folder.events("ItemChanged", "RunAdopted")
    items = [it["data"] for it in events if it["type"] == "ItemChanged"]
    assert [it["item"]["custody"]["seat"] for it in items if it["change"] == "handed"] == ["ben"]
    said = [it["item"]["receipt"]["outcome"] for it in items if it["change"] == "done"]
    assert " ".join(said) == "ok pass changes ok pass pass certified ok good confirmed"
    assert len(events) > len(items)  # a second engine took the run over

    [work] = folder.json("team", "brief")["brief"]["works"]
    assert (work["status"], set(work["stages"].values())) == ("completed", {"reached"})
    assert folder.statuses() == {"D-1": "done"} and not folder.json("status")["engines"]
    commands = suggested(told)
    assert len(commands) == 3
    for arguments in commands:
        folder.actors(*arguments)


def test_a_delegated_seat_outlives_its_engine_and_leaves_only_when_it_has_finished(project):
    project.write("actors.toml", DELEGATED)
    for id in ("T-1", "T-2"):
        project.order(id)
    project.commit()
    try:
        engine = project.start("up", "--no-http")
        wait_for(lambda: project.lines("busy"), 120)
        engine.kill()
        engine.wait()
        project.write("actors.local.toml", "team.capacity.delegate.builder.max_seats = 0")
        for _ in range(2):
            project.start("up", "--no-http")
        wait_for(lambda: "draining" in project.actors("team", "capacity").stdout, 120)
        assert len(project.json("team", "status")["custody"]) == 1

        (project.outside / "go").touch()
        assert wait_for(lambda: project.lines("ended"), 120) == ["0"]
        status = project.json("team", "status")
        assert not (status["seats"] or status["orphans"]) and len(project.lines("started")) == 1
        changes = [it["data"]["change"] for it in project.events("ItemChanged")]
        assert (changes.count("claimed"), changes.count("done")) == (1, 1)
        [log] = Path(project.root, ".git/actors/capacity").iterdir()
        assert "taken" in log.read_text()
    finally:
        (project.outside / "go").touch()
        for leader in project.lines("started")[len(project.lines("ended")) :]:
            with suppress(ProcessLookupError):
                os.killpg(int(leader), signal.SIGKILL)


def test_a_broken_command_is_reported_and_its_seat_leaves_with_the_engine(project):
    broken = 'team.capacity.delegate.builder.command = "echo No such agent.; exit 3"'
    project.write("actors.toml", DELEGATED)
    project.write("actors.local.toml", broken)
    project.order("T-1")
    project.commit()
    engine = project.start("up", "--no-http")
    wait_for(lambda: "exited with 3" in engine.output.read_text(), 120)
    assert "unclaimed" in project.actors("team", "capacity").stdout
    engine.send_signal(signal.SIGINT)
    assert engine.wait() == 0 and not project.json("team", "status")["seats"]
    assert "max_starts is 1" in project.actors("team", "capacity").stdout


def test_a_delegation_that_is_added_wakes_a_running_engine(project):
    project.write("actors.toml", DELEGATED.partition("[team.capacity.delegate.builder]")[0])
    project.order("T-1")
    project.commit()
    engine = project.start("up", "--no-http")
    wait_for(lambda: project.events("ItemChanged"), 120)
    terms = '{ command = "exit 3", max_seats = 1, max_starts = 1 }'
    project.write("actors.local.toml", f"team.capacity.delegate.builder = {terms}")
    wait_for(lambda: "exited with 3" in engine.output.read_text(), 120)
