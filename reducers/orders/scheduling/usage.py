"""What the orders under way take up: turns to run, places in review, and scopes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from functools import lru_cache
from typing import NamedTuple

from actors.reducers.orders.keys import Keys
from actors.reducers.orders.lease import HELD, Lease
from actors.reducers.orders.order import Order, Scope
from actors.reducers.orders.scheduling.policy import Kind, Policy
from actors.reducers.scopes.index import ScopeIndex
from actors.reducers.scopes.locking import holds_scope

_RUNNING = (*HELD, "delivering")
RUNNING, REVIEW, UNSCOPED, STRICT = ("running",), ("review",), ("unscoped",), ("strict",)

# Something that is counted: one of the above, ("kind", name) or ("limit", name).
Tally = tuple[str, ...]


class Patterns:
    """Scopes by order, with each distinct pattern indexed once."""

    def __init__(self) -> None:
        self.scopes: dict[str, Scope] = {}
        self.users: dict[str, dict[str, None]] = {}  # by pattern, the ids in order of arrival
        self._index = ScopeIndex()
        self._met: dict[str, dict[str, str]] = {}  # the index's answers since it last changed

    def add(self, id: str, scope: Scope) -> None:
        self.scopes[id] = scope
        for pattern in scope.patterns:
            if pattern not in self.users:
                self._index.add(pattern, [pattern])
                self._met = {}
            self.users.setdefault(pattern, {})[id] = None

    def discard(self, id: str) -> bool:
        scope = self.scopes.pop(id, None)
        for pattern in set(scope.patterns) if scope else ():
            del self.users[pattern][id]
            if not self.users[pattern]:
                del self.users[pattern]
                self._index.remove(pattern)
                self._met = {}
        return scope is not None

    def overlapping(self, patterns: Sequence[str]) -> Iterator[tuple[str, str, str]]:
        """Each is an id, which of `patterns` meets it, and its own pattern."""
        if not self.users:
            return
        for mine in sorted(patterns, key=self.users.__contains__, reverse=True):  # sure ones first
            for theirs in self.witnesses(mine):
                for id in self.users[theirs]:
                    yield id, mine, theirs

    def witnesses(self, pattern: str) -> dict[str, str]:
        """For each pattern here that it overlaps, a path in both."""
        if pattern not in self._met:
            self._met[pattern] = dict(self._index.overlapping([pattern]))
        return self._met[pattern]


class Use(NamedTuple):
    scope: Scope | None
    tallies: frozenset[Tally]
    stalled: bool = False  # only a person can free its scope


class Usage:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.held = Patterns()
        self.stalled = Patterns()  # the part of it that only a person can free
        self.uses: dict[str, Use] = {}
        self._users: defaultdict[Tally, Keys] = defaultdict(Keys)  # half the size of sets
        self._limits = ScopeIndex()
        for name, limit in policy.limits.items():
            self._limits.add(name, limit.patterns if limit.limit else ())

    def users(self, tally: Tally) -> Set[str]:
        return self._users[tally].keys()

    def others(self, tally: Tally, id: str) -> int:
        """How many count towards it, beside this order."""
        return len(self._users[tally]) - (id in self._users[tally])

    def limits_on(self, scope: Scope | None) -> tuple[str, ...]:
        if not (scope and self.policy.limits):
            return ()
        return tuple(sorted(name for name, _ in self._limits.overlapping(scope.patterns)))

    def use(self, order: Order | None, lease: Lease | None, *, picked: bool, parent: bool) -> Use:
        """A picked order counts as running, with the scope that its claim will hold."""
        phase = "running" if picked else lease.phase if lease else "open"
        scope = order.scope if order and picked else lease.scope if lease else None
        running = phase in _RUNNING
        tallies: set[Tally] = set()
        if running:
            tallies |= {RUNNING, ("kind", order.kind if order else "")}
            if order and self.policy.kinds.get(order.kind, Kind()).reviewed:
                tallies.add(REVIEW)  # so that the cap still holds when it finishes
        elif lease and phase == "review" and not lease.auto_merge:
            tallies.add(REVIEW)
        held = not parent and (picked or (lease and holds_scope(lease)))
        if held and not (scope and scope.patterns):
            tallies.add(UNSCOPED)
        if not (held and scope):
            return _unscoped(frozenset(tallies))
        tallies.update(("limit", name) for name in self.limits_on(scope))
        stalled = bool(lease and not picked and _awaits_person(lease))
        return Use(scope, frozenset(tallies | ({STRICT} if scope.strict else set())), stalled)

    def note(self, id: str, use: Use) -> bool:
        """Returns whether the scope that the order holds, or who can free it, has changed."""
        old = self.uses.get(id) or _unscoped(frozenset())
        if use.scope or use.tallies:
            self.uses[id] = use
        else:
            self.uses.pop(id, None)
        for tally in old.tallies - use.tallies:
            del self._users[tally][id]
        for tally in use.tallies - old.tallies:
            self._users[tally].add(id)
        if (old.scope, old.stalled) == (use.scope, use.stalled):
            return False
        self.stalled.discard(id)
        if use.scope and use.stalled:
            self.stalled.add(id, use.scope)
        if old.scope != use.scope:
            self.held.discard(id)
            if use.scope:
                self.held.add(id, use.scope)
        return True


@lru_cache(maxsize=64)
def _unscoped(tallies: frozenset[Tally]) -> Use:
    """One for all the orders that count alike, as thousands may be waiting."""
    return Use(None, tallies)


def _awaits_person(lease: Lease) -> bool:
    in_review = lease.phase == "review" and not (lease.auto_merge or lease.remarks)
    return in_review or lease.phase == "parked" or lease.needs_person
