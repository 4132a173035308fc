"""The rolling pull request, which carries every write to the orders of a protected branch.

Its branch only grows until it is merged, so the commits that a person adds to it stay.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

import pygit2
from pygit2.enums import SortMode

from actors.ports.corpus import Deferred, Moved
from actors.reducers.errors import ActorsError, UnavailableError
from actors.substrate.disk.durable import write_durably
from actors.substrate.git.merging import applied, conflicted
from actors.substrate.git.remote.pushes import Pushed, Refused, Update
from actors.substrate.git.trees import commit_at, descends, edited, item_at, new_commit, writing
from actors.substrate.github.forge import Forge

if TYPE_CHECKING:
    from actors.substrate.github.client import Pull

_TITLE = "Update the work orders"
_BODY = (
    "actors may not push to this branch, so the orders that it closes, adds and promotes gather "
    "here. Closed orders already count as done. New and promoted ones run once this is merged."
)


class _ConflictError(Exception):
    """Its arguments are the paths."""


class RollingPull:
    def __init__(self, forge: Forge) -> None:
        self.branch = f"{forge.prefix}-orders/{forge.target.name}"
        self._forge = forge
        self._remote = forge.remote
        self._repository = forge.remote.repository
        self._git = self._repository.git
        self._address = self._repository.common_dir / "actors" / "rolling-pull"

    def address(self) -> str:
        known = self._address.read_text() if self._address.exists() else f"from {self.branch}"
        return f"the pull request {known}"

    async def propose(self, on: str, commit: str) -> Deferred | Moved:
        github, target = await self._forge.client(), self._forge.target
        held = await self._remote.fetch(self.branch)
        pull = await github.find(self.branch)
        if await target.fetch() != on:  # after the pull request, so that it has any merge
            return Moved()
        if pull and pull.state == "merged" and held:
            await self._forge.has_head(pull)
        try:
            head = await self._repository.call(self._extended, held, pull, on, commit)
        except _ConflictError as error:
            return Deferred(
                f"{target.label} is protected, and {self.branch}, which gathers the changes for "
                f"it, conflicts with it in {', '.join(error.args[:3])}. Resolve that"
                f"{f' in {pull.url}' if pull and pull.state == 'open' else ''}."
            )
        if head != held:
            outcome = await self._remote.push(Update(self.branch, held, head))
            if isinstance(outcome, Refused):
                return Deferred(
                    f"{target.label} is protected, and {self._remote.name} refused the branch "
                    f"{self.branch} for a pull request too: {outcome.reason}"
                )
            if not isinstance(outcome, Pushed):
                return Moved()
        pull = await github.open(self.branch, head, target.name, _TITLE, _BODY)
        if pull.state != "open":
            return Moved()
        await self._repository.call(write_durably, self._address, pull.url.encode())
        reason = f"{target.label} is protected, so the change to its orders waits in {pull.url}."
        return Deferred(f"{reason} Merge that pull request.", proposed=True)

    async def restore(self, paths: Callable[[str, str], Awaitable[list[str]]]) -> None:
        call, target = self._repository.call, self._forge.target
        held = await self._remote.fetch(self.branch)
        pull = await (await self._forge.client()).find(self.branch)
        tip = await target.fetch()  # after the pull request, so that it has any merge
        if not held or (pull and pull.state == "merged" and pull.head == held):
            return
        fork = str(await call(self._git.merge_base, held, tip) or held)
        if not (files := await paths(fork, held)):
            return
        head = await call(self._restored, held, fork, files)
        outcome = await self._remote.push(Update(self.branch, held, head))
        if isinstance(outcome, Refused):
            raise ActorsError(f"{self._remote.name} refused {self.branch}: {outcome.reason}")
        if not isinstance(outcome, Pushed):
            raise UnavailableError(f"{self.branch} moved meanwhile.")
        await target.fetch()  # it may have been merged just before that push

    async def tidy(self) -> None:
        if not await self._repository.call(self._remote.known, self.branch):
            return
        held = await self._remote.fetch(self.branch)
        if held is None:
            self._address.unlink(missing_ok=True)
            return await self._remote.forget(self.branch)
        pull = await (await self._forge.client()).find(self.branch)
        if pull and pull.state == "merged" and pull.head == held:
            await self._remote.push(Update(self.branch, held, None))
            self._address.unlink(missing_ok=True)

    def _extended(self, held: str | None, pull: "Pull | None", on: str, commit: str) -> str:
        """The branch's next head. It is `held` if the pull request has the change already.

        No change hides in a merge commit, since merging by rebase would lose it.
        """
        git, me = self._git, self._repository.signature()
        if held is None or descends(git, on, held):
            return commit
        if pull and pull.state == "merged" and pull.head in git and descends(git, held, pull.head):
            start = on
            for late in self._added(held, since=(pull.head, on)):
                start = self._picked(late, start)
            return self._picked(commit_at(git, commit), start)
        start = held
        if not descends(git, held, on):
            tree = self._merged(str(git.merge_base(held, on) or on), held, on)
            message = f"Merge {self._forge.target.name}\n"
            start = str(new_commit(git, me, message, tree, [held, on]))
        head = self._picked(commit_at(git, commit), start)
        if head != start:
            return head
        if pull and pull.state == "closed" and pull.carries(held):  # a new one needs a new head
            tree = commit_at(git, start).tree_id
            return str(new_commit(git, me, "Propose the changes again\n", tree, [start]))
        return held

    def _restored(self, held: str, fork: str, files: Sequence[str]) -> str:
        git, me = self._git, self._repository.signature()
        before = {file: item_at(commit_at(git, fork).tree, file) for file in files}
        tree = edited(git, commit_at(git, held).tree, before)
        message = "Take back the closure of an order that has changed\n"
        return str(new_commit(git, me, message, tree.id, [held]))

    def _added(self, head: str, since: Sequence[str]) -> list[pygit2.Commit]:
        walk = self._git.walk(head, SortMode.TOPOLOGICAL | SortMode.REVERSE)
        for commit in since:
            walk.hide(commit)
        return [commit for commit in walk if len(commit.parent_ids) == 1]

    def _picked(self, commit: pygit2.Commit, onto: str) -> str:
        """`commit` made again on `onto`; or `onto` itself, if that has its change."""
        tree = self._merged(str(commit.parent_ids[0]), onto, str(commit.id))
        if tree == commit_at(self._git, onto).tree_id:
            return onto
        me = self._repository.signature()
        return str(new_commit(self._git, commit.author, commit.message, tree, [onto], me))

    def _merged(self, base: str, ours: str, theirs: str) -> pygit2.Oid:
        index = applied(self._git, base, theirs, ours)
        if paths := conflicted(index):
            raise _ConflictError(*paths)
        with writing():
            return index.write_tree(self._git)
