"""Orders that wait for each other, found on demand and only near what has changed."""

from collections.abc import Callable, Collection, Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import chain

from msgspec import Struct

from actors.reducers.orders.keys import Keys
from actors.reducers.orders.scheduling.rank import natural


class Cycle(Struct, frozen=True, eq=False):
    """Each of `loop` waits for the next, and the last for the first.

    `members` also has those on other loops that cross this one.
    """

    loop: tuple[str, ...]
    members: tuple[str, ...]


class Cycles:
    def __init__(self, waits_for: Callable[[str], Collection[str]]) -> None:
        self._waits_for = waits_for
        self._by_member: dict[str, Cycle] = {}
        self._suspects = Keys()

    def touch(self, keys: Collection[str]) -> None:
        """Call this for at least one end of every edge that comes or goes."""
        self._suspects.extend(keys)
        for key in keys if self._by_member else ():
            if cycle := self._by_member.get(key):
                self._suspects.extend(cycle.members)
                for member in cycle.members:
                    del self._by_member[member]

    def through(self, key: str) -> Cycle | None:
        if self._suspects:
            for cycle in _cycles(self._reachable(self._suspects)):
                self._by_member.update(dict.fromkeys(cycle.members, cycle))
            self._suspects = Keys()
        return self._by_member.get(key)

    def _reachable(self, keys: Keys) -> dict[str, list[str]]:
        edges: dict[str, Collection[str]] = {}
        seen, queue = set(keys), list(keys)
        for key in queue:  # which grows
            if others := self._waits_for(key):
                edges[key] = others
                if not seen.issuperset(others):
                    queue += set(others) - seen
                    seen.update(others)
        # Only what both waits and is waited for can be on a loop.
        inner = edges.keys() & chain.from_iterable(edges.values())
        return {key: sorted(inner.intersection(edges[key])) for key in inner}


def _cycles(edges: dict[str, list[str]]) -> list[Cycle]:
    try:
        TopologicalSorter(edges).prepare()
    except CycleError:
        return _describe(edges)
    return []


def _describe(edges: dict[str, list[str]]) -> list[Cycle]:
    import networkx  # slow to import, and most corpora have no cycle

    def graph(keys: Iterable[str], among: Iterable[str]) -> "networkx.DiGraph[str]":
        inside = set(among)
        return networkx.DiGraph([(a, b) for a in keys for b in edges[a] if b in inside])

    cycles = []
    for group in networkx.strongly_connected_components(graph(edges, edges)):
        members = sorted(group, key=lambda key: (natural(key), key))
        first = members[0]
        second = next((key for key in edges[first] if key in group), None)
        if second is not None:
            back = networkx.shortest_path(graph(members, members), second, first)
            cycles.append(Cycle((first, *back[:-1]), tuple(members)))
    return cycles
