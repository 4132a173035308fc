"""A role step: how it is written, how its run waits, and how its item ends."""

import json

import anyio
import pytest

from actors.engine import open_engine
from actors.operations.acting import answering, steering
from actors.reducers.errors import ActorsError, InvalidError
from actors.reducers.runs.events import (
    AttemptEnded,
    AttemptStarted,
    ReceiptTaken,
    RunActivated,
    RunAdopted,
    RunWaiting,
    WaitStarted,
)
from actors.reducers.runs.job import Finished
from actors.reducers.runs.machine import new_run
from actors.reducers.team.runs.terms import implied_by
from actors.root import pinned
from actors.root.examining import check
from tests.team.steps.rig import DELIVERY, open_shop

slow = pytest.mark.slow
PROCESS = "[team]\n[process.implementation]\n"
REVIEW = 'role = "security-reviewer"\nduty = "review"\n'
MEMO = """
[team]
[process.memo.steps]
write = { role = "builder", task = "Write.", writes = "text", by = "author" }
read = { role = "security-reviewer", duty = "review", needs = "write", task = "Read {state.text}" }
"""


def defined(folder, toml, process="implementation"):
    folder.write("actors.toml", toml)
    return pinned(str(folder.root), process)


async def until(condition):
    with anyio.fail_after(60):
        while not (found := await condition()):
            await anyio.sleep(0.02)
    return found


@pytest.mark.parametrize(
    ("toml", "expected"),
    [
        ('[process.implementation]\nrole = "builder"', r"Add a \[team\] table"),
        (PROCESS + 'role = "biulder"', "Did you mean 'builder'"),
        (PROCESS + 'role = "security-reviewer"', "can't be asked to build. Set 'duty'"),
        (PROCESS + REVIEW + 'outcomes = ["fine"]', "an outcome of the duty 'review'"),
        (PROCESS + 'role = "builder"\nretry = 2', "a role step does not use"),
        (PROCESS + 'role = "builder"\neffect = "reconcilable"', "means nothing on such a step"),
        (PROCESS + 'role = "builder"\nreply = "x"\nby = "x"', "Give each its own"),
        (PROCESS + 'role = "builder"\ntask = "{state.nope}"', "'nope'"),
        (PROCESS + 'run = "true"\nundoes = "deployed"', "needs an 'effect' and a 'release'"),
        (PROCESS + 'use = "sdlc.delivery"\nchecks = []', "a check that can fail"),
        (DELIVERY.replace("package =", "# package ="), "nothing to deploy"),
        (PROCESS + 'use = "sdlc.delivery"\nchecks = "x"\nroles.review = []', "one or more roles"),
    ],
)
def test_a_mistake_is_named(folder, toml, expected):
    with pytest.raises(InvalidError, match=expected):
        defined(folder, toml)


def test_toml_json_and_python_give_the_same_step(folder):
    def node(name):
        return pinned(str(folder.root), name).process.document.graphs["main"].nodes[0]

    defined(folder, PROCESS + "[process.implementation.steps.read]\n" + REVIEW)
    impl = {"kind": "role", "role": "security-reviewer", "duty": "review"}
    nodes = [{"id": "read", "type": "step", "impl": impl, "outcomes": ["pass"]}]
    document = {"format": 1, "graphs": {"main": {"kind": "dag", "nodes": nodes}}}
    folder.write("as.json", json.dumps(document))
    folder.write(
        "kit.py",
        """
        from actors.flow import Dag, role
        flow = Dag(role("read", "security-reviewer", duty="review"))
        """,
    )
    assert node("implementation") == node("as.json") == node("kit.py")


def test_a_process_implies_all_the_terms_that_it_could_meet(folder):
    toml = DELIVERY.replace("checks = [", 'checks = [{ run = "test", junit = "r.xml" }, ')
    terms = implied_by(defined(folder, toml).process)
    assert terms.reviews == ("architecture-reviewer", "adversarial-reviewer", "security-reviewer")
    assert (terms.certify, terms.ceiling) == ("evidence-certifier", "deployed")
    assert terms.receipts == ("tests", "built", "deployed", "effective", "observed")
    assert implied_by(defined(folder, PROCESS + 'run = "true"').process) is None


def test_check_warns_of_terms_that_no_step_could_meet(folder):
    terms = '[team.kinds.memo]\nreviews = ["security-reviewer", "adversarial-reviewer"]\n'
    folder.write("actors.toml", MEMO + terms)
    [problem] = check(str(folder.root), None)
    assert problem.warning and "no step gives a review by adversarial-reviewer" in problem.message


def test_it_holds_no_slot_and_its_candidate_is_brought_in_despite_a_crash(folder):
    run = new_run("R-1", defined(folder, MEMO, "memo"), "E-1", "worktree", base="base")
    assert run.apply(RunActivated(), 0) == [
        WaitStarted("write#1", "role", name="builder"),
        RunWaiting("role", "builder", open_ended=True),
    ]
    receipt = ReceiptTaken("write#1", "bo", Finished(writes={"text": "Hi"}), "candidate")
    assert run.apply(receipt, 1) == [] and run.wants_slot
    assert run.apply(receipt, 1) is None
    assert run.apply(RunActivated(), 2) == [AttemptStarted("write#1", 1)]

    run.apply(RunAdopted("E-2"), 3)
    assert run.needs_reset
    assert run.apply(RunActivated(), 4) == [AttemptStarted("write#1", 1)]
    run.apply(AttemptEnded("write#1", 1, receipt.result, "snapshot"), 5)
    assert run.queued == {"read#1": "snapshot"}


