"""The state of any actor, now or at an earlier version, and the leases."""

from typing import Any

from msgspec import Struct, json
from msgspec.structs import asdict

from actors.operations.acting import scheduling
from actors.operations.acting.triggers import triggers
from actors.operations.inspection.addresses import SYSTEM, Address, resolve
from actors.operations.inspection.messages import stream_of
from actors.operations.inspection.tree import actors
from actors.operations.looking import replaying
from actors.operations.looking.history import find_lease, run_row
from actors.orders.controls import read_controls
from actors.orders.leases import leases_of
from actors.project import Project
from actors.reducers.errors import UsageError
from actors.reducers.orders import custody
from actors.reducers.orders.lease import Lease
from actors.reducers.orders.logged import replay_into, replayed
from actors.reducers.pools import PoolUsed, current
from actors.reducers.supervision import ActorRow
from actors.reducers.triggers.firing import subject_of
from actors.runtime.cursor import Cursor

_NEXT_ORDERS = 10


class ActorState(Struct, frozen=True):
    """A system actor's version is a position in the log. `hosts` is of now, by engine."""

    address: str
    version: int
    latest: int
    hosts: dict[str, ActorRow]
    unanswered: list[str]  # engines, any of which may host it too
    state: Any


class Custody(Struct, frozen=True):
    lease: Lease
    holder_alive: bool


async def state(project: Project, address: str, at: int | None = None) -> ActorState:
    actor = await resolve(project, address)
    if actor.kind == "system":
        latest = await project.log.end()
    else:
        last = await project.log.last(stream_of(actor))
        latest = last.version if last else 0
    if at is not None and at > latest:
        raise UsageError(f"{actor} has no version {at}. Its latest is {latest}.")
    version = latest if at is None else at
    found: Any
    match actor.kind:
        case "run":
            found = await replaying.moment(project, actor.name, version)
        case "system":
            found = await _system(project, actor.name, at)
        case "pool":
            found = await pool_use(project, actor.name, at)
        case _ if at is not None:
            records = (await project.log.read(stream_of(actor)))[:at]
            found = replayed(Lease(stream_of(actor).removeprefix("order/")), records)
        case "order":
            found = await find_lease(project, actor.name)
        case _:
            (row,) = (it for it in await triggers(project) if it.process == actor.name)
            found = asdict(row) | {"phase": (await _lease_of(project, actor)).phase}
    listed_as = str(actor) if actor.kind == "system" else stream_of(actor)
    trees = await actors(project)
    hosts = {it.engine: row for it in trees for row in it.actors if row.address == listed_as}
    unanswered = [tree.engine for tree in trees if tree.problem]
    return ActorState(str(actor), version, latest, hosts, unanswered, found)


async def holders(project: Project, address: str | None = None) -> list[Custody]:
    """The actor's lease, or all that are neither open nor closed."""
    if address:
        found = [await _lease_of(project, await resolve(project, address))]
    else:
        found = [it for it in await _all_leases(project) if it.phase not in ("open", "closed")]
    engines = project.live_engines()
    return [Custody(lease, lease.holder in engines) for lease in found]


async def pool_use(project: Project, name: str, at: int | None = None) -> dict[str, Any]:
    """The limits are today's, whatever the version."""
    pool, stream = project.definitions.config().pools[name], f"pool/{name}"
    record = (await project.log.read(stream))[at - 1] if at else await project.log.last(stream)
    use = json.decode(record.data, type=PoolUsed) if record else PoolUsed()
    if not at:
        use = current(use, pool, project.live_engines(), "", 0, project.clock.now_ms())
    facts: dict[str, Any] = {"running": sum(use.running.values()), "concurrency": pool.concurrency}
    if pool.rate:
        facts |= {"started": sum(n for _, n in use.starts), "rate": pool.rate, "per": pool.per}
    return facts


async def _lease_of(project: Project, actor: Address) -> Lease:
    if actor.kind == "trigger":
        return await leases_of(project).read(subject_of(actor.name))
    if actor.kind == "order":
        return await find_lease(project, actor.name)
    if actor.kind == "run" and (row := await run_row(project, actor.name)) and row.order:
        return await find_lease(project, row.order)
    raise UsageError(f"{actor} has no lease. Only orders, their runs and triggers do.")


async def _system(project: Project, name: str, at: int | None) -> dict[str, Any]:
    actor = SYSTEM[name]
    facts: dict[str, Any] = {"job": actor.job}
    if actor.phases and project.backlog:
        found = await (_all_leases(project) if at is None else _leases_at(project, at))
        facts |= {phase: [it.order for it in found if it.phase == phase] for phase in actor.phases}
    elif at is not None:
        raise UsageError(f"The {name} keeps no state that has versions. Try `history {name}`.")
    if at is None and name == "dispatcher":
        controls = await read_controls(project.require_backlog().coordination)
        facts |= {
            "paused": controls.paused,
            "paused_orders": sorted(controls.paused_orders),
            "failed_in_a_row": controls.failed,
            "next": [it.id for it in (await scheduling.next(project))[:_NEXT_ORDERS]],
        }
    if at is None and name == "trigger-service":
        facts["triggers"] = [row.process for row in await triggers(project)]
    return facts


async def _all_leases(project: Project) -> list[Lease]:
    found: list[Lease] = []
    await leases_of(project, found.append).read_all()
    return found


async def _leases_at(project: Project, position: int) -> list[Lease]:
    found: dict[str, Lease] = {}
    cursor = Cursor(project.log, 0, custody.MOVE_TYPES)
    async for page in cursor.pages():
        replay_into(found, (record for record in page if record.position <= position))
    return list(found.values())
