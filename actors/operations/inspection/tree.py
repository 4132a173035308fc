"""The supervision tree of each live engine. Asking writes nothing to the log."""

import asyncio
from typing import TYPE_CHECKING

import anyio
from msgspec import json

from actors.operations.looking.history import hosts
from actors.project import Project
from actors.reducers.supervision import EngineTree

if TYPE_CHECKING:
    from actors.engine import Engine

_PATIENCE_S = 2


async def actors(project: Project, engine: "Engine | None" = None) -> list[EngineTree]:
    """`engine` is the one in this process, if there is one. It comes first."""
    own = [engine.tree()] if engine else []
    others = sorted(hosts(project) - {tree.engine for tree in own})
    trees = await asyncio.gather(*(_tree_of(project, other) for other in others))
    live = project.live_engines()
    return own + [tree for tree in trees if tree.engine in live]


async def _tree_of(project: Project, engine: str) -> EngineTree:
    with anyio.move_on_after(_PATIENCE_S):
        if not (report := await project.ask_engine(engine)):
            return EngineTree(engine, "It does not answer, as it is starting or stopping.")
        try:
            return json.decode(report, type=EngineTree)
        except ValueError:
            return EngineTree(engine, "Its answer can't be read. It may be another release.")
    return EngineTree(
        engine,
        f"It did not answer within {_PATIENCE_S} s. If it is suspended, `fg` in its terminal "
        "continues it.",
    )
