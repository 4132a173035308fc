"""Repositories inside a worktree. No snapshot or ref of ours can hold what is in a submodule."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from actors.substrate.git.repository import Repository, split_paths


def unsaved(repository: Repository, folder: Path, now: str, start: str) -> Iterator[str]:
    """A sentence, and its fix, for each submodule of commit `now` that has work of its own."""
    return _unsaved(repository, repository.root, folder, now, start)


def has_own_commits(repository: Repository, folder: Path, but: Sequence[str] = ()) -> bool:
    ask = ("rev-list", "--ignore-missing", "-1", "--exclude=refs/tags/*", "--all")
    return bool(repository.run(*ask, "--not", "--remotes", *but, "--", cwd=folder))


def relink(repository: Repository, folder: Path, git_dir: Path) -> None:
    """After a move, tell a worktree's submodules and their git folders where each other are."""
    modules = git_dir / "modules"
    if not modules.exists():
        return
    for parent, _, files in os.walk(folder):
        if ".git" in files:
            link = Path(parent, ".git")
            name = os.fsdecode(link.read_bytes()).partition(f"/{git_dir.name}/modules/")[2]
            if name and (own := modules / name.removesuffix("\n")).is_dir():
                repository.run("config", "--file", str(own / "config"), "core.worktree", parent)
                link.write_bytes(os.fsencode(f"gitdir: {own}\n"))


def _unsaved(
    repository: Repository, objects: Path, folder: Path, now: str, start: str
) -> Iterator[str]:
    for path in _links(repository, objects, now):
        module = folder / path
        if not (module / ".git").exists():
            if any(files for _, _, files in os.walk(module)):
                yield (
                    f"{module} is a submodule that is not initialised, so git ignores the files "
                    "that were put there. Have the step write them elsewhere, or run `git "
                    "submodule update --init` first and then commit and push them there."
                )
            continue
        # It may have been fetched by its id, which leaves no remote branch to hold it.
        given = _links(repository, objects, start).get(path)
        ask = ("status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none")
        if repository.run(*ask, cwd=module):
            yield (
                f"{module} is a submodule with uncommitted changes. Have the step commit and "
                "push them there, or leave the submodule alone."
            )
        elif has_own_commits(repository, module, [given] if given else []):
            yield (
                f"{module} is a submodule with commits that are on no remote, so nobody else "
                "could check them out. Have the step push them."
            )
        else:
            yield from _unsaved(repository, module, module, "HEAD", "HEAD")


def _links(repository: Repository, objects: Path, commit: str) -> dict[str, str]:
    """The commit of each submodule, by its path."""
    listed = split_paths(repository.run("ls-tree", "-r", "-d", "-z", commit, cwd=objects))
    entries = (line.split("\t", 1) for line in listed if line.startswith("160000"))
    return {path: about.split()[2] for about, path in entries}
