"""Every order's status, and which to run next. A change costs only what it touches."""

import math
from collections.abc import Collection, Container, Mapping
from heapq import heappop, heappush
from operator import itemgetter
from typing import get_args

from msgspec import Struct

from actors.reducers.errors import Problem, UsageError, suggestion
from actors.reducers.orders import parents
from actors.reducers.orders.backlog import problems
from actors.reducers.orders.backlog.index import File
from actors.reducers.orders.backlog.inheritance import Ranks
from actors.reducers.orders.keys import Keys
from actors.reducers.orders.lease import Lease
from actors.reducers.orders.order import Broken, Entry, Link, Order, Skipped
from actors.reducers.orders.scheduling import eligibility, filters
from actors.reducers.orders.scheduling.contention import Contention
from actors.reducers.orders.scheduling.filters import Facts, Hold
from actors.reducers.orders.scheduling.filters import Status as Status
from actors.reducers.orders.scheduling.frontier import Place
from actors.reducers.orders.scheduling.policy import AgentHolds, Controls, Kind, Policy
from actors.reducers.orders.scheduling.rank import natural

_FILTERS = filters.FILTERS | eligibility.FILTERS
# Once an order is held, only these can give it a stronger status than "blocked".
_OUTRANKING = [_FILTERS[name] for name in ("lease", "unique", "links", "cycle")]
_PRECEDENCE = {status: place for place, status in enumerate(get_args(Status))}
_AT_REST = ("done", "cancelled", "draft")
_READY = Hold("ready", lambda: ("", ""))


class Answer(Struct, frozen=True):
    """What one filter says. `retry` is what would change a refusal."""

    name: str
    ok: bool
    reason: str = ""
    retry: str = ""


class Explanation(Struct, frozen=True):
    id: str
    status: Status
    filters: list[Answer]


class Row(Struct, frozen=True):
    id: str
    title: str
    kind: str
    path: str
    status: Status
    reason: str = ""
    labels: tuple[str, ...] = ()
    milestone: str | None = None
    open_findings: int = 0  # of its work, while that is in review or parked


