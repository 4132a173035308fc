"""What an executor is given for one attempt, and what it gives back."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct, field

from actors.reducers.agents.route import Route
from actors.reducers.evidence.record import Evidence
from actors.reducers.evidence.releases.release import Dossier, Handover
from actors.reducers.graph.format import Step


class Brief(Struct, frozen=True):
    """The order, as its steps see it."""

    id: str
    title: str
    kind: str
    path: str
    body: str
    labels: tuple[str, ...] = ()
    scope: tuple[str, ...] = ()
    feedback: str = ""  # what its review asked for, quoted, if this run is rework
    requires: tuple[str, ...] = ()


class Failure(Struct, frozen=True):
    """The failed attempt that led to this step."""

    step: str
    attempt: int
    exit_code: int | None
    run: str | None = None  # if it is an earlier one


class Usage(Struct, frozen=True, tag=True, omit_defaults=True):
    usd: float = 0
    tokens: int = 0
    agent: str = ""  # the route, as `Agents` passes it on


class Session(Struct, frozen=True, tag=True, omit_defaults=True):
    """An agent's conversation. `used` is for a driver whose agent reports running totals."""

    agent: str
    id: str
    used: Usage = Usage()


class Talk(Struct, frozen=True):
    """What an attempt of an agent step has beside its node.

    The run says what it goes on from; `actors/runs/agents.py` then adds the route. The driver
    calls `heard` on the event loop, before the result: with the session as soon as it is known,
    and with each new amount of usage.
    """

    heard: Callable[[Session | Usage], None]
    tries: int = 0  # earlier visits and failed attempts of this node, for `escalate`
    continues: bool = False  # an earlier start of this attempt was cut short or paused
    session: Session | None = None
    answer: str = ""  # a person's, to what the agent asked
    spent: Usage = Usage()  # by this step so far
    agent: str = ""
    route: Route = Route()
    most_usd: float | None = None  # what is left of the tightest budget


class Origin(Struct, frozen=True):
    """The commit that a worktree's work is judged against, and how to prepare a checkout of it."""

    commit: str
    setup: str | None
    copy: tuple[str, ...]


class Job(Struct, frozen=True):
    """`state` is shared with the interpreter: read it, never change it."""

    run: str
    step: str  # the occurrence id
    attempt: int
    node: Step
    state: dict[str, Any]
    folder: str
    in_worktree: bool = False
    order: Brief | None = None
    fence: int = 0
    failure: Failure | None = None
    key: str = ""  # of an effect
    talk: Talk | None = None
    workspace: str = ""  # that of its run; a job of the engine's own has none
    generation: int = 0  # of its order
    accompanied: bool = False  # a step in another process may change its folder meanwhile
    target: str = ""  # filled in, if `authorize` has judged it
    dossier: Dossier | None = None  # of a step that makes a manifest
    handover: Handover | None = None  # of one that consumes a release
    origin: Origin | None = None  # for a step with `junit` or `if_changed`, in a worktree


class Finished(Struct, frozen=True, tag=True, omit_defaults=True):
    outcome: str = "ok"
    writes: dict[str, Any] = field(default_factory=dict)
    exit_code: int | None = None
    said: str = ""  # the end of an agent's last message
    evidence: Evidence | None = None


class Failed(Struct, frozen=True, tag=True, omit_defaults=True):
    """`message` is one line in our words. What the step printed stays in its log."""

    cause: Literal[
        "exit",
        "timeout",
        "error",
        "stalled",
        "over_budget",
        "unavailable",
        "rejected",
        "expired",
        "refused",  # by its contract, so it was not started
        "unaccepted",  # it ran, but its contract does not accept its output
    ]
    message: str
    exit_code: int | None = None
    evidence: Evidence | None = None


class Stopped(Struct, frozen=True, tag=True, omit_defaults=True):
    """The attempt was ended before it had a result: on request, unless its worker was `lost`."""

    started: bool = True  # False if it never reached an executor
    lost: Literal["dead", "silent"] | None = None  # a silent worker may yet act


class Paused(Struct, frozen=True, tag=True, omit_defaults=True):
    """An agent can't go on yet. The step waits, and spends no attempt.

    For `input`, `message` is the agent's question. Otherwise it is one line in our words.
    """

    reason: Literal["quota", "login", "input", "budget"]
    message: str
    agent: str = ""
    until_ms: int | None = None
    started: bool = True  # False if it was held back before any agent saw it


Result = Finished | Failed | Stopped | Paused
