"""Rework and checked merges on local branches, through the command line."""

import pytest

from tests.agents.scripted import Scripted
from tests.engine import rig

pytestmark = pytest.mark.slow
FEEDBACK = 'env = { FEEDBACK = { from = "order.feedback" } }'
RECORD = 'printf %s "$FEEDBACK" > "$OUT/feedback"'


def step(first, rework):
    script = f'if [ -z "$FEEDBACK" ]; then {first}; else {RECORD}; {rework}; fi'
    return f"steps.work = {{ run = '{script}', {FEEDBACK} }}"


def offered(project, *process, **engine):
    rig.configure(project, *process, **engine)
    project.actors("up", "--until-idle")
    return project.git("rev-parse", "actors/A")


def commit_on_branch(project, name, text):
    project.git("switch", "-q", "actors/A")
    project.write(name, text)
    commit = project.commit("By hand")
    project.git("switch", "-q", "main")
    return commit


def holds(project, branch, commit):
    return commit in project.git("rev-list", branch).split()


def test_reject_has_an_agent_add_to_the_branch_and_a_persons_commit_stays(project):
    agent = Scripted(project.outside, [{"write": {"a": "1\n"}}], [{"append": {"a": "2\n"}}])
    work = 'steps.work = { agent = "scripted", prompt = "Do it. {order.feedback}" }'
    offered(project, work, agent.toml())
    mine = commit_on_branch(project, "mine", "x\n")

    project.actors("reject", "A", "-m", "Add a $(second) line.\nNow.")
    project.actors("up", "--until-idle")

    assert "> Add a $(second) line.\n> Now." in agent.calls("A")[1]["prompt"]
    assert project.git("rev-parse", "actors/A^") == mine
    project.actors("merge", "A")
    assert (project.root / "a").read_text() == "1\n2\n" and rig.is_done(project, "A")
    assert not project.git("for-each-ref", "refs/actors/work", "refs/actors/saved")


def test_a_branch_that_comes_to_conflict_gets_a_merge_commit_without_markers(project):
    first = offered(project, step("echo ours > a", 'cp a "$OUT/marked"; echo both > a'))
    project.write("a", "theirs\n")
    target = project.commit()

    project.actors("up", "--until-idle")

    assert project.lines("marked") == [
        "<<<<<<< actors/A", "ours", "=======", "theirs", ">>>>>>> target",
    ]  # fmt: skip
    assert "> a" in project.lines("feedback")
    assert project.git("log", "-1", "--format=%P", "actors/A").split() == [first, target]
    project.actors("merge", "A")
    assert (project.root / "a").read_text() == "both\n"


def test_work_that_keeps_its_markers_is_not_delivered(project):
    first = offered(project, step("echo ours > a", "mv a b"))
    project.write("a", "theirs\n")
    project.commit()

    project.actors("up", "--until-idle", code=1)

    assert "Conflict markers remain in b" in rig.lease(project, "A")["note"]
    assert project.git("rev-parse", "actors/A") == first
    assert "reworked" in project.actors("retry", "A", "--from", "work", code=3).stderr


def test_a_kill_during_rework_resumes_it_and_a_commit_made_meanwhile_is_kept(project):
    rework = f"echo 2 >> a; {rig.note('rework')}; {rig.gate()}"
    offered(project, step("echo 1 > a", rework))
    project.actors("reject", "A", "-m", "More.")
    engine = project.start("up")
    rig.until_ran(project, "rework")
    rig.kill(engine)
    mine = commit_on_branch(project, "mine", "x\n")
    rig.let_through(project)

    project.actors("up", "--until-idle")

    assert project.git("show", "actors/A:a") == "1\n2" and holds(project, "actors/A", mine)
    assert project.git("show", "actors/A:mine") == "x"
    assert rig.moves(project, "A").count("Reactivated") == 1


def test_a_failure_on_the_merged_work_is_reworked_before_it_lands(project):
    project.write(".gitignore", ".env\nready\n")
    project.write(".env", "x")
    check = "test -e ready && test -e .env && ! (ls A B 2>&1 && ! ls peace)"
    settings = f'merge = "auto"\nsetup = "touch ready"\ncopy = [".env"]\nchecks = ["{check}"]'
    rig.configure(project, settings, step("touch $ACTORS_ORDER", "touch peace"), orders="AB")

    project.actors("up", "--until-idle")

    assert project.statuses() == {"A": "done", "B": "done"}
    assert (project.root / "peace").exists()
    assert any("peace" in line and "such file" in line for line in project.lines("feedback"))
    checks = [run["status"] for run in project.json("runs") if run["process"].endswith(":checks")]
    assert sorted(checks) == ["failed", "succeeded", "succeeded"]
    assert len(project.git("worktree", "list").splitlines()) == 1


def test_without_an_agent_a_failed_check_parks_and_a_person_may_still_merge(project):
    rig.configure(project, 'run = "touch a"\nmerge = "auto"\nchecks = ["echo Broken; false"]')

    project.actors("up", "--until-idle", code=1)

    note = rig.lease(project, "A")["note"]
    assert "Broken" in project.actors("logs", note.partition("actors logs ")[2][:12]).stdout
    assert not (project.root / "a").exists()
    project.actors("merge", "A")
    assert (project.root / "a").exists() and rig.is_done(project, "A")


