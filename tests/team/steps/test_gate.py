"""The kernel, and not the graph, says whether an order is complete, by whichever way it ends."""

import sys
from dataclasses import replace

import pytest

from actors.engine import open_engine
from actors.operations.acting import answering, steering
from actors.reducers.errors import ActorsError
from actors.reducers.evidence.findings import Finding
from actors.reducers.team import moves
from tests.team.steps.rig import open_shop

TERMS = """
[team.kinds.implementation]
reviews = ["security-reviewer"]

[process.implementation]
"""
BUILD = 'steps.build = { role = "builder" }\n'
REVIEW = 'steps.review = { role = "security-reviewer", duty = "review", needs = "build" }\n'
REVIEWED = TERMS + BUILD + REVIEW
slow = pytest.mark.slow


async def reviewed(shop):
    await shop.up()
    await shop.work("bo", files={"app.txt": "hello\n"})
    await shop.work("sec", "pass")


async def parked_for(shop):
    lease = await shop.lease()
    assert lease.phase == "parked" and (await shop.kernel.work("T-1")).status == "open"
    assert shop.folder.git("ls-tree", "--name-only", "main", "app.txt") == ""
    return lease.note


def add_to_branch(project):
    project.git("checkout", "-q", "actors/T-1")
    project.write("extra.txt", "unseen\n")
    project.commit()
    project.git("checkout", "-q", "main")


@pytest.mark.slow
async def test_a_graph_without_the_admitted_review_offers_nothing(project, store):
    async with open_shop(project, TERMS + 'merge = "auto"\n' + BUILD, store) as shop:
        await shop.up()
        await shop.work("bo", files={"app.txt": "hello\n"})
        assert "lacks a review by security-reviewer" in await parked_for(shop)
        assert project.git("branch", "--list", "actors/*") == ""
        for already in (False, True):
            with pytest.raises(ActorsError, match="has no work in review"):
                await steering.merge(shop.project, "T-1", already)


@slow
async def test_a_run_that_changes_nothing_is_not_complete_either(project):
    async with open_shop(project, TERMS + 'run = "true"\n') as shop:
        await shop.up()
        assert "lacks a review" in await parked_for(shop)


@slow
async def test_reviewed_work_merges_itself_after_its_checks(project):
    toml = REVIEWED + 'merge = "auto"\nchecks = "test -e app.txt"\n'
    async with open_shop(project, toml) as shop:
        await shop.up()
        await shop.work("bo", files={"app.txt": "hello\n"})
        project.write("other.txt", "The target has moved.\n")
        project.commit()
        await shop.work("sec", "pass")
        assert (await shop.lease()).phase == "closed"
        assert (await shop.kernel.work("T-1")).status == "completed"


@slow
async def test_a_pass_with_an_unresolved_finding_does_not_count(project):
    async with open_shop(project, REVIEWED) as shop:
        await shop.up()
        await shop.work("bo", files={"app.txt": "hello\n"})
        await shop.work("sec", "pass", findings=(Finding("It leaks."),))
        assert "with 1 unresolved" in await parked_for(shop)


@slow
async def test_terms_outlast_a_change_of_the_configuration_and_retry_from(project):
    after = 'steps.polish = { run = "echo more >> app.txt", needs = "review" }\n'
    async with open_shop(project, REVIEWED + after) as shop:
        await reviewed(shop)
        assert "changed after its last review: app.txt" in await parked_for(shop)

        harmless = after.replace("echo more >> app.txt", "true")
        project.write("actors.toml", f"[team]\n[process.implementation]\n{BUILD}{REVIEW}{harmless}")
        project.commit()
        await steering.retry(shop.project, "T-1", "polish")
        await shop.up()
        assert "lacks a review" in await parked_for(shop)

        await steering.retry(shop.project, "T-1", "review")
        await shop.up()
        await shop.work("sec", "pass")
        assert (await shop.lease()).phase == "review"


@slow
async def test_a_kept_review_counts_for_the_same_files(project):
    last = 'steps.last = { run = "test -e %(outside)s/go", needs = "review" }\n'
    async with open_shop(project, REVIEWED + last) as shop:
        await reviewed(shop)
        (project.outside / "go").touch()
        await steering.retry(shop.project, "T-1", "last")
        await shop.up()
        assert (await shop.lease()).phase == "review"


