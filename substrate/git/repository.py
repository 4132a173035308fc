"""Finds the user's repository, and is the one way to reach it: by pygit2 or by the git program."""

import asyncio
import os
import re
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TypeVar, TypeVarTuple

import pygit2
from pygit2.enums import ObjectType, Option, RepositoryOpenFlag

from actors.reducers.errors import ActorsError, UnavailableError, UsageError
from actors.substrate.disk.anchor import Anchor

T = TypeVar("T")
Args = TypeVarTuple("Args")

NOBODY = ("actors", "actors@localhost")
# In the record of one of our worktrees, a link to the checkout that it was made from.
ORIGIN = "origin"
SEAT_ORIGIN = "actors-origin"  # the same, in the git folder of a team's seat

# A hook that starts us exports these, and they would point git at the wrong files.
_INHERITED = {
    f"GIT_{name}"
    for name in (
        *("DIR", "WORK_TREE", "IMPLICIT_WORK_TREE", "COMMON_DIR", "INDEX_FILE", "PREFIX"),
        *("NAMESPACE", "OBJECT_DIRECTORY", "ALTERNATE_OBJECT_DIRECTORIES", "QUARANTINE_PATH"),
        *("GLOB_PATHSPECS", "NOGLOB_PATHSPECS", "ICASE_PATHSPECS"),
    )
}
_ENVIRONMENT = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "LC_ALL": "C",
}
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsync=committed,reference,index",
    "core.fsyncMethod=batch",
    "core.safecrlf=false",
    "fastimport.unpackLimit=0",
    "submodule.recurse=false",
    "index.sparse=false",  # `update-index` mishandles a sparse one; git folds it up again later
    # These three would start daemons, which would inherit `hold_fds`.
    "core.fsmonitor=",
    "gc.auto=0",
    "maintenance.auto=false",
)
# Git does not always say why it can't write. And a file such as yarn.lock is no lock.
_PASSING = re.compile(
    r"no space left|diskspace|quota exceeded|file too large|unable to write"
    r"| lock(ed)?\b|\.lock': file exists",
    re.IGNORECASE,
)
_LASTING = (PermissionError, FileExistsError, NotADirectoryError, IsADirectoryError)

pygit2.option(Option.ENABLE_FSYNC_GITDIR, True)
pygit2.option(Option.SET_OWNER_VALIDATION, False)  # git has judged that, in `discover`
# By default a folder of over 100 files is parsed again for every path looked up in it.
pygit2.option(Option.SET_CACHE_OBJECT_LIMIT, ObjectType.TREE, 4 << 20)
# Each commit adds a version of the orders' folder, so it fills, at a few times this size in memory.
pygit2.option(Option.SET_CACHE_MAX_SIZE, 4 << 20)
# By default each pack that was ever read stays open, even once `git gc` has deleted it.
pygit2.option(Option.SET_MWINDOW_FILE_LIMIT, 64)


class Repository:
    """`root` is the user's checkout. `git` is not thread-safe: use it only inside `call`."""

    def __init__(self, root: Path, git_dir: Path, common_dir: Path) -> None:
        self.root = root
        self.git_dir = git_dir
        self.common_dir = common_dir
        self.hold_fds: tuple[int, ...] = ()  # every git child keeps these open while it lives
        self.git = pygit2.Repository(str(git_dir), RepositoryOpenFlag.NO_SEARCH)
        self._anchor = Anchor(common_dir)
        self._thread = ThreadPoolExecutor(1, "git")
        self._twins: list[Repository] = []

    def twin(self) -> "Repository":
        """The same repository on another thread, for work that starts no git program."""
        self._twins.append(Repository(self.root, self.git_dir, self.common_dir))
        return self._twins[-1]

    async def call(self, fn: Callable[[*Args], T], *args: *Args) -> T:
        """Run `fn` on the repository's one thread. Once begun it finishes, even if cancelled."""
        with self.plain_errors():
            return await asyncio.get_running_loop().run_in_executor(self._thread, fn, *args)

    def call_blocking(self, fn: Callable[[*Args], T], *args: *Args) -> T:
        """`call`, from another worker thread."""
        return self._thread.submit(fn, *args).result()

    @contextmanager
    def plain_errors(self) -> Iterator[None]:
        """Whatever was read or written as the repository moved counts for nothing."""
        self._anchor.require()
        try:
            yield
        except Exception as error:
            self._anchor.require()
            if isinstance(error, OSError | pygit2.GitError):
                passing = isinstance(error, OSError) and not isinstance(error, _LASTING)
                raise _failure(self.root, str(error), passing=passing) from error
            raise
        self._anchor.require()

    def run(
        self,
        *args: str,
        cwd: Path | None = None,
        input: bytes = b"",
        env: Mapping[str, str] | None = None,
    ) -> bytes:
        """Run the git program, from any thread, and return its output. A failure raises."""
        done = _git(args, cwd or self.root, input, env or {}, self.hold_fds)
        if done.returncode:
            cause = f"`git {args[0]}` said: {_complaint(done)}"
            raise _failure(cwd or self.root, cause, passing=done.returncode < 0)
        return done.stdout

    def current_branch(self) -> str | None:
        """The user's branch, even before its first commit; None if HEAD is detached."""
        return branch_at(self.git_dir / "HEAD")

    def signature(self) -> pygit2.Signature:
        """Who our commits are by, and now."""
        return pygit2.Signature(*self._identity)

    @cached_property
    def _identity(self) -> tuple[str, str]:
        ask = ("-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT")
        ident = _git(ask, self.root, b"", {}, self.hold_fds).stdout.decode(errors="replace")
        name, _, rest = ident.partition(" <")
        email = rest.partition(">")[0]
        return (name, email) if name and email else NOBODY

    def close(self) -> None:
        for twin in self._twins:
            twin.close()
        self._thread.shutdown()
        self.git.free()


