"""The filters that ask whether an order is for this engine, and for now."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from actors.reducers.orders.order import Order
from actors.reducers.orders.scheduling.filters import Facts, Hold, as_argument, listed
from actors.reducers.orders.scheduling.policy import Controls, matches

_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_UNDERLINED = re.compile(r"^(\w.*)\n(?:(=+)|--+)[ \t]*$", re.MULTILINE)
_HEADING = re.compile(r" {0,3}(#{1,6})\s(.*)")


def _blocked(reason: str, retry: str) -> Hold:
    return Hold("blocked", lambda: (reason, retry))


def _readiness(facts: Facts, order: Order) -> Hold | None:
    kind = facts.policy.kinds.get(order.kind)
    if not (kind and kind.required):
        return None
    present = {*order.filled, *_sections(order.body), *(["scope"] if order.scope else [])}
    if "body" in kind.required and _has_text(order.body):
        present.add("body")
    missing = [
        name
        for name in kind.required
        if not any(f"{it}_".startswith(f"{_snake(name)}_") for it in present)
    ]
    if not missing:
        return None
    if missing == ["body"]:
        return _blocked(
            f"it has only a title, and the process {order.kind!r} needs more to go on",
            "say what is wanted below its frontmatter, and commit",
        )
    return _blocked(
        f"it lacks {listed(missing)}, which the process {order.kind!r} requires",
        "fill in that section or field, and commit",
    )


def _has_text(body: str) -> bool:
    """Headings, comments and empty boxes are what an unfilled template has."""
    lines = _COMMENT.sub("", body).splitlines()
    return any(re.search(r"[^\W_]", line) for line in lines if not _HEADING.match(line))


def _sections(body: str) -> Iterator[str]:
    """The headings that have any text below them."""
    text = _COMMENT.sub("", "\n".join(body.splitlines()))
    text = _UNDERLINED.sub(lambda found: f"{'#' if found[2] else '##'} {found[1]}", text)
    empty: dict[int, str] = {}  # by level
    fenced = False
    for line in text.split("\n"):
        fenced ^= line.lstrip().startswith(("```", "~~~"))
        if not fenced and (heading := _HEADING.match(line)):
            empty = {level: name for level, name in empty.items() if level < len(heading[1])}
            empty[len(heading[1])] = _snake(heading[2])
        elif line.strip():
            yield from empty.values()
            empty = {}


def _snake(text: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", text.casefold()))


def _not_before(facts: Facts, order: Order) -> Hold | None:
    if order.not_before_ms is None or order.not_before_ms <= facts.now_ms:
        return None
    time = datetime.fromtimestamp(order.not_before_ms / 1000, UTC)
    return _blocked(
        f"it may not start before {time:%Y-%m-%d %H:%M:%S} UTC", "leave `actors up` running"
    )


def _autonomy(facts: Facts, order: Order) -> Hold | None:
    if not order.human_only:
        return None
    return _blocked("it is human-only", "do it yourself, or remove `autonomy` and commit")


def _requires(facts: Facts, order: Order) -> Hold | None:
    missing = order.requires and [
        t for t in order.requires if t.casefold() not in facts.policy.tags
    ]
    if not missing or ((kind := facts.policy.kinds.get(order.kind)) and kind.anywhere):
        return None
    return _blocked(
        f"it requires {listed(missing)}, which this machine lacks",
        "use a machine that has it under [engine] tags in actors.local.toml",
    )


def _labels(facts: Facts, order: Order) -> Hold | None:
    wanted = facts.policy.labels
    if not wanted or {*map(str.casefold, wanted)} & {*map(str.casefold, order.labels)}:
        return None
    return _blocked(
        f"it has none of the labels {listed(wanted)}", "add one, or change [orders] labels"
    )


def _project(facts: Facts, order: Order) -> Hold | None:
    for name, it in facts.policy.filters.items():
        if matches(it.hold, order) and not (it.unless and matches(it.unless, order)):
            return _blocked(
                f"the filter {name!r} holds it" + (f": {it.reason}" if it.reason else ""),
                f"change the order, or [orders.filters.{name}] in actors.toml",
            )
    return None


def _order_budget(facts: Facts, order: Order) -> Hold | None:
    words, kind = facts.agent_holds.orders.get(order.id), facts.policy.kinds.get(order.kind)
    return _blocked(*words) if words and kind and kind.agents else None


def _agents(facts: Facts, order: Order) -> Hold | None:
    words = facts.agent_holds.kinds.get(order.kind)
    return _blocked(*words) if words else None


def _pause(facts: Facts, order: Order) -> Hold | None:
    if order.id in facts.controls.paused_orders:
        return _blocked("it is paused", f"`actors unpause {as_argument(order.id)}`")
    if not facts.controls.paused:
        return None
    return Hold("blocked", lambda: why_paused(facts.controls))


def why_paused(controls: Controls) -> tuple[str, str]:
    if not controls.tripped_ms:
        return "everything is paused", "`actors unpause`"
    failed = (
        f"{len(controls.failed)} orders failed in a row"
        if controls.failed[1:]
        else "an order failed"
    )
    return (
        f"the breaker paused everything, as {failed}: {listed(controls.failed)}",
        f"find the cause with `actors show {as_argument(controls.failed[-1])}`, "
        "then `actors unpause`",
    )


FILTERS: dict[str, Callable[[Facts, Order], Hold | None]] = {
    "readiness": _readiness,
    "not_before": _not_before,
    "autonomy": _autonomy,
    "requires": _requires,
    "labels": _labels,
    "project": _project,
    "pause": _pause,
    "order_budget": _order_budget,
    "agents": _agents,
}
