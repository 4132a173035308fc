"""What a user can call an actor, and the names that there are."""

from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from actors.operations.looking.backlog import load
from actors.operations.looking.history import find_lease, find_run, runs
from actors.project import Project
from actors.reducers.errors import UsageError, suggestion
from actors.reducers.orders.lease import HELD, IN_FLIGHT, Phase
from actors.reducers.runs.events import AttemptStarted, WaitStarted
from actors.reducers.runs.replay import decode
from actors.reducers.runs.timeline import node_id

_RECENT_RUNS = 1000


class SystemActor(NamedTuple):
    """It has no stream of its own. What it knows is in the leases, and in others' streams."""

    job: str
    types: tuple[str, ...] = ()  # of the events that it causes or reads
    phases: tuple[Phase, ...] = ()  # of the leases that it looks after


SYSTEM = {
    "dispatcher": SystemActor(
        "starts the orders that can run", ("OrderClaimed", "OrderReactivated"), HELD
    ),
    "reconciler": SystemActor(
        "notices commits, merges and dead engines",
        ("OrderTakenOver", "OrderReleased"),
        (*IN_FLIGHT, "review", "parked"),
    ),
    "corpus-writer": SystemActor(
        "commits verdicts", ("OrderClosing", "OrderClosed", "OrderSplit"), ("closing",)
    ),
    "shepherd": SystemActor(
        "follows the work in review",
        ("OrderInReview", "OrderRemarked", "OrderReturned"),
        ("delivering", "review"),
    ),
    "heartbeat": SystemActor("renews the leases that its engine holds", (), HELD),
    "trigger-service": SystemActor("fires the triggers", ("TriggerRequested",)),
    "inbox": SystemActor("obeys commands from other processes", ("CommandSent", "CommandAnswered")),
    "notifier": SystemActor(
        "runs the notify hook", ("NoticeSending", "NoticeSent", "NoticeFailed")
    ),
    "agent-waker": SystemActor("wakes agents when a budget or login changes", ("AgentsWoken",)),
    "jira-projector": SystemActor(
        "keeps the team's issues in Jira",
        ("IssueCreated", "IssueWriting", "IssueRead", "IssueSplit"),
    ),
    "chat-projector": SystemActor("posts the team's news", ("ChatSending",)),
    "team-capacity": SystemActor("starts and drains delegated seats", ("SeatRequested",)),
    "bookkeeper": SystemActor("keeps the read models current"),
    "team-bridge": SystemActor("tells runs of their receipts", ("ItemChanged", "ReceiptTaken")),
    "fetcher": SystemActor("fetches the orders from the forge"),
}


class Address(NamedTuple):
    kind: str  # system, run, order, trigger or pool
    name: str

    def __str__(self) -> str:
        return self.name if self.kind == "system" else f"{self.kind}/{self.name}"


class Name(Struct, frozen=True, gc=False):
    kind: str
    name: str
    about: str = ""


async def resolve(project: Project, text: str) -> Address:
    """A name with no kind is tried as a system actor, run, order, and then trigger or pool."""
    if text in SYSTEM:
        return Address("system", text)
    kind, slash, name = text.partition("/")
    if slash and kind == "run":
        return Address("run", await find_run(project, name))
    if slash and kind == "order":
        return Address("order", (await find_lease(project, name)).order)
    configured = [Address(it.kind, it.name) for it in _configured(project)]
    if slash and kind in ("trigger", "pool"):
        if (address := Address(kind, name)) in configured:
            return address
        project.definitions.config()  # a mistake in it may be what hides the name
        hint = suggestion(text, map(str, configured))
        raise UsageError(f"actors.toml has no {kind} {name!r}.{hint}")
    if await project.log.last(f"run/{(run := text.strip().upper())}"):
        return Address("run", run)
    try:
        return Address("order", (await find_lease(project, text)).order)
    except UsageError:
        if found := [address for address in configured if address.name == text]:
            return found[0]
        if hint := suggestion(text, [*SYSTEM, *map(str, configured)]):
            raise UsageError(f"There is no actor {text!r}.{hint}") from None
        raise


async def names(project: Project) -> list[Name]:
    """Of every actor, with the finished orders and runs last."""
    found = [Name("system", name, it.job) for name, it in SYSTEM.items()] + _configured(project)
    finished: list[Name] = []
    with suppress(UsageError):  # there are runs even if there can be no orders
        corpus = await load(project)
        for row in corpus.board.rows():
            name = Name("order", row.id, f"{row.status}  {row.title}")
            (finished if row.status in ("done", "cancelled") else found).append(name)
        found += (Name("order", id, it.phase) for id, it in corpus.unfinished.items() if it.firing)
    for run in await runs(project, _RECENT_RUNS):
        name = Name("run", run.run, f"{run.status}  {run.order or run.process}")
        (finished if run.ended_ms else found).append(name)
    return found + finished


async def names_in_run(project: Project, target: str) -> list[Name]:
    """The steps that a run has reached, and the signals that it has waited for."""
    found: dict[Name, None] = {}
    for record in await project.log.read(f"run/{await find_run(project, target)}"):
        match decode(record.data) if record.type.endswith("Started") else None:
            case AttemptStarted(step=step):
                found[Name("step", node_id(step))] = None
            case WaitStarted(key=step, reason=reason, name=name):
                found[Name("step", node_id(step))] = None
                if reason == "signal" and name:
                    found[Name("signal", name)] = None
    return list(found)


def _configured(project: Project) -> list[Name]:
    try:
        config = project.definitions.config()
    except UsageError:
        return []
    triggers = {name: it.process.on for name, it in config.processes.items()}
    return [
        *(Name("trigger", name, on.rule) for name, on in triggers.items() if on),
        *(Name("pool", name) for name in config.pools),
    ]
