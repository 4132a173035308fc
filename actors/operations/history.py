"""Reading the log and what steps printed."""

import re
from collections.abc import AsyncIterator
from itertools import islice
from typing import TYPE_CHECKING

import anyio
from msgspec import Struct
from msgspec.structs import replace

from actors.operations.live.pages import Limit
from actors.operations.pruned import pruned_notice
from actors.orders.leases import leases_of
from actors.ports.presence import SEAT
from actors.project import Project
from actors.reducers.errors import UsageError, suggestion
from actors.reducers.names import is_operation
from actors.reducers.orders.lease import Lease
from actors.reducers.peers.journals import owners
from actors.reducers.peers.machines import machine_of
from actors.reducers.records import Record
from actors.reducers.runs.events import AttemptEnded, AttemptInterrupted, AttemptStarted
from actors.reducers.runs.replay import decode
from actors.reducers.runs.timeline import node_id
from actors.reducers.views import RUNS, RunRow
from actors.runtime.cursor import Cursor, ReadModel

if TYPE_CHECKING:
    from actors.reducers.orders.board import Board

_POLL_S = 0.1
_ATTEMPTS_A_POLL = 200  # so that following a wide run costs no more than a narrow one
_RECENT_RUNS = 1000
_RUN_ID = re.compile(r"R-\d*[A-Z]\w*", re.IGNORECASE)
_OVER = (AttemptEnded, AttemptInterrupted)


class Output(Struct, frozen=True):
    """A piece of what an attempt printed."""

    step: str
    attempt: int
    data: bytes


async def runs(project: Project, limit: Limit | None = None) -> list[RunRow]:
    """Newest first."""
    rows = await ReadModel(project.log, project.tables, RUNS).newest(limit)
    return await as_they_stand(project, rows)


async def events(project: Project, after: int = 0, follow: bool = False) -> AsyncIterator[Record]:
    cursor = Cursor(project.log, after)
    while True:
        async for records in cursor.pages():
            for record in records:
                yield record
        if not follow:
            return
        await anyio.sleep(_POLL_S)


async def logs(
    project: Project, target: str, step: str | None = None, follow: bool = False
) -> AsyncIterator[Output | Record]:
    """The run's events, with each attempt's output before its end. `step` selects the output."""
    stream = f"run/{await find_run(project, target)}"
    records = await project.log.read(stream)
    cursor = Cursor(project.log, records[-1].position)
    run = stream.removeprefix("run/")
    if notice := await pruned_notice(project, run):
        yield Output("gc", 1, f"[actors: {notice}]\n".encode())
    if project.shared and (far := sorted(filter(project.elsewhere, owners(records)))):
        notice = f"what its steps printed on {', '.join(dict.fromkeys(map(machine_of, far)))}"
        yield Output("peers", 1, f"[actors: {notice} stays there]\n".encode())
    offsets: dict[tuple[str, int], int] = {}
    going: dict[tuple[str, int], None] = {}
    names: set[str] = set()

    async def news(key: tuple[str, int]) -> AsyncIterator[Output]:
        while data := await project.outputs.read(run, *key, offsets.get(key, 0)):
            offsets[key] = offsets.get(key, 0) + len(data)
            yield Output(*key, data)

    while True:
        for record in records:
            event = decode(record.data) if record.type.startswith("Attempt") else None
            if isinstance(event, AttemptStarted):
                names |= {event.step, node_id(event.step)}
                if step in (None, event.step, node_id(event.step)):
                    going[event.step, event.attempt] = None
            elif isinstance(event, _OVER) and (key := (event.step, event.attempt)) in going:
                del going[key]
                async for output in news(key):
                    yield output
            yield record
            follow = follow and record.type != "RunEnded"
        for key in list(islice(going, _ATTEMPTS_A_POLL if follow else None)):
            going[key] = going.pop(key)  # the others' turn comes first
            async for output in news(key):
                yield output
        if not follow:
            break
        await anyio.sleep(_POLL_S)
        records = [r async for page in cursor.pages() for r in page if r.stream == stream]
    if step and step not in names:
        hint = suggestion(step, sorted(names)) or f" `actors show {run}` lists its steps."
        raise UsageError(f"{run} has not started a step {step!r}.{hint}")


async def run_row(project: Project, text: str) -> RunRow | None:
    stream = f"run/{text.strip().upper()}"
    if not await project.log.last(stream):
        return None
    row = (await ReadModel(project.log, project.tables, RUNS).get([stream]))[stream]
    return _as_it_stands(project, row, project.live_engines())


async def find_run(project: Project, text: str) -> str:
    """The run with this id, or the latest run of the order with this id."""
    if await project.log.last(f"run/{(run := text.strip().upper())}"):
        return run
    lease = await find_lease(project, text)
    if not lease.run or not await project.log.last(f"run/{lease.run}"):
        if project.elsewhere(lease.holder):
            raise UsageError(
                f"{lease.order} has begun on {lease.machine}, which publishes its run with its "
                "next heartbeat. What its steps print stays there."
            )
        raise UsageError(f"{lease.order} has not run. `actors explain {lease.order}` says why.")
    return lease.run


async def find_lease(project: Project, text: str) -> Lease:
    """The lease of the order that `text` names. Its exact id needs no file and no configuration."""
    if not project.backlog:
        raise _no_run(text)
    if text and (lease := await leases_of(project).read(text)).revision:
        return lease
    if is_operation(text):
        raise UsageError(f"{text} has never fired. `actors triggers` lists the triggers.")
    from actors.operations.backlog import glance

    corpus = await glance(project)
    return await corpus.leases.read(order_id(corpus.board, text))


def order_id(board: "Board", text: str) -> str:
    """For text that could have named a run, and does not."""
    if _RUN_ID.fullmatch(text.strip()) and not board.taken(text):
        raise _no_run(text)
    return board.resolve(text)


def hosts(project: Project) -> set[str]:
    """The live engines, but for the workers of seats."""
    return {it for it in project.live_engines() if not it.startswith(f"{SEAT}-")}


async def dispatchers(project: Project) -> set[str]:
    """The live engines, but for those that host a run of their own, as `actors run` does."""
    if not (engines := hosts(project)):
        return engines
    rows = await ReadModel(project.log, project.tables, RUNS).newest(_RECENT_RUNS)
    return engines - {row.owner for row in rows if not row.order}


def _no_run(text: str) -> UsageError:
    return UsageError(f"There is no run {text!r}. `actors runs` lists them.")


async def as_they_stand(project: Project, rows: list[RunRow]) -> list[RunRow]:
    if project.shared:
        from actors.operations.peers import ending_the_lost

        rows = await ending_the_lost(project, rows)
    engines = project.live_engines()
    return [_as_it_stands(project, row, engines) for row in rows]


def _as_it_stands(project: Project, row: RunRow, engines: set[str]) -> RunRow:
    hosted = row.owner in engines or project.elsewhere(row.owner)
    if row.ended_ms or hosted or (row.asks and row.open_ended):
        return row
    command = "actors up" if row.order else f"actors run --resume {row.run}"
    return replace(row, status="waiting", waits_for=f"`{command}`")
