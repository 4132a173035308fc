"""An artifact reaches a peer if its bytes are published anyway, or if the project says so."""

import pytest

from tests.peers.test_failover import UP, everything, laptops, until_waiting

pytestmark = [pytest.mark.slow, pytest.mark.timeout(240)]


def waiting_with(server, file, workspace="worktree", then="true", outputs=False):
    steps = f"""
workspace = "{workspace}"
steps.make = {{ run = 'printf "%s-%s\\n" made here > {file}', artifacts.it = "./{file}" }}
steps.then = {{ run = '{then}', needs = "make" }}
steps.wait = {{ builtin = "signal", signal = "go", needs = "then" }}
steps.use = {{ run = 'cat "$IT" >> "$OUT/ran"', needs = "wait", env.IT.from = "artifact.it" }}
"""
    a, b = laptops(server, steps, outputs=outputs)
    until_waiting(server, a)
    return b


def go_on(laptop):
    laptop.actors("signal", "A", "go")
    laptop.actors(*UP, "--until-idle")


def test_a_peer_finds_an_artifact_in_the_published_snapshot(server):
    go_on(b := waiting_with(server, "it"))
    assert b.lines("ran") == ["made-here"]


@pytest.mark.parametrize("workspace", ["worktree", "none"])
def test_a_project_may_publish_an_artifact_that_is_in_no_snapshot(server, workspace):
    go_on(b := waiting_with(server, ".where", workspace, outputs=True))
    assert b.lines("ran") == ["made-here"]


def test_a_later_file_does_not_pass_for_the_artifact(server):
    b = waiting_with(server, "it", then="echo other > it")
    b.actors(*UP, "--until-idle", code=None)
    assert "artifact 'it' is on another machine" in b.actors("show", "A").stdout


def test_s13_an_ignored_artifact_stays_and_a_peer_runs_no_step_without_it(server):
    b = waiting_with(server, ".where")
    assert b"made-here" not in everything(server)

    b.actors(*UP, "--until-idle", code=None)

    assert b.statuses() == {"A": "parked"}
    assert "artifact '.where' is on another machine" in b.actors("show", "A").stdout

    assert "on another machine" in b.actors("retry", "A", "--from", "wait", code=3).stderr

    b.actors("retry", "A", "--from", "make")
    b.actors(*UP, "--until-idle", code=None)
    go_on(b)
    assert b.lines("ran") == ["made-here"]
