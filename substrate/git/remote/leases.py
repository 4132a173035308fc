"""The SharedCoordination port on a git remote. A swap is `git push --force-with-lease`.

Each key is a ref to a commit. Its message holds the value, its tree the cargo's files, and its
parents are the cargo's revisions. It does not descend from the commit that it replaces, so no
history piles up.
"""

import asyncio
import os
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from string import punctuation
from urllib.parse import quote_from_bytes
from weakref import WeakValueDictionary

import pygit2
from pygit2.enums import FileMode

from actors.ports.coordination import Cargo
from actors.reducers.errors import ActorsError, UnavailableError, UndeliverableError
from actors.substrate.disk.locks import BusyError
from actors.substrate.git.refs import NAMESPACE, refs_under
from actors.substrate.git.remote.branch import FetchedBranch
from actors.substrate.git.remote.machine import all_names, machine_name
from actors.substrate.git.remote.mirror import Held, Mirror
from actors.substrate.git.remote.pushes import Pushed, Refused, Update
from actors.substrate.git.trees import Item, commit_at, edited, new_commit, writing

LEASES = f"{NAMESPACE}leases/"
_READABLE = " " + punctuation.replace("%", "")
_TRIES = 5
_LINGERS_PER_HEARTBEAT = 20


class RemoteKeys:
    def __init__(self, target: FetchedBranch, prefix: str, heartbeat_s: float) -> None:
        """`prefix` begins the names of the branches in review."""
        self._target = target
        self._remote = target.remote
        # Its own thread, so that a renewal never waits behind a merge.
        self._repository = target.repository.twin()
        self._mirror = Mirror(self._repository, self._remote.name)
        self._prefix = prefix
        self._linger_s = heartbeat_s / _LINGERS_PER_HEARTBEAT
        self._refreshing = asyncio.Lock()
        self._begun = self._finished = 0  # refreshes
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @cached_property
    def machine(self) -> str:
        with self._repository.plain_errors():
            return machine_name(self._repository.common_dir)

    @cached_property
    def former_names(self) -> Collection[str]:
        current = self.machine
        with self._repository.plain_errors():
            return all_names(self._repository.common_dir) - {current}

    @property
    def trouble(self) -> str:
        return self._remote.trouble

    def refreshed_ms(self) -> int:
        return self._mirror.noted_ms()

    async def refresh(self) -> None:
        """Callers share a fetch, but never one that began before they asked."""
        wanted = self._begun + 1
        async with self._refreshing:
            if self._finished < wanted:
                self._begun += 1
                leases = {f"{LEASES}*": f"{self._mirror.refs}*"}
                async with self._target.mirroring(self._prefix, leases):
                    await self._mirror.note()
                self._finished = self._begun

    async def get(self, key: str) -> bytes | None:
        held = (await self._mirror.read()).get(key)
        return held.value if held else None

    async def list(self, prefix: str, *, but: Collection[str] = ()) -> dict[str, bytes]:
        keys = (await self._mirror.read()).items()
        return {key: it.value for key, it in keys if key.startswith(prefix) and key not in but}

    async def cargo(self, key: str, value: bytes) -> Cargo | None:
        held = (await self._mirror.read()).get(key)
        if not held or held.value != value:
            return None
        return await self._repository.call(self._unpack, held.commit)

    async def swap(self, key: str, expected: bytes | None, value: bytes) -> bool:
        return await self._replace(key, expected, value)

    async def publish(
        self,
        key: str,
        expected: bytes | None,
        value: bytes,
        cargo: Cargo | None = None,
        *,
        renewal: bool = False,
    ) -> bool:
        return await self._replace(key, expected, value, cargo, renewal=renewal)

    async def delete(self, expected: Mapping[str, bytes]) -> set[str]:
        gone = await asyncio.gather(*(self._replace(*it, None) for it in expected.items()))
        return {key for key, is_gone in zip(expected, gone, strict=True) if is_gone}

    async def try_out(self) -> None:
        """Only a real push shows that a server takes these refs, so it makes one, and undoes it."""
        key, value = f"doctor/{self.machine}", os.urandom(8).hex().encode()
        await self.refresh()
        await self.swap(key, await self.get(key), value)
        if await self.get(key) != value:
            raise ActorsError(
                f"What is pushed to {LEASES} on {self._remote.name} does not come back in a "
                "fetch. Peers need one repository for both, which does not hide those refs."
            )
        await self.delete({key: value})

    async def _replace(
        self,
        key: str,
        expected: bytes | None,
        value: bytes | None,
        cargo: Cargo | None = None,
        *,
        renewal: bool = False,
    ) -> bool:
        self._remote.require_open()  # or each try of an outage would leave a commit behind
        if await self.get(key) != expected:
            await self.refresh()
        async with self._turns.setdefault(key, asyncio.Lock()):  # so that a loser pushes nothing
            for _ in range(_TRIES):
                held = (await self._mirror.read()).get(key)
                if (held.value if held else None) != expected:
                    return False
                new = None
                if value is not None:
                    new = await self._repository.call(self._pack, key, value, held, cargo)
                update = Update(key, held.commit if held else None, new, LEASES)
                if await self._push(update, cargo not in (None, Cargo()), renewal):
                    return True
        raise UnavailableError(f"{self._remote.name} keeps {LEASES}{key} locked. Try again.")

    async def _push(self, update: Update, has_cargo: bool, renewal: bool) -> bool:
        """False if it is certain that nothing was stored."""
        linger_s = self._linger_s if renewal else 0
        try:
            outcome = await self._remote.push(update, first=renewal, linger_s=linger_s)
        except BusyError:
            outcome = None
        except UnavailableError:
            await self.refresh()  # only the answer may have been lost
            held = (await self._mirror.read()).get(update.name)
            if held and held.commit == update.new:
                return True
            raise
        if isinstance(outcome, Refused):
            said = f"{self._remote.name} refused {update.ref}: {outcome.reason}"
            if has_cargo:
                raise UndeliverableError(said)
            raise self._remote.turned_away(f"{said} Peers must be allowed to push to {LEASES}.")
        await self.refresh()
        return isinstance(outcome, Pushed)

    def _pack(self, key: str, value: bytes, held: Held | None, cargo: Cargo | None) -> str:
        git = self._repository.git
        found = git.get(held.commit) if held else None
        old = found if isinstance(found, pygit2.Commit) else None
        carried: Sequence[str] = [str(id) for id in old.parent_ids] if old else ()
        if cargo is None and old:
            tree, parents = old.tree, carried
        else:
            cargo = cargo or Cargo()
            parents = list(dict.fromkeys(str(commit_at(git, it).id) for it in cargo.revisions))
            self._require_no_unpushed(set(parents) - set(carried), carried)
            with writing():
                blobs = {name: str(git.create_blob(data)) for name, data in cargo.files.items()}
            tree = edited(git, None, {name: Item(FileMode.BLOB, id) for name, id in blobs.items()})
        # Git reports success for a commit that the ref holds already, so no two may be alike.
        nonce = os.urandom(12).hex()
        message = f"Lease {key}\n\n{nonce}\n{quote_from_bytes(value, _READABLE)}\n"
        return str(new_commit(git, self._repository.signature(), message, tree.id, parents))

    def _require_no_unpushed(self, commits: Collection[str], carried: Sequence[str]) -> None:
        for commit in commits:
            offered = refs_under(self._repository, self._remote.tracking(f"{self._prefix}/"))
            published = [*carried, *offered.values()]
            if private := self._target.unpushed_under(self._repository, commit, published):
                raise UndeliverableError(
                    f"The work builds on commit {private[:12]}, which is not on "
                    f"{self._target.label}, and pushing it would publish that too."
                )

    def _unpack(self, id: str) -> Cargo:
        commit = commit_at(self._repository.git, id)
        files = {str(it.name): it.data for it in commit.tree if isinstance(it, pygit2.Blob)}
        return Cargo(files, tuple(map(str, commit.parent_ids)))
