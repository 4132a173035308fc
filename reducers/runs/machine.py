"""One run: the graph decides which steps are due, and each step's attempts decide its result.

The machine updates in place and is rebuilt by applying the recorded inputs again.
"""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from actors.reducers.durations import millis
from actors.reducers.evidence.contracts.terms import refusal, target_of
from actors.reducers.graph.format import Manifest, Shell, Step
from actors.reducers.graph.running.interpreter import Dispatch, Halt, Interpreter
from actors.reducers.process import Pinned, WorkspaceMode
from actors.reducers.records import SEMANTICS
from actors.reducers.runs import asking, talk
from actors.reducers.runs import attempt as attempts
from actors.reducers.runs.attempt import (
    OUT,
    Admit,
    Attempt,
    Cause,
    Drop,
    Hold,
    wait_after,
    wait_before,
)
from actors.reducers.runs.effects import guarded
from actors.reducers.runs.effects.intent import digest_of
from actors.reducers.runs.effects.ledger import Inheritance
from actors.reducers.runs.events import (
    AgentsWoken,
    Answered,
    AttemptEnded,
    AttemptStarted,
    BytesSeen,
    Decision,
    Input,
    ReceiptTaken,
    RunAborted,
    RunActivated,
    RunAdopted,
    RunCancelled,
    RunEnded,
    RunStarted,
    RunSuspended,
    RunWaiting,
    SessionOpened,
    Settled,
    SignalReceived,
    Spent,
    TimeSpent,
    WaitEnded,
    WaitStarted,
)
from actors.reducers.runs.evidence import RunEvidence
from actors.reducers.runs.job import (
    Failed,
    Failure,
    Finished,
    Job,
    Origin,
    Result,
    Session,
    Stopped,
    Talk,
    Usage,
)
from actors.reducers.runs.proofs import Proof, proofs_of

SETUP = "$setup"
_ADMIT = Admit()
_ENDS_A_WAIT = WaitEnded | SignalReceived | Answered | ReceiptTaken | RunAdopted

History = dict[str, tuple[Step, Settled]]


