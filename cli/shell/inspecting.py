"""The shell's own commands: each asks an operation, and lays out the answer."""

import sys
from contextlib import aclosing

from actors.cli.commands import provenance
from actors.cli.layout.narration import tell
from actors.cli.printing import clock_time, event_json, one_line, print_json, say, table
from actors.cli.running import ask
from actors.cli.shell import layout
from actors.operations.registry import perform
from actors.root import open_project


async def tree(all: bool, as_json: bool) -> None:
    trees = await ask("actors")
    if as_json:
        print_json(trees)
    elif trees:
        layout.engines(trees, whole=all)
    else:
        layout.no_engine(await ask("holders"), await ask("runs"))


async def why(address: str | None, field: str | None, as_json: bool) -> None:
    if address and field:
        return await provenance.why(address, field, as_json)
    (print_json if as_json else layout.why)(await ask("why_waiting", address=address))


async def state(address: str, at: int | None, as_json: bool) -> None:
    (print_json if as_json else layout.state)(await ask("state", address=address, at=at))


async def lease(address: str | None, as_json: bool) -> None:
    found = await ask("holders", address=address)
    if address:
        (print_json if as_json else layout.lease)(found[0])
    else:
        (print_json if as_json else layout.leases)(found)


async def history(address: str, limit: int, as_json: bool) -> None:
    told = await ask("history", address=address, limit=limit)
    if as_json:
        return print_json([event_json(record) for _, record in told.events])
    if not told.events:
        return say(f"{one_line(told.address)} has no events yet.")
    if told.total > limit:
        say(f"These are the last {limit} of {told.total} events; -n {told.total} shows all.")
    table(
        (
            str(number or ""),
            clock_time(record.time_ms, "%m-%d %H:%M:%S"),
            tell(record) if record.stream == told.address else f"{record.stream}  {tell(record)}",
        )
        for number, record in told.events
    )


async def tail(address: str | None, last: int, count: int | None, as_json: bool) -> None:
    async with (
        open_project(".") as project,
        aclosing(perform("tail", project, address=address, last=last)) as records,
    ):
        printed = 0
        async for record in records:
            if as_json:
                print_json(event_json(record))
            else:
                where = f"{clock_time(record.time_ms)}  {one_line(record.stream)} {record.version}"
                say(f"{where}  {one_line(tell(record))}")
            sys.stdout.flush()
            if (printed := printed + 1) == count:
                return
