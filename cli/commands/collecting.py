"""`actors gc`."""

import signal
import sys
from collections import defaultdict
from collections.abc import Sequence

from actors.cli.printing import print_json, say, table
from actors.operations.collecting import Item, Report
from actors.operations.registry import perform
from actors.root import open_project

_MOST_NAMED = 3


async def gc(older_than: str | None, yes: bool, as_json: bool) -> None:
    planned: list[Item] = []

    def confirm(plan: Report) -> bool:
        planned.extend(item for item in plan.items if not item.kept)
        if as_json:
            return yes
        _show(plan, planned)
        return bool(planned) and (yes or _agrees())

    async with open_project(".") as project:
        report = await perform("gc", project, older_than=older_than, confirm=confirm)
    if as_json:
        print_json(report)
    elif report.done:
        _sum_up(planned)


def _show(plan: Report, due: Sequence[Item]) -> None:
    if due:
        say(f"To remove, as older than {plan.older_than} ({_size(due)}):")
        _groups(due)
    else:
        say(f"Nothing older than {plan.older_than} can be removed.")
    if kept := [item for item in plan.items if item.kept]:
        say(f"\nTo keep ({_size(kept)}):")
        _groups(kept)


def _agrees() -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        say("\nNothing was removed. Add --yes to carry this out, or --json to see every item.")
        return False
    # The event loop would put a Ctrl-C off until the line has been read.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        agreed = input("\nRemove these? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        agreed = False
    finally:
        signal.signal(signal.SIGINT, before)
    if not agreed:
        say("Nothing was removed.")
    return agreed


def _sum_up(planned: Sequence[Item]) -> None:
    removed = [item for item in planned if item.removed]
    say(f"\nRemoved {len(removed):,} of {len(planned):,} ({_size(removed)}).")
    for item in removed:
        if item.saved:
            say(f"The work of {item.owner} is saved under {item.saved}.")
    if left := [item for item in planned if item.kept]:
        say("Kept after all:")
        _groups(left)


def _groups(items: Sequence[Item]) -> None:
    groups: dict[tuple[str, str], list[Item]] = defaultdict(list)
    for item in items:
        groups[item.kind, item.kept].append(item)
    rows = [
        (
            f"{len(group):,} {kind}{'s' * (len(group) > 1)}",
            "" if kind in ("ref", "tombstone") else _size(group),
            f"{why}: {_names(group)}" if why else _names(group),
        )
        for (kind, why), group in groups.items()
    ]
    table(rows, "  ")


def _names(items: Sequence[Item]) -> str:
    names = list(dict.fromkeys(item.owner or item.name[:12] for item in items))
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _size(items: Sequence[Item]) -> str:
    size = sum(item.bytes for item in items)
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"
