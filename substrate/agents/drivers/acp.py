"""Any agent that speaks version 1 of the Agent Client Protocol: JSON-RPC, a message a line."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import json
from msgspec.structs import replace

from actors.substrate.agents.driver import (
    Driver,
    Ended,
    Event,
    Launch,
    Opened,
    Request,
    Send,
    Shown,
    Totals,
    count,
    estimate,
    is_amount,
    texts,
)
from actors.substrate.agents.drivers.permissions import permits
from actors.substrate.agents.errors import trouble

HELLO = {"protocolVersion": 1, "clientCapabilities": {}}
_AUTH_REQUIRED = -32000
_NO_SUCH_METHOD = -32601
_MOST_NUDGES = 10
_NUDGE = "That tool call is not permitted here. Go on with the task without it."
# Left to itself, OpenCode asks about nothing, and obeys the folder's opencode.json.
_OPENCODE_ASKS = {"*": "ask", "task": "deny", "question": "deny"} | dict.fromkeys(
    ("read", "glob", "grep", "list", "todowrite", "skill"), "allow"
)

_Then = Callable[[dict[str, Any]], Iterator[Event]]


def message(**fields: Any) -> Send:
    return Send(json.encode({"jsonrpc": "2.0", **fields}) + b"\n")


class Acp(Driver):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._asked = 0
        self._then: _Then | None = None
        self._session = request.resume
        self._prompted = False  # before that, updates only replay an old conversation
        self._chunks: list[str] = []
        self._said = ""
        self._calls: dict[str, dict[str, Any]] = {}
        self._announced: set[str] = set()
        self._refused = False  # and it has said nothing since
        self._nudges = 0
        self._read_bytes = self._written_bytes = 0
        self._totals = Totals(usd_carried=True)

    def launch(self) -> Launch:
        env = {"OPENCODE_DISABLE_PROJECT_CONFIG": "1"}
        if self.request.access != "bypass":
            env["OPENCODE_PERMISSION"] = json.encode(_OPENCODE_ASKS).decode()
        return Launch(env=env)

    def begin(self) -> Iterator[Event]:
        yield self._ask("initialize", HELLO, self._open)

    def read(self, line: dict[str, Any], /) -> Iterator[Event]:
        match line:
            case {"method": "session/update", "params": {"update": dict(update)}}:
                if self._prompted:
                    yield from self._update(update)
            case {"method": "session/request_permission", "id": number, "params": dict(params)}:
                yield from self._permission(number, params)
            case {"method": _, "id": number}:
                yield message(id=number, error={"code": _NO_SUCH_METHOD, "message": "Not offered"})
            case {"id": self._asked, "error": dict(error)}:
                yield from self._so_far()
                detail = f" {json.encode(error['data']).decode()}" if error.get("data") else ""
                text = f"{error.get('message')}{detail}"
                ended = trouble(text)
                unnamed = ended.how == "failed" and error.get("code") == _AUTH_REQUIRED
                yield Ended("login", text) if unnamed and "auth" in text.lower() else ended
            case {"id": self._asked, "result": result} if self._then:
                then, self._then = self._then, None
                yield from then(result if isinstance(result, dict) else {})

    def gone(self) -> Iterator[Event]:
        if self._prompted and not self._totals.read:
            self._read_bytes += len(self.request.prompt)
        return self._so_far()

    def _ask(self, method: str, params: dict[str, Any], then: _Then) -> Send:
        self._asked += 1
        self._then = then
        return message(id=self._asked, method=method, params=params)

    def _open(self, result: dict[str, Any]) -> Iterator[Event]:
        place = {"cwd": self.request.folder, "mcpServers": []}
        again = place | {"sessionId": self._session}
        match result.get("agentCapabilities"):
            case _ if not self._session:
                yield self._ask("session/new", place, self._choose_model)
            case {"sessionCapabilities": {"resume": dict()}}:
                yield self._ask("session/resume", again, self._choose_model)
            case {"loadSession": True}:
                yield self._ask("session/load", again, self._choose_model)
            case _:
                yield Ended("failed", "This agent can't resume a conversation.")

    def _choose_model(self, result: dict[str, Any]) -> Iterator[Event]:
        self._session = str(result.get("sessionId") or self._session)
        yield Opened(self._session)
        if not (model := self.request.model):
            yield from self._first_prompt({})
            return
        method, params = "session/set_model", {"modelId": model}
        options = result.get("configOptions")
        for option in options if isinstance(options, list) else ():
            match option:
                case {"category": "model", "id": str(name)}:
                    method, params = "session/set_config_option", {"configId": name, "value": model}
        yield self._ask(method, {"sessionId": self._session, **params}, self._first_prompt)

    def _first_prompt(self, _: dict[str, Any]) -> Iterator[Event]:
        yield self._prompt(f"{self.request.prompt}\n\n{self.request.rules}\n")

    def _prompt(self, text: str) -> Send:
        self._prompted, self._refused = True, False
        params = {"sessionId": self._session, "prompt": [{"type": "text", "text": text}]}
        return self._ask("session/prompt", params, self._turn_over)

    def _turn_over(self, result: dict[str, Any]) -> Iterator[Event]:
        usage, totals, reason = result.get("usage"), self._totals, result.get("stopReason")
        self._totals = replace(
            totals,
            read=totals.read + count(usage, "inputTokens", "cachedWriteTokens"),
            written=totals.written + count(usage, "outputTokens", "thoughtTokens"),
            cached=totals.cached + count(usage, "cachedReadTokens"),
        )
        yield from self._so_far()
        if self._refused and self._nudges < _MOST_NUDGES:  # some agents stop at a refusal
            self._nudges += 1
            yield self._prompt(_NUDGE)
        elif self._refused:
            yield Ended("failed", "It kept asking for what it may not do. Add to `allow`.")
        elif reason == "end_turn":
            yield Ended("done", self._said)
        else:
            yield Ended("failed", f"It stopped early, for the reason {reason}.")

    def _update(self, update: dict[str, Any]) -> Iterator[Event]:
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": content}:
                self._chunks.append(text := texts(content))
                self._refused = self._refused and not text.strip()
            case {"sessionUpdate": "tool_call" | "tool_call_update"}:
                yield from self._flush()
                call = self._merged(update)
                if call.get("status") in ("completed", "failed"):
                    yield from self._announce(call)
                    del self._calls[str(update.get("toolCallId"))]
                    self._read_bytes += len(seen := texts(update.get("content")))
                    yield Shown("saw", seen)
                    yield from self._so_far()
                elif call.get("status") == "in_progress":
                    yield from self._announce(call)
            case {"sessionUpdate": "usage_update"}:
                match update.get("cost"):
                    case {"amount": usd, "currency": "USD"} if is_amount(usd):
                        self._totals = replace(self._totals, usd=usd)
                yield self._totals
                # Some report only their last request, but all of the context was read once.
                used = count(update, "used")
                yield Totals(used, usd=self._totals.usd, usd_carried=True, tokens_carried=True)

    def _permission(self, number: object, params: dict[str, Any]) -> Iterator[Event]:
        asked, options = params.get("toolCall"), params.get("options")
        call = self._merged(asked if isinstance(asked, dict) else {})
        yield from self._flush()
        yield from self._announce(call)
        self._refused = not permits(self.request, call)
        if self._refused:
            yield Shown("note", "[actors: not permitted]")
        # Never "always", which an agent may store.
        wanted = "reject_once" if self._refused else "allow_once"
        outcome = {"outcome": "cancelled"}
        for option in options if isinstance(options, list) else ():
            if isinstance(option, dict) and option.get("kind") == wanted:
                outcome = {"outcome": "selected", "optionId": option.get("optionId", "")}
        yield message(id=number, result={"outcome": outcome})

    def _merged(self, update: dict[str, Any]) -> dict[str, Any]:
        call = self._calls.setdefault(str(update.get("toolCallId")), {})
        call.update({key: value for key, value in update.items() if value})
        return call

    def _announce(self, call: dict[str, Any]) -> Iterator[Event]:
        if (key := str(call.get("toolCallId"))) not in self._announced:
            self._announced.add(key)
            self._written_bytes += len(json.encode(call.get("rawInput")))
            match call:
                case {"rawInput": {"command": str(command)}}:
                    yield Shown("did", command)
                case {"kind": str(kind), "locations": [{"path": str(path)}, *_]}:
                    yield Shown("did", f"{kind} {path}")
                case _:
                    yield Shown("did", str(call.get("title", "a tool")))

    def _flush(self) -> Iterator[Event]:
        text = "".join(self._chunks)
        self._chunks.clear()
        if text.strip():
            self._said = text
            self._written_bytes += len(text)
            yield Shown("said", text)

    def _so_far(self) -> Iterator[Event]:
        """Until it reports its tokens, which may be never, they are estimated."""
        yield from self._flush()
        seen, totals = estimate(self._read_bytes, self._written_bytes), self._totals
        if not totals.read:
            totals = replace(totals, read=seen.read, written=seen.written)
        yield totals
