"""Starting a team again: a plan first, and then that plan only."""

from msgspec import Struct

from actors.operations.looking.history import dispatchers
from actors.project import Project
from actors.reducers.errors import RefusedError, UsageError
from actors.reducers.team.model import Name
from actors.reducers.team.moves import Expire
from actors.reducers.team.overview.resuming import HOUR_MS, Action, Plan, plan
from actors.team.operations import tokens
from actors.team.operations.moving import make
from actors.team.operations.status import read


class Resumed(Struct, frozen=True):
    """After a live one, `plan` is what is left."""

    live: bool
    applied: list[Action]
    plan: Plan
    engines: int


async def team_resume(
    project: Project, live: bool = False, plan_digest: Name = "", confirm: bool = False
) -> Resumed:
    if len({live, bool(plan_digest), confirm}) > 1:
        raise UsageError(
            "To apply a plan, give all of --live, --plan-digest and --confirm. With none of them, "
            "`actors team resume` shows the plan and its digest."
        )
    applied = await _apply(project, plan_digest) if live else []
    return Resumed(live, applied, await _plan(project), len(await dispatchers(project)))


async def _apply(project: Project, digest: str) -> list[Action]:
    for hours_ago in (0, 1):
        if (current := await _plan(project, hours_ago)).digest == digest:
            break
    else:
        raise RefusedError(
            "That plan is stale: the team has changed since, or the plan has expired. Nothing was "
            "done. Run `actors team resume` for a new one."
        )
    overdue = tuple(it.target for it in current.actions if it.do != "revoke_token")
    if overdue:  # naming none would mean all
        await make(project, Expire(overdue))
    await tokens.revoke(project, [it.target for it in current.actions if it.do == "revoke_token"])
    project.ring_engines()
    return current.actions


async def _plan(project: Project, hours_ago: int = 0) -> Plan:
    seated, unseated = await tokens.with_and_without_seats(project)
    team, profile = await read(project)
    now_ms = project.clock.now_ms()
    return plan(team, profile, seated, unseated, now_ms, now_ms // HOUR_MS - hours_ago)
