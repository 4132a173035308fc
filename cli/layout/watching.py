"""What `actors up` shows: a line for each piece of news, and on a terminal what is running."""

import asyncio
import sys
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING

import anyio

from actors.cli.layout.moves import decode_move, tell_move
from actors.cli.printing import clock_time, event_json, one_line, print_json
from actors.engine import Engine
from actors.orders.system.host import Orders
from actors.reducers.orders import custody as moves
from actors.reducers.orders.lease import HELD
from actors.reducers.records import Record
from actors.reducers.runs import events
from actors.reducers.runs.attempt import is_failure
from actors.reducers.runs.replay import decode
from actors.reducers.runs.words import attempt_name, tell_run
from actors.reducers.triggers.operation import describe
from actors.runtime.cursor import Cursor
from actors.runtime.waking import wait_at_most

if TYPE_CHECKING:
    from rich.live import Live

_FRAME_S = 0.1
_MOST_SHOWN = 12
_COLOURS = {"done": "green", "parked:": "red", "waiting:": "yellow", "in": "cyan"}


class Watcher:
    """`failed` has the orders whose latest run failed while it watched."""

    def __init__(self, engine: Engine, orders: Orders, position: int, as_json: bool) -> None:
        self.failed: set[str] = set()
        self._engine = engine
        self._corpus = orders.corpus
        self._cursor = Cursor(engine.project.log, position)
        self._as_json = as_json
        self._live: Live | None = None
        self._done = 0
        self._order_of = {lease.run: id for id, lease in self._corpus.unfinished.items()}
        self._steps: dict[str, dict[str, tuple[str, int]]] = {}  # order, step: name and start
        self._problems: set[str] = set()
        self._checked_ms = 0
        self._revision = ""

    @asynccontextmanager
    async def watching(self, *, announce: bool) -> AsyncIterator[None]:
        with ExitStack() as stack:
            if sys.stdout.isatty() and not self._as_json:
                from rich.live import Live

                stack.enter_context(suppress(OSError))
                self._live = stack.enter_context(Live(auto_refresh=False, transient=True))
            if announce and not self._as_json:
                self._print("Watching for orders. Ctrl-C stops.")
            task = asyncio.create_task(self._follow(tell_problems=announce))
            try:
                yield
            finally:
                task.cancel()
                await asyncio.wait([task])
                await self._catch_up()

    async def _follow(self, *, tell_problems: bool) -> None:
        quiet = False
        while True:
            changed = self._engine.changed.next()
            await self._catch_up()
            if tell_problems and not self._as_json:
                self._tell_problems()
            self._draw()
            if changed.is_set() or not quiet:
                await anyio.sleep(_FRAME_S)
            await wait_at_most(changed, 1 if self._steps else 5)
            quiet = not changed.is_set()

    async def _catch_up(self) -> None:
        async for records in self._cursor.pages():
            for record in records:
                if self._as_json:
                    with suppress(OSError):
                        print_json(event_json(record))
                with suppress(ValueError):  # written by a newer release
                    self._take(record)
        with suppress(OSError):  # the engine goes on without its audience
            sys.stdout.flush()

    def _take(self, record: Record) -> None:
        kind, _, name = record.stream.partition("/")
        if kind == "order":
            self._take_move(decode_move(record.data), record.time_ms)
        elif kind == "run" and (order := self._order_of.get(name)):
            self._take_event(order, name, decode(record.data), record.time_ms)

    def _take_move(self, move: moves.AnyMove, time_ms: int) -> None:
        id = move.order
        if isinstance(move, moves.OrderClaimed | moves.OrderReactivated):
            lease = self._corpus.leases.known(id)  # its strings are in memory already
            self._order_of[lease.run if lease.run == move.run else move.run] = lease.order
            self.failed.discard(id)
        if isinstance(move, moves.OrderClaimed):
            if move.firing:
                return self._tell(time_ms, id, f"started: {describe(move.firing)}")
            order = self._corpus.board.order(id)
            return self._tell(time_ms, id, f"started: {order.title if order else ''}")
        self._steps.pop(id, None)
        self._done += isinstance(move, moves.OrderClosed)
        if isinstance(move, moves.OrderParked) and move.failed:
            self.failed.add(id)
        routine = (
            (isinstance(move, moves.OrderDelivering) and not (move.guarded or move.open_findings))
            or (isinstance(move, moves.OrderDeferred) and not move.reason)
            or (isinstance(move, moves.OrderClosing) and not move.merged)
            or (isinstance(move, moves.OrderInReview) and self._corpus.leases.known(id).auto_merge)
        )
        if not routine:
            self._tell(time_ms, id, tell_move(move))

    def _take_event(self, id: str, run: str, event: events.RunEvent, time_ms: int) -> None:
        if isinstance(event, events.AttemptStarted):
            name = attempt_name(event.step, event.attempt)
            self._steps.setdefault(id, {})[event.step] = name, time_ms
        elif isinstance(event, events.AttemptEnded):
            self._steps.get(id, {}).pop(event.step, None)
        elif isinstance(event, events.RunWaiting):
            self._steps.pop(id, None)
        elif isinstance(event, events.RunEnded):
            del self._order_of[run]
        failed = isinstance(event, events.AttemptEnded) and is_failure(event.result)
        if failed or isinstance(event, events.WaitStarted | events.ReceiptTaken):
            self._tell(time_ms, id, tell_run(event, time_ms, run))

    def _tell_problems(self) -> None:
        """Finding them reads the whole board, so it is done only now and then."""
        now_ms = self._engine.project.clock.elapsed_ms()
        if self._corpus.revision != self._revision and now_ms - self._checked_ms > 5000:
            self._revision, self._checked_ms = self._corpus.revision, now_ms
            problems = list(map(str, self._corpus.board.problems()))
            for problem in problems:
                if problem not in self._problems:
                    self._print(one_line(problem), "red")
            self._problems = set(problems)

    def _tell(self, time_ms: int, id: str, text: str) -> None:
        if not self._as_json:
            line = f"{clock_time(time_ms)}  {one_line(id)}  {one_line(text)}"
            self._print(line, _COLOURS.get(text.partition(" ")[0]))

    def _print(self, line: str, colour: str | None = None) -> None:
        with suppress(OSError):
            if self._live:
                self._live.console.out(line, style=colour, highlight=False)
            else:
                sys.stdout.write(line + "\n")

    def _draw(self) -> None:
        if not self._live:
            return
        from rich.text import Text

        now_ms, leases = self._engine.project.clock.now_ms(), self._corpus.unfinished
        lines = []
        for id in [id for id, lease in leases.items() if lease.phase in HELD][:_MOST_SHOWN]:
            order, steps = self._corpus.board.order(id), self._steps.get(id, {}).values()
            doing = ", ".join(f"{name} {max(now_ms - at, 0) // 1000}s" for name, at in steps)
            lines.append(
                one_line(f"{id} {order.title[:50] if order else ''}: {doing or 'waiting'}")
            )
        phases = Counter(lease.phase for lease in leases.values())
        lines.append(
            f"{phases['running']} running, {phases['review']} in review, "
            f"{phases['parked']} parked, {self._done} done"
        )
        view = Text("\n" + "\n".join(lines), style="dim", no_wrap=True, overflow="ellipsis")
        with suppress(OSError):
            self._live.update(view, refresh=True)
