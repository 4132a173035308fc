"""Which writes make up a field's value, through calls and foreach."""

from bisect import bisect_right
from collections import defaultdict
from itertools import accumulate, count
from typing import Any, Literal

from msgspec import Struct

from actors.reducers.graph.format import Call, Foreach
from actors.reducers.graph.running.history import View, Writes, first_view
from actors.reducers.graph.running.interpreter import Progress
from actors.reducers.graph.running.owners import Firing, Owner


class Part(Struct, frozen=True):
    """A step's write, or what a graph began with. Then `step` is the graph's path, if any."""

    kind: Literal["write", "input", "default"]
    step: str
    field: str
    value: Any

    @property
    def key(self) -> str:
        return f"value:{self.step}:{self.field}"


class _Slot(Struct, frozen=True):
    """Write number `index` of a step or call. With no `index`, how the graph at `at` began."""

    at: str
    field: str
    index: int | None = None


class Writers:
    """An interpreter's `Observer`. Ask it only after the walk."""

    def __init__(self, input: dict[str, Any]) -> None:
        self.firings: dict[str, Firing] = {}
        self.writes: dict[str, Writes] = {}
        self.owners: dict[str, Owner] = {}
        self._input = input
        self._initial: dict[str, dict[str, Any]] = {}
        self._written: dict[str, list[str]] = defaultdict(list)  # by the graph's path
        self._items: dict[str, tuple[list[_Slot], list[int]]] = {}

    def opened(self, owner: Owner, initial: dict[str, Any]) -> None:
        self.owners[owner.path], self._initial[owner.path] = owner, initial

    def closed(self, owner: Owner) -> None:
        pass

    def began(self, firing: Firing, status: Progress, detail: str = "") -> None:
        self.firings[firing.occurrence] = firing

    def became(self, firing: Firing, status: Progress, detail: str = "") -> None:
        pass

    def wrote(self, firing: Firing, writes: Writes) -> None:
        self.writes[firing.occurrence] = writes
        self._written[firing.owner.path].append(firing.occurrence)

    def last_view(self, path: str) -> View:
        """The state that the graph ended with; or else all its writes, in the order they came."""
        if ending := (owner := self.owners[path]).ending:
            return ending[1]
        view = first_view(owner.table.schema, self._initial[path], count())
        for occurrence in self._written[path]:
            view = view.after(occurrence, self.writes[occurrence])
        return view

    def seen_by(self, step: str, field: str) -> list[Part]:
        firing = self.firings[step]
        if field not in firing.view.initial:
            return []
        return self.parts(firing.owner.path, firing.view, field)

    def parts(self, path: str, view: View, field: str) -> list[Part]:
        found: dict[str, Part] = {}
        slots, done = self._slots(path, view, field)[::-1], set()
        while slots:
            if (slot := slots.pop()) in done:
                continue
            done.add(slot)
            if isinstance(behind := self._behind(slot), Part):
                found[behind.key] = behind
            else:
                slots += reversed(behind)
        return list(found.values())

    def _slots(self, path: str, view: View, field: str) -> list[_Slot]:
        slots, replaced = [], view.schema.reducers[field] == "replace"
        for occurrence in view.authors(field):
            writes = self.writes[occurrence]
            for index in reversed(range(len(writes))):
                if writes[index][0] == field:
                    slots.append(_Slot(occurrence, field, index))
                    if replaced:
                        return slots
        if view.initial[field] or not slots:
            slots.append(_Slot(path, field))
        return slots[::-1]

    def _behind(self, slot: _Slot) -> Part | list[_Slot]:
        if slot.index is None:
            return self._behind_start(self.owners[slot.at], slot.field)
        node = self.firings[slot.at].vertex.node
        if not isinstance(node, Call | Foreach):
            return Part("write", slot.at, slot.field, self.writes[slot.at][slot.index][1])
        # Each child makes one write for each output.
        child = f"[{slot.index // len(node.output)}]" if isinstance(node, Foreach) else ""
        path = f"{slot.at}{child}/"
        return self._slots(path, self.last_view(path), node.output[slot.field])

    def _behind_start(self, owner: Owner, field: str) -> Part | list[_Slot]:
        value = self._initial[owner.path][field]
        if not (family := owner.caller):
            return Part("input" if field in self._input else "default", "", field, value)
        node, firing = family.node, family.firing
        if isinstance(node, Foreach) and field == node.item:
            return self._item(firing, node.over, owner.index)
        if field in node.input:
            return self._slots(firing.owner.path, firing.view, node.input[field])
        return Part("default", owner.path, field, value)

    def _item(self, loop: Firing, over: str, index: int) -> list[_Slot]:
        """The one write that gave the list this item."""
        if loop.occurrence not in self._items:
            slots = self._slots(loop.owner.path, loop.view, over)
            appended = loop.view.schema.reducers[over] == "append"

            def length(slot: _Slot) -> int:
                if slot.index is None:
                    return len(loop.view.initial[over])
                return 1 if appended else len(self.writes[slot.at][slot.index][1])

            self._items[loop.occurrence] = slots, list(accumulate(map(length, slots)))
        slots, ends = self._items[loop.occurrence]
        return [slots[bisect_right(ends, index)]]
