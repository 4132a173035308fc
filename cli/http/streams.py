"""The routes that answer with server-sent events. An error before the first frame is a status."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Annotated

from msgspec import Meta

from actors.cli.http.feed import Feed, Filter, notice
from actors.operations.live.outputs import Attempt, Offset
from actors.operations.live.pages import Count, require_within
from actors.operations.live.survey import Survey
from actors.operations.registry import perform
from actors.project import Project

Streams = Annotated[tuple[str, ...], Meta(description="One stream, or with `run/` all of a kind.")]

_HINT_S = 0.25


async def event_stream(
    project: Project,
    feed: Feed,
    survey: Survey,
    last_event_id: int | None,
    after: Count | None = None,
    stream: Streams = (),
    type: tuple[str, ...] = (),
    changes: Annotated[bool, Meta(description="Say when the orders may have changed.")] = False,
) -> AsyncIterator[bytes]:
    """The events past `Last-Event-ID`, or else past `after`, or else from now on."""
    end = await project.log.end()
    position = next(it for it in (last_event_id, after, end) if it is not None)
    require_within(position, end)
    hints = _hints(survey, _changes(survey)) if changes else None
    yield notice("ready", {"position": position})
    frames = feed.frames(position, Filter(stream, type))
    async with aclosing(_merged(frames, hints) if hints else frames) as merged:
        async for data in merged:
            yield data


async def output_stream(
    project: Project, run: str, step: str, attempt: Attempt = 1, offset: Offset = 0
) -> AsyncIterator[bytes]:
    """What one attempt prints, as `output` frames, and then an `end` frame."""
    where = {"run": run, "step": step, "attempt": attempt, "offset": offset}
    async with aclosing(perform("follow_output", project, **where)) as pieces:
        async for piece in pieces:
            yield notice("output", piece)
    yield notice("end", {})


def _changes(survey: Survey) -> list[asyncio.Event]:
    return [survey.corpus.changed.next(), survey.caught_up.next()]


async def _hints(survey: Survey, changes: list[asyncio.Event]) -> AsyncGenerator[bytes, None]:
    while True:
        waits = [asyncio.ensure_future(change.wait()) for change in changes]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()
        changes = _changes(survey)
        yield notice("changed", {})
        await asyncio.sleep(_HINT_S)


async def _merged(*sources: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
    """It ends when any of them does."""
    asked = {asyncio.ensure_future(anext(source, None)): source for source in sources}
    try:
        while True:
            done, _ = await asyncio.wait(asked, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                if (data := task.result()) is None:
                    return
                yield data
                source = asked.pop(task)
                asked[asyncio.ensure_future(anext(source, None))] = source
    finally:
        for task in asked:
            task.cancel()
        await asyncio.wait(asked)
        for source in sources:
            await source.aclose()
