"""How a run came by its state."""

from typing import Any

from actors.operations.live.pages import Count
from actors.operations.live.runs import stream_of
from actors.operations.registry import perform
from actors.project import Project
from actors.reducers.provenance.lineage import Why
from actors.reducers.replay.moment import Moment


async def run_state(project: Project, run: str, at: Count | None = None) -> Moment:
    """The run just after one of its events, with who wrote each field. By default, its last."""
    await stream_of(project, run)
    moment: Moment = await perform("moment", project, target=run, at=at)
    return moment


async def run_why(project: Project, run: str, field: str) -> Why:
    """One field of the run's state, walked back to its claims and sources."""
    await stream_of(project, run)
    why: Why = await perform("why", project, target=run, field=field)
    return why


async def run_provenance(project: Project, run: str) -> dict[str, Any]:
    """The whole run as PROV-JSON."""
    await stream_of(project, run)
    document: dict[str, Any] = await perform("provenance", project, target=run)
    return document
