"""`actors status` and `actors spend`, laid out for people."""

from collections import defaultdict
from typing import TYPE_CHECKING

from actors.cli.layout.reports import problems, tally
from actors.cli.printing import clock_time, indented, one_line, print_json, say, table
from actors.cli.running import ask
from actors.reducers.errors import some

if TYPE_CHECKING:
    from actors.operations.looking.spending import Line, Spend
    from actors.operations.looking.status import Status
    from actors.reducers.attention import Need
    from actors.reducers.config import Budget
    from actors.reducers.orders.scheduling.board import Row

_MOST_ROWS = 10
_MOST_NEEDS = 30  # a night's work
_MOST_NAMED = 3


def overview(report: "Status") -> None:
    summary(report)
    if under_way := _unmentioned(report, report.active):
        say("Under way")
        table(((r.id, r.status, r.title, _why(r)) for r in under_way), "  ")
    blocked(report)
    if report.skipped:
        say("Skipped files")
        table(((skipped.path, skipped.reason) for skipped in report.skipped), "  ")
    running = (
        "An engine is running." if report.engines == 1 else f"{report.engines} engines are up."
    )
    say(counts(report))
    if report.paused:
        say("Everything is paused; `actors unpause` lets orders start.")
    running = running if report.engines else "No engine is running; `actors up` starts one."
    say(f"On this machine, {report.machine}: {running}" if report.machine else running)


def summary(report: "Status") -> None:
    _needs(report)
    if report.merged:
        say("Merged in the last 24 hours")
        merged = report.merged[:_MOST_ROWS]
        table(
            ((clock_time(it.time_ms, "%a %H:%M"), it.id, it.title, it.url) for it in merged), "  "
        )
        _more(len(report.merged), _MOST_ROWS, "`actors ls --state done` lists them")
    if report.spent:
        say(f"Spent in the last 24 hours: {_against(report.spent, report.budget)}")
    for name, pause in report.paused_agents.items():
        if pause.reason == "quota":
            until = clock_time(pause.until_ms, "%a %H:%M")
            say(one_line(f"{name} is paused until {until}: {pause.message}"))
    for outage in report.outages:
        seen = clock_time(outage.seen_ms, "%a %H:%M")
        say(one_line(f"Waiting for the {outage.part} ({seen}): {outage.reason}"))
    if 1 < len(report.failed_in_a_row) < report.breaker and not report.paused:
        failed = len(report.failed_in_a_row)
        say(f"The last {failed} orders failed; at {report.breaker} the breaker pauses everything.")


def _needs(report: "Status") -> None:
    if report.needs_you:
        say("Needs you")
    groups = _alike(report)
    for group in groups[:_MOST_NEEDS]:
        need = group[0]
        heading = (
            some([it.id for it in group], _MOST_NAMED),
            need.status,
            "" if group[1:] else need.title,
        )
        say(f"  {'  '.join(map(one_line, heading))}".rstrip())
        url = "" if group[1:] or need.url in need.reason else need.url
        say(indented("\n".join(filter(None, (one_line(need.reason), url, f"Next: {need.next}")))))
    _more(sum(map(len, groups[_MOST_NEEDS:])), 0)
    if report.problems:
        say("Problems")
        problems(report.problems, "  ")


def _alike(report: "Status") -> "list[list[Need]]":
    groups = defaultdict(list)
    for need in report.needs_you:
        groups[need.status, need.reason, need.next].append(need)
    return list(groups.values())


def counts(report: "Status") -> str:
    return tally(report.counts)


def blocked(report: "Status") -> None:
    by_reason = defaultdict(list)
    for row in _unmentioned(report, report.blocked):
        by_reason[row.reason].append(row.id)
    groups = list(by_reason.items())
    if groups:
        say("Blocked (`actors explain ID` says what would free one)")
        table(((some(ids, _MOST_NAMED), reason) for reason, ids in groups[:_MOST_ROWS]), "  ")
    _more(sum(len(ids) for _, ids in groups[_MOST_ROWS:]), 0)


async def spend(days: int, as_json: bool) -> None:
    (print_json if as_json else _spending)(await ask("spend", days=days))


def _spending(report: "Spend") -> None:
    say(f"Spent in the last 24 hours: {_against(report.last_day, report.budget)}")
    parts = {"By day": report.days, "By agent": report.agents, "By order, in all": report.orders}
    for heading, lines in parts.items():
        if lines:
            say(heading)
            table(((it.name, f"${it.usd:,.2f}", f"{it.tokens:,} tokens") for it in lines), "  ")


def _against(used: "Line", budget: "Budget") -> str:
    usd = f"${used.usd:,.2f}" + (f" of ${budget.day_usd:,.2f}" if budget.day_usd else "")
    tokens = f"{used.tokens:,}" + (f" of {budget.day_tokens:,}" if budget.day_tokens else "")
    return f"{usd}, {tokens} tokens."


def _unmentioned(report: "Status", rows: "list[Row]") -> "list[Row]":
    mentioned = {need.id for group in _alike(report)[:_MOST_NEEDS] for need in group}
    return [row for row in rows if row.id not in mentioned]


def _why(row: "Row") -> str:
    return "" if row.reason == "it is running" else row.reason


def _more(rows: int, shown: int, where: str = "`actors ls` lists them") -> None:
    if rows > shown:
        say(f"  and {rows - shown} more; {where}")
