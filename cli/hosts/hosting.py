"""The commands that host runs: `up`, `run` and `demo`."""

import asyncio
import math
import shlex
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec import json

from actors import root
from actors.cli.following import OutputPrinter
from actors.cli.hosts.stopping import stop_on_signal, unless
from actors.cli.layout.narration import tell
from actors.cli.printing import complain, print_json, say
from actors.cli.running import INTERRUPTED, parsed_json
from actors.engine import open_engine
from actors.operations.logs import Output
from actors.operations.registry import perform
from actors.operations.tracing import tracing
from actors.project import Project
from actors.reducers.errors import UsageError
from actors.reducers.evidence.findings import counted, listed
from actors.root import examining
from actors.root.hosting import share_one_heap
from actors.runs.standalone import Run, RunResult, Standalone

if TYPE_CHECKING:
    from actors.orders.corpus import Corpus

_MOST_ERRORS = 10
_TOLD = ("AttemptEnded", "AttemptInterrupted", "WaitStarted", "ReceiptTaken")


async def up(
    until_idle: bool, only: Sequence[str], jobs: int | None, drain: bool, as_json: bool,
    folder: str = ".", max_orders: int | None = None, until: str | None = None,
    port: int | None = None, no_http: bool = False,
) -> int:  # fmt: skip
    from actors.cli.hosts import serving
    from actors.cli.layout.watching import Watcher
    from actors.cli.times import deadline_ms
    from actors.operations.attendant import Attendant
    from actors.orders.system.host import Allowance

    share_one_heap()
    async with root.open_project(folder, own_process=True) as project:
        project.require_backlog()
        if blockers := examining.blockers(folder):
            raise UsageError("\n".join(map(str, blockers)))
        until_ms = math.inf if until is None else deadline_ms(until, project.clock.now_ms())
        allowance = Allowance(max_orders or math.inf, until_ms)
        position = await project.log.end()
        with stop_on_signal() as stop:
            async with (
                nullcontext() if no_http else serving.control(project, announce=not as_json),
                tracing(project),
                open_engine(project, jobs) as engine,
            ):
                orders = await engine.dispatch(only, drain=drain, allowance=allowance)
                only = list(map(orders.corpus.board.resolve, only))
                watcher = Watcher(engine, orders, position, as_json)
                attendant, finite = Attendant(engine, orders), until_idle or drain
                api = serving.beside(engine, orders.corpus, port, announce=not (finite or as_json))
                async with (
                    nullcontext() if no_http else api,
                    watcher.watching(announce=not finite),
                    attendant.attending(),
                ):
                    await unless(stop, attendant.until_idle if finite else orders.until_spent)
                    await engine.stop()
                    await unless(stop, attendant.part)
                await orders.corpus.read_books()
        if not as_json:
            with suppress(OSError):
                await _sum_up(project, orders.corpus, only, stopped=stop.is_set())
    if stop.is_set():
        return INTERRUPTED if until_idle or drain else 0
    return 1 if watcher.failed or orders.given_up or orders.stranded else 0


async def _sum_up(project: Project, corpus: "Corpus", only: Sequence[str], stopped: bool) -> None:
    from actors.cli.layout import reports, status

    board = corpus.board
    board.set_only(())
    report = await perform("status", project, corpus=corpus)
    status.summary(report)
    if only:  # it may be a draft, say, which the report only counts
        rows = [board.row(id) for id in dict.fromkeys(only) if board.has(id)]
        if rows := [row for row in rows if row.status not in ("review", "parked")]:
            reports.orders(rows)
    elif not stopped:
        status.blocked(report)
    say(status.counts(report))
    if report.active and stopped:
        say("Stopped. `actors up` resumes what was under way.")


def demo(folder: str | None, team: bool, as_json: bool) -> int:
    if not team:
        return asyncio.run(_demo(folder, as_json))

    from actors.cli.team.touring import tour

    return tour(folder, as_json)


async def _demo(folder: str | None, as_json: bool) -> int:
    path = root.make_demo(folder)
    if not as_json:
        say(f"Made a repository with six orders in {path}\n")
    code = await up(True, (), None, False, as_json, path, no_http=True)
    if not as_json:
        say(f"\nTry next:\n  cd {shlex.quote(path)}")
        say("  actors merge D-6             # land the order that waits for you")
        say("  actors logs D-4              # the step that failed once")
        say("  actors replay D-4 --verify   # that run, decided again from the log")
        say("  git log --oneline --graph    # what was merged and closed")
        say("Then run `actors init` in a repository of your own.")
    return code


async def run(process: str | None, input: str | None, resume: str | None, as_json: bool) -> int:
    if bool(process) == bool(resume) or (resume and input):
        raise UsageError("Name a process or a file, or give only --resume RUN.")
    if process:
        values = parsed_json("--input", input)
        return await host(lambda runs: runs.start(process, values, input or ""), as_json)
    return await host(lambda runs: runs.resume((resume or "").strip().upper()), as_json)


async def host(begin: Callable[[Standalone], Awaitable[Run]], as_json: bool) -> int:
    """See one run through, in the foreground."""
    results: list[RunResult] = []
    async with root.open_project(".", own_process=True) as project:
        with stop_on_signal() as stop:
            async with tracing(project), open_engine(project) as engine:
                hosted = await begin(engine.standalone)
                await unless(stop, partial(_attend, project, hosted, as_json, results))
        if not results:
            complain(f"Stopped. `actors run --resume {hosted.id}` continues it.")
            return INTERRUPTED
    with suppress(BrokenPipeError):
        (print_json if as_json else _print_result)(results[0])
    return 0 if results[0].passed else 1


async def _attend(project: Project, run: Run, quiet: bool, results: list[RunResult]) -> None:
    telling = None if quiet else asyncio.create_task(_tell(project, run.id))
    try:
        results.append(await run.result())
        if telling:
            await telling
    finally:
        if telling:
            telling.cancel()


async def _tell(project: Project, run: str) -> None:
    printer = OutputPrinter()
    with suppress(OSError):  # the run goes on without its audience
        printer.line(f"Run {run}")
        async with aclosing(perform("logs", project, target=run, follow=True)) as items:
            async for item in items:
                if isinstance(item, Output):
                    printer.print(item)
                elif item.type in _TOLD:
                    printer.line(tell(item))


def _print_result(result: RunResult) -> None:
    for error in result.errors[:_MOST_ERRORS]:
        say(f"{error.occurrence or error.code}: {error.message}")
    if result.state:
        say(f"State: {json.encode(result.state).decode()}")
    if result.minted:
        say(f"It minted {', '.join(result.minted)}.")
    if result.branch:
        say(f"Its changes are on {result.branch}.")
    for line in listed(result.findings, _MOST_ERRORS) if result.status == "succeeded" else ():
        say(f"Open: {line}")
    outcome = f" with outcome {result.outcome}" if result.outcome not in (None, "ok") else ""
    more = f" `actors show {result.run}` has the details." if result.status == "failed" else ""
    if result.status == "succeeded" and result.findings:
        more = f" It is not releasable: it has {counted(len(result.findings))}."
    say(f"{result.run} {'was ' * (result.status == 'cancelled')}{result.status}{outcome}.{more}")
