"""The commands that show a process as the engine sees it. They need no repository or store."""

import json
import pkgutil
import sys
from collections.abc import Iterator
from importlib import import_module

from msgspec import to_builtins

from actors import reducers, root
from actors.cli.printing import print_json
from actors.reducers.errors import UsageError
from actors.reducers.graph import drawing
from actors.reducers.process import Pinned
from actors.reducers.records import Event
from actors.reducers.skills import skill as skills
from actors.reducers.surface import schemas
from actors.reducers.surface.processes.linking import has_agent

_DRAWINGS = {"text": drawing.outline, "mermaid": drawing.mermaid, "dot": drawing.dot}


async def compile(process: str, skill: bool, as_json: bool) -> None:
    pinned = root.pinned(".", process)
    if skill:
        return _print_text(pinned, skills.skill(pinned).removesuffix("\n"), as_json)
    compiled = pinned.process
    written = to_builtins(compiled)
    if has_agent(compiled.document):
        written["no_change"] = compiled.no_change  # left out, it would be read back as "park"
    _print_document(written, as_json)


async def graph(process: str, format: str, as_json: bool) -> None:
    pinned = root.pinned(".", process)
    _print_text(pinned, _DRAWINGS[format](pinned.plan), as_json)


def _print_text(pinned: Pinned, text: str, as_json: bool) -> None:
    if as_json:
        return print_json({"process": pinned.process.name, "digest": pinned.digest, "text": text})
    sys.stdout.buffer.write(text.encode() + b"\n")


async def schema(subject: str | None, typescript: bool, as_json: bool) -> None:
    if typescript and subject in (None, "events", "api"):
        from actors.cli.http.typescript import declarations

        text = declarations(_events())
        return print_json({"text": text}) if as_json else print(text)
    if typescript or not subject:
        raise UsageError(
            "Name graph, config, events, api, control or team; or give --typescript, which covers "
            "events and api."
        )
    if subject == "api":
        from actors.cli.http.openapi import document

        _print_document(document(), as_json)
    elif subject in ("control", "team"):
        from actors.cli.control import openapi

        _print_document(openapi.document(subject == "team"), as_json)
    elif subject == "events":
        _print_document(schemas.events_schema(_events()), as_json)
    else:
        made = schemas.graph_schema() if subject == "graph" else schemas.config_schema()
        _print_document(made, as_json)


def _events() -> list[type[Event]]:
    for module in pkgutil.walk_packages(reducers.__path__, "actors.reducers."):
        import_module(module.name)
    return list(_leaves(Event))


def _leaves(event: type[Event]) -> Iterator[type[Event]]:
    for kind in event.__subclasses__():
        yield from _leaves(kind) if kind.__subclasses__() else [kind]


def _print_document(value: object, on_one_line: bool) -> None:
    # All in ASCII, so that a terminal gets no control character and the text stays exact.
    print(json.dumps(value, indent=None if on_one_line else 2))
