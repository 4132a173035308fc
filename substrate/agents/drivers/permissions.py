"""Answering an ACP agent that asks whether it may use a tool."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from actors.substrate.agents.driver import Request, simple_commands

_LOOKING = ("git status", "git diff", "git log", "git show", "ls", "pwd")
_HIDES_MORE = re.compile(r"""[$`<>(){}\\'"]|--output""")
_PATH_KEYS = ("path", "file_path", "filePath", "filepath", "workdir", "cwd")


def permits(request: Request, call: dict[str, Any]) -> bool:
    if request.access == "bypass":
        return True
    given = call.get("rawInput")
    given = given if isinstance(given, dict) else {}
    paths = list(_paths(call, given))
    if not all(_is_inside(path, request.folder) for path in paths):
        return False
    match call.get("kind"):
        case "read" | "search" | "think":
            return True
        case "edit" | "delete" | "move":
            return request.access == "edit" and bool(paths)
        case "execute":
            return _is_allowed(given.get("command"), request.allow)
    return False


def _paths(call: dict[str, Any], given: dict[str, Any]) -> Iterator[str]:
    places = [given]
    for listed in (call.get("locations"), call.get("content"), given.get("files")):
        places += listed if isinstance(listed, list) else []
    for place in places:
        if isinstance(place, dict):
            yield from (str(place[key]) for key in (*_PATH_KEYS, "movePath") if place.get(key))


def _is_inside(path: str, folder: str) -> bool:
    if "\0" in path:
        return False
    top, real = os.path.realpath(folder), Path(os.path.realpath(os.path.join(folder, path)))
    return real.is_relative_to(top) and ".git" not in real.relative_to(top).parts


def _is_allowed(command: object, allow: tuple[str, ...]) -> bool:
    match command:
        case [_, "-c" | "-lc", str(script)] if command[0] in ("sh", "bash", "/bin/sh", "/bin/bash"):
            command = script
        case list():
            command = shlex.join(map(str, command))
    if not isinstance(command, str):
        return False
    if command.strip() in allow:
        return True
    known = [*simple_commands(allow), *_LOOKING]
    parts = list(simple_commands([command]))
    return bool(parts) and all(any(_extends(part, each) for each in known) for part in parts)


def _extends(command: str, allowed: str) -> bool:
    """Whether it is the allowed command, with at most some plain arguments."""
    more = command.removeprefix(allowed).replace(" 2>&1", "")
    return f"{command} ".startswith(f"{allowed} ") and not _HIDES_MORE.search(more)
