"""A busy user, a locked or full store, and orders that are damaged."""

import json
import resource
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pygit2
import pytest

from actors.engine import open_engine
from actors.reducers.errors import ActorsError
from actors.root import open_project
from actors.substrate.git.trees import new_commit
from tests.engine.rig import (
    chain,
    configure,
    database,
    ends,
    gate,
    is_done,
    kill,
    lease,
    let_through,
    logged,
    moves,
    note,
    stop,
    store_lease,
    until_phase,
    until_ran,
)
from tests.support import Project, wait_for

NAMED = note("$ACTORS_ORDER")


def worktree_of(home, order):
    return next(home.glob(f"**/worktrees/*/{order}@*[0-9]"), None)


@pytest.mark.slow
def test_f22_retry_saves_edits_new_files_and_commits_before_removing_them(project, home):
    work = "touch committed; git add .; git commit -qm Own; echo edit >> README.md; touch new"
    configure(project, chain(a=f"{work}; exit 1"))
    project.actors("up", "--until-idle", code=1)
    (worktree_of(home, "A") / "by hand").touch()
    project.actors("retry", "A")
    assert not worktree_of(home, "A")
    [saved] = project.git("for-each-ref", "--format=%(refname)", "refs/actors/saved").split()
    changed = project.git("diff", "--name-only", "main", saved).splitlines()
    assert changed == ["README.md", "by hand", "committed", "new"]
    assert "Own" in project.git("log", "--format=%s", saved)


@pytest.mark.slow
def test_f22_a_worktree_whose_work_cannot_be_saved_stays_and_says_why(project, home):
    configure(project, chain(a="echo work > new; exit 1"))
    project.actors("up", "--until-idle", code=1)
    project.git("update-ref", "refs/actors/saved", "main")
    said = project.actors("retry", "A").stderr
    assert "workspace kept" in said and "refs/actors/saved" in said
    assert (worktree_of(home, "A") / "new").read_text() == "work\n"


def commit_a_line(project, number):
    project.write("mine.txt", f"{number}\n")
    command = ["git", "commit", "-qm", f"Mine {number}", "mine.txt"]
    return subprocess.run(command, cwd=project.root, capture_output=True, text=True)


@pytest.mark.slow
def test_f24_polling_never_fails_a_commit(project):
    project.write("mine.txt", "")
    configure(project, chain(a="touch new"))
    engine = project.start("up")
    until_phase(project, "A", "review")
    assert [done.stderr for n in range(200) if (done := commit_a_line(project, n)).returncode] == []
    assert "warning" not in stop(engine)


@pytest.mark.slow
def test_f24_verdicts_and_commits_never_undo_each_other(project):
    project.write("mine.txt", "")
    orders = [f"T-{number}" for number in range(8)]
    configure(project, 'merge = "auto"', chain(a="touch $ACTORS_ORDER"), orders=orders)
    engine, landed, number = project.start("up", "--until-idle"), [], 0
    pause_s, theirs = 0.03, ""
    while engine.poll() is None:
        done = commit_a_line(project, number := number + 1)
        assert done.returncode == 0 or ".lock': File exists" in done.stderr
        landed += [number] * (done.returncode == 0)
        # The engine gives way to the user, so it needs a gap as long as one write. How long that
        # is depends on the load, so the gaps widen until it gets in, and then narrow again.
        before, theirs = theirs, project.git("rev-list", "-1", "main", "--", "work", *orders)
        time.sleep(pause_s := pause_s * 1.25 if theirs == before else max(pause_s / 2, 0.03))
    ends(engine)
    history = project.git("log", "--no-merges", "--format=%s", "--name-only", "--grep=^Mine")
    assert sorted(history.split()) == sorted(
        w for n in landed for w in ("Mine", str(n), "mine.txt")
    )
    assert all(is_done(project, id) and (project.root / id).exists() for id in orders)
    assert project.git("status", "--porcelain") in ("", "M mine.txt")


@pytest.mark.slow
def test_f24_a_verdict_waits_for_a_lock_that_is_not_ours(project):
    configure(project, chain(a=NAMED))
    lock = project.write(".git/index.lock", "theirs")
    engine = project.start("up")
    wait_for(lambda: "index.lock exists" in engine.output.read_text())
    kill(engine)
    engine = project.start("up")
    wait_for(lambda: "Watching" in engine.output.read_text())
    assert lock.read_text() == "theirs" and not is_done(project, "A")
    lock.unlink()
    until_phase(project, "A", "closed")
    assert project.lines("ran") == ["A"] and is_done(project, "A")


