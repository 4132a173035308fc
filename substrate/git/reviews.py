"""The Reviews port on local branches: a person merges them with git, or we do."""

from collections.abc import Collection
from itertools import islice

import pygit2
from pygit2.enums import SortMode

from actors.ports.corpus import Deferred, Moved, Written
from actors.ports.workspaces import Conflict
from actors.reducers.errors import UnavailableError
from actors.reducers.orders.feedback import Standing, clash
from actors.reducers.orders.lease import Change, Tips
from actors.substrate.git.activity import users_of
from actors.substrate.git.corpus.branch import Branch
from actors.substrate.git.merging import applied, conflicted, lost_base, merge_of
from actors.substrate.git.refs import delete_refs, keep, read_ref, refs_under, swap_ref
from actors.substrate.git.repository import Repository
from actors.substrate.git.trees import (
    changed_between,
    descends,
    item_at,
    new_commit,
    writing,
)
from actors.substrate.git.workspaces.history import SAVED, WORK

_TRIES = 20


class LocalReviews:
    def __init__(self, branch: Branch) -> None:
        self._target = branch
        self._repository = branch.repository
        self._git = branch.repository.git
        # For each change and version of it, a commit of the target up to which it is not merged.
        self._searched: dict[Change, dict[str, str]] = {}

    async def offer(self, change: Change, replacing: str = "") -> None:
        await self._repository.call(self._offer, change)

    async def propose(self, change: Change, title: str, body: str) -> str:
        return ""

    async def look(self, change: Change) -> Standing:
        return await self._repository.call(self._look, change)

    async def merged(self, change: Change) -> bool:
        return await self._repository.call(self._merged, change)

    async def merge(
        self, change: Change, message: str, at: Tips | None = None
    ) -> Written | Conflict | Deferred | Moved:
        for _ in range(_TRIES):
            result = await self._repository.call(self._merge, change, message, at)
            if at or not isinstance(result, Moved):
                return result
        return Deferred(f"{self._target.name} keeps moving. Try again shortly.", brief=True)

    async def recall(self, change: Change) -> None:
        """There is no queue: a merge is over when `merge` returns."""

    async def retire(self, change: Change) -> None:
        await self._repository.call(self._retire, change)

    def _ref(self, branch: str) -> str:
        """Where a branch in review is read."""
        return f"refs/heads/{branch}"

    def _offer(self, change: Change) -> None:
        name = f"refs/heads/{change.branch}"
        old = read_ref(self._repository, name)
        if old == change.head:
            return
        if user := self._in_use(change.branch):
            raise UnavailableError(
                f"The branch {change.branch} is checked out in {user}, so new work can't be put "
                "on it. Switch to another branch there."
            )
        if problem := prefix_problem(self._repository, change.branch.rpartition("/")[0]):
            raise UnavailableError(problem)
        if old and not descends(self._git, change.head, old):
            keep(self._repository, f"{SAVED}{change.branch.rpartition('/')[2]}/{old[:12]}", old)
            delete_refs(self._repository, self._work_within(change.branch, [old], but=change.head))
        if not swap_ref(self._repository, name, old, change.head):
            raise UnavailableError(f"The branch {change.branch} moved meanwhile. Try again.")

    def _merged(self, change: Change) -> bool:
        tip = self._target.tip()
        return any(self._taken_in(change, head, tip) for head in self._versions(change))

    def _look(self, change: Change) -> Standing:
        head = self._versions(change)[0]
        if self._merged(change):
            return Standing("merged", head)
        paths = conflicted(merge_of(self._git, change.base, head, self._target.tip()))
        return Standing("open", head, (clash(head, paths),) if paths else ())

    def _merge(
        self, change: Change, message: str, at: Tips | None
    ) -> Written | Conflict | Deferred | Moved:
        tip = self._target.tip()
        head = self._versions(change)[0]
        if descends(self._git, tip, head) or self._taken_in(change, head, tip):
            return Written(tip)
        if at and at != Tips(head, tip):
            return Moved()
        if descends(self._git, head, tip) and descends(self._git, tip, change.base):
            return self._target.advance(tip, head)
        index = merge_of(self._git, change.base, head, tip)
        if paths := conflicted(index):
            return Conflict(paths)
        parents = [tip] if lost_base(self._git, change.base, head, tip) else [tip, head]
        with writing():
            me, tree = self._repository.signature(), index.write_tree(self._git)
        commit = new_commit(self._git, me, message.rstrip() + "\n", tree, parents)
        return self._target.advance(tip, str(commit))

    def _retire(self, change: Change) -> None:
        name = f"refs/heads/{change.branch}"
        tip, held = self._target.tip(), read_ref(self._repository, name)
        spent = self._work_within(change.branch, [change.head]) if self._merged(change) else {}
        is_done = held and (descends(self._git, tip, held) or self._taken_in(change, held, tip))
        if held and is_done and not self._in_use(change.branch):
            spent[name] = held
        delete_refs(self._repository, spent)
        self._searched.pop(change, None)

    def _versions(self, change: Change) -> list[str]:
        """The branch as a person has left it, if that differs, and the change as it was offered.

        A branch that was reset to the target, or to anything else, is no version of the change.
        """
        held = read_ref(self._repository, self._ref(change.branch))
        if not held or held == change.head or change.head not in self._git:
            return [held or change.head]
        if descends(self._git, held, change.head) or self._reworks(change, held):
            return [held, change.head]
        return [change.head]

    def _reworks(self, change: Change, held: str) -> bool:
        """Whether a person made `held` out of the change, such as by amending or rebasing."""
        if self._work_within(change.branch, [held], but=change.head):
            return False  # it holds an earlier or later delivery
        if not descends(self._git, self._target.tip(), held):
            return True
        log = self._git.references[self._ref(change.branch)].log()
        if any((entry.message or "").startswith("commit") for entry in islice(log, 1)):
            return True
        ours = {_authorship(commit) for commit in self._between([change.base], change.head)}
        return any(_authorship(commit) in ours for commit in self._between([change.base], held))

    def _taken_in(self, change: Change, head: str, tip: str) -> bool:
        """Whether a commit of the target descends from `head`, or is unchanged by merging it."""
        searched = self._searched.setdefault(change, {})
        if searched.get(head) == tip or head not in self._git:
            return False
        fork = self._fork(change, head, tip)
        paths = changed_between(self._git, fork, head)
        if not paths:
            return False
        if descends(self._git, tip, head):
            return True
        seen = [commit for commit in (fork, searched.get(head)) if commit and commit in self._git]
        tried = {tuple(old for old, _ in paths.values())}
        for commit in self._between(seen, tip):
            items = tuple(item_at(commit.tree, path) for path in paths)
            if items == tuple(new for _, new in paths.values()):
                return True
            # A merge would change any path that is still as it was, so most commits need none.
            untouched = any(o and i == o for i, (o, _) in zip(items, paths.values(), strict=True))
            if items not in tried and not untouched:
                if all(items):  # a missing file may live on under another name
                    tried.add(items)
                index = applied(self._git, fork, head, str(commit.id))
                if index.conflicts is None and index.write_tree(self._git) == commit.tree_id:
                    return True
        searched[head] = tip
        return False

    def _fork(self, change: Change, head: str, tip: str) -> str:
        """Where `head` left the target: the base, or later if it was brought up to date."""
        fork = str(self._git.merge_base(head, tip) or change.base)
        return fork if fork != head and descends(self._git, fork, change.base) else change.base

    def _between(self, earlier: Collection[str], tip: str) -> list[pygit2.Commit]:
        walk = self._git.walk(tip, SortMode.NONE)
        for commit in earlier:
            walk.hide(commit)
        return list(walk)

    def _work_within(self, branch: str, heads: list[str], but: str = "") -> dict[str, str]:
        """The refs of this branch's deliveries that `heads` contain."""
        return {
            name: commit
            for name, commit in refs_under(self._repository, f"{WORK}{branch}/").items()
            if commit != but and any(descends(self._git, head, commit) for head in heads)
        }

    def _in_use(self, branch: str) -> str | None:
        return next((str(it.folder) for it in users_of(self._repository, branch)), None)


def prefix_problem(repository: Repository, prefix: str) -> str | None:
    """Why branches can't be named `<prefix>/<id>`, if they can't."""
    fix = "set `branch_prefix` under [engine] in actors.toml to another name."
    if prefix.startswith("-") or not pygit2.reference_is_valid_name(f"refs/heads/{prefix}/id"):
        return f"{prefix!r} can't begin the name of a git branch: {fix}"
    parts = prefix.split("/")
    for name in ("/".join(parts[:length]) for length in range(1, len(parts) + 1)):
        if read_ref(repository, f"refs/heads/{name}"):
            return (
                f"The branch {name!r} keeps git from making branches named {prefix}/<id>. "
                f"Rename it with `git branch -m`, or {fix}"
            )
    return None


def _authorship(commit: pygit2.Commit) -> tuple[bytes, int, bytes]:
    """What a rebase leaves the same."""
    return commit.author.raw_email, commit.author.time, commit.raw_message.partition(b"\n")[0]
