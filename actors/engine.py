"""The engine: the host of the actors, in `actors up` and in any process that starts a run."""

import asyncio
import os
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup
from msgspec import json
from msgspec.structs import replace

from actors.bookkeeper import VIEWS, keep_books
from actors.inbox import Inbox
from actors.ports.executor import Executor
from actors.ports.presence import Presence
from actors.project import Project
from actors.reducers.commands import AnswerRun, CancelRun, CommandSent, SignalRun, as_input, taken
from actors.reducers.durations import millis
from actors.reducers.runs.events import RunCancelled
from actors.reducers.runs.machine import RunMachine
from actors.reducers.supervision import ActorRow, EngineTree
from actors.runs.accounts import Accounts
from actors.runs.host import Runs
from actors.runs.standalone import Standalone
from actors.runtime.roster import Roster, current_roster
from actors.runtime.supervisor import keep_running
from actors.runtime.waking import Pulse, wait_at_most

if TYPE_CHECKING:
    from actors.orders.system.host import Allowance, Orders

# How long a stopping engine lets verdicts finish. The next engine finishes what is left.
_SETTLE_S = 3
_HANDOVER_S = 20  # instead, if its leases have to be pushed
_PASSIVE_RUNS_LISTED = 200


class Engine:
    def __init__(
        self, tasks: TaskGroup, project: Project, presence: Presence, executor: Executor, jobs: int
    ) -> None:
        self.project = project
        self.presence = presence
        self.changed = Pulse()  # fires when a run, a lease or the corpus has moved
        self.runs = Runs(tasks, project, presence, executor, jobs, self.changed)
        self.standalone = Standalone(tasks, project, presence, self.runs, self._mint)
        self.rung = Pulse()
        self.views = [*VIEWS]  # the read models that it keeps current
        self._tasks = tasks
        self._jobs = jobs
        self._roster = current_roster()
        self._started_ms = project.clock.now_ms()
        self._grace_s = millis(project.definitions.config().engine.grace) / 1000
        self._orders: Orders | None = None
        self._loading = asyncio.Lock()
        presence.on_ring(self.rung.fire)

    async def dispatch(
        self,
        only: Collection[str] = (),
        *,
        drain: bool = False,
        allowance: "Allowance | None" = None,
    ) -> "Orders":
        """Start working through the backlog, or only these orders."""
        from actors.orders.system.following import follow

        if admit := self.project.require_backlog().admit:
            await admit()
        await follow(self._tasks, self.project, self.rung.fire)
        position = await self.project.log.end()
        orders = await self.orders()
        chosen = {orders.corpus.board.resolve(text) for text in only}
        orders.corpus.board.set_only(chosen)
        orders.draining = drain
        orders.allowance = allowance or orders.allowance
        await orders.dispatch(chosen, self.rung, position)
        self.start_actors(dispatching=True)
        return orders

    def start_actors(self, *, dispatching: bool) -> None:
        for actor in self.project.actors:
            if actor.dispatching == dispatching:
                self._tasks.start_soon(keep_running, actor.name, partial(actor.run, self))

    async def orders(self) -> "Orders":
        from actors.orders.corpus import Corpus
        from actors.orders.system.host import Orders

        async with self._loading:
            if self._orders is None:
                corpus = Corpus(self.project, self.changed)
                await corpus.load()
                self._orders = Orders(self._tasks, self.project, self.presence, self.runs, corpus)
            return self._orders

    async def _mint(self, run: RunMachine) -> tuple[str, ...]:
        from actors.orders.minting import mint_alone

        return await mint_alone(self.project, (await self.orders()).corpus, run)

    async def handle(self, envelope: CommandSent) -> str:
        command = envelope.command
        if isinstance(command, SignalRun | AnswerRun):
            await self.runs.signal(command.run, as_input(command, envelope.principal, envelope.key))
            return taken(command)
        if not isinstance(command, CancelRun):
            return await (await self.orders()).steer(command.order, envelope)
        if command.run not in self.runs.tickets:
            await self.standalone.resume(command.run, RunCancelled(envelope.principal))
        else:
            self.runs.post(command.run, RunCancelled(envelope.principal))
        return f"Cancelled {command.run}."

    def tree(self) -> EngineTree:
        roster, runs, masks = self._roster, self.runs, self.project.masks()
        passive = [f"run/{run}" for run in runs.tickets if run not in roster.families["run"]]
        rows = {row.address: row for row in roster.rows(passive[:_PASSIVE_RUNS_LISTED])}

        def described(row: ActorRow) -> ActorRow:
            ticket = runs.tickets.get(row.address.removeprefix("run/"))
            order = ticket.place.owner if ticket and ticket.custody else None
            error = row.last_error and masks.text(row.last_error).encode(errors="replace").decode()
            return replace(row, order=order, last_error=error)

        return EngineTree(
            self.presence.me,
            pid=os.getpid(),
            started_ms=self._started_ms,
            dispatches="dispatcher" in rows,
            draining=bool(self._orders and self._orders.draining),
            jobs=self._jobs,
            slots=tuple(run for run in runs.tickets if run in runs.slots),
            actors=tuple(map(described, rows.values())),
            unlisted=sum(address not in rows for address in passive),
        )

    async def stop(self) -> None:
        """End every step, and record that it is to run again."""
        if self._orders:
            self._orders.draining = True
        self.runs.suspend()
        with anyio.move_on_after(self._grace_s + _SETTLE_S):
            await self.changed.until(lambda: not self.runs.tickets)
        shared = self.project.shared
        with anyio.move_on_after(_HANDOVER_S if shared and not shared.trouble else _SETTLE_S):
            while self.standalone.finishing or (self._orders and self._orders.busy):
                await wait_at_most(self.changed.next(), 0.05)
            if shared:
                await Accounts(self.project).report_day()


@asynccontextmanager
async def open_engine(project: Project, jobs: int | None = None) -> AsyncIterator[Engine]:
    jobs = jobs or project.definitions.config().engine.jobs
    position = await project.log.end()
    failure: Exception | None = None
    async with project.join() as (presence, executor), anyio.create_task_group() as tasks:
        with (
            Roster(project.clock.now_ms).enrolling(),
            presence.answering(lambda: json.encode(engine.tree())),
        ):
            engine: Engine = Engine(tasks, project, presence, executor, jobs)
            inbox = Inbox(project, presence.me, position, engine.handle, engine.runs.reopen)
            tasks.start_soon(
                keep_running, "inbox", partial(inbox.run, engine.rung), inbox.unanswered
            )
            bookkeeper = partial(keep_books, project, engine.changed, engine.views)
            tasks.start_soon(keep_running, "bookkeeper", bookkeeper)
            engine.start_actors(dispatching=False)
            try:
                yield engine
            except Exception as error:
                failure = error  # raised below, so that the caller gets it bare and not in a group
            await engine.stop()
        tasks.cancel_scope.cancel()
    if failure:
        raise failure
