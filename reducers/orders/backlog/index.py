"""What is known about the orders, arranged so that a change costs only what it touches."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from actors.reducers.orders.backlog.cycles import Cycles
from actors.reducers.orders.backlog.links import Links
from actors.reducers.orders.keys import Keys
from actors.reducers.orders.lease import Lease
from actors.reducers.orders.order import Broken, Entry, Order, Skipped

File = Order | Broken
_CLOSED = ("done", "cancelled")
_MOST_DUPLICATES = 20  # in a row, each pointing at the next
_NONE: set[str] = set()  # for all that have no dependencies, so nothing is ever added to it


def is_closed(file: File) -> bool:
    return isinstance(file, Order) and file.standing in _CLOSED


class Index:
    """Links are stored by target (see `links.py`), so they survive a change in what it means."""

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}  # by path
        self.files: dict[str, dict[str, File]] = {}  # by key, then path
        self.leases: dict[str, Lease] = {}  # by exact id
        self.links = Links()
        self.cycles = Cycles(self.waits_for)
        self.unmet: dict[str, set[str]] = {}  # by path: the dependencies that are not done
        self.stale = Keys()  # those that may have become, or ceased to be, runnable
        self.touched = Keys()  # those whose file, links or doneness changed
        self.proposed: set[str] = set()  # ids whose closures wait in a review
        self.closing_parents: set[str] = set()  # keys whose closures wait with those
        self._orders: dict[str | None, Order] = {}
        self._done: set[str] = set()
        # By target: the keys of the files that name it, by their paths.
        self._dependents: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._children: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._open_children: defaultdict[str, dict[str, str]] = defaultdict(dict)

    def apply(self, entries: Mapping[str, Entry | None]) -> set[str]:
        """Returns the ids in the files that came, changed or went."""
        ids, keys, linked = set(), Keys(), []
        inert = []  # keys that come done, as most of an old backlog does: they need no judging
        known, by_key, orders, unmet = self.entries, self.files, self._orders, self.unmet
        for path, entry in entries.items():
            if old := known.get(path):
                if old == entry:
                    continue
                if not isinstance(old, Skipped):
                    ids.add(old.id)
                    keys.add(old.id.casefold())
                    self._remove(old)
            if entry is None:
                known.pop(path, None)
                continue
            known[path] = entry
            if type(entry) is Order or type(entry) is Broken:
                ids.add(entry.id)
                key = entry.id.casefold()
                if type(entry) is Order and key not in by_key:
                    by_key[key], orders[key] = {path: entry}, entry
                    disputed = self.leases or entry.duplicate_of or key in keys
                    if entry.standing == "done" and not disputed:
                        inert.append(key)
                    else:
                        keys[key] = None
                else:
                    by_key.setdefault(key, {})[path] = entry
                    self._find_order(key)
                    keys[key] = None
                unmet[path] = _NONE
                if entry.parent or (type(entry) is Order and entry.depends_on):
                    linked.append((key, entry))
        self._done.update(inert)
        for target, old_key in self.links.update([*inert, *keys], self.files).items():
            self._touch([*filter(None, (old_key, self.links.key(target)))])
            self.stale.extend(self._children.get(target, {}).values())
            self._tell_dependents(target)
        self._touch(keys)
        self._judge(keys, touched=True)
        for key, file in linked:  # last, so that each link is followed once
            self._link(key, file)
        return ids

    def set_lease(self, lease: Lease) -> None:
        self.leases[lease.order] = lease
        self.proposed.discard(lease.order)
        if lease.proposed and lease.phase == "closing":
            self.proposed.add(lease.order)
        self.stale.add(lease.order.casefold())
        self._judge([lease.order.casefold()])

    def set_closing_parents(self, keys: set[str]) -> bool:
        """They count as done. Returns whether that is news."""
        changed, self.closing_parents = keys ^ self.closing_parents, keys
        self._judge(changed)
        return bool(changed)

    def order(self, key: str | None) -> Order | None:
        """The order, if it is readable and alone under its key."""
        return self._orders.get(key)

    def name(self, key: str) -> str:
        """The id as its file spells it."""
        return min(file.id for file in self.files[key].values())

    def parent(self, file: File) -> str | None:
        return self.links.key(file.parent.target.casefold()) if file.parent else None

    def is_done(self, key: str) -> bool:
        return key in self._done

    def is_parent(self, key: str) -> bool:
        return bool(self._children) and any(map(self._children.get, self.links.targets(key)))

    def count_open_children(self, key: str) -> int:
        return sum(len(self._open_children[target]) for target in self.links.targets(key))

    def children(self, key: str) -> Iterator[str]:
        for target in self.links.targets(key):
            yield from self._children[target].values()

    def open_children(self, key: str) -> Iterator[str]:
        """The keys of the children that the corpus calls neither done nor cancelled."""
        for target in self.links.targets(key):
            yield from self._open_children[target].values()

    def dependents(self, key: str) -> Iterator[str]:
        for target in self.links.targets(key):
            yield from self._dependents[target].values()

    def _find_order(self, key: str) -> None:
        files = self.files.get(key, {})
        if len(files) == 1 and isinstance(file := next(iter(files.values())), Order):
            self._orders[key] = file
        else:
            self._orders.pop(key, None)

    def _link(self, key: str, file: File) -> None:
        if file.parent:
            self._children[file.parent.target.casefold()][file.path] = key
            if not is_closed(file):
                self._open_children[file.parent.target.casefold()][file.path] = key
            self.stale.add(self.parent(file) or key)
        targets = _dependencies(file)
        unmet = self.unmet[file.path] = set() if targets else _NONE
        for target in targets:
            self._dependents[target][file.path] = key
            if self.links.key(target) not in self._done:
                unmet.add(target)

    def _remove(self, file: File) -> None:
        key = file.id.casefold()
        del self.files[key][file.path], self.unmet[file.path]
        if not self.files[key]:
            del self.files[key]
        self._find_order(key)
        if file.parent:
            del self._children[file.parent.target.casefold()][file.path]
            self._open_children[file.parent.target.casefold()].pop(file.path, None)
            self.stale.add(self.parent(file) or key)
        for target in _dependencies(file):
            del self._dependents[target][file.path]

    def _touch(self, keys: Collection[str]) -> None:
        self.stale.extend(keys)
        self.touched.extend(keys)
        self.cycles.touch(keys)

    def _judge(self, keys: Iterable[str], *, touched: bool = False) -> None:
        if changed := [key for key in keys if self._is_done(key) != (key in self._done)]:
            self._done.symmetric_difference_update(changed)
            if not touched:
                self._touch(changed)
            for key in changed if self._dependents else ():
                for target in self.links.targets(key):
                    self._tell_dependents(target)

    def _is_done(self, key: str) -> bool:
        order, hops = self._orders.get(key), 0
        while order and order.duplicate_of and hops < _MOST_DUPLICATES:
            # A duplicate is done when its original is.
            key = self.links.key(order.duplicate_of.target.casefold()) or ""
            order, hops = self.order(key), hops + 1
        if order:
            lease = self.leases.get(order.id)
            if lease and lease.outdated_by(order):
                return False
            if order.standing in _CLOSED:
                return order.standing == "done"
            closing = lease is not None and lease.phase == "closing" and not lease.children
            return closing or key in self.closing_parents
        # Duplicates that are all done are done, whichever one a link meant.
        return key in self.files and all(
            isinstance(file, Order) and file.standing == "done" for file in self.files[key].values()
        )

    def _tell_dependents(self, target: str) -> None:
        done = self.links.key(target) in self._done
        for path, key in self._dependents[target].items():
            self.stale.add(key)
            if done:
                self.unmet[path].discard(target)
            else:
                self.unmet[path].add(target)
            if (order := self.order(key)) and order.duplicate_of:
                self._judge([key])

    def waits_for(self, key: str) -> Collection[str]:
        """The keys of its unfinished dependencies and children. One may be given twice."""
        order = self._orders.get(key)
        if order is None or order.standing in _CLOSED or key in self._done:
            return ()
        unmet = self.unmet[order.path]
        found = tuple(filter(None, map(self.links.key, unmet))) if unmet else ()
        return (*found, *self.open_children(key)) if self._children else found


def _dependencies(file: File) -> Collection[str]:
    links = file.depends_on if isinstance(file, Order) else ()
    return {link.target.casefold() for link in links} if links else ()
