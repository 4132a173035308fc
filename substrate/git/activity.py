"""What people are doing in a repository: its checkouts, unfinished operations, running commands.

Lock files don't tell the whole story. `git commit` holds none while its hooks and editor run,
and `git switch` none between changing the files and changing HEAD, so we look at processes too.
"""

import os
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

import pygit2

from actors.substrate.disk.folders import names_in
from actors.substrate.git.repository import Repository, branch_at

SWITCHING = frozenset({"checkout", "switch", "rebase", "bisect"})
COMMITTING = SWITCHING | {
    "commit",
    "merge",
    "pull",
    "cherry-pick",
    "revert",
    "am",
    "stash",
    "reset",
}

# The file that marks each unfinished operation, and the command that finishes it.
UNFINISHED = {
    "rebase-merge": "rebase",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick",
    "BISECT_START": "bisect",
}
_OPTIONS_WITH_VALUE = ("-c", "-C", "--git-dir", "--work-tree", "--namespace", "--config-env")


class Checkout(NamedTuple):
    folder: Path
    git_dir: Path

    def branch(self) -> str | None:
        return branch_at(self.git_dir / "HEAD")

    def operation(self) -> str | None:
        """The git command that was begun here and is not finished."""
        return next((c for mark, c in UNFINISHED.items() if (self.git_dir / mark).exists()), None)

    def returns_to(self, branch: str) -> bool:
        """Whether a rebase or bisection has left `branch` for now, and will come back to it."""
        for name in ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"):
            if {branch, f"refs/heads/{branch}"} & _lines(self.git_dir / name):
                return True
        return f"refs/heads/{branch}" in _lines(self.git_dir / "rebase-merge/update-refs")


class Command(NamedTuple):
    pid: int
    name: str
    folder: Path


def checkouts(repository: Repository) -> list[Checkout]:
    """Every worktree that still has its folder, the user's own first."""
    return _checkouts(repository, _linked(repository))


def users_of(repository: Repository, branch: str) -> list[Checkout]:
    """The checkouts that are on `branch`, or will come back to it."""
    found = _checkouts(repository, filterfalse(_is_only_detached, _linked(repository)))
    return [it for it in found if it.branch() == branch or it.returns_to(branch)]


def running(folders: Collection[Path], names: Collection[str] | None = None) -> list[Command]:
    """The git commands at work in these folders. Git moves to the top of its worktree first."""
    return [it for it in _commands(names) if it.folder in folders]


def switching(repository: Repository) -> list[Command]:
    """The git commands that may be taking any of its checkouts to another branch."""
    commands = _commands(SWITCHING)
    folders = {it.folder for it in checkouts(repository)} if commands else set()
    return [it for it in commands if it.folder in folders]


def _linked(repository: Repository) -> list[str]:
    """Git's own folder of each linked worktree."""
    top = repository.common_dir / "worktrees"
    return [f"{top}/{name}" for name in names_in(top)]


def _checkouts(repository: Repository, linked: Iterable[str]) -> list[Checkout]:
    common = repository.common_dir
    found = {repository.git_dir: repository.root}
    if common not in found and (main := pygit2.Repository(str(common)).workdir):
        found[common] = Path(main)
    for git_dir in map(Path, linked):
        for line in _lines(git_dir / "gitdir"):
            if (dot_git := git_dir / line).exists():
                found.setdefault(git_dir, dot_git.parent.resolve())
    return [Checkout(folder, git_dir) for git_dir, folder in found.items()]


def _is_only_detached(git_dir: str) -> bool:
    """As the worktree of each parked order is. There may be thousands, so this uses no Path."""
    try:
        with open(f"{git_dir}/HEAD", "rb", buffering=0) as head:
            return head.read(3) != b"ref" and UNFINISHED.keys().isdisjoint(os.listdir(git_dir))
    except OSError:
        return False


def _commands(names: Collection[str] | None) -> list[Command]:
    found = _from_proc() if sys.platform == "linux" else _from_psutil()
    commands = (Command(pid, _subcommand(words), folder) for pid, words, folder in found)
    return [command for command in commands if names is None or command.name in names]


def _lines(file: Path) -> set[str]:
    try:
        return set(os.fsdecode(file.read_bytes()).splitlines())
    except (FileNotFoundError, NotADirectoryError):
        return set()


def _subcommand(words: list[str]) -> str:
    rest = iter(words[1:])
    for word in rest:
        if word in _OPTIONS_WITH_VALUE:
            next(rest, None)
        elif word == "stash" and next(rest, "") in ("list", "show"):
            return "log"  # these only read, and may sit in a pager all night
        elif not word.startswith("-"):
            return word
    return ""


def _from_proc() -> Iterator[tuple[int, list[str], Path]]:
    """Several times as fast as psutil, and a write to a branch looks three times."""
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):  # it has ended, or is another user's
            if os.readlink(f"/proc/{pid}/exe").endswith("/git"):
                words = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")
                yield int(pid), words, Path(os.readlink(f"/proc/{pid}/cwd"))


def _from_psutil() -> Iterator[tuple[int, list[str], Path]]:
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.name() == "git":
                yield process.pid, process.cmdline(), Path(process.cwd())
