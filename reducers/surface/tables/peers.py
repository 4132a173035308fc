"""The [coordination] table."""

from actors.reducers.surface.sources import Spot, Table
from actors.reducers.surface.tables.forge import REMOTE
from actors.reducers.surface.tables.settings import check_counts

# Five heartbeats, each of which is one push.
_LEASE_TTL = "5m"


def check_peers(tables: Table, at: Spot) -> None:
    """It also gives `engine.lease_ttl` the default that suits a remote."""
    peers = tables["coordination"]
    check_counts(peers, ("pushes_per_minute",), at)
    if (remote := peers.get("remote")) is None:
        return
    if "url" not in tables["store"]:  # else the leases are in that database
        tables["engine"].setdefault("lease_ttl", _LEASE_TTL)
    where, forge = at / "remote", tables["forge"].get("github", remote)
    if not REMOTE.fullmatch(remote):
        where.refuse('It is not the name of a git remote. Use one, such as "origin".')
    elif forge != remote:
        where.refuse("Leases are kept where the orders are. Give it the same name as forge.github.")
    if tables["orders"].get("source") == "embedded":
        where.refuse(
            'Peers need a repository, but orders.source is "embedded". Remove one of them.'
        )
