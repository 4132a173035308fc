"""One step occurrence, from its first attempt to the result that the graph is given.

    due -> running -> settled
           running -> waiting -> due     it failed and has attempts left
           running -> due                stopped by a shutdown, or interrupted by a crash
           running -> waiting -> due     its agent is paused, which spends no attempt
    due -> waiting -> due                for its turn in a pool, or in the workspace
    due -> waiting -> settled            a sleep, or a wait for a signal or a role
    due -> waiting -> due -> running     a role's receipt has files, which the attempt brings in

Going back to `due` from `running` spends no attempt.
"""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from actors.reducers.durations import millis
from actors.reducers.graph.format import Agent, Builtin, Retry, Role, Step
from actors.reducers.graph.outcomes import optional_outcomes
from actors.reducers.runs import talk
from actors.reducers.runs.effects.intent import Guard
from actors.reducers.runs.events import (
    AgentsWoken,
    Answered,
    AttemptEnded,
    AttemptInterrupted,
    AttemptStarted,
    AttemptStopping,
    BytesSeen,
    Decision,
    ReceiptTaken,
    RunAdopted,
    RunSuspended,
    SessionOpened,
    SignalReceived,
    Spent,
    WaitEnded,
    WaitReason,
    WaitStarted,
)
from actors.reducers.runs.job import Failed, Finished, Paused, Result, Stopped

# A step that takes the machine down with it must not do so for ever.
MOST_INTERRUPTIONS = 10
_NOT_RETRIED = ("over_budget", "unavailable", "refused")
OUT = frozenset(("running", "stopping", "measuring"))
ASKED_AGAIN = ("quota", "login", "budget")


class Attempt(Struct, frozen=True):
    step: str
    node: Step
    number: int = 1
    phase: Literal["due", "measuring", "running", "stopping", "waiting", "settled"] = "due"
    waited_for: WaitReason | None = None  # the latest wait since it last started
    interruptions: int = 0
    dropped: bool = False
    result: Result | None = None
    conversation: talk.Conversation | None = None
    guard: Guard | None = None  # then `effects/guarded.py` moves it
    receipt: ReceiptTaken | None = None  # whose candidate is yet to be brought in


class Admit(Struct, frozen=True):
    """The run may start work now."""


class Hold(Struct, frozen=True):
    """Another agent is editing the workspace."""


class Drop(Struct, frozen=True):
    """The graph no longer wants the result."""


Cause = (
    Admit | Hold | Drop | AttemptEnded | WaitEnded | SignalReceived | RunAdopted | RunSuspended
    | SessionOpened | Spent | Answered | AgentsWoken | BytesSeen | ReceiptTaken
)  # fmt: skip


def begin(step: str, node: Step) -> Attempt:
    if type(node.impl) is Agent:
        return Attempt(step, node, conversation=talk.Conversation())
    return Attempt(step, node)


def move(attempt: Attempt, cause: Cause, now_ms: int) -> tuple[Attempt, list[Decision]]:
    decisions = decide(attempt, cause, now_ms)
    attempt = evolve(attempt, cause, now_ms)
    for decision in decisions:
        attempt = evolve(attempt, decision, now_ms)
    return attempt, decisions


def decide(attempt: Attempt, cause: Cause, now_ms: int) -> list[Decision]:
    step, number = attempt.step, attempt.number
    match cause:
        case Admit():
            return [wait_before(attempt, now_ms) or AttemptStarted(step, number)]
        case AttemptEnded() if not attempt.dropped:
            wait = wait_after(attempt, cause.result, now_ms)
            return [wait] if wait else []
        case Hold():
            return [WaitStarted(step, "workspace")]
        case Drop() | RunSuspended() if attempt.phase == "running":
            return [AttemptStopping(step, number)]
        case RunAdopted() if is_out(attempt):
            return [AttemptInterrupted(step, number)]
    return []


def evolve(attempt: Attempt, fact: Cause | Decision, now_ms: int) -> Attempt:
    if attempt.conversation:
        attempt = replace(attempt, conversation=talk.evolve(attempt.conversation, fact, now_ms))
    match fact:
        case Admit():
            return attempt
        case AttemptStarted():
            return running(attempt)
        case AttemptEnded():
            if isinstance(fact.result, Stopped) and not attempt.dropped:
                if fact.result.lost:
                    return _interrupted(attempt, "Its worker")
                return replace(attempt, phase="due")
            if talk.is_renewal(fact.result, now_ms) and not attempt.dropped:
                return replace(attempt, phase="due")
            if isinstance(fact.result, Paused):  # unless a wait follows
                message = f"It would wait longer than its quota_wait. {fact.result.message}"
                gave_up = Stopped() if attempt.dropped else Failed("unavailable", message)
                return _settled(attempt, gave_up)
            return _settled(attempt, fact.result)
        case AttemptStopping():
            return replace(attempt, phase="stopping")
        case AttemptInterrupted():
            return _interrupted(attempt, "The engine")
        case WaitStarted():
            return replace(attempt, phase="waiting", waited_for=fact.reason)
        case WaitEnded():
            return _woken(attempt)
        case SignalReceived():
            return _settled(attempt, Finished(attempt.node.outcomes[0], fact.data))
        case ReceiptTaken():
            if fact.candidate:
                return replace(attempt, phase="due", receipt=fact)
            return _settled(attempt, fact.result)
        case Answered(verdict="reject"):
            message = f"Rejected by {fact.by}. {fact.message}".strip()
            return _settled(attempt, Failed("rejected", message))
        case Answered():
            return replace(attempt, phase="due")
        case RunAdopted() | AgentsWoken() if attempt.phase == "waiting":
            # Whoever starts an engine may just have logged in, or raised the budget.
            return _woken(attempt) if attempt.waited_for in ASKED_AGAIN else attempt
        case Drop():
            dropped = replace(attempt, dropped=True)
            return dropped if is_out(attempt) else _settled(dropped, Stopped())
    return attempt


