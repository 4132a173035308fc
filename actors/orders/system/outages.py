"""An engine records what it can't reach, so that `status` can say why nothing moves."""

from contextlib import suppress

from msgspec import json

from actors.ports.log import ConflictError
from actors.project import Project
from actors.reducers.errors import UnavailableError
from actors.reducers.outages import Outage, OutageSeen, Part
from actors.reducers.records import Record
from actors.runtime.journal import Journal


async def record_outage(project: Project, part: Part, error: Exception | None) -> None:
    """Call it after every try. It writes only what is news; if that fails, the next call does."""
    stream, reason = f"outage/{part}", project.masks().message(str(error)) if error else ""
    with suppress(ConflictError, UnavailableError):
        if _reason(last := await project.log.last(stream)) != reason:
            journal = Journal(project.log, stream, last)
            await journal.append([OutageSeen(reason)], project.clock.now_ms(), patient=False)


async def outages(project: Project, *, reviewing: bool) -> list[Outage]:
    """As last seen, which holds while an engine runs. The forge is tried only for reviews."""
    parts: list[Part] = ["remote", "forge"] if reviewing else ["remote"]
    lasts = {part: await project.log.last(f"outage/{part}") for part in parts}
    return [
        Outage(part, why, it.time_ms) for part, it in lasts.items() if it and (why := _reason(it))
    ]


def offline(project: Project) -> list[Outage]:
    """What this very process has found, which needs no engine."""
    if not (project.shared and (trouble := project.shared.trouble)):
        return []
    return [Outage("remote", project.masks().message(trouble), project.clock.now_ms())]


def _reason(record: Record | None) -> str:
    return json.decode(record.data, type=OutageSeen).reason if record else ""
