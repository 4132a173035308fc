"""Performing an operation for a program: on record, and once for each key."""

from contextlib import suppress
from dataclasses import replace
from inspect import signature
from typing import Any

from msgspec import Struct, json, to_builtins

from actors.operations.acting.steering import obeyed_before
from actors.operations.registry import OPERATIONS, function_of, of_team, perform
from actors.ports.log import ConflictError
from actors.project import Project
from actors.reducers.control.requests import RequestAnswered, RequestReceived, digest_of, stream_of
from actors.reducers.control.tokens import Token
from actors.reducers.errors import RefusedError, UsageError
from actors.runtime.journal import Journal

LONGEST_KEY = 255


class Answer(Struct, frozen=True):
    value: Any
    replayed: bool = False


def is_for_seats(name: str) -> bool:
    operation = OPERATIONS[name]
    return of_team(name) and (operation.for_seats or operation.scope in ("seat", "read"))


def why_forbidden(name: str, bearer: Token) -> str:
    scope = OPERATIONS[name].scope
    if scope in bearer.scopes or (bearer.incarnation and is_for_seats(name)):
        return ""
    if bearer.incarnation:
        return f"A seat's token does only a seat's work. {name} is for an operator."
    if scope == "seat":
        return f"{name} needs a seat's token, which `actors team onboard-seat` prints."
    return f"{name} needs a token with the scope {scope}." if scope else f"{name} takes no token."


async def request(
    project: Project,
    name: str,
    arguments: dict[str, Any],
    key: str | None = None,
    bearer: Token | None = None,
) -> Answer:
    """A crash can come between the deed and the record of its answer. So the operation gets a
    `key` too, and does nothing twice for it; one that takes none must be harmless to repeat."""
    if bearer and (reason := why_forbidden(name, bearer)):
        raise RefusedError(reason)
    if OPERATIONS[name].scope == "read" and not of_team(name):
        return Answer(await perform(name, project, **arguments))
    if key is not None and not 0 < len(key) <= LONGEST_KEY:
        raise UsageError(f"A key has 1 to {LONGEST_KEY} characters. A UUID will do.")
    id = digest_of([project.principal, key or project.ids.mint("C", 24)])
    if of_team(name):
        incarnation = bearer.incarnation if bearer else ""
        return await _ask_team(project, name, arguments, id if key else "", incarnation)
    stream, log, now_ms = stream_of(id), project.log, project.clock.now_ms
    # Masked, or the digest would let a reader of the log test guesses at a secret.
    received = RequestReceived(
        project.principal, name, digest_of(project.masks().fields(arguments))
    )
    with suppress(ConflictError):
        await Journal(log, stream).append([received], now_ms(), patient=False)
    first, *answered = await log.read(stream)
    if json.decode(first.data, type=RequestReceived) != received:
        raise RefusedError("This key was used for another request. Give each request its own.")
    if not answered:
        keyed = {"key": id} if "key" in signature(function_of(name)).parameters else {}
        earlier = await obeyed_before(project, id)
        value = earlier or await perform(name, project, **arguments, **keyed)
        answer = RequestAnswered(to_builtins(value))
        with suppress(ConflictError):  # a twin of this request was quicker
            await Journal(log, stream, first).append([answer], now_ms(), patient=False)
            return Answer(answer.answer, replayed=bool(earlier))
        answered = await log.read(stream, after=1)
    return Answer(json.decode(answered[0].data, type=RequestAnswered).answer, replayed=True)


async def _ask_team(
    project: Project, name: str, arguments: dict[str, Any], key: str, incarnation: str
) -> Answer:
    """The team's kernel keeps its own keys. No answer is recorded here, as one may be a token."""
    if incarnation:
        await perform("team_seat", project, incarnation=incarnation)  # refuses one that has left
        project = replace(project, inside_step=False)  # a step that has a seat's token is that seat
    elif OPERATIONS[name].scope == "seat":
        raise RefusedError("That is a seat's work. Set ACTORS_TOKEN, or give --token-file.")
    wanted = signature(function_of(name)).parameters
    given = {"key": key, "incarnation": incarnation}
    value = await perform(name, project, **arguments, **{k: given[k] for k in given if k in wanted})
    return Answer(value, getattr(value, "replayed", False))
