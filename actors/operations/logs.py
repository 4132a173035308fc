"""Reading the log and what steps printed."""

from collections.abc import AsyncIterator
from itertools import islice

import anyio
from msgspec import Struct

from actors.operations.looking.history import find_run
from actors.operations.looking.pruned import pruned_notice
from actors.project import Project
from actors.reducers.errors import UsageError, suggestion
from actors.reducers.peers.journals import owners
from actors.reducers.peers.machines import machine_of
from actors.reducers.records import Record
from actors.reducers.runs.events import AttemptEnded, AttemptInterrupted, AttemptStarted, RunEvent
from actors.reducers.runs.replay import decode
from actors.reducers.runs.timeline import node_id
from actors.runtime.cursor import Cursor

_POLL_S = 0.1
_ATTEMPTS_A_POLL = 200  # so that following a wide run costs no more than a narrow one
_OVER = (AttemptEnded, AttemptInterrupted)


class Output(Struct, frozen=True):
    """A piece of what an attempt printed."""

    step: str
    attempt: int
    data: bytes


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
            event = _attempt_event(record)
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


def _attempt_event(record: Record) -> RunEvent | None:
    try:
        return decode(record.data) if record.type.startswith("Attempt") else None
    except ValueError:  # it is damaged, and the output of other attempts is still of use
        return None
