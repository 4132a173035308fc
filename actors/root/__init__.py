"""The composition root: the one package that picks an implementation for each port."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from actors.ports.definitions import Definitions
from actors.ports.log import Log, Tables
from actors.ports.presence import ENGINE, SEAT
from actors.ports.spans import SpanSink
from actors.ports.storage import Storage
from actors.project import Project
from actors.reducers.config import Config
from actors.reducers.errors import InvalidError, Problem, UsageError
from actors.reducers.masking import Masks
from actors.reducers.process import Pinned
from actors.reducers.runs.job import Failed, Job
from actors.root.git import git_ports, with_stowage
from actors.root.hosting import join
from actors.root.stores import embedded_backlog
from actors.sdlc.recipes import RECIPES
from actors.substrate.authored.definitions import FileDefinitions
from actors.substrate.disk.artifacts import FileArtifacts
from actors.substrate.disk.fingerprints import fingerprints
from actors.substrate.disk.folders import Folders
from actors.substrate.disk.locating import (
    home_of,
    is_configured,
    locate,
    names_a_server,
    resolved,
    store_of,
)
from actors.substrate.engines.presence import ask_engine, live_engines, ring_engines
from actors.substrate.secrets import Secrets
from actors.substrate.sqlite.log import open_log
from actors.substrate.sqlite.tables import open_tables
from actors.substrate.steps.outputs import FileOutputs
from actors.substrate.system import (
    RandomIds,
    SystemClock,
    fewer_collections,
    release_memory,
    user_name,
)

if TYPE_CHECKING:
    from actors.reducers.surface.plans import Planned
    from actors.substrate.engines.endpoint import Endpoint
    from actors.substrate.git.repository import Repository
    from actors.substrate.postgres.copying import Copied


class _BrokenDefinitions:
    """A mistake in actors.toml stops only what needs it: the log and leases stay within reach.

    The error outlasts a repair, since the other ports were made from the default settings.
    """

    def __init__(self, error: InvalidError) -> None:
        self._error = error

    def config(self) -> Config:
        raise self._error

    def process(self, name_or_file: str) -> Pinned:
        raise self._error

    def problems(self, name_or_file: str | None = None) -> list[Problem]:
        return self._error.problems


@asynccontextmanager
async def open_project(
    folder: str | os.PathLike[str],
    *,
    own_process: bool = False,
    on_sqlite: bool = False,
    as_seat: bool = False,
) -> AsyncIterator[Project]:
    """`own_process` says that no other program's code runs in this one.

    `on_sqlite` gives the project as it was before it had a `store.url`. With `as_seat`,
    no step goes to a worker, and whoever joins is not taken for an engine.
    """
    cwd = resolved(folder)
    async with AsyncExitStack() as stack:
        stack.enter_context(fewer_collections())
        root, repository = locate(cwd, own_process=own_process)
        if repository:
            stack.callback(repository.close)
        definitions: Definitions = FileDefinitions(root, cwd, RECIPES)
        try:
            config = definitions.config()
        except InvalidError as error:
            if names_a_server(root):  # the default settings would lead to another log
                raise
            config, definitions = Config(), _BrokenDefinitions(error)
        store = store_of(root, repository, config)
        home = home_of(root, store, repository, config)
        secrets = Secrets(root)
        inside_step = os.environ.get("ACTORS_STORE") == str(store)
        workspaces, backlog, database = None, None, None
        log: Log
        tables: Tables
        release = partial(release_memory)
        if config.store.url is not None and not on_sqlite:
            from actors.root.postgres import on_fleet, open_stores

            stores = open_stores(config, store, repository, patient=inside_step)
            database, log, tables = await stack.enter_async_context(stores)
            secrets.mask("store.url", database.address.secret)
        else:
            log = own_log = await stack.enter_async_context(open_log(store))
            tables = own_tables = await stack.enter_async_context(open_tables(store))
            release = partial(release_memory, own_log.shrink, own_tables.shrink)
        if config.orders.source == "embedded":
            backlog = None if database else await embedded_backlog(store, stack)
        elif repository:
            workspaces, backlog = git_ports(repository, home, config, secrets, stack)
        project = Project(
            root=str(root),
            log=log,
            tables=tables,
            outputs=FileOutputs(store),
            definitions=definitions,
            workspaces=workspaces or Folders(home),
            clock=SystemClock(),
            ids=RandomIds(),
            live_engines=partial(live_engines, store),
            ask_engine=partial(ask_engine, store),
            ring_engines=partial(ring_engines, store),
            join=partial(
                join, store, root, config, repository, secrets, SEAT if as_seat else ENGINE
            ),
            backlog=backlog,
            artifacts=FileArtifacts(store),
            fingerprints=fingerprints,
            unfit_input=partial(_unfit_input, store, secrets.masks),
            storage=partial(_storage, store, repository),
            span_sink=partial(_span_sink, root.name),
            masks=secrets.masks,
            release_memory=release if own_process else None,
            store=str(store),
            folder=str(cwd.relative_to(root)) if cwd != root and cwd.is_relative_to(root) else "",
            principal=user_name(),
            inside_step=inside_step,
        )
        if database:
            project = on_fleet(project, database, config, repository, home)
        if project.shared and repository:
            from actors.peers.presence import as_peer

            project = as_peer(with_stowage(project, repository, home, config))
        if config.engine.runner == "temporal" and not as_seat:
            from actors.root.workers import with_workers

            project = with_workers(project, config, secrets)
        if config.team:
            from actors.root.team import with_team

            project = with_team(project, repository)
        yield project


async def copy_store(folder: str) -> "Copied":
    """Copy the SQLite history to the PostgreSQL namespace that the configuration names."""
    async with open_project(folder, on_sqlite=True) as project:
        config = project.definitions.config()
        if config.store.url is None:
            raise UsageError("There is nowhere to copy to. Set url under [store] in actors.toml.")

        from actors.root.postgres import copy_history

        return await copy_history(project, config, locate(Path(project.root))[1])


def place_of(project: Project) -> dict[str, str | None]:
    """Where its log is. Only PostgreSQL has a server and a namespace."""
    config, server, namespace = project.definitions.config(), None, None
    if config.store.url is not None:
        from actors.substrate.postgres.address import address_of
        from actors.substrate.postgres.namespace import namespace_of

        server = address_of(config.store.url).label
        namespace = namespace_of(config.store.namespace, Path(project.store), None)
    return {"folder": project.store, "server": server, "namespace": namespace}


def endpoint(project: Project) -> "Endpoint":
    from actors.substrate.engines.endpoint import Endpoint

    return Endpoint(Path(project.store))


def pinned(folder: str, process: str) -> Pinned:
    cwd = resolved(folder)
    return FileDefinitions(locate(cwd)[0], cwd, RECIPES).process(process)


def plan(folder: str, file: str) -> list["Planned"]:
    """The orders that a Python file declares."""
    from actors.substrate.authored.plans import load_plan

    cwd = resolved(folder)
    root = locate(cwd)[0]
    if FileDefinitions(root, cwd, RECIPES).config().orders.source == "embedded":
        from actors.substrate.embedded import order_of

        return load_plan(root, cwd, file, order_of)

    from actors.substrate.markdown.dialect import Dialect
    from actors.substrate.markdown.writing import render

    return load_plan(root, cwd, file, partial(render, dialect=Dialect.of(Config().orders)))


def initialise(folder: str) -> list[str]:
    """Write actors.toml, and say what was found and done."""
    from actors.substrate.onboarding.setup import initialise

    return initialise(resolved(folder))


def require_configured(folder: str) -> None:
    """Without its configuration, nobody can say where a project keeps its orders."""
    root, repository = locate(resolved(folder))
    if repository and (problems := unconfigured(root)):
        raise UsageError(f"{problems[0]} Or switch to the branch that has it.")


def make_demo(folder: str | None) -> str:
    """Create the demo's repository, and return its path."""
    from actors.substrate.onboarding.demo import make_demo

    return str(make_demo(Path(folder) if folder else None))


