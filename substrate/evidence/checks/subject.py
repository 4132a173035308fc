"""What a check is run on, and with. These functions block."""

import hashlib
import os
import platform
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from actors.reducers.errors import ActorsError
from actors.reducers.graph.format import Rpc, Shell, Step
from actors.reducers.runs.job import Job
from actors.substrate.evidence.checks import junit
from actors.substrate.git.repository import Repository, discover, join_paths
from actors.substrate.git.trees import commit_at, differences
from actors.substrate.git.workspaces.history import head_of
from actors.substrate.git.workspaces.worktree import Worktree
from actors.substrate.steps.environment import Environments


class Subject(NamedTuple):
    commit: str = ""
    tree: str = ""
    base_tree: str = ""
    changed: Sequence[str] = ()  # since the base
    lingering: Sequence[str] = ()  # deleted since then for git, which ignores what is still there


def opened(root: Path) -> closing[Repository]:
    if not (repository := discover(root)):
        raise ActorsError(f"{root} is no longer a git repository.")
    return closing(repository)


def subject_of(job: Job, root: Path) -> Subject:
    """In a worktree, it first removes the reports that were left there."""
    if job.origin:
        with opened(root) as repository:
            return _in_worktree(repository, job, job.origin.commit)
    if job.workspace == "checkout":
        with suppress(ActorsError, OSError), opened(root) as repository:  # or it has no commit
            return _in_checkout(repository, job)
    return Subject()


def remove_reports(job: Job) -> None:
    for path in junit.find(folder := Path(job.folder), job.node.junit):
        (folder / path).unlink(missing_ok=True)


def _in_worktree(repository: Repository, job: Job, base: str) -> Subject:
    git, folder = repository.git, Path(job.folder)
    before = commit_at(git, base).tree
    for path in junit.find(folder, job.node.junit):
        if path in before:
            raise ActorsError(
                f"junit names {path}, which is committed, and a report must be new. "
                "Remove that file from the repository, or name another."
            )
    remove_reports(job)
    worktree = Worktree(repository, folder)
    with worktree.turn():
        snapshot = worktree.snapshot()
    now = commit_at(git, snapshot).tree
    changes = differences(before, now)
    written = {path.casefold() for path, (_, new) in changes.items() if new}  # for macOS
    lingering = [it for it in changes if it.casefold() not in written and (folder / it).is_file()]
    return Subject(head_of(git, snapshot), str(now.id), str(before.id), [*changes], lingering)


def _in_checkout(repository: Repository, job: Job) -> Subject:
    """The tree is only named: nothing is added to the user's index or objects."""
    commit = str(commit_at(repository.git, "HEAD").id)
    reports = join_paths(junit.find(folder := Path(job.folder), job.node.junit))
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "info").mkdir()
        Path(scratch, "info/alternates").write_bytes(bytes(repository.common_dir / "objects"))
        env = {
            "GIT_INDEX_FILE": shutil.copy2(repository.git_dir / "index", f"{scratch}/index"),
            "GIT_OBJECT_DIRECTORY": scratch,
        }
        repository.run("add", "--all", env=env)
        drop = ("update-index", "--force-remove", "-z", "--stdin")
        repository.run(*drop, cwd=folder, input=reports, env=env)
        return Subject(commit, repository.run("write-tree", env=env).decode().strip())


def toolchain_of(job: Job, root: Path) -> dict[str, str]:
    """The system, and the program that the command begins with. That is looked up, not run."""
    found = {"system": f"{platform.system()} {platform.release()} {platform.machine()}"}
    if not isinstance(impl := job.node.impl, Shell | Rpc):
        return found
    if not isinstance(path := impl.env.get("PATH"), str):
        inherited = Environments(root, root).of(replace(job, node=Step("")), {})
        path = os.fsdecode(inherited.get(b"PATH", b""))
    with suppress(ValueError, OSError):
        words = shlex.split(impl.run if isinstance(impl, Shell) else impl.command, comments=True)
        word = next((word for word in words if "=" not in word), "")
        word = os.path.join(job.folder, word) if "/" in word else word
        if program := shutil.which(word, path=path):
            with open(program, "rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            found |= {"program": os.path.realpath(program), "sha256": digest}
    return found
