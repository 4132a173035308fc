"""The uncertain effects of runs that have ended, about which no step will ask."""

from actors.operations.looking.history import run_row
from actors.orders.corpus import Corpus
from actors.project import Project
from actors.reducers.attention import Need
from actors.reducers.runs import asking
from actors.reducers.runs.effects.ledger import DOUBTED
from actors.runtime.cursor import ReadModel


async def doubts(project: Project, corpus: Corpus) -> list[Need]:
    if not await project.log.end():
        return []
    if not (doubted := await ReadModel(project.log, project.tables, DOUBTED).only()):
        return []
    from actors.runs.effects import effects_of, keeper_of_effects

    found = []
    for run in {await keeper_of_effects(project, it) for it in set(doubted.values())}:
        if not ((row := await run_row(project, run)) and row.ended_ms):
            continue
        order = corpus.board.order(row.order or "")
        title = order.title if order else row.process
        for step, effect in (await effects_of(project, run)).items():
            if effect.state != "uncertain":
                continue
            target = f"; its target is {effect.intent.target}" if effect.intent.target else ""
            why = asking.question(step, "uncertain", effect.note + target)
            fix, key = asking.command(run, step, "uncertain"), f"uncertain {effect.intent.key}"
            found.append(Need(row.order or run, title, row.status, why, fix, "uncertain", key))
    return found