def upkeep() -> None:
    """The program of an upkeep step, which runs in that step's worktree."""
    import asyncio

    from msgspec import json

    from actors.sdlc.upkeep import Request, perform
    from actors.substrate.markdown.folder import FolderOrders

    request = json.decode(os.environ["UPKEEP"], type=Request)

    @asynccontextmanager
    async def log() -> AsyncIterator[Log]:
        async with open_project(os.environ["ACTORS_ROOT"]) as project:
            yield project.log

    try:
        files = FolderOrders(Path.cwd(), request.orders)
        lines = asyncio.run(perform(request, files, log, SystemClock().now_ms()))
    except UsageError as error:
        raise SystemExit(str(error)) from None
    print("\n".join(lines).encode(errors="replace").decode())


def brief() -> None:
    """The program of the step that briefs an agent. Its worktree's orders are never read."""
    import asyncio

    from actors.sdlc.briefing import perform

    @asynccontextmanager
    async def project() -> AsyncIterator[Project]:
        async with open_project(os.environ["ACTORS_ROOT"]) as it:
            if it.recall:  # it may be a worker's clone
                from actors.root.workers import with_engines_orders

                it = with_engines_orders(it, Path.cwd())
            yield it

    asyncio.run(perform(project(), os.environ))


def unconfigured(root: Path) -> list[Problem]:
    if is_configured(root):
        return []
    return [Problem("config", "", f"There is no actors.toml in {root}. Run `actors init`.")]


async def _unfit_input(store: Path, masks: Callable[[], Masks], job: Job) -> Failed | None:
    from actors.substrate.evidence.contracts import unfit_input

    return await unfit_input(job, store, masks)


def _storage(store: Path, repository: "Repository | None") -> Storage:
    from actors.substrate.disk.storage import DiskStorage

    return DiskStorage(store, repository)


def _span_sink(project: str, address: str) -> SpanSink:
    from actors.substrate.otel import OtlpSink

    return OtlpSink(project, address)
