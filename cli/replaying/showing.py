"""A timeline, and the parts of a moment, for people."""

import sys
from collections.abc import Sequence
from operator import attrgetter

from msgspec import Raw, json

from actors.cli.printing import clock_time, one_line, say, table
from actors.reducers.durations import span
from actors.reducers.graph.values import same
from actors.reducers.records import Record
from actors.reducers.replay.moment import Change, FieldAt, Moment, StepAt, WaitAt
from actors.reducers.replay.recording import AT_WORK
from actors.reducers.runs.timeline import retell

_LONGEST_VALUE = 100
_MOST_ROWS = 30
_SHOWN_FIRST = frozenset((*AT_WORK, "failed"))
_VERBS = {"append": "appended", "extend": "extended by", "merge": "merged with"}


def event_json(record: Record) -> dict[str, object]:
    return {
        "version": record.version,
        "time_ms": record.time_ms,
        "type": record.type,
        "words": retell(record),
        "data": Raw(record.data),
    }


def around(version: int) -> tuple[int, int]:
    return max(version - 5, 1), version + 3


def timeline(
    records: Sequence[Record], first: int = 1, last: int | None = None, here: int | None = None
) -> None:
    began_ms, width = records[0].time_ms, len(str(len(records)))
    rows, time_ms, after = [], None, ""
    for place, record in enumerate(records[first - 1 : last], first):
        if record.time_ms != time_ms:
            time_ms = record.time_ms
            after = f"+{span(max(time_ms - began_ms, 0))}".ljust(8)
        margin = "" if here is None else "> " if place == here else "  "
        rows.append(
            f"{margin}{str(record.version).rjust(width)}  {after}  {one_line(retell(record))}\n"
        )
    sys.stdout.write("".join(rows))


def moment(at: Moment) -> None:
    time = clock_time(at.time_ms, "%Y-%m-%d %H:%M:%S")
    say(
        one_line(f"{at.run} ({at.process}) at event {at.version} of {at.last}, {time}: {at.status}")
    )
    say(f"  {one_line(at.words)}")
    changes(at.changes, "    ")
    if at.state or at.called:
        say("\nState")
        state(at, "  ")
    say("\nSteps")
    steps(at.steps, "  ")
    if at.waits:
        say("\nWaits")
        waits(at.waits, at.time_ms, "  ")


def state(at: Moment, indent: str = "") -> None:
    rows = [(name, _writer(it), value(it.value)) for name, it in at.state.items()]
    for path, fields in at.called.items():
        rows += [(path + name, _writer(it), value(it.value)) for name, it in fields.items()]
    _some(rows, indent, max(_MOST_ROWS, len(at.state)))


def field(name: str, it: FieldAt) -> None:
    say(f"{one_line(name)}, {one_line(_writer(it))}:")
    say(it.value if isinstance(it.value, str) else pretty(json.encode(it.value)))


def pretty(data: bytes) -> str:
    return json.format(data).decode()


def steps(all: list[StepAt], indent: str = "") -> None:
    """Of too many, those at work and those that failed come first, and then the latest."""
    if len(all) > _MOST_ROWS:
        all = sorted(all, key=attrgetter("since"), reverse=True)
        all.sort(key=lambda it: it.status not in _SHOWN_FIRST)
    table([(it.step, it.status, f"at {it.since}", it.detail) for it in all[:_MOST_ROWS]], indent)
    _rest(len(all) - _MOST_ROWS, indent)


def waits(all: list[WaitAt], now_ms: int, indent: str = "") -> None:
    rows = []
    for it in all:
        left = f", at most {span(max(it.deadline_ms - now_ms, 0))} more" if it.deadline_ms else ""
        rows.append((it.step, f"since {it.since}", f"{it.awaits}{left}", it.message))
    _some(rows, indent)


def changes(all: list[Change], indent: str = "") -> None:
    table([(str(it.version), it.step, _change(it)) for it in all[:_MOST_ROWS]], indent)
    _rest(len(all) - _MOST_ROWS, indent)


def value(it: object) -> str:
    text = json.encode(it).decode()
    if len(text) <= _LONGEST_VALUE:
        return text
    size = f"{len(it):,} items" if isinstance(it, list | dict) else f"{len(str(it)):,} characters"
    return f"{text[:_LONGEST_VALUE]}… ({size})"


def _change(it: Change) -> str:
    if it.reducer in _VERBS:
        return f"{it.field}: {_VERBS[it.reducer]} {value(it.value)}"
    after = it.before + it.value if it.reducer == "add" else it.value
    if same(it.before, after):
        return f"{it.field}: still {value(after)}"
    return f"{it.field}: {value(it.before)} → {value(after)}"


def _writer(it: FieldAt) -> str:
    return f"by {it.step} at {it.version}" if it.step else "from the start"


def _some(rows: Sequence[Sequence[str]], indent: str, most: int = _MOST_ROWS) -> None:
    table(rows[:most], indent)
    _rest(len(rows) - most, indent)


def _rest(count: int, indent: str) -> None:
    if count > 0:
        say(f"{indent}… and {count:,} more, which --json lists")
