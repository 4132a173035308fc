"""Finding runs and leases, and saying how they stand."""

import re
from typing import TYPE_CHECKING

from msgspec.structs import replace

from actors.operations.live.pages import Limit
from actors.orders.leases import leases_of
from actors.ports.presence import SEAT
from actors.project import Project
from actors.reducers.errors import UsageError
from actors.reducers.names import is_operation
from actors.reducers.orders.lease import Lease
from actors.reducers.views import RUNS, RunRow
from actors.runtime.cursor import ReadModel

if TYPE_CHECKING:
    from actors.reducers.orders.scheduling.board import Board

_RECENT_RUNS = 1000
_RUN_ID = re.compile(r"R-\d*[A-Z]\w*", re.IGNORECASE)


async def runs(project: Project, limit: Limit | None = None) -> list[RunRow]:
    """Newest first."""
    rows = await ReadModel(project.log, project.tables, RUNS).newest(limit)
    return await as_they_stand(project, rows)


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
    from actors.operations.looking.backlog import glance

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
