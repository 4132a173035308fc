"""The orders that only other orders can hold back, arranged so that waiting ones cost nothing.

Orders that the caps and limits treat alike share a *lane*, so one question answers for them all.
Within a lane, those that wait for the same scope pattern share a *room*. A shut room is not
looked at until the order that it waits for moves, and then only its first member is.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Generic, NamedTuple, TypeVar

from actors.reducers.orders.scheduling.rank import Rank

Lane = TypeVar("Lane", bound=Hashable)
Gate = TypeVar("Gate", bound=Hashable)


class Place(NamedTuple):
    """Smaller goes first."""

    can_wait: bool
    inherited: Rank
    own: Rank
    id: str


class Frontier(Generic[Lane, Gate]):
    """A room is named by its lane and its gate. Orders start out in the one with no gate."""

    def __init__(self) -> None:
        self.places: dict[str, Place] = {}
        self.room_of: dict[str, tuple[Lane, Gate | None]] = {}
        self._rooms: dict[tuple[Lane, Gate | None], list[Place]] = {}  # each sorted
        self._heads: dict[Lane, list[Place]] = {}  # of the open rooms, sorted
        self._shut: set[tuple[Lane, Gate | None]] = set()
        self._waiting_for: defaultdict[str, set[tuple[Lane, Gate | None]]] = defaultdict(set)

    def heads(self) -> Iterator[tuple[Place, Lane]]:
        """The first order of each lane that is in no shut room."""
        return ((heads[0], lane) for lane, heads in self._heads.items())

    def add(self, place: Place, lane: Lane, gate: Gate | None = None) -> None:
        room = self.room_of[place.id] = (lane, gate)
        self.places[place.id] = place
        members = self._rooms.setdefault(room, [])
        if members and members[-1] < place:
            return members.append(place)
        self._hide(room)
        insort(members, place)
        self._show(room)

    def remove(self, id: str) -> None:
        room, place = self.room_of.pop(id), self.places.pop(id)
        if not self.places:  # a dict keeps its largest size until it is cleared
            self.places.clear()
            self.room_of.clear()
        self._hide(room)
        members = self._rooms[room]
        del members[bisect_left(members, place)]
        if members:
            self._show(room)
        else:
            del self._rooms[room]
            self._shut.discard(room)

    def set_aside(self, id: str, gate: Gate, blocker: str) -> list[Place]:
        """Shut the order in until `blocker` moves. Returns the first two in its room."""
        place, room = self.places[id], (self.room_of[id][0], gate)
        self.remove(id)
        self._hide(room)
        self._shut.add(room)
        self._waiting_for[blocker].add(room)
        self.add(place, *room)
        return self._rooms[room][:2]

    def wake(self, blocker: str) -> None:
        for room in self._waiting_for.pop(blocker, ()):
            if room in self._shut:
                self._shut.remove(room)
                self._show(room)

    @contextmanager
    def narrowed(self, ids: Iterable[str], gate: Gate) -> Iterator[None]:
        """Hide the rooms with no gate, once `ids` and the heads have moved from them to `gate`."""
        for id in {*ids, *(place.id for place, _ in self.heads())}:
            (lane, old), place = self.room_of[id], self.places[id]
            if old is None:
                self.remove(id)
                self.add(place, lane, gate)
        hidden = [room for lane in self._heads if (room := (lane, None)) in self._rooms]
        for room in hidden:
            self._hide(room)
            self._shut.add(room)
        try:
            yield
        finally:
            for room in hidden:
                self._shut.remove(room)
                self._show(room)

    def _show(self, room: tuple[Lane, Gate | None]) -> None:
        if room not in self._shut:
            insort(self._heads.setdefault(room[0], []), self._rooms[room][0])

    def _hide(self, room: tuple[Lane, Gate | None]) -> None:
        if room not in self._shut and (members := self._rooms.get(room)):
            heads = self._heads[room[0]]
            del heads[bisect_left(heads, members[0])]
            if not heads:
                del self._heads[room[0]]
