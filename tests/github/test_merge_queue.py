"""Work that is called off while it waits in GitHub's merge queue."""

import pytest

from tests.github.fake.server import Reply
from tests.github.night import until_closed
from tests.github.test_remote_commands import publish
from tests.support import wait_for

pytestmark = pytest.mark.slow
PROCESS = """
[process.implementation]
run = "echo work > A.txt"
merge = "{merge}"
"""


def offer(project, github, merge):
    github.queue = []
    project.write("actors.toml", PROCESS.format(merge=merge) + github.attach(project))
    project.order("A")
    publish(project)
    engine = project.start("up")
    wait_for(lambda: github.pulls)
    github.check(github.pull(1).head, "tests", "success")
    return engine


def stop(engine):
    engine.terminate()
    engine.wait(30)


@pytest.fixture
def engine(project, github):
    """It has put the order A in the queue."""
    engine = offer(project, github, "auto")
    wait_for(lambda: "in the merge queue" in (project.json("show", "A")["reason"] or ""))
    assert github.queue == [1]
    return engine


@pytest.mark.parametrize("command", [["cancel"], ["retry"], ["reject", "-m", "No."]])
def test_calling_it_off_takes_it_out(project, github, engine, command):
    stop(engine)
    project.actors(*command, "A")
    assert github.queue == []


def test_a_running_engine_does_not_put_it_back(project, github, engine):
    project.actors("cancel", "A")
    stop(engine)
    project.actors("up", "--until-idle")
    assert github.queue == [] and project.statuses() == {"A": "parked"}


def test_marking_its_file_takes_it_out(project, github, engine):
    text = github.read("main", "work/A.md")
    github.commit("main", {"work/A.md": text.replace("status: ready", "status: cancelled")})
    wait_for(lambda: github.queue == [])


def test_a_cancel_is_too_late_if_the_queue_merges_it_meanwhile(project, github, engine):
    def merge_first(request, handle):
        reply = handle()
        github.merge(1)
        return reply

    stop(engine)
    github.intercept("POST", "graphql", merge_first)
    assert "too late" in project.actors("cancel", "A", code=3).stderr
    project.actors("up", "--until-idle")
    until_closed(github)


@pytest.mark.parametrize(
    "reply", [Reply(502, {"message": "Down"}), Reply(200, {"errors": [{"message": "Down"}]})]
)
def test_a_cancel_is_refused_if_it_stays_in_the_queue(project, github, engine, reply):
    stop(engine)
    github.intercept("POST", "graphql", lambda request, handle: handle())
    github.intercept("POST", "graphql", lambda request, handle: reply)
    said = project.actors("cancel", "A", code=3).stderr
    assert "may be in a merge queue" in said and "Down" in said
    assert github.queue == [1] and project.statuses() == {"A": "review"}


def test_what_a_person_put_in_the_queue_is_taken_out_too(project, github):
    engine = offer(project, github, "human")
    wait_for(lambda: project.statuses() == {"A": "review"})
    stop(engine)
    assert "in the merge queue" in project.actors("merge", "A", code=3).stderr
    project.actors("cancel", "A")
    assert github.queue == []
