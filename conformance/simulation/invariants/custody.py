"""Who may act for an order, and what may become of it."""

from collections import Counter
from itertools import combinations

from actors.ports.corpus import Written
from actors.reducers.orders import custody
from actors.reducers.orders.lease import HELD, Lease
from actors.reducers.runs.events import AttemptEnded, AttemptStarted, RunAdopted, RunStarted
from conformance.simulation.invariants.base import Invariant

_GRANTS = (custody.OrderClaimed, custody.OrderTakenOver, custody.OrderReactivated)
_RESULTS = (custody.OrderDelivering, custody.OrderPlanned, custody.OrderReturned)


class Fences(Invariant):
    """One live fence for a key, and nothing accepted under a stale one."""

    name = "fences"

    def __init__(self, sim):
        super().__init__(sim)
        self._holders = {}  # by order, the process that won its fence
        self._superseded = {}  # by order and fence, when
        self._let_go = set()  # processes, with the run that each gave up by its own move
        self._owners = {}  # by log and run, the process that adopted it last, and its fence

    def lease_moved(self, by, old, new, move):
        id = new.order
        self.require(
            (move.after, new.revision) == (old.revision, old.revision + 1),
            f"{id} took a move decided at revision {move.after}, but was at {old.revision}.",
        )
        granted = isinstance(move, _GRANTS)
        self.require(new.fence == old.fence + granted, f"{id}: fence {old.fence} to {new.fence}.")
        if isinstance(move, custody.OrderTakenOver):
            dead = not self.sim.lives(old.holder)
            expired = by.now_ms() + self.sim.skewed_s * 1000 >= old.expires_ms
            self.require(dead or expired, f"{id} was taken from a live holder before it expired.")
        if isinstance(move, custody.OrderReleased) and old.phase in HELD:
            self._let_go.add((by, old.run))
        unmerged = isinstance(move, custody.OrderClosing) and not move.merged
        if granted:
            self._holders[id], self._superseded[id, old.fence] = by, self.sim.loop.now
        elif old.phase in HELD and (unmerged or isinstance(move, _RESULTS)):
            self.require(by is self._holders[id], f"{by.name} gave a result for another's {id}.")

    def lease_renewed(self, by, old, new):
        if new.expires_ms != old.expires_ms:
            self.require(by is self._holders[new.order], f"{by.name} renewed another's lease.")

    def run_recorded(self, by, run, event):
        key = by.site.project.log, run
        if isinstance(event, RunStarted | RunAdopted):
            fence = self._owners.get(key, (None, 0))[1]
            self.require(event.fence >= fence, f"{run} was adopted under an older fence.")
            self._owners[key] = by, event.fence
        elif isinstance(event, AttemptStarted | AttemptEnded):
            self.require(by is self._owners[key][0], f"{by.name} wrote to {run}, which it lost.")

    def step_started(self, step):
        self.require((step.program, step.job.run) not in self._let_go, f"{step} has no lease.")

    def step_ended(self, step, result):
        if since := self._superseded.get((step.owner, step.job.fence)):
            self.sim.seen["step under a stale fence"] += 1
            late_s = self.sim.loop.now - max(since, step.program.troubled_until)
            self.require(late_s < self.sim.ttl_s + 0.5, f"{step} ran on, {late_s:.1f} s too long.")


