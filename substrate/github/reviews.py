"""The Reviews port on GitHub: a change is a pushed branch, and its review a pull request."""

import time
from typing import TYPE_CHECKING, Literal

from actors.ports.corpus import Deferred, Moved, Written
from actors.ports.workspaces import Conflict
from actors.reducers.errors import ActorsError
from actors.reducers.orders.feedback import Standing, clash
from actors.reducers.orders.lease import Change, Tips
from actors.substrate.git.merging import conflicted, merge_of
from actors.substrate.git.remote.reviews import PushedBranches
from actors.substrate.git.reviews import LocalReviews
from actors.substrate.github.forge import Forge

if TYPE_CHECKING:
    from actors.substrate.github.client import Pull


class _FetchedMerges(LocalReviews):
    """Finds a merge in the fetched commits. The user's own branches count for nothing."""

    def _versions(self, change: Change) -> list[str]:
        return [change.head]


class GitHubReviews(PushedBranches):
    def __init__(self, forge: Forge) -> None:
        super().__init__(forge.target, _FetchedMerges(forge.target))
        self._forge = forge
        self._merged: set[Change] = set()  # by GitHub's word
        self._waiting: dict[Change, tuple[float, Deferred]] = {}

    async def propose(self, change: Change, title: str, body: str) -> str:
        github = await self._forge.client()
        return (await github.open(change.branch, change.head, self._target.name, title, body)).url

    async def look(self, change: Change) -> Standing:
        review = await (await self._forge.client()).look(change.branch)
        if review is None or not _is_about(review.pull, change):
            state: Literal["merged", "open"] = "merged" if await self.merged(change) else "open"
            return Standing(state, change.head, settled=False)
        pull = review.pull
        if pull.state != "open":
            head = pull.head if await self._forge.has_head(pull) else change.head
            return Standing("merged" if await self._has_landed(change, pull) else "closed", head)
        head = await self._head(change, pull)
        if head != pull.head:  # GitHub has yet to catch up with a push, and so have its remarks
            return Standing("open", head, settled=False)
        remarks = [remark for remark in review.remarks if remark.kind != "conflict"]
        if len(remarks) < len(review.remarks):
            remarks.append(clash(head, await self._conflicts(change, head)))
        return Standing("open", head, tuple(remarks), review.settled)

    async def merged(self, change: Change) -> bool:
        return change in self._merged or await self._fetched.merged(change)

    async def merge(
        self, change: Change, message: str, at: Tips | None = None
    ) -> Written | Conflict | Deferred | Moved:
        """The message of the commit is the one that the repository's settings give."""
        if (waiting := self._waiting.get(change)) and time.monotonic() < waiting[0]:
            return waiting[1]
        result = await self._merge(change, at)
        if isinstance(result, Deferred):
            self._waiting[change] = time.monotonic() + self._remote.pause_s, result
        return result

    async def recall(self, change: Change) -> None:
        self._waiting.pop(change, None)
        pull = await (await self._forge.client()).dequeue(change.branch)
        if pull and _is_about(pull, change):
            await self._has_landed(change, pull)

    async def retire(self, change: Change) -> None:
        await super().retire(change)
        self._waiting.pop(change, None)

    async def _merge(
        self, change: Change, at: Tips | None
    ) -> Written | Conflict | Deferred | Moved:
        from actors.substrate.github.client import Merged

        github = await self._forge.client()
        review = await github.look(change.branch)
        tip = await self._target.fetch()
        if not (review and _is_about(pull := review.pull, change)):
            none = Deferred(f"{change.branch} has no pull request. Open one, or retry the order.")
            return Written(tip) if await self.merged(change) else none
        if await self._has_landed(change, pull):
            return Written(await self._call(self._target.tip))
        if pull.state != "open":
            return Deferred(f"{pull.url} has ended without this work. Reopen it, or retry.")
        if pull.target != self._target.name:
            return Deferred(f"{pull.url} is no longer for {self._target.name}. Change its base.")
        head = await self._head(change, pull)
        if at and at != Tips(head, tip):
            return Moved()
        result = await github.merge(pull.number, head)
        if isinstance(result, Merged):
            tip = await self._fetch_merge(result.commit)
            self._merged.add(change)
            return Written(tip)
        if result.why == "conflict":
            return Conflict(await self._conflicts(change, head))
        return Deferred(result.reason, brief=result.why == "moved" or not review.settled)

    async def _has_landed(self, change: Change, pull: "Pull") -> bool:
        """If it has, by this pull request or otherwise, then the corpus has that merge."""
        if pull.state == "merged" and pull.target == self._target.name:
            await self._fetch_merge(pull.merge_commit)
            # It may have been merged just before the last of the change was pushed.
            behind = (
                pull.head != change.head
                and await self._forge.has_head(pull)
                and await self._descends(change.head, pull.head)
            )
            if not behind:
                self._merged.add(change)
        return await self.merged(change)

    async def _fetch_merge(self, commit: str | None) -> str:
        if not await self._call(self._target.has, commit):
            await self._target.fetch()
            if commit and not await self._call(self._target.has, commit):
                raise ActorsError(
                    f"GitHub made the merge {commit[:12]}, but {self._target.label} does not have "
                    "it. If it was dropped from there, retry the order."
                )
        return await self._call(self._target.tip)

    async def _head(self, change: Change, pull: "Pull") -> str:
        """The branch's tip, fetched only if the pull request says that it has moved."""
        if pull.head == await self._call(self._remote.known, change.branch):
            return pull.head
        if held := await self._remote.fetch(change.branch):
            return held
        return pull.head if await self._forge.has_head(pull) else change.head

    async def _is_spent(self, branch: str, held: str) -> bool:
        if await super()._is_spent(branch, held):
            return True
        pull = await (await self._forge.client()).find(branch)
        return pull is not None and pull.state == "merged" and pull.head == held

    async def _conflicts(self, change: Change, head: str) -> tuple[str, ...]:
        tip = await self._target.fetch()  # which is also what rework must take in
        return await self._call(lambda: conflicted(merge_of(self._git, change.base, head, tip)))


def _is_about(pull: "Pull", change: Change) -> bool:
    """One that has ended may be from an earlier use of the branch's name."""
    return pull.state == "open" or pull.carries(change.head)
