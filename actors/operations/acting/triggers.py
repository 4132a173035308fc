"""Firing triggers by hand, and looking at them. Neither needs an engine."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from msgspec import Struct, json

from actors.operations.looking.history import dispatchers, run_row
from actors.orders.controls import read_controls
from actors.orders.leases import Leases, leases_of
from actors.orders.triggers.requests import back_to, since_taken
from actors.ports.log import ConflictError
from actors.project import Project
from actors.reducers.control.requests import stream_of
from actors.reducers.errors import UsageError, suggestion
from actors.reducers.names import OPS
from actors.reducers.orders.lease import HELD, Lease
from actors.reducers.orders.scheduling.board import Row
from actors.reducers.process import Pinned
from actors.reducers.runs.inputs import plain_json
from actors.reducers.triggers import operation
from actors.reducers.triggers.firing import TriggerRequested, process_of, requests_of
from actors.reducers.triggers.trigger import Trigger, next_tick
from actors.runtime.journal import Journal

_LARGEST_INPUT_KB = 64  # it is kept on the lease, which is written again at each renewal


class Triggered(Struct, frozen=True):
    process: str
    queued: bool
    message: str


class LastFiring(Struct, frozen=True):
    id: str
    at_ms: int
    covers: int
    first_ms: int
    last_ms: int
    run: str | None
    status: str  # its run's, or "review"


class TriggerRow(Struct, frozen=True):
    """A `next_ms` in the past is due: it fires as soon as an engine runs."""

    process: str
    on: str
    overlap: str
    last: LastFiring | None
    next_ms: int | None
    requests: int
    skipped: int
    note: str


async def trigger(
    project: Project, name: str, input: object = None, key: str | None = None
) -> list[Triggered]:
    """Fire the process of that name, and those that wait for an event of that name.

    Each fires once for a `key`.
    """
    from actors.reducers.runs.machine import new_run  # `status` loads this module, and no run

    values = project.masks().fields(plain_json({} if input is None else input))
    if len(json.encode(values)) > _LARGEST_INPUT_KB << 10:
        raise UsageError(f"The input is over {_LARGEST_INPUT_KB} KiB. Pass the path of a file.")
    chosen = _addressed(project, name)
    for pinned, _ in chosen.values():
        new_run("", pinned, "", "none", input=values)  # refuse now, rather than fail later
    leases, engines, answers = await _leases(project), project.live_engines(), []
    hint = "" if await dispatchers(project) else " `actors up` runs it."
    if (await read_controls(project.require_backlog().coordination)).paused:
        hint = " It waits for `actors unpause`."
    for process, (_, on) in chosen.items():
        lanes = list(map(leases.known, operation.lanes_of(process)))
        # What a stopped engine left behind may be over as soon as the next one starts.
        lanes = [
            Lease(lease.order) if await _has_lapsed(project, lease, engines) else lease
            for lease in lanes
        ]
        refusal = operation.room(on, lanes).refusal
        if refusal and not (key and await _was_asked(project, process, key)):
            answers.append(Triggered(process, False, f"Skipped {process}: {refusal}."))
            continue
        await _enqueue(project, process, values, key)
        project.ring_engines()
        answers.append(Triggered(process, True, f"Triggered {process}.{hint}"))
    return answers


async def triggers(project: Project) -> list[TriggerRow]:
    leases, now_ms, rows = await _leases(project), project.clock.now_ms(), []
    for process, (_, on) in _triggered(project).items():
        lanes = list(map(leases.known, operation.lanes_of(process)))
        schedule = operation.armed(await leases.read(lanes[0].order), on.rule, now_ms)
        waiting = operation.unserved(schedule, await since_taken(project.log, process, schedule))
        last = None
        if firing := schedule.last:
            lease = leases.known(firing.subject)
            run = None if operation.is_owed(firing, lease) else lease.run
            row = await run_row(project, run) if run else None
            status: str = row.status if row else "waiting"
            status = "review" if run and operation.awaits_person(lease) else status
            times = (firing.at_ms, firing.covers, firing.first_ms, firing.last_ms)
            last = LastFiring(firing.subject, *times, run, status)
        next_ms = None if on.watch else next_tick(on, schedule.tick_ms)
        note = operation.room(on, lanes).refusal or schedule.why_skipped
        facts = (last, next_ms, len(waiting), schedule.skipped, note)
        rows.append(TriggerRow(process, on.rule, on.overlap, *facts))
    return rows


def standing(lease: Lease) -> tuple[Row, str]:
    """A firing as a row of orders, and what would move it on."""
    id, process = lease.order, process_of(lease.order)
    what = operation.describe(lease.firing) if lease.firing else ""
    if lease.change and operation.awaits_person(lease):
        reason = lease.note or f"{lease.change.branch} awaits review; firings skip until then"
        fix = f"`actors merge {id}`, or `actors cancel {id}` to leave it unmerged"
        return Row(id, what, process, "", "review", reason), fix
    if lease.phase == "parked" and not lease.cancelled_by:
        fix = f"`actors trigger {process}` fires it again, and `actors cancel {id}` dismisses it"
        return Row(id, what, process, "", "parked", lease.note), fix
    if not operation.is_free(lease):
        return Row(id, what, process, "", "running", lease.note), ""
    return Row(id, what, process, "", "done" if lease.phase == "closed" else "cancelled"), ""


def standings(leases: Iterable[Lease]) -> list[tuple[Row, str]]:
    return [standing(lease) for lease in leases if lease.firing]


async def _has_lapsed(project: Project, lease: Lease, engines: set[str]) -> bool:
    if lease.change and lease.phase in ("review", "parked"):
        return await project.require_backlog().reviews.merged(lease.change)
    return lease.phase in HELD and not (lease.holder in engines or project.elsewhere(lease.holder))


async def _leases(project: Project) -> Leases:
    leases = leases_of(project)
    await leases.read_all([OPS])
    return leases


async def _was_asked(project: Project, process: str, key: str) -> bool:
    """A key goes on record before it is used, so nothing older can have it."""
    received = await project.log.read(stream_of(key), limit=1)
    since = received[0].position if received else 0
    requests = await back_to(project.log, process, lambda it: it.position < since)
    return any(json.decode(it.data, type=TriggerRequested).key == key for it in requests)


async def _enqueue(project: Project, process: str, input: dict[str, Any], key: str | None) -> None:
    stream = requests_of(process)
    request = TriggerRequested(key or project.ids.mint("C", 12), project.principal, input)
    while True:
        journal = Journal(project.log, stream, await project.log.last(stream))
        if key and await _was_asked(project, process, key):
            return None
        with suppress(ConflictError):
            return await journal.append([request], project.clock.now_ms(), patient=False)


def _triggered(project: Project) -> dict[str, tuple[Pinned, Trigger]]:
    processes = project.definitions.config().processes
    return {name: (it, it.process.on) for name, it in processes.items() if it.process.on}


def _addressed(project: Project, name: str) -> dict[str, tuple[Pinned, Trigger]]:
    known = _triggered(project)
    if chosen := {key: it for key, it in known.items() if name in (key, it[1].event)}:
        return chosen
    if name in project.definitions.config().processes:
        raise UsageError(
            f'{name} has no trigger. Give it on = {{ event = "{name}" }} in actors.toml, '
            f"or use `actors run {name}`."
        )
    hint = suggestion(name, [*known, *(on.event for _, on in known.values() if on.event)])
    raise UsageError(f"There is no trigger or event {name!r}.{hint} `actors triggers` lists them.")
