"""The attempts of an effect or an approval step. What is not said here is as for any step.

prepared -> attempting -> completed      it gave a receipt: any outcome but `failed`
                       -> not-done       it said that it failed
                       -> uncertain      anything else
uncertain -> completed | not-done        by its reconcile command, or by a person
uncertain -> attempting                  under the same key, if it is idempotent
"""

from typing import Any

from msgspec import structs
from msgspec.structs import replace

from actors.reducers.agents.prompt import filled
from actors.reducers.evidence.contracts.terms import target_of
from actors.reducers.graph.format import Approval, Retry, Shell, Step
from actors.reducers.runs import attempt as attempts
from actors.reducers.runs.attempt import Admit, Attempt, Cause, Drop
from actors.reducers.runs.effects import approval
from actors.reducers.runs.effects.intent import Effect, EffectState, Guard, Intent, digest_of
from actors.reducers.runs.effects.ledger import Inheritance, orphaned, resolved
from actors.reducers.runs.events import (
    Answered,
    AttemptEnded,
    AttemptStarted,
    BytesSeen,
    BytesWanted,
    Decision,
    EffectRecorded,
    RunAdopted,
    RunStarted,
    RunSuspended,
    WaitEnded,
    WaitReason,
    WaitStarted,
)
from actors.reducers.runs.job import Brief, Failed, Finished, Job, Result, Stopped

_RESENDS = Retry(attempts=3)  # of an idempotent effect that has no `retry`
PRINTED = "$printed"  # captures what a reconcile or `prior` command says


def is_guarded(node: Step) -> bool:
    return node.effect != "none" or type(node.impl) is Approval


def begin(
    step: str, node: Step, state: dict[str, Any], started: RunStarted, inherited: Inheritance
) -> Attempt:
    order = started.order
    given = {"state": state, "order": order and structs.asdict(order)}
    target = target_of(node, state, order)
    whose = (started.salt, order.id, started.generation, started.round) if order else started.run
    key = digest_of(whose, step)[:32]
    digest = digest_of(node.impl, target, state, order and _stated(order))
    action = Intent(key, started.principal, target, digest)
    question = _filled(node.impl.question, given) if isinstance(node.impl, Approval) else "Run it?"
    question += f" Its target is {target}." if target else ""
    if node.idempotent and not node.retry:
        node = replace(node, retry=_RESENDS)
    earlier = None if node.effect == "none" else inherited.take(step)
    seat = _filled(node.executor or "", given)
    return Attempt(step, node, guard=Guard(started.run, action, question, earlier, seat=seat))


def _stated(order: Brief) -> dict[str, Any]:
    """Defaults are left out, so that a field which is added later changes no stored digest."""
    values = ((it, getattr(order, it.name)) for it in structs.fields(order))
    return {it.name: value for it, value in values if value != it.default}


def job_for(job: Job, guard: Guard) -> Job:
    """The effect, or else its `prior` or reconcile command, with the same data and secrets."""
    node = job.node
    if guard.probing:
        node = replace(_asking(node, node.prior), contract=None, junit=(), if_changed=())
        return replace(job, node=node, origin=None)
    if not guard.effect:
        return job
    if guard.checking:
        node = _asking(node, node.reconcile)
        if node.contract:  # what it finds is judged as the effect's own output would have been
            node = replace(node, contract=replace(node.contract, input=None, artifacts=()))
    return replace(job, node=node, key=guard.effect.intent.key)


def _asking(node: Step, command: str | None) -> Step:
    shell = Shell(command or "", env=getattr(node.impl, "env", {}), stdout=PRINTED)
    return replace(node, impl=shell, pool=None, artifacts={})


def last_word(printed: object) -> str:
    """What a reconcile command answered."""
    return str(printed).strip().rpartition("\n")[2].strip()


def move(attempt: Attempt, cause: Cause, now_ms: int) -> tuple[Attempt, list[Decision]]:
    turn = _Turn(attempt, now_ms)
    turn.take(cause)
    return replace(turn.attempt, guard=turn.guard), turn.decisions


