"""Fetching what a run left on another peer out of its lease, before it goes on here."""

from collections.abc import Collection, Sequence

from actors.orders.desk import Desk
from actors.orders.peers.leases import shared
from actors.reducers.errors import ActorsError
from actors.reducers.orders.lease import Lease
from actors.reducers.peers.journals import last_owner
from actors.reducers.peers.machines import machine_of
from actors.reducers.peers.manifest import Work
from actors.reducers.peers.outputs import MOST_BYTES, outputs_of
from actors.reducers.records import Record
from actors.reducers.runs.machine import History, RunMachine
from actors.reducers.runs.replay import rebuild


async def missing_work(desk: Desk, lease: Lease) -> str | None:
    """Why the run can't go on here, if its files stayed on the machine that had it."""
    project = desk.services.project
    records = await project.log.read(f"run/{lease.run}")
    if not (records and project.elsewhere(owner := last_owner(records).owner)):
        return None
    work = await _work_of(desk, lease.run or "")
    if work.withheld:
        return f"Its work stayed on {machine_of(owner)}, because {work.withheld}"
    history: History = {}
    try:
        machine = rebuild(records, history)
    except ActorsError:
        return None  # its actor says what is wrong
    if machine.ended:
        return None
    return await _missing_artifact(desk, work, machine, history)


async def missing_results(
    desk: Desk, records: Sequence[Record], kept: Collection[str]
) -> str | None:
    """Why a retry can't keep the results of these steps here."""
    history: History = {}
    machine = rebuild(records, history)
    work = await _work_of(desk, machine.started.run)
    return await _missing_artifact(desk, work, machine, {it: history[it] for it in kept})


async def _work_of(desk: Desk, run: str) -> Work:
    return (await shared(desk.corpus.leases).manifest(desk.id)).work.get(run, Work())


async def _missing_artifact(
    desk: Desk, work: Work, machine: RunMachine, history: History
) -> str | None:
    project, outputs = desk.services.project, outputs_of(history)
    if stowage := desk.services.backlog.stowage:
        if work.stowed:
            await stowage.unload(work.stowed)
        if machine.snapshot and (paths := {it.digest: it.path for it in outputs if it.path}):
            await stowage.recover(paths, machine.snapshot)
    if not project.artifacts:
        return None
    for output in outputs:
        try:
            async for _ in project.artifacts.read(output.digest):
                pass
        except ActorsError:
            return (
                f"Its artifact {output.name!r} is on another machine, and not among the files "
                "that were published. Retry it from the step that makes that, or from the start. "
                "With publish_outputs = true under [coordination], up to "
                f"{MOST_BYTES >> 20} MiB of a run's artifacts go to the remote."
            )
    return None
