"""Serving the control API beside an engine."""

import asyncio
import errno
import os
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio

from actors.cli.control.app import ControlApi
from actors.cli.hosts.serving import in_background
from actors.cli.http.server import MOST_CONNECTIONS, serve_on
from actors.cli.printing import complain, say
from actors.project import Project
from actors.reducers.control.settings import Control, address_of
from actors.reducers.errors import UsageError
from actors.root.control import secret_reader

_TURN_S = 1
_MOST_SOCKETS = MOST_CONNECTIONS + 32


class _Listener(socket.socket):
    """The server counts a connection only after its TLS handshake, which a caller can put off."""

    _accepted: tuple[socket.socket, ...] = ()

    def accept(self) -> tuple[socket.socket, Any]:
        new, address = super().accept()
        sockets = (*(it for it in self._accepted if it.fileno() >= 0), new)
        for oldest in sockets[:-_MOST_SOCKETS]:
            with suppress(OSError):
                oldest.shutdown(socket.SHUT_RDWR)
        self._accepted = sockets[-_MOST_SOCKETS:]
        return new, address


@asynccontextmanager
async def serving(project: Project, control: Control, announce: bool) -> AsyncIterator[None]:
    """A mistake in the settings raises. A port in use may be another engine's, so that waits."""
    app, tls = ControlApi(project, secret_reader(project)), _tls(project, control)
    if not (first := _listen(control)):
        complain(f"warning: {control.listen} is in use. The control API starts once it is free.")

    async def serve() -> None:
        sock = first
        while not (sock := sock or _listen(control)):
            await anyio.sleep(_TURN_S)
        with sock:
            if announce:
                host = (control.listen or "").rpartition(":")[0]
                address = f"{'https' if tls else 'http'}://{host}:{sock.getsockname()[1]}"
                with suppress(OSError):
                    say(f"The control API is at {address}.")
            await serve_on(sock, app, tls)

    async with in_background(serve, "control API"):
        await asyncio.sleep(0)  # so that it is announced before `up` says that it is ready
        yield


def _listen(control: Control) -> socket.socket | None:
    host, port, _ = address_of(control.listen or "")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        sock = socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            return None
        raise UsageError(
            f"actors.toml: control.listen: Cannot listen on {control.listen}: "
            f"{os.strerror(error.errno or 0)}. Use this machine's address and a port over 1023."
        ) from None
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return _Listener(fileno=sock.detach())


def _tls(project: Project, control: Control) -> ssl.SSLContext | None:
    if not control.cert:
        return None
    cert, key = (
        os.path.join(project.root, os.path.expanduser(it or ""))
        for it in (control.cert, control.key)
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert, key, password="")  # or it would ask the terminal for one
    except OSError as error:
        raise UsageError(
            f"actors.toml: control.cert: Cannot use {cert} with {key}: {error.strerror}. "
            "Name a PEM certificate and its key, with no passphrase."
        ) from None
    return context
