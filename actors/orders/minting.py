"""Orders that a run mints.

An order's children go on its lease first, so a holder that was cancelled or replaced mints
nothing. They are committed in place of its closure: any engine may do that, and only one does.
"""

from msgspec.structs import replace

from actors.orders.corpus import Corpus
from actors.orders.creation import commit_new, require_no_secret
from actors.orders.desk import Desk
from actors.orders.system.writer import Void
from actors.ports.corpus import Deferred, Moved, Written
from actors.project import Project
from actors.reducers.errors import ActorsError, UsageError
from actors.reducers.orders import minting, verdicts
from actors.reducers.orders.custody import OrderPlanned
from actors.reducers.orders.lease import Lease
from actors.reducers.process import Mint
from actors.reducers.runs.machine import RunMachine


def refusal(error: UsageError) -> str:
    return f"No order was minted. {error}"


async def plan(desk: Desk, lease: Lease, run: RunMachine) -> Lease:
    """Put the children of a successful run on the lease. Raises UsageError for a bad list."""
    if not ((mint := _terms(run)) and run.ended) or lease.children:
        return lease
    await desk.corpus.refresh()
    if lease.firing:
        children = minting.listed(run.ended.state, mint, run.started.run)
    elif parent := desk.order:
        board = desk.corpus.board
        children = minting.children(run.ended.state, mint, parent, lease.generation, board)
    else:
        raise UsageError("Its own file is gone or invalid.")
    require_no_secret(children, desk.services.project.masks())
    return await desk.make(OrderPlanned(desk.id, lease.revision, children)) if children else lease


async def commit(desk: Desk, lease: Lease) -> Written | Deferred | Void:
    """Raises UsageError if the corpus can't hold the children."""
    corpus = desk.corpus
    while True:
        await corpus.refresh()
        if minting.landed(lease.children, corpus.board):
            return Written(corpus.revision)
        if not verdicts.still_wanted(desk.order, lease):
            return Void()
        result = await desk.services.writer.create(lease.children, on=corpus.revision)
        if not isinstance(result, Moved):
            return result


async def mint_alone(project: Project, corpus: Corpus, run: RunMachine) -> tuple[str, ...]:
    """Commit the plain orders of a successful run that has no order, and give their ids."""
    mint = _terms(run)
    assert mint and run.ended
    try:
        orders = minting.listed(run.ended.state, mint, run.started.run)
        await corpus.refresh()
        while orders and not minting.landed(orders, corpus.board):
            if await commit_new(project, corpus, orders):
                break
    except UsageError as error:
        raise ActorsError(refusal(error)) from None
    return tuple(order.id for order in orders)


def _terms(run: RunMachine) -> Mint | None:
    """A plan with an open finding must come before a person, as work with one does."""
    mint = run.process.mint
    return replace(mint, ready=False) if mint and run.ended and run.ended.findings else mint
