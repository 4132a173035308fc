"""The start of the filter chain, which goes on in `eligibility.py` and `contention.py`.

Dispatch, `next`, `ls` and `explain` all ask this one chain.

A filter gives None to let an order pass. It takes constant time whenever the filters before it
pass, and puts its reason into words only when asked. The board asks again when the index marks an
order stale, so a filter that reads anything else must have the board mark it.
"""

import shlex
from collections.abc import Callable, Collection
from itertools import pairwise
from typing import Literal

from msgspec import Struct, field

from actors.reducers.errors import suggestion
from actors.reducers.evidence.findings import counted
from actors.reducers.orders.backlog.cycles import Cycle
from actors.reducers.orders.backlog.index import Index, is_closed
from actors.reducers.orders.order import Broken, Entry, Link, Order
from actors.reducers.orders.scheduling.policy import AgentHolds, Controls, Policy
from actors.reducers.orders.scheduling.rank import natural

# When several filters hold an order, the earliest of these is its status.
Status = Literal[
    "running",
    "waiting",
    "review",
    "done",
    "cancelled",
    "parked",
    "draft",
    "invalid",
    "blocked",
    "ready",
]
_MOST_NAMED = 8
_ERRANDS = {"rework": "being reworked", "check": "being checked against its target"}


class Facts(Struct):
    """`reopened` has, by id, the revision of a closed lease whose order may run again."""

    policy: Policy
    only: frozenset[str]
    index: Index = field(default_factory=Index)
    uncommitted: dict[str, Entry | None] = field(default_factory=dict)
    reopened: dict[str, int] = field(default_factory=dict)
    controls: Controls = field(default_factory=Controls)
    now_ms: int = 0
    agent_holds: AgentHolds = field(default_factory=AgentHolds)


class Hold(Struct, frozen=True):
    """`words` gives the reason, and what would change it."""

    status: Status
    words: Callable[[], tuple[str, str]]


def _hold(status: Status, reason: str, retry: str = "") -> Hold:
    return Hold(status, lambda: (reason, retry))


_DONE = _hold("done", "it is done", "make it ready and commit")


def as_argument(id: str) -> str:
    """The id as it must be typed at the end of a command."""
    return ("-- " if id.startswith("-") else "") + shlex.quote(id)


def unreadable(file: Broken) -> Hold:
    return _hold("invalid", f"{file.path}:{file.line}: {file.message}", "fix it and commit")


def not_committed(path: str, entry: Entry | None, state: str = "is not committed") -> Hold:
    if isinstance(entry, Order) and entry.elsewhere:
        return _hold("blocked", *entry.elsewhere)
    quoted = shlex.quote(path)
    return _hold("blocked", f"{path} {state}", f"commit it: `git add {quoted} && git commit`")


def _status(facts: Facts, order: Order) -> Hold | None:
    match order.standing:
        case "ready":
            return None
        case "cancelled" if order.duplicate_of:
            reason = f"it is a duplicate of {order.duplicate_of.target}"
            return _hold("cancelled", reason, "remove its `duplicate_of`, make it ready and commit")
        case "done":
            return _DONE
        case "cancelled":
            return _hold("cancelled", "it is cancelled", "make it ready and commit")
        case "draft":
            edited = facts.uncommitted.get(order.path)
            if isinstance(edited, Order) and edited.standing == "ready":
                return not_committed(order.path, edited, "is ready only in an uncommitted edit")
            return _hold("draft", "it is a draft", f"`actors promote {as_argument(order.id)}`")
        case "taken":
            reason = f"its status is {order.status!r}, so someone else has it"
            return _hold("blocked", reason, "commit it with `status: ready`")
        case "unknown":
            return _hold("blocked", *unknown_status(order))


def unknown_status(order: Order) -> tuple[str, str]:
    return (
        f"the status {order.status!r} is unknown",
        "use draft, ready, done or cancelled, or map it under [orders.statuses] in actors.toml",
    )


def closed_in_error(order: Order) -> str:
    return (
        "It was edited after its run began, and the closure of that run has been merged since, "
        f"so it does not count as done. To run it again, make it ready in {order.path}, and retry."
    )


