"""Where `submit --to` delivers: a package's folder here, or a branch of another repository."""

import tomllib
from collections.abc import Awaitable, Callable, Iterable

from msgspec import convert
from msgspec.structs import replace

from actors.ports.corpus import Deferred, Moved, OrderSource, Written
from actors.ports.destinations import Delivered
from actors.reducers.config import OrdersConfig
from actors.reducers.control.settings import OtherProject
from actors.reducers.errors import ActorsError, RefusedError, UsageError
from actors.reducers.names import safe_name
from actors.reducers.orders.order import Entry, NewOrder, Skipped
from actors.reducers.surface.tables.settings import project_path
from actors.substrate.git.corpus.orders import GitOrders
from actors.substrate.git.remote.pushes import Pushed, Refused, Update
from actors.substrate.git.trees import Differences, commit_at, differences
from actors.substrate.github.forge import Forge

_BRANCHES = "actors-inbox"


class Package:
    """`source` is this project's own branch, read with the package's folder for its orders."""

    def __init__(self, source: OrderSource, fetch: Callable[[], Awaitable[None]] | None) -> None:
        self._source = source
        self._fetch = fetch
        self._on = ""

    async def ids(self) -> set[str]:
        if self._fetch:
            await self._fetch()
        committed = await self._source.changes(None)
        self._on = committed.revision
        entries = [*committed.entries.values(), *(await self._source.uncommitted()).values()]
        return {*_paths(entries)}

    async def deliver(self, order: NewOrder) -> Delivered | Moved | Deferred:
        result = await self._source.create([order], on=self._on)
        if isinstance(result, Written):
            written = (await self._source.changes(self._on)).entries
            return Delivered(order.id, _paths(written.values())[order.id])
        if isinstance(result, Deferred) and result.proposed:
            waiting = _paths((await self._source.uncommitted()).values())
            return Delivered(order.id, waiting.get(order.id, ""), note=result.reason)
        return result


class OtherRepository:
    """The order is one commit on that repository's own tip, so nothing of ours goes with it."""

    def __init__(self, forge: Forge, name: str, settings: OtherProject) -> None:
        self._forge = forge
        self._remote, self._target = forge.remote, forge.target
        self._repository = forge.remote.repository
        self._where = f"actors.toml: projects.{name}"
        self._settings = settings

    async def ids(self) -> set[str]:
        remote, branch = self._remote.name, self._target.name
        if remote not in await self._repository.call(
            lambda: [*self._repository.git.remotes.names()]
        ):
            raise UsageError(
                f"{self._where}: There is no remote {remote!r}. "
                f"Add it with `git remote add {remote} URL`."
            )
        # Not the target's own fetch, which would bring our branch of that name along.
        if not (tip := await self._remote.fetch(branch)):
            raise UsageError(f"{self._where}: {remote} has no branch {branch!r}. Set `branch`.")
        self._orders = GitOrders(self._target, await self._repository.call(self._its_config, tip))
        committed = await self._orders.changes(None)
        self._on = committed.revision
        return {*_paths(committed.entries.values())}

    async def deliver(self, order: NewOrder) -> Delivered | Moved | Deferred:
        branch = f"{_BRANCHES}/{safe_name(order.id)}"
        github = await self._forge.client() if self._settings.pull_request else None
        if github:
            await github.find(branch)  # without a token, nothing is pushed
        made = await self._orders.create([order], on=self._on)
        if not isinstance(made, Written):
            return made
        (path,) = await self._repository.call(self._change, made.revision)
        try:
            head = await self._push(branch, made.revision)
            title, base = f"Add {order.id}: {order.title}", self._target.name
            body = f"This adds the order `{safe_name(order.id)}`, and changes nothing else."
            pull = await github.open(branch, head, base, title, body) if github else None
        except RefusedError:
            raise
        except ActorsError as error:
            again = f"Repeat the command with `--id {order.id}`, so that it arrives once."
            raise ActorsError(f"{error} {again}") from error
        return Delivered(order.id, path, branch, pull.url if pull else None)

    async def _push(self, branch: str, commit: str) -> str:
        """The branch's head. It may be there from an earlier try."""
        outcome = await self._remote.push(Update(branch, None, commit))
        if isinstance(outcome, Pushed):
            return commit
        if isinstance(outcome, Refused):
            raise RefusedError(f"{self._remote.name} refused the branch {branch}: {outcome.reason}")
        call, head = self._repository.call, await self._remote.fetch(branch)
        if head and await call(self._change, head) == await call(self._change, commit):
            return head
        raise RefusedError(f"{self._remote.name} has another order on {branch}. Choose another id.")

    def _change(self, revision: str) -> Differences:
        commit = commit_at(self._repository.git, revision)
        return differences(commit.parents[0].tree if commit.parents else None, commit.tree)

    def _its_config(self, tip: str) -> OrdersConfig:
        """Where it keeps its orders, and its words for their statuses."""
        tree, label = commit_at(self._repository.git, tip).tree, self._target.label
        if self._settings.dir:
            return OrdersConfig(dir=self._settings.dir)
        try:
            table = tomllib.loads(tree["actors.toml"].read_raw().decode("utf-8-sig"))
            its = dict(table.get("orders", {}))
            wanted = {key: its[key] for key in ("dir", "statuses") if key in its}
            config = convert(wanted, OrdersConfig)
            config = replace(config, dir=project_path(config.dir))
        except (KeyError, TypeError, ValueError, RecursionError):
            raise UsageError(
                f"{self._where}: {label} has no readable actors.toml that says where its orders "
                "are. Set `dir` to their folder."
            ) from None
        branch = its.get("branch", config.branch)
        if its.get("source", "git") != "git":
            raise UsageError(f"{self._where}: It keeps no orders in git. Use its control API.")
        if not self._settings.branch and branch != self._target.name:
            raise UsageError(f"{self._where}: Its orders are on {branch!r}. Set `branch` to that.")
        return config


def _paths(entries: Iterable[Entry | None]) -> dict[str, str]:
    """By id."""
    return {it.id: it.path for it in entries if it and not isinstance(it, Skipped)}
