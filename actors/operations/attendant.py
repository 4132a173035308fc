"""What a dispatching engine does for someone who is away: it calls them, and wakes agents."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio

from actors.engine import Engine
from actors.operations.looking.needs import needs
from actors.orders.system.host import Orders
from actors.ports.log import ConflictError
from actors.reducers import notices
from actors.reducers.agents import routing
from actors.reducers.attention import Need
from actors.reducers.config import Config
from actors.reducers.runs.job import Failed, Finished, Result
from actors.runtime.diagnostics import warn
from actors.runtime.journal import Journal
from actors.runtime.supervisor import keep_running
from actors.runtime.waking import wait_at_most

_HOOKS_AT_ONCE = 4
_REST_S = 0.5  # between looks
_LONGEST_NAP_S = 2
_PARTING_S = 10  # for the last notices; the next engine sends what is left


class Attendant:
    def __init__(self, engine: Engine, orders: Orders) -> None:
        self._engine = engine
        self._project = engine.project
        self._orders = orders
        self._corpus = orders.corpus
        self._sent: set[str] = set()
        self._looking = asyncio.Lock()
        self._room = asyncio.Semaphore(_HOOKS_AT_ONCE)
        engine.runs.agents.follow(self._trusted_config)

    @asynccontextmanager
    async def attending(self) -> AsyncIterator[None]:
        jobs = {"notifier": self._keep_notifying, "agent-waker": self._keep_waking}
        tasks = [asyncio.create_task(keep_running(*job)) for job in jobs.items()]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def part(self) -> None:
        """Tell of what the last runs left, before the engine exits."""
        with anyio.move_on_after(_PARTING_S):
            await self._notify()

    async def until_idle(self) -> None:
        """As the dispatcher's, but it also waits for orders that only a quota holds back."""
        while True:
            await self._orders.until_idle()
            holds = self._corpus.board.agent_holds
            if not (self._orders.may_start() and holds.resets and self._only_quota_holds_one()):
                return
            while self._corpus.board.agent_holds == holds and self._orders.may_start():
                if self._orders.busy:
                    break
                await wait_at_most(self._corpus.changed.next(), 1)

    def _trusted_config(self) -> Config | None:
        """Its processes are withheld while a branch under review has changed the files."""
        config = self._orders.config()
        return config if config.processes else None

    def _only_quota_holds_one(self) -> bool:
        board = self._corpus.board
        return any(
            [answer.name for answer in board.explain(row.id).filters if not answer.ok] == ["agents"]
            for row in board.rows()
            if row.status == "blocked" and row.kind in board.agent_holds.resets
        )

    async def _keep_waking(self) -> None:
        """A run that waits for a budget or a route can't see that someone has freed it."""
        corpus, clock = self._corpus, self._project.clock
        if corpus.has_agents:  # whoever starts an engine may just have logged in
            await corpus.accounts.change_pauses(partial(routing.probing, now_ms=clock.now_ms()))
        policy, paused = corpus.board.policy, set[str]()
        while True:
            woken = corpus.changed.next()
            now = set(routing.in_force(corpus.books.pauses, corpus.books.now_ms))
            if paused - now or policy is not corpus.board.policy:
                self._engine.runs.wake_agents()
            policy, paused = corpus.board.policy, now
            await anyio.sleep(_REST_S)
            await woken.wait()

    async def _keep_notifying(self) -> None:
        while True:
            woken = self._corpus.changed.next()
            await self._notify()
            await anyio.sleep(_REST_S)
            hooked = self._orders.config().engine.notify
            await (wait_at_most(woken, _LONGEST_NAP_S) if hooked else woken.wait())

    async def _notify(self) -> None:
        config = self._trusted_config()
        if not (config and (command := config.engine.notify)):
            return
        async with self._looking:
            found = await needs(self._project, self._corpus)
            self._sent &= {need.key for need in found}
            async with anyio.create_task_group() as hooks:
                for need in found:
                    if need.key and need.key not in self._sent:
                        hooks.start_soon(self._send, command, need)

    async def _send(self, command: str, need: Need) -> None:
        project, presence = self._project, self._engine.presence
        stream, now_ms = f"notice/{notices.notice_id(need)}", project.clock.now_ms
        async with self._room:
            if notices.is_sent(last := await project.log.last(stream)):
                return self._sent.add(need.key)
            if not (sending := notices.due(need, last, presence.me, presence.alive, now_ms())):
                return None
            journal, number = Journal(project.log, stream, last), sending.failures + 1
            job, ended = notices.hook(command, need, project.root, number), asyncio.Future[Result]()
            with suppress(ConflictError):  # another engine has it
                await journal.append([sending], now_ms())
                stop = self._engine.runs.executor.start(job, ended.set_result)
                try:
                    result = await asyncio.shield(ended)
                finally:
                    stop()
                with anyio.move_on_after(_PARTING_S, shield=True):
                    if isinstance(result, Finished):
                        await journal.append([notices.NoticeSent()], now_ms())
                    elif isinstance(result, Failed):
                        await journal.append(
                            [notices.NoticeFailed(result.message, number)], now_ms()
                        )
                        said = await project.outputs.tail(job.run, job.step, number)
                        warn("the notify command failed", cause=result.message, output=said[-300:])
