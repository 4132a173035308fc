"""Files in the store that only save time. One that is missing, stale or damaged reads as empty."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Generic, TypeVar
from zlib import crc32

from msgspec import msgpack

from actors.substrate.disk.stamps import stamp

Key = TypeVar("Key")
Kept = TypeVar("Kept")

# The code that decides what an order's file means.
_READERS = (
    *("substrate/markdown/*.py", "substrate/git/corpus/orders.py"),
    *("substrate/git/corpus/listings.py", "substrate/git/corpus/uncommitted.py"),
    *("reducers/scopes/*.py", "reducers/orders/order.py", "reducers/names.py"),
)
WORTH_WRITING = 50  # new values; fewer are worked out again sooner than the rest are written


class Memo(Generic[Key, Kept]):
    """`given` is whatever the values were worked out from, beside what each records itself."""

    def __init__(self, file: Path, type: type[dict[Key, Kept]], given: object = None) -> None:
        self._file = file
        self._type = type
        self._version = sha256(repr((_code(), given)).encode()).digest()

    def read(self) -> dict[Key, Kept]:
        with suppress(OSError, ValueError):
            data = memoryview(self._file.read_bytes())
            heading, content = data[:36], data[36:]
            if heading == self._heading(content):
                return msgpack.decode(content, type=self._type)
        return {}

    def write(self, values: Mapping[Key, Kept], new: int) -> None:
        if new < WORTH_WRITING:
            return
        import tempfile

        with suppress(OSError, UnicodeEncodeError):
            content = msgpack.encode(values)
            fd, partial = tempfile.mkstemp(dir=self._file.parent, prefix=self._file.name)
            try:
                with open(fd, "wb") as stream:
                    stream.writelines((self._heading(content), content))
                os.replace(partial, self._file)
            except BaseException:
                os.unlink(partial)
                raise

    def _heading(self, content: bytes | memoryview) -> bytes:
        return self._version + crc32(content).to_bytes(4)


@cache
def _code() -> list[object]:
    """It changes with any upgrade or edit, so there is no version number to forget."""
    root = Path(__file__).parents[2]
    files = (file for pattern in _READERS for file in sorted(root.glob(pattern)))
    return [stamp(str(file)) for file in files]
