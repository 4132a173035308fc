"""Bugs to plant, one at a time, to show that the invariants can fail.

Each is an edit to the source of one function, applied in memory. The product has no switch.
A scenario that shows it is kept in `cases/<name>.json`.
"""

import inspect
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from types import CodeType


@dataclass(frozen=True)
class Bug:
    caught_by: str
    function: str
    old: str
    new: str


_NOT_SEEN_IS_DEAD = (
    "actors.runs.host:Runs.__init__",
    "presence.dead,",
    "lambda engine: engine not in presence.others(),",
)
PLANTED = {
    "skip-fence-check": Bug(
        "fences", "actors.reducers.orders.custody:decide", "move.after != lease.revision or ", ""
    ),
    "keep-lost-steps": Bug(
        "fences", "actors.runs.actor:RunActor._abandon_attempts", "    stop()", "    pass"
    ),
    "act-before-commit": Bug(
        "write-ahead",
        "actors.runtime.journal:Journal.append",
        "await patiently(lambda: self._append_again(records))",
        "pass",
    ),
    "skip-worktree-reset": Bug(
        "steps once",
        "actors.runs.workspace:open_workspace",
        "reset=machine.needs_reset",
        "reset=False",
    ),
    "retry-uncertain-effect": Bug(
        "effects",
        "actors.reducers.runs.effects.guarded:_Turn._can_resend",
        "self._node.idempotent and ",
        "",
    ),
    "forget-earlier-effects": Bug(
        "effects", "actors.runs.effects:with_earlier_effects", "earlier=earlier", "earlier={}"
    ),
    "close-edited-order": Bug(
        "verdicts",
        "actors.reducers.orders.verdicts:still_wanted",
        " and order.digest == lease.digest",
        "",
    ),
    "cancel-while-merging": Bug(
        "verdicts",
        "actors.orders.review.recall:_others_trying",
        "engine != desk.me",
        "False",
    ),
    "cancel-after-an-edit": Bug(
        "verdicts",
        "actors.orders.review.recall:sign",
        "custody.signed(now, desk.me, lease.revision)",
        "now",
    ),
    "skip-lock-check": Bug(
        "scopes", "actors.orders.locks:obstacle", "while not claim.firing:", "while False:"
    ),
    "pool-per-engine": Bug(
        "caps", "actors.reducers.pools:current", "engine in alive and engine != me", "False"
    ),
    "believe-a-lost-race": Bug(
        "custody", "actors.team.kernel:Kernel._append", "return False", "return True"
    ),
    "submit-an-orphan": Bug(
        "custody",
        "actors.reducers.team.rules.custody:require_holder",
        'item.status == "orphaned" or item.custody.expires_ms <= now_ms',
        "False",
    ),
    "forget-a-handover": Bug(
        "joins",
        "actors.reducers.team.rules.custody:_take",
        "if part not in work.parts",
        'if change != "handed" and part not in work.parts',
    ),
    "trust-the-graph": Bug(
        "joins",
        "actors.reducers.team.rules.joins:_objects",
        "verdict.outcome != favourable or ",
        "",
    ),
    "grant-to-any-incarnation": Bug(
        "grants", "actors.team.grants:effect_seat", "{seat.incarnation}", "{seat.name}"
    ),
    "grant-for-any-prior-state": Bug(
        "grants",
        "actors.reducers.runs.effects.approval:holds",
        "seen == guard.shown",
        "replace(seen, prior=guard.shown.prior) == guard.shown",
    ),
    "uncapped-rework": Bug(
        "caps", "actors.orders.review.queues:Reworks.has_room", "not any(caps)", "True"
    ),
    "ignore-held-shares": Bug(
        "budgets", "actors.runs.agents:Agents._ask", "allot(held=held)", "allot(held=())"
    ),
    "send-unpublished": Bug(
        "publication",
        "actors.orders.peers.publisher:LeasePublisher.send",
        "await self._publish_intent()",
        "True",
    ),
    "renew-without-results": Bug(
        "publication",
        "actors.orders.peers.freight:Freight._pack_run",
        "files.get(lease.run + JOURNAL) == content",
        "lease.run + JOURNAL in files",
    ),
    "take-a-peer-for-dead": Bug("effects", *_NOT_SEEN_IS_DEAD),
    "take-a-host-for-dead": Bug("effects", *_NOT_SEEN_IS_DEAD),
    "ignore-peers-days": Bug(
        "budgets", "actors.peers.spending:DayBook.day", "own, others,", "own, {},"
    ),
    "ignore-peers-orders": Bug(
        "budgets", "actors.peers.spending:spent_elsewhere", "while value :=", "while value := 0 and"
    ),
    "decide-by-another-clock": Bug(
        "replay",
        "actors.runs.actor:RunActor._apply",
        "apply(message, self._now_ms)",
        "apply(message, self._now_ms + 1)",
    ),
    "leave-move-unlogged": Bug(
        "progress",
        "actors.orders.leases:Leases._mirror",
        "while stored.move and ",
        "while stored.lease.holder and ",
    ),
    "forget-timers": Bug(
        "progress", "actors.runs.actor:RunActor._open", "self._begin_wait(wait)", "pass"
    ),
}
_ANY_CLAIM_IS_REWORK = Bug(
    "caps", "actors.reducers.orders.custody:evolve", "bool(lease.change)", "lease.generation > 0"
)
_JUDGED_TOO_SOON = Bug(
    "replay", "conformance.simulation.invariants.progress:_moving", "if lease.order in ", "if 0 in "
)
# Real bugs that the simulator found. Each edit undoes the fix.
FIXED = {
    "share-of-a-sleeper": Bug(
        "budgets",
        "actors.reducers.agents.budget:after",
        'record.type == "AttemptEnded"',
        'record.type != "Spent"',
    ),
    "caps-across-engines": Bug("caps", "actors.orders.locks:obstacle", " or _is_capped(desk)", ""),
    "parked-by-a-partition": Bug(
        "patience",
        "actors.orders.desk:Desk.read_lease",
        "patiently(partial(self.corpus.leases.read, self.id))",
        "self.corpus.leases.read(self.id)",
    ),
    "run-of-a-withdrawn-claim": Bug(
        "fences", "actors.orders.running:_begin", "desk.lease.revision != lease.revision", "False"
    ),
    "run-of-a-successor": Bug(
        "no crash", "actors.orders.running:attend", "desk.lease.revision != lease.revision", "False"
    ),
    "second-claim-as-rework": _ANY_CLAIM_IS_REWORK,
    "taken-over-as-rework": _ANY_CLAIM_IS_REWORK,
    "move-behind-a-partition": _JUDGED_TOO_SOON,
    "move-behind-a-lost-reply": _JUDGED_TOO_SOON,
    "rework-behind-a-dependency": Bug(
        "progress", "actors.orders.review.queues:Reworks._may_start", '"dependencies"', '""'
    ),
    "folder-in-an-abort": Bug(
        "privacy", "actors.runs.aborting:portable", "folder != os.sep", "False"
    ),
    "closed-by-a-sleeper": Bug(
        "verdicts",
        "actors.orders.system.writer:CorpusWriter._close_all",
        " if not await self._overtaken(request)",
        "",
    ),
    "scratch-of-a-sibling": Bug(
        "steps once", "actors.orders.peers.duties:stand_back", "lease.worktree and ", ""
    ),
    "agent-failed-by-a-read": Bug(
        "patience",
        "actors.runs.agents:Agents._admit",
        "patiently(partial(self._ask, attempt))",
        "self._ask(attempt)",
    ),
    "answer-behind-a-sleeper": Bug(
        "progress", "actors.runs.host:Runs.reopen", "run in self.tickets", "False"
    ),
    "merge-on-an-old-look": Bug(
        "verdicts", "actors.reducers.orders.custody:signed", "lease.revision != after", "False"
    ),
    "parent-run-again": Bug(
        "scopes", "actors.orders.running:_begin", "if fetch and", "if fetch and lease.worktree and"
    ),
    "base-without-its-dependency": Bug(
        "dependencies", "actors.orders.running:_begin", "await fetch()", "pass"
    ),
    "spent-counted-twice": Bug(
        "budgets",
        "actors.runtime.journal:Journal._append_again",
        "await self._log.read(self._stream, after=records[-1].version - 1, limit=1)",
        "[await self._log.last(self._stream)]",
    ),
    "gate-after-an-abort": Bug(
        "no crash", "actors.runs.actor:RunActor._measure", "step not in machine.attempts", "False"
    ),
    "turn-of-a-sleeper": Bug(
        "caps", "actors.runs.pools:Pools._settle", "await self._written_off(stream)", "False"
    ),
    "rework-inside-a-lock": Bug(
        "scopes", "actors.orders.locks:give_way", "lease.rescoped and", "False and"
    ),
    "rework-beside-a-strict-lock": Bug(
        "scopes", "actors.orders.running:_begin_errand", "if unscoped and", "if False and"
    ),
    "step-let-go-of": Bug("fences", "actors.orders.desk:Desk.make", " and ours", ""),
}
BUGS = PLANTED | FIXED


@contextmanager
def planted(name: str | None) -> Iterator[None]:
    if name is None:
        yield
        return
    function = pkgutil.resolve_name(BUGS[name].function)
    sound, function.__code__ = function.__code__, _edited(BUGS[name])
    try:
        yield
    finally:
        function.__code__ = sound


@cache
def _edited(bug: Bug) -> CodeType:
    function = pkgutil.resolve_name(bug.function)
    source = inspect.getsource(function)
    if source.count(bug.old) != 1:
        raise LookupError(f"{bug.function} no longer has {bug.old!r} once. Update the bug.")
    source = source.replace(bug.old, bug.new)
    module = compile(f"if True:\n{source}" if source[0] == " " else source, bug.function, "exec")
    return next(it for it in module.co_consts if getattr(it, "co_name", "") == function.__name__)
