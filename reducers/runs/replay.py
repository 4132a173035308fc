"""Rebuilding a run from its records. The same walk resumes a run and verifies one."""

from collections import deque
from collections.abc import Iterable, Sequence
from functools import lru_cache
from hashlib import sha256
from typing import get_args

from msgspec import Struct, json, to_builtins
from msgspec.structs import replace

from actors.reducers.errors import ActorsError, RefusedError
from actors.reducers.peers.journals import surviving
from actors.reducers.process import Pinned, Process, pin
from actors.reducers.records import SEMANTICS, Record
from actors.reducers.replay.faults import Fault, damage
from actors.reducers.runs.events import (
    Decision,
    EffectRecorded,
    Input,
    RunAsks,
    RunEnded,
    RunEvent,
    RunStarted,
    WaitStarted,
)
from actors.reducers.runs.machine import History, RunMachine

decode = json.Decoder[RunEvent](RunEvent).decode
_encode = json.Encoder().encode
_INPUTS = frozenset(get_args(Input))


class DivergenceError(ActorsError):
    """The records are not what this run would have written."""

    def __init__(self, stream: str, fault: Fault) -> None:
        super().__init__(f"{stream}: {fault}")
        self.fault = fault


class _Header(Struct):
    semantics: int = 0


def rebuild(records: Sequence[Record], history: History | None = None) -> RunMachine:
    """Decide every recorded input again, and require the recorded decisions."""
    if fault := damage(records):
        raise DivergenceError(records[0].stream, fault)
    records = surviving(records)
    walk = Walk(RunMachine(*opening(records[0]), history))
    walk.take(records[1:])
    walk.finish(records[-1])
    return walk.machine


def verdict(records: Sequence[Record], damaged: Fault | None) -> Fault | None:
    """The first thing wrong with records whose chain was checked already."""
    sound = records[: damaged.version - 1] if damaged else records
    try:
        if sound:
            walk = Walk(RunMachine(*opening(sound[0])))
            walk.take(sound[1:])
            if not damaged:
                walk.finish(sound[-1])
    except DivergenceError as error:
        return error.fault
    return damaged


class Walk:
    """Takes the records after the first, in order, in any number of parts."""

    def __init__(self, machine: RunMachine) -> None:
        self.machine = machine
        self._expected: deque[Decision] = deque()

    def take(self, records: Iterable[Record]) -> None:
        expected, apply = self._expected, self.machine.apply
        for record in records:
            if expected and _encode(expected[0]) == record.data:  # sooner told than by decoding
                expected.popleft()
                continue
            event = read(record)
            if expected:
                if not _same(event, decided := expected.popleft()):
                    raise _diverged(record, "is not what the run decides", decided)
            elif type(event) not in _INPUTS:
                raise _diverged(record, "is a decision that nothing caused")
            elif (decisions := apply(event, record.time_ms)) is None:  # type: ignore[arg-type]
                raise _diverged(record, "is an input that the run refuses")
            else:
                expected += decisions

    def finish(self, last: Record) -> None:
        """An input is stored in one write with its decisions, so none may be left over."""
        if self._expected:
            decided = to_builtins(self._expected[0])
            fault = Fault("missing", last.version + 1, "is missing", decided=decided)
            raise DivergenceError(last.stream, fault)


def read(record: Record) -> RunEvent:
    try:
        return decode(record.data)
    except (ValueError, RecursionError) as error:
        raise _unreadable(record, error) from None


def opening(first: Record) -> tuple[RunStarted, Pinned]:
    try:
        if (semantics := json.decode(first.data, type=_Header).semantics) > SEMANTICS:
            raise RefusedError(
                f"{first.stream} was written by a newer actors (semantics {semantics}; this one "
                f"knows {SEMANTICS}). Upgrade to resume or verify it."
            )
        started = decode(first.data)
        if not isinstance(started, RunStarted):
            raise ValueError("it does not start a run")
        definition = bytes(started.definition)
        if sha256(definition).hexdigest() != started.digest:
            raise ValueError("its definition is not the pinned one")
        return started, _pinned(definition)
    except (ValueError, RecursionError) as error:
        raise _unreadable(first, error) from None


def _unreadable(record: Record, error: Exception) -> DivergenceError:
    what = f"can't be read: {error}. If a newer actors wrote it, upgrade"
    return DivergenceError(record.stream, Fault("unreadable", record.version, what))


def _diverged(record: Record, what: str, decided: Decision | None = None) -> DivergenceError:
    both = json.decode(record.data), to_builtins(decided)
    return DivergenceError(record.stream, Fault("diverged", record.version, what, *both))


@lru_cache(maxsize=64)
def _pinned(definition: bytes) -> Pinned:
    return pin(json.decode(definition, type=Process))


def _same(recorded: RunEvent, decided: Decision) -> bool:
    return _substance(recorded) == _substance(decided)


def _substance(event: RunEvent) -> object:
    """Everything but the wording, which a later release may improve."""
    match event:
        case RunEnded():
            errors = [(error.occurrence, error.code) for error in event.errors]
            return event.status, event.outcome, event.state, errors, event.snapshot
        case WaitStarted() | RunAsks():
            return replace(event, message="")
        case EffectRecorded():
            return replace(event, effect=replace(event.effect, note=""))
    return event
