"""The fixed set of seeds, the planted bugs, and the bugs that the simulator has found."""

import gc
import os
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
from msgspec.structs import replace

from conformance.simulation.__main__ import NEVER_BEGUN, command, report
from conformance.simulation.planted import BUGS, FIXED, PLANTED
from conformance.simulation.saved import MOST_TRIES, first_caught, saved
from conformance.simulation.scenario import (
    ACTS,
    FAULTS,
    OTHER_FAULTS,
    WRITE_FAULTS,
    generate,
)
from conformance.simulation.simulation import Simulation, play
from conformance.simulation.team import scenario as team

pytestmark = [pytest.mark.filterwarnings(f"ignore:{NEVER_BEGUN}"), pytest.mark.timeout(600)]

HERE = Path(__file__).parent
SEEDS = 100
SITUATIONS = (
    "OrderTakenOver dead", "OrderTakenOver expired", "OrderCancelling", "OrderSplit",
    "OrderReactivated", "OrderPushed", "OrderRemarked", "firing", "claim that gave way",
    "automatic merge", "merge by a person", "interrupted step", "step under a stale fence",
    "run taken from a live engine", "call across a partition", "write to a full disk",
    "reconciled as done", "reconciled as not-done", "resend absorbed by its key",
    "approval answered approve", "uncertain answered not-done", "wait for repeat",
    "wait for quota", "wait for budget", "wait for pool", "wait for retry", "at engine.jobs",
    "at engine.max_running", "at a pool's concurrency", "at a pool's rate", "at order_usd",
    "at rest: done", "at rest: parked", "at rest: blocked", "takeover by a peer", "copied journal",
    "forked journal", "takeover by another host", "lose", "restart_store",
)  # fmt: skip
TEAM_SEEDS = 30
TEAM_SITUATIONS = (
    "item handed", "item orphaned", "item adopted", "item requeued", "item withdrawn",
    "refused AcceptHandover", "refused AcceptOrphan", "refused Heartbeat", "replayed move",
    "work revised", "work completed", "work cancelled", "void grant", "granted send",
    "crash after a write", "takeover by another host", "at rest: done", "at rest: parked",
)  # fmt: skip


def test_the_fixed_seeds_break_no_invariant_and_meet_every_fault():
    """A change to the engine shifts every seed, so more are played while anything is unmet."""
    unmet = {*WRITE_FAULTS, *OTHER_FAULTS, *FAULTS, *ACTS, *SITUATIONS}
    for seed in range(MOST_TRIES):
        outcome = play(generate(seed))
        if outcome.violation:
            pytest.fail(report(outcome, command(seed)), pytrace=False)
        unmet -= set(+outcome.seen)
        if seed >= SEEDS - 1 and not unmet:
            break
    assert not unmet


@pytest.mark.slow
def test_the_fixed_seeds_of_teams_break_no_invariant_and_meet_every_fault():
    unmet = {*team.ACTS, *team.FAULTS, *TEAM_SITUATIONS}
    for seed in range(MOST_TRIES):
        outcome = play(team.generate(seed))
        if outcome.violation:
            pytest.fail(report(outcome, command(seed, team=True)), pytrace=False)
        unmet -= set(+outcome.seen)
        if seed >= TEAM_SEEDS - 1 and not unmet:
            break
    assert not unmet
    assert play(team.generate(seed)).digest() == outcome.digest()


@pytest.mark.slow
def test_a_seed_gives_the_same_log_in_any_process():
    seeds = list(enumerate(("machine", "machine", "peers", "fleet")))
    script = (
        "from conformance.simulation.__main__ import generate, play\n"
        f"print(*(play(generate(*it)).digest() for it in {seeds}))"
    )
    here = [play(generate(*it)).digest() for it in reversed(seeds)][::-1]
    assert len(set(here)) == 4
    for salt in ("1", "2"):
        options = {"env": os.environ | {"PYTHONHASHSEED": salt}, "cwd": HERE.parents[1]}
        there = subprocess.check_output([sys.executable, "-c", script], text=True, **options)
        assert there.split() == here


def test_nothing_of_a_crashed_process_runs_again():
    sim, ran = Simulation(replace(generate(0, "machine"), chances={}, events=[])), []

    async def doomed(project):
        try:
            sim.living()[0].crash()
            await project.coordination.swap("key", None, b"value")
        finally:
            ran.append(sim.over)

    sim.start("doomed", lambda project: doomed(project.backlog))
    assert sim.play().violation is None
    assert ran == [True]  # unwound once the verdict was in
    assert "key" not in sim.world.project.backlog.coordination.values


def test_a_played_seed_leaves_no_engine_in_memory():
    """A hunt plays thousands in one process."""
    played = weakref.WeakSet()
    for seed in range(10):
        sim = Simulation(generate(seed))
        sim.play()
        played.add(sim)
    del sim
    while gc.collect():  # what a finalizer lets go of waits for the next one
        pass
    assert not played


def test_rework_that_gives_way_keeps_its_round_its_remarks_and_its_last_run():
    sim = Simulation(saved("rework-beside-a-strict-lock"))
    outcome = sim.play()
    assert any(b'"gave_way":"It' in record.data for record in outcome.log)
    lease = sim.witness.lease("T-1")
    assert (lease.round, [it.text for it in lease.remarks]) == (0, ["Not so."])
    assert lease.run in sim.witness.runs


def as_case(name):
    return pytest.param(name, marks=[pytest.mark.slow] * bool(saved(name).seats))


@pytest.mark.slow
@pytest.mark.parametrize("name", [as_case(name) for name in PLANTED | FIXED])
def test_a_bug_is_caught_where_the_sound_engine_passes(name):
    scenario = first_caught(name)
    assert scenario, f"The invariant {BUGS[name].caught_by!r} did not catch {name}."
    outcome = play(scenario)
    assert outcome.violation is None, report(outcome, f"pytest {HERE} -k {name}")


def test_the_page_of_guarantees_lists_every_bug_with_its_invariant():
    rows = (HERE.parents[1] / "docs" / "guarantees.md").read_text().splitlines()
    for name, bug in BUGS.items():
        assert any(f"`{name}`" in row and row.endswith(f"| {bug.caught_by} |") for row in rows), (
            name
        )
