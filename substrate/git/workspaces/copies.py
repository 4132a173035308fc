"""Brings the files that a process lists under `copy` from the user's checkout into a worktree."""

import filecmp
import glob
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from actors.reducers.errors import UsageError
from actors.substrate.git.repository import Repository
from actors.substrate.git.trees import commit_at, item_at


def matching(root: Path, patterns: Sequence[str]) -> dict[str, bool]:
    """Each file that the patterns name, and whether to copy what it links to.

    A link inside a copied folder stays a link, since it usually points at a neighbour.
    """
    files: dict[str, bool] = {}
    for pattern in patterns:
        parts = PurePosixPath(pattern).parts
        if not parts or parts[0] == "/" or ".." in parts:
            raise UsageError(
                f"`copy` names {pattern!r}, which is not inside the project. "
                "Give a path from the top of the repository, such as `.env`."
            )
        found = glob.glob(pattern, root_dir=root, recursive=True, include_hidden=True)
        for match in map(os.path.normpath, [pattern] if (root / pattern).exists() else found):
            if (root / match).is_dir():
                for path in _inside(root, match):
                    files.setdefault(path, False)
            elif (root / match).is_file():
                files[match] = True
    return {path: follow for path, follow in files.items() if ".git" not in path.split("/")}


def differs(repository: Repository, folder: Path, path: str) -> bool:
    """A tracked file that a pattern happens to match is no copy, unless the user has edited it."""
    theirs, ours = repository.root / path, folder / path
    if not os.path.lexists(ours):
        return True
    if ours.is_symlink() or not (ours.is_file() and theirs.is_file()):
        return False
    return not (filecmp.cmp(theirs, ours, shallow=False) or _is_as_committed(repository, path))


def bring(root: Path, folder: Path, path: str, *, follow: bool) -> None:
    target = folder / path
    if not target.parent.resolve().is_relative_to(folder.resolve()):
        return  # a tracked link leads out of the worktree, where nothing is ours to write
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    shutil.copy2(root / path, target, follow_symlinks=follow)


def _is_as_committed(repository: Repository, path: str) -> bool:
    """By its content, since `git status` overlooks a file that is marked `skip-worktree`."""
    git = repository.git
    item = repository.call_blocking(
        lambda: None if git.head_is_unborn else item_at(commit_at(git, "HEAD").tree, path)
    )
    return item is not None and repository.run("hash-object", "--", path).decode()[:-1] == item.id


def _inside(root: Path, top: str) -> Iterator[str]:
    for folder, folders, files in os.walk(root / top):
        for path in (Path(folder, name) for name in folders + files):
            if path.is_symlink() or path.is_file():
                yield str(path.relative_to(root))
