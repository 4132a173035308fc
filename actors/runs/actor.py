"""One activation of a run: apply the messages, append what they caused, and only then act."""

import asyncio
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import partial
from math import ceil, inf
from typing import TYPE_CHECKING, Protocol

import anyio
from msgspec import Struct
from msgspec.structs import replace

from actors.ports.executor import Stop
from actors.ports.workspaces import Place
from actors.project import Project
from actors.reducers.errors import ActorsError, RefusedError, UnavailableError
from actors.reducers.graph.format import Agent
from actors.reducers.records import Event
from actors.reducers.runs.attempt import ASKED_AGAIN
from actors.reducers.runs.effects.intent import Bytes
from actors.reducers.runs.effects.ledger import has_effects
from actors.reducers.runs.events import (
    AttemptEnded,
    AttemptStarted,
    AttemptStopping,
    BytesSeen,
    BytesWanted,
    Input,
    RunActivated,
    RunAdopted,
    SessionOpened,
    Spent,
    TimeSpent,
    WaitEnded,
    WaitStarted,
)
from actors.reducers.runs.job import Job, Result, Session, Stopped, Usage
from actors.reducers.runs.machine import RunMachine
from actors.reducers.runs.replay import rebuild
from actors.runs.aborting import aborted
from actors.runs.agents import Agents, Start
from actors.runs.effects import executor_of, with_earlier_effects
from actors.runs.pools import Pools
from actors.runs.slots import Slots
from actors.runs.workspace import Scratch, copy_scratch, open_workspace
from actors.runtime.journal import Journal
from actors.runtime.mailbox import Mailbox
from actors.runtime.timers import Timers
from actors.runtime.waking import Pulse, patiently

if TYPE_CHECKING:
    from actors.runs.gated import Gated

# A run that only waits leaves memory after this long, so short waits need no replay.
_LINGER_S = 5
_MOST_LINGERING = 64  # any others leave at once


class CustodyLostError(RefusedError):
    """The run is someone else's now."""


class Abandon(Struct, frozen=True):
    """Stop the children and write nothing more."""


class AskKernel(Struct, frozen=True):
    """One of the run's waits for a role may be over."""


Message = Input | Abandon | AskKernel | BytesWanted


class Publisher(Protocol):
    """Shows a run to the machines that may take it over."""

    async def adopted(self) -> None:
        """Return once they can see that it has a new owner."""

    def recorded(self, batch: Iterable[Event]) -> None: ...

    def send(self, start: Start, job: Job, done: Callable[[Result], None]) -> Stop:
        """Start an effect once they can see its intent, and never before."""


class Custody(Protocol):
    async def holds(self, run: str) -> bool: ...


@dataclass(slots=True)
class Ticket:
    """This engine's claim on a run, which outlasts each activation."""

    run: str
    place: Place
    on_over: Callable[[RunMachine | Exception], None]
    fence: int = 0
    custody: Custody | None = None
    new: RunMachine | None = None  # until its start is recorded
    publisher: Publisher | None = None
    on_durable: Callable[[], None] | None = None
    previous_owner: str | None = None  # without a lease, it may be adopted only from this one
    adopted: bool = False
    behind: bool = False  # its stream may have grown since its actor read it
    pooled: bool = False  # some step of it has queued for a pool
    paused: bool = False  # some agent of it has waited since they were last woken
    listeners: tuple[asyncio.Future[Collection[str]], ...] = ()

    def tell_listeners(self, signalled: Collection[str]) -> None:
        """Give those who sent a signal the keys of the signals that are durable."""
        listeners, self.listeners = self.listeners, ()
        for listener in listeners:
            if not listener.done():
                listener.set_result(set(signalled))


@dataclass(frozen=True)
class Services:
    """What all the runs of an engine share."""

    project: Project
    me: str
    dead: Callable[[str], bool]
    start: Callable[[Job, Callable[[Result], None]], Stop]  # by way of its pool, if it has one
    agents: Agents
    pools: Pools
    slots: Slots
    timers: Timers
    changed: Pulse
    post: Callable[[str, Message], None]
    lingering: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_MOST_LINGERING))


