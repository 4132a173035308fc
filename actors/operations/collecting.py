"""`gc`: planning what to prune, and pruning it."""

import asyncio
import math
from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from actors.operations.registry import perform
from actors.orders.corpus import Corpus
from actors.ports.log import ConflictError
from actors.ports.storage import KeptRef, Stored
from actors.ports.workspaces import Place
from actors.project import Project
from actors.reducers.durations import millis
from actors.reducers.errors import ActorsError, UsageError
from actors.reducers.names import is_operation
from actors.reducers.orders.lease import Lease
from actors.reducers.records import Event
from actors.reducers.retention import OutputPruned, Past, Retention, WorkspacePruned
from actors.reducers.views import RUNS
from actors.runtime.cursor import Cursor, ReadModel
from actors.runtime.journal import Journal

Kind = Literal["workspace", "log", "ref", "artifact", "tombstone"]

_BATCH = 500
_CHANGED = "it came into use, or changed, after the plan"


class Item(Struct):
    """`kept` is why it stays. `owner` is the order or run that it belongs to, if any."""

    kind: Kind
    name: str
    owner: str
    bytes: int
    kept: str
    removed: bool = False
    saved: str | None = None  # the ref that has the work of a workspace


class Report(Struct):
    older_than: str
    items: list[Item]
    done: bool = False


async def gc(
    project: Project,
    older_than: str | None = None,
    confirm: Callable[[Report], bool] = lambda plan: False,
) -> Report:
    """The plan. It is carried out only if `confirm` agrees to it."""
    keep = project.definitions.config().gc.keep if older_than is None else older_than
    if not isinstance(keep, str):  # elsewhere it would be seconds, but here days may be meant
        raise UsageError(f'[gc] keep in actors.toml needs a unit, as in "{keep:g}d".')
    try:
        cutoff_ms = project.clock.now_ms() - millis(keep)
    except ValueError as error:
        raise UsageError(f"--older-than: {error}") from None
    collector = _Collector(project)
    report = Report(keep, await collector.plan(cutoff_ms))
    if confirm(report):
        await collector.carry_out(report.items)
        report.done = True
    return report


