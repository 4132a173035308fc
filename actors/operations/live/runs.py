"""The runs, and the processes that they run."""

from msgspec import Struct, json

from actors.operations.live.pages import LIMIT, After, Limit, MissingError, Page, cursor, key_of
from actors.operations.looking.detail import RunDetail, show
from actors.operations.looking.history import as_they_stand
from actors.project import Project
from actors.reducers.process import Process
from actors.reducers.views import RUNS, RunRow, RunStatus
from actors.runtime.cursor import ReadModel

_MOST_SEARCHED = 2000  # runs, for one page


class Version(Struct, frozen=True):
    """A process, and the digest by which a run pins it."""

    name: str
    digest: str
    process: Process


class _Started(Struct):
    process: str
    digest: str
    definition: Process


class _Move(Struct):
    run: str | None = None


async def processes(project: Project) -> Page[Version]:
    """The processes that are registered now."""
    known = project.definitions.config().processes
    return Page([Version(name, it.digest, it.process) for name, it in known.items()])


async def run_page(
    project: Project,
    order: str = "",
    status: tuple[RunStatus, ...] = (),
    process: tuple[str, ...] = (),
    after: After = "",
    limit: Limit = LIMIT,
) -> Page[RunRow]:
    """The runs, newest first. With a filter, a page that is not the last may be short or empty."""
    model = ReadModel(project.log, project.tables, RUNS)
    before = f"run/{key_of(after, str)}" if after else None
    most = _MOST_SEARCHED if status or process else limit + 1
    if order:
        moves = [
            json.decode(it.data, type=_Move) for it in await project.log.read(f"order/{order}")
        ]
        streams = list(dict.fromkeys(f"run/{move.run}" for move in moves if move.run))
        streams = streams[: streams.index(before)] if before in streams else streams
        known = await model.get(streams)
        rows = [known[stream] for stream in reversed(streams) if stream in known][:most]
    else:
        rows = await model.newest(most, before)
    found = [
        row
        for row in await as_they_stand(project, rows)
        if (not status or row.status in status) and (not process or row.process in process)
    ]
    last = found[limit - 1] if len(found) > limit else rows[-1] if len(rows) == most else None
    return Page(found[:limit], cursor(last.run) if last else None)


async def run_detail(project: Project, run: str) -> RunDetail:
    """One run, with its steps and failures."""
    await stream_of(project, run)
    detail = await show(project, run)
    assert isinstance(detail, RunDetail)
    return detail


async def run_process(project: Project, run: str) -> Version:
    """The process as the run pinned it, with its graph."""
    first = (await project.log.read(await stream_of(project, run), limit=1))[0]
    started = json.decode(first.data, type=_Started)
    return Version(started.process, started.digest, started.definition)


async def stream_of(project: Project, run: str) -> str:
    if not await project.log.last(stream := f"run/{run}"):
        raise MissingError(f"There is no run {run!r}.")
    return stream