class Verdicts(Invariant):
    """One verdict an order. Nothing is closed, merged, minted or fired without its cause."""

    name = "verdicts"

    def __init__(self, sim):
        super().__init__(sim)
        self._verdicts = {}  # by order and generation, the definition that it is for
        self._settled = set()  # orders that must not run again until a person says so
        self._merges_asked = set()
        self._firings = []
        self._closures = Counter()
        self._checked = set()  # heads whose checks have passed
        self._landed = set()  # changes
        self._called_off = set()  # changes whose orders were cancelled while they were on offer

    def committed(self, order):
        self._settled.discard(order.id)
        self._closures[order.id] = 0

    def merge_asked(self, order):
        self._merges_asked.add(order)

    def lease_moved(self, by, old, new, move):
        id = new.order
        if old.on_offer and (new.note.startswith("Cancelled") or new.phase == "cancelling"):
            self._called_off.add(old.on_offer)
        elif isinstance(move, custody.OrderInReview | custody.OrderRemarked):
            self._called_off.discard(new.change)  # a person has asked for it again
        match move:
            case custody.OrderClosing():
                self.require((id, new.generation) not in self._verdicts, f"{id} has two verdicts.")
                self._verdicts[id, new.generation] = new.digest
                self._require_earned(by, old, new)
            case custody.OrderClaimed(firing=None):
                self.require(id not in self._settled, f"{id} ran again after it was closed.")
            case custody.OrderClaimed():
                self._fired(move.firing)
            case custody.OrderReleased():
                self._settled.discard(id)
            case custody.OrderReturned() if move.checked:
                passed = self.witness.copy(by, old.run).machine.ended.status == "succeeded"
                self.require(passed, f"The checks of {id} are said to have passed.")
                self._checked.add(move.checked.head)

    def wrote(self, by, what, arguments, answer):
        if not isinstance(answer, Written):
            return
        if what == "source.close":
            for order in arguments[0]:
                self._closed(order)
        elif what == "source.create":
            lease = self.witness.lease(parent := arguments[0][0].parent)
            self.require(
                lease.children == arguments[0], f"{parent} minted what it had not planned."
            )
            self.require(lease.phase == "closing", f"{parent} minted while {lease.phase}.")
        elif what == "reviews.merge" and arguments[0] not in self._landed:
            self._landed.add(arguments[0])
            self._merged(arguments[0])

    def _fired(self, firing) -> None:
        for other in self._firings:
            if firing.cause == other.cause == "schedule":
                apart = firing.first_ms > other.last_ms or firing.last_ms < other.first_ms
            else:
                apart = (firing.cause, firing.request) != (other.cause, other.request)
            self.require(apart, f"{firing} fires what {other} did.")
        self._firings.append(firing)
        self.sim.seen["firing"] += 1

    def _merged(self, change) -> None:
        id = change.branch.removeprefix("actors/")
        if id in self._merges_asked:
            self.sim.seen["merge by a person"] += 1
            return
        self.sim.seen["automatic merge"] += 1
        lease = self.witness.lease(id)
        process = self.sim.config.processes[lease.kind].process
        self.require(process.merge == "auto", f"{id} was merged unasked.")
        self.require(not process.checks or change.head in self._checked, f"{id} merged unchecked.")
        self.require(change not in self._called_off, f"{id} merged after it was cancelled.")

    def _require_earned(self, by, old: Lease, new: Lease) -> None:
        if new.merged:
            landed = new.change in self.sim.reviews._merged
            return self.require(landed, f"{new.order} is said to be merged, and is not.")
        run = self.witness.copy(by, old.run)
        succeeded = run.machine.ended and run.machine.ended.status == "succeeded"
        self.require(old.phase == "running" and succeeded, f"{new.order} did not earn its verdict.")
        self.require("edit#1" not in run.finished, f"{new.order} is done, but its work is lost.")

    def _closed(self, order) -> None:
        id, orders = order.id, self.sim.world.orders.entries.values()
        if children := [it for it in orders if it.parent and it.parent.target == id]:
            unfinished = [it.id for it in children if it.standing not in ("done", "cancelled")]
            return self.require(not unfinished, f"{id} was closed before {unfinished}.")
        earned = {digest for (its, _), digest in self._verdicts.items() if its == id}
        self.require(order.digest in earned, f"{id} was closed with no verdict for its definition.")
        self._closures[id] += 1
        self.require(self._closures[id] == 1, f"{id} was closed twice.")
        self._settled.add(id)


class Scopes(Invariant):
    """From its first step until it lets go, nobody works inside an order's mandatory scope.

    Nor does anybody work without a scope beside a strict one.
    """

    name = "scopes"

    def __init__(self, sim):
        super().__init__(sim)
        self._working = {}  # scopes, by order
        self._unscoped = set()  # the orders at work without one

    def lease_moved(self, by, old, new, move):
        keeps = new.phase in (*HELD, "delivering", "review")
        locked = new.phase == "parked" and new.scope and new.scope.enforcement == "mandatory"
        if not (keeps or locked):
            self._working.pop(new.order, None)
        if new.phase not in ("running", "cancelling", "delivering"):
            self._unscoped.discard(new.order)
        if isinstance(move, custody.OrderReleased) and "gave way" in move.reason:
            self.sim.seen["claim that gave way"] += 1

    def step_started(self, step):
        lease = self.witness.lease(step.owner)
        if not (lease.phase in HELD and self.is_current(step)):
            return
        if lease.scope:
            self._working[step.owner] = lease.scope
        elif not (lease.firing or (lease.errand and lease.errand.kind == "check")):
            self._unscoped.add(step.owner)
        self._keep_strict_apart()
        for (one, ours), (other, theirs) in combinations(self._working.items(), 2):
            a, b = (it.patterns[0].removesuffix("**") for it in (ours, theirs))
            if "mandatory" in (ours.enforcement, theirs.enforcement):
                apart = not (a.startswith(b) or b.startswith(a))
                self.require(apart, f"{one} holds {a}** while {other} holds {b}**.")

    def _keep_strict_apart(self):
        strict = [id for id, scope in self._working.items() if scope.strict]
        apart = not (strict and self._unscoped)
        self.require(apart, f"{strict} are strict while {sorted(self._unscoped)} have no scope.")
