"""The ports that only a process which runs steps needs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from actors.ports.executor import Executor
from actors.ports.presence import Presence
from actors.reducers.config import Config
from actors.substrate.disk.anchor import Anchor
from actors.substrate.engines.presence import open_presence
from actors.substrate.secrets import Secrets
from actors.substrate.system import share_one_heap as share_one_heap

if TYPE_CHECKING:
    from actors.substrate.git.repository import Repository


@asynccontextmanager
async def join(
    store: Path,
    root: Path,
    config: Config,
    repository: "Repository | None",
    secrets: Secrets,
    kind: str,
) -> AsyncIterator[tuple[Presence, Executor]]:
    from actors.substrate.evidence.stack import surrounding
    from actors.substrate.steps.executor import open_executor

    with open_presence(store, kind) as presence:
        if repository:
            repository.hold_fds = (presence.fd,)
        try:
            async with (
                Anchor(store).watching(),
                open_executor(store, presence, config.engine, root, secrets) as steps,
                surrounding(steps, store, root, presence.folder, secrets) as executor,
            ):
                yield presence, executor
        finally:
            if repository:
                repository.hold_fds = ()
