"""From the list that a run wrote, to the orders that it may mint."""

import re
from graphlib import CycleError, TopologicalSorter
from typing import Any

from msgspec import DecodeError, ValidationError, convert, json
from msgspec.structs import replace

from actors.reducers.errors import UsageError, suggestion
from actors.reducers.graph.format import Strict
from actors.reducers.orders.limits import excesses
from actors.reducers.orders.order import NewOrder, Order
from actors.reducers.orders.scheduling.board import Board
from actors.reducers.process import Mint
from actors.reducers.scopes.patterns import pattern_fault

_KEY = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")


class _Item(Strict, frozen=True):
    """`depends_on` has the keys of other items. The default key is the place, from 1."""

    title: str
    body: str = ""
    key: str | int | None = None
    kind: str | None = None
    draft: bool = False
    scope: tuple[str, ...] = ()
    depends_on: tuple[str | int, ...] = ()


def listed(state: dict[str, Any] | None, mint: Mint, stem: str) -> tuple[NewOrder, ...]:
    """The orders in the state's field, with the ids `<stem>-<key>`. Raises UsageError."""
    items: dict[str, _Item] = {}
    for place, item in enumerate(_items((state or {}).get(mint.field), mint), 1):
        key = str(place if item.key is None else item.key)
        if not _KEY.fullmatch(key):
            raise _wrong(mint, place, "needs a key of up to 40 small letters, digits, - and _")
        if items.setdefault(key, item) is not item:
            raise _wrong(mint, place, f"has the key {key!r}, as an earlier one does")
    orders = []
    for place, (key, item) in enumerate(items.items(), 1):
        kind = mint.kinds[0] if item.kind is None else item.kind
        if not item.title.strip():
            raise _wrong(mint, place, "has an empty title")
        if kind not in mint.kinds:
            allowed = ", ".join(mint.kinds)
            raise _wrong(mint, place, f"has the kind {kind[:60]!r}, but mint.kinds is {allowed}")
        for _, excess in excesses(f"{stem}-{key}", item.title, len(item.depends_on), 0, item.scope):
            raise _wrong(mint, place, f"is too large: {excess}")
        for fault in filter(None, map(pattern_fault, item.scope)):
            raise _wrong(mint, place, f"has a bad scope: {fault}")
        for link in map(str, item.depends_on):
            if link not in items:
                hint = suggestion(link, items)
                raise _wrong(mint, place, f"depends on {link[:60]!r}, which is no item's key", hint)
        links = tuple(dict.fromkeys(f"{stem}-{link}" for link in item.depends_on))
        draft = item.draft or not mint.ready
        orders.append(
            NewOrder(f"{stem}-{key}", item.title, item.body, draft, kind, item.scope, links)
        )
    try:
        TopologicalSorter({key: map(str, it.depends_on) for key, it in items.items()}).prepare()
    except CycleError as error:
        loop = " -> ".join(error.args[1][::-1])
        raise UsageError(f"The items of `{mint.field}` wait for each other: {loop}.") from None
    return tuple(orders)


def children(
    state: dict[str, Any] | None, mint: Mint, parent: Order, generation: int, board: Board
) -> tuple[NewOrder, ...]:
    """Each has its parent's labels and, for want of its own, its scope. Raises UsageError."""
    orders = listed(state, mint, f"{parent.id}-{generation}")
    if orders and (depth := _depth(parent, board) + 1) > mint.max_depth:
        raise UsageError(
            f"Its children would be {depth} levels deep, but mint.max_depth is {mint.max_depth}."
        )
    scope = parent.scope.patterns if parent.scope else ()
    orders = tuple(
        replace(order, parent=parent.id, labels=parent.labels, scope=order.scope or scope)
        for order in orders
    )
    for order in orders:
        if board.taken(order.id):
            raise UsageError(f"There is already an order {order.id}.")
    return orders


def landed(orders: tuple[NewOrder, ...], board: Board) -> bool:
    """They share one commit, so any one of them shows that it was made."""
    return any(board.has(order.id) for order in orders)


def _items(value: Any, mint: Mint) -> list[_Item]:
    if isinstance(value, str):  # as `stdout` captures it
        try:
            value = json.decode(value) if value.strip() else None
        except (DecodeError, RecursionError) as error:
            raise UsageError(f"`{mint.field}` holds text that is not JSON: {error}.") from None
    if isinstance(value, list) and len(value) > mint.max_orders:
        raise UsageError(
            f"`{mint.field}` lists {len(value)} orders, but mint.max_orders is {mint.max_orders}."
        )
    try:
        return convert(value, list[_Item] | None) or []
    except ValidationError as error:
        example = '[{"title": "Add the table"}]'
        raise UsageError(f"`{mint.field}` is not a list such as {example}: {error}.") from None


def _wrong(mint: Mint, place: int, fault: str, hint: str = "") -> UsageError:
    return UsageError(f"Item {place} of `{mint.field}` {fault}.{hint}")


def _depth(order: Order, board: Board) -> int:
    """How many mintings made it. The levels that people wrote don't count."""
    depth = 0
    while order.parent and _is_minted(order.id, order.parent.target):
        depth += 1
        if not (parent := board.order(order.parent.target)):
            break
        order = parent
    return depth


def _is_minted(id: str, parent: str) -> bool:
    """People number children too, but as `AUTH-1` and not as `AUTH-1-api`."""
    return bool(re.fullmatch(f"{re.escape(parent)}-[1-9][0-9]*-{_KEY.pattern}", id))
