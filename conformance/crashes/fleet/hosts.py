"""Clones of one repository, which share their leases on PostgreSQL or through the remote alone."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from conformance.crashes.backlog import Planned, leave_backlog
from tests.peers.server import Clone
from tests.peers.server import Server as Origin
from tests.postgres.hosts import Cable
from tests.postgres.server import Server

TTL_S = 5
_LOCAL = f"""\
[engine]
jobs = 2
lease_ttl = {TTL_S}
breaker = 1000
[forge]
poll = 1
[coordination]
remote = "origin"
pushes_per_minute = 6000
publish_outputs = true
"""


@dataclass
class Hosts:
    origin: Origin
    user: Clone
    clones: list[Clone]
    orders: list[Planned]
    server: Server | None
    cables: dict[Clone, Cable]

    def submit(self, first: int, end: int) -> None:
        for order in self.orders[first:end]:
            self.user.order(order.id, kind=order.kind, depends_on=list(order.needs))
        self.user.push("Submit")

    def cut(self, clone: Clone) -> None:
        clone.cut()
        if self.server:
            self.cables[clone].cut()

    def mend(self, clone: Clone) -> None:
        clone.mend()
        if self.server:
            self.cables[clone].mend()

    def done(self) -> int:
        """How many orders the remote's branch has as done."""
        ask = ("grep", "-l", "^status: done", "main", "--", "work")
        return len(self.origin.git(*ask, check=False).split())


@contextmanager
def three_hosts(folder: Path, store: str, chance: random.Random, size: int) -> Iterator[Hosts]:
    with ExitStack() as stack:
        server = stack.enter_context(Server()) if store == "postgres" else None
        origin = Origin(folder.resolve())
        stack.callback(origin.stop)
        user = origin.clone("user")
        user.write(".gitignore", "actors.local.toml\n")
        orders = leave_backlog(user, chance, size)
        user.git("rm", "-qr", "work")  # they are submitted a few at a time
        user.git("commit", "-q", "--amend", "--no-edit")
        user.push()
        hosts = Hosts(origin, user, [origin.clone(name) for name in "abc"], orders, server, {})
        for clone in hosts.clones:
            settings = _LOCAL
            if server:
                hosts.cables[clone] = stack.enter_context(closing(Cable(server)))
                settings += f'[store]\nurl = "{hosts.cables[clone].url}"\n'
            clone.write("actors.local.toml", settings)
        yield hosts
