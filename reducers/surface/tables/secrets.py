"""The [secrets] table, and keys that were pasted elsewhere. No value is shown."""

import re
from typing import Any

from actors.reducers.config import Secret
from actors.reducers.errors import InvalidError
from actors.reducers.surface.sources import MAX_DEPTH, Spot, Table

_VARIABLE = re.compile(r"(?!_?ACTORS_)[A-Za-z_][A-Za-z0-9_]*")
_NAMING = "Use letters, digits and '_', and begin with neither a digit nor ACTORS_."
_KEY = re.compile(r"(?<![A-Za-z0-9])(gh[pousr]_\w{20}|github_pat_\w{20}|sk-[\w-]{32})")
_KEY_FIXES = {
    "forge": "Put it in the variable GH_TOKEN, or run `gh auth login`.",
    "agents": "Keep it in a variable or file, declare that under [secrets], and list it in the "
    "step's 'secrets'.",
}


def refuse_pasted_keys(tables: Table, at: Spot) -> None:
    """Raise InvalidError at once, before any other message can quote one."""
    for name, fix in _KEY_FIXES.items():
        if spot := _pasted_key(tables.get(name), at / name):
            text = f"It holds what looks like a token, which never goes in this file. {fix}"
            raise InvalidError([spot.problem("secret", f"{text} If it was committed, revoke it.")])


def _pasted_key(value: Any, at: Spot) -> Spot | None:
    if isinstance(value, str):
        return at if _KEY.search(value) else None
    if isinstance(value, dict | list) and len(at.key) < MAX_DEPTH:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if spot := _pasted_key(key, at) or _pasted_key(item, at / key):
                return spot
    return None


def read_secrets(at: Spot) -> dict[str, Secret]:
    """The sound entries; the others are refused. An entry that overrides another replaces it."""
    at, entries, secrets = at / "secrets", {}, {}
    for source in reversed(at.sources):
        if isinstance(table := source.value.get("secrets", {}), dict):
            entries.update(table)
        else:
            at.refuse('Expected a table, with entries such as API_KEY = { env = "API_KEY" }.')
    for name, entry in entries.items():
        match list(entry.items()) if isinstance(entry, dict) else None:
            case _ if not _VARIABLE.fullmatch(name):
                (at / name).refuse(f"A secret's name is that of a variable. {_NAMING}")
            case [("env", str(variable))] if _VARIABLE.fullmatch(variable):
                secrets[name] = Secret(env=variable)
            case [("env", _)]:
                (at / name).refuse(f"'env' takes the name of a variable, with no '$'. {_NAMING}")
            case [("file", str(path))] if path and "\0" not in path:
                secrets[name] = Secret(file=path)
            case _:
                (at / name).refuse(
                    f'Say where the value is, with either {{ env = "{name}" }} or '
                    '{ file = "path" }. The value itself never goes in this file.'
                )
    return secrets
