"""A run's stream: each input from outside, followed by the decisions that it caused.

The stream is self-contained. It holds no position of the log and no path of the machine.
"""

from typing import Any, Literal

from msgspec import Raw, Struct, field

from actors.reducers.evidence.findings import OpenFinding
from actors.reducers.graph.running.interpreter import RunError
from actors.reducers.process import WorkspaceMode
from actors.reducers.records import Event
from actors.reducers.runs.effects.intent import Bytes, Effect
from actors.reducers.runs.job import Brief, Failed, Finished, Result, Session

WaitReason = Literal[
    "retry", "sleep", "signal", "pool", "workspace", "quota", "budget", "login", "input",
    "approval", "uncertain", "repeat", "role",
]  # fmt: skip
Verdict = Literal["approve", "reject", "done", "not-done"]
_AWAITED = {
    "workspace": "another agent to finish",
    "quota": "a quota to reset",
    "budget": "room in the budget",
    "login": "a login",
    "input": "an answer",
    "approval": "an approval",
    "uncertain": "a person to settle an effect",
    "repeat": "leave to repeat an effect",
}


def awaited(reason: str, name: str | None) -> str:
    """What a wait is for, in words."""
    if reason in _AWAITED:
        return _AWAITED[reason] + (f" ({name})" if name else "")
    return f"the {reason} {name}" if name else f"a {reason}"


class Settled(Struct, frozen=True, omit_defaults=True):
    """How a step ended. `run` is the one that has its output, if that is an earlier one."""

    result: Result
    attempt: int = 1
    run: str | None = None


class ScratchCopy(Struct, frozen=True, omit_defaults=True):
    """The artifact that holds a scratch folder's files; or why they stay on their host."""

    digest: str = ""
    withheld: str = ""


class Kept(Struct, frozen=True, omit_defaults=True):
    """What a run takes over from an earlier one: results by step, and the files."""

    run: str
    results: dict[str, Settled]
    snapshot: str | None = None
    scratch: int = 0
    scratch_copy: ScratchCopy | None = None


class RunStarted(Event, frozen=True):
    run: str
    semantics: int
    process: str
    digest: str
    definition: Raw
    owner: str
    workspace: WorkspaceMode
    input: dict[str, Any] = field(default_factory=dict)
    order: Brief | None = None
    fence: int = 0
    base: str | None = None  # the revision that its worktree starts from
    folder: str = ""  # where in the checkout it works
    against: str | None = None  # the revision without the order's work, if `base` has some of it
    source: str | None = None  # the process file, if it was run by its path from the project's root
    kept: Kept | None = None
    workspace_of: str | None = None  # the earlier run whose workspace it goes on in
    generation: int = 0  # of its order
    round: int = 0  # of rework, within that generation
    lineage: str | None = None  # the first of the runs that it is a retry of, if it has no order
    principal: str = ""  # on whose behalf its effects are sent
    salt: str = ""  # sets the keys of its order's effects apart from another project's
    earlier: dict[str, Effect] = field(default_factory=dict)  # the effects of earlier runs
    original: str = ""  # the text that `input` was parsed from, if the process has a contract
    admitted: bool = False  # its order answers to a team's kernel


class RunRetried(Event, frozen=True):
    """In the stream `retry/<run>`, as nothing follows the end of the run's own."""

    by: str


class RunSuperseded(Event, frozen=True):
    """This machine's events past the first `agreed` lost to a peer's, whose journal follows."""

    agreed: int
    by: str


# Inputs.


class RunAdopted(Event, frozen=True):
    """A new owner has the run. Whatever the old one was running is over."""

    owner: str
    fence: int = 0
    previous_alive: bool = False  # the old one only lost its lease, so its steps may yet act


class RunActivated(Event, frozen=True):
    """The run has a slot and a workspace, so steps may start."""

    fresh: bool = False
    snapshot: str | None = None  # if a person may have edited the files
    scratch: int | None = None  # its new mark, if the folder was made from a copy or edited
    scratch_copy: ScratchCopy | None = None  # if a person has edited it


class RunSuspended(Event, frozen=True):
    """The owner is shutting down."""


class RunCancelled(Event, frozen=True):
    by: str


class RunAborted(Event, frozen=True):
    code: str
    message: str