def _lease(facts: Facts, order: Order) -> Hold | None:
    if (parents := facts.index.closing_parents) and order.id.casefold() in parents:
        return _hold("done", "its closure waits with its last child's", "merge that pull request")
    lease = facts.index.leases.get(order.id)
    if lease is None or (lease.phase == "closed" and order.standing != "ready"):
        return None
    id = as_argument(order.id)
    if lease.phase == "delivering" and lease.needs_person:
        return _hold(
            "waiting", lease.note, f"see to that, then `actors up`; or `actors cancel {id}`"
        )
    if order.standing == "done" and lease.outdated_by(order):
        fix = f"if its work is enough, `actors merge --already {id}`"
        return _hold("waiting", closed_in_error(order), fix)
    if lease.phase in ("running", "cancelling", "delivering"):
        edited = "; an edit since then will keep it open" * (lease.digest != order.digest)
        errand = lease.errand if lease.phase == "running" else None
        doing = _ERRANDS[errand.kind] if errand else lease.phase
        return _hold(
            "running",
            lease.note or f"it is {doing}{edited}",
            f"wait, or `actors cancel {id}`",
        )
    if is_closed(order):
        return None
    match lease.phase:
        case "review" if lease.remarks:
            return _hold("review", lease.note, f"`actors up`, or `actors cancel {id}`")
        case "review" if lease.queued:
            return _hold("review", lease.note, f"wait, or `actors cancel {id}`")
        case "review":
            work = f"its work on {lease.change.branch}" if lease.change else "its work"
            work += f" ({lease.url})" if lease.url else ""
            reason = lease.note or f"{work} awaits review"
            reason += f", with {counted(lease.open_findings)}" if lease.open_findings else ""
            return _hold("review", reason, f"`actors merge {id}`")
        case "parked" if lease.split and facts.index.is_parent(order.id.casefold()):
            return None  # `_leaf` says what it waits for
        case "closing" if lease.children:
            return _hold("running", lease.note or "it is minting its children", "`actors up`")
        case "parked" if lease.merged:
            return _hold("parked", lease.note, f"`actors merge --already {id}`")
        case "parked" if lease.digest == order.digest:
            retry = f"`actors show {id}`; then `actors retry {id}`, or commit an edit to the order"
            return _hold("parked", lease.note or "it is parked", retry)
        case "closing" if lease.proposed:
            return _hold("done", lease.note, "merge the pull request of the orders")
        case "closing" if facts.index.order(order.id.casefold()):
            return _hold("done", lease.note, "`actors up` commits its closure")
        case "closed":
            if facts.reopened.get(order.id) != lease.revision:
                commit = f"commit {lease.closure[:12]}" if lease.closure else "commit"
                retry = f"`actors retry {id}`"
                return _hold(
                    "blocked", f"its closure {commit} is not on the branch; {retry}", retry
                )
    return None


def _unique(facts: Facts, order: Order) -> Hold | None:
    if len(facts.index.files[order.id.casefold()]) == 1:
        return None
    return Hold("invalid", lambda: duplicate(facts.index, order, _MOST_NAMED))


def duplicate(index: Index, order: Order, most: int | None = None) -> tuple[str, str]:
    paths = listed(index.files[order.id.casefold()], most)
    return f"the id {order.id} is in several files: {paths}", "give each its own id and commit"


def _committed(facts: Facts, order: Order) -> Hold | None:
    if order.path not in facts.uncommitted:
        return None
    edited = facts.uncommitted[order.path]
    state = "has uncommitted edits" if edited else "has an uncommitted deletion"
    return not_committed(order.path, edited, state)


def _dependencies(facts: Facts, order: Order) -> Hold | None:
    index = facts.index
    if not index.unmet[order.path]:
        return None

    def words() -> tuple[str, str]:
        names = {_dependency(index, link) for link in _unmet(index, order)}
        return (
            f"it waits for {listed(names)}",
            "finish what it waits for, or edit its dependencies",
        )

    return Hold("blocked", words)


def _unmet(index: Index, order: Order) -> list[Link]:
    unmet = index.unmet[order.path]
    return [link for link in order.depends_on if link.target.casefold() in unmet]


def _dependency(index: Index, link: Link) -> str:
    key = index.links.key(link.target.casefold())
    if key is None:
        return f"{link.target} (unknown)"
    if (order := index.order(key)) is None:
        return f"{index.name(key)} (invalid)"
    if order.duplicate_of:
        return f"{order.id} (a duplicate of {order.duplicate_of.target})"
    return (
        f"{order.id} ({order.standing})" if order.standing in ("draft", "cancelled") else order.id
    )


