"""The ports of a project in git: local, shared through a remote, or on a forge."""

from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from actors.ports.workspaces import Workspaces
from actors.project import Backlog, Project
from actors.reducers.config import Config
from actors.reducers.errors import ActorsError, Problem
from actors.reducers.peers.pace import heartbeat_s
from actors.substrate.disk.artifacts import FileArtifacts
from actors.substrate.disk.folders import Folders
from actors.substrate.secrets import Secrets
from actors.substrate.system import SystemClock

if TYPE_CHECKING:
    from actors.substrate.git.remote.branch import FetchedBranch
    from actors.substrate.git.remote.leases import RemoteKeys
    from actors.substrate.git.repository import Repository
    from actors.substrate.github.forge import Forge


def git_ports(
    repository: "Repository", home: Path, config: Config, secrets: Secrets, stack: AsyncExitStack
) -> tuple[Workspaces, Backlog]:
    from actors.substrate.git.coordination import GitRefs
    from actors.substrate.git.corpus.branch import Branch
    from actors.substrate.git.corpus.orders import GitOrders
    from actors.substrate.git.reviews import LocalReviews
    from actors.substrate.git.workspaces.leaks import ScreenedWorktrees

    branch = Branch(repository, config.orders.branch)
    source, reviews = GitOrders(branch, config.orders), LocalReviews(branch)
    backlog = Backlog(source, GitRefs(repository), reviews, repository.current_branch)
    worktrees = ScreenedWorktrees(repository, home, config.engine.branch_prefix, secrets.masks)
    if forge := _forge(repository, config):
        stack.push_async_callback(forge.aclose)
        backlog = _on_github(backlog, forge, config)
    if config.coordination.remote:
        target = forge.target if forge else _target(repository, config)
        backlog = _among_peers(replace(backlog, unfit=worktrees.unfit), target, config)
    return worktrees, backlog


def with_stowage(peer: Project, repository: "Repository", home: Path, config: Config) -> Project:
    """The peer, with what lets scratch folders and artifacts travel with its leases."""
    from actors.reducers.peers.outputs import MOST_BYTES
    from actors.substrate.git.remote.stowage import UNPUBLISHED, GitStowage
    from actors.substrate.scratch.copies import ArtifactCopies

    artifacts, everything = FileArtifacts(Path(peer.store)), config.coordination.publish_outputs
    stowage = GitStowage(repository, artifacts, peer.masks)
    refusal = "" if everything else UNPUBLISHED
    copies = ArtifactCopies(Folders(home), artifacts, stowage.keep, peer.masks, MOST_BYTES, refusal)
    backlog = replace(peer.require_backlog(), stowage=stowage, publishes_outputs=everything)
    return replace(peer, backlog=backlog, scratch_copies=copies)


async def remote_problems(repository: "Repository", config: Config) -> list[Problem]:
    """What would keep work from reaching the forge or the peers."""
    problems = []
    if forge := _forge(repository, config):
        async with aclosing(forge):
            problems = await forge.problems()
    if config.coordination.remote and all(it.code != "remote" for it in problems):
        target = _target(repository, config)
        try:
            await target.require_usable(config.engine.branch_prefix)
            if keys := _keys(target, config):
                await keys.try_out()
        except ActorsError as error:
            problems.append(Problem("remote", "", str(error)))
    return problems


def _forge(repository: "Repository", config: Config) -> "Forge | None":
    if not config.forge.github:
        return None
    from actors.substrate.github.forge import Forge

    remote = _target(repository, config).remote if config.coordination.remote else None
    return Forge(repository, config, SystemClock(), remote)


def _target(repository: "Repository", config: Config) -> "FetchedBranch":
    from actors.substrate.git.remote.branch import FetchedBranch
    from actors.substrate.git.remote.transport import Remote

    peers = config.coordination
    assert peers.remote
    remote = Remote(repository, peers.remote, heartbeat_s(config), peers.pushes_per_minute)
    return FetchedBranch(remote, config.orders.branch)


def _keys(target: "FetchedBranch", config: Config) -> "RemoteKeys | None":
    if config.store.url is not None:
        return None  # the leases are in that database
    from actors.substrate.git.remote.leases import RemoteKeys

    return RemoteKeys(target, config.engine.branch_prefix, heartbeat_s(config))


def _on_github(local: Backlog, forge: "Forge", config: Config) -> Backlog:
    from actors.substrate.git.remote.orders import RemoteOrders
    from actors.substrate.github.closures import RollingPull
    from actors.substrate.github.reviews import GitHubReviews

    source = RemoteOrders(forge.target, config.orders, RollingPull(forge))
    reviews = GitHubReviews(forge)
    return replace(
        local, source=source, reviews=reviews, fetch=source.fetch, branches=local.reviews
    )


def _among_peers(backlog: Backlog, target: "FetchedBranch", config: Config) -> Backlog:
    from actors.substrate.git.remote.orders import RemoteOrders
    from actors.substrate.git.remote.reviews import RemoteReviews

    keys = _keys(target, config)
    refresh = keys.refresh if keys else partial(target.fetch_reviews, config.engine.branch_prefix)
    if not (fetch_corpus := backlog.fetch):
        source, reviews = RemoteOrders(target, config.orders), RemoteReviews(target, refresh)
        backlog = replace(backlog, source=source, reviews=reviews, branches=backlog.reviews)
        fetch_corpus = source.fetch

    async def fetch() -> None:
        await refresh()
        await fetch_corpus()

    backlog = replace(backlog, before_peers=backlog.coordination)
    return replace(backlog, coordination=keys or backlog.coordination, shared=keys, fetch=fetch)