class AttemptEnded(Event, frozen=True):
    step: str
    attempt: int
    result: Result
    snapshot: str | None = None
    scratch: int | None = None  # `Workspaces.scratch_mark`, if it changed and the run can move
    scratch_copy: ScratchCopy | None = None  # likewise


class WaitEnded(Event, frozen=True):
    """The deadline tells this wait from an earlier one of the same step."""

    key: str
    deadline_ms: int | None = None


class SignalReceived(Event, frozen=True):
    """It ends the oldest wait for its name, or else the next."""

    name: str
    by: str
    key: str  # of the command, so that sending it again changes nothing
    data: dict[str, Any] = field(default_factory=dict)


class TimeSpent(Event, frozen=True):
    """Time in which steps ran and the machine was awake. Only a run with a deadline has these."""

    ms: int


class Spent(Event, frozen=True):
    """What an agent used since it last said. Budgets add these up, whatever became of the run."""

    step: str
    agent: str
    order: str | None = None
    usd: float = 0
    tokens: int = 0


class SessionOpened(Event, frozen=True):
    step: str
    session: Session


class AgentsWoken(Event, frozen=True):
    """A budget or a login may have changed, so the agents that wait for one ask again."""


class Answered(Event, frozen=True):
    """A person's answer to the wait of `step`. `reason` and `seal` say which question they saw."""

    step: str
    reason: WaitReason
    verdict: Verdict
    by: str
    key: str  # of the command, so that sending it again changes nothing
    message: str = ""
    seal: str = ""


class ReceiptTaken(Event, frozen=True):
    """The team's kernel has settled a role step. A `candidate` names files to bring in."""

    step: str
    by: str
    result: Finished | Failed
    candidate: str = ""


class BytesSeen(Event, frozen=True):
    step: str
    bytes: Bytes = Bytes()
    fault: str = ""
    refused: Failed | None = None  # by the step's contract


# Decisions.


class BytesWanted(Event, frozen=True):
    """Measure what an approval binds."""

    step: str


class EffectRecorded(Event, frozen=True):
    step: str
    effect: Effect


class AttemptStarted(Event, frozen=True):
    step: str
    attempt: int
    reconciles: bool = False  # it is the step's reconcile command that starts
    probes: bool = False  # or its `prior` command


class AttemptStopping(Event, frozen=True):
    step: str
    attempt: int


class AttemptInterrupted(Event, frozen=True):
    step: str
    attempt: int


class WaitStarted(Event, frozen=True):
    """The one durable wait. Its key is the step that waits."""

    key: str
    reason: WaitReason
    deadline_ms: int | None = None
    name: str | None = None  # of the signal, pool or agent
    message: str = ""  # why, or what it asks


class RunAsks(Event, frozen=True):
    """The oldest wait that needs a person has changed. With no `step`, none does any more."""

    step: str = ""
    reason: WaitReason | None = None
    message: str = ""
    alone: bool = True


class RunWaiting(Event, frozen=True):
    """Nothing is left but waits, so the run gives up its slot. `reason` is the oldest one's."""

    reason: WaitReason
    name: str | None = None
    open_ended: bool = False  # every wait is for a person, or a signal with no timeout


class RunEnded(Event, frozen=True):
    status: Literal["succeeded", "failed", "cancelled"]
    outcome: str | None = None
    state: dict[str, Any] | None = None
    errors: tuple[RunError, ...] = ()
    snapshot: str | None = None
    findings: tuple[OpenFinding, ...] = ()

    @property
    def releasable(self) -> bool:
        return self.status == "succeeded" and not self.findings


Input = (
    RunAdopted
    | RunActivated
    | RunSuspended
    | RunCancelled
    | RunAborted
    | AttemptEnded
    | WaitEnded
    | SignalReceived
    | TimeSpent
    | Spent
    | SessionOpened
    | Answered
    | AgentsWoken
    | BytesSeen
    | ReceiptTaken
)
Decision = (
    AttemptStarted
    | AttemptStopping
    | AttemptInterrupted
    | WaitStarted
    | BytesWanted
    | EffectRecorded
    | RunAsks
    | RunWaiting
    | RunEnded
)
RunEvent = RunStarted | RunSuperseded | Input | Decision