@pytest.mark.slow
def test_f28_writers_wait_for_a_locked_log(project):
    orders = [f"T-{number}" for number in range(16)]
    steps = chain(a=f"{NAMED}; {gate()}", b=note("b"))
    configure(project, 'workspace = "none"', steps, orders=orders, jobs=16, lease_ttl="2s")
    engine = project.start("up", "--until-idle")
    until_ran(project, *orders)
    with database(project) as db:
        db.execute("BEGIN IMMEDIATE")
        let_through(project)
        time.sleep(5)
        assert "b" not in project.lines("ran")
    assert "warning" not in ends(engine)
    assert sorted(project.lines("ran")) == sorted(orders + ["b"] * 16)
    assert [ended["status"] for ended in logged(project, "RunEnded")] == ["succeeded"] * 16
    assert all(moves(project, id) == ["Claimed", "Closing", "Closed"] for id in orders)


@contextmanager
def filled(folder):
    with suppress(OSError), (folder / "filler").open("wb", buffering=0) as file:
        while True:
            file.write(bytes(1 << 16))
    yield
    (folder / "filler").unlink()


@contextmanager
def size_limit(engine):
    """Room for what it prints, but not for a page of the log."""
    resource.prlimit(engine.pid, resource.RLIMIT_FSIZE, (8000, resource.RLIM_INFINITY))
    yield
    resource.prlimit(engine.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)


@pytest.fixture(params=["tmpfs", "size limit"])
def cramped(request, project):
    """A project, and the way to leave its engine without space."""
    if request.param == "size limit":
        if not hasattr(resource, "prlimit"):
            pytest.skip("there is no prlimit here")
        yield project, size_limit
        return
    disk = project.root.with_name("disk")
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user may not mount a tmpfs")
    small = Project(Path(disk, "project"))
    small.outside = project.outside
    try:
        project.git("clone", "-q", ".", str(small.root))
        yield small, lambda engine: filled(disk)
    finally:
        small.stop()
        subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("workspace", ["worktree", "none"])
def test_f29_a_full_disk_starts_nothing_and_loses_nothing(cramped, workspace):
    project, full = cramped
    steps = chain(a=f"{note('a')}; echo a >> file; {gate()}", b=f"{note('b')}; echo b >> file")
    policy = 'workspace = "none"' if workspace == "none" else 'merge = "auto"'
    configure(project, policy, steps, worktrees=str(project.root.with_name("worktrees")))
    engine = project.start("up", "--until-idle")
    until_ran(project, "a")
    with full(engine):
        let_through(project)
        wait_for(lambda: "waiting to write" in engine.output.read_text())
        assert project.lines("ran") == ["a"]
    ends(engine)
    assert project.lines("ran") == ["a", "b"]
    assert is_done(project, "A") and project.git("status", "--porcelain") == ""
    assert workspace == "none" or (project.root / "file").read_text() == "a\nb\n"


@pytest.mark.slow
def test_f29_a_full_disk_delays_a_verdict_and_cuts_no_order_short(cramped):
    project, full = cramped
    before = project.order("A", "A long goal.\n" * 2000).read_text()
    configure(project, 'workspace = "none"', chain(a=NAMED), orders=())
    lock = project.write(".git/index.lock", "")
    engine = project.start("up", "--until-idle")
    wait_for(lambda: "Deferred" in moves(project, "A"))
    with full(engine):
        lock.unlink()
        wait_for(lambda: "waiting to write" in engine.output.read_text())
        assert (project.root / "work/A.md").read_text() == before
    ends(engine)
    assert (project.root / "work/A.md").read_text() == before.replace("ready", "done")
    assert project.lines("ran") == ["A"] and project.git("status", "--porcelain") == ""


@pytest.mark.slow
def test_f29_a_worktree_is_made_once_there_is_room_for_it(cramped):
    project, full = cramped
    project.write("large", "text\n" * 20_000)
    worktrees = project.root.with_name("worktrees")
    configure(project, chain(a=NAMED), orders=(), worktrees=str(worktrees))
    # The checkout stops at this file, so the disk fills after the run has been recorded.
    project.write(".git/info/attributes", "actors.toml filter=slow\n")
    project.git("config", "filter.slow.smudge", f"{note('checkout')}; {gate()}; cat")
    project.order("A")
    project.commit()
    engine = project.start("up", "--until-idle")
    until_ran(project, "checkout")
    with full(engine):
        let_through(project)
        wait_for(lambda: "waiting to write" in engine.output.read_text())
    ends(engine)
    assert project.lines("ran").count("A") == 1 and is_done(project, "A")


@pytest.mark.parametrize("cramped", ["tmpfs"], indirect=True)
def test_f29_a_commit_that_was_not_written_is_never_taken_for_one(cramped):
    project, full = cramped
    git = pygit2.Repository(str(project.root))
    head = git.head.peel(pygit2.Commit)
    with full(None), pytest.raises(OSError, match="disk may be full"):
        new_commit(git, head.author, "More", head.tree_id, [head.id])


