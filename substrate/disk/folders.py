"""Workspaces without a repository: scratch folders, named for their place."""

import asyncio
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

from actors.ports.workspaces import Combined, Committed, Conflict, Opened, Place
from actors.reducers.errors import ActorsError, UnavailableError, UsageError
from actors.reducers.names import safe_name
from actors.reducers.orders.lease import Change
from actors.substrate.disk.durable import write_durably

_MARKS = 2**52  # exact in any reader of JSON
_FOLDER = re.compile(r"(?!\.)([\w.=+-]*)@([0-9]+)", re.ASCII)
_NO_REPOSITORY = (
    "This process works in a git worktree, and the project is not in a git repository. "
    'Run `git init` and commit, or set `workspace = "none"` or "checkout" for the process.'
)


class Folders:
    def __init__(self, home: Path) -> None:
        self._home = home

    async def scratch(self, place: Place) -> Opened:
        with self._plain_errors():
            return Opened(self.folder(place), fresh=self.make(place))

    async def scratch_mark(self, place: Place) -> int:
        """The one that it was given. Until then its inode, if it holds anything."""
        folder = self.folder(place)
        with self._plain_errors(), suppress(FileNotFoundError), os.scandir(folder) as entries:
            if os.access(file := _mark_file(folder), os.F_OK):
                return int(Path(file).read_bytes())
            if any(entries):
                return os.stat(folder).st_ino % _MARKS + 1
        return 0

    def keep_mark(self, place: Place) -> None:
        """Give it a mark that outlasts its files, and that no other host has by chance."""
        if not os.path.exists(_mark_file(self.folder(place))):
            self.mark_anew(place)

    def mark_anew(self, place: Place) -> None:
        mark = int.from_bytes(os.urandom(8)) % _MARKS + 1
        write_durably(Path(_mark_file(self.folder(place))), b"%d" % mark)

    def refill(self, place: Place, fill: Callable[[str], None]) -> None:
        """Make the scratch folder anew. The mark changes first, so half of one passes for none."""
        with self._plain_errors():
            self.make(place)
            self.mark_anew(place)
            remove_tree(Path(self.folder(place)))
            self.make(place)
            fill(self.folder(place))

    async def worktree(self, place: Place, at: str, copy: Sequence[str], *, reset: bool) -> Opened:
        raise UsageError(_NO_REPOSITORY)

    async def snapshot(self, place: Place) -> str:
        raise UsageError(_NO_REPOSITORY)

    async def commit(
        self, place: Place, base: str, snapshot: str, message: str, leave_out: Sequence[str]
    ) -> Committed | None:
        raise UsageError(_NO_REPOSITORY)

    async def combine(self, change: Change, other: str, message: str) -> Combined | Conflict:
        raise UsageError(_NO_REPOSITORY)

    async def changed(self, old: str, new: str) -> tuple[str, ...]:
        raise UsageError(_NO_REPOSITORY)

    async def places(self, owner: str | None = None) -> list[Place]:
        found, prefix = [], "" if owner is None else f"{_encoded(owner)}@"
        with self._plain_errors():
            for name in sorted(name for name in self._names() if name.startswith(prefix)):
                with suppress(FileNotFoundError):
                    if match := _FOLDER.fullmatch(name):
                        found.append(Place(self._owner(name, match[1]), int(match[2])))
        return found

    def folder(self, place: Place) -> str:
        return os.path.join(self._home, name_of(place))

    async def discard(self, place: Place) -> str | None:
        folder = self.folder(place)
        with self._plain_errors():
            with suppress(FileNotFoundError):
                os.unlink(_mark_file(folder))
            try:
                os.rmdir(folder)
            except FileNotFoundError:
                pass
            except OSError:
                await asyncio.to_thread(remove_tree, Path(folder))
            self._forget_owner(place)
        return None

    def make(self, place: Place) -> bool:
        """Create the place's folder. False if it was there."""
        folder = self.folder(place)
        if os.path.isdir(folder):
            return False
        try:
            if "+" in name_of(place):
                self._owner_file(name_of(place)).write_bytes(os.fsencode(place.owner))
            os.mkdir(folder)
        except FileNotFoundError:
            self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
            return self.make(place)
        return True

    def _names(self) -> set[str]:
        return names_in(self._home)

    def _owner(self, name: str, encoded: str) -> str:
        if "+" in encoded:
            return os.fsdecode(self._owner_file(name).read_bytes())
        return unquote(encoded.replace("=", "%"), errors="surrogateescape")

    def _forget_owner(self, place: Place) -> None:
        if "+" in name_of(place):
            self._owner_file(name_of(place)).unlink(missing_ok=True)

    def _owner_file(self, name: str) -> Path:
        """Spells out an owner too long for a folder's name, which then has a `+` and a hash."""
        return self._home / f".{name}.owner"

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            lasting = isinstance(error, PermissionError | FileExistsError | NotADirectoryError)
            raise (ActorsError if lasting else UnavailableError)(
                f"{error.filename or self._home}: {error.strerror or error}. Make room or grant "
                "access there, or set `worktrees` under [engine] to another folder."
            ) from error


def name_of(place: Place) -> str:
    return f"{_encoded(place.owner)}@{place.epoch}"


def _mark_file(folder: str) -> str:
    home, _, name = folder.rpartition("/")
    return f"{home}/.{name}.mark"


def names_in(folder: Path | str) -> set[str]:
    try:
        return set(os.listdir(folder))
    except FileNotFoundError:
        return set()


def _encoded(owner: str) -> str:
    return safe_name(owner).replace("%", "=")  # some agents decode their folder as a URL


def make_writable(top: Path) -> None:
    """Some tools leave folders read-only, and nothing in those can be replaced or removed."""
    mode = top.lstat().st_mode
    if not stat.S_ISDIR(mode):
        return
    if mode & stat.S_IRWXU != stat.S_IRWXU:
        top.chmod(mode | stat.S_IRWXU)
    with os.scandir(top) as entries:
        folders = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    for folder in folders:
        make_writable(Path(folder))


def remove_tree(top: Path) -> None:
    if top.is_symlink() or top.is_file():
        top.unlink()
    elif top.exists():
        try:
            shutil.rmtree(top)
        except PermissionError:
            make_writable(top)
            shutil.rmtree(top)


def nearest(folder: Path) -> Path:
    """The folder, or the one that it would be made in."""
    return next(above for above in (folder, *folder.parents) if above.exists())
