"""Grants and effects, in the delivery process."""

import pytest

from actors.operations.acting import answering, steering
from actors.reducers.errors import RefusedError
from actors.reducers.team import moves
from tests.team.acceptance.delivering import DEPLOY, question, receipts, shown, varied
from tests.team.steps.rig import DELIVERY, open_shop

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]


async def test_same_exact_effect_replays_once_changed_effect_conflicts(project, store):
    """The deployment acts, and then fails as if its reply had been lost."""
    async with open_shop(project, varied((DEPLOY, f"{DEPLOY}; exit 9")), store) as shop:
        await shop.until_granted()
        for _ in range(2):
            await answering.approve(shop.project, "T-1", key="once")
            await shop.up()
        assert (await question(shop)).reason == "uncertain"
        key = (await shown(shop)).effects["deploy#1"].intent.key

        await answering.reject(shop.project, "T-1")
        await shop.up()
        await steering.retry(shop.project, "T-1")
        await shop.up()
        await shop.work("bo", files={"app.txt": "hello again\n"})
        await shop.review()
        await shop.work("cert", "certified")
        await shop.work("dee")

        assert "it would now send something else" in (await question(shop)).question
        with pytest.raises(RefusedError, match="nothing to approve"):
            await shop.approve()
        assert [it.intent.key for it in (await shown(shop)).effects.values()] == [key]
        assert (project.lines("did"), project.lines("live")) == (["deploy"], ["hello"])


async def test_artifact_config_mismatch_blocks_deployment(project, store):
    """The target's configuration is part of its prior state."""
    (config := project.outside / "config").write_text("replicas = 2\n")
    toml = varied(("cat %(outside)s/live", "cat %(outside)s/live %(outside)s/config"))
    async with open_shop(project, toml, store) as shop:
        await shop.until_granted()
        config.write_text("replicas = 0\n")
        await shop.approve()
        assert (await question(shop)).prior == "old\nreplicas = 0"

        await shop.do(moves.Replace(seat="dee"))
        await shop.approve()
        request = await question(shop)
        assert "its executor changed" in request.question
        assert request.executor.startswith(f"{shop.seats['dee']} as deployment-engineer")

        ((artifact,),) = (it.subjects for it in (await shown(shop)).stages)
        stored = project.root / shop.project.store / "artifacts" / artifact.digest
        stored.unlink()
        stored.write_text("HELLO\n")
        await shop.approve()
        assert (await shop.lease()).phase == "parked" and project.lines("did") == []


async def test_package_deployment_and_effectiveness_never_infer_one_another(project, store):
    async with open_shop(project, DELIVERY, store) as shop:
        await shop.until_granted()
        assert await receipts(shop) == ["built"]

        (project.outside / "down").touch()
        await shop.approve()
        assert await receipts(shop) == ["built", "deployed"]
        with pytest.raises(RefusedError, match="'effective'"):
            await shop.do(moves.Complete("T-1"))

        await shop.approve()  # the rollback
        assert await receipts(shop) == ["built"]
        (project.outside / "down").unlink()
        await shop.work("dee", "reapply")
        await shop.approve()
        assert await receipts(shop) == ["built", "deployed", "effective"]
        assert project.lines("did") == ["deploy", "rollback", "deploy"]
