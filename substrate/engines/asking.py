"""Asking a live engine for its report, through named pipes in its folder.

The asker makes a pipe for the reply, and writes its name to the engine's `door`. Unlike sockets,
pipes work under a path of any length. The store's mode keeps other users out.
"""

import asyncio
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from actors.substrate.engines.pipes import make_pipe

_DOOR = "door"
_REPLY = re.compile(rb"reply-[0-9a-f]{16}")
_LONGEST_REPORT = 1 << 28


@contextmanager
def answering(folder: Path, report: Callable[[], bytes]) -> Iterator[None]:
    """`report` gives one line, and is called only when someone asks."""
    loop = asyncio.get_running_loop()
    unsent: dict[int, memoryview] = {}

    def on_knock() -> None:
        with suppress(BlockingIOError):
            for name in _REPLY.findall(os.read(door, 65536)):
                with suppress(OSError):  # its asker has given up
                    reply = os.open(folder / name.decode(), os.O_WRONLY | os.O_NONBLOCK)
                    unsent[reply] = memoryview(b"")
                    loop.add_writer(reply, send, reply)
                    unsent[reply] = memoryview(report() + b"\n")

    def send(reply: int) -> None:
        try:
            unsent[reply] = unsent[reply][os.write(reply, unsent[reply]) :]
        except BlockingIOError:
            return
        except OSError:
            return hang_up(reply)
        if not unsent[reply]:
            hang_up(reply)

    def hang_up(reply: int) -> None:
        del unsent[reply]
        loop.remove_writer(reply)
        os.close(reply)

    door = make_pipe(folder / _DOOR)
    loop.add_reader(door, on_knock)
    try:
        yield
    finally:
        for reply in list(unsent):
            hang_up(reply)
        loop.remove_reader(door)
        os.close(door)
        (folder / _DOOR).unlink(missing_ok=True)


async def ask(folder: Path) -> bytes | None:
    """None if nobody is at the door. On a suspended engine it waits until it is cancelled."""
    path = folder / f"reply-{os.urandom(8).hex()}"
    with ExitStack() as stack:
        try:
            door = os.open(folder / _DOOR, os.O_WRONLY | os.O_NONBLOCK)
            stack.callback(os.close, door)
            stack.callback(path.unlink, missing_ok=True)
            pipe = stack.enter_context(open(make_pipe(path), "rb", buffering=0))
            os.write(door, path.name.encode())
        except OSError:
            return None
        reader = asyncio.StreamReader(_LONGEST_REPORT)
        transport, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), pipe
        )
        stack.callback(transport.close)
        return await reader.readline()