class RunActor:
    _machine: RunMachine
    _journal: Journal

    def __init__(self, services: Services, ticket: Ticket, mailbox: Mailbox[Message]) -> None:
        self._services = services
        self._project = services.project
        self._ticket = ticket
        self._mailbox = mailbox
        self._unwritten: list[Event] = []
        self._now_ms = 0
        self._folder = ""
        self._counted_s = 0.0  # the loop time up to which TimeSpent has been sent
        self._stops: dict[str, Stop] = {}
        self._abandoned = False
        self._unrecorded: list[Spent] = []
        self._gated: Gated | None = None
        if self._project.gate:
            self._answer_to_team()

    def _answer_to_team(self) -> None:
        from actors.runs import gated

        self._gated = gated.Gated(self._project.gate, self._mailbox.post)

    async def live(self) -> RunMachine:
        """Return when the run has ended, is suspended, or has nothing to do for a while."""
        try:
            await self._open()
            while await self._turn():
                pass
            return self._machine
        except Exception:
            self._ticket.adopted = False
            await self._abandon_attempts()
            await self._save_spending()
            await self._services.agents.give_back(self._ticket.run)
            raise
        finally:
            self._services.slots.release(self._ticket.run)

    async def _open(self) -> None:
        ticket, log, stream = self._ticket, self._project.log, f"run/{self._ticket.run}"
        ticket.behind = False
        if ticket.new:
            if has_effects(ticket.new.process.document):
                ticket.new = await with_earlier_effects(self._project, ticket.new)
            self._machine, self._journal = ticket.new, Journal(log, stream)
            self._now_ms = self._project.clock.now_ms()
            self._unwritten.append(ticket.new.started)
            ticket.adopted = True
            return
        records = await patiently(partial(log.read, stream))
        self._machine, self._journal = rebuild(records), Journal(log, stream, records[-1])
        machine = self._machine
        if machine.started.admitted and not self._gated:
            self._answer_to_team()
        expected = self._services.me if ticket.adopted else ticket.previous_owner
        if machine.fence > ticket.fence or (
            expected and machine.owner not in (expected, self._services.me)
        ):
            raise CustodyLostError(f"{ticket.run} now belongs to engine {machine.owner}.")
        if not ticket.adopted or machine.suspended:
            me, dead = self._services.me, self._services.dead
            lives = machine.out > 0 and machine.owner != me and not dead(machine.owner)
            if self._project.recall:
                lives |= await self._project.recall(ticket.run)
            self._apply(RunAdopted(me, ticket.fence, lives))
            await self._commit()
            if ticket.publisher:
                await ticket.publisher.adopted()
            ticket.adopted = True
            for wait in machine.waits.values():
                self._begin_wait(wait)

    async def _turn(self) -> bool:
        machine, slots, run = self._machine, self._services.slots, self._ticket.run
        if self._mailbox:
            await self._receive()
        if not machine.active and machine.wants_slot and slots.take(run, self._mailbox.wake):
            await self._activate()
        await self._commit()
        if self._gated:
            await self._gated.attend(machine)
        if self._ticket.listeners:
            self._ticket.tell_listeners(machine.signalled)
        if self._ticket.pooled:
            self._services.pools.withdraw(run, keep=machine.could_start)
        if machine.ended or (machine.suspended and not machine.out):
            return False
        if machine.active:
            left_ms = machine.time_left_ms
            await (self._mailbox.wait() if left_ms is None else self._wait_by_deadline(left_ms))
        elif machine.wants_slot:
            if not slots.take(run, self._mailbox.wake):
                await self._mailbox.wait()
        elif not (self._gated and self._mailbox):  # a receipt was waiting, so the run is not idle
            slots.release(run)
            await self._linger()
            return bool(self._mailbox)
        return True

    async def _linger(self) -> None:
        if not (lingering := self._services.lingering).locked():
            async with lingering:
                with anyio.move_on_after(_LINGER_S):
                    await self._mailbox.wait()

    async def _wait_by_deadline(self, left_ms: int) -> None:
        """The loop's clock stands still while the machine sleeps, so that time is not counted."""
        # Recording it in tenths bounds what a crash forgets.
        span_ms = min(left_ms, (left_ms + self._machine.spent_ms) // 10 + 1)
        with anyio.CancelScope(deadline=self._counted_s + span_ms / 1000 if left_ms > 0 else inf):
            await self._mailbox.wait()
        since_s, self._counted_s = self._counted_s, anyio.current_time()
        self._mailbox.post(TimeSpent(ceil((self._counted_s - since_s) * 1000)))

    async def _receive(self) -> None:
        messages = self._mailbox.take()
        snapshot = scratch = None
        workspace = self._machine.started.workspace
        if workspace == "worktree" and any(map(_has_result, messages)):
            snapshot = await self._snapshot()
        elif workspace == "none" and any(map(_has_result, messages)):
            scratch = await self._scratch()
        for message in messages:
            if isinstance(message, Abandon):
                raise CustodyLostError(f"The lease of {self._ticket.run} was lost.")
            if isinstance(message, AskKernel):
                if self._gated:
                    self._gated.forget()
                continue
            if snapshot and isinstance(message, AttemptEnded) and _has_result(message):
                message = replace(message, snapshot=snapshot)
            elif scratch and isinstance(message, AttemptEnded):
                message = scratch.added_to(message, self._machine)
            elif isinstance(message, BytesWanted):
                message = await self._measure(message.step)
            self._apply(message)

    async def _measure(self, step: str) -> BytesSeen:
        """What an approval binds, as it is now."""
        attempt = self._machine.attempts.get(step)
        if not (attempt and attempt.phase == "measuring"):
            return BytesSeen(step)  # which is stale
        unfit = self._project.unfit_input if attempt.node.contract else None
        if unfit and (refused := await unfit(self._machine.job(step, self._folder))):
            return BytesSeen(step, refused=refused)
        files: dict[str, str] = {}
        executor = ""
        try:
            if attempt.guard and attempt.node.executor is not None:
                executor = await executor_of(self._project, attempt.guard.seat)
            if attempt.node.files:
                assert self._project.fingerprints
                files = await self._project.fingerprints(self._folder, attempt.node.files)
        except ActorsError as error:
            return BytesSeen(step, fault=str(error))
        in_worktree = self._machine.started.workspace == "worktree"
        snapshot = await self._snapshot() if in_worktree else None
        machine, gated = self._machine, self._gated
        if step not in machine.attempts:  # the snapshot failed, which aborted the run
            return BytesSeen(step)
        if gated and (refused := await gated.refusal(machine, step, snapshot or machine.revision)):
            return BytesSeen(step, refused=refused)
        return BytesSeen(step, Bytes(files, snapshot, executor))

    async def _snapshot(self) -> str | None:
        await self._check_custody()
        try:
            return await patiently(partial(self._project.workspaces.snapshot, self._ticket.place))
        except ActorsError as error:
            self._abort(error)
            return None

    async def _scratch(self) -> Scratch | None:
        try:
            return await patiently(
                partial(copy_scratch, self._project, self._ticket.place, self._machine)
            )
        except ActorsError as error:
            self._abort(error)
            return None

    def _abort(self, error: ActorsError) -> None:
        self._apply(aborted(self._project, self._ticket.place, "workspace", str(error)))

    async def _activate(self) -> None:
        if self._machine.started.workspace == "worktree":
            await self._commit()
        await patiently(self._enter_workspace)

    async def _enter_workspace(self) -> None:
        await self._receive()  # a run that waits for its workspace can still be stopped
        if not self._machine.wants_slot:
            return
        try:
            opened, mark = await open_workspace(self._project, self._ticket.place, self._machine)
        except UnavailableError:
            raise
        except ActorsError as error:
            return self._abort(error)
        self._folder = opened.folder
        edited = self._machine.started.workspace if self._machine.hands_on else None
        snapshot = await self._snapshot() if edited == "worktree" else None
        activated = RunActivated(opened.fresh, snapshot, mark)
        if edited == "none" and not mark:
            scratch = await self._scratch()
            activated = scratch.added_to(activated, self._machine) if scratch else activated
        await self._receive()
        self._counted_s = asyncio.get_running_loop().time()
        self._apply(activated)

    def _apply(self, message: Input) -> None:
        if not self._unwritten:
            # Events of one append share one time, and replay decides with it.
            self._now_ms = self._project.clock.now_ms()
        if (decisions := self._machine.apply(message, self._now_ms)) is not None:
            self._unwritten.append(message)
            self._unwritten += decisions

    async def _commit(self) -> None:
        events, self._unwritten = self._unwritten, []
        if not events:
            return
        ticket = self._ticket
        # Someone who is waiting to hear that the run has started would rather hear why it can't.
        await self._journal.append(events, self._now_ms, patient=not ticket.on_durable)
        if self._unrecorded:
            del self._unrecorded[: sum(isinstance(event, Spent) for event in events)]
        self._services.changed.fire()
        if ticket.on_durable:
            ticket.on_durable()
        ticket.new = ticket.on_durable = None
        if self._gated:
            await self._gated.screen(self._machine, events)
        if ticket.custody:
            if ticket.publisher:
                ticket.publisher.recorded(events)
            await self._check_custody()
        for event in events:
            if isinstance(event, AttemptStarted):
                self._start(event)
            elif isinstance(event, AttemptStopping) and event.step in self._stops:
                self._stops[event.step]()
            elif isinstance(event, WaitStarted):
                self._begin_wait(event)
            elif isinstance(event, BytesWanted):
                self._mailbox.post(event)

    async def _check_custody(self) -> None:
        if self._ticket.custody and not await self._ticket.custody.holds(self._ticket.run):
            raise CustodyLostError(f"The lease of {self._ticket.run} was lost.")

    def _start(self, started: AttemptStarted) -> None:
        done = partial(self._on_result, started)
        if self._machine.attempts[started.step].phase == "stopping":
            return done(Stopped(started=False))  # one batch of messages started and stopped it
        job, start = self._machine.job(started.step, self._folder), self._services.start
        if self._gated and (instead := self._gated.instead(self._machine, started.step)):
            start = instead
        elif isinstance(job.node.impl, Agent):
            start, heard = self._services.agents.start, partial(self._on_heard, job)
            job = replace(job, talk=self._machine.talk(job.step, heard))
        if job.key and self._ticket.publisher and not started.reconciles:
            start = partial(self._ticket.publisher.send, start)
        if job.node.advisory:
            done = partial(self._on_advice, started, job)
        self._stops[started.step] = start(job, done)

    def _on_heard(self, job: Job, news: Session | Usage) -> None:
        if isinstance(news, Session):
            return self._mailbox.post(SessionOpened(job.step, news))
        assert isinstance(job.node.impl, Agent)
        order = job.order.id if job.order else None
        spent = Spent(job.step, news.agent or job.node.impl.agent, order, news.usd, news.tokens)
        self._unrecorded.append(spent)
        self._mailbox.post(spent)

    def _on_advice(self, started: AttemptStarted, job: Job, result: Result) -> None:
        from actors.reducers.evidence.validation import as_advice

        self._on_result(started, as_advice(job, result))

    def _on_result(self, started: AttemptStarted, result: Result) -> None:
        self._stops.pop(started.step, None)
        if self._abandoned:
            self._mailbox.wake()
        else:
            self._mailbox.post(AttemptEnded(started.step, started.attempt, result))

    def _begin_wait(self, wait: WaitStarted) -> None:
        services, run = self._services, self._ticket.run
        end = partial(services.post, run, WaitEnded(wait.key, wait.deadline_ms))
        self._ticket.paused |= wait.reason in ASKED_AGAIN
        if wait.reason == "role" and self._gated:  # the kernel says whether a receipt came in time
            end = partial(services.post, run, AskKernel())
        if wait.deadline_ms is not None:
            services.timers.at(wait.deadline_ms, end)
        elif wait.reason == "pool" and wait.name:
            self._ticket.pooled = True
            services.pools.wait(wait.name, (run, wait.key), end)

    async def _abandon_attempts(self) -> None:
        self._abandoned = True
        for stop in list(self._stops.values()):
            stop()
        kept = []
        while self._stops:
            kept += self._mailbox.take()
            await self._mailbox.wait()
        for message in kept + self._mailbox.take():
            if not isinstance(message, Spent):
                self._mailbox.post(message)

    async def _save_spending(self) -> None:
        """The run's stream may be another's by now, but the money is spent all the same."""
        if self._unrecorded:
            project = self._project
            journal = Journal(project.log, f"spent/{self._ticket.run}/{project.ids.mint('S', 10)}")
            await journal.append(self._unrecorded, project.clock.now_ms())


def _has_result(message: Message) -> bool:
    return isinstance(message, AttemptEnded) and not isinstance(message.result, Stopped)
