"""Moves a branch that a person may have checked out, and be using at this very moment.

A write takes git's own locks, changes the files, swaps the ref, and installs the index. Before
it changes anything it records its plan, so the next write can put right what a crash left.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import pygit2
from pygit2.enums import FileMode

from actors.ports.corpus import Deferred, Moved, Written
from actors.reducers.errors import ActorsError, UsageError, some
from actors.substrate.disk.anchor import make_below
from actors.substrate.disk.durable import sync, write_durably
from actors.substrate.disk.locks import BusyError, exclusive
from actors.substrate.git import locks
from actors.substrate.git.activity import (
    COMMITTING,
    Checkout,
    Command,
    checkouts,
    running,
    switching,
    users_of,
)
from actors.substrate.git.corpus.files import FileUpdate, staging_for
from actors.substrate.git.repository import Repository
from actors.substrate.git.trees import (
    Differences,
    Item,
    changed_between,
    commit_at,
    edited,
    item_at,
    new_commit,
    parents_of,
    writing,
)

_TURN_S = 0.25  # how long to wait for another of our processes
_STRAGGLERS_S = 1.0
_LOOSE = 8


class _DeferError(Exception):
    def __init__(self, reason: str, paths: Collection[str] = (), *, brief: bool = False) -> None:
        self.deferred = Deferred(reason, tuple(paths), brief)


class _Journal:
    """The folder of one write: its locks, and the paths that it may have begun to change.

    Paths are stored as bytes, since they need not be UTF-8. Those of git's own files are relative
    to the journal, which keeps them true if the repository is moved or copied.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.token = folder / "token"  # our locks are links to it; it holds the new tip

    def take(self, *files: Path) -> None:
        self._write("locks", [self._stored(file) for file in {*files, *self._locks()}])
        for file in files:
            if not locks.take(file, self.token):
                raise _DeferError(
                    f"{file} exists, so another git command is running. "
                    "If none is, remove that file.",
                    brief=True,
                )

    def require_held(self, *files: Path) -> None:
        """While we were suspended, a person may have removed our locks and worked on."""
        if not all(locks.is_ours(file, self.token) for file in files):
            raise _DeferError("Someone removed a git lock that actors held. Try again.", brief=True)

    def release(self) -> None:
        # The index goes last, so that a person's command meets its familiar message.
        for file in sorted(self._locks(), key=lambda file: file.name == "index.lock"):
            locks.release(file, self.token)

    def begin(self, checkout: Checkout, changes: Differences) -> None:
        named = {os.fsencode(path): items for path, items in changes.items()}
        self._write("plan", (self._stored(checkout.git_dir), named))

    def plan(self) -> tuple[Path, Differences] | None:
        if not (self.folder / "plan").exists():
            return None
        shape = tuple[bytes, dict[bytes, tuple[Item | None, Item | None]]]
        git_dir, named = msgspec.msgpack.decode((self.folder / "plan").read_bytes(), type=shape)
        return self._found(git_dir), {os.fsdecode(p): items for p, items in named.items()}

    def finish(self) -> None:
        (self.folder / "plan").unlink(missing_ok=True)

    def _locks(self) -> list[Path]:
        if not (self.folder / "locks").exists():
            return []
        files = msgspec.msgpack.decode((self.folder / "locks").read_bytes(), type=list[bytes])
        return list(map(self._found, files))

    def _stored(self, path: Path) -> bytes:
        return os.fsencode(os.path.relpath(path, self.folder))

    def _found(self, stored: bytes) -> Path:
        return Path(os.path.normpath(self.folder / os.fsdecode(stored)))

    def _write(self, name: str, value: object) -> None:
        write_durably(self.folder / name, msgspec.msgpack.encode(value))