def test_a_kill_during_the_checks_lands_each_order_once(project):
    check = f"{rig.note('check')}; {rig.gate()}"
    process = f"run = 'echo x >> $ACTORS_ORDER'\nmerge = 'auto'\nchecks = ['{check}']"
    rig.configure(project, process, orders="ABC")
    engine = project.start("up")
    rig.until_ran(project, "check")
    rig.kill(engine)
    rig.let_through(project)

    project.actors("up", "--until-idle")

    assert [(project.root / id).read_text() for id in "ABC"] == ["x\n"] * 3
    assert len(project.lines("ran")) == 4
    assert all(rig.moves(project, id).count("Closing") == 1 for id in "ABC")


def test_cancelled_rework_stays_on_offer_and_rounds_run_out(project):
    work = step("echo 1 > a", f"{rig.note('rework')}; {rig.gate()}")
    first = offered(project, "max_rounds = 1", work)
    assert "to change" in project.actors("reject", "A", "-m", " ", code=2).stderr
    engine = project.start("up")
    project.actors("reject", "A", "-m", "More.")
    rig.until_ran(project, "rework")

    project.actors("cancel", "A")

    assert "max_rounds" in project.actors("reject", "A", "-m", "Again.").stdout
    rig.until_phase(project, "A", "parked")
    project.git("merge", "-q", first)
    rig.until_phase(project, "A", "closed")
    rig.stop(engine)


@pytest.mark.parametrize("theirs", [b"\0binary", None])
def test_a_conflict_that_markers_cannot_show_is_left_to_a_person(project, theirs):
    project.write("a", "old\n")
    offered(project, step("echo ours > a", "true"))
    project.write("a", theirs) if theirs else (project.root / "a").unlink()
    project.commit()

    project.actors("up", "--until-idle")

    assert project.statuses() == {"A": "parked"} and not project.lines("feedback")
    assert "actors/A conflicts in a" in rig.lease(project, "A")["note"]


def test_rework_waits_while_the_days_budget_is_spent(project):
    agent = Scripted(project.outside, [{"append": {"a": "x\n"}, "usd": 1}])
    work = 'steps.work = { agent = "scripted", prompt = "{order.feedback}" }'
    offered(project, work, agent.toml())
    rig.configure(project, work, agent.toml(), "[budget]\nday_usd = 1")
    project.actors("reject", "A", "-m", "More.")

    project.actors("up", "--until-idle")

    assert "Reactivated" not in rig.moves(project, "A")
    rig.configure(project, work, agent.toml(), "[budget]\nday_usd = 5")
    project.actors("up", "--until-idle")
    assert project.git("show", "actors/A:a") == "x\nx"


def test_a_parked_order_that_is_rejected_gives_way_to_a_lock_and_keeps_the_comment(project):
    edit = 'echo "$ACTORS_FENCE" > "db.$ACTORS_ORDER"'
    project.order("A", scope='["db.*"]')
    offered(project, step(edit, edit), orders=())
    project.actors("cancel", "A")
    project.order("B", scope='{patterns: ["db.*"], enforcement: mandatory}')
    project.commit()
    project.actors("up", "--until-idle")

    answer = project.actors("reject", "A", "-m", "First.")
    project.actors("up", "--until-idle")

    assert "A is parked. It gave way to B" in answer.stdout
    assert (rig.lease(project, "A")["phase"], rig.lease(project, "A")["round"]) == ("parked", 0)

    project.actors("merge", "B")
    project.actors("reject", "A", "-m", "Second.")
    project.actors("up", "--until-idle")

    assert {"> First.", "> Second."} <= set(project.lines("feedback"))
    assert rig.lease(project, "A")["phase"] == "review"


def test_rework_with_no_scope_waits_for_a_strict_lock(project):
    edit = 'echo "$ACTORS_FENCE" > "$ACTORS_ORDER.txt"'
    offered(project, step(edit, edit))
    project.order("B", scope='{patterns: ["B.txt"], strict: true}')
    project.commit()
    project.actors("up", "--until-idle")

    project.actors("reject", "A", "-m", "Again.")
    project.actors("up", "--until-idle")

    assert (rig.lease(project, "A")["phase"], rig.lease(project, "A")["round"]) == ("review", 0)
    for command in (["explain", "A"], ["ls"]):
        assert "B holds a strict lock" in project.actors(*command).stdout

    project.actors("merge", "B")
    project.actors("up", "--until-idle")

    assert "> Again." in project.lines("feedback")
    assert (rig.lease(project, "A")["phase"], rig.lease(project, "A")["round"]) == ("review", 1)


def test_a_lock_that_waits_for_the_order_it_shuts_out_says_how_to_break_the_circle(project):
    edit = 'echo "$ACTORS_FENCE" > "$ACTORS_ORDER.txt"'
    offered(project, step(f"{edit}; [ $ACTORS_ORDER = A ]", edit))
    lock = '{patterns: ["B.txt"], strict: true, enforcement: mandatory}'
    project.order("B", scope=lock)
    project.commit()
    project.actors("up", "--until-idle", code=1)
    project.order("B", scope=lock, depends_on="[A]")
    project.commit()
    project.actors("reject", "A", "-m", "Again.")

    assert "drop its depends_on, or close it" in project.actors("show", "A").stdout

    project.order("B", scope=lock, depends_on="[A]", status="cancelled")
    project.commit()
    project.actors("up", "--until-idle")

    assert "> Again." in project.lines("feedback")
