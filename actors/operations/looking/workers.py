"""The runs that stand still because no worker takes their steps."""

from actors.operations.looking.history import run_row
from actors.orders.corpus import Corpus
from actors.project import Project
from actors.reducers.attention import Need
from actors.reducers.offers import OPEN_OFFERS, unserved
from actors.runtime.cursor import ReadModel


async def without_workers(project: Project, corpus: Corpus) -> list[Need]:
    offers = await ReadModel(project.log, project.tables, OPEN_OFFERS).only() or {}
    waiting = unserved(offers.values(), project.live_engines(), project.clock.now_ms())
    found = []
    for run, queue in dict.fromkeys((it.run, it.queue) for it in waiting):
        if row := await run_row(project, run):
            order = corpus.board.order(row.order or "")
            title = order.title if order else row.process
            fix = f"start {queue.worker}; if one is idle, `actors doctor` checks Temporal"
            why = "no worker has taken its step"
            found.append(Need(row.order or run, title, "waiting", why, fix, "stuck"))
    return found
