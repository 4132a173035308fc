"""Leases as the log tells them. It has every move, but no renewal, schedule or merger."""

from collections.abc import Iterable
from contextlib import suppress

from msgspec import json
from msgspec.structs import replace

from actors.reducers.orders import custody
from actors.reducers.orders.custody import AnyMove
from actors.reducers.orders.lease import Lease
from actors.reducers.records import Record

_decode = json.Decoder[AnyMove](AnyMove).decode


def replayed(lease: Lease, records: Iterable[Record]) -> Lease:
    """The lease after these moves. One that can't be read is passed over."""
    for record in records:
        with suppress(ValueError):
            move = _decode(record.data)
            lease = custody.evolve(replace(lease, revision=move.after), move)
    return lease


def replay_into(leases: dict[str, Lease], records: Iterable[Record]) -> None:
    """The same for the moves of any orders."""
    for record in records:
        order = record.stream.removeprefix("order/")
        leases[order] = replayed(leases.get(order) or Lease(order), [record])
