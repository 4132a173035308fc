"""Pauses and overdue orders. They are kept beside the leases, so every engine obeys them."""

from collections.abc import Callable

from msgspec import json
from msgspec.structs import replace

from actors.ports.coordination import Coordination
from actors.reducers.orders.scheduling.policy import Controls

_KEY = "dispatch/controls"


async def read_controls(store: Coordination) -> Controls:
    return _decode(await store.get(_KEY))


async def change_controls(store: Coordination, change: Callable[[Controls], Controls]) -> Controls:
    while True:
        stored = await store.get(_KEY)
        old = _decode(stored)
        if (new := change(old)) == old:
            return old
        new = replace(new, revision=old.revision + 1)
        if await store.swap(_KEY, stored, json.encode(new, order="deterministic")):
            return new


def _decode(value: bytes | None) -> Controls:
    try:
        return Controls() if value is None else json.decode(value, type=Controls)
    except ValueError:
        return Controls(paused=True)  # it may have held a pause, and `actors unpause` mends it
