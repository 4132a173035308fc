"""What a project gains by having a [team]."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from actors.project import Project, SystemActor
from actors.team.grants import effect_seat
from actors.team.kernel import Kernel
from actors.team.runs.gate import KernelGate

if TYPE_CHECKING:
    from actors.engine import Engine
    from actors.ports.seats import SeatFiles
    from actors.substrate.git.repository import Repository


def with_team(project: Project, repository: "Repository | None") -> Project:
    project = replace(project, seat_files=cache(partial(_seat_files, project, repository)))
    gate = KernelGate(project)
    actors = [
        SystemActor("team-bridge", partial(_bridge, gate)),
        SystemActor("jira-projector", partial(_jira, gate.kernel), dispatching=True),
        SystemActor("chat-projector", partial(_chat, gate.kernel), dispatching=True),
        SystemActor("team-capacity", _hire, dispatching=True),
    ]
    seat_of = partial(effect_seat, gate.kernel)
    return replace(project, gate=gate, effect_seat=seat_of, actors=tuple(actors))


def tour(folder: str | None, say: Callable[[str], None]) -> str:
    """Play `actors demo --team` in a new repository, and return its path."""
    from actors.substrate.tour.story import tell

    return str(tell(Path(folder) if folder else None, say))


async def _bridge(gate: KernelGate, engine: "Engine") -> None:
    from actors.team.runs.bridge import bridge

    await bridge(gate, engine)


async def _jira(kernel: Kernel, engine: "Engine") -> None:
    if jira := kernel.profile.jira:
        from actors.root.projections import project_to_jira

        return await project_to_jira(engine, jira)
    from actors.team.projections.issues import lift_holds

    await lift_holds(kernel)


async def _chat(kernel: Kernel, engine: "Engine") -> None:
    if chat := kernel.profile.chat:
        from actors.root.projections import project_to_chat

        await project_to_chat(engine, chat)


async def _hire(engine: "Engine") -> None:
    from actors.substrate.engines.launching import launch
    from actors.team.board.hiring import hire

    await hire(launch, engine)


def _seat_files(project: Project, repository: "Repository | None") -> "SeatFiles":
    from actors.root.seats import seat_files

    return seat_files(project, repository)
