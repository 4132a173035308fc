"""Looking at the orders. None of this needs an engine, or changes anything."""

from collections.abc import Collection

from actors.operations.looking.news import explained, read_news, updated
from actors.orders.corpus import Corpus
from actors.project import Project
from actors.reducers.errors import UnavailableError
from actors.reducers.orders.scheduling.board import Explanation, Row
from actors.reducers.views import UNCLOSED
from actors.runtime.cursor import ReadModel


async def load(project: Project) -> Corpus:
    corpus = Corpus(project)
    await corpus.load()
    return corpus


async def glance(project: Project) -> Corpus:
    """Enough for every order's row. Read the lease of one that is done before using it."""
    corpus, log = Corpus(project), project.log
    unclosed = await ReadModel(log, project.tables, UNCLOSED).only() if await log.end() else None
    # With no move in the log, it may have been set aside, and then only the leases know.
    await (corpus.load() if unclosed is None else corpus.glance(unclosed))
    return corpus


async def fresh_corpus(project: Project, refusal: str) -> Corpus:
    """The corpus to write on, at a glance. A remote one is fetched first."""
    if fetch := project.require_backlog().fetch:
        try:
            await fetch()
        except UnavailableError as error:
            raise UnavailableError(f"{refusal} {error}") from error
    return await glance(project)


async def ls(
    project: Project,
    state: Collection[str] = (),
    kind: Collection[str] = (),
    label: Collection[str] = (),
    milestone: Collection[str] = (),
) -> list[Row]:
    """A row must have one of the values of each filter that is given."""
    corpus = await glance(project)
    news = await read_news(project, corpus.unfinished.values())
    rows = [updated(row, news) for row in corpus.board.rows()]
    if not (state or kind or label or milestone):
        return rows
    return [
        row
        for row in rows
        if _has(state, row.status)
        and _has(kind, row.kind)
        and _has(label, *row.labels)
        and _has(milestone, row.milestone or "")
    ]


async def explain(project: Project, id: str) -> Explanation:
    corpus = await glance(project)
    id = corpus.board.resolve(id)
    if (order := corpus.board.order(id)) and order.standing == "done":
        await corpus.recall(order)
    return explained(corpus, id, await read_news(project, [corpus.leases.known(id)]))


async def standing(project: Project, corpus: Corpus, id: str) -> tuple[Row, str]:
    """The order's row, and what would move it on."""
    news = await read_news(project, [corpus.leases.known(id)])
    row = updated(corpus.board.row(id), news)
    holds = [answer for answer in explained(corpus, id, news).filters if not answer.ok]
    if not holds or (row.status in ("done", "cancelled") and not row.reason):
        return row, ""
    return row, next((hold for hold in holds if hold.reason == row.reason), holds[0]).retry


def _has(wanted: Collection[str], *values: str) -> bool:
    return not wanted or bool({*map(str.casefold, wanted)} & {*map(str.casefold, values)})
