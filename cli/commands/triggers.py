"""The commands that fire and list triggers."""

from actors.cli.printing import clock_time, print_json, say, table
from actors.cli.running import ask, parsed_json
from actors.operations.acting.triggers import TriggerRow

_TIME = "%Y-%m-%d %H:%M:%S"


async def trigger(name: str, input: str | None, as_json: bool) -> None:
    answers = await ask("trigger", name=name, input=parsed_json("--input", input))
    if as_json:
        return print_json(answers)
    for answer in answers:
        say(answer.message)


async def triggers(as_json: bool) -> None:
    rows = await ask("triggers")
    if as_json:
        return print_json(rows)
    if not rows:
        return say('There are no triggers. Give a process one, such as on = { every = "1h" }.')
    heading = ("process", "on", "last", "next", "")
    table([heading, *((row.process, row.on, _last(row), _next(row), _note(row)) for row in rows)])


def _last(row: TriggerRow) -> str:
    return f"{clock_time(row.last.at_ms, _TIME)} {row.last.status}" if row.last else "never"


def _next(row: TriggerRow) -> str:
    if row.requests:
        return f"{row.requests} requested"
    return clock_time(row.next_ms, _TIME) if row.next_ms else "-"


def _note(row: TriggerRow) -> str:
    return f"{row.skipped} skipped: {row.note}" if row.skipped else row.note
