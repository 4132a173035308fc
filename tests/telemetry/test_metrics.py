"""`/metrics`, as Prometheus's own parser reads it."""

import asyncio
from urllib.request import Request, urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families

from actors.operations.live.survey import Survey
from actors.operations.metrics import metrics
from actors.orders.corpus import Corpus
from actors.reducers.records import Event, seal
from actors.reducers.runs.events import Spent
from actors.reducers.telemetry.totals import MOST_NAMES, TOTALS
from actors.root import open_project
from conformance.memory.world import World
from tests.support import wait_for

CONFIG = """
    [engine]
    jobs = 1
    [process.flaky]
    run = 'test "$ACTORS_ATTEMPT" = 2'
    retry = { attempts = 2, backoff = "1ms" }
    [process.offer]
    run = "touch new"
    [process.pay]
    run = "false"
    effect = "reconcilable"
    [process.slow]
    run = 'touch "$OUT/slow"; sleep 60'
"""


def parsed(text):
    return {
        (sample.name.removeprefix("actors_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


@pytest.mark.slow
def test_an_engine_that_serves_the_metrics_folds_them_before_anyone_asks(project):
    project.write("actors.toml", CONFIG)
    project.order("T-1", kind="offer")
    project.commit()
    project.start("up")

    async def has_folded_all():
        async with open_project(project.root) as it:
            return 0 < await it.tables.position(TOTALS.table) == await it.log.end()

    wait_for(lambda: asyncio.run(has_folded_all()))


@pytest.mark.slow
def test_a_scrape_tells_of_orders_runs_steps_and_effects(project):
    project.write("actors.toml", CONFIG)
    for id, kind in {"T-1": "flaky", "T-2": "offer", "T-3": "pay"}.items():
        project.order(id, kind=kind)
    project.commit()
    project.actors("up", "--until-idle", code=None)
    project.order("T-4", kind="slow")
    project.order("T-5", kind="slow")
    project.commit()
    project.start("up")
    wait_for((project.outside / "slow").exists)
    store = project.root / ".git/actors/http"
    address, token = ((store / name).read_text().strip() for name in ("address", "token"))

    def scrape():
        request = Request(f"{address}/metrics", headers={"Authorization": f"Bearer {token}"})
        with urlopen(request) as reply:
            assert reply.headers["Content-Type"].startswith("text/plain")
            text = reply.read().decode()
        assert "T-" not in text and "R-" not in text
        return parsed(text)

    wait_for(lambda: scrape()["queue_age_seconds", "ready"] > 0)
    found = scrape()
    expected = {
        **{("orders", it): 1 for it in ("done", "review", "waiting", "running", "ready")},
        ("orders", "parked"): 0,
        ("runs", "slow", "running"): 1,
        ("runs", "pay", "waiting"): 1,
        ("runs_ended_total", "flaky", "succeeded"): 1,
        ("step_attempts_total", "flaky", "failed"): 1,
        ("step_retries_total", "flaky"): 1,
        ("step_retries_total", "offer"): 0,
        ("step_duration_seconds_bucket", "flaky", "+Inf"): 2,
        ("step_duration_seconds_count", "flaky"): 2,
        ("uncertain_effects",): 1,
        ("orders_accepted_total",): 1,
    }
    assert {key: found[key] for key in expected} == expected
    assert found["queue_age_seconds", "review"] > 0 and found["queue_age_seconds", "waiting"] > 0
    project.actors("resolve", "T-3", "run", "--as", "done")
    wait_for(lambda: scrape()[("uncertain_effects",)] == 0)


class RunStarted(Event, frozen=True):
    process: str


class OrderClosed(Event, frozen=True):
    pass


async def scraped(world):
    corpus = Corpus(world.project)
    await corpus.load()
    return parsed(await metrics(world.project, Survey(world.project, corpus)))


async def test_cost_is_all_spend_on_orders_over_those_accepted_and_only_news_is_read():
    world = World("", None)
    agent = 'a"b\\c\n'
    for run, order, usd in (("1", "A", 2), ("2", "B", 1), ("3", "ops/x", 4), ("4", None, 8)):
        await world.log.append(seal(f"run/{run}", None, [Spent("s", agent, order, usd, 10)], 1))
    assert ("cost_per_accepted_order_usd",) not in await scraped(world)
    for order in ("A", "ops/x"):
        await world.log.append(seal(f"order/{order}", None, [OrderClosed()], 1))
    follow, read = world.log.follow, []

    async def watched(*arguments, **options):
        page = await follow(*arguments, **options)
        read.extend(record.position for record in page.records)
        return page

    world.log.follow = watched
    found = await scraped(world)
    assert found[("cost_per_accepted_order_usd",)] == 3
    assert (found["spend_usd_total", agent], found["spend_tokens_total", agent]) == (15, 40)
    assert read == [5, 6]


async def test_labels_are_bounded():
    world = World("", None)
    for n in range(MOST_NAMES + 7):
        await world.log.append(seal(f"run/{n}", None, [RunStarted(f"p{n}")], 1))
    found = await scraped(world)
    assert len({key[1] for key in found if key[0] == "runs"}) == MOST_NAMES + 1
    assert found["runs", "(other)", "running"] == 7
