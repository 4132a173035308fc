"""Looking back at one run. Nothing here performs a step or imports the user's code."""

import asyncio

from actors.operations.looking.history import find_run
from actors.project import Project
from actors.reducers.errors import RefusedError
from actors.reducers.peers.journals import surviving
from actors.reducers.replay.faults import damage
from actors.reducers.replay.journal import Journal
from actors.reducers.replay.moment import Moment
from actors.reducers.replay.recording import Recording

_EVENTS_A_TURN = 500  # a few milliseconds, after which an engine that shares the loop goes on
_MOST_REMEMBERED = 2
_REMEMBERED_S = 120  # so that an idle engine gets its memory back
# A slider asks for one run again and again. The last hash tells whether it is still that run.
_recordings: dict[str, tuple[Recording, asyncio.TimerHandle]] = {}


async def journal(project: Project, target: str) -> Journal:
    run = await find_run(project, target)
    records = list(surviving(await project.log.read(f"run/{run}")))
    return Journal(run, records, damage(records))


async def export(project: Project, target: str) -> Journal:
    """The journal, if it may leave the project. To mask a secret in it would break its hashes."""
    whole = await journal(project, target)
    masks = project.masks()
    if masks and masks.found_in(b"\n".join(record.data for record in whole.records)):
        for record in whole.records:
            for name in masks.found_in(record.data).values():
                raise RefusedError(
                    f"Event {record.version} of {whole.run} holds the value of the secret {name}, "
                    "so the run is not exported. Replace the secret with a new one first."
                )
    return whole


async def moment(project: Project, target: str, at: int | None = None) -> Moment:
    """The run just after its event number `at`; by default, after its last."""
    recording = await _recording(project, f"run/{await find_run(project, target)}")
    while recording.walked < min(at or recording.last, recording.last):
        recording.walk_to(recording.walked + _EVENTS_A_TURN)
        await asyncio.sleep(0)
    return recording.moment(at)


async def _recording(project: Project, stream: str) -> Recording:
    last = await project.log.last(stream)
    recording = _recordings[stream][0] if stream in _recordings else None
    if not recording or recording.records[-1] != last:
        records = list(surviving(await project.log.read(stream)))
        if recording and recording.records[-1] in records[len(recording.records) - 1 :][:1]:
            recording.extend(records)
        else:
            recording = Recording(Journal(stream.removeprefix("run/"), records, damage(records)))
    _forget(stream)
    timer = asyncio.get_running_loop().call_later(_REMEMBERED_S, _forget, stream)
    _recordings[stream] = recording, timer
    if len(_recordings) > _MOST_REMEMBERED:
        _forget(next(iter(_recordings)))
    return recording


def _forget(stream: str) -> None:
    if stream in _recordings:
        _recordings.pop(stream)[1].cancel()