def test_without_a_worktree_the_subject_is_what_was_built(folder):
    def subject(text):
        run = new_run("R-1", defined(folder, MEMO, "memo"), "E-1", "none")
        run.apply(RunActivated(), 0)
        run.apply(ReceiptTaken("write#1", "bo", Finished(writes={"text": text})), 1)
        run.apply(RunActivated(), 2)
        return run.queued["read#1"]

    assert subject("Hi") == subject("Hi") != subject("Ho")


@slow
async def test_nothing_but_a_receipt_ends_the_wait(project):
    async with open_shop(project, PROCESS + 'role = "builder"') as shop:
        await shop.up()
        [step] = await shop.waiting()
        with pytest.raises(ActorsError, match="No step of this run waits for a signal"):
            await steering.signal(shop.project, "T-1", "builder")
        with pytest.raises(ActorsError):
            await answering.approve(shop.project, "T-1", step=step)
        assert "waits for the role builder" in project.actors("show", "T-1").stdout
        assert await shop.waiting() == [step]

        await steering.cancel(shop.project, "T-1")
        assert await shop.waiting() == []


@slow
async def test_a_run_with_no_order_hears_of_each_receipt_as_it_comes(project, store):
    async with open_shop(project, MEMO, store) as shop, open_engine(shop.project) as engine:
        run = await engine.standalone.start("memo", {})
        await until(shop.waiting)
        await shop.finish("bo", writes={"text": "my memo"})
        await until(shop.waiting)
        assert (await shop.finish("sec", "pass")).packet.task == "Read my memo"
        assert (await run.result()).state == {"text": "my memo", "author": "bo"}
        assert (await shop.kernel.work(run.id)).status == "completed"


@slow
async def test_a_verdict_that_is_not_routed_fails_the_step(project):
    async with open_shop(project, PROCESS + REVIEW) as shop:
        await shop.up()
        await shop.work("sec", "changes", summary="It leaks.")
        assert "sec gave the outcome changes. It leaks." in (await shop.lease()).note


@slow
async def test_a_timeout_withdraws_the_item(project):
    async with open_shop(project, PROCESS + 'role = "builder"\ntimeout = "50ms"') as shop:
        await shop.up()
        assert "no seat finished it within 50ms" in (await shop.lease()).note
        assert await shop.waiting() == []


@slow
async def test_a_receipt_that_came_in_time_counts_though_no_engine_saw_it_until_later(project):
    async with open_shop(project, PROCESS + 'role = "builder"\ntimeout = "1h"') as shop:
        async with open_engine(shop.project) as engine:
            await engine.dispatch()
            await until(shop.waiting)
        await shop.finish("bo", files={"app.txt": "hello\n"})
        shop.skip(hours=2)
        await shop.up()
        assert (await shop.lease()).phase == "review"


@slow
async def test_an_engine_orphans_custody_that_has_run_out(project):
    async with open_shop(project, PROCESS + 'role = "builder"') as shop:
        await shop.up()
        item = await shop.claim("bo")

        async def is_orphaned():
            return (await shop.kernel.item(item.id)).status == "orphaned"

        shop.skip(hours=1)
        async with open_engine(shop.project):
            await until(is_orphaned)
        assert list((await shop.run()).queued) == [item.packet.step]


@slow
async def test_an_engine_is_rung_for_a_claim_and_sets_a_timer_for_its_lease(project, monkeypatch):
    monkeypatch.setattr("actors.team.runs.bridge._LOOK_S", 3600)
    toml = PROCESS.replace("[team]", '[team]\nlease = "1s"') + 'role = "builder"'
    async with open_shop(project, toml) as shop, open_engine(shop.project) as engine:
        await (await engine.dispatch()).until_idle()
        item = await shop.claim("bo")

        async def is_orphaned():
            return (await shop.kernel.item(item.id)).status == "orphaned"

        await until(is_orphaned)


@slow
async def test_a_review_whose_subject_changes_under_it_fails(project):
    steps = """
        steps.early = { role = "security-reviewer", duty = "review" }
        steps.build = { role = "builder" }
        steps.late = { role = "architecture-reviewer", duty = "review", needs = "build" }
    """
    async with open_shop(project, PROCESS + steps) as shop:
        await shop.up()
        await shop.work("bo", files={"app.txt": "hello\n"})
        assert await shop.waiting() == ["late#1"]
        await shop.work("ari", "pass")
        assert "early#1: Its subject changed" in (await shop.lease()).note


@slow
async def test_a_mistake_in_the_configuration_fails_no_waiting_step(project):
    async with open_shop(project, MEMO) as shop, open_engine(shop.project) as engine:
        run = await engine.standalone.start("memo", {})
        await until(shop.waiting)
        project.write("actors.toml", "[team")
        shop.kernel = shop.project.gate.kernel  # a seat that comes through the engine
        await shop.finish("bo", writes={"text": "my memo"})
        assert await until(shop.waiting) == ["read#1"]
        project.write("actors.toml", MEMO)
        await shop.finish("sec", "pass")
        assert (await run.result()).status == "succeeded"
