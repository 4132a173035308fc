"""Steering among peers, where the run may be on another machine or go there next."""

from msgspec.structs import replace

from actors.orders.peers.leases import SharedLeases
from actors.project import Project
from actors.reducers.errors import RefusedError
from actors.reducers.peers.manifest import Letter, Manifest
from actors.reducers.runs.events import Answered, EffectRecorded

_MOST_LETTERS = 100


async def post(project: Project, order: str, run: str, letter: Letter) -> bool:
    """Leave it on the lease for whoever holds that. False if an engine here can take it now."""
    leases = SharedLeases(project, lambda lease: None)
    if (lease := await leases.read(order)).holder in project.live_engines() and lease.run == run:
        return False

    def with_letter(manifest: Manifest) -> Manifest:
        lease = leases.known(order)
        if (lease.phase, lease.run) != ("running", run):
            raise RefusedError(f"{run} is no longer running. `actors show {run}` says more.")
        if any(it.key == letter.key for it in manifest.letters):
            return manifest
        for it in manifest.letters:
            if isinstance(it, Answered) and isinstance(letter, Answered) and it.step == letter.step:
                raise RefusedError(f"{it.by} has already answered {it.step} of {run}.")
        if len(manifest.letters) >= _MOST_LETTERS:
            raise RefusedError(f"{run} has {_MOST_LETTERS} commands waiting for its engine.")
        return replace(manifest, letters=(*manifest.letters, letter))

    await leases.amend(order, with_letter)
    return True


async def resolve(project: Project, order: str, run: str, event: EffectRecorded) -> bool:
    """Record it on the lease, for the next run. False if the lease has left that run behind."""
    leases = SharedLeases(project, lambda lease: None)
    await leases.read(order)
    if run not in ((seen := await leases.manifest(order)).run, seen.keeper):
        return False

    def with_event(manifest: Manifest) -> Manifest:
        earlier = manifest.resolved.get(run, ())
        moved_on = (manifest.run, manifest.keeper) != (seen.run, seen.keeper)
        if moved_on or any(it.step == event.step for it in earlier):
            raise RefusedError(f"Someone else is resolving {run}. Look, then ask again.")
        return replace(manifest, resolved=manifest.resolved | {run: (*earlier, event)})

    await leases.amend(order, with_event)
    return True
