"""`actors retry --from STEP`."""

import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
STEPS = """
    steps.build = { run = 'echo build >> "$OUT/ran"; echo x >> built; echo 7', stdout = "n" }
    steps.docs = { run = 'echo docs >> "$OUT/ran"' }
    steps.test = { run = 'echo test >> "$OUT/ran"; test -e fixed', needs = "build" }
    [process.implementation.steps.ship]
    run = 'echo "ship $N" >> "$OUT/ran"'
    env = { N = { from = "state.n" } }
    needs = "test"
"""
CONFIG = "[process.implementation]\n" + STEPS


def parked(project, config=CONFIG):
    project.write("actors.toml", config)
    project.order("A")
    project.commit()
    project.actors("up", "--until-idle", code=1)
    (project.outside / "ran").unlink()
    return Path(project.json("show", "A")["run"]["workspace"])


def test_an_order_keeps_its_files_and_earlier_results(project):
    setup = """setup = 'echo setup >> "$OUT/ran"'"""
    worktree = parked(project, f"[process.implementation]\n{setup}\n{STEPS}")
    (worktree / "fixed").touch()

    project.actors("retry", "A", "--from", "test")
    project.actors("up", "--until-idle")

    assert project.lines("ran") == ["test", "ship 7"]
    assert project.git("diff", "--name-only", "main", "actors/A").split() == ["built", "fixed"]
    assert project.git("show", "actors/A:built") == "x"
    steps = {step["step"]: step["status"] for step in project.json("show", "A")["run"]["steps"]}
    assert (steps["build#1"], steps["test#1"]) == ("kept", "succeeded")
    assert project.json("replay", "A", "--verify")["verified"]
    assert not worktree.exists()


def test_the_step_itself_may_be_redefined_but_not_an_earlier_one(project):
    parked(project)
    project.write("actors.toml", CONFIG.replace("echo 7", "echo 8"))
    assert "build#1 was redefined" in project.actors("retry", "A", "--from", "test", code=3).stderr
    earlier = CONFIG.replace('"build" }', '["build", "new"] }\nsteps.new.run = "true"')
    project.write("actors.toml", earlier)
    assert (
        "The way to test was redefined"
        in project.actors("retry", "A", "--from", "test", code=3).stderr
    )
    assert "'test'" in project.actors("retry", "A", "--from", "tset", code=2).stderr
    assert project.statuses() == {"A": "parked"}

    project.write("actors.toml", CONFIG.replace("test -e fixed", "true"))
    project.actors("retry", "A", "--from", "test")
    project.actors("up", "--until-idle")
    assert project.lines("ran") == ["test", "ship 7"]


def test_a_plain_retry_afterwards_starts_afresh(project):
    parked(project)
    project.actors("retry", "A", "--from", "test")
    project.actors("up", "--until-idle", code=1)
    project.actors("retry", "A")
    project.actors("up", "--until-idle", code=1)
    assert sorted(project.lines("ran")) == ["build", "docs", "test", "test"]


def test_a_run_without_an_order_keeps_the_failure_that_led_to_the_step(folder):
    folder.write(
        "sub/loop.toml",
        """
        workspace = "none"
        start = "test"
        steps.test = { run = 'echo test >> "$OUT/ran"; cat fixed', next = { failed = "fix" } }
        [steps.fix]
        run = 'echo "fix $WHY" >> "$OUT/ran"; test -e "$OUT/may" && touch fixed'
        env = { WHY = { from = "failure.log_tail" } }
        next = "test"
        """,
    )
    first = folder.json("run", "sub/loop.toml", code=1)["run"]
    [_, fix] = folder.lines("ran")
    second = folder.json("retry", first, "--from", "fix", code=1)["run"]
    (folder.outside / "may").touch()

    assert folder.json("retry", second, "--from", "fix")["status"] == "succeeded"
    assert folder.lines("ran") == ["test", fix, fix, fix, "test"]
    assert "fixed" in fix


def test_only_failures_that_lead_to_the_step_are_kept(folder):
    folder.write(
        "actors.toml",
        """
        [process.p]
        steps.a = { run = 'echo a >> "$OUT/ran"; test -e fixed' }
        steps.b = { run = 'echo b >> "$OUT/ran"; false', tolerate = true }
        steps.c = { run = 'echo c >> "$OUT/ran"', needs = "b", trigger_rule = "all_done" }
        """,
    )
    run = folder.json("run", "p", code=1)["run"]
    folder.write("fixed", "")
    folder.actors("retry", run, "--from", "c")
    assert sorted(folder.lines("ran")) == ["a", "a", "b", "c", "c"]


def test_every_item_of_a_foreach_keeps_its_earlier_results(folder):
    config = """
        [process.one]
        state.item = {}
        steps.build = { run = 'echo build >> "$OUT/ran"' }
        steps.test = { run = 'echo test >> "$OUT/ran"; test -e fixed', needs = "build" }
        [process.p]
        state.items = { default = [1, 2, 3] }
        steps.each = { foreach = "items", as = "item", call = "one", parallel = 1 }
    """
    folder.write("actors.toml", config)
    run = folder.json("run", "p", code=1)["run"]
    (folder.outside / "ran").unlink()
    folder.write("fixed", "")

    folder.write("actors.toml", config.replace("[1, 2, 3]", "[4, 5, 6]"))
    assert "'items'" in folder.actors("retry", run, "--from", "test", code=3).stderr
    folder.write("actors.toml", config)
    folder.actors("retry", run, "--from", "test")
    assert folder.lines("ran") == ["test"] * 3


def test_a_workspace_passes_to_one_run_and_a_delivered_branch_stays(project):
    project.write(
        "actors.toml",
        """
        [process.p]
        workspace = "worktree"
        steps.a = { run = "echo a >> f" }
        steps.b = { run = 'test -e "$OUT/may"; test $? = 0 && echo b >> f', needs = "a" }
        """,
    )
    first = project.json("run", "p", code=1)["run"]
    (project.outside / "may").touch()
    second = project.json("retry", first, "--from", "b")
    assert second["run"] in project.actors("retry", first, "--from", "b", code=3).stderr

    third = project.json("retry", second["run"], "--from", "b")
    assert project.git("show", f"{second['branch']}:f").split() == ["a", "b"]
    assert third["branch"] == f"actors/{third['run']}"


SCRATCH = """[process.implementation]
workspace = "none"
steps.make.run = "touch it"
steps.use = { run = 'echo $(ls) >> "$OUT/ran"; test -e "$OUT/fixed"', needs = "make" }
"""


def test_results_are_not_kept_without_their_scratch_files(project):
    shutil.rmtree(parked(project, SCRATCH))
    (project.outside / "fixed").touch()
    for _ in range(2):
        project.actors("retry", "A", "--from", "use", code=None)
        project.actors("up", "--until-idle", code=None)
        assert "scratch folder are gone" in project.json("show", "A")["reason"]
    project.actors("retry", "A")
    project.actors("up", "--until-idle")
    assert project.lines("ran") == ["it"]


def test_a_scratch_folder_may_have_been_moved_to_another_disk(project):
    folder = parked(project, SCRATCH)
    shutil.copytree(folder.rename(project.outside / "old"), folder)
    (project.outside / "fixed").touch()
    project.actors("retry", "A", "--from", "use")
    project.actors("up", "--until-idle")
    assert project.lines("ran") == ["it"]
