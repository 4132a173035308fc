"""A branch of a remote, as it was last fetched."""

from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pygit2

from actors.ports.corpus import Deferred, Moved, Written
from actors.reducers.errors import ActorsError, UsageError
from actors.reducers.names import safe_name
from actors.substrate.git.corpus.branch import Branch
from actors.substrate.git.refs import NAMESPACE, read_ref, swap_ref
from actors.substrate.git.remote.pushes import BRANCHES, Outcome, Pushed, Update
from actors.substrate.git.remote.transport import Remote
from actors.substrate.git.repository import Repository
from actors.substrate.git.trees import descends


class FetchedBranch(Branch):
    """A write to it only makes a commit, which counts once `push` has published it.

    `local` is the user's branch of the same name. Nothing of it is ever published.
    """

    def __init__(self, remote: Remote, name: str) -> None:
        super().__init__(remote.repository, name)
        self.remote = remote
        self._ours = remote.tracking(name)
        self._users = f"refs/remotes/{remote.name}/{name}"
        self._seen = f"{NAMESPACE}seen/{safe_name(remote.name)}/{name}"  # `_users`, when last read
        self.tip_refs = (self._ours, self._users, self._seen)
        self.label = f"{remote.name}/{name}"
        self.local = Branch(remote.repository, name)
        self._level: str | None = None  # where the local branch last matched this one

    def tip(self) -> str:
        if self.remote.name not in self.repository.git.remotes.names():
            raise self.remote.unknown()
        if tip := self._latest(self.repository):
            return tip
        raise UsageError(
            f"The orders are on {self.label}, which has not been fetched. Run `git fetch "
            f"{self.remote.name}`, or `git push -u {self.remote.name} {self.name}` if it is new."
        )

    def _latest(self, repository: Repository) -> str | None:
        """As we last fetched it, unless the user has fetched or pushed something newer since."""
        if not all(map(pygit2.reference_is_valid_name, self.tip_refs)):
            return None
        seen, users, ours = (read_ref(repository, it) for it in reversed(self.tip_refs))
        if not users or users == seen or (ours and descends(repository.git, ours, users)):
            return ours
        return users

    def local_tip(self) -> str | None:
        return read_ref(self.repository, f"refs/heads/{self.name}")

    def checkout(self) -> Path | None:
        return None

    def advance(self, on: str, commit: str) -> Written | Moved | Deferred:
        return Written(commit)

    def has(self, commit: str | None) -> bool:
        git = self.repository.git
        return commit is not None and commit in git and descends(git, self.tip(), commit)

    def unpushed_under(
        self, repository: Repository, commit: str, published: Iterable[str]
    ) -> str | None:
        """A commit of the user's that `commit` would publish. It runs on `repository`'s thread."""
        local = read_ref(repository, f"refs/heads/{self.name}")
        shared = str((local and repository.git.merge_base(local, commit)) or "")
        tips = filter(None, (self._latest(repository), *published))
        is_private = shared and not any(descends(repository.git, tip, shared) for tip in tips)
        return shared if is_private else None

    def missing(self) -> UsageError:
        return UsageError(
            f"{self.remote.name} has no branch {self.name!r}. Push it with `git push -u "
            f"{self.remote.name} {self.name}`, or set `branch` under [orders] in actors.toml."
        )

    async def require_usable(self, prefix: str) -> None:
        """Raise what would keep work from reaching the remote. Asking changes nothing."""
        await self.remote.url()
        heads = await self.remote.heads(self.name, prefix)
        if self.name not in heads:
            raise self.missing()
        if prefix in heads:
            raise ActorsError(
                f"The branch {prefix!r} on {self.remote.name} keeps git from making branches "
                f"named {prefix}/<id> there. Rename it, or set `branch_prefix` under [engine] "
                "in actors.toml to another name."
            )
        await self.remote.require_writable(f"{prefix}/doctor")

    @asynccontextmanager
    async def mirroring(self, prefix: str, others: Mapping[str, str]) -> AsyncIterator[None]:
        """As `Remote.mirroring`, for this branch, those in review under `prefix`, and `others`.

        Branches come first, so that no lease is seen here before the commits that it names.
        """
        refs = {BRANCHES + name: self.remote.tracking(name) for name in (self.name, f"{prefix}/*")}
        await self.repository.call(self._catch_up)
        async with self.remote.mirroring({**refs, **others}) as found:
            if not found:
                raise self.missing()
            yield

    async def fetch_reviews(self, prefix: str) -> None:
        async with self.mirroring(prefix, {}):
            pass

    async def fetch(self) -> str:
        await self.repository.call(self._catch_up)
        tip = await self.remote.fetch(self.name)
        if tip is None:
            raise self.missing()
        await self._bring_along()
        return tip

    async def push(self, on: str, commit: str) -> Outcome:
        await self.repository.call(self._catch_up)
        outcome = await self.remote.push(Update(self.name, on, commit))
        if isinstance(outcome, Pushed):
            await self._bring_along()
        return outcome

    def _catch_up(self) -> None:
        """Take in what the user has fetched, so that what we hear next counts as newer."""
        repository, ours = self.repository, self.remote.known(self.name)
        if not self._latest(repository):
            return
        seen, users = read_ref(repository, self._seen), read_ref(repository, self._users)
        if (tip := self.tip()) != ours and tip == users:
            swap_ref(repository, self._ours, ours, tip)
        if users and users != seen:
            swap_ref(repository, self._seen, seen, users)
        if tip == self.local_tip():
            self._level = tip

    async def _bring_along(self) -> None:
        """Fast-forward the local branch, unless the user has put it somewhere else.

        That is a courtesy: nothing waits for it, and `git pull` does the same.
        """

        def forward() -> None:
            tip, level = self.tip(), self._level
            if level and level != tip and level == self.local_tip() and self.has(level):
                users = read_ref(self.repository, self._users)
                if isinstance(self.local.advance(level, tip), Written):
                    self._level = tip
                    swap_ref(self.repository, self._users, users, tip)
                    self._catch_up()

        with suppress(ActorsError):
            await self.repository.call(forward)
