"""The other projects that `submit --to` delivers to."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from msgspec.structs import replace

from actors.ports.destinations import Destination
from actors.project import Project
from actors.reducers import config as settings
from actors.reducers.errors import UsageError, suggestion
from actors.root.git import git_ports
from actors.substrate.disk.locating import home_of, locate
from actors.substrate.git.corpus.destinations import OtherRepository, Package
from actors.substrate.github.forge import Forge
from actors.substrate.secrets import Secrets


@asynccontextmanager
async def open_destination(project: Project, name: str) -> AsyncIterator[Destination]:
    config = project.definitions.config()
    if not (other := config.projects.get(name)):
        hint = suggestion(name, config.projects) or f" Add [projects.{name}] to actors.toml."
        raise UsageError(f"There is no project {name!r}.{hint}")
    root, repository = locate(Path(project.root))
    if not repository:
        raise UsageError(f"--to delivers through git, and {root} is not in a repository.")
    async with AsyncExitStack() as stack:
        stack.callback(repository.close)
        if other.remote:
            its = settings.Config(
                orders=settings.OrdersConfig(branch=other.branch or "main"),
                forge=settings.Forge(other.remote, other.api, other.repository),
            )
            forge = Forge(repository, its, project.clock)
            stack.push_async_callback(forge.aclose)
            yield OtherRepository(forge, name, other)
        else:
            orders = settings.OrdersConfig(other.dir or "", config.orders.branch)
            home = home_of(root, Path(project.store), repository, config)
            its = replace(config, orders=orders)
            backlog = git_ports(repository, home, its, Secrets(root), stack)[1]
            yield Package(backlog.source, backlog.fetch)