def running(attempt: Attempt) -> Attempt:
    return replace(attempt, phase="running", waited_for=None)


def is_out(attempt: Attempt) -> bool:
    """Whether an executor has it, or its files are being measured."""
    return attempt.phase in OUT


def is_failure(result: Result) -> bool:
    return result.outcome == "failed" if isinstance(result, Finished) else type(result) is Failed


def report(node: Step, result: Result) -> tuple[str, dict[str, Any], str]:
    """The outcome, writes and message that the graph is given."""
    if isinstance(result, Finished):
        return result.outcome, result.writes, ""
    if not isinstance(result, Failed):
        return "failed", {}, ""
    return result.cause if result.cause in optional_outcomes(node) else "failed", {}, result.message


def only_waits(node: Step) -> bool:
    return type(node.impl) is Builtin and node.impl.name in ("sleep", "signal")


def signal_of(node: Step) -> str | None:
    """The name of the signal that the step waits for, if it does."""
    impl = node.impl
    return (impl.signal or node.id) if isinstance(impl, Builtin) and impl.name == "signal" else None


def wait_before(attempt: Attempt, now_ms: int) -> WaitStarted | None:
    node = attempt.node
    if node.pool and attempt.waited_for != "pool":
        return WaitStarted(attempt.step, "pool", name=node.pool)
    impl = node.impl
    if type(impl) is Role and not attempt.receipt:
        return WaitStarted(attempt.step, "role", _deadline_ms(node, now_ms), impl.role)
    if type(impl) is not Builtin:
        return None
    if impl.name == "sleep":
        return WaitStarted(attempt.step, "sleep", now_ms + millis(impl.duration or 0))
    name = signal_of(node)
    return WaitStarted(attempt.step, "signal", _deadline_ms(node, now_ms), name) if name else None


def _deadline_ms(node: Step, now_ms: int) -> int | None:
    return None if node.timeout is None else now_ms + millis(node.timeout)


def wait_after(attempt: Attempt, result: Result, now_ms: int) -> WaitStarted | None:
    node = attempt.node
    if type(result) is Paused and isinstance(node.impl, Agent) and attempt.conversation:
        return talk.wait_for(attempt.step, node.impl, attempt.conversation, result, now_ms)
    retry = node.retry
    if not retry or attempt.number >= retry.attempts or not is_failure(result):
        return None
    if type(result) is Failed and result.cause in _NOT_RETRIED:
        return None
    return WaitStarted(attempt.step, "retry", now_ms + _backoff_ms(retry, attempt.number))


def _woken(attempt: Attempt) -> Attempt:
    match attempt.waited_for:
        case "retry":
            return replace(attempt, phase="due", number=attempt.number + 1)
        case "sleep":
            return _settled(attempt, Finished(attempt.node.outcomes[0]))
        case "signal":
            message = f"the signal {signal_of(attempt.node)!r} did not come in time"
            return _settled(attempt, Failed("timeout", message))
        case "role":
            message = f"no seat finished it within {attempt.node.timeout}"
            return _settled(attempt, Failed("timeout", message))
    return replace(attempt, phase="due")


def _interrupted(attempt: Attempt, host: str) -> Attempt:
    count = attempt.interruptions + 1
    if attempt.dropped:
        return _settled(attempt, Stopped())
    if count > MOST_INTERRUPTIONS:
        message = f"{host} died {count} times while this step ran. Check its use of memory."
        return _settled(attempt, Failed("error", message))
    return replace(attempt, phase="due", interruptions=count)


def _settled(attempt: Attempt, result: Result) -> Attempt:
    return replace(attempt, phase="settled", result=result)


def _backoff_ms(retry: Retry, failures: int) -> int:
    longest = millis(retry.max_backoff)
    try:
        return round(min(millis(retry.backoff) * retry.factor ** (failures - 1), longest))
    except OverflowError:
        return longest
