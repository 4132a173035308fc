"""What needs a person, what was merged and spent, and how things stand."""

import asyncio
from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from actors.operations.acting.triggers import standings
from actors.operations.looking.backlog import glance
from actors.operations.looking.history import dispatchers
from actors.operations.looking.needs import needs
from actors.operations.looking.news import read_news, updated
from actors.operations.looking.spending import Line, last_day
from actors.orders.corpus import Corpus
from actors.orders.system.outages import offline, outages
from actors.project import Project
from actors.reducers.agents.routing import Pause, in_force
from actors.reducers.agents.spend import DAY_MS, hour_keys
from actors.reducers.attention import MERGES, Merge, Need
from actors.reducers.config import Budget
from actors.reducers.errors import Problem
from actors.reducers.orders.lease import HELD
from actors.reducers.orders.order import Skipped
from actors.reducers.orders.scheduling.board import Row
from actors.reducers.outages import Outage
from actors.runtime.cursor import ReadModel


class Status(Struct, frozen=True):
    """`merged`, newest first, and `spent` are of the last 24 hours."""

    engines: int
    counts: dict[str, int]
    needs_you: list[Need]
    merged: list[Merge]
    spent: Line | None  # None if no process has an agent
    budget: Budget
    paused_agents: dict[str, Pause]
    active: list[Row]
    blocked: list[Row]
    problems: list[Problem]
    skipped: list[Skipped]
    paused: bool
    failed_in_a_row: tuple[str, ...]
    breaker: int
    outages: list[Outage]
    machine: str = ""  # among peers, the name of this clone


async def status(
    project: Project,
    corpus: Corpus | None = None,
    listed: tuple[list[Row], list[Problem], list[Skipped]] | None = None,
) -> Status:
    """`listed` has the rows, problems and skipped files of the corpus, if they are at hand."""
    corpus = corpus or await glance(project)
    board, books = corpus.board, corpus.books
    news = await read_news(project, corpus.unfinished.values())
    done = 0  # and left out of the rows
    if listed:
        every, problems, skipped = listed
    else:
        (every, done), problems, skipped = board.abridged(), board.problems(), board.skipped()
    fileless = [
        Row(id, "(its file was removed)", "", "", "running")
        for id, lease in corpus.unfinished.items()
        if lease.phase in HELD and not (lease.firing or board.has(id))
    ]
    rows = [updated(row, news) if row.id in news else row for row in every + fileless]
    firings = standings(corpus.unfinished.values())
    firing = [updated(row, news) for row, _ in firings if row.status == "running"]
    reviewing = any(lease.on_offer for lease in corpus.unfinished.values())
    # Together, as in a busy engine each read waits for its turn in the event loop.
    engines, needs_you, merged, out_of_reach = await asyncio.gather(
        _engines(project, corpus),
        needs(project, corpus, news),
        _merged(project, corpus),
        outages(project, reviewing=reviewing),
    )
    return Status(
        engines=engines,
        counts=dict(Counter(done=done) + Counter(row.status for row in rows)),
        needs_you=needs_you,
        merged=merged,
        spent=last_day(books.day) if corpus.has_agents else None,
        budget=board.policy.budget,
        paused_agents=in_force(books.pauses, books.now_ms),
        active=[row for row in rows if row.status in ("running", "waiting")] + firing,
        blocked=[row for row in rows if row.status == "blocked"],
        problems=problems,
        skipped=skipped,
        paused=board.controls.paused,
        failed_in_a_row=board.controls.failed,
        breaker=board.policy.breaker,
        outages=(out_of_reach if engines else []) or offline(project),
        machine=project.shared.machine if project.shared else "",
    )


async def _engines(project: Project, corpus: Corpus) -> int:
    """One that holds a lease is known to dispatch, without a search of the runs."""
    live = project.live_engines()
    holders = {lease.holder for lease in corpus.unfinished.values()}
    return len(live if live <= holders else await dispatchers(project))


async def _merged(project: Project, corpus: Corpus) -> list[Merge]:
    if not await project.log.end():
        return []
    now_ms = project.clock.now_ms()
    model = ReadModel(project.log, project.tables, MERGES)
    hours = await model.get(hour_keys(now_ms - DAY_MS, now_ms))
    merges = sorted((it for hour in hours.values() for it in hour), key=lambda it: it.time_ms)
    found = []
    for merge in {it.id: it for it in merges if it.time_ms > now_ms - DAY_MS}.values():
        order, lease = corpus.board.order(merge.id), corpus.leases.known(merge.id)
        if not lease.revision and project.require_backlog().fetch:  # only a forge gives an address
            lease = await corpus.leases.read(merge.id)
        found.append(replace(merge, title=order.title if order else "", url=lease.url))
    return found[::-1]
