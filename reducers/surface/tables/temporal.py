"""The [temporal] table."""

import re

from actors.reducers.surface.sources import Spot, Table
from actors.reducers.surface.tables.forge import is_loopback

_ADDRESS = re.compile(r"([A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\]):([0-9]{1,5})")


def check_temporal(tables: Table, at: Spot) -> None:
    """`at` is the top of the file. It fills in `tls`."""
    temporal, here = tables["temporal"], at / "temporal"
    if "address" not in temporal:
        if tables["engine"].get("runner") == "temporal":
            (at / "engine" / "runner").refuse(
                'It needs a server. Add address = "localhost:7233" under [temporal].'
            )
        return
    parts = _ADDRESS.fullmatch(temporal["address"])
    if not parts or not 0 < int(parts[2]) < 65536:
        return (here / "address").refuse('Write it as a host and port, such as "localhost:7233".')
    if not temporal.get("namespace", "any").strip():
        (here / "namespace").refuse("It is empty. Name one, or remove the key.")
    if ("cert" in temporal) != ("key" in temporal):
        here.refuse("A client certificate needs both 'cert' and 'key'. Add the other.")
    is_local, files = is_loopback(parts[1].strip("[]")), sorted(temporal.keys() & {"ca", "cert"})
    if not temporal.setdefault("tls", bool(files) or not is_local):
        for key in files:
            (here / key).refuse("It is of use only with TLS. Remove tls = false.")
        if "secret" in temporal and not is_local:
            (here / "tls").refuse("Without TLS, anyone on the way could read the key. Remove it.")
    if "secret" in temporal and temporal["secret"] not in tables["secrets"]:
        (here / "secret").refuse(
            "It is not the name of a secret. Say where the key is under [secrets], and name that."
        )
