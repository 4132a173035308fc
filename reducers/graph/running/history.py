"""What a branch has seen of the state, and how branches merge.

A history is a sequence of contributions; the state is their fold. Merging concatenates histories
in port order and keeps the first copy of each contribution.

Sequences are linked lists that share their beginnings. Every cell has a serial number, and a view
marks the cells whose whole sequence it includes. So a merge walks only what the earlier ports
lack, and nothing at all when they are just the beginning of a later one.
"""

from collections.abc import Iterator, Sequence
from typing import Any, cast

from msgspec import Struct

from actors.reducers.graph.plan import Schema
from actors.reducers.graph.values import read, reduce

Writes = Sequence[tuple[str, Any]]

# Marks are bits, in blocks that views share: one integer would be copied whole by every write.
_BLOCK = 2048
_NONE: dict[Any, Any] = {}  # shared, so nothing is ever added to it


class ConflictError(Exception):
    def __init__(self, field: str, first: str | None, second: str) -> None:
        super().__init__(
            f"{first} and {second} both wrote {field!r}, and neither saw the other's value. "
            f"Run one after the other, or give {field!r} a reducer such as 'append', or set "
            "its 'conflicts' to 'order'."
        )


class _Contribution(Struct, frozen=True, gc=False):
    """`serial` is that of its first cell; `saw`, its author's last writer per exclusive field."""

    serial: int
    occurrence: str
    writes: Writes
    saw: dict[str, str | None]


class _Cell(Struct, eq=False):
    """The end of a sequence. `jump` leads far enough back to reach any cell in log time."""

    serial: int
    length: int
    contribution: _Contribution
    parent: "_Cell"
    jump: "_Cell"

    def begins_with(self, other: "_Cell") -> bool:
        cell, length = self, other.length
        if cell.length < length:
            return False
        while cell.length > length:
            cell = cell.jump if cell.jump.length >= length else cell.parent
        while cell is not other and cell.contribution is other.contribution:
            cell, other = cell.parent, other.parent
        return cell is other


_NOTHING = _Cell(-1, 0, _Contribution(-1, "", (), {}), cast(_Cell, None), cast(_Cell, None))
_NOTHING.parent = _NOTHING.jump = _NOTHING


class View(Struct, gc=False):
    """Never changed once it has been handed out. `held` has only the fields that were written."""

    schema: Schema
    initial: dict[str, Any]
    serials: Iterator[int]
    held: dict[str, Any]
    writers: dict[str, str]
    marks: dict[int, int]
    head: _Cell

    def value(self, field: str) -> Any:
        return read(self.held[field]) if field in self.held else self.initial[field]

    def state(self) -> dict[str, Any]:
        state = self.initial.copy()
        for field, held in self.held.items():
            state[field] = read(held)
        return state

    def authors(self, field: str) -> Iterator[str]:
        """The occurrences whose writes it has, latest first: of a replaced value, just one."""
        if field in self.writers and self.schema.reducers[field] == "replace":
            yield self.writers[field]
            return
        cell = self.head
        while field in self.held and cell is not _NOTHING:
            if any(name == field for name, _ in cell.contribution.writes):
                yield cell.contribution.occurrence
                if self.schema.reducers[field] == "replace":
                    return
            cell = cell.parent

    def after(self, occurrence: str, writes: Writes) -> "View":
        """This view, plus writes that the caller has checked."""
        schema, saw, writers = self.schema, _NONE, self.writers
        for field, _ in writes:
            if field in schema.exclusive:
                if saw is _NONE:
                    saw, writers = {}, writers.copy()
                saw[field], writers[field] = self.writers.get(field), occurrence
        serial = next(self.serials)
        held, marks = self.held.copy(), self.marks.copy()
        view = View(schema, self.initial, self.serials, held, writers, marks, self.head)
        view._append(_Contribution(serial, occurrence, writes, saw), serial)
        return view

    def _copy(self) -> "View":
        held, writers, marks = self.held.copy(), self.writers.copy(), self.marks.copy()
        return View(self.schema, self.initial, self.serials, held, writers, marks, self.head)

    def _includes(self, serial: int) -> bool:
        return serial < 0 or self.marks.get(serial // _BLOCK, 0) & 1 << serial % _BLOCK != 0

    def _mark(self, serial: int) -> None:
        block = serial // _BLOCK
        self.marks[block] = self.marks.get(block, 0) | 1 << serial % _BLOCK

    def _apply(self, contribution: _Contribution, serial: int) -> None:
        for field, writer in contribution.saw.items():
            if self.writers.get(field) != writer:
                raise ConflictError(field, self.writers.get(field), contribution.occurrence)
            self.writers[field] = contribution.occurrence
        self._append(contribution, serial)

    def _append(self, contribution: _Contribution, serial: int) -> None:
        held, reducers = self.held, self.schema.reducers
        for field, value in contribution.writes:
            before = held[field] if field in held else self.initial[field]
            held[field] = reduce(reducers[field], before, value)
        parent = jump = self.head
        near, length = parent.jump, parent.length
        if length and length - near.length == near.length - near.jump.length:
            jump = near.jump
        self.head = _Cell(serial, length + 1, contribution, parent, jump)
        self._mark(serial)

    def _absorb(self, cell: _Cell) -> None:
        lacking = []
        while not self._includes(cell.serial):
            lacking.append(cell)
            cell = cell.parent
        for cell in reversed(lacking):
            contribution = cell.contribution
            if not self._includes(contribution.serial):
                self._apply(contribution, next(self.serials))
                self._mark(contribution.serial)
            if cell.serial != contribution.serial:
                self._mark(cell.serial)


def first_view(schema: Schema, initial: dict[str, Any], serials: Iterator[int]) -> View:
    """`serials` counts up from 0, and only views that share it may be merged."""
    return View(schema, initial, serials, _NONE, _NONE, _NONE, _NOTHING)


def merge(views: Sequence[View]) -> View:
    """Raise ConflictError if two writes to an exclusive field did not see each other."""
    merged, is_ours = views[0], False
    for view in views:
        if view is merged or merged._includes(view.head.serial):
            continue
        if view.head.begins_with(merged.head):
            merged, is_ours = view, False
            continue
        if not is_ours:
            merged, is_ours = merged._copy(), True
        merged._absorb(view.head)
    return merged
