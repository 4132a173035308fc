"""`actors mcp`: the operations that need no person, as tools for a coding agent."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from json import dumps
from typing import Any

from msgspec import json, to_builtins

from actors import root
from actors.cli.offers import Offer, offers
from actors.cli.seat_token import take_token
from actors.operations.requests import Answer, is_for_seats, request
from actors.reducers.errors import ActorsError, UsageError

_INSTRUCTIONS = (
    "actors works through this repository's backlog of orders, running each through a process. "
    "Orders run only while a person has `actors up` running. Approving, rejecting, merging, "
    "promoting and unpausing are for a person: tell them the command that `status` gives."
)
_SEAT_INSTRUCTIONS = (
    "You are a seat of a team. Take an item with team_claim, and work within its packet, in the "
    "`folder` that comes with it. Its changes go with your receipt. Renew "
    "your custody with team_heartbeat before it expires, and end with team_submit. Each takes the "
    "item, generation and fence that the packet gave you. If one is refused as stale, stop."
)
_REPLAYED = "This key was used before. Nothing was done now: that is the earlier answer."
_KEY = {
    "type": "string",
    "description": "Text never used before, such as a UUID. A repeat with it does nothing twice.",
}


_Send = Callable[[Offer, bytes, str | None], Awaitable[Answer]]


async def mcp(folder: str, url: str | None, token_file: str | None, as_json: bool) -> None:
    try:
        from mcp import types
        from mcp.server.lowlevel import Server
        from mcp.server.stdio import stdio_server
    except ImportError:
        raise UsageError(
            "`actors mcp` needs an extra. Install actors-runner[mcp] the way you installed actors: "
            "in its checkout, `pip install '.[mcp]'`."
        ) from None

    send: _Send
    if seated := bool(url or token_file is not None or take_token() is not None):
        from actors.cli.team.calling import caller
        from actors.cli.team.tools import send_with_files

        send = partial(send_with_files, caller(url, token_file, folder))
        offered = [it for it in offers(True).values() if is_for_seats(it.name)]
    else:
        root.require_configured(folder)
        send = partial(_as_user, folder)
        offered = [
            it
            for it in offers(await _has_team(folder)).values()
            if not (it.operation.needs_person or it.operation.scope == "seat")
        ]
    tools = {it.name: it for it in offered if not it.operation.bulk}

    def described(offer: Offer) -> types.Tool:
        schema = offer.schema()
        schema["properties"] |= {"key": _KEY} if offer.changes else {}
        return types.Tool(
            name=offer.name,
            description=offer.operation.about,
            input_schema=schema,
            annotations=types.ToolAnnotations(read_only_hint=not offer.changes),
        )

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(map(described, tools.values())))

    async def call_tool(
        context: object, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            if params.name not in tools:
                raise UsageError(f"There is no such tool. These are all: {', '.join(tools)}.")
            given = dict(params.arguments or {})
            if not isinstance(key := given.pop("key", None), str | None):
                raise UsageError("The key must be text.")
            body = dumps(given).encode()  # msgspec would turn a NaN, which is refused, into null
            answer = await send(tools[params.name], body, key)
        except (ActorsError, OSError) as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        value = to_builtins(answer.value)
        texts = [json.encode(value).decode(), *([_REPLAYED] if answer.replayed else [])]
        return types.CallToolResult(
            content=[types.TextContent(text=text) for text in texts],
            structured_content=value if isinstance(value, dict) else {"items": value},
        )

    server: Server[Any] = Server(
        "actors",
        version=version("actors-runner"),
        instructions=_SEAT_INSTRUCTIONS if seated else _INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


async def _has_team(folder: str) -> bool:
    with suppress(ActorsError):  # each call will say what is wrong
        async with root.open_project(folder, own_process=True) as project:
            return project.definitions.config().team is not None
    return False


async def _as_user(folder: str, offer: Offer, body: bytes, key: str | None) -> Answer:
    """The project is opened for each call, as it is for a command, so none meets old settings."""
    arguments = offer.arguments(body)
    async with root.open_project(folder, own_process=True) as project:
        agent = replace(project, principal=f"{project.principal} (mcp)")
        return await request(agent, offer.name, arguments, key)
