"""Workspaces and reviews in memory. Files are a dict of path to bytes."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from actors.ports.corpus import Deferred, Moved, Written
from actors.ports.workspaces import Combined, Committed, Conflict, Opened, Place
from actors.reducers.errors import ActorsError, UndeliverableError
from actors.reducers.names import ref_name, safe_name
from actors.reducers.orders.feedback import Remark, Standing, clash
from actors.reducers.orders.lease import Change, Tips
from conformance.memory.corpus import MemoryOrders

Files = dict[str, bytes]
_MARKED = b"<<<<<<< ours\n%s\n=======\n%s\n>>>>>>> theirs\n"


class MemoryWorkspaces:
    """A step writes to `files[place]`. `checkout` is what `copy` draws on.

    The target branch shares its revisions with `orders`, as it does in git.
    """

    def __init__(self, orders: MemoryOrders | None = None, prefix: str = "actors") -> None:
        self.orders = orders or MemoryOrders()
        self.files: dict[Place, Files] = {}
        self.checkout: Files = {}
        self.target: Files = {}
        self.saved: dict[str, Files] = {}
        self._prefix = prefix
        self.landed: list[tuple[str, Files]] = []
        self._stored: dict[str, Files] = {}
        self._ids: dict[tuple[frozenset[tuple[str, bytes]], tuple[str, ...]], str] = {}
        self._heads: dict[Place, str] = {}  # the commit under a worktree
        self._parents: dict[str, str] = {}  # and under a snapshot
        self._kept: dict[Place, list[Files]] = {}  # for a worktree: its head, then other commits
        self._copied: dict[Place, list[str]] = {}

    def land(self, files: Files) -> str:
        """Commit these as all the files of the target branch, and return the revision."""
        self.target = dict(files)
        self.landed.append((self.orders.put([]), self.target))
        return self.orders.revision

    async def files_at(self, revision: str) -> Files:
        if revision in self._stored:
            return self._stored[revision]
        for landed, files in reversed(self.landed):
            if await self.orders.includes(revision, landed):
                return files
        return {}

    async def scratch(self, place: Place) -> Opened:
        fresh = place not in self.files
        self.files.setdefault(place, {})
        return Opened(self.folder(place), fresh)

    async def scratch_mark(self, place: Place) -> int:
        return int(bool(self.files.get(place)))

    async def worktree(self, place: Place, at: str, copy: Sequence[str], *, reset: bool) -> Opened:
        fresh = place not in self._kept
        if fresh or reset:
            start = await self.files_at(at)
            if not fresh and self._work(place) != start:
                self._save(place)
            copied = [p for p in self.checkout if any(fnmatchcase(p, pattern) for pattern in copy)]
            head = self._heads[place] = self._parents.get(at, at)
            self._kept.setdefault(place, []).insert(0, await self.files_at(head))
            self._copied[place] = copied
            files = self.files.setdefault(place, {})
            files.clear()
            files |= start | {path: self.checkout[path] for path in copied}
        return Opened(self.folder(place), fresh)

    async def snapshot(self, place: Place) -> str:
        if place not in self._kept:
            raise ActorsError(f"The worktree {self.folder(place)} is gone.")
        snapshot = self._store(self._work(place), self._heads[place])
        self._parents[snapshot] = self._heads[place]
        return snapshot

    async def commit(
        self, place: Place, base: str, snapshot: str, message: str, leave_out: Sequence[str]
    ) -> Committed | None:
        old = await self.files_at(base)
        new = _without(old, await self.files_at(snapshot), leave_out)
        if marked := [p for p in old if b"<<<<<<< " in old[p] and b"<<<<<<< " in new.get(p, b"")]:
            raise UndeliverableError(f"Conflict markers remain in {', '.join(marked)}.")
        if new == old:
            return None
        self._kept.get(place, []).append(new)
        head = self._store(new, base, message)
        change = Change(f"{self._prefix}/{ref_name(place.owner)}", base, head)
        return Committed(change, _changed(old, new))

    async def combine(self, change: Change, other: str, message: str) -> Combined | Conflict:
        old, ours, theirs = [await self.files_at(it) for it in (change.base, change.head, other)]
        clashes = _clashes(old, ours, theirs)
        if any(path not in ours or path not in theirs for path in clashes):
            return Conflict(clashes)
        marked = {path: _MARKED % (ours[path], theirs[path]) for path in clashes}
        files = _without(ours, theirs, _changed(old, ours)) | marked
        return Combined(self._store(files, change.head, other, message), clashes)

    async def changed(self, old: str, new: str) -> tuple[str, ...]:
        return _changed(await self.files_at(old), await self.files_at(new))

    async def places(self, owner: str | None = None) -> list[Place]:
        return [place for place in self.files if owner in (None, place.owner)]

    def folder(self, place: Place) -> str:
        return f"/workspaces/{safe_name(place.owner)}@{place.epoch}"

    async def discard(self, place: Place) -> str | None:
        saved = self._save(place) if place in self._kept else None
        for table in (self.files, self._heads, self._kept, self._copied):
            table.pop(place, None)
        return saved

    def _work(self, place: Place) -> Files:
        return _without(self._kept[place][0], self.files[place], self._copied[place])

    def _save(self, place: Place) -> str | None:
        work = self._work(place)
        if work in self._kept[place]:
            return None
        ref = f"refs/actors/saved/{safe_name(place.owner)}@{place.epoch}/{self._store(work)}"
        self.saved[ref] = work
        return ref

    def _store(self, files: Files, *history: str) -> str:
        """As in git, the same files with other parents or another message get another id."""
        id = self._ids.setdefault((frozenset(files.items()), history), f"s{len(self._ids)}")
        self._stored[id] = files
        return id


class MemoryReviews:
    """While `deferred` is set, `merge` answers with it. To merge as a person would, call it too.

    To play a forge, set `remarks`, `unsettled` and `closed`, which go by branch.
    """

    def __init__(self, workspaces: MemoryWorkspaces) -> None:
        self.branches: dict[str, str] = {}
        self.proposals: dict[str, tuple[str, str]] = {}
        self.remarks: dict[str, list[Remark]] = {}
        self.unsettled: set[str] = set()
        self.closed: set[str] = set()
        self.deferred: Deferred | None = None
        self._workspaces = workspaces
        self._merged: set[Change] = set()

    async def offer(self, change: Change, replacing: str = "") -> None:
        old = self.branches.get(change.branch, change.head)
        if old != change.head:
            ref = f"refs/actors/saved/{change.branch.rpartition('/')[2]}/{old}"
            self._workspaces.saved[ref] = await self._workspaces.files_at(old)
        self.branches[change.branch] = change.head

    async def propose(self, change: Change, title: str, body: str) -> str:
        self.proposals.setdefault(change.branch, (title, body))
        return ""

    async def look(self, change: Change) -> Standing:
        branch, files_at = change.branch, self._workspaces.files_at
        head = self.branches.get(branch, change.head)
        if await self.merged(change) or branch in self.closed:
            return Standing("merged" if change in self._merged else "closed", head)
        paths = _clashes(await files_at(change.base), await files_at(head), self._workspaces.target)
        remarks = (*self.remarks.get(branch, ()), *([clash(head, paths)] if paths else ()))
        return Standing("open", head, remarks, branch not in self.unsettled)

    async def merged(self, change: Change) -> bool:
        """As in git, so is a change whose edits the target has ever had by other means."""
        workspaces = self._workspaces
        old, new = await workspaces.files_at(change.base), await workspaces.files_at(change.head)
        paths = _changed(old, new)
        for revision, files in workspaces.landed if paths else ():
            later = await workspaces.orders.includes(revision, change.base)
            if later and _without(new, files, paths) == files:
                self._merged.add(change)
        return change in self._merged

    async def merge(
        self, change: Change, message: str, at: Tips | None = None
    ) -> Written | Conflict | Deferred | Moved:
        workspaces = self._workspaces
        if await self.merged(change):
            return Written(workspaces.orders.revision)
        head = self.branches.get(change.branch, change.head)
        if at and at != Tips(head, workspaces.orders.revision):
            return Moved()
        old, new = await workspaces.files_at(change.base), await workspaces.files_at(head)
        paths = _changed(old, new)
        now = workspaces.target
        if clashes := _clashes(old, new, now):
            return Conflict(clashes)
        if self.deferred:
            return self.deferred
        self._merged.add(change)
        return Written(workspaces.land(_without(new, now, paths)))

    async def recall(self, change: Change) -> None:
        """There is no queue: a merge is over when `merge` returns."""

    async def retire(self, change: Change) -> None:
        if await self.merged(change) and self.branches.get(change.branch) == change.head:
            del self.branches[change.branch]


def _without(base: Files, files: Files, paths: Sequence[str]) -> Files:
    """`files`, with `paths` as they are in `base`."""
    others = {path: content for path, content in files.items() if path not in paths}
    return others | {path: base[path] for path in paths if path in base}


def _clashes(old: Files, ours: Files, theirs: Files) -> tuple[str, ...]:
    return tuple(p for p in _changed(old, ours) if theirs.get(p) not in (old.get(p), ours.get(p)))


def _changed(old: Files, new: Files) -> tuple[str, ...]:
    return tuple(sorted({path for path, _ in old.items() ^ new.items()}))