class Branch:
    """Every method is for use inside `repository.call`."""

    def __init__(self, repository: Repository, name: str) -> None:
        self.repository = repository
        self.name = name
        self._ref = f"refs/heads/{name}"
        self.tip_refs: tuple[str, ...] = (self._ref,)  # those that `tip` reads
        self._journals = repository.common_dir / "actors" / "writes"

    def tip(self) -> str:
        git = self.repository.git
        if pygit2.reference_is_valid_name(self._ref) and (ref := git.references.get(self._ref)):
            if isinstance(ref.target, str):
                raise UsageError(
                    f"The branch {self.name!r} is only an alias of {ref.target}. "
                    "Set `branch` under [orders] in actors.toml to that branch."
                )
            return str(ref.target)
        if self.repository.current_branch() == self.name:
            raise UsageError(
                f"The branch {self.name!r} has no commits yet. Make one, for example with "
                "`git commit --allow-empty -m Begin`."
            )
        raise UsageError(
            f"There is no branch {self.name!r} in {self.repository.root}. Create it, or set "
            "`branch` under [orders] in actors.toml to the branch that holds the orders."
        )

    def checkout(self) -> Path | None:
        """The worktree that has the branch checked out."""
        holder = self._holder()
        return holder.folder if holder else None

    def commit_files(
        self, on: str, files: Mapping[str, bytes | None], message: str
    ) -> Written | Moved | Deferred:
        """Commit these files on top of `on`. None removes one. No change makes no commit."""
        if self.tip() != on:
            return Moved()
        git = self.repository.git
        old = commit_at(git, on).tree
        kept = {path: data for path, data in files.items() if data is not None}
        modes = {path: self._mode(old, path) for path in kept}
        self._store(kept.values())
        items = {path: Item(modes[path], str(pygit2.hash(kept[path]))) for path in kept}
        tree = edited(git, old, {path: items.get(path) for path in files})
        if tree.id == old.id:
            return self.advance(on, on)
        me = self.repository.signature()
        commit = new_commit(git, me, message.rstrip() + "\n", tree.id, [on])
        return self.advance(on, str(commit))

    def advance(self, on: str, commit: str) -> Written | Moved | Deferred:
        """Move the branch from exactly `on` to `commit`, and its checkout with it."""
        try:
            with self._turn():
                self._recover()
                if self.tip() != on:
                    return Moved()
                if commit == on:
                    return Written(on)
                try:
                    return self._advance(on, commit)
                finally:
                    # Clears up after success too. If it can't now, the next write does.
                    with suppress(_DeferError, ActorsError, OSError):
                        self._recover()
        except _DeferError as error:
            return error.deferred

    def recover(self) -> Deferred | None:
        """Finish or undo a write that was interrupted. It costs little if there is none."""
        try:
            if any(self._journals.glob("*")):
                with self._turn():
                    self._recover()
        except _DeferError as error:
            return error.deferred
        return None

    @contextmanager
    def _turn(self) -> Iterator[None]:
        try:
            with exclusive(self._journals.with_suffix(".flock"), _TURN_S):
                yield
        except BusyError as error:
            raise _DeferError(str(error), brief=True) from error

    def _advance(self, on: str, commit: str) -> Written | Moved:
        changes = changed_between(self.repository.git, on, commit)
        checkout = self._quiet_checkout()
        self._journals.mkdir(exist_ok=True)
        journal = _Journal(Path(tempfile.mkdtemp(dir=self._journals)))
        write_durably(journal.token, f"{commit}\n".encode())
        ref = self.repository.common_dir / self._ref
        make_below(self.repository.common_dir, ref.parent)
        ref_lock = Path(f"{ref}.lock")
        held = (*(_locks_of(checkout) if checkout else ()), ref_lock)
        journal.take(*held)
        if self._quiet_checkout() != checkout or self.tip() != on:
            return Moved()

        update = None
        if checkout:
            update = FileUpdate(self.repository, checkout, changes, journal.folder)
            if paths := update.in_the_way():
                raise _DeferError(_uncommitted(checkout, paths), paths)
            journal.begin(checkout, changes)
            update.prepare()
            journal.require_held(*held)
            update.install_files()
        journal.require_held(*held)
        os.replace(ref_lock, ref)
        if update:
            update.install_index()
            journal.finish()
        sync(ref.parent)
        self._add_to_reflogs(checkout, on, commit)

        self._outwait(checkout)
        if not checkout and (late := self._holder()):
            journal.begin(late, changes)  # a `git switch` may have read the old tip
        return Written(commit)

    def _holder(self) -> Checkout | None:
        users = users_of(self.repository, self.name)
        return next((checkout for checkout in users if checkout.branch() == self.name), None)

    def _quiet_checkout(self) -> Checkout | None:
        """The branch's checkout, if it has one. Defers while anyone is using the branch."""
        users = users_of(self.repository, self.name)
        holders = [checkout for checkout in users if checkout.branch() == self.name]
        if len(holders) > 1:
            raise _DeferError(
                f"{self.name} is checked out in both {holders[0].folder} and "
                f"{holders[1].folder}. Switch one of them to another branch."
            )
        for checkout in users:
            _require_no_operation(checkout)
        _require_no_command(self._clashing(holders[0] if holders else None))
        return holders[0] if holders else None

    def _clashing(self, checkout: Checkout | None) -> list[Command]:
        """The running commands that could clash with a write."""
        return running([checkout.folder], COMMITTING) if checkout else switching(self.repository)

    def _outwait(self, checkout: Checkout | None) -> None:
        """Keep the locks until commands that began during the write have met them.

        `git commit` reads HEAD and the index before it locks, and would write the old index back.
        """
        deadline = time.monotonic() + _STRAGGLERS_S
        stragglers = set(self._clashing(checkout))
        while stragglers and time.monotonic() < deadline:
            time.sleep(0.002)
            stragglers &= set(self._clashing(checkout))

    def _recover(self) -> None:
        for folder in self._journals.glob("*"):
            journal = _Journal(folder)
            try:
                if plan := journal.plan():
                    self._realign(journal, *plan)
                    journal.finish()
            finally:
                journal.release()
            shutil.rmtree(folder, ignore_errors=True)

    def _realign(self, journal: _Journal, git_dir: Path, changes: Differences) -> None:
        """Where a path holds one side of the write and HEAD has the other, follow HEAD.

        That finishes a write whose ref moved and undoes one whose ref didn't. Anything else at
        such a path is the person's own, and stays.
        """
        checkout = next((c for c in checkouts(self.repository) if c.git_dir == git_dir), None)
        if not checkout:
            return
        shutil.rmtree(staging_for(checkout, journal.folder), ignore_errors=True)
        _require_no_operation(checkout)
        journal.take(*_locks_of(checkout))
        _require_no_command(self._clashing(checkout))
        head = self.repository.run("rev-parse", "--revs-only", "HEAD", cwd=checkout.folder).strip()
        if not head:
            return
        tree = commit_at(self.repository.git, head.decode()).tree
        repairs: Differences = {}
        for path, (old, new) in changes.items():
            if (wanted := item_at(tree, path)) in (old, new):
                repairs[path] = (old if wanted == new else new, wanted)
        # A killed engine's git child may still be writing in the old private folder.
        private = Path(tempfile.mkdtemp(dir=journal.folder))
        update = FileUpdate(self.repository, checkout, repairs, private)
        update.prepare()
        update.install_files()
        journal.require_held(*_locks_of(checkout))
        update.install_index()
        shutil.rmtree(staging_for(checkout, private), ignore_errors=True)
        self._outwait(checkout)

    def _add_to_reflogs(self, checkout: Checkout | None, on: str, commit: str) -> None:
        me = self.repository.signature()
        subject = commit_at(self.repository.git, commit).message.partition("\n")[0]
        line = f"{on} {commit} {me.name} <{me.email}> {me.time} +0000\tactors: {subject}\n"
        logs = [self.repository.common_dir / "logs" / self._ref]
        for log in logs + ([checkout.git_dir / "logs" / "HEAD"] if checkout else []):
            if log.exists():
                with suppress(OSError), log.open("ab") as file:
                    file.write(line.encode(errors="replace"))

    def _store(self, contents: Collection[bytes]) -> None:
        """Many files go in one pack, since each loose object costs two syncs."""
        if len(contents) <= _LOOSE:
            with writing():
                for content in contents:
                    self.repository.git.create_blob(content)
        else:
            stream = b"".join(b"blob\ndata %d\n%s\n" % (len(c), c) for c in contents) + b"done\n"
            self.repository.run("fast-import", "--quiet", "--done", input=stream)

    def _mode(self, tree: pygit2.Tree, path: str) -> int:
        """The mode that a file written at `path` keeps or gets."""
        item = item_at(tree, path)
        if item and item.mode in (FileMode.BLOB, FileMode.BLOB_EXECUTABLE):
            return item.mode
        if {"", ".", "..", ".git"} & set(path.lower().split("/")):
            raise UsageError(f"{path!r} is not a path inside the repository.")
        if path in tree or any(item_at(tree, parent) for parent in parents_of(path)):
            raise UsageError(
                f"{path} can't be written on {self.name}: a link, submodule, folder or file is "
                "in its way. Move that, or choose another path."
            )
        return FileMode.BLOB


def _locks_of(checkout: Checkout) -> tuple[Path, Path]:
    return checkout.git_dir / "index.lock", checkout.git_dir / "HEAD.lock"


def _require_no_operation(checkout: Checkout) -> None:
    if operation := checkout.operation():
        raise _DeferError(
            f"A `git {operation}` is in progress in {checkout.folder}. Finish or abort it."
        )


def _require_no_command(commands: list[Command]) -> None:
    for command in commands:
        raise _DeferError(
            f"`git {command.name}` is running in {command.folder} (process {command.pid}). "
            "Let it finish.",
            brief=True,
        )


def _uncommitted(checkout: Checkout, paths: list[str]) -> str:
    return (
        f"{checkout.folder} has uncommitted changes at {some(paths)}. Commit, stash or move them."
    )