def interrupt_a(project):
    configure(project, chain(a=f"{NAMED}; {gate()}"), orders="AB", jobs=1)
    engine = project.start("up")
    until_ran(project, "A")
    kill(engine)
    let_through(project)


DAMAGE = {
    "not json": lambda project: store_lease(project, "A", "{"),
    "no lease": lambda project: store_lease(
        project, "A", json.dumps({"order": "A", "semantics": 1})
    ),
    "a commit": lambda project: project.git("update-ref", "refs/actors/orders/A", "main"),
}


@pytest.mark.slow
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_lease_holds_back_only_its_order_until_it_is_deleted(project, damage):
    interrupt_a(project)
    DAMAGE[damage](project)
    said = project.actors("up", "--until-idle").stdout
    assert project.lines("ran") == ["A", "B"] and is_done(project, "B")

    assert "`git update-ref -d refs/actors/orders/A`" in said
    project.git("update-ref", "-d", "refs/actors/orders/A")
    project.actors("up", "--until-idle")
    assert moves(project, "A") == ["Claimed", "TakenOver", "Closing", "Closed"]
    assert lease(project, "A")["fence"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("type", ["RunStarted", "AttemptStarted"])
def test_a_damaged_run_parks_only_its_order(project, type):
    interrupt_a(project)
    with database(project) as db, db:
        db.execute("UPDATE records SET data = x'ff00' WHERE type = ?", [type])
    for tables in project.root.glob(".git/actors/tables*"):
        tables.unlink()
    assert "Its run can't go on" in project.actors("up", "--until-idle", code=1).stdout
    assert project.lines("ran") == ["A", "B"] and is_done(project, "B")
    said = project.actors("show", "A", code=1).stderr
    assert "was altered" in said and "`actors replay R-" in said
    project.actors("logs", "A")


@pytest.mark.slow
def test_a_worktree_that_cannot_be_made_parks_only_its_order(project, home):
    configure(project, chain(a=NAMED), jobs=1)
    project.actors("up", "--until-idle")
    (next(home.glob("**/worktrees/*")) / "B@1").touch()
    project.order("B")
    project.order("C")
    project.commit()
    assert "B@1" in project.actors("up", "--until-idle", code=1).stdout
    assert project.lines("ran") == ["A", "C"]


def test_a_checkout_that_fails_on_a_file_named_lock_is_not_waited_for(project):
    project.write("yarn.lock", "text")
    project.write(".gitattributes", "yarn.lock filter=broken")
    configure(project, chain(a=NAMED))
    for key, value in {"smudge": "false", "clean": "cat", "required": "true"}.items():
        project.git("config", f"filter.broken.{key}", value)
    assert "yarn.lock" in project.actors("up", "--until-idle", code=1).stdout


@pytest.mark.slow
def test_a_run_that_waits_for_its_workspace_can_be_cancelled(project, home):
    configure(project, 'workspace = "none"', chain(a=NAMED), jobs=1)
    engine = project.start("up")
    until_phase(project, "A", "closed")
    (next(home.glob("**/worktrees/*")) / "B@1").touch()
    project.order("B")
    project.commit()
    wait_for(lambda: "B@1" in engine.output.read_text())
    project.actors("cancel", "B")
    assert lease(project, "B")["phase"] == "parked"


@pytest.mark.slow
def test_a_branch_that_is_away_for_a_while_parks_nothing(project):
    configure(project, 'workspace = "none"', chain(a=f"{NAMED}; {gate()}"), orders="ABC", jobs=1)
    engine = project.start("up")
    until_ran(project, "A")
    project.git("branch", "-m", "main", "away")
    let_through(project)
    wait_for(lambda: engine.output.read_text().count("waiting to write") == 2)
    project.git("branch", "-m", "away", "main")
    for order in "ABC":
        until_phase(project, order, "closed")
    assert not logged(project, "OrderParked")


@pytest.mark.slow
@pytest.mark.parametrize("port", ["commit", "close"])
async def test_a_verdict_that_keeps_failing_parks_only_its_order(project, monkeypatch, port):
    configure(project, chain(a="true"), orders="ABCD")
    async with open_project(project.root) as ports, open_engine(ports) as engine:
        owner = ports.workspaces if port == "commit" else ports.backlog.source
        real = getattr(owner, port)

        async def poisoned(subject, *args, **options):
            if "'A'" in repr(subject):
                raise ActorsError("Poison.")
            return await real(subject, *args, **options)

        monkeypatch.setattr(owner, port, poisoned)
        await (await engine.dispatch()).until_idle()
    assert lease(project, "A")["note"] == "Poison."
    assert [id for id in "ABCD" if is_done(project, id)] == ["B", "C", "D"]
