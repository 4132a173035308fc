"""Verdicts and deliveries that have to wait: for a person, a token or the network."""

import pytest

from actors.cli.hosts import hosting
from actors.orders.system import host
from tests.github.test_remote_commands import project, publish

pytestmark = pytest.mark.slow
__all__ = ["project"]
ROLLING = "actors-orders/main"


def edit(github, id):
    path = f"work/{id}.md"
    github.commit("main", {path: github.read("main", path) + "\n\nAnd one thing more.\n"})


def is_done(github, branch, id):
    return "status: done" in (github.read(branch, f"work/{id}.md") or "")


@pytest.fixture
def family(project, github):
    """On a protected branch: the parent P of A, and B on its own."""
    project.order("P", kind="note")
    project.order("A", "One\n\nTwo\n\nThree", kind="note", parent="P")
    project.order("B", kind="note")
    publish(project)
    github.protect("main")


@pytest.mark.parametrize("method", ["merge", "squash", "rebase"])
def test_s1_an_edit_takes_its_closure_back_with_its_parents(project, github, family, method):
    project.actors("up", "--until-idle")
    assert all(is_done(github, ROLLING, id) for id in "PAB")
    edit(github, "A")

    project.actors("up", "--until-idle")
    github.merge(1, method)
    project.actors("up", "--until-idle")

    assert project.statuses() == {"A": "parked", "B": "done", "P": "blocked"}
    assert "one thing more" in github.read("main", "work/A.md")
    project.actors("retry", "A")
    project.actors("up", "--until-idle")
    github.merge(2, method)
    assert sorted(project.lines("ran")) == ["A", "A", "B"]
    assert all(is_done(github, "main", id) for id in "PAB")


@pytest.mark.parametrize("enough", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_s1_an_old_closure_that_is_merged_after_an_edit_does_not_count(project, github, enough):
    project.order("A", "One\n\nTwo\n\nThree", kind="note")
    project.order("B", kind="note", depends_on="[A]")
    publish(project)
    github.protect("main")
    project.actors("up", "--until-idle", "--only", "A")
    edit(github, "A")
    github.merge(1, "squash")

    said = project.actors("up", "--until-idle", code=None).stdout

    assert "does not count as done" in said and project.lines("ran") == ["A"]
    assert project.statuses() == {"A": "waiting", "B": "blocked"}
    if enough:
        project.actors("merge", "--already", "A")
    else:
        ready = github.read("main", "work/A.md").replace("done", "ready")
        github.commit("main", {"work/A.md": ready + "\n"})
        project.actors("up", "--until-idle")
        project.actors("retry", "A")
    project.actors("up", "--until-idle")
    assert project.lines("ran") == (["A", "B"] if enough else ["A", "A", "B"])


def test_a_parents_dependents_do_not_wait_for_the_pull_request(project, github, family):
    project.order("C", kind="note", depends_on="[P]")
    publish_past_the_rules(project, github, "C")
    project.actors("up", "--until-idle")
    assert sorted(project.lines("ran")) == ["A", "B", "C"]
    assert set(project.statuses().values()) == {"done"} and not is_done(github, "main", "P")


def publish_past_the_rules(project, github, id):
    file = project.root / f"work/{id}.md"
    github.commit("main", {f"work/{id}.md": file.read_text()})
    file.unlink()


def test_a_bad_token_holds_work_up_and_loses_none(project, github, monkeypatch):
    project.order("A", kind="edit")
    project.order("B", kind="note")
    publish(project)
    github.protect("main")
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", "expired")

    said = project.actors("up", "--until-idle", code=1).stdout

    assert "Renew" in said and project.statuses() == {"A": "waiting", "B": "done"}
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", github.token)
    project.actors("up", "--until-idle")
    assert sorted(project.lines("ran")) == ["A", "B"] and len(github.pulls) == 2


async def test_offline_until_idle_ends_and_the_closure_keeps(project, github, monkeypatch, capsys):
    project.order("A", kind="note")
    publish(project)
    project.git("remote", "set-url", "origin", str(project.outside / "absent"))
    monkeypatch.setattr(host, "_PATIENCE_MS", 500)
    monkeypatch.setenv("OUT", str(project.outside))

    assert await hosting.up(True, (), None, False, False, str(project.root)) == 1

    assert "can't reach origin" in capsys.readouterr().out
    project.git("remote", "set-url", "origin", str(github.bare))
    project.actors("up", "--until-idle")
    assert is_done(github, "main", "A") and project.lines("ran") == ["A"]
