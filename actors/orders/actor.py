"""The actor of one order. It keeps no state: it reads the lease and does what its phase needs."""

from functools import partial

from actors.orders import landing, locks, running
from actors.orders.desk import Desk, Services
from actors.orders.messages import Message, Nudge, Rework, RunOver, Start, Steer
from actors.orders.review import delivery, errands, merging, recall, watching
from actors.ports.corpus import Deferred, Moved
from actors.ports.workspaces import Conflict
from actors.reducers.commands import CancelOrder, CommandSent, MergeOrder, RejectOrder, RetryOrder
from actors.reducers.errors import ActorsError, RefusedError
from actors.reducers.names import is_operation
from actors.reducers.orders import verdicts
from actors.reducers.orders.custody import OrderTakenOver, StaleError
from actors.reducers.orders.feedback import Remark
from actors.reducers.orders.lease import HELD, Lease
from actors.reducers.orders.review import rounds
from actors.reducers.orders.scheduling.filters import as_argument
from actors.reducers.triggers import operation
from actors.reducers.triggers.firing import process_of
from actors.runs.actor import Abandon
from actors.runtime.waking import patiently


class OrderActor:
    def __init__(self, services: Services, order: str) -> None:
        self._services = services
        self._desk = Desk(services, order)

    async def handle(self, message: Message) -> None:
        match message:
            case Start():
                await running.claim(self._desk, message)
            case Rework():
                try:
                    await errands.rework(self._desk, message.run)
                    await self._advance()
                finally:
                    if message.run not in self._services.runs.tickets:
                        self._services.runs.slots.release(message.run)
            case RunOver():
                await self._advance(message)
            case Nudge():
                await self._desk.read_lease()
                await self._advance()
            case Steer():
                try:
                    await self._desk.read_lease()
                    said = await self._steer(message.envelope)
                    await self._advance()
                    message.reply.set_result(said)
                except Exception as error:
                    message.reply.set_exception(error)

    async def park(self, reason: str) -> None:
        """The last resort for an order that the engine keeps failing on."""
        desk = self._desk
        lease = await desk.read_lease()
        if lease.phase not in HELD or lease.holder == desk.me:
            self._services.runs.post(lease.run or "", Abandon())
            await desk.park(lease, reason, desk.order, failed=True)

    async def _advance(self, over: RunOver | None = None) -> None:
        """Act until the lease stops moving."""
        revision = None
        while (lease := self._desk.lease).revision != revision and not lease.opaque:
            revision = lease.revision
            try:
                await patiently(partial(self._act, lease, over))
            except StaleError:
                revision = None
                await self._desk.read_lease()
        await recall.sign_off(self._desk)

    async def _act(self, lease: Lease, over: RunOver | None) -> None:
        desk = self._desk
        if self._services.lookout:
            from actors.orders.peers.duties import stand_back

            await stand_back(desk, lease)
        if lease.holder not in (None, desk.me) and not await self._steps_in(lease):
            return
        match lease.phase:
            case "running" | "cancelling":
                await running.attend(desk, lease, over)
            case "delivering":
                await delivery.deliver(desk, lease)
            case "review" | "parked":
                await watching.attend(desk, lease)
            case "closing":
                await landing.close(desk, lease)
            case "open":
                await desk.tidy(lease)
                if lease.locked:
                    await desk.corpus.refresh()
                    await landing.release_if_gone(desk, lease)

    async def _steps_in(self, lease: Lease) -> bool:
        """Whether to go on with another engine's lease as it is. A held one is taken over first."""
        desk, services = self._desk, self._services
        services.runs.post(lease.run or "", Abandon())
        now_ms = services.project.clock.now_ms()
        cause = services.orphaning(lease, now_ms)
        if not cause or lease.phase not in HELD:
            return bool(cause)
        if lease.phase == "cancelling" or services.may_run(desk.id):
            # Whatever this clock says, a renewal that arrives first makes the move stale.
            at_ms = min(now_ms, lease.expires_ms) if cause == "expired" else now_ms
            facts = (lease.holder, cause, at_ms, desk.me, services.heartbeat.expiry())
            await desk.make(OrderTakenOver(desk.id, lease.revision, *facts))
        return False

    async def _steer(self, envelope: CommandSent) -> str:
        desk, command, who = self._desk, envelope.command, envelope.principal
        id, lease = desk.id, desk.lease
        if lease.opaque:
            raise RefusedError(f"{id}: {lease.note}")
        if envelope.generation not in (None, lease.generation):
            raise StaleError(f"{id} has started again since you asked. Look, then ask again.")
        await desk.corpus.refresh()
        if lease.firing and isinstance(command, CancelOrder):
            await recall.call_off(desk, partial(operation.cancel, who=who))
            return f"Cancelled {id}."
        if is_operation(id) and isinstance(command, RetryOrder):
            raise RefusedError(f"{id} is a firing. Use `actors trigger {process_of(id)}`.")
        if isinstance(command, CancelOrder):
            await recall.call_off(desk, lambda now: verdicts.cancel(now, desk.order, who))
            return f"Cancelled {id}. `actors retry {as_argument(id)}` runs it again."
        if isinstance(command, RetryOrder):
            move = verdicts.retry(lease, desk.order, who, command.step)
            if move.resume:
                await running.kept_for(desk, move.resume)  # refuse now, rather than park later
            await recall.call_off(desk, lambda _: move)
            return f"{id} will run again{f' from {command.step}' if command.step else ''}."
        if isinstance(command, RejectOrder):
            return await self._reject(Remark(envelope.key, "comment", who, command.message))
        assert isinstance(command, MergeOrder)
        outdated = desk.order and lease.outdated_by(desk.order)
        if command.already and (lease.merged or outdated or verdicts.mergeable(lease)):
            digest = desk.order.digest if desk.order else None
            if refusal := await desk.decide_done(lease, merged=True, digest=digest):
                raise RefusedError(refusal)
            return f"Took the work of {id} as merged."
        change = verdicts.mergeable(lease)
        result = await merging.merge(desk, lease)
        if isinstance(result, Conflict):
            raise ActorsError(verdicts.conflict(change, result.paths))
        if isinstance(result, Moved):
            result = Deferred("It or its target has just moved. Try again.")
        if isinstance(result, Deferred):
            raise RefusedError(f"Can't merge {change.branch} now. {result.reason}")
        return f"Merged {change.branch}."

    async def _reject(self, comment: Remark) -> str:
        desk, masks = self._desk, self._services.project.masks()
        lease = await recall.call_off(
            desk, lambda now: rounds.reject(now, desk.order, comment, masks)
        )
        if desk.process and (parked := rounds.out_of_rounds(lease, desk.process)):
            return f"{desk.id} is parked. {parked.reason}"
        try:
            await locks.give_way(desk, lease)
        except StaleError:  # another engine has taken it up, and makes this check too
            await desk.read_lease()
        if desk.lease.phase == "parked":
            return f"{desk.id} is parked. {desk.lease.note}"
        return f"{desk.id} will be reworked."
