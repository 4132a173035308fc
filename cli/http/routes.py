"""The table of routes. A function's signature gives its parameters and its reply, both to the
server and to the OpenAPI document."""

from collections.abc import Callable
from functools import cache, cached_property
from inspect import Signature, signature
from pathlib import PurePath
from typing import Any, Generic, TypeVar

from msgspec import Raw, Struct

from actors.cli.http.streams import event_stream, output_stream
from actors.cli.offers import parameters_of
from actors.cli.printing import event_json
from actors.engine import Engine
from actors.operations.acting.triggers import TriggerRow
from actors.operations.live.pages import LIMIT, Count, Limit, Page, require_within
from actors.operations.live.runs import stream_of
from actors.operations.registry import function_of, perform
from actors.project import Project
from actors.reducers.runs.timeline import retell
from actors.reducers.supervision import EngineTree

E = TypeVar("E")

JSON, EVENTS = "application/json", "text/event-stream"
_PROMETHEUS = "text/plain; version=0.0.4; charset=utf-8"
# The server passes these to the functions that name them. The rest come from the request.
SUPPLIED = ("project", "survey", "engine", "feed", "last_event_id")


class Route:
    """`answer` is a function, or the name of an operation, which is imported when it is needed."""

    def __init__(
        self, path: str, name: str, answer: Callable[..., Any] | str, media: str = JSON
    ) -> None:
        self.path, self.name, self._answer, self.media = path, name, answer, media
        self.address = path.replace(":path", "")  # as OpenAPI writes it

    @cached_property
    def function(self) -> Callable[..., Any]:
        return function_of(self._answer) if isinstance(self._answer, str) else self._answer

    @cached_property
    def signature(self) -> Signature:
        return signature(self.function)

    @cached_property
    def parameters(self) -> type[Struct]:
        return parameters_of(self.name, self.function, SUPPLIED)


class About(Struct, frozen=True):
    """`engine` is null if no engine serves. `position` is the log's newest."""

    name: str
    root: str
    version: str
    engine: str | None
    position: int
    has_team: bool


class StoredEvent(Struct, frozen=True):
    """`actors schema events` describes the `data` of each type."""

    position: int
    stream: str
    version: int
    time: str
    type: str
    data: Raw


class ToldEvent(StoredEvent, frozen=True):
    """`text` is the event in words."""

    text: str


class EventPage(Struct, Generic[E], frozen=True):
    """`next` is null on the last page. `total` is how many there are without a filter."""

    items: list[E]
    next: int | None
    total: int


_fields: Callable[..., dict[str, Any]] = event_json


@cache
def _version() -> str:
    from importlib.metadata import version  # half a megabyte, which a subscriber never needs

    return version("actors-runner")


async def about(project: Project, engine: Engine | None) -> About:
    """The project, and who serves it."""
    me = engine.presence.me if engine else None
    name, end = PurePath(project.root).name, await project.log.end()
    return About(name, project.root, _version(), me, end, has_team=project.gate is not None)


async def triggers(project: Project) -> Page[TriggerRow]:
    """The triggers, with their last and next firings."""
    return Page(await function_of("triggers")(project))  # `perform` would fetch from peers


async def events(
    project: Project, after: Count = 0, type: tuple[str, ...] = (), limit: Limit = LIMIT
) -> EventPage[StoredEvent]:
    """The events past a position of the log."""
    page = await project.log.follow(after, types=type or None, limit=limit)
    end = await project.log.end()
    require_within(after, end)
    more = len(page.records) == limit and page.position < end
    items = [StoredEvent(**_fields(record)) for record in page.records]
    return EventPage(items, page.position if more else None, end)


async def run_events(
    project: Project, run: str, after: Count = 0, limit: Limit = LIMIT
) -> EventPage[ToldEvent]:
    """The events of one run, past a version of its stream."""
    stream = await stream_of(project, run)
    records, last = await project.log.read(stream, after, limit), await project.log.last(stream)
    assert last
    more = records and records[-1].version < last.version
    items = [ToldEvent(**_fields(record), text=retell(record)) for record in records]
    return EventPage(items, records[-1].version if more else None, last.version)


async def actors(project: Project, engine: Engine | None) -> Page[EngineTree]:
    """The supervision tree of each live engine."""
    return Page(await perform("actors", project, engine=engine))


ROUTES = [
    Route("/v1", "about", about),
    Route("/v1/status", "status", "overview"),
    Route("/v1/orders", "orders", "orders"),
    Route("/v1/orders/{id:path}", "order", "order"),
    Route("/v1/graph", "graph", "dependencies"),
    Route("/v1/frontier", "frontier", "frontier"),
    Route("/v1/leases", "leases", "leases"),
    Route("/v1/runs", "runs", "run_page"),
    Route("/v1/runs/{run}", "run", "run_detail"),
    Route("/v1/runs/{run}/process", "runProcess", "run_process"),
    Route("/v1/runs/{run}/events", "runEvents", run_events),
    Route("/v1/runs/{run}/state", "runState", "run_state"),
    Route("/v1/runs/{run}/why", "runWhy", "run_why"),
    Route("/v1/runs/{run}/provenance", "runProvenance", "run_provenance"),
    Route("/v1/runs/{run}/output", "output", "output"),
    Route("/v1/runs/{run}/output/stream", "outputStream", output_stream, EVENTS),
    Route("/v1/triggers", "triggers", triggers),
    Route("/v1/processes", "processes", "processes"),
    Route("/v1/actors", "actors", actors),
    Route("/v1/spend", "spend", "spend"),
    Route("/v1/team", "team", "team_board"),
    Route("/v1/events", "events", events),
    Route("/v1/events/stream", "eventStream", event_stream, EVENTS),
    Route("/metrics", "metrics", "metrics", _PROMETHEUS),
]
