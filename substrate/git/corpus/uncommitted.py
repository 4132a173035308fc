"""The order files in which the user's checkout differs from the branch."""

import os
import stat
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

import pygit2

from actors.reducers.orders.limits import LARGEST_BYTES
from actors.reducers.orders.order import Entry, Skipped
from actors.substrate.git.corpus.branch import Branch
from actors.substrate.git.corpus.listings import (
    NOT_FILES,
    Item,
    Listing,
    Listings,
    entry_in,
    raw_path,
    text_path,
)
from actors.substrate.git.memos import WORTH_WRITING, Memo
from actors.substrate.markdown.dialect import Dialect, is_markdown

_SETTLED_NS = 3 * 10**9  # a file younger than this can change again and keep its times


class Uncommitted:
    """For use inside `call`."""

    def __init__(self, branch: Branch, listings: Listings) -> None:
        self._branch = branch
        self._repository = branch.repository
        self._listings = listings
        self._clean: dict[bytes, int] = {}  # by path, how files looked when last unchanged
        self._store = self._repository.common_dir / "actors"

    def find(self, paths: Collection[str] | None, but: Collection[str]) -> dict[str, Entry | None]:
        now = self._listings.at(self._branch.tip())
        at_root = self._repository.current_branch() == self._branch.name  # spares listing worktrees
        checkout = self._repository.root if at_root else self._branch.checkout()
        if checkout is None:
            return {}
        root = os.fsencode(checkout) + b"/"
        if paths is not None:
            raws = {raw for raw in map(raw_path, paths) if raw.startswith(self._listings.prefix)}
            return self._differing(checkout, now, {raw: now.item(raw) for raw in raws})
        spared = {path.encode() for path in but if "\\" not in path}  # as `raw_path`, but sooner
        files = [(raw, item) for raw, item in now.root.files() if raw not in spared]
        doubtful: dict[bytes, Item | None] = dict.fromkeys(
            _untracked(root, self._listings.prefix, now)
        )
        if len(files) < WORTH_WRITING:
            return self._differing(checkout, now, doubtful | dict(files))
        memo = Memo(self._store / "checkout.memo", dict[bytes, int])
        clean = self._clean = self._clean or memo.read()
        for raw, item in files:
            try:
                if clean.get(raw) == _looks(item, os.lstat(root + raw)):
                    continue
            except OSError:
                pass
            doubtful[raw] = item
            clean.pop(raw, None)
        unchanged = len(clean)
        found = self._differing(checkout, now, doubtful)
        if new := len(clean) - unchanged:
            self._clean = {raw: clean[raw] for raw, _ in now.root.files() if raw in clean}
            memo.write(self._clean, new)
        return found

    def _differing(
        self, checkout: Path, now: Listing, files: Mapping[bytes, Item | None]
    ) -> dict[str, Entry | None]:
        root = os.fsencode(checkout) + b"/"
        found: dict[str, Entry | None] = {}
        for raw, item in sorted(files.items()):
            path = text_path(raw)
            if not is_markdown(path) or now.dialect.ignores(path):
                continue
            if item and item[0] in NOT_FILES:
                continue
            try:
                found |= self._on_disk(root, raw, item, now.dialect)
            except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
                if item:
                    found[path] = None
            except PermissionError:
                found[path] = Skipped(path, "its permissions don't let it be read")
        if None in found.values() and _is_sparse(checkout):
            return {path: entry for path, entry in found.items() if entry}
        return found

    def _on_disk(
        self, root: bytes, raw: bytes, item: Item | None, dialect: Dialect
    ) -> dict[str, Entry]:
        """The file's entry by its path, unless it is as committed."""
        file, path = root + raw, text_path(raw)
        info = os.lstat(file)
        if item and self._clean.get(raw) == _looks(item, info):
            return {}
        if stat.S_ISDIR(info.st_mode):
            raise IsADirectoryError
        if not stat.S_ISREG(info.st_mode):
            return {path: Skipped(path, "it is not a regular file")}
        with open(file, "rb", buffering=0) as stream:
            data = stream.read(min(info.st_size, LARGEST_BYTES) + 1)
        if item is None or not self._same(data, item[2]):
            return {path: entry_in(path, data, dialect)}
        if time.time_ns() - info.st_ctime_ns > _SETTLED_NS:
            self._clean[raw] = _looks(item, info)
        return {}

    def _same(self, data: bytes, blob: bytes) -> bool:
        """Git may convert line endings on checkout, and they change no order."""
        if pygit2.hash(data).raw == blob:
            return True
        committed = self._listings.read(blob)
        if len(data) > LARGEST_BYTES:
            return len(committed) > LARGEST_BYTES
        return data.replace(b"\r\n", b"\n") == committed.replace(b"\r\n", b"\n")


def _looks(item: Item, info: os.stat_result) -> int:
    """Of a blob, and a file like it. Only numbers have the same hash in every process."""
    blob = int.from_bytes(item[2])
    return hash((blob, info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns))


def _untracked(root: bytes, prefix: bytes, now: Listing) -> Iterator[bytes]:
    """The new files under `prefix`, leaving out other repositories and linked folders."""
    if prefix and os.path.islink(root + prefix[:-1]):
        return
    for folder, folders, files in os.walk(root + prefix):
        inside = os.path.join(folder, b"").removeprefix(root)
        if inside and (b".git" in folders or b".git" in files):
            folders.clear()
            continue
        folders[:] = [name for name in folders if name != b".git"]
        tree = now.root.folder_of(inside)
        new = filterfalse(tree.items.__contains__, files)
        replacing = tree.folders.keys() & files if tree.folders else ()
        yield from (inside + name for name in (*new, *replacing))


def _is_sparse(checkout: Path) -> bool:
    """In a sparse checkout, a missing file need not be a deleted one."""
    with suppress(KeyError):
        return bool(pygit2.Repository(str(checkout)).config.get_bool("core.sparseCheckout"))
    return False
