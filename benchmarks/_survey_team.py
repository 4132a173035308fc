"""The survey's commands of `actors team`."""

import asyncio
import json
from pathlib import Path

from _figures import Figures
from _support import ACTORS, client, engine, run
from team import Bulk, done

from actors.reducers.team import moves
from actors.root import open_project
from actors.team.kernel import Kernel

_CONFIG = """
[team]
roles.builder = { seats = 9 }
roles.designer = { seats = 9 }
roles.tester = { seats = 9 }

[process.design]
steps.draw = { role = "designer" }
"""
_SEATING = """
team bind-role ann | team bind-role ben | team bind-role cy | team add-secondary-role cy tester
team switch-role cy tester | team replace-seat cy | team retire-seat cy --force
submit Design --id G-1 --kind design | submit Design --id G-2 --kind design
up --until-idle --only G-1 --only G-2
team status | team queue | team queue builder --limit 20 | team capacity | team brief
team brief G-1 | team incidents | team projections | team resume
"""
_WORKING = """
team show $ITEM | team checkout $ANN | team heartbeat $ANN | ! team release $ANN
team handover offer --to ben --next Finish $ANN | team handover show $ITEM $BEN
team handover accept $ITEM $BEN | team replace-seat ben | team accept-orphan $ITEM $ANN
team submit -m Done $ANN | team work --command true --until-idle $ANN
"""


def team_commands(root: Path, items: int, figures: Figures) -> None:
    """`items` are queued, and as many are finished."""
    with (root / "actors.toml").open("a") as config:
        config.write(_CONFIG)
    asyncio.run(_fill(root, items))
    run(root, ACTORS, "team", "status")  # which leaves a checkpoint
    tokens = {}
    for seat in ("ann", "ben", "cy"):
        file = Path.home() / f"{seat}.token"
        file.write_text(figures.command(root, "team onboard-seat $SEAT designer", SEAT=seat))
        tokens[seat.upper()] = f"--token-file={file}"
    figures.commands(root, _SEATING)
    item = json.loads(figures.command(root, "team claim --json $ANN", **tokens))["item"]["id"]
    figures.commands(root, _WORKING, ITEM=item, **tokens)
    hold = json.loads(figures.command(root, "team hold --role builder -m Wait --json"))
    figures.command(root, "team lift-hold $HOLD", HOLD=hold["hold"]["id"])
    with figures.timed("status, with a team"):
        run(root, ACTORS, "status")
    run(root, ACTORS, "pause")
    with engine(root), client(root) as api:
        for name in ("GET /v1/team, at first", "GET /v1/team"):
            with figures.timed(name):
                api.get("/v1/team").raise_for_status()


async def _fill(root: Path, items: int) -> None:
    async with open_project(root) as project, Bulk(Kernel(project)) as bulk:
        bulk.do(moves.Onboard("bulk", "builder"))
        bulk.do(moves.Bind(seat="bulk"))
        seat = bulk.team.seats["bulk"].incarnation
        for number in range(items):
            bulk.enqueue(work := f"old-{number}")
            bulk.do(done(bulk.do(moves.Claim(f"{work}/build"), seat)), seat)
            bulk.do(moves.Complete(work))
        for number in range(items):
            bulk.enqueue(f"new-{number}")