class RunMachine:
    # Past thirty attributes, Python reaches each more slowly unless they are listed.
    __slots__ = (
        "_cancelled", "_cast", "_decisions", "_demands", "_dispatches", "_due", "_failures",
        "_graph", "_history", "_inherited", "_kept", "_listeners", "_now_ms", "_open_ended",
        "_questions", "_setup", "_setups", "_signals", "_spoiled", "active", "attempts", "ended",
        "evidence", "fence", "half_done", "hands_on", "out", "owner", "pinned", "process", "proofs",
        "queued", "said", "scratch", "scratch_copy", "signalled", "snapshot", "spent_ms", "started",
        "suspended", "waits",
    )  # fmt: skip

    def __init__(
        self,
        started: RunStarted,
        pinned: Pinned,
        history: History | None = None,
        graph: Interpreter | None = None,
    ) -> None:
        """Every step that settles is noted in `history`, if that is given."""
        self.started = started
        self.pinned = pinned
        self.process = pinned.process
        self.owner = started.owner
        self.fence = started.fence
        self.ended: RunEnded | None = None
        self.active = False  # it has a slot and a workspace
        self.suspended = False
        self.attempts: dict[str, Attempt] = {}  # the unsettled ones
        self.waits: OrderedDict[str, WaitStarted] = OrderedDict()
        self.out = 0  # attempts that an executor has
        self.snapshot = started.kept.snapshot if started.kept else None
        self.scratch = started.kept.scratch if started.kept else 0  # marks a folder with files
        self.scratch_copy = started.kept.scratch_copy if started.kept else None
        self.spent_ms = 0
        self.said = ""  # the end of the last message of an agent
        self.signalled: set[str] = set()  # the keys of the signals and answers that it took
        self.half_done = False  # the workspace may differ from the snapshot
        self.hands_on = bool(started.kept)  # a person may have edited the workspace since then
        self.queued: dict[str, str] = {}  # the waits for a role, and the revision given to each
        self.proofs: list[Proof] = []  # kept only if it is admitted
        self._graph = graph or Interpreter(pinned.plan, started.input)
        self.evidence = RunEvidence(pinned.process.document, self._graph, started.order)
        self._dispatches: dict[str, Dispatch] = {}
        self._failures: dict[str, Failure] = {}
        self._due: OrderedDict[str, None] = OrderedDict()
        self._history = history
        self._kept = started.kept.results if started.kept else {}
        self._listeners: dict[str, OrderedDict[str, None]] = defaultdict(OrderedDict)
        self._signals: dict[str, deque[SignalReceived]] = defaultdict(deque)  # that came early
        self._demands: deque[Dispatch | Halt] = deque(self._graph.start())
        self._setup: str | None = None  # while it is unsettled, no other step starts
        self._setups = 0
        self._open_ended = 0  # waits that only a signal or a person can end
        self._questions = asking.Questions()
        self._cast = talk.Cast()
        self._inherited = Inheritance(started)
        self._cancelled = False
        self._spoiled = False  # by a lost worker, so nothing starts until the worktree is reset
        self._decisions: list[Decision] = []
        self._now_ms = 0
        self._meet_demands()

    @property
    def wants_slot(self) -> bool:
        idle = not (self.active or self.suspended or self.ended)
        return idle and bool(self._due or not self.attempts)

    @property
    def needs_reset(self) -> bool:
        """An agent that was cut short keeps its files, even if other steps were too."""
        editor = self._cast.editor
        so_far = self.attempts[editor].conversation if editor else None
        return self.half_done and not (so_far and so_far.continues)

    @property
    def revision(self) -> str:
        """The commit of its files as last seen; with no worktree, a digest of what it built."""
        if self.started.workspace == "worktree":
            return self.snapshot or self.started.base or ""
        return digest_of(self.evidence.made)

    @property
    def time_left_ms(self) -> int | None:
        deadline = self.process.deadline
        return None if deadline is None else millis(deadline) - self.spent_ms

    def apply(self, cause: Input, now_ms: int) -> list[Decision] | None:
        """The decisions that follow; or None if the input is stale and changed nothing."""
        self._now_ms = now_ms
        decisions: list[Decision] = []
        self._decisions = decisions
        if self.ended:
            return None
        if not (self._end_attempt(cause) if type(cause) is AttemptEnded else self._take(cause)):
            return None
        self._meet_demands()
        if self._due and self.active and not (self.suspended or self._spoiled):
            self._admit()
        if asks := self._questions.news():
            decisions.append(asks)
        if (result := self._graph.result) and not self.attempts:
            if (
                self.hands_on
                and self.started.workspace == "worktree"
                and result.status == "succeeded"
            ):
                return decisions  # it is activated once more, for a snapshot
            self.active = False
            self.ended = RunEnded(
                result.status, result.outcome, result.state, result.errors, self.snapshot,
                self.evidence.findings.open(),
            )  # fmt: skip
            decisions.append(self.ended)
        elif not self.out and (self.active or isinstance(cause, _ENDS_A_WAIT)):
            self.active = False
            if not (self.suspended or self._due):
                oldest = next(iter(self.waits.values()))
                open_ended = self._open_ended == len(self.waits)
                self.hands_on |= any(self._listeners.values()) or self._questions.invite_edits
                decisions.append(RunWaiting(oldest.reason, oldest.name, open_ended))
        return decisions

    def discard(self) -> None:
        """Call it last, when the run leaves memory unfinished."""
        self._graph.discard()

    def could_start(self, step: str) -> bool:
        """False if the step has settled, asks a person, or is held back by the run's own limit."""
        held_back = step in self._questions.waits or (self.active and step in self._due)
        return step in self.attempts and not held_back

    def job(self, step: str, folder: str) -> Job:
        started = self.started
        state: dict[str, Any] = {}
        failure = None
        if dispatch := self._dispatches.get(step):
            state, failure = dispatch.state(), self._failures.get(dispatch.failed_step or "")
        attempt = self.attempts[step]
        in_worktree = started.workspace == "worktree"
        authorized = attempt.node.contract and attempt.node.contract.authorize
        job = Job(
            started.run, step, attempt.number, attempt.node, state, folder, in_worktree,
            started.order, self.fence, failure, workspace=started.workspace,
            generation=started.generation,
            target=target_of(attempt.node, state, started.order) if authorized else "",
        )  # fmt: skip
        evidence = self.evidence
        if type(job.node.impl) is Manifest:
            dossier = evidence.releases.dossier(started, self.snapshot, evidence.findings.open())
            job = replace(job, dossier=dossier)
        elif job.node.release:
            sends = attempt.guard and not attempt.guard.checking  # a check may clear a finding
            findings = evidence.findings.open() if sends else None
            job = replace(job, handover=evidence.releases.handover(job.node, state, findings))
        if (job.node.junit or job.node.if_changed) and in_worktree and started.base:
            origin = Origin(started.against or started.base, self.process.setup, self.process.copy)
            job = replace(job, origin=origin)
        return guarded.job_for(job, attempt.guard) if attempt.guard else job

    def talk(self, step: str, heard: Callable[[Session | Usage], None]) -> Talk:
        attempt = self.attempts[step]
        so_far = attempt.conversation
        assert so_far
        tries = self._cast.tries_before(step) + attempt.number - 1
        return Talk(heard, tries, so_far.continues, so_far.session, so_far.answer, so_far.spent)

    def refusal(self, answer: Answered, now_ms: int) -> str | None:
        """Why the run does not take this answer, if it does not."""
        wait = self.waits.get(answer.step)
        guard = self.attempts[answer.step].guard if wait else None
        return asking.refusal(answer, wait, guard.seal if guard else "", now_ms)

    def _take(self, cause: Input) -> bool:
        match cause:
            case RunActivated():
                if not self.wants_slot:
                    return False
                self.snapshot = cause.snapshot or self.snapshot
                self.scratch = cause.scratch or self.scratch
                self.scratch_copy = cause.scratch_copy or self.scratch_copy
                self._activate(cause.fresh)
            case WaitEnded():
                wait = self.waits.get(cause.key)
                if not wait or wait.deadline_ms != cause.deadline_ms:
                    return False
                self._tell(cause.key, cause)
            case SignalReceived():
                if cause.key in self.signalled:
                    return False
                self.signalled.add(cause.key)
                self._expire(cause.name)
                self._signals[cause.name].append(cause)
                self._deliver(cause.name)
            case Answered():
                if cause.key in self.signalled or self.refusal(cause, self._now_ms):
                    return False
                self.signalled.add(cause.key)
                self._tell(cause.step, cause)
            case ReceiptTaken():
                if cause.step not in self.queued:
                    return False
                self._tell(cause.step, cause)
            case BytesSeen():
                attempt = self.attempts.get(cause.step)
                if not (attempt and attempt.phase == "measuring"):
                    return False
                # Recovery must not restore what a step that still runs has half done.
                if not any(it.phase in ("running", "stopping") for it in self.attempts.values()):
                    self.snapshot = cause.bytes.snapshot or self.snapshot
                self._tell(cause.step, cause)
            case Spent() | SessionOpened():
                if cause.step in self.attempts:
                    self._tell(cause.step, cause)
            case AgentsWoken():
                waits = len(self.waits)
                self._tell_all(cause)
                return len(self.waits) < waits
            case TimeSpent():
                self.spent_ms += cause.ms
                if (left_ms := self.time_left_ms) is not None and left_ms <= 0:
                    message = f"The run passed its deadline of {self.process.deadline}."
                    self._stop(self._graph.abort("deadline", message))
            case RunAdopted():
                if cause.fence < self.fence:
                    return False
                self.owner, self.fence = cause.owner, cause.fence
                self.active = self.suspended = False
                # Even between steps, a power cut may have lost files that a snapshot holds.
                self.half_done |= not self.hands_on
                self._tell_all(cause)
            case RunSuspended():
                self.suspended = True
                self._tell_all(cause)
            case RunCancelled():
                if self._cancelled:
                    return False
                self._cancelled = True
                self._stop(self._graph.cancel())
            case RunAborted():
                self._stop(self._graph.abort(cause.code, cause.message))
        return True

    def _end_attempt(self, ended: AttemptEnded) -> bool:
        attempt, result = self.attempts.get(ended.step), ended.result
        if not (attempt and attempt.phase in OUT and attempt.number == ended.attempt):
            return False
        self.snapshot = ended.snapshot or self.snapshot
        if ended.scratch is not None:
            self.scratch = ended.scratch
        self.scratch_copy = ended.scratch_copy or self.scratch_copy
        if type(result) is Finished and not (
            attempt.guard or attempt.conversation or wait_after(attempt, result, self._now_ms)
        ):
            self.out -= 1
            self._settle(attempt, result)
            return True
        if isinstance(result, Stopped):
            self.half_done = True
            self._spoiled |= bool(result.lost) and self.started.workspace == "worktree"
        self._tell(ended.step, ended)
        return True

    def _activate(self, fresh: bool) -> None:
        self.active, self.half_done, self.hands_on = True, False, False
        self._spoiled = False
        set_up = self._setups or self._kept
        if self.process.setup and not self._setup and (fresh or not set_up):
            self._setups += 1
            self._setup = f"{SETUP}#{self._setups}"
            self.attempts[self._setup] = Attempt(
                self._setup, Step(SETUP, impl=Shell(self.process.setup))
            )
            self._due[self._setup] = None

    def _stop(self, halts: Iterable[Dispatch | Halt]) -> None:
        self._demands.extend(halts)
        if self._setup:
            self._tell(self._setup, Drop())

    def _meet_demands(self) -> None:
        while self._demands:
            demand = self._demands.popleft()
            step = demand.occurrence
            if type(demand) is not Dispatch:
                if step in self.attempts:
                    self._tell(step, Drop())
                continue
            node = demand.node
            if step in self._kept:
                self._report(step, node, self._kept[step], demand)
            elif node.contract and (failure := refusal(node, demand.state(), self.started.order)):
                self._report(step, node, Settled(failure), None)
            else:
                self._dispatches[step] = demand
                self.attempts[step] = (
                    guarded.begin(step, node, demand.state(), self.started, self._inherited)
                    if guarded.is_guarded(node)
                    else attempts.begin(step, node)
                )
                self._due[step] = None
                if attempts.only_waits(node):
                    self._due.move_to_end(step, last=False)  # max_parallel does not hold it back

    def _admit(self) -> None:
        if self._setup:
            if self._setup in self._due:
                self._tell(self._setup, _ADMIT)
            return
        most = self.process.max_parallel
        while self._due:
            step = next(iter(self._due))
            attempt = self.attempts[step]
            if most and self.out >= most and not attempts.only_waits(attempt.node):
                return
            if attempt.guard or attempt.conversation or wait_before(attempt, self._now_ms):
                held = attempt.conversation and not self._cast.admits(step, attempt.node)
                self._tell(step, Hold() if held else _ADMIT)
                self._meet_demands()  # a signal that came early settles its step at once
            else:
                del self._due[step]
                self.out += 1
                self.attempts[step] = attempts.running(attempt)
                self._decisions.append(AttemptStarted(step, attempt.number))

    def _expire(self, signal: str) -> None:
        """A timeout may have passed while no engine ran."""
        listeners = self._listeners[signal]
        while listeners and (wait := self.waits[next(iter(listeners))]).deadline_ms is not None:
            if wait.deadline_ms > self._now_ms:
                return
            self._tell(wait.key, WaitEnded(wait.key, wait.deadline_ms))

    def _deliver(self, name: str) -> None:
        signals, listeners = self._signals[name], self._listeners[name]
        if signals and listeners:
            self._tell(next(iter(listeners)), signals.popleft())

    def _tell_all(self, cause: Cause) -> None:
        for step in list(self.attempts):
            self._tell(step, cause)

    def _tell(self, step: str, cause: Cause) -> None:
        """Any move of an attempt. A start or a finish that nothing holds up goes without it."""
        before = self.attempts[step]
        move = guarded.move if before.guard else attempts.move
        after, decisions = move(before, cause, self._now_ms)
        wait = decisions[-1] if decisions and type(decisions[-1]) is WaitStarted else None
        self._decisions += decisions
        self.attempts[step] = after
        if after.phase == before.phase and not wait:
            return
        self.out += (after.phase in OUT) - (before.phase in OUT)
        if before.phase == "due":
            del self._due[step]
        elif before.phase == "waiting":
            self._end_wait(self.waits.pop(step))
        if after.phase == "due":
            self._due[step] = None
        elif after.phase == "settled":
            assert after.result
            self._settle(after, after.result)
        elif wait:
            self._begin_wait(wait)

    def _begin_wait(self, wait: WaitStarted) -> None:
        self.waits[wait.key] = wait
        self._open_ended += asking.is_open_ended(wait)
        if asking.needs_person(wait):
            self._questions.waits[wait.key] = wait
        elif wait.reason == "signal" and wait.name:
            self._listeners[wait.name][wait.key] = None
            self._deliver(wait.name)
        elif wait.reason == "role":
            self.queued[wait.key] = self.revision

    def _end_wait(self, wait: WaitStarted) -> None:
        self._open_ended -= asking.is_open_ended(wait)
        self._questions.waits.pop(wait.key, None)
        self._cast.held.pop(wait.key, None)
        self.queued.pop(wait.key, None)
        if wait.reason == "signal" and wait.name:
            del self._listeners[wait.name][wait.key]

    def _settle(self, attempt: Attempt, result: Result) -> None:
        step = attempt.step
        del self.attempts[step]
        settled = Settled(result, attempt.number)
        self._report(step, attempt.node, settled, self._dispatches.pop(step, None))
        if self.started.admitted:
            self.proofs += proofs_of(step, attempt.node, result, self.revision)
        if attempt.conversation and (heir := self._cast.leave(step, attempt.number)):
            self._tell(heir, WaitEnded(heir))

    def _report(self, step: str, node: Step, settled: Settled, dispatch: Dispatch | None) -> None:
        result = settled.result
        self.evidence.take(step, node, result, dispatch)
        outcome, writes, message = attempts.report(node, result)
        if type(result) is Failed or (outcome == "failed" and type(result) is Finished):
            self._failures[step] = Failure(step, settled.attempt, result.exit_code, settled.run)
        if type(result) is Finished and result.said:
            self.said = result.said
        if self._history is not None:
            self._history[step] = node, settled
        if step != self._setup:
            return self._demands.extend(self._graph.finish(step, outcome, writes, message))
        self._setup = None
        if outcome == "failed":  # if it was only stopped, the first reason stands
            self._stop(self._graph.abort("setup_failed", f"Setup failed. {message}"))


def new_run(
    run: str, pinned: Pinned, owner: str, workspace: WorkspaceMode, **facts: Any
) -> RunMachine:
    """`facts` are the optional fields of RunStarted. Raises UsageError for an unfit input."""
    definition = (pinned.process.name, pinned.digest, pinned.encoded)
    return RunMachine(RunStarted(run, SEMANTICS, *definition, owner, workspace, **facts), pinned)
