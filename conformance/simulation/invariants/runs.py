"""What a run may start, and what its log must say."""

from collections import Counter

from msgspec import json
from msgspec.structs import replace

from actors.reducers.orders import custody
from actors.reducers.orders.lease import Lease
from actors.reducers.records import first_break
from actors.reducers.runs.events import Answered, AttemptStarted
from conformance.simulation.invariants.base import Invariant
from conformance.simulation.loop import CURRENT

_STATE = ("owner", "fence", "ended", "attempts", "waits", "snapshot", "spent_ms", "half_done")


class WriteAhead(Invariant):
    """Nothing is started or acknowledged before it is in the log."""

    name = "write-ahead"

    def __init__(self, sim):
        super().__init__(sim)
        self._recorded = Counter()

    def run_recorded(self, by, run, event):
        if isinstance(event, AttemptStarted):
            self._recorded[by, run, event.step] += 1

    def step_started(self, step):
        key = step.program, step.job.run, step.job.step
        self._recorded[key] -= 1
        self.require(self._recorded[key] >= 0, f"{step} began before its start was in the log.")

    def run_acknowledged(self, run):
        self.require(run in self.witness.runs, f"{run} was acknowledged, and is not in the log.")


class StepsOnce(Invariant):
    """No finished step runs again, and its worktree has its work exactly once."""

    name = "steps once"

    def __init__(self, sim):
        super().__init__(sim)
        self._runs = {}  # by order and generation, the run that does its first round
        self._opened = set()

    def wrote(self, by, what, arguments, answer):
        if what in ("workspaces.worktree", "workspaces.scratch"):
            self._opened.add((by.site, arguments[0]))
        elif what == "workspaces.discard":
            lease, epoch = self.witness.lease(arguments[0].owner), arguments[0].epoch
            in_use = lease.phase == "running" and lease.workspace == epoch
            in_use &= (by.site, arguments[0]) in self._opened and lease.run in self.witness.runs
            in_use = in_use and self.sim.program_of(lease.holder).site is by.site
            self.require(not in_use, f"{by.name} removed the workspace that {lease.run} is using.")

    def step_started(self, step):
        job, run = step.job, self.witness.copy(step.program, step.job.run)
        if not run or not self.is_current(step):
            return
        self.require(job.step not in run.finished, f"{step} had finished, and runs again.")
        lease = self.witness.lease(step.owner)
        if job.order and not lease.errand:
            first = self._runs.setdefault((step.owner, lease.generation), job.run)
            self.require(first == job.run, f"{step.owner} began again, though it has {first}.")
        files = step.files
        self.require(files is not None or lease.phase != "running", f"{step} has no folder.")
        if job.in_worktree and files is not None:
            count = sum(it.count(f"{job.run} edit#1".encode()) for it in files.values())
            wanted = int("edit#1" in run.finished)
            self.require(count == wanted, f"{step} finds the edit {count} times, not {wanted}.")


class Effects(Invariant):
    """By the provider's own record, no effect lands twice unless a person asks, or unapproved."""

    name = "effects"

    def __init__(self, sim):
        super().__init__(sim)
        self._landed = Counter()  # by order and step, less the repeats that were asked for
        self._approved = set()

    def run_recorded(self, by, run, event):
        if isinstance(event, Answered) and event.verdict == "approve":
            order = self.witness.runs[run].machine.started.order
            self._landed[order.id if order else run, event.step] -= event.reason == "repeat"
            if event.reason == "approval":
                self._approved.add((run, event.step))
        if isinstance(event, Answered):
            self.sim.seen[f"{event.reason} answered {event.verdict}"] += 1

    def effect_landed(self, step):
        job = step.job
        self._landed[step.owner, job.step] += 1
        self.require(self._landed[step.owner, job.step] <= 1, f"{step} has landed twice.")
        if job.node.effect == "human-gated":
            self.require((job.run, job.step) in self._approved, f"{step} was never approved.")


class Replay(Invariant):
    """The log gives back the live state. The witness replays each append as it lands."""

    name = "replay"

    def __init__(self, sim):
        super().__init__(sim)
        self._last = {}  # by order, its last move and who made it

    def lease_moved(self, by, old, new, move):
        self._last[new.order] = move, by

    def run_left_memory(self, live, version):
        run = self.witness.copy(CURRENT.get(), live.started.run)
        for part in _STATE if run.version == version else ():
            ours, theirs = getattr(live, part), getattr(run.machine, part)
            self.require(ours == theirs, f"{part} is {ours} live, and {theirs} in the replay.")

    def at_rest(self):
        for log in self.witness.logs:
            for stream, records in log._streams.items():
                self.require(first_break(records) is None, f"The chain of {stream} is broken.")
        if self.sim.scenario.topology != "peers":  # a peer logs only the moves that it sees
            self._compare_leases(self.sim.world.log._streams)

    def _compare_leases(self, streams):
        for id, stored in self.witness.leases.items():
            if stored.firing or stored.schedule:
                continue  # a trigger never rests
            lease = Lease(id)
            for record in streams.get(f"order/{id}", ()):
                lease = custody.evolve(lease, json.decode(record.data, type=custody.AnyMove))
            move, maker = self._last[id]
            if maker.gone and lease.revision == move.after:  # the lease keeps it for the log
                lease = custody.evolve(lease, move)
            same = replace(lease, expires_ms=stored.expires_ms, mergers=stored.mergers) == stored
            self.require(same, f"The log gives {lease}, and the store has {stored}.")