def discover(folder: Path) -> Repository | None:
    """The repository around `folder`. From a run's worktree, the checkout it was made from."""
    folder = folder.resolve()
    if not any((f / ".git").exists() or _is_git_dir(f) for f in (folder, *folder.parents)):
        return None
    ask = ("rev-parse", "--show-toplevel", "--absolute-git-dir", "--git-common-dir")
    done = _git(ask, folder, b"", {}, ())
    if done.returncode:
        if "not a git repository (or any" in _complaint(done):
            return None
        raise UsageError(f"{folder}: {_why_git_refuses(_complaint(done))}")
    root, git_dir, common_dir = (
        (folder / line).resolve() for line in os.fsdecode(done.stdout).split("\n")[:3]
    )
    origin = records_dir(common_dir) / git_dir.name / ORIGIN
    if git_dir == common_dir:
        origin = git_dir / SEAT_ORIGIN
    if origin.is_symlink():
        if not origin.is_dir():
            raise UsageError(
                f"{root} is a run's worktree, and {origin.readlink()}, which it was made from, "
                "is gone. Run actors in your own checkout."
            )
        return discover(origin)
    try:
        return Repository(root, git_dir, common_dir)
    except (pygit2.GitError, ValueError) as error:
        raise UsageError(f"{root}: {_why_pygit2_refuses(str(error))}") from error


def records_dir(common_dir: Path) -> Path:
    """Holds a folder for each of our worktrees, named as git's own under `worktrees/` is."""
    return common_dir / "actors" / "worktrees"


def branch_at(file: Path) -> str | None:
    """The branch named by a file such as HEAD, if the file exists and names one."""
    try:
        text = os.fsdecode(file.read_bytes()).strip().removeprefix("ref: ")
    except (FileNotFoundError, NotADirectoryError):
        return None
    return text.removeprefix("refs/heads/") if text.startswith("refs/heads/") else None


def split_paths(output: bytes) -> list[str]:
    """What git prints under `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


def join_paths(paths: Sequence[str]) -> bytes:
    """What git reads under `-z`."""
    return os.fsencode("".join(f"{path}\0" for path in paths))


def git_command(args: Sequence[str]) -> list[str]:
    return ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *args]


def git_environment(extra: Mapping[str, str]) -> dict[str, str]:
    clean = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    return {**clean, **_ENVIRONMENT, **extra}


def _is_git_dir(folder: Path) -> bool:
    return (folder / "HEAD").is_file() and (folder / "objects").is_dir()


def _git(
    args: Sequence[str], cwd: Path, input: bytes, env: Mapping[str, str], fds: tuple[int, ...]
) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            git_command(args),
            cwd=cwd,
            input=input,
            capture_output=True,
            env=git_environment(env),
            pass_fds=fds,
            start_new_session=True,
        )
    except FileNotFoundError as error:
        if error.filename != "git":
            raise
        raise UsageError(
            "The git program is not installed. Install it, or add it to PATH."
        ) from None


def _complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    return done.stderr.decode(errors="replace").strip() or f"exit status {done.returncode}"


def _failure(folder: Path, cause: str, *, passing: bool = False) -> ActorsError:
    # The same trouble must read the same each time, or every retry would report it.
    cause = re.sub(r"\b(tmp_(?:object_git2|obj|ref)_)\w+", r"\1*", cause)
    cause = re.sub(r"/tmp\w{8}/", "/tmp*/", cause)
    if passing or _PASSING.search(cause):
        return UnavailableError(f"{folder}: git can't do its work for now: {cause}")
    return ActorsError(f"{folder}: git failed: {cause}")


def _why_git_refuses(complaint: str) -> str:
    if "dubious ownership" in complaint or "unsafe repository" in complaint:
        return (
            "the repository belongs to another user, so git won't use it. Run as that user, "
            "or trust it with `git config --global --add safe.directory <its path>`."
        )
    if "must be run in a work tree" in complaint:
        return (
            "this is a bare repository or a .git folder, so it has no files to work on. "
            "Run actors in a checkout, such as one made by `git clone`."
        )
    return _why_pygit2_refuses(complaint)


def _why_pygit2_refuses(complaint: str) -> str:
    if "refstorage" in complaint.lower() or "reftable" in complaint:
        return (
            "the repository keeps its refs in the reftable format, which actors can't use. "
            "Convert it with `git refs migrate --ref-format=files`."
        )
    if "sha256" in complaint:
        return (
            "the repository uses SHA-256 object names, which actors can't use. "
            "Use one made with `git init --object-format=sha1`."
        )
    return f"the repository can't be opened: {complaint}. Repair it, or use a fresh clone."
