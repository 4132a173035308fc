"""Everything about one order or run."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from actors.operations.looking.history import find_lease, find_run, order_id, run_row
from actors.operations.looking.pruned import pruned_notice
from actors.ports.workspaces import Place
from actors.project import Project
from actors.reducers.errors import ActorsError
from actors.reducers.evidence.contracts.contract import Checked
from actors.reducers.evidence.findings import OpenFinding
from actors.reducers.evidence.releases.release import Release, StageReceipt
from actors.reducers.evidence.releases.releasing import Releases
from actors.reducers.evidence.tests import TestReceipt
from actors.reducers.graph.running.interpreter import RunError
from actors.reducers.names import is_operation
from actors.reducers.orders.lease import Lease
from actors.reducers.peers.journals import surviving
from actors.reducers.records import Record
from actors.reducers.replay.faults import damage
from actors.reducers.runs.effects.intent import Effect
from actors.reducers.runs.effects.ledger import orphaned
from actors.reducers.runs.effects.requests import Request, requests
from actors.reducers.runs.events import RunEnded, RunStarted, awaited
from actors.reducers.runs.job import Failed, Finished
from actors.reducers.runs.machine import History, RunMachine
from actors.reducers.runs.replay import decode, read, rebuild
from actors.reducers.runs.timeline import StepSummary, command_of, summarise
from actors.reducers.views import RunStatus
from actors.runs.effects import effects_of

_MOST_FAILURES = 5
_FENCED = ("RunStarted", "RunAdopted")


class FailedStep(Struct, frozen=True):
    step: str
    command: str | None
    log_tail: str


class RunDetail(Struct, frozen=True):
    run: str
    process: str
    order: str | None
    status: RunStatus
    waits_for: str
    digest: str
    outcome: str | None
    state: dict[str, Any] | None
    errors: tuple[RunError, ...]
    steps: list[StepSummary]
    failures: list[FailedStep]
    workspace: str | None  # its folder, while that exists
    requests: list[Request]
    effects: dict[str, Effect]
    pruned: str = ""  # says so, if its output is gone
    receipts: dict[str, TestReceipt] = {}  # by step
    findings: tuple[OpenFinding, ...] = ()  # so far, if it has not ended
    releasable: bool = False
    contracts: dict[str, Checked] = {}  # by step
    input: dict[str, Any] = {}
    original_input: str = ""
    manifests: tuple[Release, ...] = ()
    stages: tuple[StageReceipt, ...] = ()


class OrderDetail(Struct, frozen=True):
    id: str
    title: str
    kind: str
    path: str
    status: str
    reason: str
    next: str
    body: str
    branch: str | None
    lease: Lease | None
    run: RunDetail | None


async def show(project: Project, target: str) -> OrderDetail | RunDetail:
    if not project.backlog or await run_row(project, target):
        return await _named_run(project, target)
    if is_operation(target):
        return await _firing(project, await find_lease(project, target))
    from actors.operations.looking.backlog import glance, standing

    corpus = await glance(project)
    if target and (await corpus.leases.read(target)).run and not corpus.board.taken(target):
        return await _named_run(project, target)  # its file was removed
    id = order_id(corpus.board, target)
    await corpus.leases.read(id)  # its tombstone may have been pruned
    row, retry = await standing(project, corpus, id)
    lease, order = corpus.board.lease(id), corpus.board.order(id)
    offered = lease.change if lease and lease.phase != "closed" else None
    run = await _run(project, lease.run) if lease and lease.run else None
    reason = row.reason
    if run and run.requests:
        first = run.requests[0]
        reason, retry = f"{first.step} waits for {awaited(first.reason, None)}", first.next
    return OrderDetail(
        id, row.title, row.kind, row.path, row.status, reason, retry,
        order.body if order else "", offered.branch if offered else None, lease, run,
    )  # fmt: skip


async def _firing(project: Project, lease: Lease) -> OrderDetail:
    from actors.operations.acting.triggers import standing

    row, fix = standing(lease)
    branch = lease.change.branch if lease.change and lease.phase != "closed" else None
    run = await _run(project, lease.run or "")
    return OrderDetail(
        row.id, row.title, row.kind, "", row.status, row.reason, fix, "", branch, lease, run
    )


def _receipts(history: History) -> dict[str, TestReceipt]:
    results = {step: settled.result for step, (_, settled) in history.items()}
    return {
        step: it.evidence.tests
        for step, it in results.items()
        if isinstance(it, Finished | Failed) and it.evidence and it.evidence.tests
    }


async def _named_run(project: Project, target: str) -> RunDetail:
    run = await _run(project, await find_run(project, target))
    assert run
    return run


async def _run(project: Project, run: str) -> RunDetail | None:
    if not (row := await run_row(project, run)):
        return None
    records = surviving(await project.log.read(f"run/{run}"))
    history: History = {}
    machine = _machine(run, records, history)
    started, last = decode(records[0].data), decode(records[-1].data)
    assert isinstance(started, RunStarted)
    ended = last if isinstance(last, RunEnded) else None
    asked: list[Request] = []
    releases = Releases()
    findings = ended.findings if ended else ()
    if machine:
        releases = machine.evidence.releases
        asked, findings = requests(machine), machine.evidence.findings.open()
    steps = summarise(records, history)
    failures = []
    last_visits = {it.step.rpartition("#")[0]: it for it in steps if it.status == "failed"}
    for step in list(last_visits.values())[-_MOST_FAILURES:]:
        impl = history[step.step][0].impl if step.step in history else None
        tail = await project.outputs.tail(run, step.step, step.attempts)
        failures.append(FailedStep(step.step, command_of(impl), tail))
    # A workspace that was made under a later fence is a later run's.
    places = await project.workspaces.places(row.order or started.workspace_of or run)
    place: Place | None = max(places, key=lambda place: place.epoch, default=None)
    fences = {getattr(decode(r.data), "fence", 0) for r in records if r.type in _FENCED}
    folder = project.workspaces.folder(place) if place and place.epoch <= max(fences) else None
    effects = await effects_of(project, run)
    if row.owner not in project.live_engines() and not project.elsewhere(row.owner):
        effects = {step: orphaned(it, sender_alive=False) for step, it in effects.items()}
    outcome, state, errors = (
        (ended.outcome, ended.state, ended.errors) if ended else (None, None, ())
    )
    return RunDetail(
        run, row.process, row.order, row.status, row.waits_for, started.digest, outcome, state,
        errors, steps, failures, folder, asked, effects, await pruned_notice(project, run),
        receipts=_receipts(history),
        findings=findings, releasable=row.releasable, contracts=_contracts(history),
        input=started.input, original_input=started.original,
        manifests=tuple(releases.made.values()), stages=tuple(releases.receipts),
    )  # fmt: skip


def _machine(run: str, records: Sequence[Record], history: History) -> RunMachine | None:
    """None if the records are whole and can be shown, but this release decides otherwise."""
    try:
        return rebuild(records, history)
    except ActorsError:
        if fault := damage(records):
            raise ActorsError(
                f"The log of {run} is damaged: {fault} `actors replay {run}` retells what is "
                "left, and `actors doctor` says how to recover."
            ) from None
        for record in records:
            read(record)
        return None


def _contracts(history: History) -> dict[str, Checked]:
    evidence = {step: getattr(it.result, "evidence", None) for step, (_, it) in history.items()}
    return {step: it.contract for step, it in evidence.items() if it and it.contract}
