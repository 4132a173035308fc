"""An order is as urgent as the most urgent ready order that waits for it, at any remove."""

from collections.abc import Collection, Iterator, Sequence

from actors.reducers.config import Match
from actors.reducers.orders.backlog.index import Index
from actors.reducers.orders.keys import Keys
from actors.reducers.orders.scheduling.rank import Rank, rank


class Ranks:
    """`own` and `best` are by key, and cover the ready orders that are not finished."""

    def __init__(self, index: Index) -> None:
        self.own: dict[str, Rank] = {}
        self.best: dict[str, Rank] = {}
        self._index = index
        self._heirs: dict[str, list[str]] = {}  # whom each key passed a rank on to

    def update(self, first: Sequence[Match]) -> Keys:
        """Follow the index. Returns the keys whose rank may have changed."""
        index, own, best = self._index, self.own, self.best
        region, index.touched = index.touched, Keys()
        for key in region:
            order = index.order(key)
            if order and order.standing == "ready" and not index.is_done(key):
                own[key] = rank(order, first)
            else:
                own.pop(key, None)
        blockers: dict[str, Collection[str]] = {}
        queue = list(region)
        for key in queue:  # which grows
            best.pop(key, None)
            if below := key in own and index.waits_for(key):
                blockers[key] = below
            for other in (*(below or ()), *self._heirs.pop(key, ())):
                if other not in region:
                    region.add(other)
                    queue.append(other)
        ranked = {key: own[key] for key in region if key in own}
        givers: dict[str, list[str]] = {}  # from outside the region
        for key in ranked if best else ():
            for giver in self._above(key):
                givers.setdefault(giver, []).append(key)
        best |= ranked
        self._flood({**blockers, **givers})
        return region

    def _flood(self, blockers: dict[str, Collection[str]]) -> None:
        """The best ranks flow down first, so each key inherits at most once, even in a cycle."""
        best = self.best
        for start in sorted(blockers, key=best.__getitem__):
            offer, stack = best[start], [start]
            for giver in stack:  # which grows
                for key in blockers.get(giver, ()):
                    if offer < best.get(key, offer):
                        best[key] = offer
                        self._heirs.setdefault(giver, []).append(key)
                        stack.append(key)

    def _above(self, key: str) -> Iterator[str]:
        """The keys that wait for this one, and whose rank stands."""
        order = self._index.order(key)
        assert order
        waiting = (*self._index.dependents(key), self._index.parent(order))
        return (it for it in waiting if it and it in self.best)
