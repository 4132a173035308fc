"""Events in words."""

from msgspec import json

from actors.cli.layout.moves import decode_move, tell_move
from actors.reducers.commands import CommandAnswered, CommandSent
from actors.reducers.pools import PoolUsed
from actors.reducers.records import Record
from actors.reducers.runs.replay import decode
from actors.reducers.runs.words import tell_run
from actors.reducers.triggers.firing import TriggerRequested


def tell(record: Record) -> str:
    """Any record, even one of a type that this release does not know."""
    try:
        if record.stream.startswith(("run/", "resolved/", "spent/")):
            return tell_run(decode(record.data), record.time_ms, record.stream.partition("/")[2])
        if record.stream.startswith("order/"):
            return tell_move(decode_move(record.data))
        if record.stream.startswith("trigger/"):
            return f"requested by {json.decode(record.data, type=TriggerRequested).by}"
        match json.decode(record.data, type=PoolUsed | CommandSent | CommandAnswered):
            case PoolUsed(running=running):
                return f"{sum(running.values())} running"
            case CommandSent(principal=principal, command=command):
                return f"{principal} sends {command}"
            case CommandAnswered(message=answer):
                return f"answered: {answer}"
    except ValueError:
        pass
    return record.data.decode(errors="replace")
