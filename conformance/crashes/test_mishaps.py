"""What else befalls a project: the engine loses nothing, and `doctor` says what to do."""

import asyncio
import os
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from actors.engine import open_engine
from actors.root import open_project
from actors.substrate.git.reviews import LocalReviews
from actors.substrate.sqlite import tables
from conformance.crashes import full_disk
from tests.engine.rig import (
    chain,
    configure,
    database,
    ends,
    gate,
    is_done,
    kill,
    let_through,
    note,
    until_phase,
    until_ran,
)
from tests.support import wait_for

pytestmark = pytest.mark.slow
STEPS = chain(a=f"{note('a')}; echo a >> file", b=f"{note('b')}; {gate()}; echo b >> file")


def begin(project):
    """An engine that has finished one step of an order, and is in the middle of the other."""
    configure(project, 'merge = "auto"', STEPS)
    engine = project.start("up", "--until-idle")
    until_ran(project, "a", "b")
    return engine


def interrupt(project):
    kill(begin(project))
    let_through(project)


def diagnosis(project, code=0):
    """By the code of each problem. How much room this machine has is not the test's business."""
    problems = project.json("doctor", code=code)["problems"]
    return {
        it["code"]: f"{it['where']}: {it['message']}" for it in problems if it["code"] != "disk"
    }


def leftovers(project):
    refs = project.git("for-each-ref", "refs/heads/actors", "refs/actors/snapshots").splitlines()
    return [
        *refs,
        *project.root.glob(".git/worktrees/*/*"),
        *project.root.glob(".git/actors/worktrees/*"),
    ]


def require_finished_once(project):
    assert is_done(project, "A") and project.lines("ran").count("a") == 1
    assert (project.root / "file").read_text() == "a\nb\n"
    assert not leftovers(project) and diagnosis(project) == {}


def worktree(home):
    return next(home.glob("**/worktrees/*/A@*[0-9]"))


