"""The SeatFolder port: a repository of the seat's own, which shares no ref with the project.

Beside it is a second git folder that only we use, with an index of the base. So what the seat does
to its own `.git` changes nothing in how its files are read.
"""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import pygit2
from anyio import to_thread
from pygit2.enums import ObjectType

from actors.ports.seats import SeatFolder
from actors.reducers.errors import ActorsError, RefusedError, UnavailableError
from actors.reducers.team.files.carried import (
    Candidate,
    Carried,
    Content,
    History,
    decoded,
    encoded,
    require_small,
    require_sound,
)
from actors.substrate.disk.folders import remove_tree
from actors.substrate.disk.locks import exclusive
from actors.substrate.git.repository import SEAT_ORIGIN, Repository, join_paths, split_paths
from actors.substrate.git.trees import commit_at, differences, item_at
from actors.substrate.seats import disk
from actors.substrate.seats.capturing import Capture
from actors.substrate.seats.project import MODES, contents_at

T = TypeVar("T")

_KINDS = {int(mode): kind for kind, mode in MODES.items()}
_MOST_TIPS = 200
_TURN_S = 600.0


class GitSeatFolder:
    """It borrows the objects of `clone`. `origin` is the project, if that is on this host."""

    def __init__(self, home: Path, base: str, clone: Path | None, origin: Path | None) -> None:
        self._home = home
        self._base = base
        self._clone = clone
        self._origin = origin
        self._folder, self._ours, self._index = home / "work", home / "git", home / "index"
        self.path = str(self._folder)

    def exists(self) -> bool:
        return self._index.exists() and self._folder.exists()

    async def have(self) -> list[str]:
        def tips(clone: Path) -> list[str]:
            git = pygit2.Repository(str(clone))
            branches = (git.branches[name] for name in list(git.branches)[:_MOST_TIPS])
            return [str(it.target) for it in branches if isinstance(it.target, pygit2.Oid)]

        return await to_thread.run_sync(tips, self._clone) if self._clone else []

    async def create(self, history: History, carried: Carried | None) -> None:
        def create() -> None:
            self._home.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with exclusive(self._home.parent / ".lock", _TURN_S):
                if not self.exists():
                    remove_tree(self._index)
                    remove_tree(self._home)
                    self._create(history, carried)

        await self._blocking(create)

    async def move(self, to: SeatFolder) -> None:
        home = Path(to.path).parent
        await self._blocking(partial(remove_tree, home))
        await self._blocking(partial(self._home.rename, home))

    async def note(self, *marks: str) -> None:
        def note() -> None:
            with (self._home / "marks").open("a") as file:
                file.write("".join(f"{mark}\n" for mark in marks))

        await self._blocking(note)

    async def has_noted(self, mark: str) -> bool:
        file = self._home / "marks"
        return await self._blocking(lambda: file.exists() and mark in file.read_text().split())

    async def contents(self, commit: str, paths: Collection[str]) -> list[bytes]:
        return await self._with_ours(lambda ours: contents_at(ours.git, commit, paths))

    async def capture(self) -> Carried:
        def capture(ours: Repository) -> Carried:
            def listed(*args: str) -> list[str]:
                return split_paths(self._git(ours, self._index, *args, "-z"))

            others = ("ls-files", "--others", "--exclude-standard")
            return Capture(self._folder, self._base, ours.run).of(
                listed("diff-files", "--name-only"),
                listed(*others),
                listed(*others, "--ignored", "--directory", "--no-empty-directory"),
            )

        return await self._with_ours(capture)

    async def candidate(self) -> Candidate:
        return await self._with_ours(self._candidate)

    async def remove(self) -> None:
        for path in (self._index, self._home):  # so that no half of a folder seems to exist
            await self._blocking(partial(remove_tree, path))

    def _create(self, history: History, carried: Carried | None) -> None:
        borrowed = self._clone / "objects" if self._clone else None
        _prepare(pygit2.init_repository(self._ours, bare=True), borrowed, history)
        _prepare(pygit2.init_repository(self._folder), Path("../../../git/objects"), history)
        theirs, index = self._folder / ".git", self._home / "index.partial"
        (theirs / "HEAD").write_text(f"{self._base}\n")
        if self._origin:
            (theirs / SEAT_ORIGIN).symlink_to(self._origin)
        with closing(Repository(self._home, self._ours, self._ours)) as ours:
            self._git(ours, index, "index-pack", "--stdin", input=history.pack)
            self._git(ours, index, "read-tree", "--reset", "-u", self._base)
        shutil.copy2(index, theirs / "index")
        try:
            if carried:
                _restore(self._folder, carried)
        except (KeyError, ValueError) as error:
            raise RefusedError(
                f"The saved work is damaged ({error!r}). `accept-orphan --fresh` starts without it."
            ) from None
        index.rename(self._index)

    def _candidate(self, ours: Repository) -> Candidate:
        others = ("ls-files", "-z", "--others", "--exclude-standard")
        new = split_paths(self._git(ours, self._index, *others))
        changes = split_paths(self._git(ours, self._index, "diff-files", "-z", "--raw"))
        edited = dict(zip(changes[1::2], changes[::2], strict=True))
        nested = [path for path in new if path.endswith("/")]
        if nested := nested + [path for path, how in edited.items() if how.startswith(":160000")]:
            raise RefusedError(
                f"{encoded(nested[0])} is a git repository of its own, whose files a seat can't "
                "submit. Remove its .git folder, list it in .gitignore, or undo the change."
            )
        paths = {*new, *edited, *self._forced(ours)}
        present = {path for path in paths if disk.is_file(self._folder, path)}
        require_small(len(new), sum((self._folder / it).lstat().st_size for it in {*new} & present))
        with tempfile.TemporaryDirectory(dir=self._home) as scratch:
            index = Path(shutil.copy2(self._index, scratch))
            for how, some in (("--force-remove", paths - present), ("--add", present)):
                update = ("update-index", how, "--replace", "-z", "--stdin")
                self._git(ours, index, *update, input=join_paths(sorted(some)))
            id = self._git(ours, index, "write-tree").decode().strip()
        tree = ours.git[id].peel(pygit2.Tree)
        if skipped := [path for path in sorted(present) if not item_at(tree, path)]:
            raise RefusedError(f"Git takes no file named {encoded(skipped[0])}. Rename it.")
        found = differences(commit_at(ours.git, self._base).tree, tree)
        files = {
            encoded(path): Content(ours.git[new.id].read_raw(), _KINDS[new.mode]) if new else None
            for path, (_, new) in sorted(found.items())
        }
        return Candidate(self._base, files)

    def _forced(self, ours: Repository) -> list[str]:
        """The ignored files that the seat has added all the same."""
        with suppress(ActorsError):
            if (theirs := self._folder / ".git" / "index").exists():
                ask = ("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
                return split_paths(self._git(ours, theirs, *ask))
        return []

    def _git(self, ours: Repository, index: Path, *args: str, input: bytes = b"") -> bytes:
        env = {"GIT_DIR": self._ours, "GIT_WORK_TREE": self._folder, "GIT_INDEX_FILE": index}
        named = {name: str(path) for name, path in env.items()}
        return ours.run(*args, cwd=self._folder, input=input, env=named)

    async def _with_ours(self, work: Callable[[Repository], T]) -> T:
        def run() -> T:
            with closing(Repository(self._home, self._ours, self._ours)) as ours:
                return work(ours)

        return await self._blocking(run)

    async def _blocking(self, work: Callable[[], T]) -> T:
        try:
            return await to_thread.run_sync(work)
        except (OSError, pygit2.GitError) as error:
            kind = UnavailableError if getattr(error, "errno", 0) == errno.ENOSPC else ActorsError
            raise kind(f"The seat's folder {self.path} can't be used: {error}") from error


def _prepare(git: pygit2.Repository, borrowed: Path | None, history: History) -> None:
    """No filter or setting of this host may change the bytes of a file."""
    git_dir = Path(git.path)
    git.config["core.autocrlf"] = False
    (git_dir / "info").mkdir(exist_ok=True)
    (git_dir / "info" / "attributes").write_text("* -filter\n")
    if borrowed:
        (git_dir / "objects" / "info" / "alternates").write_bytes(os.fsencode(f"{borrowed}\n"))
    if history.shallow:
        (git_dir / "shallow").write_bytes(history.shallow)
    git.free()


def _restore(folder: Path, carried: Carried) -> None:
    work, contents = carried.work, carried.contents
    require_sound(work)
    for name in work.files:
        disk.clear(folder, decoded(name))
    for name, repository in work.repositories.items():
        git = pygit2.init_repository(disk.make_folder(folder, name and decoded(name)))
        for digest in repository.objects:
            kind, _, data = contents[digest].partition(b"\0")
            git.write(ObjectType[kind.decode().upper()], data)
        for path, file in repository.state.items():
            disk.write(Path(git.path), decoded(path), file.mode, contents[file.digest])
        git.free()
    for name, kept in work.files.items():
        if kept:
            disk.write(folder, decoded(name), kept.mode, contents[kept.digest])
