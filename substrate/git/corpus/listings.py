"""The orders folder as a commit has it.

A file's name is bytes, but an entry's path is text that JSON can hold: a byte that is not UTF-8
is written `\\xe9`. `raw_path` gives the bytes back.
"""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain

import pygit2
from msgspec import Struct, field
from pygit2.enums import FileMode

from actors.reducers.config import OrdersConfig
from actors.reducers.orders.order import Entry
from actors.substrate.git.repository import Repository
from actors.substrate.markdown.backlog_md import dialect_of
from actors.substrate.markdown.dialect import Dialect, folder_prefix

# Splitting a raw tree is several times faster than making a pygit2 object of each entry.
_TREE_ENTRY = re.compile(rb"([0-7]+) ([^\0]+)\0(.{20})", re.DOTALL)
_TREE = b"40000"
NOT_FILES = {b"120000": "it is a symbolic link", b"160000": "it is a submodule"}
_KEPT = 4

Item = tuple[bytes, bytes, bytes]  # mode, name and object id


class Folder(Struct):
    id: bytes = b""
    items: dict[bytes, Item] = field(default_factory=dict)
    folders: "dict[bytes, Folder]" = field(default_factory=dict)

    def folder_of(self, path: bytes) -> "Folder":
        """The folder that a path lies in. It is empty if there is none."""
        folder = self
        for name in path.split(b"/")[:-1]:
            folder = folder.folders.get(name) or Folder()
        return folder

    def find(self, path: bytes) -> Item | None:
        return self.folder_of(path).items.get(path.rpartition(b"/")[2])

    def files(self, prefix: bytes = b"") -> Iterator[tuple[bytes, Item]]:
        """Every file at any depth, with its path."""
        return chain(
            [(prefix + name, item) for name, item in self.items.items() if item[0] != _TREE],
            *(folder.files(prefix + name + b"/") for name, folder in self.folders.items()),
        )


class Listing(Struct):
    """`root` is the repository's root, with nothing in it but the way to the orders."""

    revision: str
    dialect: Dialect
    root: Folder

    def item(self, path: bytes) -> Item | None:
        """The file at `path`, if there is one."""
        item = self.root.find(path)
        return item if item and item[0] != _TREE else None


def text_path(raw: bytes) -> str:
    return raw.replace(b"\\x", b"\\x5cx").decode(errors="backslashreplace")


def raw_path(text: str) -> bytes:
    return re.sub(rb"\\x([0-9a-f]{2})", lambda match: bytes([int(match[1], 16)]), text.encode())


class Listings:
    """Keeps the last few, which share what did not change. For use inside `call`."""

    def __init__(self, repository: Repository, config: OrdersConfig) -> None:
        self.prefix = os.fsencode(folder_prefix(config))
        self._repository = repository
        self._config = config
        self._kept: dict[str, Listing] = {}

    def knows(self, revision: str) -> bool:
        return revision in self._kept or self.commit(revision) is not None

    def at(self, revision: str) -> Listing:
        listing = self._kept.pop(revision, None) or self._list(revision)
        self._kept[revision] = listing
        if len(self._kept) > _KEPT:
            del self._kept[next(iter(self._kept))]
        return listing

    def commit(self, revision: str) -> pygit2.Commit | None:
        found = self._repository.git.get(revision) if _is_object_id(revision) else None
        return found if isinstance(found, pygit2.Commit) else None

    def read(self, id: bytes) -> bytes:
        data: bytes = self._repository.git.odb.read(pygit2.Oid(raw=id))[1]
        return data

    def _list(self, revision: str) -> Listing:
        commit = self.commit(revision)
        assert commit is not None
        latest = next(reversed(self._kept.values()), None)
        way = self.prefix.split(b"/")[:-1]
        root = self._folder(commit.tree_id.raw, latest.root if latest else Folder(), way)
        tree = commit.tree

        def read(path: str) -> bytes | None:
            if "/" not in path:
                return tree[path].read_raw() if _is_blob(tree, path) else None
            item = root.find(os.fsencode(path))
            if item is None or item[0] in NOT_FILES:
                return None
            return b"" if item[0] == _TREE else self.read(item[2])

        return Listing(revision, dialect_of(self._config, read), root)

    def _folder(self, id: bytes, previous: Folder, way: Sequence[bytes] = ()) -> Folder:
        """List a tree, sharing what is unchanged. Given a `way`, follow only that."""
        if id == previous.id:
            return previous
        items: list[Item] = _TREE_ENTRY.findall(self.read(id))
        if way:
            items = [item for item in items if item[1] == way[0]]
        folders = {
            name: self._folder(child, previous.folders.get(name, Folder()), way[1:])
            for mode, name, child in items
            if mode == _TREE
        }
        return Folder(id, {item[1]: item for item in items}, folders)


def entry_in(path: str, data: bytes, dialect: Dialect) -> Entry:
    from actors.substrate.markdown.reading import read_entry  # with the memos, seldom needed

    return read_entry(path, data, dialect)


def differences(
    old: Folder, new: Folder, prefix: bytes = b""
) -> Iterator[tuple[bytes, Item | None]]:
    """The files that differ, as `new` has them."""
    if old.id == new.id:
        return
    changed = {item[1] for item in set(old.items.values()).symmetric_difference(new.items.values())}
    for name in sorted(changed):
        if name in new.items and name not in new.folders:
            yield prefix + name, new.items[name]
        elif name in old.items and name not in old.folders:
            yield prefix + name, None
        if name in old.folders or name in new.folders:
            before, after = (side.folders.get(name, Folder()) for side in (old, new))
            yield from differences(before, after, prefix + name + b"/")


def _is_blob(tree: pygit2.Tree, name: str) -> bool:
    return name in tree and tree[name].filemode in (FileMode.BLOB, FileMode.BLOB_EXECUTABLE)


def _is_object_id(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{40}", text) is not None
