"""Capacity, the brief and the dashboard's page. Nothing here appends to the log."""

import asyncio
from collections.abc import Iterator
from hashlib import sha256
from heapq import nsmallest
from typing import Annotated

import rfc8785
from msgspec import Meta, Struct, to_builtins

from actors.operations.live.pages import LIMIT, After, Limit, cursor, key_of
from actors.operations.looking.backlog import glance, load
from actors.operations.looking.history import hosts
from actors.operations.looking.needs import needs
from actors.project import Project
from actors.reducers.agents.budget import day_spent
from actors.reducers.config import Config
from actors.reducers.orders.scheduling.rank import natural
from actors.reducers.team.board import brief as briefs
from actors.reducers.team.board.history import HISTORY, History, Latency
from actors.reducers.team.board.programme import Programme, members, programme
from actors.reducers.team.board.works import CustodyRow, WorkRow, custody_row, work_row
from actors.reducers.team.capacity.delegation import Hire, refusal
from actors.reducers.team.capacity.loads import collisions, load_of
from actors.reducers.team.capacity.pressure import Diagnosis, diagnose
from actors.reducers.team.model import Hold, Name, Seat
from actors.reducers.team.profile import Profile
from actors.reducers.team.state import Team
from actors.runs.accounts import Accounts
from actors.runtime.cursor import ReadModel
from actors.team.operations.status import read
from actors.team.projections.operations import Freshness, freshness

_SLICE = 100  # items between two turns of the event loop, which may be an engine's


class Capacity(Struct, frozen=True):
    """`withheld` says, by role, why a delegation does not meet its request now."""

    roles: list[Diagnosis]
    hires: list[Hire]
    withheld: dict[str, str]
    blocked_orders: int  # which have reached no queue, so no seat would move them


class Brief(Struct, frozen=True):
    """Capacity, seats and projections are the whole team's. The rest is the programme's."""

    programme: Programme
    works: list[WorkRow]
    custody: list[CustodyRow]
    holds: list[Hold]
    capacity: list[Diagnosis]
    reviewer_margin: dict[str, int]  # idle seats, less the items that are ready
    seats: list[Seat]
    projections: list[Freshness]
    risks: list[str]
    next: list[briefs.NextAction]


class Briefed(Struct, frozen=True):
    """`digest` is the SHA-256 of the RFC 8785 bytes of `brief`."""

    digest: str
    brief: Brief


class WorkPage(Struct, frozen=True):
    items: list[WorkRow]
    next: str | None
    total: int


class TeamBoard(Struct, frozen=True):
    """`holds` has the oldest of `held`. `counts` are of all changes to items, and of grades."""

    roles: list[Diagnosis]
    seats: list[Seat]
    custody: list[CustodyRow]
    holds: list[Hold]
    held: int
    works: WorkPage
    completed: list[WorkRow]
    projections: list[Freshness]
    latencies: list[Latency]
    counts: dict[str, int]


async def team_capacity(project: Project) -> Capacity:
    past, (team, profile) = await history(project), await read(project)
    config, hires = project.definitions.config(), list(past.hires.values())
    roles, board = await diagnoses(project, config, team, past), (await glance(project)).board
    stopped, withheld = await stoppage(project, config, board.controls.paused), {}
    if not hosts(project):
        stopped = stopped or "no engine is running"
    for role in (it.load.role for it in roles if it.request):
        terms = profile.capacity.delegate.get(role)
        if terms and (reason := refusal(role, terms, hires, project.clock.now_ms()) or stopped):
            withheld[role] = reason
    blocked = sum(row.status == "blocked" for row in board.abridged()[0])
    return Capacity(roles, [it for it in hires if it.seated], withheld, blocked)


