"""Leases under strain: slow renewals, sleeping holders, rival verdicts and rewritten history."""

import fcntl
import json
import time

import pytest

from actors.substrate.disk.locks import lock_file
from tests.engine.rig import (
    chain,
    configure,
    ends,
    gate,
    is_done,
    kill,
    lease,
    let_through,
    logged,
    moves,
    note,
    rewrite_start,
    steps_alive,
    stop,
    store_lease,
    stored_lease,
    suspended,
    until_phase,
    until_ran,
)
from tests.support import wait_for

pytestmark = pytest.mark.slow


def jam(project, order):
    """Hold the lock that a swap of this lease needs, until the file is closed."""
    turn = lock_file(project.root / ".git/actors/ref-turns", f"refs/actors/orders/{order}").open()
    fcntl.flock(turn, fcntl.LOCK_EX)
    return turn


@pytest.mark.parametrize(("ttl", "seconds"), [(3, 4), pytest.param(5, 20, marks=pytest.mark.slow)])
def test_f4_a_lease_is_held_through_work_waiting_and_a_failed_renewal(project, ttl, seconds):
    burn = 'until [ -e "$OUT/go" ]; do :; done'
    step = f"{note('$ACTORS_ATTEMPT')}; {burn}; [ $ACTORS_ATTEMPT = 2 ]"
    retry = f"retry = {{ attempts = 2, backoff = '{seconds}s' }}"
    configure(project, f"steps.a = {{ run = '{step}', {retry} }}", lease_ttl=f"{ttl}s")
    holder = project.start("up", "--until-idle")
    until_ran(project, "1")
    began = time.monotonic()
    rival = project.start("up", "--until-idle")

    turn = lock_file(project.root / ".git/actors/ref-turns", "refs/actors/orders/A")
    turn.rename(turn.with_suffix(".aside"))
    turn.symlink_to(turn)  # which can't be opened
    wait_for(lambda: "lease not renewed" in holder.output.read_text())
    turn.with_suffix(".aside").replace(turn)

    wait_for(lambda: time.monotonic() > began + seconds)
    let_through(project)
    assert "Too many levels of symbolic links" in ends(holder)
    ends(rival)
    assert project.lines("ran") == ["1", "2"]
    assert moves(project, "A") == ["Claimed", "Closing", "Closed"]


def test_a_lease_that_cannot_be_renewed_stops_only_its_own_run_until_it_can(project):
    step = f'echo $$ > "$OUT/$ACTORS_ORDER"; {note("$ACTORS_ORDER")}; {gate()}'
    configure(project, 'workspace = "none"', chain(a=step), orders="AB", lease_ttl="1s")
    engine = project.start("up", "--until-idle")
    until_ran(project, "A", "B")
    with jam(project, "A"):
        renewals = set()

        def is_stopped():
            renewals.add(lease(project, "B")["expires_ms"])
            return int(project.lines("A")[0]) not in steps_alive(project)

        wait_for(is_stopped)
        assert len(renewals) > 2
    until_ran(project, "A", "A", "B")
    let_through(project)
    ends(engine)
    assert is_done(project, "A") and is_done(project, "B")


def test_f5_a_holder_that_wakes_after_a_takeover_stops_its_children(project):
    first = f"{note('a $ACTORS_FENCE')}; [ $ACTORS_FENCE = 2 ] || sleep 600"
    last = f"{note('b $ACTORS_FENCE')}; echo $ACTORS_FENCE >> result"
    steps = chain(before="echo before > result", a=first, b=last)
    configure(project, 'merge = "auto"', steps, lease_ttl="1s")
    sleeper = project.start("up")
    until_ran(project, "a 1")
    with suspended(project, sleeper):
        project.actors("up", "--until-idle")
        assert steps_alive(project)
    wait_for(lambda: not steps_alive(project))
    stop(sleeper)
    assert project.lines("ran") == ["a 1", "a 2", "b 2"]
    assert (project.root / "result").read_text() == "before\n2\n"
    assert [move["cause"] for move in logged(project, "OrderTakenOver")] == ["expired"]
    assert moves(project, "A").count("Closing") == 1


def test_s1_a_stale_holders_success_does_not_undo_its_successors_failure(project):
    step = f"{note('$ACTORS_FENCE')}; [ $ACTORS_FENCE = 1 ] && {gate()}"
    configure(project, 'workspace = "none"', chain(a=step), lease_ttl="1s")
    sleeper = project.start("up", "--until-idle")
    until_ran(project, "1")
    with suspended(project, sleeper):
        let_through(project)
        wait_for(lambda: not steps_alive(project))
        project.actors("up", "--until-idle", code=1)
    sleeper.wait(60)
    assert moves(project, "A") == ["Claimed", "TakenOver", "Parked"]
    assert [ended["status"] for ended in logged(project, "RunEnded")] == ["failed"]
    assert not is_done(project, "A")


