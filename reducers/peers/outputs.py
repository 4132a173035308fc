"""The artifacts that a run needs on another peer, and which of them a remote may be given."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from actors.reducers.runs.job import Finished

if TYPE_CHECKING:
    from actors.reducers.runs.machine import History, RunMachine

MOST_BYTES = 8 * 2**20  # for a scratch folder, and for a run's artifacts: they delay a renewal


class Output(NamedTuple):
    digest: str
    size: int
    name: str
    path: str = ""  # in the step's folder, if it was stored from there


def outputs_of(history: "History") -> list[Output]:
    """Any later step may open one by its digest, and need not fail if that finds nothing."""
    return [
        output
        for step, settled in history.values()
        if isinstance(settled.result, Finished)
        for field, value in settled.result.writes.items()
        for output in _referred_to(value, step.artifacts.get(field, ""))
    ]


def to_publish(machine: "RunMachine", history: "History", *, every_output: bool) -> tuple[str, ...]:
    """An artifact is often a file that git ignores, so it goes only if the project says so."""
    digests = [machine.scratch_copy.digest] if machine.scratch_copy else []
    sizes = {it.digest: it.size for it in outputs_of(history)} if every_output else {}
    if sum(sizes.values()) <= MOST_BYTES:
        digests += sizes
    return tuple(filter(None, digests))


def _referred_to(value: object, path: str = "") -> Iterator[Output]:
    match value:
        case {"digest": str(digest), "size": int(size), "name": str(name), **rest}:
            yield Output(digest, size, name, path)
            if isinstance(files := rest.get("files"), list):  # of a release
                for file in files:
                    yield from _referred_to(file)
