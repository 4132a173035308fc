"""A scratch folder as values, so that it can be made again elsewhere. Everything here blocks."""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

from actors.reducers.errors import ActorsError
from actors.reducers.masking import Masks

MOST_BYTES = 64 * 2**20
_ENTRY_BYTES = 256  # what a name counts for, which bounds their number


class Entry(Struct, frozen=True, array_like=True):
    """A file, a folder, or a link whose `data` is its target."""

    mode: int
    data: bytes = b""
    modified_ns: int = 0


class Change(Struct, frozen=True, array_like=True):
    was: bytes  # the digest of the entry that the step began with
    now: Entry | None


class _Allowance:
    def __init__(self, most_bytes: int = MOST_BYTES) -> None:
        self._left = self._most = most_bytes

    def spend(self, size: int) -> None:
        self._left -= size + _ENTRY_BYTES
        if self._left < 0:
            raise ActorsError(
                f"its folder holds over {self._most >> 20} MiB, too much to carry "
                "between machines. Keep large files outside it."
            )


def read_folder(folder: str, most_bytes: int = MOST_BYTES) -> dict[bytes, Entry]:
    top, entries, allowance = os.fsencode(folder), {}, _Allowance(most_bytes)
    for parent, folders, files in os.walk(top, onerror=_raise_unless_gone):
        for path in (os.path.join(parent, name) for name in (*folders, *files)):
            if entry := _read(path, allowance):
                entries[os.path.relpath(path, top)] = entry
    return entries


def changes(before: dict[bytes, Entry], after: dict[bytes, Entry]) -> dict[bytes, Change]:
    return {
        name: Change(_digest(before.get(name)), after.get(name))
        for name in before.keys() | after.keys()
        if before.get(name) != after.get(name)
    }


def require_no_secret(entries: Mapping[bytes, Entry | None], masks: Masks) -> None:
    for name, entry in sorted((name, it) for name, it in entries.items() if it):
        for secret in (masks.found_in(name) | masks.found_in(entry.data)).values():
            raise ActorsError(
                f"its files were not carried between machines, because "
                f"{masks.text(os.fsdecode(name))} holds the secret {secret}. Have the step remove "
                "that file before it ends, and name the secret in each step that needs it."
            )


def apply(folder: str, made: dict[bytes, Change]) -> None:
    """Refuse, before anything is written, to undo what another step has changed meanwhile."""
    top = os.fsencode(os.path.realpath(folder))
    for name, change in made.items():
        found = _read(os.path.join(top, name), _Allowance())
        if _digest(found) not in (change.was, _digest(change.now)):
            raise ActorsError(
                f"it changed {os.fsdecode(name)!r} on another machine while a step beside it "
                "changed that too. Give each its own file, or order them with `needs`."
            )
    for name in sorted(made, reverse=True):
        _clear(_inside(top, name), made[name].now)
    for name in sorted(made):
        if entry := made[name].now:
            _write(_inside(top, name), entry)


def _raise_unless_gone(error: OSError) -> None:
    """A folder that can't be listed must not pass for an empty one."""
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error


def _read(path: bytes, allowance: _Allowance) -> Entry | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        status = os.lstat(path)
        allowance.spend(status.st_size if stat.S_ISREG(status.st_mode) else 0)
        if stat.S_ISREG(status.st_mode):
            data = Path(os.fsdecode(path)).read_bytes()
            return Entry(status.st_mode, data, status.st_mtime_ns)
        if stat.S_ISLNK(status.st_mode):
            return Entry(stat.S_IFLNK, os.readlink(path))
        if stat.S_ISDIR(status.st_mode):
            return Entry(status.st_mode | 0o700)
    return None


def _digest(entry: Entry | None) -> bytes:
    return sha256(b"%d %b" % (entry.mode, entry.data)).digest() if entry else b""


def _inside(top: bytes, name: bytes) -> bytes:
    path = os.path.join(top, name)
    if os.path.normpath(path) != path or not path.startswith(top + b"/"):
        raise ActorsError(f"{os.fsdecode(name)!r} is not inside its folder.")
    return path


def _clear(path: bytes, wanted: Entry | None) -> None:
    if not _is_direct(path) or not os.path.lexists(path):
        return
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        os.unlink(path)
    elif not (wanted and stat.S_ISDIR(wanted.mode)):
        os.rmdir(path)


def _write(path: bytes, entry: Entry) -> None:
    if not _is_direct(path):
        raise ActorsError(f"{os.fsdecode(path)!r} is behind a link, so it is not written.")
    if stat.S_ISDIR(entry.mode):
        os.makedirs(path, exist_ok=True)
        os.chmod(path, entry.mode & 0o777)
    elif stat.S_ISLNK(entry.mode):
        os.symlink(entry.data, path)
    else:
        with open(path, "xb") as file:
            file.write(entry.data)
        os.chmod(path, entry.mode & 0o777)
        os.utime(path, ns=(entry.modified_ns, entry.modified_ns))


def _is_direct(path: bytes) -> bool:
    return os.path.realpath(parent := os.path.dirname(path)) == parent
