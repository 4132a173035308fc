"""An order whose work is on offer: what the last look at its review calls for."""

from actors.orders.desk import Desk
from actors.orders.landing import release_if_gone
from actors.orders.review.merging import merge_itself
from actors.orders.review.recall import leave_queue
from actors.ports.corpus import Deferred
from actors.reducers.orders import verdicts
from actors.reducers.orders.custody import OrderDeferred, OrderRemarked
from actors.reducers.orders.lease import Lease
from actors.reducers.orders.review import rounds


async def attend(desk: Desk, lease: Lease) -> None:
    await desk.corpus.refresh()
    if await desk.services.shepherd.is_merged(lease):
        await desk.decide_done(lease, merged=True)
        return
    process, sight = desk.process, desk.services.shepherd.sight(lease)
    if lease.phase != "review" or desk.why_gone:
        if desk.why_gone and lease.auto_merge:
            await leave_queue(desk, lease)
        await release_if_gone(desk, lease)
    elif not (process and verdicts.still_wanted(desk.order, lease)):
        await _stand_down(desk, lease)
    elif move := (sight and rounds.heard(lease, sight, process)) or (
        lease.remarks and rounds.out_of_rounds(lease, process)
    ):
        await desk.make(move)
    elif verdicts.merges_itself(lease, desk.order) and (not sight or rounds.is_clear(sight)):
        await merge_itself(desk, lease, process)


async def _stand_down(desk: Desk, lease: Lease) -> None:
    """Its order was edited, or its process is gone, so what comes next is up to a person."""
    if verdicts.still_wanted(desk.order, lease):
        if lease.auto_merge or lease.remarks:
            await desk.defer(lease, Deferred("It waits for its process to be in actors.toml."))
    elif lease.remarks:
        await desk.make(OrderRemarked(desk.id, lease.revision, ()))
    elif lease.queued:
        await desk.make(OrderDeferred(desk.id, lease.revision, "", needs_person=False))
