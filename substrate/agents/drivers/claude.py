"""Claude Code, through `claude -p --output-format stream-json`."""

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
    Send,
    Shown,
    count,
    simple_commands,
    texts,
)
from actors.substrate.agents.drivers.claude_usage import Tally
from actors.substrate.agents.errors import believed, trouble

_MODES = {"read": "dontAsk", "edit": "acceptEdits", "bypass": "bypassPermissions"}
# With work in the background, a result ends only a turn, and both work and spending go on.
_ENV = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"}
_SUBJECTS = ("command", "file_path", "pattern", "url", "description")


class Claude(Driver):
    ignores_settings = True

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._tally = Tally(request.earlier)
        self._error: object = None
        self._refused = False
        self._reset_ms: int | None = None

    def launch(self) -> Launch:
        request = self.request
        words = ["-p", "--output-format", "stream-json", "--verbose"]
        words += ["--include-partial-messages"]  # only these count its output as it goes
        words += ["--setting-sources", "user", "--strict-mcp-config"]
        words += ["--permission-mode", _MODES[request.access]]
        words += ["--append-system-prompt", request.rules]
        if request.access == "read":
            words += ["--disallowedTools", "Edit,Write,NotebookEdit"]
        if request.allow:
            commands = simple_commands(request.allow)
            words += ["--allowedTools", *(f"Bash({command}:*)" for command in commands)]
        if request.model:
            words += ["--model", request.model]
        if request.resume:
            words += ["--resume", request.resume]
        if request.schema:
            words += ["--json-schema", json.encode(request.schema).decode()]
        if request.most_usd is not None:
            words += ["--max-budget-usd", f"{max(request.most_usd, 0.0001):.4f}"]
        return Launch(words, _ENV)

    def begin(self) -> Iterator[Event]:
        yield Send(self.request.prompt.encode(), last=True)

    def read(self, message: dict[str, Any]) -> Iterator[Event]:
        match message:
            case {"type": "system", "subtype": "init", "session_id": str(session)}:
                self._tally.version = str(message.get("claude_code_version", ""))
                yield Opened(session)
            case {"type": "system", "subtype": "api_retry"}:
                yield Shown("note", "[the model did not answer; trying again]")
            case {"type": "rate_limit_event", "rate_limit_info": dict(limit)}:
                paying = limit.get("overageStatus") in ("allowed", "allowed_warning")
                self._refused = limit.get("status") == "rejected" and not paying
                self._reset_ms = believed(self._refused and count(limit, "resetsAt") * 1000)
            case {"type": "assistant", "message": dict(inner)}:
                self._error = message.get("error")
                yield from self._assistant(inner)
            case {"type": "stream_event", "event": dict(event)}:
                yield from self._tally.streamed(event, str(message.get("parent_tool_use_id")))
            case {"type": "user", "message": {"content": list(blocks)}}:
                yield Shown("saw", texts(blocks))
            case {"type": "result"}:
                yield self._tally.settled(message)
                yield self._result(message)

    def exited(self, status: int) -> Iterator[Event]:
        if self._refused or self._error:
            yield self._trouble("", None)

    def _assistant(self, message: dict[str, Any]) -> Iterator[Event]:
        blocks = message.get("content")
        for block in blocks if isinstance(blocks, list) else ():
            match block:
                case {"type": "text", "text": str(text)}:
                    yield Shown("note" if self._error else "said", text)
                case {"type": "tool_use", "name": str(name), "input": dict(given)}:
                    subject = next((given[key] for key in _SUBJECTS if key in given), "")
                    yield Shown("did", f"{name} {subject}")
        yield self._tally.counted(message)

    def _result(self, result: dict[str, Any]) -> Ended:
        text, subtype = texts(result.get("result")), result.get("subtype")
        if subtype == "error_max_budget_usd":
            return Ended("over_budget")
        if result.get("is_error") or subtype != "success":
            text = text or texts(result.get("errors")) or str(subtype)
            return self._trouble(text, result.get("api_error_status"))
        return Ended("done", text, report=result.get("structured_output"))

    def _trouble(self, text: str, status: object) -> Ended:
        if status == 401 or self._error in ("authentication_failed", "billing_error"):
            return Ended("login", text)
        guess = trouble(text)
        if status in (429, 500, 502, 503, 504, 529) or self._error == "rate_limit" or self._refused:
            return Ended("quota", text, self._reset_ms or guess.until_ms)
        return guess
