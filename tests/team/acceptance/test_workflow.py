"""The delivery process on a real Temporal server, with workers in processes of their own."""

import asyncio
import shutil
import signal
import subprocess
import sys
from collections import Counter
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import anyio
import pytest
from msgspec import json, structs
from temporalio.client import Client, WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

import actors
from actors.engine import open_engine
from actors.operations.acting import steering
from actors.reducers import offers
from actors.reducers.errors import ActorsError, RefusedError
from actors.reducers.team import moves
from actors.reducers.team.model import Receipt
from actors.substrate.temporal.workflow import SIGNAL, Steps
from tests.support import ACTORS
from tests.team.acceptance.delivering import (
    CHECK,
    DEPLOY,
    RECONCILED,
    question,
    recorded,
    shown,
    varied,
    wanted,
)
from tests.team.steps.rig import DELIVERY, open_shop
from tests.temporal import dying
from tests.temporal.fleet import all_history, eventually, worker, workflows
from tests.temporal.server import settings, shared_server

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

HELLO = {"app.txt": "hello\n"}


@asynccontextmanager
async def on_temporal(project, toml, store):
    more = 'engine.grace = "200ms"'
    async with open_shop(project, settings(shared_server(), more) + toml, store) as shop:
        yield shop


async def until(condition):
    return await asyncio.to_thread(eventually, condition)


async def workflow_of(shop):
    """Other tests on the same server have an order of the same name."""
    server, run = shared_server(), (await shop.lease()).run.encode()
    return await until(
        lambda: next(
            (it for it in workflows(server, "/T-1/1") if run in all_history(server, it)), ""
        )
    )


def transition(event):
    detail = event["effect"]["state"] if "effect" in event else event.get("reconciles")
    return event["type"], event.get("step") or event.get("key"), detail


class Mortal:
    """A log that cuts its engine off for good, just after each transition of a run that is new."""

    def __init__(self, log):
        self._log, self.passed, self.life = log, set(), None

    def __getattr__(self, name):
        return getattr(self._log, name)

    async def append(self, records):
        if self.life.cancel_called:
            await anyio.sleep_forever()
        await self._log.append(records)
        if records and records[0].stream.startswith("run/"):
            events = [json.decode(it.data) for it in records]
            moved = set(map(transition, events))
            if not moved <= self.passed:
                self.passed |= moved
                self.life.cancel()
                await anyio.sleep_forever()


async def test_kill_after_every_workflow_transition(project, store):
    """A worker is killed at each point of an attempt, then the engine after each event."""
    async with on_temporal(project, DELIVERY + RECONCILED, store) as shop:
        await shop.up()
        await shop.finish("bo", files=HELLO)
        engine = asyncio.create_task(shop.up())
        for point in dying.POINTS:
            command = [sys.executable, dying.__file__, point, "validate#1"]
            project.started.append(it := subprocess.Popen(command, cwd=project.root))
            assert await asyncio.to_thread(it.wait, 200) == -signal.SIGKILL
        worker(project)
        await engine

        log = Mortal(shop.project.log)

        async def up():
            while not log.life or log.life.cancel_called:
                with anyio.CancelScope() as log.life:
                    async with open_engine(replace(shop.project, log=log)) as engine:
                        await (await engine.dispatch()).until_idle()
            log.life = None

        shop.up = up
        await shop.review()
        await shop.work("cert", "certified")
        await shop.work("dee")
        await shop.approve()
        await shop.work("dee", "good")
        await shop.work("ops", "confirmed")

        states = {detail for type, _, detail in log.passed if type == "EffectRecorded"}
        assert states == {"prepared", "attempting", "uncertain", "not-done", "completed"}
        await steering.merge(shop.project, "T-1")
        work = await shop.kernel.work("T-1")
        assert (work.status, work.generation, project.lines("did")) == ("completed", 1, ["deploy"])


async def test_retry_after_remote_success_lost_response(project, store):
    toml = varied((DEPLOY, f"{DEPLOY}; sleep 600")) + RECONCILED
    async with on_temporal(project, toml, store) as shop:
        first = worker(project)
        await shop.until_granted()
        granting = asyncio.create_task(shop.approve())
        await until(lambda: project.lines("did"))
        first.kill()
        worker(project)
        await granting

        effect = (await shown(shop)).effects["deploy#1"]
        assert (effect.state, effect.note) == ("completed", "reconciled")
        assert (await shop.waiting(), project.lines("did")) == (["observe#1"], ["deploy"])


