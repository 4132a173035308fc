"""A run's values, each with what it was derived from and what is claimed of it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from actors.reducers.errors import UsageError, suggestion
from actors.reducers.evidence.ledger import ClaimEntry, Ledger, SourceEntry
from actors.reducers.evidence.provenance import Status
from actors.reducers.graph.format import Step
from actors.reducers.graph.running.interpreter import Interpreter
from actors.reducers.provenance.writers import Part, Writers
from actors.reducers.replay.journal import Journal
from actors.reducers.runs.machine import RunMachine
from actors.reducers.runs.replay import DivergenceError, Walk, opening


class Value(Struct, frozen=True):
    """Field names are public, here and in `Why`. `operands` and `claims` are keys."""

    kind: Literal["write", "input", "default"]
    step: str
    field: str
    value: Any
    rule: str = ""
    version: str = ""
    operands: list[str] = []
    claims: list[str] = []
    faults: list[str] = []


class Why(Struct, frozen=True):
    """`parts` are the keys of the values that make up the field. The tables have all they reach."""

    run: str
    field: str
    value: Any
    status: Status
    parts: list[str]
    values: dict[str, Value]
    claims: dict[str, ClaimEntry]
    sources: dict[str, SourceEntry]


class Lineage:
    """Raises DivergenceError unless the journal is whole, and each decision in it follows."""

    def __init__(self, journal: Journal) -> None:
        if journal.fault:
            raise DivergenceError(journal.run, journal.fault)
        self.started, pinned = opening(journal.records[0])
        writers = self._writers = Writers(self.started.input)
        graph = Interpreter(pinned.plan, self.started.input, writers)
        walk = Walk(RunMachine(self.started, pinned, graph=graph))
        walk.take(journal.records[1:])
        walk.finish(journal.records[-1])
        self.ledger: Ledger = walk.machine.evidence.ledger
        self._parts: dict[str, Part] = {}
        self._claims: dict[str, list[str]] = defaultdict(list)  # by the value that they are about
        for key, claim in self.ledger.claims.items():
            for about in self._named(claim.step, claim.field) if claim.field else ():
                self._claims[about].append(key)

    def why(self, name: str) -> Why:
        """`name` is a field of the run, or of a called graph, as in `each#1[0]/figure`."""
        field = name.rpartition("/")[2]
        if (path := name.removesuffix(field)) not in self._writers.owners:
            raise UsageError(
                f"{self.started.run} called no graph at {path!r}."
                f"{suggestion(path, self._writers.owners)} `actors show` lists its steps."
            )
        view = self._writers.last_view(path)
        if field not in view.initial:
            raise UsageError(
                f"{self.started.run} has no field {name!r}.{suggestion(field, view.initial)} "
                f"Its fields are: {', '.join(view.initial) or 'none'}."
            )
        parts = self._keys(self._writers.parts(path, view, field))
        values, claims, sources = self._reach(parts)
        status = _status(values, claims, sources)
        return Why(
            self.started.run, name, view.value(field), status, parts, values, claims, sources
        )

    def values(self) -> dict[str, Value]:
        """Every write of a step, and whatever else those and the claims refer to."""
        for step, writes in self._writers.writes.items():
            if isinstance(self._writers.firings[step].vertex.node, Step):
                self._keys([Part("write", step, field, value) for field, value in writes])
        return self._reach(list(self._parts))[0]

    def _reach(
        self, keys: list[str]
    ) -> tuple[dict[str, Value], dict[str, ClaimEntry], dict[str, SourceEntry]]:
        values, claims, sources = {}, {}, {}
        queue, met = keys.copy(), set(keys)
        for key in queue:  # grows as we go
            entry: Value | ClaimEntry | SourceEntry
            if key in self._parts:
                entry = values[key] = self._value(self._parts[key])
            elif key in self.ledger.claims:
                entry = claims[key] = self.ledger.claims[key]
            else:
                entry = sources[key] = self.ledger.sources[key]
            for other in references(entry):
                if other not in met:
                    met.add(other)
                    queue.append(other)
        return values, claims, sources

    def _value(self, part: Part) -> Value:
        step, field, claims = part.step, part.field, self._claims.get(part.key, [])
        if not (made := self.ledger.derivations.get((step, field))):
            return Value(part.kind, step, field, part.value, claims=claims)
        operands = []
        for name in made.fields:
            operands += self._named(step, name, own=name != field)
        operands = list(dict.fromkeys([*operands, *made.sources, *made.claims]))
        return Value(
            part.kind, step, field, part.value, made.rule, made.version, operands, claims,
            made.faults,
        )  # fmt: skip

    def _named(self, step: str, field: str, *, own: bool = True) -> list[str]:
        """What a step means by a field: its own write, or else the value that it started from."""
        for name, value in self._writers.writes.get(step, ()) if own else ():
            if name == field:
                return self._keys([Part("write", step, field, value)])
        return self._keys(self._writers.seen_by(step, field))

    def _keys(self, parts: list[Part]) -> list[str]:
        self._parts.update((part.key, part) for part in parts)
        return [part.key for part in parts]


def references(entry: Value | ClaimEntry | SourceEntry) -> Iterator[str]:
    """The keys of what it rests on."""
    if isinstance(entry, Value):
        yield from entry.operands
        yield from (key for key in entry.claims if key not in entry.operands)
    elif isinstance(entry, ClaimEntry):
        yield from entry.sources
    elif entry.extracted_from:
        yield entry.extracted_from


def is_unaccounted(value: Value) -> bool:
    return value.kind == "write" and not (value.operands or value.claims)


def _status(
    values: dict[str, Value], claims: dict[str, ClaimEntry], sources: dict[str, SourceEntry]
) -> Status:
    statuses = {claim.status for claim in claims.values()}
    if "contradicted" in statuses:
        return "contradicted"
    if all(source.fault for source in sources.values()):
        return "unresolved"
    gaps = any(value.faults or is_unaccounted(value) for value in values.values())
    return "incomplete" if gaps or statuses - {"supported"} else "supported"
