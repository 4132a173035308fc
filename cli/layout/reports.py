"""The backlog, laid out for people."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from actors.cli.printing import one_line, say, table
from actors.reducers.errors import Problem

if TYPE_CHECKING:
    from actors.reducers.orders.scheduling.board import Explanation, Row
    from actors.reducers.orders.scheduling.forecast import Upcoming

_STATUSES = "running waiting review parked ready blocked invalid draft done cancelled"
_OUTLOOKS = {
    "now": "Would start now",
    "queued": "Then, as runs end",
    "unattended": "Can finish unattended",
    "review": "Will run, then wait for your merge",
    "after_merge": "Can start only after a merge",
}
_AFTER_IS = {"review": "in review", "draft": "a draft"}


def orders(rows: Sequence["Row"]) -> None:
    if not rows:
        return say('There are no orders yet. Add one: actors submit "Its title"')
    table(
        (row.id, row.status, row.title + (f" ({row.reason})" if row.reason else "")) for row in rows
    )


def selection(rows: Sequence["Row"]) -> None:
    if not rows:
        return say("No order matches. `actors ls` lists them all.")
    orders(rows)
    say(tally(Counter(row.status for row in rows)))


def upcoming(rows: Sequence["Upcoming"]) -> None:
    if not rows:
        say("Nothing would start. `actors status` says what holds the orders.")
    for outlook, heading in _OUTLOOKS.items():
        if these := [(row.id, row.kind, row.title) for row in rows if row.outlook == outlook]:
            say(heading)
            table(these, "  ")


def tally(counted: Mapping[str, int]) -> str:
    parts = [f"{counted[name]} {name}" for name in _STATUSES.split() if name in counted]
    return f"Orders: {', '.join(parts)}." if parts else "There are no orders yet."


def problems(found: Sequence[Problem], indent: str = "") -> None:
    for problem in found:
        say(f"{indent}{'warning: ' if problem.warning else ''}{problem}")


def explanation(explained: "Explanation") -> None:
    say(f"{one_line(explained.id)} is {_AFTER_IS.get(explained.status, explained.status)}.")
    rows = []
    for answer in explained.filters:
        rows.append(("ok" if answer.ok else "no", answer.name, answer.reason))
        if answer.retry:
            rows.append(("", "", f"-> {answer.retry}"))
    table(rows, "  ")
