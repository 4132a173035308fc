"""Runs and single orders, laid out for people."""

import shlex
from collections.abc import Mapping, Sequence
from typing import get_args

from msgspec import json

from actors.cli.layout.receipts import receipts
from actors.cli.printing import clock_time, indented, one_line, say, span, table
from actors.operations.looking.detail import OrderDetail, RunDetail
from actors.reducers.evidence.findings import counted, listed
from actors.reducers.graph.format import Stage
from actors.reducers.runs import asking
from actors.reducers.runs.effects.intent import Effect
from actors.reducers.runs.effects.requests import Request
from actors.reducers.views import RunRow

_MOST_STEPS = 50
_MOST_CHARACTERS = 120  # of a state field


def runs(rows: Sequence[RunRow]) -> None:
    if not rows:
        return say("Nothing has run yet.")
    table(
        (
            row.run,
            row.status,
            row.process,
            row.order or "-",
            clock_time(row.started_ms, "%Y-%m-%d %H:%M:%S"),
            span(max(row.ended_ms - row.started_ms, 0)) if row.ended_ms else _waits(row.waits_for),
            counted(row.open_findings) if row.open_findings else "",
        )
        for row in rows
    )


def detail(shown: OrderDetail | RunDetail) -> None:
    if isinstance(shown, RunDetail):
        return run(shown)
    say(f"{one_line(shown.id)}  {one_line(shown.title)}")
    guarded = shown.lease.guarded if shown.lease and shown.branch else ()
    outside = shown.lease.outside_scope if shown.lease and shown.lease.change else ()
    _facts(
        status=shown.status,
        reason=shown.reason,
        kind=shown.kind,
        file=shown.path,
        branch=shown.branch,
        review=shown.lease.url if shown.lease else "",
        round=str(shown.lease.round) if shown.lease and shown.lease.round else "",
        careful=f"it changes {', '.join(guarded)}" if guarded else "",
        scope=f"its change leaves it: {', '.join(outside)}" if outside else "",
        next=shown.next,
    )
    if shown.run:
        say()
        run(shown.run)
    elif shown.body.strip():
        say("\n" + indented(shown.body.strip("\n"), "  "))


def run(shown: RunDetail) -> None:
    say(f"Run {shown.run} of {shown.process} ({shown.digest[:8]})")
    _facts(
        status=f"{shown.status} {_waits(shown.waits_for)}",
        releasable=f"no, it has {counted(len(shown.findings))}" if shown.findings else "",
        order=shown.order,
        outcome=shown.outcome if shown.outcome != "ok" else "",
        state=_abridged(shown.state or {}),
        output=shown.pruned,
    )
    if shown.steps:
        say()
    table(
        (
            (
                step.step,
                step.status,
                span(max(step.took_ms, 0)) if step.took_ms is not None else "",
                f"attempt {step.attempts}" if step.attempts > 1 else "",
                _spent(step.usd, step.tokens),
                step.detail if step.detail != "ok" else "",
            )
            for step in shown.steps[-_MOST_STEPS:]
        ),
        "  ",
    )
    if len(shown.steps) > _MOST_STEPS:
        say(f"  These are the last {_MOST_STEPS} of {len(shown.steps)} steps; --json has all.")
    failed = {step.step for step in shown.steps if step.status == "failed"}
    for error in shown.errors[:_MOST_STEPS]:
        if error.code != "step_failed" or error.occurrence not in failed:
            say(f"  {error.occurrence or error.code}: {error.message}")
    if shown.findings:
        say("\nOpen findings")
        for line in listed(shown.findings, _MOST_STEPS):
            say(f"  {one_line(line)}")
    for failure in shown.failures if shown.status != "succeeded" else ():
        say(f"\n{failure.step} failed")
        if failure.command:
            say(indented(f"$ {failure.command}"))
        if failure.log_tail:
            say(indented(failure.log_tail))
    receipts(shown.receipts)
    for step, effect in shown.effects.items():
        _effect(shown, step, effect)
    if shown.manifests or shown.stages:
        _release(shown)
    for request in shown.requests:
        _request(request)
    if shown.workspace:
        say(f"\nIts files: {shlex.quote(shown.workspace)}")


def _effect(shown: RunDetail, step: str, effect: Effect) -> None:
    intent = effect.intent
    why = f": {one_line(effect.note)}" if effect.note else ""
    say(f"\nThe effect of {step} is {effect.state}{why}")
    left_open = effect.state == "uncertain" and shown.status in ("succeeded", "failed", "cancelled")
    _facts(
        target=intent.target,
        key=intent.key,
        payload=intent.digest,
        principal=intent.principal,
        approver=intent.approver,
        executor=intent.executor,
        prior=intent.prior,
        run=effect.run if effect.run != shown.run else "",
        next=asking.command(shown.run, step, "uncertain") if left_open else "",
    )


def _release(shown: RunDetail) -> None:
    for release in shown.manifests:
        say(f"\nRelease, {'signed' if release.signature else 'not signed'}")
        for file in release.files:
            say(f"  {file.digest}  {one_line(file.name)}")
    rows = []
    for stage in get_args(Stage):
        receipts = [it for it in shown.stages if it.stage == stage]
        for it in receipts:
            files = ", ".join(f"{file.name} ({file.digest[:12]})" for file in it.subjects)
            rows.append((stage, f"by {it.step}: {files}" + f" at {it.target}" * bool(it.target)))
        rows += [] if receipts else [(stage, "no receipt")]
    say("\nStages")
    table(rows, "  ")


def _request(request: Request) -> None:
    base, snapshot = request.base, request.snapshot
    say("\n" + asking.question(request.step, request.reason, "").rstrip())
    say(indented(request.question))
    if request.command:
        say(indented(f"$ {request.command}"))
    _facts(
        target=request.target,
        prior=request.prior if request.prior != "" else "(nothing)",
        executor=request.executor,
        state=_abridged(request.state),
        worktree=f"`git diff {base[:12]} {snapshot[:12]}`" if base and snapshot else "",
        expires=clock_time(request.expires_ms, "%Y-%m-%d %H:%M:%S") if request.expires_ms else "",
        next=request.next,
    )
    for path, digest in request.files.items():
        say(f"  {digest}  {one_line(path)}")


def _abridged(state: Mapping[str, object]) -> str:
    fields, more = [], ""
    for name, value in state.items():
        text = json.encode(value).decode()
        if len(text) > _MOST_CHARACTERS:
            text, more = f"{text[:_MOST_CHARACTERS]}...", " (--json has it all)"
        fields.append(f"{json.encode(name).decode()}:{text}")
    return f"{{{','.join(fields)}}}{more}" if fields else ""


def _spent(usd: float, tokens: int) -> str:
    parts = [f"${usd:.2f}"] * bool(usd) + [f"{tokens:,} tokens"] * bool(tokens)
    return ", ".join(parts)


def _facts(**facts: str | None) -> None:
    table(((name, value) for name, value in facts.items() if value), "  ")


def _waits(what: str) -> str:
    return f"for {what}" if what else ""
