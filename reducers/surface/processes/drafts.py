"""One process as it was written, in a table or a file, before its calls are resolved."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from actors.reducers.errors import Problem
from actors.reducers.graph.format import Document, Graph, Strict
from actors.reducers.process import Process
from actors.reducers.surface.processes.policy import check_policy, check_workspace
from actors.reducers.surface.processes.steps import (
    STEP_KEYS,
    WORK_KEYS,
    Targets,
    Written,
    read_step,
    step_homes,
)
from actors.reducers.surface.shapes import advice, conform_table, shape_of
from actors.reducers.surface.sources import Declared, Spot, Table
from actors.reducers.surface.tables.settings import TABLES, project_path
from actors.reducers.triggers.trigger import Trigger


class _ProcessKeys(Strict, frozen=True):
    start: Targets = ()
    file: str = ""


POLICY_KEYS = shape_of(Process, "name", "document")
DOCUMENT_KEYS = shape_of(Document, "format", "graphs")
GRAPH_KEYS = shape_of(Graph, "kind", "nodes", "edges", "start")
SETTINGS = POLICY_KEYS | DOCUMENT_KEYS | GRAPH_KEYS | shape_of(_ProcessKeys, "file")
BESIDE_FILE = POLICY_KEYS | shape_of(_ProcessKeys, "start")

# Where each key belongs, for one that turns up somewhere else.
HOMES = (
    dict.fromkeys(STEP_KEYS, "It belongs on a step of a process.")
    | dict.fromkeys(shape_of(Trigger), 'It belongs inside "on", as in on = { every = "1h" }.')
    | dict.fromkeys([*SETTINGS, "steps", "file"], "It belongs on a process, in [process.NAME].")
    | {"use": "It belongs in actors.toml, in [process.NAME]."}
    | {"token": "A token never goes in this file. For a forge, put it in the variable GH_TOKEN."}
    | {"api_key": "A key never goes in this file. Say where it is under [secrets]."}
    | {
        key: f"It belongs in [{name}]."
        for name, table in TABLES.items()
        if isinstance(table, type)  # the keys of the other tables are the user's own names
        for key in shape_of(table)
    }
)
_STEP_HOMES = {kind: step_homes(kind, HOMES) for kind in ("dag", "flow")}
_IN_THE_FILE = HOMES | dict.fromkeys(
    [*STEP_KEYS, *SETTINGS, "steps"], "With 'file', it belongs in that file."
)


class Draft(Struct, frozen=True):
    """Either `steps` from TOML, where None stands for a refused one, or a JSON `document`."""

    at: Spot
    settings: Table
    steps: dict[str, Written | None] = field(default_factory=dict)
    document: Table | None = None
    sound: bool = False  # nothing in it was refused
    parts: dict[str, "Draft"] = field(default_factory=dict)  # unnamed processes that it calls


def draft_table(value: Any, at: Spot) -> Draft:
    if not isinstance(value, dict):
        at.refuse('A process is a table, such as { run = "make docs" }.')
        return Draft(at, {})
    before = len(at.found)
    settings = {key: item for key, item in value.items() if key in SETTINGS}
    rest = {key: item for key, item in value.items() if key not in SETTINGS}
    if "steps" in rest or "start" in settings or not rest.keys() & STEP_KEYS:
        steps = _read_steps(rest, "flow" if "start" in settings else "dag", at)
    else:
        steps = {"run": _read_only_step(rest, at)}
    settings = conform_table(settings, SETTINGS, at, HOMES)
    check_policy(settings, at)
    check_workspace(settings, at)
    return Draft(at, settings, steps, sound=len(at.found) == before)


def _read_steps(rest: Table, kind: str, at: Spot) -> dict[str, Written | None]:
    steps = rest.pop("steps", {})
    _refuse_all(rest, [*SETTINGS, "steps", *([] if steps else ["file", *WORK_KEYS])], at)
    if not isinstance(steps, dict):
        (at / "steps").refuse('Give each step a name, as in steps.test = { run = "make test" }.')
        return {}
    if not steps and not rest:
        at.refuse("The process does nothing. Give it 'run', 'steps' or 'file'.")
    at, homes = at / "steps", _STEP_HOMES[kind]
    return {name: read_step(name, step, kind, at / name, homes) for name, step in steps.items()}


def _read_only_step(rest: Table, at: Spot) -> Written | None:
    """Its keys sit beside the process's own, so a stray one may be a misspelling of either."""
    strays = {key: rest.pop(key) for key in list(rest) if key not in STEP_KEYS}
    _refuse_all(strays, [*SETTINGS, "steps", *WORK_KEYS], at)
    return read_step("run", rest, "dag", at, _STEP_HOMES["dag"])


def _refuse_all(strays: Table, known: list[str], at: Spot) -> None:
    for key in strays:
        homes = HOMES if key in STEP_KEYS else _STEP_HOMES["dag"]
        (at / key).refuse(f"Unknown key.{advice(key, known, at, homes)}")


def draft_file(at: Spot) -> Draft:
    """`at` is the top of a process file."""
    [source] = at.sources
    if source.is_json:
        return _draft_json(source.value, at)
    if "process" in source.value or "file" in source.value:
        key = "process" if "process" in source.value else "file"
        (at / key).refuse(
            "A process file holds the keys of one process, with no [process.NAME] header "
            "and no 'file'. Remove it."
        )
        return Draft(at, {})
    return draft_table(source.value, at)


def draft_declared(processes: Mapping[str, Table], found: list[Problem]) -> Draft:
    """The tables of a Python file's process, which is the last, and of those that it calls."""
    drafts = {}
    for name, declaration in processes.items():
        source = Declared(**declaration)
        drafts[name] = draft_table(source.value, Spot((source,), found))
    return replace(drafts.popitem()[1], parts=drafts)


def _draft_json(value: Any, at: Spot) -> Draft:
    before = len(at.found)
    if isinstance(value, dict) and "document" in value:
        settings = conform_table({"name": ""} | value, shape_of(Process), at)
        check_policy(settings, at)
        check_workspace(settings, at)
        at, document = at / "document", settings.pop("document", {})
    else:
        settings, document = {}, conform_table(value, shape_of(Document), at)
    return Draft(at, settings, document=document, sound=len(at.found) == before)


def draft_reference(
    value: Table, at: Spot, files: Mapping[str, Draft | str | None]
) -> Draft | None:
    """A table with `file`. `files` holds each named file, why it can't be read, or None."""
    policy = conform_table(value, BESIDE_FILE, at, _IN_THE_FILE)
    check_policy(policy, at)
    if "file" not in policy:
        return None
    try:
        draft = files[project_path(policy.pop("file"))]
    except ValueError as error:
        draft = str(error)
    if isinstance(draft, str):
        (at / "file").refuse(draft)
    if not isinstance(draft, Draft):
        return None
    if policy:
        check_workspace(draft.settings | policy, at)
    return replace(draft, settings=draft.settings | policy)
