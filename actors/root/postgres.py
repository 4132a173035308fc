"""The ports of a project whose log is on PostgreSQL."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from actors.ports.executor import Executor
from actors.ports.presence import Presence
from actors.ports.storage import Storage
from actors.project import Backlog, Project
from actors.reducers.config import Config
from actors.reducers.durations import millis
from actors.reducers.errors import Problem, RefusedError
from actors.runtime.diagnostics import warn
from actors.substrate.disk.artifacts import FileArtifacts
from actors.substrate.disk.folders import Folders
from actors.substrate.embedded import NoReviews
from actors.substrate.postgres.address import address_of
from actors.substrate.postgres.coordination import PostgresKeys
from actors.substrate.postgres.copying import Copied, copy, require_copied
from actors.substrate.postgres.database import Database, open_database
from actors.substrate.postgres.files import MOST_BYTES
from actors.substrate.postgres.files.artifacts import ArtifactCarrier, SharedArtifacts
from actors.substrate.postgres.health import examine
from actors.substrate.postgres.log import PostgresLog
from actors.substrate.postgres.namespace import namespace_of, require_only_clone, require_own
from actors.substrate.postgres.orders import PostgresOrders
from actors.substrate.postgres.parcels import PostgresParcels
from actors.substrate.postgres.presence import Fleet
from actors.substrate.postgres.tables import PostgresTables
from actors.substrate.scratch.copies import ArtifactCopies

if TYPE_CHECKING:
    from actors.substrate.git.repository import Repository

_LEASE_PREFIXES = ("orders/", "ops/", "effects/")


@asynccontextmanager
async def database_of(
    config: Config, store: Path, repository: "Repository | None", *, patient: bool = False
) -> AsyncIterator[Database]:
    address = address_of(config.store.url or "")
    namespace = namespace_of(config.store.namespace, store, repository)
    on_outage = partial(warn, "waiting for PostgreSQL")
    async with open_database(address, namespace, patient=patient, on_outage=on_outage) as database:
        if repository and config.store.namespace is None:
            await require_own(database, repository)
        yield database


@asynccontextmanager
async def open_stores(
    config: Config, store: Path, repository: "Repository | None", *, patient: bool
) -> AsyncIterator[tuple[Database, PostgresLog, PostgresTables]]:
    async with database_of(config, store, repository, patient=patient) as database:
        await require_copied(database, store)
        yield database, PostgresLog(database), PostgresTables(database)


def on_fleet(
    local: Project, database: Database, config: Config, repository: "Repository | None", home: Path
) -> Project:
    """The project with all else that its hosts share."""
    store = Path(local.store)
    fleet, artifacts = Fleet(database, store), SharedArtifacts(database, FileArtifacts(store))

    @asynccontextmanager
    async def join() -> AsyncIterator[tuple[Presence, Executor]]:
        joining = fleet.join(local.join, millis(config.engine.lease_ttl))
        async with database.history.watching(), joining as (presence, executor):
            yield presence, ArtifactCarrier(executor, artifacts)

    def storage() -> Storage:
        from actors.substrate.postgres.files.storage import SharedStorage

        return SharedStorage(store, repository, database)

    project = replace(
        local,
        join=join,
        live_engines=fleet.live,
        ask_engine=fleet.ask,
        ring_engines=fleet.ring,
        artifacts=artifacts,
        storage=storage,
        parcels=PostgresParcels(database),
        scratch_copies=ArtifactCopies(
            Folders(home), artifacts, artifacts.keep, local.masks, MOST_BYTES
        ),
    )
    keys = PostgresKeys(database)
    if config.orders.source == "embedded":
        return replace(project, backlog=Backlog(PostgresOrders(database), keys, NoReviews()))
    if not (repository and local.backlog):
        return project

    from actors.substrate.postgres.files.worktrees import Packs, SharedReviews, SharedWorktrees

    packs = Packs(database, repository, local.backlog.source, local.backlog.fetch)
    reviews = SharedReviews(local.backlog.reviews, packs)
    backlog = replace(local.backlog, coordination=keys, shared=None, reviews=reviews)
    if not backlog.fetch:
        backlog = replace(backlog, admit=partial(require_only_clone, database, store))
    workspaces = SharedWorktrees(repository, home, config.engine.branch_prefix, local.masks, packs)
    return replace(project, backlog=backlog, workspaces=workspaces)


async def copy_history(local: Project, config: Config, repository: "Repository | None") -> Copied:
    if local.live_engines():
        raise RefusedError("An engine is still writing the SQLite log. Stop it, then copy.")
    leases: dict[str, bytes] = {}
    if local.backlog:
        for prefix in _LEASE_PREFIXES:
            leases |= await local.backlog.coordination.list(prefix)
    async with database_of(config, Path(local.store), repository) as database:
        return await copy(database, Path(local.store), local.log, leases)


async def examine_server(
    root: Path, config: Config, store: Path, repository: "Repository | None"
) -> list[Problem]:
    async with database_of(config, store, repository) as database:
        problems = await examine(database)
    committed, secret = root / "actors.toml", database.address.secret
    if secret and committed.exists() and secret in unquote(committed.read_text(errors="replace")):
        message = (
            "store.url holds its password, for anyone who can read the repository. Change the "
            "password, and give it in PGPASSWORD, ~/.pgpass or the url of actors.local.toml."
        )
        problems.append(Problem("store", "actors.toml", message, warning=True))
    return problems
