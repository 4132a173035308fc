"""Custody of one order, and where its work stands.

    open -> running -> closing -> closed        no files changed
            running -> delivering -> review -> closing -> closed
            running | review | closing -> parked
            running -> cancelling -> parked
                       closing -> parked          its children were minted instead
    parked | review | closed -> open            retry
    review -> running -> delivering | review    an errand: rework, or the checks before a merge
    parked -> review                            reject

Only `running` and `cancelling` can be taken over. The work of `delivering` and `closing` is
idempotent: any engine may finish it, and none runs the order again. The moves are in `custody.py`.
"""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from actors.reducers.names import is_operation, ref_name, safe_name
from actors.reducers.orders.feedback import Remark
from actors.reducers.orders.order import NewOrder, Order, Scope
from actors.reducers.peers.machines import machine_of
from actors.reducers.records import SEMANTICS
from actors.reducers.triggers.firing import Firing, Schedule

Phase = Literal[
    "open", "running", "cancelling", "delivering", "review", "parked", "closing", "closed"
]
HELD: tuple[Phase, ...] = ("running", "cancelling")
IN_FLIGHT: tuple[Phase, ...] = (*HELD, "delivering", "closing")

ORDER_KEYS = "orders/"
# Without it, git would take the branch name `actors/ops/x` to mean the lease `refs/actors/ops/x`.
OPS_SUFFIX = "@lease"


def key_of(order: str) -> str:
    return ref_name(order) + OPS_SUFFIX if is_operation(order) else ORDER_KEYS + safe_name(order)


def plain_keys(orders: Iterable[str]) -> set[str]:
    """Among them, the key of each order whose id needs no escape; and no other order's key."""
    return {ORDER_KEYS + id for id in orders if "%" not in id and "+" not in id}


class Change(Struct, frozen=True, omit_defaults=True):
    """Committed work: the commits from `base` to `head`, offered on `branch`."""

    branch: str
    base: str
    head: str
    admitted: str = ""  # the run that made it, if that answers to a team's kernel


class Tips(Struct, frozen=True):
    """Where a change's branch and its target are."""

    head: str
    target: str


class Errand(Struct, frozen=True):
    """A run for work that is on offer, and stays on offer whatever becomes of the run."""

    kind: Literal["rework", "check"]
    offered: Change
    made_by: str | None  # the run that the offered work came from
    at: Tips  # the target is empty unless it is merged in
    start: str  # the revision that the worktree starts from
    remarks: tuple[Remark, ...] = ()


class Resume(Struct, frozen=True):
    """The next run keeps this one's workspace, and its results before `step`."""

    run: str
    step: str


class Lease(Struct, frozen=True, gc=False):
    order: str
    semantics: int = SEMANTICS
    revision: int = 0  # counts its moves
    generation: int = 0  # each gets one verdict
    fence: int = 0  # rises with each new holder
    phase: Phase = "open"
    holder: str | None = None
    expires_ms: int = 0
    run: str | None = None
    digest: str = ""  # of the order, when it was claimed or parked
    kind: str = ""  # that it has run as
    redone: bool = False  # it was claimed to replace an earlier change
    scope: Scope | None = None
    locked: bool = False  # the lock of its last run carries over to its next
    rescoped: bool = False  # it took back a scope that parking had freed, perhaps for a lock
    worktree: bool = False
    workspace: int = 0  # the fence under which the workspace in use was made
    change: Change | None = None
    url: str = ""  # of its pull request
    round: int = 0  # of rework, in this generation
    pushed: bool = False  # the change is on the forge
    shared: bool = False  # it has a person's commits
    replaceable: str = ""  # the last head that was pushed, if it is all ours
    remarks: tuple[Remark, ...] = ()  # for its next round
    heard: tuple[str, ...] = ()  # the keys of those that have had their round
    errand: Errand | None = None
    checked: Tips | None = None  # where its checks passed, merged with the target
    auto_merge: bool = False
    guarded: tuple[str, ...] = ()  # changed files that only a person may merge
    outside_scope: tuple[str, ...] = ()  # the first of the changed files that its scope leaves out
    open_findings: int = 0  # of the run that did its work
    resume: Resume | None = None
    merged: bool = False  # its change has landed, so only `retry` runs it again
    children: tuple[NewOrder, ...] = ()  # to be committed in place of its closure
    split: bool = False  # they have been
    cancelled_by: str = ""
    proposed: bool = False  # its closure went to a review, which a person may merge at any time
    closure: str | None = None  # the corpus revision that holds the verdict
    note: str = ""  # why it is parked, or what it waits for
    needs_person: bool = False  # what it waits for will not pass by itself
    queued: bool = False  # it waits to be merged, and can still be called off
    mergers: tuple[str, ...] = ()  # the engines that may be merging it at this moment
    firing: Firing | None = None  # what an operation runs, in place of an order
    schedule: Schedule | None = None

    @property
    def machine(self) -> str:
        """The peer that its holder is on, or "" if it has no holder or there are no peers."""
        return machine_of(self.holder)

    @property
    def on_offer(self) -> Change | None:
        """The work that would close the order if it were merged now."""
        if self.errand:
            return self.errand.offered
        return self.change if self.phase in ("review", "parked") else None

    def outdated_by(self, order: Order) -> bool:
        """Whether its closure waited in a review while the order was redefined.

        Git merges the two cleanly, so a file that then says "done" is not to be believed.
        """
        return self.phase == "closing" and self.proposed and self.digest != order.digest

    @property
    def opaque(self) -> bool:
        """It is damaged, or a newer release's, so it is left alone. `note` says which."""
        return not 0 < self.semantics <= SEMANTICS