@slow
async def test_rework_needs_a_review_of_its_own(project):
    async with open_shop(project, REVIEWED) as shop:
        await reviewed(shop)
        offered = (await shop.lease()).change.head
        project.write("actors.toml", TERMS + BUILD)
        project.commit()
        await answering.reject(shop.project, "T-1", message="Louder.")
        await shop.up()
        await shop.work("bo", files={"app.txt": "HELLO\n"})
        assert "lacks a review" in await parked_for(shop)
        assert project.git("rev-parse", "actors/T-1") == offered


@slow
async def test_merge_refuses_commits_that_were_added_to_the_branch(project):
    async with open_shop(project, REVIEWED) as shop:
        await reviewed(shop)
        offered = (await shop.lease()).change.head
        add_to_branch(project)
        with pytest.raises(ActorsError, match=r"after its last review: extra\.txt"):
            await steering.merge(shop.project, "T-1")
        project.git("branch", "-f", "actors/T-1", offered)
        await steering.merge(shop.project, "T-1")
        assert (await shop.lease()).phase == "closed"


@slow
async def test_a_merge_needs_no_snapshot_though_the_run_edited_its_own_order(project):
    build = 'steps.build.run = "echo hello > app.txt; echo Done. >> work/T-1.md"\n'
    async with open_shop(project, TERMS + build + REVIEW) as shop:
        await shop.up()
        snapshot = (await shop.work("sec", "pass")).packet.base
    for ref in project.git("for-each-ref", "--format=%(refname)", "--contains", snapshot).split():
        project.git("update-ref", "-d", ref)
    project.git("gc", "-q", "--prune=now")
    assert project.git("cat-file", "-t", snapshot, check=False) == ""
    assert "T-1 is done" in project.actors("merge", "T-1").stdout


@slow
async def test_a_hold_stops_an_automatic_merge_until_it_is_lifted(project):
    async with open_shop(project, REVIEWED + 'merge = "auto"\n') as shop:
        await shop.up()
        await shop.work("bo", files={"app.txt": "hello\n"})
        await shop.finish("sec", "pass")
        hold = (await shop.do(moves.PlaceHold("work", "T-1", "Legal is looking."))).hold
        await shop.up()
        lease = await shop.lease()
        assert lease.phase == "review" and "Legal is looking" in lease.note
        with pytest.raises(ActorsError, match="Legal is looking"):
            await steering.merge(shop.project, "T-1")
        await shop.do(moves.LiftHold(hold.id))
        await shop.up()
        assert (await shop.lease()).phase == "closed"


@slow
async def test_a_merge_by_hand_does_not_close_a_held_order(project):
    async with open_shop(project, REVIEWED) as shop:
        await reviewed(shop)
        hold = (await shop.do(moves.PlaceHold("work", "T-1", "Legal is looking."))).hold
        project.git("merge", "-q", "actors/T-1")
        await shop.up()
        assert (await shop.lease()).phase == "parked"
        with pytest.raises(ActorsError, match="Legal is looking"):
            await steering.merge(shop.project, "T-1", already=True)
        await shop.do(moves.LiftHold(hold.id))
        await shop.up()
        assert (await shop.lease()).phase == "closed"


@slow
@pytest.mark.parametrize("effect", ["reconcilable", "human-gated"])
async def test_an_effect_above_the_ceiling_is_neither_asked_for_nor_sent(project, effect):
    send = f'run = "echo sent >> %(outside)s/did"\neffect = "{effect}"\n'
    async with open_shop(project, TERMS + send) as shop:
        await shop.up()
        assert "the effect ceiling 'none', and this needs 'any'" in await parked_for(shop)
        assert project.lines("did") == []


@slow
@pytest.mark.parametrize("litter", ["", "touch litter; "])
async def test_a_test_receipt_counts_only_for_the_files_that_were_tested(project, litter):
    report = "<testsuite><testcase name='t'/></testsuite>"
    project.write("test.py", f"open('r.xml', 'w').write({report!r})")
    toml = f"""
        [team.kinds.implementation]
        receipts = ["tests"]
        [process.implementation]
        {BUILD}
        [process.implementation.steps.test]
        needs = "build"
        run = "{litter}'{sys.executable}' test.py"
        junit = "r.xml"
    """
    async with open_shop(project, toml) as shop:
        await shop.up()
        await shop.work("bo", files={"app.txt": "hello\n"})
        if litter:
            assert "Files changed while test#1 ran" in await parked_for(shop)
        else:
            assert (await shop.lease()).phase == "review"