class Board:
    """`kinds` are those that have a process. `only`, unless empty, has the ids that may run."""

    def __init__(self, kinds: Collection[str], only: Collection[str] = ()) -> None:
        policy = Policy(dict.fromkeys(kinds, Kind()))
        self._facts = Facts(policy, frozenset(map(str.casefold, only)))
        self._index = self._facts.index
        self._ranks = Ranks(self._index)
        self._contention = Contention(self._facts)
        self._unsettled = Keys()  # those that may enter or leave the frontier
        self._ids: dict[str, str] = {}  # by key, of the orders in the frontier
        self._alarms: list[tuple[int, str]] = []  # a heap of `not_before` times, with keys
        self._doubtful: dict[str, Lease] = {}

    @property
    def policy(self) -> Policy:
        return self._facts.policy

    def set_policy(self, policy: Policy) -> None:
        if policy == self.policy:
            return
        self._facts.policy = policy
        old, self._contention = self._contention, Contention(self._facts)
        self._contention.picked = old.picked
        for id in self._index.leases:
            self._contention.account(id)
        self._index.stale.extend(self._index.files)
        self._index.touched.extend(self._index.files)

    @property
    def controls(self) -> Controls:
        return self._facts.controls

    def set_controls(self, new: Controls) -> None:
        old, self._facts.controls = self._facts.controls, new
        overdue = (id for id, _ in old.overdue.items() ^ new.overdue.items())
        self._index.stale.extend(
            map(str.casefold, {*overdue, *old.paused_orders ^ new.paused_orders})
        )
        if old.paused != new.paused:
            self._index.stale.extend(self._index.files)

    @property
    def agent_holds(self) -> AgentHolds:
        return self._facts.agent_holds

    def set_agent_holds(self, new: AgentHolds) -> None:
        old, self._facts.agent_holds = self._facts.agent_holds, new
        self._index.stale.extend(map(str.casefold, old.orders.keys() ^ new.orders.keys()))
        if old.kinds.keys() != new.kinds.keys():
            self._index.stale.extend(self._index.files)

    @property
    def next_alarm_ms(self) -> float:
        """When the next `not_before` passes."""
        return self._alarms[0][0] if self._alarms else math.inf

    def set_time(self, now_ms: int) -> bool:
        """Returns whether any order's `not_before` has just passed."""
        self._facts.now_ms = now_ms
        due = False
        while self._alarms and self._alarms[0][0] <= now_ms:
            self._index.stale.add(heappop(self._alarms)[1])
            due = True
        return due

    def set_only(self, only: Collection[str]) -> None:
        self._facts.only = frozenset(map(str.casefold, only))
        self._index.stale.extend(self._index.files)

    def apply(self, entries: Mapping[str, Entry | None]) -> set[str]:
        """Take in committed changes, by path. Returns the ids whose files came, changed or went."""
        ids = self._index.apply(entries)
        self._judge_parents()
        return ids

    @property
    def uncommitted(self) -> Mapping[str, Entry | None]:
        return self._facts.uncommitted

    def set_uncommitted(
        self, entries: Mapping[str, Entry | None], among: Collection[str] | None = None
    ) -> None:
        """Replace what is known about the paths `among`, or about all."""
        known = self._facts.uncommitted
        for path in {*(known if among is None else among), *entries}:
            if path in entries:
                known[path] = entries[path]
            else:
                known.pop(path, None)
            if isinstance(order := self._index.entries.get(path), Order):
                self._index.stale.add(order.id.casefold())

    def set_lease(self, lease: Lease) -> None:
        was_proposed = lease.order in self._index.proposed
        self._index.set_lease(lease)
        if was_proposed or lease.phase == "closing":
            self._judge_parents()
        self._contention.account(lease.order)

    def set_reopened(self, id: str, reopened: bool) -> None:
        """Say whether a doubtful order was reopened on purpose, until its lease next changes."""
        if reopened and (lease := self.lease(id)):
            self._facts.reopened[id] = lease.revision
        else:
            self._facts.reopened.pop(id, None)
        self._index.stale.add(id.casefold())

    def lease(self, id: str) -> Lease | None:
        return self._index.leases.get(id)

    def order(self, id: str) -> Order | None:
        """The committed order with exactly this id, unless it is broken or duplicated."""
        order = self._index.order(id.casefold())
        return order if order and order.id == id else None

    def has(self, id: str) -> bool:
        """Whether a committed file has exactly this id, even a broken or duplicate one."""
        return any(file.id == id for file in self._index.files.get(id.casefold(), {}).values())

    def taken(self, id: str) -> bool:
        """Whether a file, committed or not, has this id in any case."""
        return bool(self._files(id.strip()))

    def resolve(self, text: str) -> str:
        """The exact id that a user means by `text`."""
        text = text.strip()
        files = self._files(text) or self._files(self._index.links.find(text.casefold()) or "")
        if not files:
            raise self._unknown(text)
        return text if any(file.id == text for file in files) else files[0].id

    def doubtful(self) -> list[Lease]:
        """The closed leases of orders that the corpus calls ready, answered or not."""
        self._take_stale()
        return [lease for _, lease in sorted(self._doubtful.items())]

    def next(self, skip: Container[str] = ()) -> Order | None:
        """The best-ranked order that every filter passes, leaving out the ids in `skip`."""
        self._settle()
        return self._contention.first(skip)

    @property
    def picked(self) -> Collection[str]:
        return self._contention.picked

    def pick(self, order: Order) -> list[str]:
        """Count the order as running until `unpick`. Returns the orders that are now overdue."""
        overdue = self._contention.overtake(order)
        self._contention.picked[order.id] = order
        self._index.stale.add(order.id.casefold())
        return overdue

    def unpick(self, id: str) -> None:
        """Its claim is decided, so its lease speaks for it."""
        if self._contention.picked.pop(id, None):
            self._contention.account(id)
            self._index.stale.add(id.casefold())

    def is_parent(self, id: str) -> bool:
        return self._index.is_parent(id.casefold())

    def family(self, order: Order) -> tuple[Order | None, list[Order]]:
        """Its parent, and all that parent's children."""
        index = self._index
        if (key := index.parent(order)) is None:
            return None, []
        return index.order(key), list(filter(None, map(index.order, index.children(key))))

    def fit(self, id: str) -> bool:
        """Whether nothing but its own lease holds the order back."""
        holds = self._holds_on(id)
        if order := self.order(id):
            self._settle()
            holds |= self._contention.holds(order)
        return not any(hold for name, hold in holds.items() if name != "lease")

    def status(self, id: str) -> Status:
        return _strongest(self._holds_on(id)).status

    def explain(self, id: str) -> Explanation:
        holds = self._holds_on(id)
        answers = [
            Answer(name, False, *hold.words()) if hold else Answer(name, True)
            for name, hold in holds.items()
        ]
        return Explanation(id, _strongest(holds).status, answers)

    def row(self, id: str) -> Row:
        return self._row(self._files(id)[0])

    def rows(self) -> list[Row]:
        return self._rows(self.files())

    def abridged(self) -> tuple[list[Row], int]:
        """`rows` less some that are done, which in an old backlog are most; and how many less."""
        files, leases, entries = self.files(), self._index.leases, self._index.entries
        rest = [
            it
            for it in files
            if not (type(it) is Order and it.standing == "done" and entries.get(it.path) is it)
            or (it.id in leases and leases[it.id].phase != "closed")
        ]
        return self._rows(rest), len(files) - len(rest)

    def files(self) -> list[File]:
        entries = self._index.entries.values()
        return [it for it in entries if type(it) is Order or type(it) is Broken] + self._new_files()

    def row_at(self, path: str) -> Row | None:
        for file in (self._index.entries.get(path), self.uncommitted.get(path)):
            if isinstance(file, File):
                return self._row(file)
        return None

    def frontier(self) -> list[Place]:
        """The orders that only other orders can hold back, unsorted."""
        self._settle()
        return list(self._contention.places)

    def linked(self, link: Link) -> str:
        """The id that a link means, or the link as written if it means none."""
        key = self._index.links.key(link.target.casefold())
        return self._index.name(key) if key else link.target

    def dependents(self, id: str) -> list[str]:
        return sorted(
            map(self._index.name, set(self._index.dependents(id.casefold()))), key=natural
        )

    def problems(self) -> list[Problem]:
        new = [problems.unreadable(file) for file in self._new_files() if isinstance(file, Broken)]
        found = [*problems.problems(self._index), *new]
        return sorted(found, key=lambda problem: (natural(problem.where), str(problem)))

    def skipped(self) -> list[Skipped]:
        entries = {**self._index.entries, **self.uncommitted}
        found = [entry for entry in entries.values() if type(entry) is Skipped]
        return sorted(found, key=lambda entry: entry.path)

    def waits_for(self, id: str) -> list[str]:
        """The unfinished dependencies and children of an order."""
        return sorted(map(self._index.name, set(self._index.waits_for(id.casefold()))))

    def finished_parents(self, closing: Collection[str]) -> list[Order]:
        """The ready parents, at any height, that have nothing left once `closing` are done."""
        return parents.finished_parents(self._index, closing)

    def _judge_parents(self) -> None:
        """A review may hold a parent's closure all night, and its dependents need not wait."""
        index, news = self._index, True
        while news:
            done = [id for id in index.proposed if index.is_done(id.casefold())]
            news = index.set_closing_parents(
                {parent.id.casefold() for parent in self.finished_parents(done)}
            )

    def _take_stale(self) -> None:
        """Do the part of settling that needs no ranks, which most commands never ask for."""
        index, picked = self._index, self._contention.picked
        if not index.stale:
            return
        for key in filter(self._ids.__contains__, index.stale):
            self._contention.leave(self._ids.pop(key))
        if not self._ids:
            self._ids.clear()  # a dict keeps its largest size until then
        for key in filter(self._doubtful.__contains__, index.stale):
            del self._doubtful[key]
        for order in filter(None, map(index.order, index.stale)):
            lease = index.leases.get(order.id)
            if lease or order.id in picked:
                self._contention.account(order.id)
            if lease and lease.phase == "closed" and order.standing == "ready":
                self._doubtful[order.id.casefold()] = lease
            if order.not_before_ms and order.not_before_ms > self._facts.now_ms:
                heappush(self._alarms, (order.not_before_ms, order.id.casefold()))
        self._unsettled.extend(index.stale)
        index.stale = Keys()

    def _settle(self) -> None:
        """Ask the filters again about whatever has changed."""
        self._take_stale()
        if not (self._unsettled or self._index.touched):
            return
        keys, self._unsettled = self._unsettled, Keys()
        keys.extend(self._ranks.update(self.policy.first))
        for key in filter(self._ids.__contains__, keys):
            self._contention.leave(self._ids.pop(key))
        index, picked, overdue = self._index, self.picked, self.controls.overdue
        entering = []
        for key in filter(self._ranks.own.__contains__, keys):
            order = index.order(key)
            assert order
            if not (order.id in picked or index.unmet[order.path] or self._first_hold(order)):
                lease = index.leases.get(order.id)
                can_wait = overdue.get(order.id) != (lease.generation if lease else 0)
                place = Place(can_wait, self._ranks.best[key], self._ranks.own[key], order.id)
                entering.append((place, order))
                self._ids[key] = order.id
        for place, order in sorted(entering, key=itemgetter(0)):
            self._contention.enter(order, place)

    def _new_files(self) -> list[File]:
        return [
            entry
            for path, entry in self.uncommitted.items()
            if isinstance(entry, File) and not isinstance(self._index.entries.get(path), File)
        ]

    def _files(self, id: str) -> list[File]:
        """The committed files with this id in any case; failing that, the uncommitted ones."""
        key = id.casefold()
        files = self._index.files.get(key, {}).values() or [
            file for file in self._new_files() if file.id.casefold() == key
        ]
        return sorted(files, key=lambda file: file.path)

    def _unknown(self, text: str) -> UsageError:
        ids = list(map(self._index.name, self._index.files))
        hint = suggestion(text, ids) or suggestion(text.upper(), ids)
        return UsageError(f"No order has the id {text!r}.{hint} `actors ls` lists them.")

    def _holds_on(self, id: str) -> dict[str, Hold | None]:
        """Of several files with one id, an open one speaks for all."""
        each = [self._holds(file) for file in self._files(id)]
        if not each:
            raise self._unknown(id)
        return min(each, key=lambda holds: _strongest(holds).status in _AT_REST)

    def _holds(self, file: File) -> dict[str, Hold | None]:
        if isinstance(file, Broken):
            return {"readable": filters.unreadable(file)}
        if file.path not in self._index.unmet:
            return {"committed": filters.not_committed(file.path, file)}
        self._take_stale()
        holds: dict[str, Hold | None] = dict.fromkeys(_FILTERS)
        if file.id not in self._contention:
            holds = {name: check(self._facts, file) for name, check in _FILTERS.items()}
        settled = holds["status"] or holds["lease"] or holds["leaf"] or holds["unique"]
        if settled or self._contention.idle:
            rework = {"strict": self._contention.on_rework(file.id)}
            return holds | dict.fromkeys(self._contention.filters) | rework
        self._settle()
        self._contention.survey()
        return holds | self._contention.holds(file)

    def _first_hold(self, order: Order) -> Hold | None:
        facts = self._facts
        for check in _FILTERS.values():
            if hold := check(facts, order):
                return hold
        return None

    def _strongest_hold(self, file: File) -> Hold:
        """As `_strongest` of `_holds`, without the questions that can't change the answer."""
        if isinstance(file, Order) and file.path in self._index.unmet:
            self._take_stale()
            if hold := self._first_hold(file):
                for check in _OUTRANKING[:1] if hold.status in _AT_REST else _OUTRANKING:
                    if (other := check(self._facts, file)) and _strength(other) < _strength(hold):
                        hold = other
                return hold
            if self._contention.idle:
                return _READY
        return _strongest(self._holds(file))

    def _rows(self, files: list[File]) -> list[Row]:
        return sorted(map(self._row, files), key=lambda row: (natural(row.id), row.path))

    def _row(self, file: File) -> Row:
        hold = self._strongest_hold(file)
        if isinstance(file, Broken):
            return Row(file.id, "", "", file.path, hold.status, hold.words()[0])
        reason = "" if hold.status == file.standing != "ready" else hold.words()[0]
        if hold.status == "review" and (locked_out := self._contention.on_rework(file.id)):
            reason = locked_out.words()[0]
        lease = self.lease(file.id) if hold.status in ("review", "parked") else None
        return Row(
            file.id, file.title, file.kind, file.path, hold.status, reason, file.labels,
            file.milestone, lease.open_findings if lease else 0,
        )  # fmt: skip


def _strongest(holds: Mapping[str, Hold | None]) -> Hold:
    return min(filter(None, holds.values()), key=_strength, default=_READY)


def _strength(hold: Hold) -> int:
    return _PRECEDENCE[hold.status]
