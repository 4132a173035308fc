"""The orders committed to one git branch. Writing markdown is imported on demand."""

import os
import time
from collections.abc import Collection, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from actors.ports.corpus import Changes, Deferred, Moved, Written
from actors.reducers.config import OrdersConfig
from actors.reducers.errors import UsageError
from actors.reducers.orders.order import Entry, NewOrder, Order, Skipped
from actors.substrate.disk.stamps import Readings
from actors.substrate.git.corpus.branch import Branch
from actors.substrate.git.corpus.listings import (
    NOT_FILES,
    Item,
    Listing,
    Listings,
    differences,
    entry_in,
    raw_path,
    text_path,
)
from actors.substrate.git.corpus.uncommitted import Uncommitted
from actors.substrate.git.memos import Memo
from actors.substrate.git.refs import readings_of
from actors.substrate.git.trees import descends
from actors.substrate.markdown.dialect import Dialect, is_markdown


class GitOrders:
    def __init__(self, branch: Branch, config: OrdersConfig) -> None:
        self._branch = branch
        self._repository = branch.repository
        self._listings = Listings(self._repository, config)
        self._uncommitted = Uncommitted(branch, self._listings)
        self._readings: Readings[str] = readings_of(self._repository, *branch.tip_refs)
        self._store = self._repository.common_dir / "actors"

    async def tip(self) -> str:
        return await self._readings.get("", partial(self._repository.call, self._branch.tip))

    async def changes(self, since: str | None) -> Changes:
        if since and since == await self.tip():
            return Changes(since, {})
        return await self._repository.call(self._changes, since)

    async def uncommitted(
        self, paths: Collection[str] | None = None, *, but: Collection[str] = ()
    ) -> dict[str, Entry | None]:
        return await self._repository.call(self._uncommitted.find, paths, but)

    async def includes(self, revision: str, earlier: str) -> bool:
        return await self._repository.call(self._includes, revision, earlier)

    async def recover(self) -> None:
        await self._repository.call(self._branch.recover)

    async def create(self, orders: Sequence[NewOrder], *, on: str) -> Written | Moved | Deferred:
        return await self._repository.call(self._create, orders, on)

    async def promote(self, orders: Sequence[Order], *, on: str) -> Written | Moved | Deferred:
        return await self._repository.call(self._promote, orders, on)

    async def close(self, orders: Sequence[Order], *, on: str) -> Written | Moved | Deferred:
        return await self._repository.call(self._close, orders, on)

    async def withdraw(self, ids: Collection[str]) -> None:
        """Nothing here is ever only proposed."""

    def _changes(self, since: str | None) -> Changes:
        tip = self._branch.tip()
        if since == tip:
            return Changes(tip, {})
        old = self._listings.at(since) if since and self._listings.knows(since) else None
        new = self._listings.at(tip)
        entries: dict[str, Entry | None] = {}
        if old and old.dialect != new.dialect:  # every file may now mean something else
            paths = (text_path(raw) for raw, _ in old.root.files())
            entries = dict.fromkeys(path for path in paths if not old.dialect.ignores(path))
            old = None
        if old is None:
            return Changes(tip, entries | self._everything(new))
        for raw, item in differences(old.root, new.root):
            if not new.dialect.ignores(path := text_path(raw)):
                entries[path] = item and self._entry(path, item, new.dialect)
        return Changes(tip, entries)

    def _everything(self, now: Listing) -> dict[str, Entry]:
        zone = (os.environ.get("TZ"), time.tzname, time.timezone)  # for times that name none
        memo = Memo(self._store / "orders.memo", dict[bytes, Entry], (now.dialect, zone))
        known, read, new = memo.read(), {}, 0
        for raw, item in now.root.files():
            if kept := known.get(key := item[2] + item[0] + b" " + raw):
                read[key] = kept
            elif not now.dialect.ignores(path := text_path(raw)):
                read[key] = self._entry(path, item, now.dialect)
                new += 1
        memo.write(read, new)
        return {entry.path: entry for entry in read.values()}

    def _entry(self, path: str, item: Item, dialect: Dialect) -> Entry:
        if item[0] in NOT_FILES:
            return Skipped(path, NOT_FILES[item[0]])
        return entry_in(path, self._listings.read(item[2]) if is_markdown(path) else b"", dialect)

    def _includes(self, revision: str, earlier: str) -> bool:
        known = all(self._listings.commit(each) is not None for each in (revision, earlier))
        return known and descends(self._repository.git, revision, earlier)

    def _create(self, orders: Sequence[NewOrder], on: str) -> Written | Moved | Deferred:
        if self._branch.tip() != on:
            return Moved()
        from actors.substrate.markdown.writing import render

        now = self._listings.at(on)
        files, lines = {}, []
        for order in orders:
            path, data = render(order, now.dialect)
            if path in files or now.item(raw_path(path)):
                raise UsageError(f"{path} already exists. Choose another id.")
            files[path] = data
            title = " ".join(order.title.replace("\0", " ").split())
            lines.append(f"{order.id}: {title[:200]}")
        count = f"{len(lines)} orders\n\n" if len(lines) > 1 else ""
        return self._write(on, files, f"Add {count}" + "\n".join(lines))

    def _close(self, orders: Sequence[Order], on: str) -> Written | Moved | Deferred:
        if self._branch.tip() != on:
            return Moved()
        from actors.substrate.markdown.writing import closed

        now = self._listings.at(on)
        files = {it.path: closed(it.path, self._file(now, it.path), now.dialect) for it in orders}
        return self._write(on, files, f"Close {_subject(orders)}")

    def _promote(self, orders: Sequence[Order], on: str) -> Written | Moved | Deferred:
        if self._branch.tip() != on:
            return Moved()
        from actors.substrate.markdown.writing import promoted

        now = self._listings.at(on)
        files: dict[str, bytes | None] = {}
        for order in orders:
            path, data = promoted(order.path, self._file(now, order.path), now.dialect)
            if path != order.path and now.item(raw_path(path)):
                raise UsageError(f"{order.path} can't move to {path}, which exists. Rename one.")
            files[order.path] = None
            files[path] = data
        return self._write(on, files, f"Promote {_subject(orders)}")

    def _file(self, listing: Listing, path: str) -> bytes:
        item = listing.item(raw_path(path))
        return self._listings.read(item[2]) if item and item[0] not in NOT_FILES else b""

    def _write(
        self, on: str, files: Mapping[str, bytes | None], message: str
    ) -> Written | Moved | Deferred:
        named = {os.fsdecode(raw_path(path)): data for path, data in files.items()}
        result = self._branch.commit_files(on, named, message)
        if not isinstance(result, Deferred):
            return result
        paths = tuple(text_path(os.fsencode(path)) for path in result.paths)
        return replace(result, reason=text_path(os.fsencode(result.reason)), paths=paths)


def _subject(orders: Sequence[Order]) -> str:
    ids = [order.id for order in orders]
    return ", ".join(ids) if len(ids) <= 3 else f"{len(ids)} orders\n\n" + "\n".join(ids)