@slow
async def test_a_child_is_admitted_once_its_parent_is_covered(project):
    project.order("P-1", "## Acceptance\n\n- It says hello.\n- It says goodbye.\n")
    async with open_shop(project, REVIEWED, parent="P-1") as shop:
        await shop.up()
        assert "It says goodbye." in (await shop.lease()).note
        assert await shop.kernel.work("T-1") is None

        project.order("T-2", "## Acceptance\n\n- It says goodbye.\n", parent="P-1")
        project.commit()
        await steering.retry(shop.project, "T-1")
        await shop.up()
        assert await shop.waiting() == ["build#1", "build#1"]


@slow
async def test_an_order_that_is_removed_leaves_the_team(project):
    async with open_shop(project, REVIEWED) as shop:
        await shop.up()
        project.git("rm", "-q", "work/T-1.md")
        project.commit()
        await shop.up()
        assert await shop.waiting() == []
        assert (await shop.kernel.work("T-1")).status == "cancelled"


@slow
async def test_offered_work_is_neither_merged_nor_reworked_without_its_team(project):
    async with open_shop(project, REVIEWED) as shop:
        await reviewed(shop)
        await shop.do(moves.PlaceHold("work", "T-1", "Legal is looking."))
    project.write("actors.toml", "[process.implementation]\nrun = 'touch more'\nmerge = 'auto'\n")
    project.commit()
    for options in ([], ["--already"]):
        assert "admitted by a team" in project.actors("merge", "T-1", *options, code=3).stderr
    project.actors("reject", "T-1", "-m", "Louder.")
    project.actors("up", "--until-idle", code=None)
    assert "admitted by a team" in project.actors("status").stdout
    assert project.git("ls-tree", "--name-only", "main", "app.txt") == ""


@slow
@pytest.mark.parametrize("effect", ["none", "reconcilable"])
async def test_an_admitted_run_ends_nothing_and_sends_nothing_without_its_team(project, effect):
    process = f"""
        [process.implementation]
        merge = "auto"
        steps.build.run = "echo hello > app.txt"
        steps.wait = {{ builtin = "signal", signal = "go", needs = "build" }}
        [process.implementation.steps.last]
        run = "echo {effect} >> %(outside)s/did"
        needs = "wait"
        effect = "{effect}"
    """
    async with open_shop(project, TERMS.replace("[process.implementation]", process)) as shop:
        await shop.up()
    project.write("actors.toml", process % {"outside": project.outside})
    project.commit()
    project.actors("signal", "T-1", "go")
    project.actors("up", "--until-idle", code=None)
    assert "admitted by a team" in project.actors("status").stdout
    retried = project.actors("retry", "T-1", "--from", "last", code=3)
    assert "admitted by a team" in retried.stderr
    assert "reconcilable" not in project.lines("did")
    assert project.git("ls-tree", "--name-only", "main", "app.txt") == ""


@slow
async def test_a_rework_that_never_began_leaves_the_offered_work_gated(project):
    async with open_shop(project, REVIEWED) as shop:
        await reviewed(shop)
        add_to_branch(project)
        await answering.reject(shop.project, "T-1", message="Louder.")
        async with open_engine(replace(shop.project, gate=None)) as engine:  # older than [team]
            await (await engine.dispatch(["T-1"])).until_idle()
        assert "[team] is new" in await parked_for(shop)
        with pytest.raises(ActorsError, match=r"after its last review: extra\.txt"):
            await steering.merge(shop.project, "T-1")


@slow
async def test_a_recheck_needs_a_person_from_its_date_until_it_is_recorded(project):
    def needs():
        return "its recheck is due" in project.actors("status").stdout

    async with open_shop(project, REVIEWED + 'recheck = "1s"\n') as shop:
        await reviewed(shop)
        assert "completed no order" in project.actors("team", "recheck", "T-1", code=2).stderr
        shop.skip(hours=-1)
        await steering.merge(shop.project, "T-1")
    assert needs()
    project.actors("team", "recheck", "T-1", "--again", "soon", code=2)
    assert "The next is due" in project.actors("team", "recheck", "t-1", "--again", "90d").stdout
    assert not needs()
    project.actors("team", "recheck", "T-1", "--again", "0s")
    assert needs()
    project.actors("team", "recheck", "T-1")
    assert not needs()