def test_s1_a_cancel_that_comes_first_beats_a_success(project):
    configure(project, 'workspace = "none"', chain(a=f"{note('a')}; {gate()}"))
    engine = project.start("up", "--until-idle")
    until_ran(project, "a")
    with suspended(project, engine):
        let_through(project)
        wait_for(lambda: not steps_alive(project))
        cancel = project.start("cancel", "A")
        until_phase(project, "A", "cancelling")
        wait_for(lambda: "Cancelling" in moves(project, "A"))
    ends(cancel)
    ends(engine)
    assert moves(project, "A") == ["Claimed", "Cancelling", "Parked"]
    assert not is_done(project, "A")


@pytest.mark.parametrize("step", ["true", "touch new"], ids=["closure", "merge"])
def test_s1_a_cancel_that_comes_second_is_refused(project, step):
    configure(project, 'merge = "auto"', chain(a=step))
    lock = project.write(".git/index.lock", "")
    engine = project.start("up", "--until-idle")
    wait_for(lambda: "Deferred" in moves(project, "A"))
    project.actors("cancel", "A", code=3)
    lock.unlink()
    ends(engine)
    assert is_done(project, "A")


@pytest.mark.parametrize(("step", "phase"), [("true", "parked"), ("touch new", "review")])
def test_s1_no_verdict_is_committed_for_a_changed_definition(project, step, phase):
    configure(project, 'merge = "auto"', chain(a=f"{note('a')}; {gate()}; {step}"))
    engine = project.start("up", "--until-idle")
    until_ran(project, "a")
    project.order("A", "Something else.")
    edit = project.commit()
    let_through(project)
    ends(engine)
    assert project.git("rev-parse", "main") == edit
    assert lease(project, "A")["phase"] == phase
    assert project.lines("ran") == ["a"]


FENCED = ('workspace = "none"', chain(a=note("$ACTORS_FENCE")))


def test_s4_a_reopened_order_runs_again_under_a_higher_fence(project):
    configure(project, *FENCED)
    engine = project.start("up")
    until_phase(project, "A", "closed")
    project.order("A")
    project.commit("Reopen")
    until_ran(project, "1", "2")
    until_phase(project, "A", "closed")
    stop(engine)
    assert is_done(project, "A") and lease(project, "A")["generation"] == 2


@pytest.mark.parametrize("deleted", [False, True], ids=["lease kept", "lease deleted"])
def test_s4_a_lost_closure_is_reported_and_runs_only_on_retry(project, deleted):
    configure(project, *FENCED)
    project.actors("up", "--until-idle")
    project.git("reset", "--hard", "HEAD~")
    if deleted:
        project.git("update-ref", "-d", "refs/actors/orders/A")
    assert "is not on the branch" in project.actors("up", "--until-idle").stdout
    assert project.lines("ran") == ["1"]

    project.actors("retry", "A")
    project.actors("up", "--until-idle")
    assert project.lines("ran") == ["1", "2"]


def interrupted_run(project):
    configure(project, chain(a=note("a"), b=f"{note('b')}; {gate()}"), orders=())
    host = project.start("run", "implementation")
    until_ran(project, "a", "b")
    return host, logged(project, "RunStarted")[0]["run"]


def test_s6_one_of_two_resumes_adopts_the_run_and_up_never_does(project):
    host, run = interrupted_run(project)
    assert "still running" in project.actors("run", "--resume", run, code=3).stderr
    kill(host)
    project.actors("up", "--until-idle")
    assert not logged(project, "RunAdopted")

    rivals = [project.start("run", "--resume", run) for _ in range(2)]
    wait_for(lambda: any(rival.poll() is not None for rival in rivals))
    let_through(project)
    assert sorted(rival.wait(60) for rival in rivals) == [0, 3]
    assert project.lines("ran") == ["a", "b", "b"]
    assert len(logged(project, "RunAdopted")) == 1


def test_s11_a_run_of_a_newer_release_is_not_resumed(project):
    host, run = interrupted_run(project)
    kill(host)
    rewrite_start(project, run, semantics=99)
    assert "newer actors (semantics 99" in project.actors("run", "--resume", run, code=3).stderr
    assert project.lines("ran") == ["a", "b"]


def test_an_event_of_a_newer_release_is_named_without_a_traceback(project):
    host, run = interrupted_run(project)
    kill(host)
    rewrite_start(project, run, type="RunDreamed")
    said = project.actors("show", run, code=1).stderr
    assert "'RunDreamed'" in said and "If a newer actors wrote it, upgrade." in said


def test_s11_a_lease_of_a_newer_release_is_not_taken_over(project):
    configure(project, chain(a=f"{note('$ACTORS_ORDER')}; {gate()}"), orders="AB", jobs=1)
    engine = project.start("up")
    until_ran(project, "A")
    kill(engine)
    newer = stored_lease(project, "A") | {"semantics": 99, "lease": {"of": "another shape"}}
    store_lease(project, "A", json.dumps(newer))
    let_through(project)
    assert "newer actors (semantics 99" in project.actors("up", "--until-idle").stdout
    assert "newer actors" in project.actors("cancel", "A", code=3).stderr
    assert project.lines("ran") == ["A", "B"]
    assert stored_lease(project, "A") == newer
