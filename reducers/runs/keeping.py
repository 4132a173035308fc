"""`retry --from STEP`: which results of an ended run a new one may keep."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from actors.reducers.errors import RefusedError, UsageError, suggestion
from actors.reducers.graph.compiler import Plan, compile_document
from actors.reducers.graph.format import Document, Foreach, Step
from actors.reducers.graph.running.interpreter import Dispatch, Interpreter
from actors.reducers.process import Pinned, Process, WorkspaceMode
from actors.reducers.records import Record
from actors.reducers.runs.attempt import is_failure, report
from actors.reducers.runs.events import Kept, RunStarted, Settled
from actors.reducers.runs.job import Stopped
from actors.reducers.runs.machine import SETUP, History
from actors.reducers.runs.replay import rebuild


def keep(
    records: Sequence[Record], pinned: Pinned, workspace: WorkspaceMode, step: str
) -> tuple[RunStarted, Kept]:
    """Every result that does not follow from `step`; of failures, only those that lead to it.

    The old results are given to the new graph, with those of `step` held back.
    """
    history: History = {}
    old = rebuild(records, history)
    run = old.started.run
    if not old.ended:
        raise RefusedError(f"{run} has not ended. Cancel it first.")
    if workspace != old.started.workspace:
        raise _redefined("The workspace", run)
    if workspace == "none" and old.ended.status == "succeeded":
        raise RefusedError(f"{run} succeeded, so its scratch folder is gone. Run all of it again.")
    again = _occurrences(step, [name for name in history if not name.startswith(SETUP)], run)
    plan, input = compile_document(_unhurried(pinned.process.document)), old.started.input
    usable = {
        name: settled
        for name, (_, settled) in history.items()
        if name not in again and not isinstance(settled.result, Stopped)
    }
    reached = again & _walk(plan, input, usable).keys()
    for name in [name for name, settled in usable.items() if is_failure(settled.result)]:
        without = {other: settled for other, settled in usable.items() if other != name}
        if reached <= _walk(plan, input, without).keys():
            usable = without
    results = {}
    for name, node in _walk(plan, input, usable).items():
        if name in usable:
            if _work_of(node) != _work_of(history[name][0]):
                raise _redefined(name, run)
            results[name] = replace(usable[name], run=usable[name].run or run)
    if not reached:
        raise _redefined(f"The way to {step}", run)
    if results:
        _require_same_start(old.process, pinned.process, run)
    scratch = (old.scratch, old.scratch_copy) if results else (0, None)
    return old.started, Kept(run, results, old.snapshot, *scratch)


def _walk(plan: Plan, input: dict[str, Any], results: Mapping[str, Settled]) -> dict[str, Step]:
    """The steps that the graph reaches, given only these results."""
    graph, reached = Interpreter(plan, input), {}
    due = deque(graph.start())
    while due:
        if isinstance(demand := due.popleft(), Dispatch):
            reached[name := demand.occurrence] = demand.node
            if name in results:
                due += graph.finish(name, *report(demand.node, results[name].result))
    return reached


def _unhurried(document: Document) -> Document:
    """Without what would let a step that is held back, or has failed, hide the others."""
    graphs = {}
    for name, graph in document.graphs.items():
        nodes = (replace(n, parallel=None) if isinstance(n, Foreach) else n for n in graph.nodes)
        graphs[name] = replace(graph, nodes=tuple(nodes), fail_fast=False)
    return replace(document, graphs=graphs)


def _require_same_start(old: Process, new: Process, run: str) -> None:
    if old.setup != new.setup:
        raise _redefined("The setup", run)
    for name, graph in old.document.graphs.items():
        fields = new.document.graphs.get(name, graph).state
        for field, declared in graph.state.items():
            if fields.get(field, declared) != declared:
                raise _redefined(f"The field {field!r}", run)


def _redefined(what: str, run: str) -> RefusedError:
    return RefusedError(
        f"{what} was redefined after {run}, so its results can't be kept. "
        "Retry from an earlier step, or without --from."
    )


def _occurrences(step: str, names: Iterable[str], run: str) -> set[str]:
    """The steps that ran as, or inside, the last visit to `step` in each graph that has it."""
    visits: dict[str, tuple[int, set[str]]] = {}
    known = set()
    for name in names:
        parts = name.split("/")
        for depth, part in enumerate(parts):
            node, _, visit = part.partition("[")[0].partition("#")
            known.add(node)
            if step in (node, f"{node}#{visit}", "/".join(parts[: depth + 1])):
                owner = "/".join(parts[:depth])
                if int(visit) > visits.get(owner, (0,))[0]:
                    visits[owner] = int(visit), set()
                if int(visit) == visits[owner][0]:
                    visits[owner][1].add(name)
                break
    if not visits:
        hint = suggestion(step, sorted(known))
        raise UsageError(
            f"{run} did not reach a step {step!r}.{hint} `actors show {run}` lists them."
        )
    return {name for _, inside in visits.values() for name in inside}


def _work_of(step: Step) -> Step:
    """The step without its limits, which change no result that it has given."""
    step = replace(step, idempotent=False, reconcile=None, expires=None)
    return replace(step, timeout=None, idle_timeout=None, retry=None, pool=None, max_visits=None)
