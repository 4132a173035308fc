"""Runs that have no order: those of `actors run` and of the Python API."""

import os
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from anyio.abc import TaskGroup
from msgspec import Struct, json
from msgspec.structs import replace

from actors.ports.log import ConflictError
from actors.ports.presence import Presence
from actors.ports.workspaces import Place
from actors.project import Project
from actors.reducers.errors import RefusedError, UsageError
from actors.reducers.evidence.findings import OpenFinding
from actors.reducers.graph.format import Manifest
from actors.reducers.graph.running.interpreter import RunError
from actors.reducers.process import Pinned, Process, WorkspaceMode, contracts_of
from actors.reducers.records import Record
from actors.reducers.retention import WorkspacePruned
from actors.reducers.runs.events import Input, RunRetried, RunStarted
from actors.reducers.runs.inputs import plain_json
from actors.reducers.runs.keeping import keep
from actors.reducers.runs.machine import RunMachine, new_run
from actors.reducers.runs.replay import rebuild
from actors.reducers.views import RunStatus
from actors.runs.actor import Ticket
from actors.runs.host import Runs
from actors.runtime.journal import Journal
from actors.runtime.waking import Pulse, patiently


class RunResult(Struct, frozen=True):
    """`state` is None unless the run succeeded. `branch` holds what it changed in a worktree."""

    run: str
    process: str
    order: str | None
    status: RunStatus
    outcome: str | None
    state: dict[str, Any] | None
    errors: tuple[RunError, ...]
    branch: str | None = None
    minted: tuple[str, ...] = ()  # the ids of the orders that it created
    findings: tuple[OpenFinding, ...] = ()
    releasable: bool = False  # it succeeded, and left no finding open
    passed: bool = False  # the same, but for findings of the kinds that its process allows


class Run:
    """A run that this process hosts."""

    def __init__(self, id: str) -> None:
        self.id = id
        self._durable = False
        self._result: RunResult | Exception | None = None
        self._moved = Pulse()

    async def result(self) -> RunResult:
        """Wait for the run to end. Giving up on the wait does not cancel the run."""
        while self._result is None:
            await self._moved.next().wait()
        if isinstance(self._result, Exception):
            raise self._result
        return self._result

    async def _started(self) -> None:
        await self._moved.until(lambda: self._durable or self._result is not None)
        if not self._durable:
            await self.result()

    def _on_durable(self) -> None:
        self._durable = True
        self._moved.fire()

    def _on_result(self, result: RunResult | Exception) -> None:
        self._result = result
        self._moved.fire()


