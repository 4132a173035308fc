"""Keeps the read models current, so that a command finds little of the log left to fold."""

from collections.abc import Sequence
from typing import Any

import anyio

from actors.project import Project
from actors.reducers.agents.spend import ACCOUNTS, HOURS
from actors.reducers.attention import ASKING, MERGES
from actors.reducers.runs.effects.ledger import DOUBTED
from actors.reducers.views import MIRRORED, RUNS, UNCLOSED, View
from actors.runtime.cursor import ReadModel
from actors.runtime.waking import Pulse

# Not the metrics' totals: they fold every attempt, so only an engine that serves them adds them.
VIEWS: tuple[View[Any], ...] = (RUNS, MIRRORED, UNCLOSED, ASKING, DOUBTED, MERGES, ACCOUNTS, HOURS)
_LAG_S = 5


async def keep_books(project: Project, changed: Pulse, views: Sequence[View[Any]]) -> None:
    while True:
        await anyio.sleep(_LAG_S)
        woken = changed.next()
        for view in views:
            await ReadModel(project.log, project.tables, view).catch_up()
        if project.release_memory:
            await project.release_memory()
        await woken.wait()
