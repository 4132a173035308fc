"""The first step of the implementation process: the order, with its references as they are now."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from itertools import islice
from pathlib import Path

from msgspec import Struct, json
from msgspec.structs import replace

from actors.project import Project
from actors.reducers.errors import ActorsError
from actors.reducers.orders.backlog.index import Index
from actors.reducers.orders.order import Order
from actors.reducers.runs.job import Brief
from actors.sdlc import references

# In characters. With the feedback, they keep a brief to about 110,000.
_BODY = 40_000
_RELATED_BODY = 2_000
_LINE = 300
_MOST_RELATED = 8
_MOST_LINES = 30
_MARKER = re.compile(r"^<!-- [A-Z_:]+:(?:BEGIN|END) -->\n?", re.MULTILINE)  # Backlog.md's own


class _Input(Struct):
    order: Brief | None = None


async def perform(opening: AbstractAsyncContextManager[Project], env: Mapping[str, str]) -> None:
    """`opening` is the user's project. Standard input lists the worktree's files."""
    files = sys.stdin.buffer.read().decode(errors="replace").split("\0")[:-1]
    order = json.decode(Path(env["ACTORS_INPUT"]).read_bytes(), type=_Input).order
    if order is None:
        sys.exit("This process works on an order. Write one with `actors submit`.")
    try:
        async with opening as project:
            project.definitions.config()  # with a mistake in it, the wrong orders would be read
            corpus = await project.require_backlog().source.changes(None)
    except ActorsError as error:
        sys.exit(str(error))
    index = Index()
    index.apply(corpus.entries)
    text = brief(order, index, files)
    writes = {"brief": text, "revision": corpus.revision}
    Path(env["ACTORS_RESULT"]).write_bytes(json.encode({"writes": writes}))
    sys.stdout.buffer.write(f"{text}\n".encode())


def brief(order: Brief, index: Index, files: Sequence[str]) -> str:
    body = _cut(_MARKER.sub("", order.body), _BODY, order.path)
    parts = [f"# Work order {order.id}: {order.title[:_LINE]}", _fenced("order", body)]
    if order.scope:
        lead = "Keep your changes to these paths. Other agents may be working elsewhere."
        parts += ["# Its scope", lead, _listed(order.scope)]
    if paths := _listed(references.paths(f"{order.title}\n{body}", files)):
        parts += ["# The paths that it mentions, as they are now", paths]
    linked = index.order(order.id.casefold())
    if related := linked and references.related(replace(linked, body=body), index):
        parts += ["# Related orders", "These are background. Don't carry them out."]
        parts += (_related(role, other, index) for role, other in related[:_MOST_RELATED])
        if rest := related[_MOST_RELATED:]:
            parts.append(_listed(f"{role} {it.id}: {it.title} ({it.path})" for role, it in rest))
    if order.feedback:
        parts += ["# Feedback from review", order.feedback.strip()]  # quoted and bounded already
    return "\n\n".join(parts)


def _related(role: str, order: Order, index: Index) -> str:
    standing = "done" if index.is_done(order.id.casefold()) else order.status or order.standing
    heading = f"## {role} {order.id} ({standing}): {order.title}"[:_LINE]
    body = _cut(_MARKER.sub("", order.body), _RELATED_BODY, order.path)
    return f"{heading}\n\n{_fenced('related', body)}" if body else heading


def _cut(text: str, most: int, path: str) -> str:
    if len(text := text.strip()) <= most:
        return text
    return f"{text[:most]}\n[The rest is cut here. The whole text is in {path}.]"


def _fenced(tag: str, text: str) -> str:
    """Nothing in the text can close the fence."""
    inert = re.sub(f"(?i)</(?={tag})", r"<\\/", text)
    return f"<{tag}>\n{inert}\n</{tag}>"


def _listed(items: Iterable[str]) -> str:
    lines = [f"- {item[:_LINE]}" for item in islice(items, _MOST_LINES + 1)]
    return "\n".join([*lines[:_MOST_LINES], *(["- and more"] if lines[_MOST_LINES:] else [])])
