"""`sdlc.delivery`, on real git and a real store, with scripted seats."""

import pytest

from actors.operations.acting import steering
from actors.reducers.evidence.findings import Finding
from actors.reducers.team.rules.joins import reached
from actors.root import open_project
from tests.postgres.server import namespace_of, shared_server
from tests.support import Project
from tests.team.steps.rig import DELIVERY, Shop, open_shop

pytestmark = pytest.mark.slow
on_sqlite = pytest.mark.parametrize("store", [""], ids=["sqlite"])


@pytest.fixture
async def shop(project, store):
    async with open_shop(project, DELIVERY, store) as shop:
        yield shop


async def test_a_change_goes_from_its_order_to_its_closure(shop, project):
    await shop.up()
    first = await shop.work("bo", files={"app.txt": "goodbye\n"})
    assert first.packet.acceptance == ("It says hello.",)
    second = await shop.work("bo", files={"app.txt": "hello\n"}, summary="It greets now.")
    assert "It does not greet." in second.packet.task
    assert len(await shop.waiting()) == 3

    await shop.review(sec="changes")
    third = await shop.work("bo", files={"app.txt": "hello, safely\n"})
    assert "The security-reviewer: So says sec." in third.packet.task
    await shop.review()
    await shop.work("cert", "certified")
    await shop.work("dee")
    assert project.lines("did") == []

    await shop.approve()
    assert project.lines("live") == ["hello, safely"]
    await shop.work("dee", "good")
    await shop.work("ops", "confirmed")
    assert (await shop.lease()).phase == "review"
    assert (await shop.kernel.work("T-1")).status == "open"

    await steering.merge(shop.project, "T-1")
    work = await shop.kernel.work("T-1")
    assert (work.status, (await shop.lease()).phase) == ("completed", "closed")
    assert work.admission.receipts == ("built", "deployed", "effective", "observed")
    assert round((work.recheck_ms - shop.clock.now_ms()) / 86_400_000) == 30
    assert [it.outcome for it in work.evidence if it.seat == "sec"] == ["changes", "pass"]
    assert project.git("show", "main:app.txt") == "hello, safely"
    assert project.lines("did") == ["deploy"]


async def test_a_bad_grade_is_rolled_back_and_reapplied_each_under_its_own_grant(shop, project):
    await shop.until_granted()
    await shop.approve()
    await shop.work("dee", "good")
    await shop.work("ops", "disputed", summary="It is slow.")
    second = await shop.work("dee", "bad", findings=(Finding("It is slow."),))
    assert "It is slow." in second.packet.task
    await shop.work("ops", "confirmed")
    assert project.lines("did") == ["deploy"]

    await shop.approve()
    assert project.lines("live") == ["old"]
    work = await shop.kernel.work("T-1")
    assert [it for it in ("built", "deployed", "effective") if reached(work, it)] == ["built"]
    assert [it.stage for it in (await shop.run()).evidence.releases.receipts] == ["built"]

    await shop.work("dee", "reapply")
    assert project.lines("did") == ["deploy", "rollback"]
    await shop.approve()
    await shop.work("dee", "unknown")
    await shop.work("ops", "confirmed")
    await shop.work("dee", "neutral")
    await shop.work("ops", "confirmed")
    assert (await shop.lease()).phase == "review"
    assert project.lines("did") == ["deploy", "rollback", "deploy"]


@on_sqlite
async def test_a_failed_probe_is_rolled_back_and_may_be_abandoned(shop, project):
    await shop.until_granted()
    (project.outside / "down").touch()
    await shop.approve()
    await shop.approve()
    await shop.work("dee", "abandon")
    lease = await shop.lease()
    assert (lease.phase, lease.change, project.lines("live")) == ("parked", None, ["old"])


@on_sqlite
async def test_a_correction_ends_the_findings_of_the_first_build(shop):
    await shop.up()
    await shop.work("bo", files={"app.txt": "hello\n"}, findings=(Finding("It is untested."),))
    await shop.review(sec="changes")
    await shop.work("bo", files={"app.txt": "hello, tested\n"})
    await shop.review()
    await shop.work("cert", "certified")
    assert await shop.waiting() == ["accept#1"]


@on_sqlite
async def test_one_reviewer_can_block_it(shop):
    await shop.up()
    await shop.work("bo", files={"app.txt": "hello\n"})
    await shop.review(ari="changes", adi="block")
    assert "a-reviewer-blocks-it" in (await shop.lease()).note
    assert await shop.waiting() == []


async def test_a_package_that_git_does_not_ignore_stops_the_deployment(project):
    toml = DELIVERY.replace("-p out", "-p dist").replace("out/app", "dist/app")
    async with open_shop(project, toml) as shop:
        await shop.until_granted()
        lease = await shop.lease()
    assert "T-1 may not be shipped" in lease.note
    assert "These changed after its last review: dist/app." in lease.note
    assert project.lines("did") == []


@pytest.mark.timeout(300)
async def test_two_hosts_take_turns_with_one_order(project):
    store = f'[store]\nurl = "{shared_server().url}"\nnamespace = "{namespace_of(project.root)}"\n'
    origin, far = project.root.parent / "origin.git", Project(project.root.parent / "far")
    project.git("clone", "-q", "--bare", ".", str(origin))
    project.git("remote", "add", "origin", str(origin))
    project.git("push", "-q", "-u", "origin", "main")
    async with open_shop(project, 'coordination.remote = "origin"' + DELIVERY, store) as near:
        project.git("push", "-q")
        project.git("clone", "-q", str(origin), str(far.root))
        far.write("actors.local.toml", store)
        async with open_project(far.root) as opened:
            other = Shop(far, opened)
            other.seats = near.seats
            await near.up()
            await other.work("bo", files={"app.txt": "hello\n"})
            await near.review()
            await other.work("cert", "certified")
            await near.work("dee")
            await other.approve()
            await near.work("dee", "good")
            await other.work("ops", "confirmed")
            await steering.merge(near.project, "T-1")
            assert (await other.kernel.work("T-1")).status == "completed"
    assert project.git("-C", str(origin), "show", "main:app.txt") == "hello"
    assert project.lines("did") == ["deploy"]
