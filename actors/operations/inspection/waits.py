"""Why an actor does not move, followed to its causes, and what would move each."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec import Struct, field

from actors.operations.acting import triggers
from actors.operations.inspection.addresses import SYSTEM, Address, resolve
from actors.operations.inspection.messages import stream_of
from actors.operations.inspection.states import pool_use
from actors.operations.inspection.tree import actors
from actors.operations.looking.backlog import load
from actors.operations.looking.history import find_lease, run_row, runs
from actors.operations.looking.news import explained, read_news, updated
from actors.orders.corpus import Corpus
from actors.orders.leases import leases_of
from actors.project import Project
from actors.reducers.errors import ActorsError
from actors.reducers.orders.backlog.causes import causes
from actors.reducers.orders.lease import HELD
from actors.reducers.orders.scheduling.board import Row
from actors.reducers.orders.scheduling.filters import listed
from actors.reducers.runs import asking
from actors.reducers.runs.events import WaitStarted, awaited
from actors.reducers.runs.machine import RunMachine
from actors.reducers.runs.replay import rebuild
from actors.reducers.runs.timeline import node_id
from actors.reducers.supervision import EngineTree
from actors.reducers.triggers.firing import subject_of

_MOST_CAUSES = 15
_AT_REST = ("done", "cancelled", "draft")


class Reason(Struct, frozen=True):
    text: str
    next: str = ""
    until_ms: int | None = None


class Waiting(Struct, frozen=True):
    address: str
    status: str
    title: str
    reasons: list[Reason]
    alike: list[str] = field(default_factory=list)  # other orders, held for the same reason
    holds_up: int = 0  # orders, directly or not
    via: list[str] = field(default_factory=list)  # the orders on the way from the subject


class Why(Struct, frozen=True):
    """With no subject it is about the whole backlog. `more` counts the causes left out."""

    subject: Waiting | None
    causes: list[Waiting] = field(default_factory=list)
    more: int = 0


async def why_waiting(project: Project, address: str | None = None) -> Why:
    actor = await resolve(project, address) if address else None
    inquiry = _Inquiry(project, await actors(project))
    if actor is None or str(actor) == "dispatcher":
        return await inquiry.backlog()
    match actor.kind:
        case "run":
            return Why(await inquiry.run(actor.name))
        case "order":
            return await inquiry.order(actor.name)
        case "trigger":
            return Why(await inquiry.trigger(actor))
        case "pool":
            return Why(Waiting(str(actor), "", "", [await inquiry.pool(actor.name)]))
    return Why(inquiry.system(actor.name))


class _Inquiry:
    def __init__(self, project: Project, trees: Sequence[EngineTree]) -> None:
        self._project = project
        self._trees = {tree.engine: tree for tree in trees}
        self._users: dict[str, list[str]] | None = None

    async def backlog(self) -> Why:
        found, more = list[Waiting](), 0
        if self._project.backlog:
            corpus, rows = await self._board()
            asked = [id for id, row in rows.items() if row.status not in _AT_REST]
            found, more = await self._causes(corpus, rows, asked)
            firings = (id for id, lease in corpus.unfinished.items() if lease.firing)
            found += [await self._firing(id) for id in firings]
        alone = [it.run for it in await runs(self._project) if not (it.order or it.ended_ms)]
        found += [await self.run(run) for run in alone[:_MOST_CAUSES]]
        troubled = [
            self.system(row.address)
            for tree in self._trees.values()
            for row in tree.actors
            if row.kind == "system" and row.status == "restarting"
        ]
        return Why(None, troubled + found, more + len(alone[_MOST_CAUSES:]))

    async def order(self, id: str) -> Why:
        corpus, rows = await self._board()
        if id not in rows:
            return Why(await self._firing(id))
        row = rows[id]
        subject = Waiting(f"order/{id}", row.status, row.title, await self._holds(corpus, row))
        if row.status != "blocked" or not corpus.board.waits_for(id):
            return Why(subject)
        return Why(subject, *await self._causes(corpus, rows, [id]))

    async def run(self, run: str) -> Waiting:
        row = await run_row(self._project, run)
        assert row
        if row.ended_ms:
            reasons = [Reason("it has ended", f"`actors show {run}`")]
        else:
            reasons = await self._run_reasons(run)
        return Waiting(f"run/{run}", row.status, row.process, reasons)

    async def trigger(self, actor: Address) -> Waiting:
        (row,) = (it for it in await triggers.triggers(self._project) if it.process == actor.name)
        lease = await leases_of(self._project).read(subject_of(actor.name))
        reasons = self._crashes(stream_of(actor))
        if lease.phase not in ("open", "closed"):
            reasons += (await self._firing(lease.order)).reasons
        if row.requests:
            reasons.append(Reason(f"requests that wait to fire: {row.requests}"))
        else:
            reasons.append(
                Reason(f"it waits for {row.on}", f"`actors trigger {row.process}`", row.next_ms)
            )
        return Waiting(str(actor), "", row.on, reasons + self._no_dispatcher())

    async def pool(self, name: str) -> Reason:
        if name not in self._project.definitions.config().pools:
            return Reason(f"the pool {name} is not in actors.toml")
        use, parts = await pool_use(self._project, name), []
        if use["concurrency"]:
            parts.append(f"{use['running']} of {use['concurrency']} running")
        if "rate" in use:
            parts.append(f"{use['started']} of {use['rate']} starts per {use['per']}")
        text, fix = (
            f"the pool {name} has {', and '.join(parts)}",
            f"raise [pools.{name}] in actors.toml",
        )
        if users := (await self._pool_users()).get(name):
            return Reason(f"{text}, in {listed(users)}", f"`why {shlex.quote(users[0])}`, or {fix}")
        return Reason(text, fix)

    async def _pool_users(self) -> dict[str, list[str]]:
        if self._users is None:
            self._users = {}
            for run in [run for tree in self._trees.values() for run in tree.slots]:
                if not (records := await self._project.log.read(f"run/{run}")):
                    continue
                with suppress(ActorsError):
                    machine = rebuild(records)
                    order, attempts = machine.started.order, machine.attempts.values()
                    for pool in {it.node.pool or "" for it in attempts if it.phase == "running"}:
                        self._users.setdefault(pool, []).append(order.id if order else run)
        return self._users

    def system(self, name: str) -> Waiting:
        job = SYSTEM[name].job if name in SYSTEM else ""
        rows = [row for tree in self._trees.values() for row in tree.actors if row.address == name]
        if not rows:
            reasons = self._no_dispatcher() or [Reason("this project does not need it")]
            return Waiting(name, "passive", job, reasons)
        idle = Reason(f"it waits for nobody, and has {rows[0].mailbox} in its mailbox")
        return Waiting(name, rows[0].status, job, self._crashes(name) or [idle])

    async def _board(self) -> tuple[Corpus, dict[str, Row]]:
        corpus = await load(self._project)
        news = await read_news(self._project, corpus.unfinished.values())
        return corpus, {row.id: updated(row, news) for row in corpus.board.rows()}

    async def _causes(
        self, corpus: Corpus, rows: dict[str, Row], asked: list[str]
    ) -> tuple[list[Waiting], int]:
        found, more = causes(asked, rows, corpus.board.waits_for, _MOST_CAUSES)
        told = []
        for (row, *others), holds_up, via in found:
            reasons, alike = await self._holds(corpus, row), [it.id for it in others]
            via = via if len(asked) == 1 else []
            told.append(
                Waiting(f"order/{row.id}", row.status, row.title, reasons, alike, holds_up, via)
            )
        return told, more

    async def _holds(self, corpus: Corpus, row: Row) -> list[Reason]:
        lease, reasons = corpus.leases.known(row.id), self._crashes(f"order/{row.id}")
        run = lease.run if lease.phase in HELD and not lease.needs_person else None
        if run and (of_run := await self._run_reasons(run)):
            return reasons + of_run
        filters = explained(corpus, row.id, await read_news(self._project, [lease])).filters
        holds = sorted((it for it in filters if not it.ok), key=lambda it: it.reason != row.reason)
        reasons += (Reason(it.reason, it.retry) for it in holds)
        if row.status == "ready":
            reasons += self._no_dispatcher() or self._no_slot(list(self._trees.values()))
        return reasons or [Reason("nothing holds it back")]

    async def _firing(self, id: str) -> Waiting:
        """Also serves an order whose file is gone."""
        lease = await find_lease(self._project, id)
        row, fix = triggers.standing(lease)
        reasons = await self._run_reasons(lease.run) if lease.phase in HELD and lease.run else []
        reasons = reasons or [Reason(row.reason or f"it is {row.status}", fix)]
        return Waiting(f"order/{id}", row.status, row.title, self._crashes(f"order/{id}") + reasons)

    async def _run_reasons(self, run: str) -> list[Reason]:
        if not (records := await self._project.log.read(f"run/{run}")):
            return []
        try:
            machine = rebuild(records)
        except ActorsError as error:
            return [Reason(str(error), f"`actors replay {run} --verify`")]
        if machine.ended:
            return []
        reasons, tree = self._crashes(f"run/{run}"), self._trees.get(machine.owner)
        if not tree:
            resume = "actors up" if machine.started.order else f"actors run --resume {run}"
            reasons.append(Reason("its engine has stopped", f"`{resume}`"))
        elif tree.problem:
            reasons.append(Reason(f"its engine is {tree.engine}. {tree.problem}"))
        else:
            reasons += _under_way(machine)
            reasons += self._no_slot([tree]) if machine.wants_slot else []
        for wait in machine.waits.values():
            if wait.reason == "pool" and wait.name and tree:
                pool = await self.pool(wait.name)
                reasons.append(Reason(f"{wait.key} waits its turn: {pool.text}", pool.next))
            else:
                reasons.append(_awaiting(machine, wait))
        return reasons

    def _crashes(self, address: str) -> list[Reason]:
        return [
            Reason(f"its actor keeps failing: {row.last_error}", f"`state {shlex.quote(address)}`")
            for tree in self._trees.values()
            for row in tree.actors
            if row.address == address and row.status in ("restarting", "given_up")
        ]

    def _no_dispatcher(self) -> list[Reason]:
        trees = self._trees.values()
        if any(tree.dispatches and not tree.draining for tree in trees):
            return []
        if silent := [Reason(f"engine {it.engine}: {it.problem}") for it in trees if it.problem]:
            return silent
        draining = any(tree.dispatches for tree in trees)
        return [Reason("the engine is draining" if draining else "no engine is up", "`actors up`")]

    def _no_slot(self, trees: Sequence[EngineTree]) -> list[Reason]:
        full = (it for it in trees if it.jobs and len(it.slots) >= it.jobs)
        more = "wait, or restart with `actors up --jobs N`"
        return [Reason(f"every slot is taken, by {listed(it.slots)}", more) for it in full]


def _under_way(machine: RunMachine) -> Iterator[Reason]:
    run = machine.started.run
    for step, attempt in machine.attempts.items():
        if attempt.phase in ("running", "stopping", "measuring"):
            logs = f"`actors logs {run} --step {shlex.quote(node_id(step))} -f`"
            yield Reason(f"{step} is {attempt.phase}", f"{logs}, or `actors cancel {run}`")


def _awaiting(machine: RunMachine, wait: WaitStarted) -> Reason:
    run, step = machine.started.run, wait.key
    if asking.needs_person(wait):
        alone = sum(map(asking.needs_person, machine.waits.values())) == 1
        fix = asking.command(run, step, wait.reason, alone=alone)
        return Reason(asking.question(step, wait.reason, wait.message), fix, wait.deadline_ms)
    fix = f"wait, or `actors cancel {run}`"
    if wait.reason == "signal":
        fix = f"`actors signal {run} {shlex.quote(wait.name or '')}`"
    elif wait.reason == "role":
        fix = "`actors team status` says who has it, or could take it"
    said = f": {wait.message}" if wait.message else ""
    return Reason(
        f"{step} waits for {awaited(wait.reason, wait.name)}{said}", fix, wait.deadline_ms
    )
