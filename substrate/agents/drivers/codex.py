"""Codex, through `codex exec --json`."""

import os
from collections.abc import Iterator
from typing import Any

from msgspec import json

from actors.substrate.agents.driver import (
    Driver,
    Ended,
    Event,
    Launch,
    Opened,
    Request,
    Shown,
    Totals,
    count,
    estimate,
    texts,
)
from actors.substrate.agents.errors import trouble

_SANDBOXES = {"read": "read-only", "edit": "workspace-write", "bypass": "danger-full-access"}
# Its schemas must give every value a type, and every object its keys.
_SCALARS = [{"type": name} for name in ("string", "number", "boolean", "null")]
_VALUE = {"anyOf": [*_SCALARS, {"type": "array", "items": {"anyOf": _SCALARS}}]}
_MOST_SEEN_BYTES = 10_000  # it shows its model only a part of a long output


class Codex(Driver):
    ignores_settings = True

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._said = ""
        self._error = ""
        self._seen_bytes = 0
        self._begun: set[str] = set()

    def launch(self) -> Launch:
        request, files = self.request, {}
        words = ["exec", "--json", "--skip-git-repo-check", "--sandbox", _SANDBOXES[request.access]]
        # A worktree is trusted if its repository is, and its `.codex/` would then be obeyed.
        folder = json.encode(os.path.realpath(request.folder)).decode()
        words += ["--ignore-rules", "-c", f'projects={{{folder}={{trust_level="untrusted"}}}}']
        words += ["-c", 'approval_policy="never"']
        if request.model:
            words += ["--model", request.model]
        if request.schema:
            path = f"{request.scratch}/schema.json"
            files[path] = json.encode(_typed(request.schema))
            words += ["--output-schema", path]
        if request.resume:
            words += ["resume", request.resume]
        return Launch([*words, "-"], files=files)

    def read(self, message: dict[str, Any]) -> Iterator[Event]:
        match message:
            case {"type": "thread.started", "thread_id": str(thread)}:
                yield Opened(thread)
            case {"type": "item.started" | "item.completed" as moment, "item": dict(item)}:
                yield from self._item(item, over=moment == "item.completed")
            case {"type": "error", "message": str(text)}:  # it may yet recover
                self._error = text
                yield Shown("note", text)
            case {"type": "turn.completed"}:
                usage = message.get("usage")
                cached = count(usage, "cached_input_tokens")
                read = max(count(usage, "input_tokens") - cached, 0)
                yield Totals(read, count(usage, "output_tokens"), cached, tokens_carried=True)
                yield Ended("done", self._said)
            case {"type": "turn.failed", "error": {"message": str(text)}}:
                yield trouble(text)

    def exited(self, status: int) -> Iterator[Event]:
        if self._error:
            yield trouble(self._error)

    def _item(self, item: dict[str, Any], *, over: bool) -> Iterator[Event]:
        first = str(item.get("id")) not in self._begun
        self._begun.add(str(item.get("id")))
        match item:
            case {"type": "agent_message", "text": str(text)} if over:
                self._said = text
                yield Shown("said", text)
            case {"type": "command_execution", "command": str(command)}:
                if first:
                    yield Shown("did", command)
                if over:
                    yield Shown("saw", output := texts(item.get("aggregated_output")))
                    # It counts only at the end, which is too late for a budget, or may never come.
                    self._seen_bytes += len(command) + min(len(output), _MOST_SEEN_BYTES)
                    yield estimate(self._seen_bytes, 0)
            case {"type": "file_change", "changes": list(changes)} if first:
                for change in changes:
                    if isinstance(change, dict):
                        yield Shown("did", f"{change.get('kind')} {change.get('path')}")
            case {"type": "mcp_tool_call", "tool": str(what)} | {"query": str(what)} if first:
                yield Shown("did", what)
            case {"type": "error", "message": str(text)} if over:  # only a warning
                yield Shown("note", text)


def _typed(schema: dict[str, Any]) -> dict[str, Any]:
    if properties := schema.get("properties"):
        return schema | {"properties": {name: _typed(each) for name, each in properties.items()}}
    return schema or _VALUE
