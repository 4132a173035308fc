"""Trees, states, leases and waits, laid out for people."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import json, to_builtins

from actors.cli.printing import clock_time, one_line, say, table
from actors.cli.replaying import showing
from actors.reducers.errors import some
from actors.reducers.orders.lease import Lease
from actors.reducers.supervision import ActorRow, EngineTree
from actors.reducers.views import RunRow

if TYPE_CHECKING:
    from actors.operations.inspection.states import ActorState, Custody
    from actors.operations.inspection.waits import Waiting, Why

_MOST_ROWS = 15
_MOST_NAMED = 5
_TIME = "%m-%d %H:%M:%S"


def engines(trees: Sequence[EngineTree], *, whole: bool) -> None:
    for tree in trees:
        if tree.problem:
            say(f"engine {one_line(tree.engine)}: {tree.problem}")
            continue
        doing = "dispatching" if tree.dispatches else "hosting its own runs"
        say(
            f"engine {one_line(tree.engine)}  pid {tree.pid}, "
            f"{'draining' if tree.draining else doing} since {clock_time(tree.started_ms, _TIME)}, "
            f"{len(tree.slots)} of {tree.jobs} slots taken"
        )
        rows = [("", "", "mailbox", "restarts", "last error"), *_branches(tree, whole)]
        width = min(max(len(row[0]) for row in rows), 60)
        for name, status, mailbox, restarts, error in rows:
            say(f"{name:{width}}  {status:10}  {mailbox:>7}  {restarts:>8}  {error}".rstrip())


def _branches(tree: EngineTree, whole: bool) -> Iterator[tuple[str, ...]]:
    families: dict[str, list[ActorRow]] = defaultdict(list)
    for row in tree.actors:
        families[row.kind].append(row)
    blank = ("",) * 4
    for place, (kind, rows) in enumerate(families.items(), 1):
        fork, stem = ("└─", "  ") if place == len(families) else ("├─", "│ ")
        rows.sort(key=lambda row: (not row.last_error, -row.mailbox, row.status == "passive"))
        shown = rows if whole else rows[:_MOST_ROWS]
        hidden = len(rows) - len(shown) + (tree.unlisted if kind == "run" else 0)
        yield (f"{fork} {kind}" + ("" if kind == "system" else "s"), *blank)
        for row in shown:
            twig = "└─" if row is shown[-1] and not hidden else "├─"
            status = row.status.replace("_", " ")
            counts = str(row.mailbox), str(row.restarts)
            name = one_line(f"{row.address} ({row.order})" if row.order else row.address)
            yield (f"{stem} {twig} {name}", status, *counts, _error(row))
        if hidden:
            yield (f"{stem} └─ and {hidden} more", *blank)


def _error(row: ActorRow) -> str:
    if not row.last_error:
        return ""
    return f"{clock_time(row.last_error_ms or 0, _TIME)} {one_line(row.last_error)}"


def no_engine(held: Sequence["Custody"], runs: Sequence[RunRow]) -> None:
    say("No engine is running, so no actor is active. `actors up` starts one.")
    rows: list[tuple[str, str]] = [(f"order/{it.lease.order}", it.lease.phase) for it in held]
    rows += ((f"run/{run.run}", run.status) for run in runs if not run.ended_ms)
    if rows:
        say("These are unfinished:")
        table(rows[:_MOST_ROWS], "  ")
    if len(rows) > _MOST_ROWS:
        say(f"  and {len(rows) - _MOST_ROWS} more; `lease` and `runs` list them")


def state(shown: "ActorState") -> None:
    version = f"version {shown.version}" + f" of {shown.latest}" * (shown.version != shown.latest)
    say(f"{one_line(shown.address)} at {version}")
    if shown.version == shown.latest:
        for engine, row in shown.hosts.items():
            status = row.status.replace("_", " ")
            say(f"It is {status} in {engine}: mailbox {row.mailbox}, restarts {row.restarts}.")
            if row.last_error:
                say(f"Its last error: {_error(row)}")
        for engine in shown.unanswered:
            say(f"Engine {one_line(engine)} does not answer; `tree` says more.")
        if not (shown.hosts or shown.unanswered):
            say("Its actor is not in memory, so this is from what is stored.")
    if shown.address.startswith("run/"):
        showing.moment(shown.state)
    elif isinstance(it := shown.state, Lease):
        _fields(to_builtins(it) | {"semantics": None, "expires_ms": it.holder and it.expires_ms})
    else:
        _fields(to_builtins(shown.state))


def lease(custody: "Custody") -> None:
    it = custody.lease
    say(f"{one_line(it.order)} is {it.phase}.")
    _fields(
        {
            "holder": _holder(custody),
            "expires_ms": it.expires_ms if it.holder else None,
            "fence": it.fence,
            "generation": it.generation,
            "revision": it.revision,
            "run": it.run,
            "scope": list(it.scope.patterns) if it.scope else None,
            "branch": it.change.branch if it.change else None,
            "note": it.note,
        }
    )


def leases(held: Sequence["Custody"]) -> None:
    if not held:
        return say("No lease is in use.")
    rows = (
        (it.order, it.phase, str(it.fence), it.run or "", _holder(custody), it.note)
        for custody in held
        for it in [custody.lease]
    )
    table([("order", "phase", "fence", "run", "holder", ""), *rows])


def _holder(custody: "Custody") -> str:
    holder = custody.lease.holder
    return f"{holder} ({'alive' if custody.holder_alive else 'dead'})" if holder else ""


def _fields(fields: Mapping[str, Any]) -> None:
    table(_flat(fields), "  ")


def _flat(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Leaves out what is empty or switched off."""
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        elif name.endswith("_ms"):
            if value:
                yield prefix + name.removesuffix("_ms"), clock_time(value, _TIME)
        elif isinstance(value, list | tuple):
            if value:
                yield prefix + name, some([_text(item) for item in value], 20)
        elif value is not False and value not in (None, ""):
            yield prefix + name, _text(value)


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.encode(value).decode()


def why(told: "Why") -> None:
    if told.subject:
        _waiting(told.subject)
    if told.subject and told.causes:
        say("\nIn the end it waits for:")
    for cause in told.causes:
        _waiting(cause, counted=not told.subject)
    if told.more:
        say(f"and {told.more} more causes; `status` and `ls` have the rest")
    if not (told.subject or told.causes):
        say("Nothing waits.")


def _waiting(it: "Waiting", *, counted: bool = False) -> None:
    names = some([it.address, *it.alike], _MOST_NAMED) if it.alike else it.address
    held = f"(holds up {it.holds_up})" if counted and it.holds_up else ""
    heading = (names, it.status, "" if it.alike else it.title, held)
    say("  ".join(one_line(part) for part in heading if part))
    if it.via:
        say(f"    by way of {one_line(some(it.via, _MOST_NAMED))}")
    for reason in it.reasons[:_MOST_ROWS]:
        until = f", until {clock_time(reason.until_ms, _TIME)}" if reason.until_ms else ""
        say(f"    {one_line(reason.text)}{until}")
        if reason.next:
            say(f"      -> {one_line(reason.next)}")
    if len(it.reasons) > _MOST_ROWS:
        say(f"    and {len(it.reasons) - _MOST_ROWS} more; --json has all")
