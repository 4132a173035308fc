"""The folder that a run works in: opening it, and what the log is told of its files."""

import os
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from actors.ports.workspaces import Opened, Place
from actors.project import Project
from actors.reducers.errors import ActorsError, UnavailableError
from actors.reducers.runs.events import AttemptEnded, RunActivated, ScratchCopy
from actors.reducers.runs.machine import RunMachine
from actors.runs.aborting import portable

_Event = TypeVar("_Event", AttemptEnded, RunActivated)


class Scratch(NamedTuple):
    """A scratch folder as a step or a person has left it."""

    mark: int
    copy: ScratchCopy | None

    def added_to(self, event: _Event, machine: RunMachine) -> _Event:
        """Only what is news to the run."""
        mark = self.mark if self.mark != machine.scratch else None
        copy = self.copy if self.copy != machine.scratch_copy else None
        return replace(event, scratch=mark, scratch_copy=copy)


async def open_workspace(
    project: Project, place: Place, machine: RunMachine
) -> tuple[Opened, int | None]:
    """With the new mark of a scratch folder, if that was made from another host's."""
    workspaces = project.workspaces
    match machine.started.workspace:
        case "checkout":
            folder = os.path.join(project.root, machine.started.folder)
            return Opened(folder.rstrip("/") or "/", fresh=False), None
        case "none":
            mark = None
            if machine.scratch and not await _has_its_files(project, place, machine):
                await _restore(project, place, machine)
                mark = await workspaces.scratch_mark(place)
            return await workspaces.scratch(place), mark
    at, copy = machine.snapshot or machine.started.base, machine.process.copy
    assert at
    return await workspaces.worktree(place, at, copy, reset=machine.needs_reset), None


async def copy_scratch(project: Project, place: Place, machine: RunMachine) -> Scratch | None:
    """Only the mark, unless the run may move. None until a step leaves a file."""
    if not ((mark := await project.workspaces.scratch_mark(place)) or machine.scratch):
        return None
    if not project.scratch_copies:
        return Scratch(mark, None)
    # No step would make a person's edits again, so there is no copy to go back to.
    last = machine.scratch_copy if machine.active else None
    copy = await project.scratch_copies.take(place, last)
    if copy.withheld:
        copy = ScratchCopy(withheld=portable(project, place, copy.withheld))
    return Scratch(await project.workspaces.scratch_mark(place), copy)


async def _has_its_files(project: Project, place: Place, machine: RunMachine) -> bool:
    mark = await project.workspaces.scratch_mark(place)
    # With one host any mark will do, since a move to another disk changes it.
    return mark == machine.scratch if project.scratch_copies else bool(mark)


async def _restore(project: Project, place: Place, machine: RunMachine) -> None:
    copy, started = machine.scratch_copy or ScratchCopy(), machine.started
    files = "The files that its earlier steps left in its scratch folder are"
    id = started.order.id if started.order else started.run
    anew = f"it from the start: `actors retry {id}`."
    if not project.scratch_copies:
        raise ActorsError(f"{files} gone. Run {anew}")
    why = copy.withheld or "no copy of them is within its reach."
    if copy.digest:
        try:
            return await project.scratch_copies.restore(place, copy.digest)
        except UnavailableError:
            raise
        except ActorsError as error:
            why = f"their copy can't be used. {error}"
    raise ActorsError(
        f"{files} not on this host: {why} Retry it with --from where they are, or run {anew}"
    )