async def test_replay_after_worker_upgrade(project, store, tmp_path):
    """The later release has a further field in what its workers record."""
    shutil.copytree(Path(actors.__file__).parent, tmp_path / "later/actors")
    module = tmp_path / "later/actors/reducers/offers.py"
    added = (
        "class _Later(Event, frozen=True, kw_only=True, omit_defaults=False):\n    later: int = 7"
    )
    old = "class StepReturned(Event"
    module.write_text(module.read_text().replace(old, f"{added}\nclass StepReturned(_Later"))

    async with on_temporal(project, DELIVERY, store) as shop:
        first = worker(project)
        await shop.until_granted()
        first.terminate()
        await asyncio.to_thread(first.wait, 120)
        worker(project, PYTHONPATH=str(tmp_path / "later"))
        await shop.approve()

        assert (await shop.waiting(), project.lines("did")) == (["observe#1"], ["deploy"])
        returned = await recorded(shop, "StepReturned")
        assert b'"later"' not in returned[0].data and b'"later"' in returned[-1].data
        id = await workflow_of(shop)

    client = await Client.connect(shared_server().address)
    earlier = (Path(dying.__file__).parent / "history.json").read_text()
    # Without debug_mode, a pause of two seconds would count as a deadlock.
    runner = UnsandboxedWorkflowRunner()
    replayer = Replayer(workflows=[Steps], workflow_runner=runner, debug_mode=True)
    await replayer.replay_workflow(await client.get_workflow_handle(id).fetch_history())
    await replayer.replay_workflow(WorkflowHistory.from_json("earlier", earlier))


async def test_duplicate_same_event_is_idempotent_changed_payload_conflicts(project, store):
    toml = varied((CHECK, '"echo check >> %(outside)s/did"'))
    async with on_temporal(project, toml, store) as shop:
        running = worker(project)
        await shop.up()
        await shop.work("bo", files=HELLO)
        item = await shop.claim("sec")
        passed = moves.Submit(item=item.id, fence=item.fence, receipt=Receipt("pass"))
        for replayed in (False, True):
            assert (await shop.do(passed, "sec", key="k")).replayed == replayed
            await shop.up()
        with pytest.raises(RefusedError, match="used for another request"):
            await shop.do(structs.replace(passed, receipt=Receipt("block")), "sec", key="k")
        taken = Counter(json.decode(it.data)["step"] for it in await recorded(shop, "ReceiptTaken"))
        assert taken == {"build#1": 1, "security-reviewer#1": 1}

        (record,) = await recorded(shop, "StepOffered")
        offer = offers.decode(record.data)
        same = structs.asdict(offers.reference(record, offer))
        client, id = await Client.connect(shared_server().address), await workflow_of(shop)
        start = {"id": id, "task_queue": id.partition("/")[0], "start_signal": SIGNAL}
        for it, said in ((same | {"digest": "0" * 64}, "matches no offer"), (same, "stale")):
            await client.start_workflow(Steps.run, [], start_signal_args=[it], **start)
            await until(lambda said=said: said in running.output.read_text())
        assert project.lines("did") == ["check"]


async def test_one_child_failure_does_not_corrupt_siblings(project, store):
    """One order's check is killed on the worker, and one of another's reviewers vanishes."""
    project.order("T-2", "Greet too.\n", priority="low")
    toml = varied((CHECK, """'test "$ACTORS_ORDER" = T-1 || kill -9 $$'"""))
    async with on_temporal(project, toml, store) as shop:
        worker(project)
        await shop.up()
        for _ in range(2):
            await shop.finish("bo", files=HELLO)
        await shop.up()
        lost = await shop.claim("sec")
        for seat in ("ari", "adi"):
            await shop.finish(seat, "pass")
        await shop.do(moves.Replace(seat="sec"))
        await shop.up()
        assert await wanted(shop) == ["build", "review"]

        again = await shop.do(moves.AcceptOrphan(item=lost.id, fence=lost.fence), "sec")
        await shop.submit("sec", again.item, "pass")
        await shop.up()
        assert await wanted(shop) == ["build", "certify"]
        work = await shop.kernel.work("T-1")
        assert [it.seat for it in work.evidence if it.kind == "review"] == ["ari", "adi", "sec"]


async def test_no_activity_infers_an_effect_grant(project, store):
    """All has passed, an effect role has taken it on, and a step of the run asks for the grant."""
    asking = (
        f'(cd "$ACTORS_ROOT"; {ACTORS} approve T-1 2>> %(outside)s/asked); cat %(outside)s/live'
    )
    async with on_temporal(project, varied(("cat %(outside)s/live", asking)), store) as shop:
        worker(project)
        await shop.until_granted()
        with pytest.raises(ActorsError):
            await steering.signal(shop.project, "T-1", "deploy")
        await shop.up()

        assert "A step can't approve" in project.lines("asked")[0]
        assert (await question(shop)).reason == "approval"
        assert not await recorded(shop, "EffectRecorded") and project.lines("did") == []
