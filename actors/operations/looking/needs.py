"""What only a person can move on. Its cost follows the unfinished orders, not the backlog."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from typing import get_args

from msgspec.structs import replace

from actors.operations.acting.doubts import doubts
from actors.operations.acting.triggers import standings
from actors.operations.looking.news import OFFERED, News, explained, read_news, updated
from actors.operations.registry import perform
from actors.orders.corpus import Corpus
from actors.project import Project
from actors.reducers.agents import holds
from actors.reducers.agents.spend import DAY_MS
from actors.reducers.attention import ASKING, Kind, Need
from actors.reducers.errors import InvalidError
from actors.reducers.orders.lease import Lease
from actors.reducers.orders.scheduling.eligibility import why_paused
from actors.reducers.orders.scheduling.rank import natural
from actors.reducers.views import RUNS
from actors.runtime.cursor import ReadModel

_URGENCY = {kind: place for place, kind in enumerate(get_args(Kind))}


async def needs(
    project: Project, corpus: Corpus, news: dict[str, News] | None = None
) -> list[Need]:
    news = await read_news(project, corpus.unfinished.values()) if news is None else news
    asked, doubted = await asyncio.gather(_asked(project, corpus), doubts(project, corpus))
    if any(need.kind == "login" for need in asked):
        await corpus.read_books()  # its route was paused before it asked, which may be news here
    found = [*_stoppages(corpus), *_leases(corpus, news), *_overspent(corpus), *doubted]
    if project.recall:  # its steps run on workers
        from actors.operations.looking.workers import without_workers

        found += await without_workers(project, corpus)
    with suppress(InvalidError):  # an engine goes on while its configuration is broken
        if project.definitions.config().team is not None:
            found += await perform("team_needs", project)
            found += await perform("team_rechecks", project)
    if any(need.kind == "login" for need in found):  # one login serves every run
        asked = [need for need in asked if need.kind != "login"]
    found = sorted(found + asked, key=lambda need: (_URGENCY[need.kind], natural(need.id)))
    return list(_told_once(found))


def _told_once(found: list[Need]) -> Iterator[Need]:
    """Of the orders that one thing holds up, the first speaks for all."""
    causes = set()
    for need in found:
        yield replace(need, key="") if (need.kind, need.reason) in causes else need
        if need.kind == "stuck":
            causes.add((need.kind, need.reason))


def _stoppages(corpus: Corpus) -> Iterator[Need]:
    controls, policy, books = corpus.board.controls, corpus.board.policy, corpus.books
    if controls.tripped_ms:
        key = f"breaker {controls.tripped_ms}"
        yield Need("breaker", "", "paused", *why_paused(controls), "breaker", key)
    steps = [step for kind in policy.kinds.values() for step in kind.agents]
    in_use = {name for step in steps for name in (step.agent, *step.fallback, *step.escalate)}
    for name, pause in books.pauses.items():
        if pause.reason == "login" and name in in_use:
            key = f"login {name} {pause.since_ms}"
            yield Need(name, "", "paused", *holds.pause_words(name, pause), "login", key)
    if words := holds.day_words(policy, books):
        # Room comes back in sips, each soon spent, so this is told once for a day's spending.
        key = (
            f"budget {max(books.day) // DAY_MS} {policy.budget.day_usd} {policy.budget.day_tokens}"
        )
        yield Need("budget", "", "spent", *words, "budget", key)


def _leases(corpus: Corpus, news: dict[str, News]) -> Iterator[Need]:
    board = corpus.board
    for id, lease in corpus.unfinished.items():
        if lease.firing or not (lease.phase in OFFERED or lease.needs_person) or not board.has(id):
            continue
        row = updated(board.row(id), news)
        if (row.status in OFFERED and not _moves_by_itself(lease)) or lease.needs_person:
            retry = {it.name: it.retry for it in explained(corpus, id, news).filters}
            fix = retry.get("lease", "")
            if row.status == "parked" and retry.get("order_budget"):
                fix = f"{retry['order_budget']}, then {fix}"
            yield _need(lease, row.title, row.status, row.reason or lease.note, fix)
    for row, fix in standings(corpus.unfinished.values()):
        if fix:
            told = news.get(row.id) or (row.status, row.reason, fix)
            yield _need(corpus.unfinished[row.id], row.title, *told)


def _moves_by_itself(lease: Lease) -> bool:
    return lease.phase == "review" and bool(lease.queued or lease.remarks)


def _need(lease: Lease, title: str, status: str, reason: str, fix: str) -> Need:
    kind: Kind = "stuck"
    if lease.phase == "parked":
        kind = "parked"
    elif lease.phase == "review" and not lease.needs_person:
        kind = "review"
    key = f"{kind} {lease.order} {lease.generation} {lease.round}"
    if kind != "review":  # a run that only updates its branch asks for no new review
        key += f" {lease.run}"
    if (kind == "review" and lease.auto_merge) or lease.note.startswith("Cancelled by"):
        key = ""  # it is about to merge, or a person has just seen to it
    return Need(lease.order, title, status, reason, fix, kind, key, lease.url)


def _overspent(corpus: Corpus) -> Iterator[Need]:
    """The orders that would run again, but for their own budget."""
    board = corpus.board
    for id, words in board.agent_holds.orders.items():
        if not (order := board.order(id)) or order.standing != "ready":
            continue
        lease, status = corpus.leases.known(id), board.status(id)
        if status == "blocked" or (status == "review" and lease.remarks):
            key = f"budget {id} {lease.generation} {lease.run} {board.policy.budget}"
            yield Need(id, order.title, status, *words, "budget", key, lease.url)


async def _asked(project: Project, corpus: Corpus) -> list[Need]:
    log, tables = project.log, project.tables
    if not await log.end():
        return []
    asking = await ReadModel(log, tables, ASKING).only()
    if not asking:
        return []
    found = []
    for stream, run in (await ReadModel(log, tables, RUNS).get(asking)).items():
        lease = corpus.leases.known(run.order) if run.order else None
        if run.asks and not run.ended_ms and (not lease or lease.run == run.run):
            order, asks = corpus.board.order(run.order or ""), asking[stream]
            title, key = order.title if order else run.process, f"{stream} {asks.version}"
            if asks.kind == "login":
                key = f"login {run.run}"  # it asks again at each try
            found.append(
                Need(run.order or run.run, title, "waiting", run.asks, run.fix, asks.kind, key)
            )
    return found
