"""What agents have used."""

from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from typing import Annotated

from msgspec import Meta, Struct

from actors.project import Project
from actors.reducers.agents.spend import MINUTE_MS, add, total
from actors.reducers.config import Budget
from actors.reducers.runs.job import Usage
from actors.runs.accounts import Accounts


class Line(Struct, frozen=True):
    name: str
    usd: float
    tokens: int


class Spend(Struct, frozen=True):
    """`last_day` is the rolling 24 hours. An order's line has all that it has ever used."""

    budget: Budget
    last_day: Line
    days: list[Line]
    orders: list[Line]
    agents: list[Line]


async def spend(project: Project, days: Annotated[int, Meta(ge=1, le=366)] = 7) -> Spend:
    """What agents have used, by day, agent and order. The days are local, and end with today."""
    accounts, budget = Accounts(project), project.definitions.config().budget
    first = _date(project.clock.now_ms()) - timedelta(days - 1)
    since_ms = round(datetime.combine(first, time()).timestamp() * 1000)
    by_day: dict[str, Usage] = {}
    by_agent: dict[str, Usage] = {}
    active: set[str] = set()
    for hour in await accounts.hours(since_ms):
        for minute, agents in hour.minutes.items():
            if minute * MINUTE_MS >= since_ms:
                active |= hour.accounts
                for agent, used in agents.items():
                    add(by_day, _date(minute * MINUTE_MS).isoformat(), used)
                    add(by_agent, agent, used)
    return Spend(
        budget,
        last_day(await accounts.day()),
        sorted(_largest_first(by_day), key=lambda line: line.name),
        _largest_first(await accounts.used_by(active)),
        _largest_first(by_agent),
    )


def last_day(day: Mapping[int, Usage]) -> Line:
    used = total(day.values())
    # A correction can outlast the estimate that it corrected.
    return Line("the last 24 hours", max(used.usd, 0), used.tokens)


def _date(time_ms: int) -> date:
    return datetime.fromtimestamp(time_ms / 1000).date()


def _largest_first(totals: Mapping[str, Usage]) -> list[Line]:
    lines = (Line(name, used.usd, used.tokens) for name, used in totals.items())
    return sorted(lines, key=lambda line: (-line.usd, -line.tokens, line.name))
