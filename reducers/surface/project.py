"""actors.toml with its local overrides, and process files, as a Config and pinned processes."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct, convert

from actors.reducers.config import Config, OrdersConfig
from actors.reducers.errors import InvalidError, Problem, UsageError
from actors.reducers.graph.checks.nodes import idle_retries
from actors.reducers.surface.processes.declared import check_declared, route_warnings
from actors.reducers.surface.processes.drafts import (
    HOMES,
    Draft,
    draft_declared,
    draft_file,
    draft_reference,
    draft_table,
)
from actors.reducers.surface.processes.linking import Linked, link_all
from actors.reducers.surface.processes.recipes import Recipe, expand
from actors.reducers.surface.processes.steps import check_name
from actors.reducers.surface.shapes import TABLE_TYPES, advice, conform
from actors.reducers.surface.sources import Source, Spot, Table, merged
from actors.reducers.surface.tables.agents import check_agents, check_budget
from actors.reducers.surface.tables.control import check_control, check_projects
from actors.reducers.surface.tables.forge import check_forge
from actors.reducers.surface.tables.peers import check_peers
from actors.reducers.surface.tables.secrets import read_secrets, refuse_pasted_keys
from actors.reducers.surface.tables.settings import (
    TABLES,
    check_duration,
    check_engine,
    check_http,
    check_orders,
    check_pools,
    check_telemetry,
    project_path,
)
from actors.reducers.surface.tables.temporal import check_temporal

CONFIG_FILES = ("actors.toml", "actors.local.toml")
PROCESS_SUFFIXES = (".json", ".toml", ".py")

# What a process file holds: its bytes, the tables that its Python made, why there are none (in a
# sentence), or the problems of its Python.
Content = bytes | Table | str | list[Problem]


def python_target(text: str, default: str = "flow") -> tuple[str, str] | None:
    """The file and variable in `release.py:flow`. None if it is not a Python file."""
    match = re.fullmatch(r"(.*\.py)(?::(\w+))?", text, re.DOTALL)
    return (match[1], match[2] or default) if match else None


def is_process_file(text: str) -> bool:
    return text.lower().endswith((".json", ".toml")) or python_target(text) is not None


class Project(Struct, frozen=True):
    """`files` holds, for each process, the process files that it was made from."""

    config: Config
    linked: dict[str, Linked]
    files: dict[str, tuple[str, ...]]


class Layers:
    """The configuration files that exist, parsed and merged. A later one overrides."""

    def __init__(self, contents: Mapping[str, bytes]) -> None:
        sources, problems = [], []
        for name, data in contents.items():
            try:
                sources.append(Source(name, data))
            except InvalidError as error:
                problems += error.problems
        if problems:
            raise InvalidError(problems)
        self.sources = tuple(reversed(sources))
        self.value: Table = {}
        for source in sources:
            self.value = merged(self.value, source.value)

    def process_files(self) -> dict[str, str]:
        """By process, the file that must be read for it."""
        tables, files = self.value.get("process"), {}
        for name, table in tables.items() if isinstance(tables, dict) else ():
            if isinstance(table, dict) and isinstance(table.get("file"), str):
                with suppress(ValueError):
                    files[name] = project_path(table["file"])
        return files


def read_project(
    layers: Layers,
    contents: Mapping[str, Content],
    read: Sequence[str] = (),
    recipes: Mapping[str, Recipe] = {},
) -> Project:
    """Raise InvalidError with all that is wrong.

    `contents` holds each of the `process_files`, and `read` the paths that their Python read.
    """
    at = Spot(layers.sources, [])
    tables = _read_tables(layers.value, at)
    files = {path: _draft_named_file(path, data, at.found) for path, data in contents.items()}
    written, orders = layers.value.get("process", {}), tables.get("orders", OrdersConfig())
    linked = link_all(_draft_processes(written, at / "process", files, recipes, orders))
    if "secrets" in tables:
        for process in linked.values():
            check_declared(process, Config(**tables))
    if at.found:
        raise InvalidError(list(dict.fromkeys(at.found)))
    processes = {name: linked[name].pinned for name in layers.value.get("process", ())}
    on_disk = [path for path in contents if not python_target(path)]
    config = Config(
        **tables, processes=processes, files=tuple(dict.fromkeys([*CONFIG_FILES, *on_disk, *read]))
    )
    paths = layers.process_files()
    made_from = {
        name: tuple(paths[used] for used in (name, *process.uses) if used in paths)
        for name, process in linked.items()
    }
    return Project(config, linked, made_from)


def _read_tables(value: Table, at: Spot) -> Table:
    known = [*TABLES, "team", "process"]
    for key in value:
        if key not in known:
            (at / key).refuse(f"Unknown key.{advice(key, known, at, HOMES)}")
    refuse_pasted_keys(value, at)
    tables, sound = {}, set()
    for name, kind in TABLE_TYPES.items():
        before = len(at.found)
        if name == "secrets":  # a misfit there may be a value, which must not be shown
            tables[name] = read_secrets(at)
        else:
            tables[name] = conform(value.get(name, {}), kind, at / name, HOMES) or {}
        if len(at.found) == before:
            sound.add(name)
    # These two look for keys that are missing, and one that did not fit is missing too.
    if "agents" in sound:
        check_agents(tables["agents"], at / "agents")
    if "forge" in sound:
        check_forge(tables["forge"], tables["orders"], at / "forge")
    if {"temporal", "secrets"} <= sound:
        check_temporal(tables, at)
    check_peers(tables, at / "coordination")
    check_budget(tables["budget"], at / "budget")
    check_engine(tables["engine"], at / "engine")
    check_duration(tables["gc"], "keep", 0, at / "gc")
    check_telemetry(tables["telemetry"], at / "telemetry")
    check_http(tables["http"], at / "http")
    check_control(tables["control"], at / "control")
    check_projects(tables["projects"], at / "projects")
    check_orders(tables["orders"], at / "orders")
    check_pools(tables["pools"], at / "pools")
    team = None
    if "team" in value:
        from actors.reducers.surface.tables.team import read_team

        team = read_team(value["team"], tables, at / "team")
    if at.found:
        return {}
    return {name: convert(tables[name], TABLES[name]) for name in TABLES} | {"team": team}


def _draft_named_file(path: str, data: Content, found: list[Problem]) -> Draft | str | None:
    if not is_process_file(path):
        return f"{path!r} is not a process file. Name a {' or '.join(PROCESS_SUFFIXES)} file."
    if isinstance(data, str):
        return data
    if isinstance(data, dict):
        return draft_declared(data, found)
    if isinstance(data, list):
        found += data
        return None
    try:
        source = Source(path, data)
    except InvalidError as error:
        found += error.problems
        return None
    return draft_file(Spot((source,), found))


def _draft_processes(
    tables: Any,
    at: Spot,
    files: Mapping[str, Draft | str | None],
    recipes: Mapping[str, Recipe],
    orders: OrdersConfig,
) -> dict[str, Draft | None]:
    if not isinstance(tables, dict):
        at.refuse("Give each process a table with its name, such as [process.docs].")
        return {}
    drafts: dict[str, Draft | None] = {}
    for name, table in tables.items():
        check_name(name, at / name)
        if isinstance(table, dict) and "use" in table:
            made = expand(table, at / name, recipes, orders)
            drafts[name] = None if made is None else draft_table(made, at / name)
        elif isinstance(table, dict) and "file" in table:
            drafts[name] = draft_reference(table, at / name, files)
        else:
            drafts[name] = draft_table(table, at / name)
    return drafts


def draft_process_file(label: str, data: Content) -> Draft:
    """A file that is run by its path. Errors call it `label`."""
    if isinstance(data, str):
        raise UsageError(data)
    if isinstance(data, list):
        raise InvalidError(data)
    if isinstance(data, dict):
        return draft_declared(data, [])
    return draft_file(Spot((Source(label, data),), []))


def link_process_file(name: str, draft: Draft, others: Mapping[str, Linked]) -> Linked:
    """Raise InvalidError with all that is wrong. A `name` in the file wins over this one."""
    if own := draft.settings.get("name"):
        if "/" in own:
            (draft.at / "name").refuse("A name holds no '/'. Rename it.")
        name = own
    linked = link_all({f"/{name}": draft}, others).get(f"/{name}")
    if linked is None or draft.at.found:
        raise InvalidError(draft.at.found)
    return linked


def calls_outside(draft: Draft) -> bool:
    """Whether it calls a process that its own file does not define."""
    steps = (step for it in (draft, *draft.parts.values()) for step in it.steps.values() if step)
    return any(step.node["graph"] not in draft.parts for step in steps if "graph" in step.node)


def warnings_of(processes: Sequence[Linked], config: Config) -> list[Problem]:
    """Each one once, at the process whose own graph has it."""
    from actors.reducers.graph.checks.races import warnings

    located = (
        process.unit.locate(problem)
        for process in processes
        for problem in (*warnings(process.pinned.plan), *idle_retries(process.unit.document))
        if problem.where.partition(".")[0] in process.unit.document.graphs
    )
    routes = (problem for process in processes for problem in route_warnings(process, config))
    return list(dict.fromkeys([*located, *routes, *_unmeetable(processes, config)]))


def _unmeetable(processes: Sequence[Linked], config: Config) -> list[Problem]:
    if not config.team:
        return []
    from actors.reducers.team.runs.terms import out_of_reach

    return [
        it.unit.at.problem(
            "terms",
            f"None of its orders can be completed: no step gives {what}. Add one, or change "
            f"[team.kinds.{it.pinned.process.name}].",
            warning=True,
        )
        for it in processes
        if (terms := config.team.kinds.get(it.pinned.process.name))
        for what in out_of_reach(terms, it.pinned.process)
    ]
