"""What an order asks to be admitted with, and whether children cover their parent."""

import re
from collections.abc import Iterable

from actors.reducers.orders.order import Order
from actors.reducers.orders.scheduling.rank import rank
from actors.reducers.team.moves import Admit
from actors.reducers.team.profile import Terms

_HEADING = re.compile(r"(#{1,6})\s+(.*)")
_UNDERLINED = re.compile(r"^(\w.*)\n(?:=+|--+)[ \t\r]*$", re.MULTILINE)
_ACCEPTANCE = re.compile(r"\W*(acceptance|done when|definition of done)", re.IGNORECASE)
_BULLET = re.compile(r"(?:[-*+]|\d+[.)])\s+(?:\[[ xX]\]\s+)?(?:#\d+\s+)?")


def admission_of(
    order: Order,
    parent: Order | None = None,
    children: Iterable[Order] = (),
    otherwise: Terms | None = None,
) -> Admit:
    """`children` are the parent's."""
    counted = [order, *(it for it in children if it.standing != "cancelled")]
    covered = {_words(it) for child in counted for it in criteria(child.body)}
    wanted = criteria(parent.body) if parent else ()
    return Admit(
        order.id,
        order.digest,
        order.title,
        order.kind,
        parent.id if parent else "",
        max(-1e9, min(rank(order)[3], 1e9)),
        criteria(order.body),
        tuple(it for it in wanted if _words(it) not in covered),
        otherwise,
    )


def criteria(body: str) -> tuple[str, ...]:
    """The list items and paragraphs under a heading such as `## Acceptance`."""
    found: list[str] = []
    depth, continues, fenced = 0, False, False
    for line in map(str.strip, _UNDERLINED.sub(r"## \1", body).splitlines()):
        if line.startswith(("```", "~~~")):
            fenced = not fenced
        elif not fenced and (heading := _HEADING.fullmatch(line)):
            if not depth or len(heading[1]) <= depth:
                depth = len(heading[1]) if _ACCEPTANCE.match(heading[2]) else 0
            continues = False
        elif not depth or not line or line.startswith("<!--"):
            continues = continues and fenced
        elif bullet := None if fenced else _BULLET.match(line):
            found.append(line[bullet.end() :])
            continues = True
        elif continues:
            found[-1] += f" {line}"
        else:
            found.append(line)
            continues = True
    return tuple(found)


def _words(criterion: str) -> tuple[str, ...]:
    return tuple(criterion.casefold().rstrip(".").split())
