"""What attempts print: one file each, `logs/<run>/<step>@<attempt>.log`, of a bounded size."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from actors.reducers.masking import MaskedStream, Masks
from actors.reducers.names import safe_name
from actors.substrate.disk.anchor import make_below

_PAGE_BYTES = 2**20
_MOST_END_BYTES = 2**20
_TAIL_BYTES = 4096  # for each TAIL_LINES
TAIL_LINES = 20


class FileOutputs:
    def __init__(self, store: Path, masks: Callable[[], Masks] = Masks) -> None:
        self.masks = masks
        self.store = store.absolute()
        self._logs = self.store / "logs"

    def folder(self, run: str) -> Path:
        """It holds the run's output and nothing else, so it can be pruned."""
        return self._logs / safe_name(run)

    def path(self, run: str, step: str, attempt: int) -> Path:
        return self.folder(run) / _file_name(step, attempt)

    async def read(self, run: str, step: str, attempt: int, offset: int = 0) -> bytes:
        path = f"{self._logs}/{safe_name(run)}/{_file_name(step, attempt)}"  # a Path is slower
        if not os.access(path, os.F_OK):
            return b""  # most quick steps print nothing, and a thread would cost more than they do
        return await asyncio.to_thread(read_part, Path(path), offset, _PAGE_BYTES)

    async def tail(self, run: str, step: str, attempt: int) -> str:
        return await asyncio.to_thread(self.read_tail, run, step, attempt)

    def read_tail(self, run: str, step: str, attempt: int, count: int = TAIL_LINES) -> str:
        """As `tail`, but it blocks."""
        size = _TAIL_BYTES * count // TAIL_LINES
        data = read_part(self.path(run, step, attempt), -size, size)
        if len(data) == size:
            data = data.lstrip(bytes(range(0x80, 0xC0)))  # the rest of a character that was cut
        lines = data.decode(errors="replace").rstrip("\n").split("\n")
        return "\n".join(lines[-count:])


class OutputWriter:
    """Writes the head of the output as it comes, and holds its end back until `close`.

    Secrets are masked before anything is cut or stored.
    Its methods block. They never raise for the disk: a step doesn't fail because its log did.
    """

    def __init__(self, outputs: FileOutputs, key: tuple[str, str, int], limit_bytes: int) -> None:
        self._outputs = outputs
        self._key = key
        self._end_bytes = min(limit_bytes // 4, _MOST_END_BYTES)
        self._room = limit_bytes - self._end_bytes  # what is left for the head
        self._fd: int | None = None
        self._end = bytearray()
        self._cut_bytes = 0
        self._main = MaskedStream()
        self._aside = MaskedStream()

    @property
    def mid_secret(self) -> bool:
        """If it were closed now, the next writer might not know the rest of a secret for one."""
        return self._main.holding or self._aside.holding

    def write(self, data: bytes) -> None:
        self._write_masked(self._main, data)

    def write_aside(self, data: bytes) -> None:
        """For a second pipe, whose output may come between two halves of the first one's secret."""
        self._write_masked(self._aside, data)

    def _write_masked(self, stream: MaskedStream, data: bytes) -> None:
        masks = self._outputs.masks()
        self._store(stream.feed(data, masks) if masks else data)

    def _store(self, data: bytes) -> None:
        written = 0
        if data and self._room > 0:
            with suppress(OSError):
                fd = self._open()
                written = os.write(fd, data[: self._room])
            # After a short or failed write, nothing more may follow straight on.
            self._room = self._room - written if written == len(data) else 0
        self._end += data[written:]
        if (excess := len(self._end) - self._end_bytes) > 0:
            del self._end[:excess]
            self._cut_bytes += excess

    def close(self) -> None:
        self._store(self._main.end() + self._aside.end())
        if self._cut_bytes:
            self._end[:0] = f"\n[actors: {self._cut_bytes:,} bytes of output cut here]\n".encode()
        if self._end:
            with suppress(OSError):
                os.write(self._open(), self._end)
        if self._fd is not None:
            os.close(self._fd)

    def _open(self) -> int:
        if self._fd is None:
            path = self._outputs.path(*self._key)
            make_below(self._outputs.store, path.parent)
            self._fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
            # An interrupted attempt's output counts towards the limit.
            size = os.fstat(self._fd).st_size
            if size > self._room:
                self._end[:0] = os.pread(self._fd, size - self._room, self._room)
                os.ftruncate(self._fd, self._room)
            self._room = max(self._room - size, 0)
        return self._fd


def _file_name(step: str, attempt: int) -> str:
    name = safe_name(step)
    if name != name.lower():  # a file system may not tell steps `a` and `A` apart
        name += f"+{sha256(name.encode()).hexdigest()[:8]}"
    return f"{name}@{attempt}.log"


def read_part(path: Path, offset: int, size: int = -1) -> bytes:
    """A negative offset counts from the end."""
    try:
        with path.open("rb") as file:
            file.seek(offset if offset >= 0 else max(file.seek(0, os.SEEK_END) + offset, 0))
            return file.read(size)
    except FileNotFoundError:
        return b""