class _Collector:
    def __init__(self, project: Project) -> None:
        assert project.storage
        self._project = project
        self._storage = project.storage()
        self._corpus = Corpus(project) if project.backlog else None
        self._planned_at = ""  # the corpus revision
        self._past = Past(with_artifacts=False)
        self._cursor = Cursor(project.log, 0, self._past.types)
        self._places: dict[str, Place] = {}
        self._refs: dict[str, KeptRef] = {}
        self._artifacts: dict[str, Stored] = {}

    async def plan(self, cutoff_ms: int) -> list[Item]:
        """Things are listed before the log is read, so none is seen without its run."""
        project, storage = self._project, self._storage
        places = await project.workspaces.places()
        self._places = {project.workspaces.folder(place): place for place in places}
        self._refs = {ref.name: ref for ref in await storage.refs()}
        self._artifacts = await storage.artifacts()
        outputs = await storage.outputs()
        running_since_ms, needed = math.inf, set[str]()
        if self._artifacts:
            self._past = Past()
            self._cursor = Cursor(project.log, 0, self._past.types)
            running_since_ms = await self._running_since_ms()
            if project.definitions.config().team:
                seats = await perform("team_artifacts", project)
                needed, running_since_ms = seats.needed, min(running_since_ms, seats.since_ms)
        await self._catch_up()
        self._past.touched.clear()
        if self._corpus:
            await self._corpus.load()
            self._planned_at = self._corpus.revision
            for order in self._past.moved_ms.keys() - self._past.closed:
                if not self._corpus.leases.known(order).revision:
                    await self._corpus.leases.read(order)  # which restores one that was deleted
        rule = Retention(self._past, self._lease, cutoff_ms)
        items = [
            Item("workspace", path, it.owner, await storage.size(path), rule.of_workspace(it.owner))
            for path, it in self._places.items()
        ]
        items += (
            Item("log", run, self._order_of(run) or run, size, rule.of_run(run))
            for run, size in sorted(outputs.items())
        )
        items += await self._plan_refs(rule)
        for digest, stored in sorted(self._artifacts.items()):
            kept = rule.of_artifact(digest, stored.changed_ns // 10**6, running_since_ms)
            kept = "a team's open work needs it" if digest in needed else kept
            items.append(Item("artifact", digest, "", stored.size, kept))
        return items + self._plan_tombstones(rule)

    async def carry_out(self, items: list[Item]) -> None:
        removers = {
            "workspace": (self._remove_workspace, 1),
            "log": (self._remove_logs, _BATCH),
            "ref": (self._remove_refs, _BATCH),
            "artifact": (self._remove_artifacts, _BATCH),
            "tombstone": (self._remove_tombstones, _BATCH),
        }
        for kind, (remove, size) in removers.items():
            due = [item for item in items if item.kind == kind and not item.kept]
            for start in range(0, len(due), size):
                batch, gone, why = due[start : start + size], set[str](), _CHANGED
                await self._catch_up()
                idle = [it for it in batch if self._past.touched.isdisjoint((it.name, it.owner))]
                try:
                    gone = await remove(idle) if idle else gone
                except (ActorsError, OSError) as error:
                    why = str(error)
                for item in batch:
                    item.removed = item.name in gone
                    item.kept = "" if item.removed else item.kept or why

    async def _plan_refs(self, rule: Retention) -> list[Item]:
        in_use = {place.owner for place in self._places.values()}
        reasons = {
            name: rule.of_owner(ref.owner) or ("its workspace exists" * (ref.owner in in_use))
            for name, ref in self._refs.items()
        }
        merged = await self._merged([ref for name, ref in self._refs.items() if not reasons[name]])
        unmerged = "its work is not merged"
        return [
            Item("ref", name, ref.owner, 0, reasons[name] or unmerged * (name not in merged))
            for name, ref in self._refs.items()
        ]

    async def _merged(self, refs: list[KeptRef]) -> set[str]:
        if refs and self._corpus and self._project.definitions.config().orders.source == "git":
            return await self._storage.merged(refs, self._corpus.revision, self._past.closures)
        return set()

    def _plan_tombstones(self, rule: Retention) -> list[Item]:
        """A trigger's holds its schedule, which is in no log."""
        if not self._corpus:
            return []
        items, board = [], self._corpus.board
        for id in self._corpus.leases.tombstones():
            if not is_operation(id):
                order = board.order(id)
                closed = order.standing in ("done", "cancelled") if order else not board.has(id)
                kept = rule.of_owner(id) if closed else "its order's file does not say done"
                items.append(Item("tombstone", id, id, 0, kept))
        return items

    async def _remove_workspace(self, items: list[Item]) -> set[str]:
        [item], place = items, self._places[items[0].name]
        if place.owner in self._past.runs:
            stream = f"retry/{self._past.users[place.owner][-1]}"
            last = await self._project.log.last(stream)
            retried = last and last.type != WorkspacePruned.__name__
            if retried or not (last or await self._note(stream, WorkspacePruned())):
                return set()
        item.saved = await self._project.workspaces.discard(place)
        return {item.name}

    async def _remove_logs(self, items: list[Item]) -> set[str]:
        runs = {item.name for item in items}
        await asyncio.gather(*(self._note(f"pruned/{run}", OutputPruned()) for run in runs))
        await self._storage.remove_outputs(runs)
        return runs

    async def _remove_refs(self, items: list[Item]) -> set[str]:
        assert self._corpus
        refs = [self._refs[item.name] for item in items]
        await self._corpus.refresh()
        if self._corpus.revision != self._planned_at:  # the branch may have been reset
            merged = await self._merged(refs)
            refs = [ref for ref in refs if ref.name in merged]
        return await self._storage.remove_refs(refs) if refs else set()

    async def _remove_artifacts(self, items: list[Item]) -> set[str]:
        artifacts = {item.name: self._artifacts[item.name] for item in items}
        return await self._storage.remove_artifacts(artifacts)

    async def _remove_tombstones(self, items: list[Item]) -> set[str]:
        assert self._corpus
        leases, logged = self._corpus.leases, []
        for item in items:
            if await leases.is_logged(item.name):
                logged.append(item.name)
            else:
                item.kept = "the log could not restore it"
        return await leases.prune(logged) if logged else set()

    async def _note(self, stream: str, event: Event) -> bool:
        """Begin a stream. False if someone else has."""
        journal = Journal(self._project.log, stream)
        try:
            await journal.append([event], self._project.clock.now_ms(), patient=False)
        except ConflictError:
            return False
        return True

    async def _catch_up(self) -> None:
        async for records in self._cursor.pages():
            for record in records:
                self._past.add(record)

    async def _running_since_ms(self) -> float:
        engines = self._project.live_engines()
        rows = await ReadModel(self._project.log, self._project.tables, RUNS).newest()
        running = (row for row in rows if row.status == "running" and row.owner in engines)
        return min((row.started_ms for row in running), default=math.inf)

    def _lease(self, order: str) -> Lease:
        return self._corpus.leases.known(order) if self._corpus else Lease(order)

    def _order_of(self, run: str) -> str | None:
        order = self._past.runs[run].order if run in self._past.runs else None
        return None if order and is_operation(order) else order
