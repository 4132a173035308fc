"""Serving the API: beside an engine, or by itself for `actors dashboard`."""

import asyncio
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING

import anyio

from actors import root
from actors.cli.printing import complain, print_json, say
from actors.project import Project
from actors.reducers.errors import ActorsError, RefusedError
from actors.reducers.telemetry.totals import TOTALS
from actors.runtime.diagnostics import warn

if TYPE_CHECKING:
    from actors.engine import Engine
    from actors.orders.corpus import Corpus

_TURN_S = 0.5  # between looks at whose turn it is to serve


@asynccontextmanager
async def beside(
    engine: "Engine", corpus: "Corpus", port: int | None, announce: bool
) -> AsyncIterator[None]:
    """Serve as soon as no other process does. Nothing that goes wrong here stops the engine."""
    project, endpoint = engine.project, root.endpoint(engine.project)
    engine.views.append(TOTALS)  # or the first scrape would have the whole log to fold
    chosen = _port(project) if port is None else port

    async def serve() -> None:
        with endpoint.taking_turns(), endpoint.wanted():
            while True:
                with endpoint.claim(chosen) as listener:
                    if listener:
                        if listener.refusal:
                            complain(f"{listener.refusal} The API is at {endpoint.address()}.")
                        if announce:
                            _announce(endpoint.address())
                        await _serve(project, corpus, engine, listener.socket, listener.token)
                await anyio.sleep(_TURN_S)

    async with in_background(serve):
        await asyncio.sleep(0)  # so that it listens before `up` says that it is ready
        yield


def control(project: Project, announce: bool) -> AbstractAsyncContextManager[None]:
    if not (settings := project.definitions.config().control).listen:
        return nullcontext()
    from actors.cli.control.server import serving

    return serving(project, settings, announce)


async def dashboard(no_open: bool, as_json: bool) -> int:
    async with root.open_project(".") as project:
        if project.inside_step:
            raise RefusedError("A step can't open its own project's dashboard.")
        endpoint = root.endpoint(project)

        def present() -> None:
            if as_json:
                print_json({"address": endpoint.address(), "token": endpoint.token()})
            elif no_open:
                say(endpoint.link())
            else:
                endpoint.open_browser()
                say(f"Opening {endpoint.address()}. `actors dashboard --no-open` prints a link.")
            sys.stdout.flush()

        if endpoint.is_served():
            present()
            return 0
        async with _standing_in(project) as serving:
            while not (endpoint.is_served() or serving.done()):
                await anyio.sleep(0.02)
            if not serving.done():
                present()
                complain("No engine was serving it, so this command does until Ctrl-C.")
            await asyncio.wait([serving])
            return 1  # it has said why


@asynccontextmanager
async def _standing_in(project: Project) -> AsyncIterator[asyncio.Task[None]]:
    """Serve whenever no engine wants to, so that an open page outlasts engines."""
    from actors.operations.live.survey import keep_current
    from actors.orders.corpus import Corpus

    endpoint, corpus, port = root.endpoint(project), Corpus(project), _port(project)
    await corpus.load()

    async def serve() -> None:
        while True:
            with nullcontext() if endpoint.is_wanted() else endpoint.claim(port) as listener:
                if listener:
                    if listener.refusal:
                        complain(listener.refusal)
                    server = partial(_serve, project, corpus, None, listener.socket, listener.token)
                    reader = partial(keep_current, project, corpus)
                    async with in_background(server), in_background(reader):
                        while not endpoint.is_wanted():
                            await anyio.sleep(_TURN_S)
            await anyio.sleep(_TURN_S)

    with endpoint.taking_turns():
        async with in_background(serve) as task:
            yield task


def _announce(address: str) -> None:
    with suppress(OSError):
        say(f"The API is at {address}. `actors dashboard` opens the dashboard.")


def _port(project: Project) -> int:
    return project.definitions.config().http.port


async def _serve(
    project: Project, corpus: "Corpus", engine: "Engine | None", sock: socket.socket, token: str
) -> None:
    """The server is slow to import and large, so it waits for the first caller."""
    loop, called = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sock, called.set)
    try:
        await called.wait()
    finally:
        loop.remove_reader(sock)

    from actors.cli.http.server import serve

    await serve(project, corpus, engine, sock, token)


@asynccontextmanager
async def in_background(
    work: Callable[[], Awaitable[None]], what: str = "API"
) -> AsyncIterator[asyncio.Task[None]]:
    async def guarded() -> None:
        try:
            await work()
        except (ActorsError, OSError) as error:
            complain(f"warning: The {what} is off: {error}")
        except Exception as error:
            warn(f"the {what} is off", error)

    task = asyncio.create_task(guarded())
    try:
        yield task
    finally:
        task.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.wait([task])