async def team_brief(project: Project, order: Name = "") -> Briefed:
    past, (team, _) = await history(project), await read(project)
    corpus, projections = await load(project), await freshness(project)
    wanted = await needs(project, corpus)
    roles = await diagnoses(project, project.definitions.config(), team, past)
    root = corpus.board.resolve(order) if order else ""
    orders = members(corpus.board, root)
    ids = {it.id for it in orders}
    ids |= {it.id for it in team.items.values() if it.work in ids}

    def within(id: str) -> bool:
        return not root or id in ids

    ended = [it for it in past.completed if it.id not in team.works]
    works = [work_row(team, it) for it in (*team.works.values(), *ended) if within(it.id)]
    works.sort(key=lambda it: (it.status != "open", natural(it.id), it.id))
    custody = [it for it in _custody(project, team) if within(it.work)]
    holds = [it for it in _holds(team) if it.scope == "role" or within(it.target)]
    whole = programme(corpus.board, orders, root)
    wanted = [it for it in wanted if within(it.id) or not it.title]
    loads = [it.load for it in roles]
    brief = Brief(
        whole,
        works,
        custody,
        holds,
        roles,
        {it.role: it.seats - it.busy - it.ready for it in loads if it.reviews},
        _seats(team),
        projections,
        list(briefs.risks(whole, works, custody)),
        list(briefs.next_actions(wanted, holds, custody, roles)),
    )
    digest = sha256()
    for piece in _canonical(brief):
        digest.update(piece)
        await asyncio.sleep(0)
    return Briefed(digest.hexdigest(), brief)


def _canonical(brief: Brief) -> Iterator[bytes]:
    """Its RFC 8785 bytes, in pieces, since making them is most of what a large brief costs."""
    for at, name in enumerate(sorted(Brief.__struct_fields__)):
        yield (b"," if at else b"{") + rfc8785.dumps(name) + b":"
        if isinstance(part := getattr(brief, name), list):
            yield b"["
            for start in range(0, len(part), _SLICE):
                rows = rfc8785.dumps(to_builtins(part[start : start + _SLICE]))[1:-1]
                yield b"," + rows if start else rows
            yield b"]"
        else:
            yield rfc8785.dumps(to_builtins(part))
    yield b"}"


async def team_board(
    project: Project,
    q: Annotated[str, Meta(description="Part of an order's id or title, in any case.")] = "",
    after: After = "",
    limit: Limit = LIMIT,
) -> TeamBoard:
    """The team's queues, custody and latencies, with a page of its open orders, oldest first."""
    config = project.definitions.config()
    past, projections = await history(project), await freshness(project)
    team, _ = await read(project)
    roles, text = await diagnoses(project, config, team, past), q.casefold()
    keys = [
        (it.admitted_ms, it.id)
        for it in team.works.values()
        if not text or text in f"{it.id}\n{it.admission.title}".casefold()
    ]
    last = key_of(after, tuple[int, str]) if after else (-1, "")
    page = nsmallest(limit + 1, (key for key in keys if key > last))
    rows = [work_row(team, team.works[id]) for _, id in page[:limit]]
    return TeamBoard(
        roles,
        _seats(team),
        _custody(project, team),
        _holds(team)[:LIMIT],
        len(team.holds),
        WorkPage(rows, cursor(page[limit - 1]) if page[limit:] else None, len(keys)),
        [work_row(team, it) for it in reversed(past.completed) if it.id not in team.works],
        projections,
        list(past.latencies()),
        past.counts,
    )


async def history(project: Project) -> History:
    return await ReadModel(project.log, project.tables, HISTORY).only() or History()


async def diagnoses(project: Project, config: Config, team: Team, past: History) -> list[Diagnosis]:
    profile, now_ms, loads = config.team or Profile(), project.clock.now_ms(), []
    for role in profile.roles:
        colliding = set()
        for count, (id, collides) in enumerate(collisions(team, role), 1):
            if collides:
                colliding.add(id)
            if count % _SLICE == 0:
                await asyncio.sleep(0)
        flow = (past.in_last_hour(change, role, now_ms) for change in ("queued", "done"))
        loads.append(load_of(team, profile, role, colliding, *flow))
    return diagnose(loads, profile.capacity, config.budget.day_usd, now_ms)


async def stoppage(project: Project, config: Config, paused: bool) -> str:
    """Why no seat is to start, whatever its role; or nothing."""
    if paused:
        return "the project is paused"
    spent = day_spent(config.budget, await Accounts(project).day())
    return spent.message if spent else ""


def _custody(project: Project, team: Team) -> list[CustodyRow]:
    rows = (custody_row(it, project.clock.now_ms()) for it in team.taken.values())
    return sorted(rows, key=lambda it: (it.status != "orphaned", it.since_ms, it.item))


def _holds(team: Team) -> list[Hold]:
    return sorted(team.holds.values(), key=lambda it: (it.since_ms, it.id))


def _seats(team: Team) -> list[Seat]:
    return sorted(team.seats.values(), key=lambda it: it.name)
