"""The system actor that starts, drains and retires delegated seats.

It ends no process. A retired seat's token is refused, and its program then leaves by itself.
"""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import anyio

from actors.ports.log import ConflictError
from actors.project import Project
from actors.reducers.config import Config
from actors.reducers.errors import ActorsError, RefusedError, UsageError
from actors.reducers.team import moves
from actors.reducers.team.capacity.config import Delegation
from actors.reducers.team.capacity.delegation import STREAM, SeatRequested, refusal, surplus
from actors.reducers.team.capacity.pressure import CapacityRequest
from actors.runtime.diagnostics import warn
from actors.runtime.journal import Journal
from actors.team.board.looking import diagnoses, history, stoppage
from actors.team.operations.moving import kernel_of, make
from actors.team.operations.seats import team_bind_role, team_onboard_seat, team_retire_seat

if TYPE_CHECKING:
    from actors.engine import Engine

Poll = Callable[[], int | None]  # for an exit code
Launch = Callable[[str, str, Mapping[str, str], str], Poll]  # command, folder, variables, output

_PARTING_S = 20  # a seat that is not drained by then goes on with no engine to mind it
_REST_S = 2
_LONGEST_REST_S = 15
_RESTS = 20  # times as long as a look took, if that is longer


class Hiring:
    def __init__(self, project: Project, launch: Launch) -> None:
        self._project = replace(project, principal="capacity")
        self._launch = launch
        self._started: set[str] = set()
        self._running: dict[str, Poll] = {}
        self._unfinished = False  # a seat that was started had not gone, at the last look

    def is_needed(self, config: Config) -> bool:
        """If not, only a change of the configuration can give it work."""
        delegated = config.team and config.team.capacity.delegate
        return bool(delegated or self._unfinished or self._running)

    async def look(self, config: Config, *, paused: bool = False) -> None:
        """Start one seat at most, since the next decision must see it."""
        project, delegated = self._project, config.team.capacity.delegate if config.team else {}
        self._reap()
        # Before the history: if another engine starts a seat after this, our append fails.
        last = await project.log.last(STREAM)
        if not (last or delegated):
            return
        past = await history(project)
        team, hires = await kernel_of(project).read(), list(past.hires.values())
        self._unfinished = any(it.seated for it in hires)
        now_ms = project.clock.now_ms()
        busy = {it.custody.seat for it in team.taken.values() if it.custody and it.holder}
        for hire in surplus(delegated, hires, busy, now_ms):
            await self._dismiss(hire.seat)
        roles = {role for role, it in delegated.items() if not refusal(role, it, hires, now_ms)}
        if not any(any(team.queue(role)) for role in roles):
            return
        for found in await diagnoses(project, config, team, past):
            if found.request and found.load.role in roles:
                if not await stoppage(project, config, paused):
                    journal = Journal(project.log, STREAM, last)
                    await self._start(journal, found.request, delegated[found.load.role])
                return

    async def part(self) -> None:
        """With no engine to mind their terms, the seats that this one started take no more."""
        if self._started:
            for hire in (await history(self._project)).hires.values():
                if hire.seated and hire.seat in self._started:
                    await self._dismiss(hire.seat)

    async def _start(self, journal: Journal, request: CapacityRequest, terms: Delegation) -> None:
        project, role = self._project, request.load.role
        seat = project.ids.mint(role[:40], 6).lower()
        try:
            await journal.append([SeatRequested(seat, request)], project.clock.now_ms())
        except ConflictError:
            return
        self._started.add(seat)
        token = (await team_onboard_seat(project, seat, role)).token
        # If this engine stalled for long, another has taken it for dead and used the room.
        seated = [
            it.seat
            for it in (await history(project)).hires.values()
            if it.seated and it.role == role
        ]
        if seat not in seated or len(seated) > terms.max_seats:
            return await self._dismiss(seat)
        await team_bind_role(project, seat)
        told = {"ACTORS_TOKEN": token, "ACTORS_SEAT": seat, "ACTORS_ROLE": role, "ACTORS_URL": ""}
        self._running[seat] = self._launch(terms.command, project.root, told, self._output(seat))

    async def _dismiss(self, seat: str) -> None:
        # The kernel refuses to retire a seat that has custody. And another engine may be quicker.
        with suppress(RefusedError, UsageError):
            await make(self._project, moves.Drain(seat=seat))
            await team_retire_seat(self._project, seat, force=True)

    def _reap(self) -> None:
        for seat, poll in list(self._running.items()):
            if (code := poll()) is not None:
                del self._running[seat]
            if code:
                warn(f"the command of {seat} exited with {code}", output=self._output(seat))

    def _output(self, seat: str) -> str:
        return os.path.join(self._project.store, "capacity", f"{seat}.log")


async def hire(launch: Launch, engine: "Engine") -> None:
    orders, clock = await engine.orders(), engine.project.clock
    hiring = Hiring(engine.project, launch)
    try:
        while True:
            began_ms, config = clock.elapsed_ms(), orders.config()
            changed = orders.corpus.changed.next()  # as it is by a new configuration
            # It has no processes while a branch under review has changed the files.
            if config.team and config.processes:
                paused = orders.draining or orders.corpus.board.controls.paused
                await hiring.look(config, paused=paused)
            rest_s = _RESTS * (clock.elapsed_ms() - began_ms) / 1000
            await anyio.sleep(min(max(_REST_S, rest_s), _LONGEST_REST_S))
            if not hiring.is_needed(config):
                await changed.wait()
    except anyio.get_cancelled_exc_class():
        with anyio.move_on_after(_PARTING_S, shield=True), suppress(ActorsError):
            await hiring.part()
        raise
