"""The filters by which orders hold each other back, and the search for one that none holds.

So that a wide scope gets its turn, the first order in a room *reserves* its scope: worse-ranked
orders then keep out of it. Only a worse order ever waits for a reservation, and an order that
holds a scope waits for none, so reservations can't deadlock. A reservation is ignored while its
order waits for a person, who may be away all night, unless that order is overdue.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Container, Iterator
from typing import NamedTuple

from actors.reducers.orders.order import Order
from actors.reducers.orders.scheduling.filters import Facts, Hold, as_argument, listed
from actors.reducers.orders.scheduling.frontier import Frontier, Place
from actors.reducers.orders.scheduling.policy import Kind
from actors.reducers.orders.scheduling.usage import (
    REVIEW,
    RUNNING,
    STRICT,
    UNSCOPED,
    Patterns,
    Usage,
)
from actors.reducers.scopes.locking import holds_scope

# How often other orders may lengthen a reserver's wait before it goes ahead of them all.
_MOST_OVERTAKEN = 3
_LITERAL = re.compile(r"[^*?\[{]*")


class Lane(NamedTuple):
    """All that the caps and limits ask about an order."""

    kind: str
    limits: tuple[str, ...]
    scoped: bool
    strict: bool
    rework: bool
    holder: str | None  # its id, if it counts towards anything already


class Gate(NamedTuple):
    """A pattern that everyone in the room has (`own`), or else overlaps."""

    pattern: str
    own: bool


_UNSURE = Gate("", own=False)  # of the room for those that a survey has yet to look at


class Clash(NamedTuple):
    blocker: str
    gate: Gate
    reserved: bool


class Contention:
    def __init__(self, facts: Facts) -> None:
        self.picked: dict[str, Order] = {}
        self._facts = facts
        self._usage = Usage(facts.policy)
        self._frontier = Frontier[Lane, Gate]()
        self._reserved = Patterns()
        self._overtaken: Counter[str] = Counter()
        self._awaited: dict[str, set[str]] = {}  # whom each waited for when last overtaken
        self._orders: dict[str, Order] = {}  # of the frontier
        self._wanted: Patterns | None = None  # their scopes, once a survey has needed them
        self._surveyed = False
        self.filters: dict[str, Callable[[Order, Lane], Hold | None]] = {
            "caps": self._caps,
            "review": self._review,
            "scope": self._scope,
            "strict": self._strict,
            "limits": self._limits,
        }

    @property
    def idle(self) -> bool:
        """Nothing is under way, so no filter here holds anything."""
        return not self._usage.uses

    @property
    def places(self) -> Collection[Place]:
        return self._frontier.places.values()

    def account(self, id: str) -> None:
        """Note what the order takes up now."""
        index, picked = self._facts.index, self.picked.get(id)
        lease = index.leases.get(id)
        if lease and lease.phase == "closed" and not picked and id not in self._usage.uses:
            return  # as most are, in an old backlog
        order, parent = picked or index.order(id.casefold()), index.is_parent(id.casefold())
        use = self._usage.use(order, lease, picked=bool(picked), parent=parent)
        if self._usage.note(id, use):
            self._frontier.wake(id)
            if use.scope and use.stalled:
                for reserver, *_ in self._reserved.overlapping(use.scope.patterns):
                    self._frontier.wake(reserver)
            self._surveyed = False

    def __contains__(self, id: str) -> bool:
        """Whether only other orders can hold it back."""
        return id in self._orders

    def enter(self, order: Order, place: Place) -> None:
        self._orders[order.id] = order
        self._frontier.add(place, self._lane(order))
        if self._wanted and order.scope:
            self._wanted.add(order.id, order.scope)
        self._surveyed = False

    def leave(self, id: str) -> None:
        if self._orders.pop(id, None):
            if not self._orders:
                self._orders.clear()  # a dict keeps its largest size until then
            self._frontier.remove(id)
            self._unreserve(id)
            if self._wanted:
                self._wanted.discard(id)
            self._surveyed = False

    def first(self, skip: Container[str]) -> Order | None:
        frontier, full, skipped = self._frontier, set[Lane](), []
        try:
            while heads := [head for head in frontier.heads() if head[1] not in full]:
                place, lane = min(heads)
                order = self._orders[place.id]
                if self._set_aside(order):
                    continue
                if any(ask(order, lane) for name, ask in self.filters.items() if name != "scope"):
                    full.add(lane)
                elif order.id in skip:
                    skipped.append((place, lane))
                    frontier.remove(order.id)
                else:
                    return order
            return None
        finally:
            for place, lane in skipped:
                frontier.add(place, lane)

    def survey(self) -> None:
        """Make every reservation that `first` would come to, if it went on to the end.

        Only an order that meets a held scope can reserve, so the others are passed over.
        """
        if not self._surveyed and self._usage.held.scopes and self.first(skip=()):
            with self._frontier.narrowed(self._meeting_holders(), _UNSURE):
                self.first(skip=self._orders)
        self._surveyed = True

    def _meeting_holders(self) -> set[str]:
        if not self._wanted:
            self._wanted = Patterns()
            for order in self._orders.values():
                if order.scope:
                    self._wanted.add(order.id, order.scope)
        return {id for id, *_ in self._wanted.overlapping(list(self._usage.held.users))}

    def holds(self, order: Order) -> dict[str, Hold | None]:
        room = self._frontier.room_of.get(order.id)
        lane = room[0] if room else self._lane(order)
        return {name: ask(order, lane) for name, ask in self.filters.items()}

    def on_rework(self, id: str) -> Hold | None:
        """Work with no scope holds nothing in review, so a strict lock can come between rounds."""
        lease = self._facts.index.leases.get(id)
        sent_back = lease and lease.phase == "review" and lease.remarks and not holds_scope(lease)
        return self._shut_out(id, "its rework waits: ") if sent_back else None

    def overtake(self, order: Order) -> list[str]:
        """Note that the order starts. Returns those that have now been overtaken too often."""
        self._overtaken.pop(order.id, None)
        self._awaited.pop(order.id, None)
        patterns = order.scope.patterns if order.scope else ()
        passed = {id for id, *_ in self._reserved.overlapping(patterns)} - {order.id}
        delayed = [id for id in sorted(passed) if self._loses_turn(self._orders[id])]
        self._overtaken.update(delayed)
        return [id for id in delayed if self._overtaken[id] >= _MOST_OVERTAKEN]

    def _loses_turn(self, order: Order) -> bool:
        """Being overtaken counts again only once something that it waited for has gone.

        So it never becomes overdue while the person that it waits for is away.
        """
        holders = {clash.blocker for clash in self._holders(order)}
        before = self._awaited.get(order.id)
        self._awaited[order.id] = (holders & self._usage.stalled.scopes.keys()) or holders
        return bool(holders) and not (before and before <= holders)

    def _gives_way(self, id: str) -> bool:
        """Whether keeping others out of the order's scope would only leave the engine idle."""
        scope = self._reserved.scopes[id]
        stalled = (other != id for other, *_ in self._usage.stalled.overlapping(scope.patterns))
        return self._frontier.places[id].can_wait and any(stalled)

    def _lane(self, order: Order) -> Lane:
        scope, lease = order.scope, self._facts.index.leases.get(order.id)
        rework = lease and (lease.change or (lease.phase == "running" and lease.redone))
        return Lane(
            order.kind,
            self._usage.limits_on(scope),
            scoped=bool(scope and scope.patterns),
            strict=bool(scope and scope.strict),
            rework=bool(rework),
            holder=order.id if order.id in self._usage.uses else None,
        )

    def _set_aside(self, order: Order) -> bool:
        """Shut the order in a room, if a scope holds it."""
        clash = self._clash(order)
        if not clash or clash.reserved:
            self._unreserve(order.id)
        if not clash:
            return False
        head, *rest = self._frontier.set_aside(order.id, clash.gate, clash.blocker)
        if head.id != order.id:
            self._unreserve(order.id)
        elif not clash.reserved and order.scope and order.id not in self._reserved.scopes:
            self._reserved.add(order.id, order.scope)
            for place in rest:
                self._unreserve(place.id)
        return True

    def _unreserve(self, id: str) -> None:
        if self._reserved.discard(id):
            self._frontier.wake(id)

    def _clash(self, order: Order) -> Clash | None:
        if not order.scope:
            return None
        return next(self._holders(order), None) or next(self._reservers(order), None)

    def _holders(self, order: Order) -> Iterator[Clash]:
        for clash in self._clashes(order, self._usage.held):
            if clash.blocker != order.id:
                yield clash

    def _reservers(self, order: Order) -> Iterator[Clash]:
        places = self._frontier.places
        if self._reserved.scopes and order.id in places and order.id not in self._usage.held.scopes:
            for clash in self._clashes(order, self._reserved):
                if places[clash.blocker] < places[order.id] and not self._gives_way(clash.blocker):
                    yield clash

    def _clashes(self, order: Order, among: Patterns) -> Iterator[Clash]:
        """Those at the order's present gate come first, so that a room seldom has to move."""
        assert order.scope
        reserved = among is self._reserved
        _, gate = self._frontier.room_of.get(order.id, (None, None))
        if gate and gate.own:
            for id, _, _ in among.overlapping([gate.pattern]):
                yield Clash(id, gate, reserved)
        elif gate:
            for id in among.users.get(gate.pattern, ()):
                yield Clash(id, gate, reserved)
        for id, mine, theirs in among.overlapping(order.scope.patterns):
            wider = min(mine, theirs, key=lambda it: len(_LITERAL.findall(it)[0]))
            yield Clash(id, Gate(wider, wider == mine), reserved)

    def _scope(self, order: Order, lane: Lane) -> Hold | None:
        if not (clash := self._clash(order)):
            return None

        def words() -> tuple[str, str]:
            other = clash.blocker
            among = self._reserved if clash.reserved else self._usage.held
            assert order.scope
            witness = next(
                among.witnesses(mine)[theirs]
                for id, mine, theirs in among.overlapping(order.scope.patterns)
                if id == other
            )
            reason = f"{order.id} waits for {other}: both may write {witness}"
            if clash.reserved:
                retry = f"wait, or `actors pause {as_argument(other)}`"
                return f"{reason}, and {other} goes first", retry
            return reason, self._release(other)

        return Hold("blocked", words)

    def _release(self, id: str) -> str:
        lease, argument = self._facts.index.leases.get(id), as_argument(id)
        order = self._facts.index.order(id.casefold())
        at_rest = lease and lease.phase in ("open", "parked")
        if at_rest and order and self._facts.index.unmet.get(order.path):
            # What it waits for may be the very order that it shuts out.
            return (
                f"{id} keeps its lock while it waits for others: drop its depends_on, or close it"
            )
        if lease and lease.phase == "parked":
            return f"{id} is parked with its lock: `actors retry {argument}`, or close it"
        if lease and lease.phase == "review":
            return f"`actors merge {argument}`"
        return f"wait until the work of {id} is merged"

    def _caps(self, order: Order, lane: Lane) -> Hold | None:
        policy = self._facts.policy
        of_kind = policy.kinds.get(lane.kind, Kind()).max_running
        if policy.max_running and self._usage.others(RUNNING, order.id) >= policy.max_running:
            reason = f"[engine] max_running = {policy.max_running} is reached"
        elif of_kind and self._usage.others(("kind", lane.kind), order.id) >= of_kind:
            reason = f"[process.{lane.kind}] max_running = {of_kind} is reached"
        else:
            return None
        return Hold("ready", lambda: (reason, "wait for a run to end"))

    def _review(self, order: Order, lane: Lane) -> Hold | None:
        policy = self._facts.policy
        most = policy.max_review
        if not most or lane.rework or not policy.kinds.get(lane.kind, Kind()).reviewed:
            return None
        if self._usage.others(REVIEW, order.id) < most:
            return None
        reason = f"[engine] max_review = {most} is reached by work in review or on its way there"
        return Hold("blocked", lambda: (reason, "`actors merge` some of it"))

    def _strict(self, order: Order, lane: Lane) -> Hold | None:
        usage = self._usage
        if lane.strict and usage.others(UNSCOPED, order.id):
            return Hold("blocked", lambda: (
                f"its strict lock waits for {listed(usage.users(UNSCOPED))}, with no scope",
                "wait for those runs to end",
            ))  # fmt: skip
        if lane.scoped:
            return None
        if hold := self._shut_out(order.id):
            return hold
        ahead = [other for other, its_lane in self._ahead(order) if its_lane.strict]
        if not (ahead and usage.users(UNSCOPED)):
            return None
        reason = f"{order.id} has no scope, and the strict lock of {ahead[0]} goes first"
        return Hold("blocked", lambda: (reason, "give it a scope, or wait"))

    def _shut_out(self, id: str, lead: str = "") -> Hold | None:
        if not self._usage.others(STRICT, id):
            return None
        other = min(self._usage.users(STRICT) - {id})
        reason = f"{lead}{id} has no scope, and {other} holds a strict lock"
        return Hold("blocked", lambda: (reason, self._release(other)))

    def _limits(self, order: Order, lane: Lane) -> Hold | None:
        for name in lane.limits:
            room = self._room_in(name, order.id)
            # One place is kept for a better order that another limit holds for now.
            kept = [
                other
                for other, its_lane in (self._ahead(order) if room == 1 else ())
                if name in its_lane.limits
                and any(self._room_in(it, other) < 1 for it in its_lane.limits)
                and not any(self._stalls(it, other) for it in its_lane.limits)
            ]
            if room < 1 or kept:
                return self._over(name, order.id, kept[:1])
        return None

    def _over(self, name: str, id: str, kept: list[str]) -> Hold:
        def words() -> tuple[str, str]:
            users = {*self._usage.users(("limit", name)), *kept} - {id}
            most = self._facts.policy.limits[name].limit
            reason = f"[orders.limits.{name}] allows {most} at once, and goes to {listed(users)}"
            return reason, "wait until the work of one of them is merged"

        return Hold("blocked", words)

    def _room_in(self, limit: str, id: str) -> int:
        most = self._facts.policy.limits[limit].limit or 0
        return most - self._usage.others(("limit", limit), id)

    def _stalls(self, limit: str, id: str) -> bool:
        """Whether only a person can make room under the limit."""
        users = self._usage.users(("limit", limit)) - {id}
        return self._room_in(limit, id) + len(users - self._usage.stalled.scopes.keys()) < 1

    def _ahead(self, order: Order) -> list[tuple[str, Lane]]:
        """The first of each lane, if it goes before this order."""
        place = self._frontier.places.get(order.id)
        if not place or order.id in self._usage.held.scopes:
            return []
        return [(head.id, lane) for head, lane in sorted(self._frontier.heads()) if head < place]
