"""The ports of an engine whose steps run on workers, and those of a worker."""

import socket
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from msgspec import structs

from actors.ports.courier import Courier
from actors.ports.executor import Executor
from actors.ports.presence import Presence
from actors.project import Project
from actors.reducers.config import Config
from actors.reducers.durations import millis
from actors.reducers.errors import ActorsError, Problem, UsageError
from actors.runs.remote.executor import RemoteExecutor
from actors.runs.remote.feed import Link
from actors.substrate.disk.anchor import Anchor
from actors.substrate.disk.locating import home_of, locate
from actors.substrate.engines.presence import FilePresence, open_presence
from actors.substrate.secrets import Secrets

if TYPE_CHECKING:
    from actors.runs.remote.worker import Worker

# Workers hold locks as engines do, but in a folder of their own: they host no runs.
_WORKERS = "workers"
_COPIES = ".copies"  # among the workspaces, by a name that none of them can have
_PULSES_PER_TTL = 10


def with_workers(project: Project, config: Config, secrets: Secrets) -> Project:
    executors: list[RemoteExecutor] = []

    @asynccontextmanager
    async def join() -> AsyncIterator[tuple[Presence, Executor]]:
        async with project.join() as (presence, local):
            with (
                open_presence(Path(project.store, _WORKERS)) as workers,
                _link(project, config, secrets, presence.me, workers) as link,
            ):
                executors.append(RemoteExecutor(link, local, workers.alive, config.engine))
                async with executors[-1].running():
                    yield presence, executors[-1]

    return replace(project, join=join, recall=lambda run: executors[-1].recall(run))


@asynccontextmanager
async def open_worker(
    project: Project, tags: Sequence[str], jobs: int | None
) -> AsyncIterator["Worker"]:
    from actors.runs.remote.worker import Worker
    from actors.substrate.evidence.stack import surrounding
    from actors.substrate.steps.executor import open_executor

    config, store, root = project.definitions.config(), Path(project.store), Path(project.root)
    if config.engine.runner != "temporal":
        raise UsageError(
            'No engine here sends steps to a worker. In actors.toml, set runner = "temporal" '
            "under [engine], and the server's address under [temporal]."
        )
    engine, secrets = config.engine, Secrets(root)
    engine = structs.replace(engine, tags=tuple(tags) or engine.tags, jobs=jobs or engine.jobs)
    with (
        open_presence(store / _WORKERS) as presence,
        _link(project, config, secrets, presence.me, presence) as link,
    ):
        scratch = partial(TemporaryDirectory, dir=presence.folder, ignore_cleanup_errors=True)
        async with (
            Anchor(store).watching(),
            open_executor(store, presence, engine, root, secrets) as steps,
            surrounding(steps, store, root, presence.folder, secrets) as local,
            _shared(project, config, secrets, local) as executor,
        ):
            yield Worker(link, executor, engine, scratch)


@asynccontextmanager
async def _shared(
    project: Project, config: Config, secrets: Secrets, local: Executor
) -> AsyncIterator[Executor]:
    """The executor as an engine's would be, if the store is on a server."""
    if config.store.url is None:
        yield local
        return

    from actors.substrate.postgres.address import address_of
    from actors.substrate.postgres.files.artifacts import ArtifactCarrier, SharedArtifacts

    assert isinstance(project.artifacts, SharedArtifacts)
    secrets.mask("store.url", address_of(config.store.url).secret)
    async with project.artifacts.database.history.watching():
        yield ArtifactCarrier(local, project.artifacts)


def with_engines_orders(project: Project, folder: Path) -> Project:
    """For a step in a copy of a worktree, since its worker's clone may be out of date."""
    from actors.substrate.git.corpus.branch import Branch
    from actors.substrate.git.remote.orders import orders_at
    from actors.substrate.workers.copies import engines_tip

    repository, orders = locate(Path(project.root))[1], project.definitions.config().orders
    if not (repository and project.backlog and (tip := engines_tip(repository, folder))):
        return project
    source = orders_at(Branch(repository, orders.branch), orders, tip)
    return replace(project, backlog=replace(project.backlog, source=source))


async def examine_queues(root: Path, config: Config) -> list[Problem]:
    try:
        from actors.substrate.temporal.queues import TemporalQueues

        await TemporalQueues(config.temporal, root, Secrets(root)).check()
    except ActorsError as error:
        return [Problem("temporal", "", str(error))]
    return []


@contextmanager
def _link(
    project: Project, config: Config, secrets: Secrets, me: str, here: FilePresence
) -> Iterator[Link]:
    from actors.substrate.temporal.queues import TemporalQueues

    store = Path(project.store)
    place = ascii((socket.gethostname(), store, store.stat().st_ino))
    site = sha256(place.encode()).hexdigest()[:10]
    queues = TemporalQueues(config.temporal, Path(project.root), secrets)
    with ExitStack() as stack:
        courier = _courier(project, config, secrets, site, here.folder, stack)
        yield Link(project, me, site, queues, courier)


def _courier(
    project: Project, config: Config, secrets: Secrets, site: str, scratch: Path, stack: ExitStack
) -> Courier | None:
    if not project.parcels:
        return None

    from actors.substrate.steps.outputs import FileOutputs
    from actors.substrate.workers.copies import Copies
    from actors.substrate.workers.courier import Git, ParcelCourier
    from actors.substrate.workers.packs import Packer

    store, root, engine, git = Path(project.store), Path(project.root), config.engine, None
    if (backlog := project.backlog) and (repository := locate(root)[1]):
        stack.callback(repository.close)
        home = home_of(root, store, repository, config) / _COPIES
        git = Git(
            Copies(Packer(repository, secrets.masks), home), backlog.source.tip, backlog.fetch
        )
    outputs, log_bytes = FileOutputs(store, secrets.masks), engine.log_limit_mb * 2**20
    pulse_s = millis(engine.lease_ttl) / 1000 / _PULSES_PER_TTL
    return ParcelCourier(project.parcels, outputs, git, site, scratch, pulse_s, log_bytes)
