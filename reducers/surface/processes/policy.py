"""What can be wrong with a process's own keys, as opposed to those of its steps."""

from actors.reducers.surface.sources import Spot, Table
from actors.reducers.surface.tables.settings import check_counts, check_duration, inner_path
from actors.reducers.triggers.trigger import Trigger, next_tick

_SOURCES = ("cron", "every", "watch", "event")
_SHORTEST_PERIOD_MS = 1000


def check_policy(policy: Table, at: Spot) -> None:
    check_counts(policy, ("max_parallel", "max_running"), at)
    if policy.get("max_rounds", 0) < 0:
        (at / "max_rounds").refuse("It can't be negative. Use 0 for no rework.")
    if not all(command.strip() for command in policy.get("checks", ())):
        (at / "checks").refuse("One of them is empty, so it could never fail. Fill it in.")
    if mint := policy.get("mint"):
        check_counts(mint, ("max_orders", "max_depth"), at / "mint")
        if not all(kind.strip() for kind in mint.get("kinds", ["any"]) or [""]):
            (at / "mint" / "kinds").refuse('Name the kinds that it may mint, such as ["docs"].')
    check_duration(policy, "deadline", 1, at)
    check_duration(policy, "recheck", 1, at)
    if policy.get("on") is not None:
        _check_trigger(policy["on"], at / "on")
    if "copy" in policy:
        policy["copy"] = [inner_path(path, at / "copy") for path in policy["copy"]]
    if "setup" in policy and not (policy["setup"] or "").strip():
        policy["setup"] = None


def check_workspace(policy: Table, at: Spot) -> None:
    """Refuse what would be ignored: only a worktree is prepared, and only its changes are seen."""
    workspace = policy.get("workspace")
    needs_worktree = {
        "merge": policy.get("merge") == "auto",
        "no_change": policy.get("no_change") == "park",
        "checks": policy.get("checks"),
        "setup": policy.get("setup"),
        "copy": policy.get("copy"),
    }
    for key, used in needs_worktree.items():
        if used and workspace not in (None, "worktree"):
            (at / key).refuse(
                f'It applies only to a worktree, but workspace is "{workspace}". '
                'Remove it, or set workspace = "worktree".'
            )


def _check_trigger(on: Table, at: Spot) -> None:
    sources = [key for key in _SOURCES if on.get(key) is not None]
    if len(sources) != 1 and sources != ["every", "watch"]:
        found = f"It has {' and '.join(map(repr, sources))}. " if sources else ""
        return at.refuse(f"{found}Give it one of 'cron', 'every', 'watch' or 'event'.")
    for key in sources:
        if isinstance(on[key], str) and not on[key].strip():
            return (at / key).refuse("It is empty. Fill it in, or remove 'on'.")
    check_duration(on, "every", _SHORTEST_PERIOD_MS, at)
    if "cron" in sources:
        _check_cron(on["cron"], at / "cron")
    if on.get("tz") is not None and "cron" in sources:
        _check_zone(on["tz"], at / "tz")
    elif on.get("tz") is not None:
        (at / "tz").refuse("Only 'cron' has a time zone. Remove it.")


def _check_cron(cron: str, at: Spot) -> None:
    from cronsim import CronSimError

    try:
        if next_tick(Trigger(cron=cron), 0) is None:
            at.refuse(f"{cron!r} never comes. Check its day, month and weekday.")
    except (CronSimError, ValueError) as error:
        at.refuse(
            f"{cron!r} is not a cron schedule: {str(error).lower()}. Give the minute, hour, day, "
            'month and weekday, such as "30 2 * * *".'
        )


def _check_zone(name: str, at: Spot) -> None:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        at.refuse(f'This machine knows no time zone {name!r}. Name one such as "Europe/Berlin".')
