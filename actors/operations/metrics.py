"""Answering a scrape."""

from typing import get_args

from msgspec import json

from actors.operations.live.survey import Survey
from actors.project import Project
from actors.reducers.orders.scheduling.board import Status
from actors.reducers.telemetry.exposition import exposition
from actors.reducers.telemetry.totals import TOTALS, Totals
from actors.runtime.cursor import ReadModel

_ROW = "all"
_READY = "ready_since_1"


async def metrics(project: Project, survey: Survey) -> str:
    """The metrics, in Prometheus's text format."""
    totals = await ReadModel(project.log, project.tables, TOTALS).only() or Totals()
    ids: dict[str, list[str]] = {status: [] for status in get_args(Status)}
    for row in (await survey.rows())[1]:
        ids[row.status].append(row.id)
    # An order that a person has closed or edited waits no longer, though its lease has not moved.
    waiting = {*ids["review"], *ids["parked"]}
    totals.queued = {id: it for id, it in totals.queued.items() if id in waiting}
    now_ms = project.clock.now_ms()
    ready_ms = await _ready_since(project, ids["ready"], now_ms)
    return exposition(totals, {status: len(it) for status, it in ids.items()}, ready_ms, now_ms)


async def _ready_since(project: Project, ready: list[str], now_ms: int) -> int:
    """Becoming ready is no event, so it is timed from the first scrape that saw it."""
    stored = (await project.tables.get(_READY, [_ROW])).get(_ROW, b"{}")
    before = json.decode(stored, type=dict[str, int])
    since = {id: before.get(id, now_ms) for id in ready}
    if since != before:
        await project.tables.put(_READY, {_ROW: json.encode(since)}, after=0, to=0)
    return min(since.values(), default=now_ms)
