"""A run's events in words."""

from typing import assert_never

from actors.reducers.durations import span
from actors.reducers.evidence.findings import counted
from actors.reducers.runs import asking, events
from actors.reducers.runs.job import Failed, Finished, Paused

_VERDICTS = {
    "approve": "approved",
    "reject": "rejected",
    "done": "resolved as done",
    "not-done": "resolved as not done",
}


def tell_run(event: events.RunEvent, time_ms: int, run: str) -> str:
    match event:  # the commonest first, as each case that is passed over takes time
        case events.AttemptStarted():
            if event.reconciles:
                return f"{event.step} runs its reconcile command"
            if event.probes:
                return f"{event.step} runs its prior command"
            return f"{attempt_name(event.step, event.attempt)} started"
        case events.AttemptEnded():
            name, result = attempt_name(event.step, event.attempt), event.result
            if isinstance(result, Finished):
                fields = [field for field in result.writes if not field.startswith("$")]
                wrote = f", wrote {', '.join(fields)}" if fields else ""
                return f"{name}: {result.outcome}{wrote}"
            if isinstance(result, Paused):
                return f"{name} paused"
            return (
                f"{name} failed: {result.message}"
                if isinstance(result, Failed)
                else f"{name} stopped"
            )
        case events.RunStarted():
            order = f" for {event.order.id}" if event.order else ""
            kept = event.kept
            keeps = f", keeping {len(kept.results)} results of {kept.run}" if kept else ""
            return f"started {event.process} ({event.digest[:8]}){order}{keeps}"
        case events.RunAdopted():
            return f"adopted by engine {event.owner}"
        case events.RunSuperseded():
            return f"events after {event.agreed} are superseded by those of engine {event.by}"
        case events.RunActivated():
            return "has a slot and a workspace"
        case events.RunSuspended():
            return "suspended, as its engine stops"
        case events.RunCancelled():
            return f"cancelled by {event.by}"
        case events.RunAborted():
            return f"aborted: {event.message}"
        case events.BytesWanted():
            return f"{event.step} measures what its approval binds"
        case events.BytesSeen():
            return f"{event.step} has measured it. {event.fault}".strip(". ")
        case events.EffectRecorded(effect=effect):
            why = f": {effect.note}" if effect.note else f", under the key {effect.intent.key}"
            return f"the effect of {event.step} is {effect.state}{why}"
        case events.AttemptStopping():
            return f"{attempt_name(event.step, event.attempt)} is asked to stop"
        case events.AttemptInterrupted():
            return f"{attempt_name(event.step, event.attempt)} was interrupted"
        case events.WaitStarted():
            left = span(max((event.deadline_ms or 0) - time_ms, 0))
            timed = {"retry": f"will retry in {left}", "sleep": f"sleeps for {left}"}
            waits = f"waits for {events.awaited(event.reason, event.name)}"
            if asking.needs_person(event):
                fix = asking.command(run, event.key, event.reason, alone=False)
                return f"{asking.question(event.key, event.reason, event.message)}\n  Next: {fix}"
            if event.reason in ("quota", "budget"):
                return f"{event.key} {waits}, for {left}: {event.message}"
            return f"{event.key} {timed.get(event.reason, waits)}"
        case events.AgentsWoken():
            return "its agents ask again, as a budget or login has changed"
        case events.RunAsks():
            return f"needs a person for {event.step}" if event.step else "needs no person now"
        case events.Answered():
            said = f": {event.message}" if event.message else ""
            return f"{event.step}: {_VERDICTS[event.verdict]} by {event.by}{said}"
        case events.ReceiptTaken(result=result):
            if isinstance(result, Failed):
                return f"{event.step} failed: {result.message}"
            return f"{event.step}: {result.outcome}, by {event.by}"
        case events.SessionOpened():
            return f"{event.step} talks to {event.session.agent} in session {event.session.id}"
        case events.SignalReceived():
            return f"signal {event.name} from {event.by}"
        case events.TimeSpent():
            return f"spent {span(event.ms)} of its deadline"
        case events.Spent():
            return f"{event.step} spent ${event.usd:.2f} and {event.tokens:,} tokens"
        case events.WaitEnded():
            return f"{event.key} has waited"
        case events.RunWaiting():
            return f"gives up its slot, and waits for {events.awaited(event.reason, event.name)}"
        case events.RunEnded():
            outcome = f": {event.outcome}" if event.outcome not in (None, "ok") else ""
            left = f", with {counted(len(event.findings))}" if event.findings else ""
            return event.status + outcome + left
        case _:
            assert_never(event)


def attempt_name(step: str, attempt: int) -> str:
    return step if attempt == 1 else f"{step} (attempt {attempt})"
