"""The breaker: one fault, such as a broken test command, must not fail the whole backlog."""

from msgspec.structs import replace

from actors.reducers.names import is_operation
from actors.reducers.orders.custody import Move, OrderClosing, OrderDelivering, OrderParked
from actors.reducers.orders.scheduling.policy import Controls


def counted(controls: Controls, move: Move, limit: int, now_ms: int) -> Controls:
    """Once it has tripped, only `reset` changes anything."""
    if controls.tripped_ms or not limit or is_operation(move.order):
        return controls
    if isinstance(move, OrderParked) and move.failed and move.order not in controls.failed:
        controls = replace(controls, failed=(*controls.failed, move.order))
        if len(controls.failed) >= limit:
            return replace(controls, paused=True, tripped_ms=now_ms)
    # A merge is no news: that run succeeded some time ago.
    elif isinstance(move, OrderDelivering) or (isinstance(move, OrderClosing) and not move.merged):
        return replace(controls, failed=())
    return controls


def reset(controls: Controls) -> Controls:
    return replace(controls, paused=False, failed=(), tripped_ms=0)
