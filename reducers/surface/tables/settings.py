"""The ranges and spellings of settings."""

import posixpath
import re

from actors.reducers.config import Config
from actors.reducers.durations import millis
from actors.reducers.scopes.patterns import MOST_PATTERNS, pattern_fault, too_many
from actors.reducers.surface.sources import Spot, Table

# The tables of actors.toml other than [process] and [team], each with its struct.
TABLES: dict[str, type] = {
    name: kind
    for name, kind in Config.__annotations__.items()
    if name not in ("team", "processes", "files")
}

# The rules of git-check-ref-format, and those that `git branch` adds.
_BAD_BRANCH = re.compile(
    r"[\0- \x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[-/]|[./]$|^(@|HEAD|)$|^refs/"
)
_ORIGIN = re.compile(r"https?://([a-z0-9._-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?")
_LEAST_MS = {"lease_ttl": 1000, "grace": 0}


def check_engine(engine: Table, at: Spot) -> None:
    """Like the other checks here, it normalises the table in place."""
    check_counts(engine, ("jobs", "max_running", "max_review", "log_limit_mb"), at)
    for key, least_ms in _LEAST_MS.items():
        check_duration(engine, key, least_ms, at)
    if engine.get("breaker", 0) < 0:
        (at / "breaker").refuse("It can't be negative. Use 1 or more, or 0 to turn it off.")
    if not engine.get("notify", "any").strip():
        engine["notify"] = None  # so that actors.local.toml can turn it off
    if engine.get("worktrees") == "":
        (at / "worktrees").refuse("It is empty. Name a folder, or remove the key.")
    if "branch_prefix" in engine:
        engine["branch_prefix"] = engine["branch_prefix"].removesuffix("/")
        _check_branch(engine["branch_prefix"], at / "branch_prefix")


def check_orders(orders: Table, at: Spot) -> None:
    if "dir" in orders:
        orders["dir"] = inner_path(orders["dir"], at / "dir")
    if "branch" in orders:
        orders["branch"] = orders["branch"].removeprefix("refs/heads/")
        _check_branch(orders["branch"], at / "branch")
    for name, limit in orders.get("limits", {}).items():
        _check_limit(limit, at / "limits" / name)


def check_http(http: Table, at: Spot) -> None:
    if not 0 <= http.get("port", 0) <= 65535:
        (at / "port").refuse("It is no port. Use 1 to 65535, or 0 for any that is free.")
    origins = [origin.lower().removesuffix("/") for origin in http.get("origins", ())]
    if not all(map(_ORIGIN.fullmatch, origins)):
        (at / "origins").refuse(
            'Give each as a scheme, host and port, such as "http://localhost:5173", '
            "with no path or wildcard."
        )
    # A browser leaves the usual port out.
    http["origins"] = [re.sub(r"^(http:.*):80$|^(https:.*):443$", r"\1\2", it) for it in origins]


def check_telemetry(telemetry: Table, at: Spot) -> None:
    if not re.fullmatch(r"(https?://[^\s/]\S*)?", telemetry.get("traces", "")):
        (at / "traces").refuse('Give a collector\'s address, such as "http://localhost:4318".')


def check_pools(pools: Table, at: Spot) -> None:
    for name, pool in pools.items():
        if not isinstance(pool, dict):
            continue  # refused already
        check_counts(pool, ("concurrency", "rate"), at / name)
        check_duration(pool, "per", 1, at / name)
        if "rate" not in pool and ("per" in pool or "concurrency" not in pool):
            (at / name).refuse('Give it concurrency = N, or rate = N with per = "1m", or both.')


def project_path(text: str) -> str:
    """Normalise a path inside the project. Raise ValueError, with the fix, for any other."""
    path = posixpath.normpath(text)
    parts = path.lower().split("/")
    if "\\" in path:
        raise ValueError(f"{text!r} has a backslash. Separate folders with '/'.")
    if parts[0] in ("", ".", "..", "~") or ".git" in parts or "\0" in path:
        raise ValueError(
            f"{text!r} is not inside the project. Give a path below the project's root, "
            "relative to it and outside .git."
        )
    return path


def _check_limit(limit: Table, at: Spot) -> None:
    check_counts(limit, ("limit",), at)
    if limit.get("limit") is None and not limit.get("merge"):
        at.refuse('It limits nothing. Add `limit = 1`, or `merge = "human"`.')
    if not limit["patterns"]:
        (at / "patterns").refuse('It is empty. Name some paths, such as "db/**".')
    if too_many(limit["patterns"]):
        return (at / "patterns").refuse(f"There are over {MOST_PATTERNS:,}. Name folders instead.")
    for fault in filter(None, map(pattern_fault, limit["patterns"])):
        (at / "patterns").refuse(fault)


def check_counts(table: Table, keys: tuple[str, ...], at: Spot) -> None:
    for key in keys:
        if table.get(key) is not None and table[key] < 1:
            (at / key).refuse(f"{table[key]} is too small. Use 1 or more.")


def check_duration(table: Table, key: str, least_ms: int, at: Spot) -> None:
    try:
        if table.get(key) is not None and millis(table[key]) < least_ms:
            least = f"{least_ms // 1000}s" if least_ms % 1000 == 0 else f"{least_ms}ms"
            (at / key).refuse(f'{table[key]!r} is too short. Use "{least}" or more.')
    except ValueError as error:
        (at / key).refuse(str(error))


def inner_path(text: str, at: Spot) -> str:
    try:
        return project_path(text)
    except ValueError as error:
        at.refuse(str(error))
        return text


def _check_branch(name: str, at: Spot) -> None:
    if _BAD_BRANCH.search(name):
        at.refuse(
            f"git does not allow {name!r} as a branch name. Use letters, digits, '-' and '_', "
            "with '/' between parts."
        )