def _leaf(facts: Facts, order: Order) -> Hold | None:
    index, key = facts.index, order.id.casefold()
    if not index.is_parent(key):
        return None

    def words() -> tuple[str, str]:
        if children := set(map(index.name, index.open_children(key))):
            return f"it is the parent of {listed(children)}", "it closes with its last open child"
        return "it is a parent, and its children are all closed", "mark it done, or add a child"

    return Hold("blocked", words)


def _links(facts: Facts, order: Order) -> Hold | None:
    if not (unknown := unknown_links(facts.index, order)):
        return None
    role, link = unknown[0]
    reason, retry = unknown_link(role, link)
    return _hold("invalid", f"{order.path}:{link.line}: {reason}", retry)


def unknown_links(index: Index, order: Order) -> list[tuple[str, Link]]:
    if not order.parent and all(map(index.links.key, index.unmet[order.path])):
        return []
    links = [("dependency", link) for link in _unmet(index, order)]
    if order.parent:
        links.append(("parent", order.parent))
    return [(role, link) for role, link in links if not index.links.key(link.target.casefold())]


def unknown_link(role: str, link: Link) -> tuple[str, str]:
    return (
        f"its {role} {link.target!r} matches no committed order",
        "correct or remove the link, or commit that order",
    )


def _cycle(facts: Facts, order: Order) -> Hold | None:
    index, key = facts.index, order.id.casefold()
    waits = index.unmet[order.path] or index.is_parent(key)
    if not waits or not (cycle := index.cycles.through(key)):
        return None
    return Hold("invalid", lambda: loop(index, cycle, _MOST_NAMED))


def loop(index: Index, cycle: Cycle, most: int | None = None) -> tuple[str, str]:
    whole = most is None or len(cycle.loop) <= most
    keys = cycle.loop + cycle.loop[:1] if whole else cycle.loop[:most]
    steps = [index.name(keys[0])]
    for key, following in pairwise(keys):
        child = index.order(following)
        is_child = child is not None and index.parent(child) == key
        steps.append(index.name(following) + (" (its child)" if is_child else ""))
    if not whole:
        steps.append(f"... ({len(cycle.loop)} in all)")
    reason = f"these wait for each other: {' -> '.join(steps)}"
    if most is None and (others := set(cycle.members) - set(cycle.loop)):
        reason += f", as do {listed(set(map(index.name, others)), None)}"
    return reason, "remove one of these links and commit"


def _kind(facts: Facts, order: Order) -> Hold | None:
    lease = facts.index.leases.get(order.id)
    if lease and lease.kind not in ("", order.kind):
        reason = f"it has run as {lease.kind!r}, and a kind can't change after that"
        return _hold("blocked", reason, f"restore `kind: {lease.kind}`, or give it a new id")
    if order.kind in facts.policy.kinds:
        return None
    if order.kind in ("planning", "research"):
        retry = f"do it and mark it done, or add [process.{order.kind}] to actors.toml"
        return _hold("blocked", f"{order.kind} stays with people, as it has no process", retry)

    def words() -> tuple[str, str]:
        nearest = suggestion(order.kind.casefold(), facts.policy.kinds)
        retry = f"add [process.{order.kind}] to actors.toml"
        return (
            f"no process runs the kind {order.kind!r}",
            f"{retry}.{nearest}" if nearest else retry,
        )

    return Hold("blocked", words)


def _only(facts: Facts, order: Order) -> Hold | None:
    if not facts.only or order.id.casefold() in facts.only:
        return None
    return _hold("blocked", "--only leaves it out", "`actors up` without --only")


def listed(names: Collection[str], most: int | None = _MOST_NAMED) -> str:
    if len(names) == 1:
        return next(iter(names))
    shown = sorted(sorted(names), key=natural)[:most]
    rest = len(names) - len(shown)
    return ", ".join(shown) + (f" and {rest} more" if rest else "")


FILTERS: dict[str, Callable[[Facts, Order], Hold | None]] = {
    "status": _status,
    "lease": _lease,
    "unique": _unique,
    "committed": _committed,
    "dependencies": _dependencies,
    "leaf": _leaf,
    "links": _links,
    "cycle": _cycle,
    "kind": _kind,
    "only": _only,
}