@pytest.mark.parametrize(("seed", "size"), [(1, 4), (2, 16)])
@pytest.mark.timeout(600)
def test_a_disk_that_keeps_filling_up_loses_nothing(tmp_path, seed, size):
    if not shutil.which("unshare"):
        pytest.skip("there is no `unshare` here to make a mount namespace with")
    tried = subprocess.run([*full_disk.UNSHARE, *full_disk.MOUNT, tmp_path], capture_output=True)
    if tried.returncode:
        pytest.skip(f"this user may not mount a tmpfs in a namespace: {tried.stderr.decode()}")
    command = [*full_disk.COMMAND, tmp_path, str(seed), str(size)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def alter_rows(path):
    """SQLite can't notice this, and the rows can still be decoded."""
    with closing(sqlite3.connect(path)) as db, db:
        change = "CAST(replace(CAST(value AS TEXT), 'implementation', 'imprementation') AS BLOB)"
        db.execute(f"UPDATE entries SET value = {change}")


def overwrite_pages(path):
    """All but the schema and the positions, so a reader gets under way before it meets them."""
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with path.open("r+b") as file:
        file.seek(8192)
        file.write(b"\xff" * (path.stat().st_size - 8192))


@pytest.mark.parametrize(
    "damage", [alter_rows, pytest.param(overwrite_pages, marks=pytest.mark.slow)]
)
def test_a_corrupt_read_model_is_found_and_rebuilt(project, damage):
    interrupt(project)
    path, runs = project.root / ".git/actors" / tables.FILE, project.json("runs")
    damage(path)
    assert project.json("runs") == runs
    damage(path)
    assert "rebuilt from the log" in diagnosis(project)["read_model"]
    project.actors("up", "--until-idle")
    require_finished_once(project)


def test_a_damaged_log_is_found_and_a_new_one_gets_none_of_its_read_models(project):
    interrupt(project)
    [old] = project.json("runs")
    with database(project) as db, db:
        db.execute("UPDATE records SET time_ms = 1 WHERE type = 'AttemptEnded'")
    said = diagnosis(project, code=1)["log"]
    assert f"of run/{old['run']}" in said and "move log.db* aside" in said
    overwrite_pages(project.root / ".git/actors/log.db")
    assert "It is damaged" in diagnosis(project, code=1)["log"]

    for file in project.root.glob(".git/actors/log.db*"):
        file.unlink()
    project.actors("up", "--until-idle")
    assert [run["status"] for run in project.json("runs")] == ["succeeded"]
    assert (project.root / "file").read_text() == "a\nb\n" and diagnosis(project) == {}


def stale(project, name):
    lock = project.write(f".git/{name}", "")
    os.utime(lock, (time.time() - 60,) * 2)
    return lock


@pytest.mark.parametrize("name", ["index.lock", "HEAD.lock", "refs/heads/main.lock"])
def test_a_stale_lock_of_the_users_is_named_and_waited_for(project, name):
    interrupt(project)
    lock = stale(project, name)
    engine = project.start("up", "--until-idle")
    wait_for(lambda: f"{lock} exists" in engine.output.read_text())
    said = diagnosis(project)["lock"]
    assert said.startswith(str(lock)) and "remove this file" in said
    lock.unlink()
    ends(engine)
    require_finished_once(project)


def test_the_locks_that_a_killed_git_of_the_engines_leaves_hold_nothing_back(project):
    interrupt(project)
    [snapshot] = project.git("for-each-ref", "--format=%(refname)", "refs/actors/snapshots").split()
    for name in (snapshot, f"{snapshot}0", "refs/actors/orders/A", "refs/heads/actors/A"):
        stale(project, f"{name}.lock")
    for name in ("packed-refs.lock", "packed-refs.new"):
        stale(project, name)
    assert "lock" in diagnosis(project)
    project.actors("up", "--until-idle")
    require_finished_once(project)
    assert not list(project.root.glob(".git/refs/**/*.lock"))


def test_a_dead_lock_on_the_lease_of_a_closed_order_is_not_left_for_git_gc(project):
    configure(project, 'run = "true"')
    project.actors("up", "--until-idle")
    lock = stale(project, "refs/actors/orders/A.lock")
    project.actors("up", "--until-idle")
    assert not lock.exists()


def test_git_gc_takes_nothing_that_a_run_needs(project):
    engine = begin(project)
    project.git("gc", "--quiet", "--prune=now")
    kill(engine)
    project.git("gc", "--quiet", "--prune=now")
    assert diagnosis(project) == {}
    let_through(project)
    engine = project.start("up", "--until-idle")
    while engine.poll() is None:
        project.git("gc", "--quiet", check=False)
    ends(engine)
    require_finished_once(project)
    project.git("fsck", "--strict")


def test_a_worktree_deleted_while_no_engine_runs_is_restored(project, home):
    interrupt(project)
    shutil.rmtree(folder := worktree(home))
    assert diagnosis(project)["worktree"].startswith(f"{folder}: This worktree was deleted")
    project.actors("up", "--until-idle")
    require_finished_once(project)


def test_a_worktree_deleted_under_a_step_parks_the_order_and_keeps_what_was_finished(project, home):
    engine = begin(project)
    shutil.rmtree(worktree(home))
    let_through(project)
    assert "is gone. Run `actors retry`" in ends(engine, code=1)
    assert "`actors retry`" in diagnosis(project)["worktree"]
    project.actors("retry", "A")
    [saved] = project.git("for-each-ref", "--format=%(refname)", "refs/actors/saved").split()
    assert project.git("show", f"{saved}:file") == "a"
    assert not leftovers(project) and diagnosis(project) == {}


async def test_an_engine_that_slept_while_delivering_leaves_no_branch(project, monkeypatch):
    configure(project, 'merge = "auto"', chain(a="touch new"), lease_ttl="2s")
    offer, offered = LocalReviews.offer, asyncio.Event()

    async def late(*arguments):
        successor = project.start("up")
        until_phase(project, "A", "closed")  # this blocks the whole engine, as SIGSTOP would
        kill(successor)
        await offer(*arguments)
        offered.set()

    monkeypatch.setattr(LocalReviews, "offer", late)
    async with open_project(project.root) as opened, open_engine(opened) as engine:
        orders = await engine.dispatch()
        await offered.wait()
        await orders.until_idle()
    assert is_done(project, "A") and not leftovers(project)
