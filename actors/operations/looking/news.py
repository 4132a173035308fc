"""What the log and the branches say about an order, beyond its lease."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec.structs import replace

from actors.operations.looking.history import dispatchers
from actors.orders.corpus import Corpus
from actors.project import Project
from actors.reducers.durations import span
from actors.reducers.orders.lease import HELD, Lease
from actors.reducers.orders.scheduling.board import Answer, Explanation, Row
from actors.reducers.orders.scheduling.filters import as_argument
from actors.reducers.views import RUNS, RunRow
from actors.runtime.cursor import ReadModel

OFFERED = ("review", "parked")
_LEASED = ("running", *OFFERED)  # the statuses that come from a lease
_MOST_SEARCHED = 25  # looking for a merge reads every commit since the branch's base


class News(NamedTuple):
    """What the lease does not tell about its order."""

    status: Literal["running", "waiting", "review"]
    reason: str
    next: str


def updated(row: Row, news: dict[str, News]) -> Row:
    if row.status not in _LEASED or not (it := news.get(row.id)):
        return row
    return replace(row, status=it.status, reason=it.reason)


def explained(corpus: Corpus, id: str, news: dict[str, News]) -> Explanation:
    explanation = corpus.board.explain(id)
    if explanation.status not in _LEASED or not (it := news.get(id)):
        return explanation
    answer = Answer("lease", False, it.reason, it.next)
    filters = [answer if old.name == "lease" else old for old in explanation.filters]
    return Explanation(id, it.status, filters)


async def read_news(project: Project, leases: Iterable[Lease]) -> dict[str, News]:
    """Which claimed orders have no step running, and which were merged with no engine to see."""
    leases, news = list(leases), {}
    if held := [lease for lease in leases if lease.phase in HELD]:
        engines = project.live_engines()
        model = ReadModel(project.log, project.tables, RUNS)
        runs = await model.get([f"run/{lease.run}" for lease in held])
        for lease in held:
            run = runs.get(f"run/{lease.run}")
            cancel = f"`actors cancel {as_argument(lease.order)}`"
            if lease.needs_person:
                news[lease.order] = News("waiting", lease.note, f"see to that, or {cancel}")
            elif project.elsewhere(lease.holder):
                news[lease.order] = _of_peer(lease, run, project.clock.now_ms(), cancel)
            elif lease.holder not in engines:
                resume = f"`actors up` resumes it, or {cancel}"
                also = f", and it waits for {run.waits_for}" if run and run.open_ended else ""
                news[lease.order] = News("waiting", f"its engine has stopped{also}", resume)
            elif run and run.waits_for:
                reason = f"it waits for {run.waits_for}"
                news[lease.order] = News("waiting", reason, run.fix or f"wait, or {cancel}")
            elif project.shared and lease.phase == "running":
                here = f"it runs here, on {lease.machine}"
                news[lease.order] = News("running", here, f"wait, or {cancel}")
    offered = {it.order: it.change for it in leases if it.change and it.phase in OFFERED}
    if 0 < len(offered) <= _MOST_SEARCHED and not await dispatchers(project):
        for id, change in offered.items():
            if await project.require_backlog().reviews.merged(change):
                news[id] = News("review", f"{change.branch} is merged", "`actors up` closes it")
    return news


def _of_peer(lease: Lease, run: RunRow | None, now_ms: int, cancel: str) -> News:
    if now_ms >= lease.expires_ms:
        silent = f"its lease on {lease.machine} ran out {span(now_ms - lease.expires_ms)} ago"
        return News("waiting", silent, f"`actors up` takes it over, or {cancel}")
    if lease.phase == "cancelling":
        return News("running", f"it is being cancelled on {lease.machine}", "wait")
    if run and run.waits_for:
        reason = f"it waits on {lease.machine} for {run.waits_for}"
        return News("waiting", reason, run.fix or f"wait, or {cancel}")
    return News("running", f"it runs on {lease.machine}", f"wait, or {cancel}")