class _Turn:
    """One cause, and all that follows from it."""

    def __init__(self, attempt: Attempt, now_ms: int) -> None:
        assert attempt.guard
        self.attempt, self.guard = attempt, attempt.guard
        self.decisions: list[Decision] = []
        self._step, self._node, self._now_ms = attempt.step, attempt.node, now_ms

    def take(self, cause: Cause) -> None:
        measuring = self.attempt.phase == "measuring"
        match cause:
            case Admit():
                self._admit()
            case BytesSeen():
                self._measured(cause)
            case Drop() if measuring:
                self._settle(Stopped())
            case RunSuspended() | RunAdopted() if measuring:
                self._be_due()
            case AttemptEnded() if self.guard.probing:
                self._probed(cause)
            case RunAdopted() if self.guard.probing:
                self.guard = replace(self.guard, probing=False)
                self._as_usual(cause)
            case AttemptEnded() if self.guard.checking:
                self._reconciled(cause)
            case AttemptEnded():
                self._sent(cause)
            case RunAdopted() if attempts.is_out(self.attempt):
                self._as_usual(cause)
                self.guard = replace(self.guard, checking=False)
                self._record(orphaned(self._effect, sender_alive=cause.previous_alive))
                if self.attempt.phase == "due":
                    self._doubt()
            case Answered():
                self._answered(cause)
            case WaitEnded() if self.attempt.waited_for == "approval":
                self._settle(Failed("expired", f"Nobody approved it within {self._node.expires}."))
            case _:
                self._as_usual(cause)

    # Before it is sent.

    def _admit(self) -> None:
        state = self.guard.effect.state if self.guard.effect else None
        if state == "completed":
            where = f" to {self._effect.intent.target}" if self._effect.intent.target else ""
            return self._ask("repeat", f"{self._effect.run} sent it{where}.")
        if state == "uncertain" and self._can_check():
            self.guard = replace(self.guard, checking=True)
            return self._decide(AttemptStarted(self._step, self.attempt.number, reconciles=True))
        if state == "uncertain" and not self._can_resend():
            return self._ask_what_happened()
        gated = approval.is_needed(self._node)
        if not gated:
            self._prepare(self.guard.action)
        queues = self._node.pool and self.attempt.waited_for != "pool"
        if queues and (self.guard.grant or not gated):
            self._decide(WaitStarted(self._step, "pool", name=self._node.pool))
        elif self._node.prior:
            self.guard = replace(self.guard, probing=True)
            self._decide(AttemptStarted(self._step, self.attempt.number, probes=True))
        elif gated:
            self._measure()
        else:
            self._send()

    def _probed(self, ended: AttemptEnded) -> None:
        result, self.guard = ended.result, replace(self.guard, probing=False)
        if isinstance(result, Stopped) or self.attempt.phase == "stopping":
            stopped = result if isinstance(result, Stopped) else Stopped()
            self._as_usual(replace(ended, result=stopped))
        elif isinstance(result, Finished) and not attempts.is_failure(result):
            printed = result.writes.get(PRINTED, "")
            self.guard = replace(self.guard, prior=approval.prior_of(printed))
            self._measure()
        else:
            why = result.message if isinstance(result, Failed) else "it gave the outcome failed"
            self._settle(
                Failed("refused", f"It was not started, as its prior command failed: {why}")
            )

    def _measure(self) -> None:
        self.attempt = replace(self.attempt, phase="measuring")
        self.decisions.append(BytesWanted(self._step))

    def _measured(self, seen: BytesSeen) -> None:
        guard = self.guard
        seen = replace(seen, bytes=replace(seen.bytes, prior=guard.prior))
        if seen.fault or seen.refused:
            self._settle(seen.refused or Failed("error", seen.fault))
        elif self._in_doubt() and self._effect.intent.seal != replace(guard, shown=seen.bytes).seal:
            self._ask_what_happened()  # one key must never stand for two payloads
        elif not (guard.grant and approval.holds(guard, seen.bytes, self._now_ms)):
            self.guard, wait = approval.ask(self._step, guard, self._node, seen.bytes, self._now_ms)
            self._decide(wait)
        elif self._node.effect == "none":
            self._settle(Finished(plain_outcome(self._node)))
        else:
            intent = replace(guard.action, seal=guard.seal, approver=guard.grant.by)
            self._prepare(replace(intent, executor=seen.bytes.executor, prior=guard.prior))
            self._send()

    def _prepare(self, intent: Intent) -> None:
        """An intent for the same payload stands, with its key, whichever run recorded it."""
        old = self.guard.effect.intent if self.guard.effect else None
        if not old or (old.digest, old.seal) != (intent.digest, intent.seal):
            self._record(Effect(intent, "prepared", self.guard.run))

    def _send(self) -> None:
        self.guard = replace(self.guard, resent=self._in_doubt(), checked=False, failure=None)
        self._record(replace(self._effect, state="attempting", run=self.guard.run, note=""))
        self._decide(AttemptStarted(self._step, self.attempt.number))

    # After it is sent.

    def _sent(self, ended: AttemptEnded) -> None:
        result = ended.result
        if isinstance(result, Finished) and not attempts.is_failure(result):
            self._record(Effect(self._effect.intent, "completed", self.guard.run, receipt=result))
            return self._as_usual(ended)
        if isinstance(result, Failed) and result.cause == "unaccepted":
            return self._unaccepted(result)
        if not self.guard.resent and (note := _proof_of_nothing(result, self._node)):
            self._note("not-done", note)
            return self._as_usual(ended)
        if isinstance(result, Finished):
            result = Failed("exit", "it gave the outcome failed", result.exit_code)
        failure = result if isinstance(result, Failed) else None
        self.guard = replace(self.guard, failure=failure)
        if isinstance(result, Stopped) and result.lost:
            silent = result.lost == "silent"
            self._record(orphaned(self._effect, sender_alive=silent, sender="worker"))
        else:
            self._note("uncertain", failure.message if failure else "it was stopped")
        self._doubt()

    def _reconciled(self, ended: AttemptEnded) -> None:
        result, self.guard = ended.result, replace(self.guard, checking=False)
        writes = dict(result.writes) if isinstance(result, Finished) else {}
        word = last_word(writes.pop(PRINTED, ""))
        if isinstance(result, Failed) and result.cause == "unaccepted":
            self._unaccepted(result)
        elif word == "done" and isinstance(result, Finished) and result.outcome != "failed":
            outcome = plain_outcome(self._node) if result.outcome == "ok" else result.outcome
            receipt = Finished(outcome, writes, evidence=result.evidence)
            self._record(
                replace(self._effect, receipt=receipt, state="completed", note="reconciled")
            )
            self._settle(receipt)
        elif word == "not-done" and not self._effect.unfenced:
            self._note("not-done", "reconciled")
            if self.attempt.dropped:
                self._settle(Stopped())
            elif not (failure := self.guard.failure):
                self._be_due()
            elif not self._retries():
                self._settle(failure)
        else:
            self.guard = replace(self.guard, checked=not isinstance(result, Stopped))
            self._doubt()

    def _unaccepted(self, failure: Failed) -> None:
        """It did happen, so no `retry` sends it again. Its output is no receipt to go on with."""
        self._note("completed", "its contract did not accept the output")
        self._settle(failure)

    def _doubt(self) -> None:
        """Settle an uncertain effect by the safest way that is left."""
        if self.attempt.dropped:
            self._settle(Stopped())
        elif self._can_check() or (self._can_resend() and not self.guard.failure):
            self._be_due()
        elif not (self._can_resend() and self._retries()):
            self._ask_what_happened()

    def _retries(self) -> bool:
        assert self.guard.failure
        if wait := attempts.wait_after(self.attempt, self.guard.failure, self._now_ms):
            self.guard = replace(self.guard, failure=None)
            self._decide(wait)
        return wait is not None

    def _answered(self, answer: Answered) -> None:
        match answer.reason, answer.verdict:
            case "approval", "approve":
                self.guard = approval.granted(self.guard, self._node, answer.by, self._now_ms)
                self._be_due()
            case "approval", _:
                self._as_usual(answer)
            case _, "reject":  # not the outcome `rejected`, which says that nothing was sent
                self._settle(Failed("error", f"Given up by {answer.by}. {answer.message}".strip()))
            case "repeat", "approve":
                self.guard = replace(self.guard, effect=None)
                self._be_due()
            case "repeat", _:
                self._settle(self._effect.receipt or Finished(plain_outcome(self._node)))
            case _:
                self._record(resolved(self._effect, answer))
                self.guard = replace(self.guard, failure=None)
                if answer.verdict == "done":
                    self._settle(Finished(plain_outcome(self._node)))
                else:
                    self._be_due()

    def _ask_what_happened(self) -> None:
        effect = self._effect
        facts = [effect.note if effect.run == self.guard.run else f"in {effect.run}, {effect.note}"]
        if not self._is_unchanged():
            facts.append("it would now send something else")
        if self.guard.checked:
            facts.append("its reconcile command proved nothing")
        if effect.intent.target:
            facts.append(f"its target is {effect.intent.target}")
        self._ask("uncertain", "; ".join(facts).rstrip(".") + ".")

    # Small steps.

    @property
    def _effect(self) -> Effect:
        assert self.guard.effect
        return self.guard.effect

    def _in_doubt(self) -> bool:
        return self.guard.effect is not None and self.guard.effect.state == "uncertain"

    def _is_unchanged(self) -> bool:
        return self._effect.intent.digest == self.guard.action.digest

    def _can_check(self) -> bool:
        return bool(self._node.reconcile) and not self.guard.checked and self._is_unchanged()

    def _can_resend(self) -> bool:
        return self._node.idempotent and self._is_unchanged()

    def _note(self, state: EffectState, note: str) -> None:
        self._record(replace(self._effect, state=state, note=note))

    def _record(self, effect: Effect) -> None:
        if effect != self.guard.effect:
            self.guard = replace(self.guard, effect=effect)
            self.decisions.append(EffectRecorded(self._step, effect))

    def _ask(self, reason: WaitReason, message: str) -> None:
        self._decide(WaitStarted(self._step, reason, message=message))

    def _decide(self, decision: Decision) -> None:
        self.attempt = attempts.evolve(self.attempt, decision, self._now_ms)
        self.decisions.append(decision)

    def _as_usual(self, cause: Cause) -> None:
        self.attempt, decisions = attempts.move(self.attempt, cause, self._now_ms)
        self.decisions += decisions

    def _be_due(self) -> None:
        self.attempt = replace(self.attempt, phase="due")

    def _settle(self, result: Result) -> None:
        self.attempt = replace(self.attempt, phase="settled", result=result)


def plain_outcome(node: Step) -> str:
    """What the step gives when it simply works, in whatever order its outcomes were written."""
    plain = node.impl.exit.get("0", "ok") if isinstance(node.impl, Shell) else "ok"
    return plain if plain in node.outcomes else node.outcomes[0]


def _proof_of_nothing(result: Result, node: Step) -> str | None:
    """Why this send is known to have changed nothing, if it is."""
    if isinstance(result, Stopped):
        return None if result.started else "it was stopped before it began"
    if isinstance(result, Failed) and result.cause == "refused":
        return "it was refused before it began"
    if isinstance(result, Failed):
        codes = node.impl.exit if isinstance(node.impl, Shell) else {}
        mapped = codes.get(str(result.exit_code), "ok" if result.exit_code == 0 else None)
        if result.cause != "exit" or mapped is None:
            return None
    return "it reported its own failure"


def _filled(text: str, given: dict[str, Any]) -> str:
    try:
        return filled(text, given)
    except ValueError:  # a name that the process's check should have refused
        return text
