"""uvicorn, as a guest in another's event loop."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from ssl import SSLContext

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from actors.cli.http.app import application, dashboard_files
from actors.cli.http.feed import Feed
from actors.cli.http.guard import Guard
from actors.engine import Engine
from actors.operations.live.survey import Survey
from actors.orders.corpus import Corpus
from actors.project import Project
from actors.reducers.errors import UsageError

# Each takes one of the files that the engine may have open, and its steps need those.
MOST_CONNECTIONS = 128
_ACCEPTED_AT_ONCE = 64


async def serve(
    project: Project, corpus: Corpus, engine: Engine | None, sock: socket.socket, token: str
) -> None:
    """Until it is cancelled."""

    def origins() -> tuple[str, ...]:
        try:
            return project.definitions.config().http.origins
        except UsageError:
            return ()

    with closing(Survey(project, corpus)) as survey:
        files = dashboard_files()
        supplied = {"project": project, "survey": survey, "engine": engine, "feed": Feed(project)}
        routed = application(supplied, files, has_team=project.gate is not None)
        app = Guard(routed, sock.getsockname()[1], token, origins, files)
        if project.release_memory:
            await project.release_memory()  # what importing the server has left behind
        await serve_on(sock, app)


async def serve_on(sock: socket.socket, app: ASGIApp, tls: SSLContext | None = None) -> None:
    # It would report each malformed request, and each one that stopping cuts short.
    logging.getLogger("uvicorn.error").disabled = True
    config = uvicorn.Config(
        app, http=_Capped, ws="none", lifespan="off", interface="asgi3", log_config=None,
        access_log=False, proxy_headers=False, timeout_keep_alive=60, backlog=_ACCEPTED_AT_ONCE,
    )  # fmt: skip
    config.load()
    config.ssl = tls
    await _Guest(config).serve([sock])


class _Capped(H11Protocol):
    """At the cap, an idle connection makes way. If there is none, it is the new one."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        others = [it for it in self.connections if not it.transport.is_closing()]
        super().connection_made(transport)
        if len(others) >= MOST_CONNECTIONS:
            idle = (it for it in others if isinstance(it, _Capped) and it.is_idle)
            next(idle, self).transport.abort()

    @property
    def is_idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete


class _Guest(uvicorn.Server):
    """It leaves signals alone, never ticks, and waits for no client when it stops."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        try:
            await asyncio.Event().wait()
        finally:
            for server in self.servers:
                server.close()
            for connection in list(self.server_state.connections):
                connection.transport.abort()
            if tasks := set(self.server_state.tasks):
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
