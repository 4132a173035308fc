"""What an order's actor does besides, because its lease passes between machines."""

from contextlib import suppress

from msgspec.structs import replace

from actors.orders.desk import Desk
from actors.orders.peers.leases import shared
from actors.orders.peers.lookout import RELEASED
from actors.ports.workspaces import Place
from actors.reducers.errors import ActorsError, RefusedError, UnavailableError
from actors.reducers.orders.custody import StaleError
from actors.reducers.orders.lease import HELD, Lease
from actors.reducers.peers.journals import last_owner
from actors.reducers.peers.manifest import Manifest
from actors.reducers.runs.events import Kept
from actors.runtime.diagnostics import warn


async def stand_back(desk: Desk, lease: Lease) -> None:
    """Save the work that another machine has overtaken, and own up to what it cost."""
    services, project = desk.services, desk.services.project
    if lease.phase in HELD and not project.elsewhere(lease.holder):
        return
    if places := await project.workspaces.places(desk.id):
        in_use = {ticket.place for ticket in services.runs.tickets.values()}
        # A scratch folder keeps its name through a takeover, so an engine here may be in it by now.
        gone = lease.phase == "closed" or (lease.worktree and project.elsewhere(lease.holder))
        for place in set(places) - in_use:
            if place.epoch < lease.workspace or (gone and place.epoch <= lease.fence):
                await _save(desk, place)
    with suppress(UnavailableError):
        await shared(desk.corpus.leases).report_spending(desk.id)


async def drop_stale_workspace(desk: Desk, lease: Lease, kept: Kept) -> None:
    """`retry --from` keeps its workspace, but one that is here is older than a peer's run."""
    project, place = desk.services.project, Place(desk.id, lease.workspace)
    if kept.scratch and kept.scratch == await project.workspaces.scratch_mark(place):
        return  # the peer never had these files, and they may be the only copy
    records = await project.log.read(f"run/{kept.run}")
    if records and project.elsewhere(last_owner(records).owner):
        await project.workspaces.discard(place)


async def deliver_letters(desk: Desk, lease: Lease) -> None:
    """A letter leaves the lease in the swap that publishes the journal which has it."""
    leases, runs = shared(desk.corpus.leases), desk.services.runs
    assert lease.run
    letters = (await leases.manifest(desk.id)).letters
    for letter in letters:
        if lease.run not in runs.tickets:
            return
        try:
            await runs.signal(lease.run, letter)
        except RefusedError as error:
            warn("command not obeyed", error, order=desk.id, by=letter.by)

    def without(manifest: Manifest) -> Manifest:
        return replace(manifest, letters=tuple(it for it in manifest.letters if it not in letters))

    if letters:
        with suppress(UnavailableError):  # delivering one twice changes nothing
            await leases.publish(
                desk.id, desk.me, lease.fence, desk.services.heartbeat.expiry, without
            )


async def release(desk: Desk, lease: Lease) -> None:
    """The engine is stopping, and its steps have ended: no peer need wait for the expiry."""
    desk.services.heartbeat.let_go(lease.run or "")
    if lease.expires_ms == RELEASED:
        return
    with suppress(StaleError, UnavailableError):
        await shared(desk.corpus.leases).publish(desk.id, desk.me, lease.fence, lambda: RELEASED)


async def _save(desk: Desk, place: Place) -> None:
    workspaces = desk.services.project.workspaces
    try:
        await workspaces.discard(place)
    except ActorsError as error:
        warn("workspace kept", error, folder=workspaces.folder(place))