class Standalone:
    def __init__(
        self,
        tasks: TaskGroup,
        project: Project,
        presence: Presence,
        runs: Runs,
        mint: Callable[[RunMachine], Awaitable[tuple[str, ...]]],
    ) -> None:
        self.finishing = 0
        self._mint = mint
        self._tasks = tasks
        self._project = project
        self._me = presence.me
        self._alive = presence.alive
        self._runs = runs

    async def start(self, process: str, input: object, original: str = "") -> Run:
        """Durable on return. `original` is the text that the input was parsed from."""
        project = self._project
        pinned = project.definitions.process(process)
        if pinned.process.mint:
            project.require_backlog()  # refuse now, rather than after its steps have run
        workspace = pinned.process.workspace or "checkout"
        base = await project.require_backlog().source.tip() if workspace == "worktree" else None
        folder = "" if pinned.process.workspace else project.folder
        given = plain_json(input)
        masked = project.masks().fields(given)
        # In the text, a secret may be spelled with escapes that no mask would match.
        keeps_text = original and masked == given and contracts_of(pinned.process)
        return await self._start(
            Run(project.ids.mint("R", 10)),
            pinned,
            workspace,
            input=masked,
            original=project.masks().text(original) if keeps_text else "",
            base=base,
            folder=folder,
            source=self._source(process),
        )

    async def retry(self, id: str, step: str) -> Run:
        """Start a run that keeps an ended one's workspace, and its results before `step`."""
        project, records = self._project, await self._records(id)
        machine = rebuild(records)
        old = machine.started
        pinned = project.definitions.process(
            os.path.join(project.root, old.source) if old.source else old.process
        )
        kept = keep(records, pinned, pinned.process.workspace or "checkout", step)[1]
        same = {
            name: getattr(old, name) for name in ("input", "original", "base", "folder", "source")
        }
        same["lineage"] = old.lineage or old.run
        run = Run(project.ids.mint("R", 10))
        # The workspace of a run that succeeded is gone, and its branch is the user's.
        if old.workspace != "checkout" and _result(machine).status != "succeeded":
            await self._succeed(id, run.id)
            same["workspace_of"] = _place(old).owner
        return await self._start(run, pinned, old.workspace, kept=kept, **same)

    async def _succeed(self, old: str, new: str) -> None:
        """Only one run takes over another's workspace."""
        log, stream = self._project.log, f"retry/{old}"
        last = await log.last(stream)
        if last and last.type == WorkspacePruned.__name__:
            raise RefusedError(f"`actors gc` has pruned the files of {old}. Run all of it again.")
        successor = json.decode(last.data, type=RunRetried).by if last else None
        if successor and await log.last(f"run/{successor}"):
            raise RefusedError(f"{successor} has taken over the files of {old}. Retry that one.")
        try:
            await Journal(log, stream, last).append([RunRetried(new)], self._project.clock.now_ms())
        except ConflictError:
            raise RefusedError(f"{old} is being retried by another process.") from None

    async def _start(self, run: Run, pinned: Pinned, workspace: WorkspaceMode, **facts: Any) -> Run:
        machine = new_run(run.id, pinned, self._me, workspace, **facts)
        over, place = partial(self._on_over, run), _place(machine.started)
        self._runs.host(Ticket(run.id, place, over, new=machine, on_durable=run._on_durable))
        await run._started()
        return run

    def _source(self, process: str) -> str | None:
        """A process file's path from the project's root. No process has a dot in its name."""
        if os.path.isabs(process):
            return os.path.relpath(process, self._project.root)
        return os.path.join(self._project.folder, process) if "." in process else None

    async def _records(self, id: str) -> list[Record]:
        if not (records := await self._project.log.read(f"run/{id}")):
            raise UsageError(f"There is no run {id}. `actors runs` lists them.")
        return records

    async def resume(self, id: str, first: Input | None = None) -> Run:
        """Adopt a run whose owner is gone."""
        machine, run = rebuild(await self._records(id)), Run(id)
        if order := machine.started.order:
            raise RefusedError(f"{id} belongs to order {order.id}. `actors up` resumes it.")
        if machine.ended:
            self._on_over(run, machine)
        elif id in self._runs.tickets or (machine.owner != self._me and self._alive(machine.owner)):
            raise RefusedError(f"{id} is still running. `actors cancel {id}` stops it.")
        else:
            over = partial(self._on_over, run)
            self._runs.host(Ticket(id, _place(machine.started), over, previous_owner=machine.owner))
            if first:
                self._runs.post(id, first)
        return run

    def _on_over(self, run: Run, how: RunMachine | Exception) -> None:
        if isinstance(how, Exception):
            run._on_result(how)
        elif _result(how).status != "succeeded" or (
            how.started.workspace == "checkout" and not how.process.mint
        ):
            run._on_result(_result(how))
        else:
            self.finishing += 1
            self._tasks.start_soon(self._finish, run, how)

    async def _finish(self, run: Run, machine: RunMachine) -> None:
        try:
            minted = await patiently(partial(self._mint, machine)) if machine.process.mint else ()
            own_place = machine.started.workspace != "checkout"
            branch = await patiently(partial(self._deliver, machine)) if own_place else None
            run._on_result(replace(_result(machine, branch), minted=minted))
        except Exception as error:
            run._on_result(error)
        finally:
            self.finishing -= 1

    async def _deliver(self, machine: RunMachine) -> str | None:
        """Put what the run changed on a branch, and remove its workspace."""
        started, workspaces = machine.started, self._project.workspaces
        place, committed = _place(started), None
        if started.base and machine.snapshot and place in await workspaces.places(place.owner):
            message = f"{started.process} ({started.run})"
            committed = await workspaces.commit(place, started.base, machine.snapshot, message, ())
        if committed:
            await self._project.require_backlog().local_reviews.offer(committed.change)
        await workspaces.discard(place)
        return committed.change.branch if committed else None


def _result(machine: RunMachine, branch: str | None = None) -> RunResult:
    started, ended = machine.started, machine.ended
    assert ended
    facts = (ended.status, ended.outcome, ended.state, ended.errors)
    passed = ended.status == "succeeded" and _allows(machine.process, ended.findings)
    standing = (ended.findings, ended.releasable, passed)
    return RunResult(started.run, started.process, None, *facts, branch, (), *standing)


def _allows(process: Process, findings: Sequence[OpenFinding]) -> bool:
    if not (kinds := {it.kind for it in findings} - {"advisory"}):
        return True
    manifests = (step.impl for step in process.document.steps() if isinstance(step.impl, Manifest))
    return kinds <= {kind for it in manifests for kind in it.allow_findings}


def _place(started: RunStarted) -> Place:
    return Place(started.workspace_of or started.run, 0)
