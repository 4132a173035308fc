"""Reading and editing git trees, at a cost that follows what differs. For use inside `call`."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import pygit2
from pygit2.enums import FileMode, ObjectType

from actors.reducers.errors import ActorsError

_ENTRY = re.compile(rb"(0?(\d+) ([^\0]+)\0.{20})", re.DOTALL)
EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
_FOLDER = b"40000"
_UNWRITTEN = "an object could not be written; the disk may be full"


class Item(NamedTuple):
    """A file, link or submodule in a tree."""

    mode: int
    id: str


# By path, the item before and the item after. None is no item.
Differences = dict[str, tuple[Item | None, Item | None]]


def commit_at(git: pygit2.Repository, revision: str) -> pygit2.Commit:
    try:
        return git.revparse_single(revision).peel(pygit2.Commit)
    except (KeyError, ValueError):
        raise ActorsError(
            f"The repository has no commit {revision}. If `git gc` removed it, run the order "
            "again with `actors retry`."
        ) from None


@contextmanager
def writing() -> Iterator[None]:
    """Around the writing of objects. For a large one, libgit2 calls a full disk something else."""
    try:
        yield
    except pygit2.GitError as error:
        raise OSError(_UNWRITTEN) from error


def new_commit(
    git: pygit2.Repository,
    author: pygit2.Signature,
    message: str,
    tree: pygit2.Oid,
    parents: Sequence[pygit2.Oid | str],
    committer: pygit2.Signature | None = None,
) -> pygit2.Oid:
    id = git.create_commit(None, author, committer or author, message, tree, [*parents])
    if id not in git.odb:  # libgit2 gives the id even if the write failed
        raise OSError(_UNWRITTEN)
    return id


def descends(git: pygit2.Repository, commit: str, ancestor: str) -> bool:
    """Whether `commit` is `ancestor` or comes after it."""
    return commit == ancestor or git.descendant_of(commit, ancestor)


def item_at(tree: pygit2.Tree, path: str) -> Item | None:
    try:
        return _item(tree[path])
    except KeyError:
        return None


def parents_of(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def differences(old: pygit2.Tree | None, new: pygit2.Tree | None, prefix: str = "") -> Differences:
    found: Differences = {}
    for name in {os.fsdecode(entry[2]) for entry in set(_entries(old)) ^ set(_entries(new))}:
        one, other = (tree[name] if tree and name in tree else None for tree in (old, new))
        found[prefix + name] = (_item(one), _item(other))
        if _subtree(one) or _subtree(other):
            found |= differences(_subtree(one), _subtree(other), f"{prefix}{name}/")
    return {path: items for path, items in found.items() if items[0] != items[1]}


def changed_between(git: pygit2.Repository, old: str, new: str) -> Differences:
    """`differences`, of two commits."""
    return differences(commit_at(git, old).tree, commit_at(git, new).tree)


def edited(
    git: pygit2.Repository, tree: pygit2.Tree | None, items: Mapping[str, Item | None]
) -> pygit2.Tree:
    """`tree` with each path set to its item, or removed.

    It is written as bytes, because pygit2's TreeBuilder takes only names that are UTF-8.
    """
    # Git sorts a folder as if its name ended in a slash.
    entries = {key + b"/" * (mode == _FOLDER): entry for entry, mode, key in _entries(tree)}
    below: dict[str, dict[str, Item | None]] = defaultdict(dict)
    for path, item in items.items():
        name, _, rest = path.partition("/")
        if rest:
            below[name][rest] = item
        else:
            entries[os.fsencode(name)] = _entry(name, item) if item else b""
    for name, inner in below.items():
        new = edited(git, _subtree(tree[name]) if tree and name in tree else None, inner)
        folder = Item(FileMode.TREE, str(new.id))
        entries[os.fsencode(f"{name}/")] = _entry(name, folder) if new else b""
    # A file that is put back displaces a folder of its name, and the other way round.
    for key in [key[:-1] for key in entries if key.endswith(b"/") and entries[key]]:
        if entries.get(key):
            del entries[key + b"/" * (os.fsdecode(key) in items)]
    content = b"".join(entries[key] for key in sorted(entries))
    with writing():
        return git[git.write(ObjectType.TREE, content)].peel(pygit2.Tree)


def _entries(tree: pygit2.Tree | None) -> list[tuple[bytes, bytes, bytes]]:
    """Each entry as it is stored, with its mode and name."""
    return _ENTRY.findall(tree.read_raw()) if tree else []


def _entry(name: str, item: Item) -> bytes:
    return b"%o %s\0%s" % (item.mode, os.fsencode(name), bytes.fromhex(item.id))


def _subtree(entry: pygit2.Object | None) -> pygit2.Tree | None:
    return entry if isinstance(entry, pygit2.Tree) else None


def _item(entry: pygit2.Object | None) -> Item | None:
    if entry is None or isinstance(entry, pygit2.Tree):
        return None
    return Item(int(entry.filemode), str(entry.id))
