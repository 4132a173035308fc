"""One run's worktree. Its methods block, so they run on a worker thread, under `turn`.

We write git's three small files for a linked worktree ourselves. `git worktree add` races with
itself, and a half-finished one breaks the user's own commands.
"""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec.structs import replace

from actors.reducers.errors import ActorsError, UndeliverableError
from actors.substrate.disk.anchor import make_below
from actors.substrate.disk.durable import write_durably
from actors.substrate.disk.folders import make_writable, remove_tree
from actors.substrate.disk.locks import exclusive, lock_file
from actors.substrate.git.activity import UNFINISHED, running
from actors.substrate.git.locks import stamp
from actors.substrate.git.refs import delete_refs, keep, refs_under
from actors.substrate.git.repository import (
    ORIGIN,
    Repository,
    join_paths,
    records_dir,
    split_paths,
)
from actors.substrate.git.trees import EMPTY_BLOB, changed_between, commit_at
from actors.substrate.git.workspaces import copies, submodules
from actors.substrate.git.workspaces.history import (
    FETCHED,
    SAVED,
    SNAPSHOTS,
    WORK,
    head_of,
    snapshot_of,
)

_TURN_S = 600.0


class Record(msgspec.Struct, frozen=True):
    """What we know of a worktree. It exists once the worktree is whole."""

    start: str  # HEAD when the worktree was made or reset
    private: frozenset[bytes] = frozenset()  # the copied paths
    latest: str | None = None  # the last snapshot
    delivered: str | None = None  # a snapshot that a commit for review holds all of


def id_prefix(home: Path) -> str:
    """What the names of git's folder and of ours begin with, for each worktree in `home`."""
    return f"actors-{sha256(os.fsencode(home.name)).hexdigest()[:8]}-"


