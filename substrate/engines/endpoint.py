"""Where a project's API listens, and its token. Both are kept, privately, in the store's `http/`.

One process serves at a time: the one that has locked `serving`. It locks `listening` once the
files are written. Engines share a lock on `wanted`, which tells a lone dashboard to make way.
All that take turns to serve share a lock on `token`, and the token lasts no longer than that lock.
"""

import fcntl
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

_LOOPBACK = "127.0.0.1"
_TOKEN_BYTES = 32


class Listener(NamedTuple):
    socket: socket.socket
    token: str
    refusal: str  # why it is not on the port that was asked for


class Endpoint:
    def __init__(self, store: Path) -> None:
        self._folder = store.absolute() / "http"

    def address(self) -> str:
        return self._read("address")

    def token(self) -> str:
        return self._read("token")

    def link(self) -> str:
        """A browser sends the fragment to no server."""
        return f"{self.address()}/#token={self.token()}"

    def is_served(self) -> bool:
        return self._is_locked("listening", fcntl.LOCK_SH)

    def is_wanted(self) -> bool:
        return self._is_locked("wanted", fcntl.LOCK_EX)

    @contextmanager
    def taking_turns(self) -> Iterator[None]:
        """While none of us was here, anyone could take the port, and be sent the old token."""
        with self._lock("token", fcntl.LOCK_EX | fcntl.LOCK_NB) as is_first:
            if is_first:
                self._write("token", "")
        with self._lock("token", fcntl.LOCK_SH):
            yield

    @contextmanager
    def wanted(self) -> Iterator[None]:
        with self._lock("wanted", fcntl.LOCK_SH):
            yield

    @contextmanager
    def claim(self, port: int) -> Iterator[Listener | None]:
        """None if another process serves. Port 0 means the last one used, or any that is free."""
        with ExitStack() as stack:
            if not stack.enter_context(self._lock("serving", fcntl.LOCK_EX | fcntl.LOCK_NB)):
                yield None
                return
            last = self.address().rpartition(":")[2]
            chosen, token, refusal = (
                port or (int(last) if last.isdecimal() else 0),
                self.token(),
                "",
            )
            try:
                listening = socket.create_server((_LOOPBACK, chosen))
            except (OSError, OverflowError) as error:
                listening = socket.create_server((_LOOPBACK, 0))
                cause = os.strerror(error.errno or 0) if isinstance(error, OSError) else error
                refusal = f"Cannot listen on port {port}: {cause}." if port else ""
                if str(chosen) == last:
                    token = ""  # an open page may have sent it to whatever has that port now
            stack.enter_context(listening)
            # Connections inherit this. Without it, each reply waits 40 ms after its headers.
            listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if len(token) < 2 * _TOKEN_BYTES:
                token = os.urandom(_TOKEN_BYTES).hex()
            # In this order, so that no client sends the new token to the old address.
            self._write("address", f"http://{_LOOPBACK}:{listening.getsockname()[1]}")
            self._write("token", token)
            stack.enter_context(self._lock("listening", fcntl.LOCK_EX))
            yield Listener(listening, token, refusal)

    def open_browser(self) -> None:
        """By way of a private file, since anyone can read a command line."""
        page = f'<!doctype html><meta http-equiv="refresh" content="0;url={self.link()}">'
        self._write("open.html", f'{page}<title>actors</title><a href="{self.link()}">Go on</a>')
        # In a process of its own, since the module waits for some browsers to exit.
        command = [sys.executable, "-I", "-m", "webbrowser", (self._folder / "open.html").as_uri()]
        null = subprocess.DEVNULL
        subprocess.Popen(command, stdin=null, stdout=null, stderr=null, start_new_session=True)

    def _is_locked(self, name: str, probe: int) -> bool:
        with self._lock(name, probe | fcntl.LOCK_NB) as got:
            return not got

    @contextmanager
    def _lock(self, name: str, how: int) -> Iterator[bool]:
        self._folder.mkdir(0o700, exist_ok=True)
        fd = os.open(self._folder / f"{name}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            got = False
            with suppress(BlockingIOError):
                fcntl.flock(fd, how)
                got = True
            yield got
        finally:
            os.close(fd)

    def _read(self, name: str) -> str:
        try:
            return (self._folder / name).read_text("ascii", "ignore").strip()
        except FileNotFoundError:
            return ""

    def _write(self, name: str, text: str) -> None:
        draft = self._folder / f"{name}.new"
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            file.write(text + "\n")
        draft.replace(self._folder / name)
