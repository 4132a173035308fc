"""Embedded orders, whichever database holds them. Their project has no worktrees or reviews."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from hashlib import sha256
from typing import NoReturn

from msgspec import json
from msgspec.structs import asdict, replace

from actors.ports.corpus import Moved, Written
from actors.reducers.errors import Problem, UsageError
from actors.reducers.names import OPS, is_operation, safe_name
from actors.reducers.orders.lease import Change, Tips
from actors.reducers.orders.order import Entry, Link, NewOrder, Order, Scope, Standing
from actors.reducers.process import Process
from actors.substrate.system import SystemClock

Lookup = Callable[[str], Order | None]  # the order that is at a path now
Edit = Callable[[Lookup], Mapping[str, Order]]  # gives the orders to write, by path

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class StoredOrders(ABC):
    """What the tables of versions share. Revisions count the writes: `r0`, `r1`..."""

    @abstractmethod
    async def _tip(self) -> int: ...

    @abstractmethod
    async def _write(self, paths: Sequence[str], edit: Edit, on: str) -> Written | Moved:
        """Make one revision, if `on` is the tip. `edit` looks up only these paths."""

    async def tip(self) -> str:
        return f"r{await self._tip()}"

    async def uncommitted(
        self, paths: Collection[str] | None = None, *, but: Collection[str] = ()
    ) -> dict[str, Entry | None]:
        return {}

    async def includes(self, revision: str, earlier: str) -> bool:
        tip = await self._tip()
        new, old = revision_number(revision, tip), revision_number(earlier, tip)
        return new is not None and old is not None and old <= new

    async def create(self, orders: Sequence[NewOrder], *, on: str) -> Written | Moved:
        return await self._write([path_of(it.id) for it in orders], partial(_added, orders), on)

    async def promote(self, orders: Sequence[Order], *, on: str) -> Written | Moved:
        return await self._write([it.path for it in orders], partial(_marked, orders, "ready"), on)

    async def close(self, orders: Sequence[Order], *, on: str) -> Written | Moved:
        return await self._write([it.path for it in orders], partial(_marked, orders, "done"), on)

    async def recover(self) -> None:  # noqa: B027
        """The database undoes an unfinished write by itself."""

    async def withdraw(self, ids: Collection[str]) -> None:  # noqa: B027
        """Nothing here is ever only proposed."""


def path_of(id: str) -> str:
    """What stands for a file's path, wherever an order is named by one."""
    return f"embedded/{safe_name(id)}"


def order_of(new: NewOrder) -> Order:
    if not new.id or new.id != new.id.strip() or _CONTROL.search(new.id) or not new.title.strip():
        raise UsageError("An order needs a title, and a plain id with no space at either end.")
    if is_operation(new.id):
        raise UsageError(f"Ids that begin {OPS} are for triggers. Choose another id.")
    try:
        json.encode(new)
    except UnicodeEncodeError:
        raise UsageError("The order's text is not valid UTF-8. Convert it first.") from None
    definition = (new.title, new.kind, new.body, new.depends_on, new.parent, new.scope)
    standing: Standing = "draft" if new.draft else "ready"
    return Order(
        id=new.id,
        path=path_of(new.id),
        title=new.title.strip(),
        digest=sha256(json.encode(definition)).hexdigest(),
        standing=standing,
        status=standing,
        kind=new.kind or "implementation",
        body=new.body,
        depends_on=tuple(map(Link, new.depends_on)),
        parent=Link(new.parent) if new.parent else None,
        labels=new.labels,
        scope=Scope(new.scope) if new.scope else None,
        filled=tuple(key for key, value in asdict(new).items() if value),
    )


def _added(orders: Sequence[NewOrder], current: Lookup) -> dict[str, Order]:
    now_ms = SystemClock().now_ms()  # older orders start first
    changed: dict[str, Order] = {}
    for order in map(order_of, orders):
        if order.path in changed or current(order.path):
            raise UsageError(f"{order.id} already exists. Choose another id.")
        changed[order.path] = replace(order, created_ms=now_ms)
    return changed


def _marked(orders: Sequence[Order], to: Standing, current: Lookup) -> dict[str, Order]:
    changed = {}
    for order in orders:
        if (found := current(order.path)) is None:
            raise UsageError(f"{order.id} can't be marked {to}, as there is no such order.")
        if found.standing != to:
            changed[order.path] = replace(found, standing=to, status=to)
    return changed


def revision_number(revision: str, tip: int) -> int | None:
    match = re.fullmatch("r([0-9]{1,18})", revision)
    return int(match[1]) if match and int(match[1]) <= tip else None


def worktree_problems(processes: Iterable[Process]) -> list[Problem]:
    problems = []
    for process in processes:
        if process.workspace in (None, "worktree"):
            why = "It works in" if process.workspace else "Without `workspace`, its orders work in"
            message = (
                f"{why} a git worktree, and a project with embedded orders has none. Set "
                'workspace = "checkout" (the project\'s folder) or "none" (a scratch folder).'
            )
            problems.append(Problem("workspace", f"actors.toml: process.{process.name}", message))
    return problems


class NoReviews:
    """Only a worktree yields a change, so nothing calls this unless the source was switched."""

    async def offer(self, change: Change, replacing: str = "") -> NoReturn:
        _refuse(change)

    async def propose(self, change: Change, title: str, body: str) -> NoReturn:
        _refuse(change)

    async def look(self, change: Change) -> NoReturn:
        _refuse(change)

    async def merged(self, change: Change) -> NoReturn:
        _refuse(change)

    async def merge(self, change: Change, message: str, at: Tips | None = None) -> NoReturn:
        _refuse(change)

    async def recall(self, change: Change) -> NoReturn:
        _refuse(change)

    async def retire(self, change: Change) -> NoReturn:
        _refuse(change)


def _refuse(change: Change) -> NoReturn:
    raise UsageError(f'{change.branch} is a git branch. Its review needs orders.source = "git".')