class Worktree:
    def __init__(self, repository: Repository, folder: Path) -> None:
        self._repository = repository
        self._call = repository.call_blocking
        self.folder = folder
        id = id_prefix(folder.parent) + folder.name
        self._git_dir = repository.common_dir / "worktrees" / id
        self._ours = records_dir(repository.common_dir) / id
        self._snapshots = f"{SNAPSHOTS}{folder.name}/"

    @property
    def records(self) -> Path:
        """A folder that is removed with the worktree."""
        return self._ours

    def exists(self) -> bool:
        """Whether there is any trace of a worktree here, as opposed to a scratch folder."""
        link = self.folder / ".git"
        return self._ours.exists() or (link.is_file() and b"/actors-" in link.read_bytes())

    def turn(self) -> AbstractContextManager[None]:
        folder = self._repository.common_dir / "actors" / "worktree-turns"
        return exclusive(lock_file(folder, self._ours.name), _TURN_S)

    def open(self, at: str, copy: Sequence[str], *, reset: bool) -> bool:
        """True if the worktree had to be made."""
        record = self._record()
        if record and self._has_files():
            self._attach(record.start)
            self._clear_dead_locks()
            if reset:
                self._reset(record, self._resolve(at), copy)
            return False
        self._create(record, self._resolve(at), copy)
        return True

    def snapshot(self) -> str:
        record = self._record()
        if not record or not self.folder.exists():
            raise ActorsError(
                f"The worktree {self.folder} is gone. Run `actors retry` to start over."
            )
        self._attach(record.start)
        with self._private_index() as index:
            snapshot = self._capture(record, index)
        self._remember(record, snapshot)
        return snapshot

    def move_to(self, at: str, copy: Sequence[str], *, known: str | None) -> None:
        """Go on from a snapshot that was taken elsewhere. Work beyond `known` is saved first."""
        record = self._record()
        assert record
        self._reset(replace(record, delivered=known), at, copy)
        self._remember(replace(record, latest=None), at)

    def require_deliverable(self, snapshot: str) -> None:
        if (record := self._record()) and self._has_files():
            self._link(record.start)
            for cause in submodules.unsaved(self._repository, self.folder, snapshot, record.start):
                raise UndeliverableError(f"{cause} Meanwhile the work stays in {self.folder}.")

    def repair(self) -> None:
        """Link it to its repository again, after either has moved."""
        if (record := self._record()) and self._has_files():
            self._link(record.start)

    def mark_delivered(self, snapshot: str) -> None:
        if record := self._record():
            self._store(replace(record, delivered=snapshot))

    def discard(self) -> str | None:
        """Save the work, and then remove the worktree."""
        record, saved = self._record(), None
        if record and self._has_files():
            self._attach(record.start)
            make_writable(self.folder)
            with self._private_index() as index:
                snapshot = self._capture(record, index)
            self.require_deliverable(snapshot)
            for nested in self._nested(snapshot):
                if not self._is_submodule(nested):
                    self._require_nothing_of_its_own(nested)
            saved = self._save(record, snapshot)
        elif record:
            saved = self._save_remains(record)
        elif not self._ours.exists() and self.exists():
            raise ActorsError(
                f"{self.folder} is a worktree that this repository has no record of, so its work "
                "can't be saved. Take what you need from it, and delete it."
            )
        (self._ours / "record").unlink(missing_ok=True)  # from here, a crash leaves only litter
        remove_tree(self._git_dir)
        remove_tree(self.folder)
        delete_refs(self._repository, self._call(refs_under, self._repository, self._snapshots))
        # A crash while a snapshot was being kept leaves a lock there, with no ref.
        shutil.rmtree(self._repository.common_dir / self._snapshots, ignore_errors=True)
        remove_tree(self._ours)
        return saved

    def _create(self, earlier: Record | None, at: str, copy: Sequence[str]) -> None:
        wanted = copies.matching(self._repository.root, copy)
        if earlier:
            self._save_remains(earlier, but=at)
            (self._ours / "record").unlink()
        elif not self._ours.exists() and self._has_files():
            # Not ours, or ours from an earlier clone at the same path. Either way, not to be lost.
            self.folder.rename(
                tempfile.mkdtemp(prefix=f"{self.folder.name}.old-", dir=self.folder.parent)
            )
        make_below(self._repository.common_dir, self._ours)
        remove_tree(self._git_dir)
        remove_tree(self.folder)
        self.folder.mkdir()
        head = self._call(head_of, self._repository.git, at)
        self._link(head)
        self._git("read-tree", "--reset", "-u", at)
        self._set_head(head, at)
        # A copy is in no snapshot, so one in place of a file of the work would undo that work.
        work = self._call(changed_between, self._repository.git, head, at) if wanted else ()
        private = [
            path
            for path in wanted
            if path not in work and copies.differs(self._repository, self.folder, path)
        ]
        for path in private:
            copies.bring(self._repository.root, self.folder, path, follow=wanted[path])
        self._remember(Record(head, frozenset(map(os.fsencode, private))), at)

    def _reset(self, record: Record, at: str, copy: Sequence[str]) -> None:
        root = self._repository.root
        wanted = copies.matching(root, copy)
        head = self._call(head_of, self._repository.git, at)
        make_writable(self.folder)
        # Undoing an edit to .gitignore can bring more leftovers to light, hence twice.
        for again in (False, True):
            with self._private_index() as index:
                snapshot = self._capture(record, index)
                if snapshot == at:
                    break
                self._remove_nested(snapshot, but=at)
                self._save(record, snapshot)
                self._git("read-tree", "--reset", "-u", at, index=index)
                os.replace(index, self._git_dir / "index")
            self._set_head(head, at)
            if not again:
                tracked = set(split_paths(self._git("ls-files", "-z")))
                for path in wanted:
                    lost = path in tracked or not os.path.lexists(self.folder / path)
                    if lost and os.fsencode(path) in record.private:
                        copies.bring(root, self.folder, path, follow=wanted[path])
        self._set_head(head, at)
        self._remember(replace(record, start=head, latest=None), at)

    def _set_head(self, head: str, at: str) -> None:
        """Detach HEAD, drop any unfinished operation, and leave the files of `at` uncommitted."""
        for mark in (*UNFINISHED, "MERGE_MSG", "MERGE_MODE", "BISECT_LOG", "logs"):
            remove_tree(self._git_dir / mark)
        write_durably(self._git_dir / "HEAD", f"{head}\n".encode())
        (self._git_dir / "logs").mkdir()
        (self._git_dir / "logs" / "HEAD").touch()  # git appends to it, whatever its settings
        if head != at:
            self._git("read-tree", "--reset", at)
            forced = self._git("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
            self._git("read-tree", "--reset", head)
            self._git(
                "update-index", "--add", "--remove", "--replace", "-z", "--stdin", input=forced
            )

    def _link(self, head: str) -> None:
        link, text = self.folder / ".git", os.fsencode(f"gitdir: {self._git_dir}\n")
        origin, back = self._ours / ORIGIN, os.fsencode(f"{self.folder.resolve()}/.git\n")
        if not origin.is_symlink() or origin.readlink() != self._repository.root:
            origin.unlink(missing_ok=True)
            origin.symlink_to(self._repository.root)
        if not link.exists() or (link.is_file() and link.read_bytes() != text):
            if self._git_dir.exists():
                submodules.relink(self._repository, self.folder, self._git_dir)
                write_durably(self._git_dir / "gitdir", back)
            link.write_bytes(text)
        if not self._git_dir.exists():
            partial = Path(tempfile.mkdtemp(dir=self._ours)) / "git"
            partial.mkdir()
            write_durably(partial / "HEAD", f"{head}\n".encode())
            write_durably(partial / "commondir", b"../..\n")
            write_durably(partial / "gitdir", back)
            self._git_dir.parent.mkdir(exist_ok=True)
            partial.rename(self._git_dir)

    def _attach(self, start: str) -> None:
        """Mend what a step or `git worktree prune` has removed."""
        self._link(start)
        if not (self._git_dir / "index").exists():
            self._git("read-tree", self._head(start))

    def _clear_dead_locks(self) -> None:
        found = list(self._git_dir.glob("*.lock"))
        if found and not running([self.folder.resolve()]):
            for lock in found:
                lock.unlink(missing_ok=True)

    @contextmanager
    def _private_index(self) -> Iterator[Path]:
        """A throwaway copy of the worktree's index."""
        with tempfile.TemporaryDirectory(dir=self._ours, ignore_cleanup_errors=True) as folder:
            index, real = Path(folder, "index"), self._git_dir / "index"
            kept = self._ours / f"index-{stamp(real)}"
            shutil.copy2(kept if kept.exists() else real, index)
            # Git reads every file again that is as new as the index, until it is written anew.
            if not kept.exists() and time.time() > index.stat().st_mtime + 1:
                self._git("update-index", "-q", "--unmerged", "--refresh", index=index)
                for old in self._ours.glob("index-*"):
                    old.unlink()
                os.link(index, kept)
            yield index

    def _capture(self, record: Record, index: Path) -> str:
        """Bring `index` up to the files, and return the snapshot, which no ref keeps yet."""
        private = set(map(os.fsdecode, record.private))
        self._git("add", "--update", "--sparse", index=index)
        entered: set[str] = set()
        while True:
            listed = self._git("ls-files", "-z", "--others", "--exclude-standard", index=index)
            new = [path for path in split_paths(listed) if path not in private]
            nested = {path for path in new if path.endswith("/")} - entered
            if not nested:
                break
            # Git looks inside a nested repository only if the index has an entry there.
            entered |= nested
            entries = [f"100644 {EMPTY_BLOB}\t{path}.actors-entry" for path in nested]
            self._git("update-index", "-z", "--index-info", index=index, input=join_paths(entries))
        if paths := new + [f"{path}.actors-entry" for path in entered]:
            add = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
            self._git(*add, index=index, input=join_paths(paths))
        files = self._git("write-tree", index=index).decode().strip()
        return self._snapshot_of(record, self._head(record.start), files)

    def _snapshot_of(self, record: Record, head: str, files: str | None = None) -> str:
        git, private = self._repository.git, set(map(os.fsdecode, record.private))
        return self._call(snapshot_of, git, record.start, head, files or head, private)

    def _head(self, default: str) -> str:
        text = (self._git_dir / "HEAD").read_bytes()
        if text.startswith(b"ref:"):
            text = self._git("rev-parse", "--revs-only", "HEAD")
        return text.decode().strip() or default

    def _remember(self, record: Record, snapshot: str) -> None:
        if snapshot != record.latest:
            if snapshot != record.start:
                self._call(keep, self._repository, self._snapshots + snapshot, snapshot)
            self._store(replace(record, latest=snapshot))

    def _save(self, record: Record, snapshot: str, but: str | None = None) -> str | None:
        """Put under a ref whatever of the snapshot, and of commits left behind, nothing holds."""
        saved = None
        left = [self._snapshot_of(record, tip) for tip in self._left_behind()]
        held = [commit for commit in (record.delivered, but) if commit]
        for commit in (snapshot, *reversed(left)):
            if commit != record.start and self._unreachable(commit, held):
                name = f"{SAVED}{self.folder.name}/{commit[:12]}"
                self._call(keep, self._repository, name, commit)
                saved = saved or name
                held.append(commit)
        return saved

    def _save_remains(self, record: Record, but: str | None = None) -> str | None:
        """The folder was deleted by hand, which leaves the last snapshot and HEAD."""
        saved = self._save(record, record.latest or record.start, but)
        if self._git_dir.exists():
            head = self._snapshot_of(record, self._head(record.start))
            saved = self._save(record, head, saved or but) or saved
        return saved

    def _left_behind(self) -> list[str]:
        """The commits that a step switched away from, or is in the middle of rebasing."""
        tips = []
        with suppress(FileNotFoundError):
            log = (self._git_dir / "logs" / "HEAD").read_text(errors="replace")
            tips += re.findall(r"^(?!0{40})(\w{40}) .*\tcheckout: ", log, re.MULTILINE)
        tips += [file.read_text().strip() for file in self._git_dir.glob("rebase-*/orig-head")]
        return [tip for tip in dict.fromkeys(tips) if self._unreachable(tip, [])]

    def _unreachable(self, commit: str, held: Sequence[str]) -> bool:
        ours = (f"--glob={WORK}*", f"--glob={FETCHED}*")
        everything = ("--branches", "--tags", "--remotes", *ours, *held)
        ask = ("rev-list", "--ignore-missing", "-1", commit, "--not", *everything, "--")
        return bool(self._repository.run(*ask))

    def _nested(self, snapshot: str) -> list[Path]:
        """The submodules and other repositories among the snapshot's folders."""
        listed = self._repository.run("ls-tree", "-r", "-d", "-z", "--name-only", snapshot)
        folders = [self.folder / path for path in split_paths(listed)]
        found = [folder for folder in folders if (folder / ".git").exists()]
        return [*found, self.folder] if (self.folder / ".git").is_dir() else found

    def _remove_nested(self, snapshot: str, but: str) -> None:
        for nested in set(self._nested(snapshot)) - set(self._nested(but)):
            self._require_nothing_of_its_own(nested)
            remove_tree(nested / ".git")

    def _require_nothing_of_its_own(self, nested: Path) -> None:
        """Its commits can't go under a ref of ours, nor can the edits in a submodule."""
        own, linked = (
            submodules.has_own_commits(self._repository, nested),
            self._is_submodule(nested),
        )
        if own or (linked and self._repository.run("status", "--porcelain", cwd=nested)):
            raise ActorsError(
                f"{nested} is a repository of its own, with work that is on no remote, so "
                f"{self.folder} stays as it is. Push that work, or move or delete that folder."
            )

    def _is_submodule(self, nested: Path) -> bool:
        entry = self._git("ls-files", "-z", "-s", "--", str(nested)).partition(b"\0")[0]
        path = os.fsencode(nested.relative_to(self.folder))
        return entry.startswith(b"160000") and entry.partition(b"\t")[2] == path

    def _has_files(self) -> bool:
        return self.folder.exists() and any(self.folder.iterdir())

    def _resolve(self, revision: str) -> str:
        return self._call(lambda: str(commit_at(self._repository.git, revision).id))

    def _record(self) -> Record | None:
        try:
            return msgspec.msgpack.decode((self._ours / "record").read_bytes(), type=Record)
        except FileNotFoundError:
            return None

    def _store(self, record: Record) -> None:
        write_durably(self._ours / "record", msgspec.msgpack.encode(record))

    def _git(self, *args: str, index: Path | None = None, input: bytes = b"") -> bytes:
        """Both folders are named outright, in case a step has tampered with `.git`."""
        env = {"GIT_DIR": str(self._git_dir), "GIT_WORK_TREE": str(self.folder)}
        if index:
            env["GIT_INDEX_FILE"] = str(index)
        cwd = self.folder if self.folder.exists() else None
        return self._repository.run(*args, cwd=cwd, input=input, env=env)
