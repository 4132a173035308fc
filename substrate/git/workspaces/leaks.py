"""Worktrees whose work becomes no commit for review if it holds a secret."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pygit2
from anyio import to_thread
from pygit2.enums import FileMode, RepositoryOpenFlag

from actors.ports.workspaces import Committed, Place
from actors.reducers.errors import UndeliverableError, abridged
from actors.reducers.masking import Masks
from actors.substrate.git.repository import Repository
from actors.substrate.git.trees import Item, commit_at, differences
from actors.substrate.git.workspaces.worktrees import Worktrees

_MOST_SHOWN = 5


class ScreenedWorktrees(Worktrees):
    def __init__(
        self, repository: Repository, home: Path, prefix: str, masks: Callable[[], Masks]
    ) -> None:
        super().__init__(repository, home, prefix)
        self._masks = masks

    async def commit(
        self, place: Place, base: str, snapshot: str, message: str, leave_out: Sequence[str]
    ) -> Committed | None:
        if why := await self.unfit(base, snapshot):
            raise UndeliverableError(
                f"The work was not put on a branch, because {why} "
                f"The work is in {self.folder(place)}."
            )
        return await super().commit(place, base, snapshot, message, leave_out)

    async def unfit(self, base: str, snapshot: str) -> str:
        """Why the snapshot must not leave this machine, and what to do; or ""."""
        if not (masks := self._masks()):
            return ""
        with self._repository.plain_errors():
            return await to_thread.run_sync(why_unfit, self._repository, base, snapshot, masks)


def why_unfit(repository: Repository, base: str, snapshot: str, masks: Masks) -> str:
    """As `ScreenedWorktrees.unfit`, but it blocks."""
    if not (masks and (leaks := _leaks(repository, base, snapshot, masks))):
        return ""
    return (
        f"{'; '.join(abridged(leaks, _MOST_SHOWN))}. Have the step keep the secret out of what "
        "git records, or list the file in .gitignore, and run it again."
    )


def _leaks(repository: Repository, base: str, snapshot: str, masks: Masks) -> list[str]:
    # A handle of its own, so that a long search does not hold up the renewal of leases.
    git = pygit2.Repository(str(repository.git_dir), RepositoryOpenFlag.NO_SEARCH)
    try:
        search = _Search(git, commit_at(git, base), masks)
        return list(dict.fromkeys(search.up_to(commit_at(git, snapshot))))
    finally:
        git.free()


class _Search:
    """What a file held at the base is the user's own doing, and is not counted."""

    def __init__(self, git: pygit2.Repository, base: pygit2.Commit, masks: Masks) -> None:
        self._git = git
        self._base = base
        self._masks = masks
        self._seen: set[tuple[str, str]] = set()

    def up_to(self, head: pygit2.Commit) -> Iterator[str]:
        yield from self._files(head, "")
        walk = self._git.walk(head.id)
        walk.hide(self._base.id)
        for commit in walk:
            named = f"the step's commit {commit.short_id}"
            for name in self._masks.found_in(commit.read_raw()).values():
                yield f"the message or author of {named} holds the secret {name}"
            yield from self._files(commit, f" in {named}")

    def _files(self, commit: pygit2.Commit, where: str) -> Iterator[str]:
        for path, (old, new) in sorted(differences(self._base.tree, commit.tree).items()):
            if new is None or (path, new.id) in self._seen:
                continue
            self._seen.add((path, new.id))
            shown = f"{self._masks.text(path)}{where}"
            if old is None:
                for name in self._masks.found_in(os.fsencode(path)).values():
                    yield f"the name of {shown} holds the secret {name}"
            if found := self._found_in(new):
                for form in sorted(found.keys() - self._found_in(old).keys()):
                    yield f"{shown} holds the secret {found[form]}"

    def _found_in(self, item: Item | None) -> dict[bytes, str]:
        if item is None or item.mode == FileMode.COMMIT:
            return {}
        return self._masks.found_in(self._git[item.id].read_raw())
