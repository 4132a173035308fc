"""Changes a few paths in a person's checkout, each in one rename, and leaves the rest alone.

Whatever can fail for lack of space is done first, in a private folder and a private index.
The caller holds `index.lock`.
"""

import os
import shutil
import stat
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import pygit2
from pygit2.enums import FileMode

from actors.reducers.errors import ActorsError
from actors.substrate.disk.anchor import make_below
from actors.substrate.disk.durable import sync
from actors.substrate.git.activity import Checkout
from actors.substrate.git.locks import stamp
from actors.substrate.git.repository import Repository, join_paths, split_paths
from actors.substrate.git.trees import Differences, Item, parents_of

_CONFLICTED = Item(0, "")
_NO_OBJECT = "0" * 40


class FileUpdate:
    """Takes each path in `changes` from its first item to its second, if it holds the first."""

    def __init__(
        self, repository: Repository, checkout: Checkout, changes: Differences, private: Path
    ) -> None:
        self._repository = repository
        self._checkout = checkout
        self._folder = checkout.folder
        self._changes = changes
        self._index = private / "index"
        self._staging = staging_for(checkout, private)
        if (checkout.git_dir / "index").exists():
            shutil.copy2(checkout.git_dir / "index", self._index)  # git relies on its mtime
        self._read_index()
        self._stamps = {path: stamp(self._folder / path) for path in changes}
        # Outside a sparse checkout, a path is in the index alone.
        self._absent = {p for p in changes if p in self._skipped and not self._stamps[p]}
        self._leaving = {path for path, (old, new) in changes.items() if old and not new}
        self._entries = [path for path in changes if self._entry_is_old(path)]
        self._files = [p for p in changes if p not in self._absent and self._file_is_old(p)]

    def in_the_way(self) -> list[str]:
        """The paths at which the person has something of their own."""
        ready = set(self._entries) & (set(self._files) | self._absent)
        return sorted(self._changes.keys() - ready)

    def prepare(self) -> None:
        """Write the new index and files where nobody sees them."""
        arriving = [path for path in self._files if self._changes[path][1]]
        # An entry that the person has staged stays, so its file comes from a throwaway index.
        source = self._index
        if not set(arriving) <= set(self._entries):
            source = self._index.with_name("files-index")
            self._set_entries(source, arriving)
        self._set_entries(self._index, self._entries)
        export = ("checkout-index", f"--prefix={self._staging}/", "-z", "--stdin")
        self._git(source, *export, input=join_paths(arriving))
        for path in arriving:
            if stat.S_ISREG((self._staging / path).lstat().st_mode):
                sync(self._staging / path)
        for flag, paths in (
            ("--skip-worktree", self._skipped),
            ("--assume-unchanged", self._assumed),
        ):
            if marked := [p for p in self._entries if p in paths and self._changes[p][1]]:
                self._git(
                    self._index, "update-index", flag, "-z", "--stdin", input=join_paths(marked)
                )

    def install_files(self) -> None:
        for path in sorted(self._files, key=lambda path: path not in self._leaving):
            target = self._folder / path
            old, new = self._changes[path]
            if _is_folder(target):
                _remove_empty_folders(target)
            elif stamp(target) not in (self._stamps[path], None):
                continue  # saved from an editor this instant
            elif not new or new.mode == FileMode.COMMIT:
                with suppress(FileNotFoundError, NotADirectoryError):
                    target.unlink()
            if not new:
                self._remove_empty_parents(path)
            elif not (old and _is_folder(target)):  # a submodule's own files are not ours to move
                make_below(self._folder, target.parent)
                os.replace(self._staging / path, target)
        # Until it knows the new files' times, git's plumbing reports them as modified.
        with suppress(ActorsError):
            self._git(self._index, "update-index", "-q", "--unmerged", "--refresh")

    def install_index(self) -> None:
        os.replace(self._index, self._checkout.git_dir / "index")
        sync(self._checkout.git_dir)

    def _read_index(self) -> None:
        self._staged: dict[str, Item] = {}
        self._skipped: set[str] = set()
        self._assumed: set[str] = set()
        tops = {path.partition("/")[0] for path in self._changes}
        only = tops if len(tops) < 100 else ()
        for line in split_paths(self._git(self._index, "ls-files", "-svz", "--", *only)):
            fields, _, path = line.partition("\t")
            tag, mode, id, stage = fields.split()
            self._staged[path] = Item(int(mode, 8), id) if stage == "0" else _CONFLICTED
            if tag in "Ss":
                self._skipped.add(path)
            if tag.islower():
                self._assumed.add(path)

    def _entry_is_old(self, path: str) -> bool:
        old = self._changes[path][0]
        if old or path in self._staged:
            return self._staged.get(path) == old
        blocked = any(p in self._staged and p not in self._leaving for p in parents_of(path))
        return not blocked and path not in self._staged_folders

    @cached_property
    def _staged_folders(self) -> set[str]:
        staying = self._staged.keys() - self._leaving
        return {parent for path in staying for parent in parents_of(path)}

    def _file_is_old(self, path: str) -> bool:
        old, new = self._changes[path]
        target = self._folder / path
        for parent in parents_of(path):
            if os.path.lexists(self._folder / parent) and not _is_folder(self._folder / parent):
                return not old and parent in self._leaving and self._file_is_old(parent)
        if not self._stamps[path]:
            return not (old and new)
        if not _is_folder(target):
            return old is not None and self._holds(path, old)
        if old and old.mode == FileMode.COMMIT:
            return not new or new.mode == FileMode.COMMIT or not any(target.iterdir())
        inside = (p for p in target.rglob("*") if not _is_folder(p))
        names = (str(p.relative_to(self._folder)) for p in inside)
        return not old and all(n in self._leaving and self._file_is_old(n) for n in names)

    def _holds(self, path: str, item: Item) -> bool:
        """By content, since `git status` hides edits to files marked as unchanged."""
        file = self._folder / path
        mode = file.lstat().st_mode
        if stat.S_ISLNK(mode):
            return item == (FileMode.LINK, str(pygit2.hash(os.fsencode(os.readlink(file)))))
        if not stat.S_ISREG(mode):
            return False
        executable = bool(mode & stat.S_IXUSR)
        if executable != (item.mode == FileMode.BLOB_EXECUTABLE) and self._modes_count:
            return False
        return item.id == str(pygit2.hash(file.read_bytes())) or item.id == self._cleaned.get(path)

    @cached_property
    def _modes_count(self) -> bool:
        ask = ("config", "--type=bool", "--default=true", "core.fileMode")
        return self._git(self._index, *ask).strip() == b"true"

    @cached_property
    def _cleaned(self) -> Mapping[str, str]:
        """Each file's id after line-ending conversion and filters."""
        paths = [path for path in self._changes if (self._folder / path).is_file()]
        quoted = "".join(f'"{_escaped(path)}"\n' for path in paths)
        ids = self._git(self._index, "hash-object", "--stdin-paths", input=os.fsencode(quoted))
        return dict(zip(paths, ids.decode().split(), strict=True))

    def _set_entries(self, index: Path, paths: Collection[str]) -> None:
        items = ((path, self._changes[path][1] or Item(0, _NO_OBJECT)) for path in paths)
        lines = sorted(f"{item.mode:o} {item.id}\t{path}" for path, item in items)  # removals first
        self._git(index, "update-index", "-z", "--index-info", input=join_paths(lines))

    def _remove_empty_parents(self, path: str) -> None:
        with suppress(OSError):
            for parent in parents_of(path):
                (self._folder / parent).rmdir()

    def _git(self, index: Path, *args: str, input: bytes = b"") -> bytes:
        env = {"GIT_INDEX_FILE": str(index)}
        return self._repository.run(*args, cwd=self._folder, input=input, env=env)


def staging_for(checkout: Checkout, private: Path) -> Path:
    """Where new files wait. A rename can't cross file systems."""
    if checkout.folder.stat().st_dev == private.stat().st_dev:
        return private / "files"
    return checkout.folder / f".actors-{private.name}"


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _remove_empty_folders(top: Path) -> None:
    if not (top / ".git").exists():
        for folder, _, _ in os.walk(top, topdown=False):
            with suppress(OSError):
                os.rmdir(folder)


def _escaped(path: str) -> str:
    return path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
