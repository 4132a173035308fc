"""Which folder holds a store's workspaces. It follows a store that moves, and no copy of it."""

import os
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec

from actors.reducers.names import safe_name
from actors.substrate.disk.durable import write_durably
from actors.substrate.disk.locks import BusyError, exclusive
from actors.substrate.system import make_store

_FILE = "home"


class _Claim(msgspec.Struct, frozen=True):
    home: bytes
    setting: str | None  # `engine.worktrees`, which may be relative to where the project was
    store: bytes
    device: int
    inode: int


def claim_home(
    store: Path, name: str, base: Path, setting: str | None, on_move: Callable[[Path], None]
) -> Path:
    """A folder in `base`, unless the store has one already. `on_move` mends what is in it."""
    make_store(store)
    status, path, old = store.stat(), os.fsencode(store), _read(store)
    digest = sha256(b"%b %d" % (path, status.st_ino)).hexdigest()[:10]
    label = safe_name(name).replace("%", "_")  # some agents decode their folder as a URL
    home = base / f"{label[:40]}-{digest}"
    if old and (old.store == path or _has_moved(old, status)):
        known = Path(os.fsdecode(old.home))
        home = known if old.setting == setting and known.is_dir() else base / known.name
        if old.store != path:
            on_move(home)
    new = _Claim(os.fsencode(home), setting, path, status.st_dev, status.st_ino)
    if new != old:
        # The next command comes to the same answer, so a full disk need not stop this one.
        with suppress(OSError, BusyError), exclusive(store / f"{_FILE}.lock"):
            write_durably(store / _FILE, msgspec.msgpack.encode(new))
    return home


def _has_moved(claim: _Claim, now: os.stat_result) -> bool:
    """A move keeps the inode unless it crosses file systems, and leaves no original behind."""
    original = _read(Path(os.fsdecode(claim.store)))
    if original and original.home == claim.home:
        return False
    return now.st_ino == claim.inode or now.st_dev != claim.device


def _read(store: Path) -> _Claim | None:
    try:
        return msgspec.msgpack.decode((store / _FILE).read_bytes(), type=_Claim)
    except (OSError, msgspec.DecodeError):
        return None
