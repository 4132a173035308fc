"""Which order goes first."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache

from actors.reducers.config import Match
from actors.reducers.orders.order import Order
from actors.reducers.orders.scheduling.policy import matches

Rank = tuple[int, bool, str, float, float, float, float, float, str, str]

_DIGITS = re.compile(r"(?=[0-9])0*([0-9]*)")
_NUMBER = re.compile(r"p?(-?[0-9]+(?:\.[0-9]+)?)")
_PRIORITIES = {
    "blocker": 0,
    "critical": 0,
    "highest": 0,
    "urgent": 0,
    "high": 1,
    "medium": 2,
    "normal": 2,
    "low": 3,
    "lowest": 4,
}
_AMOUNTS = {
    word: amount
    for amount, words in enumerate(
        ("xs trivial tiny lowest", "s small low", "m medium", "l large high", "xl huge critical"), 1
    )
    for word in words.split()
}


def natural(text: str) -> str:
    """A sort key that puts T-9 before T-10: each number follows its length."""
    pieces = _DIGITS.split(text.casefold())
    for n in range(1, len(pieces), 2):
        pieces[n] = f"\0{chr(len(pieces[n]))}{pieces[n]}"
    return "".join(pieces)


def rank(order: Order, first: Sequence[Match] = ()) -> Rank:
    """Smaller goes first. The last item is the id, so no two orders tie."""
    return (
        next((n for n, it in enumerate(first) if matches(it, order)), len(first)) if first else 0,
        *_urgency(order.milestone, order.priority, order.impact),
        math.inf if order.ordinal is None else order.ordinal,
        _size(order.complexity),
        math.inf if order.created_ms is None else order.created_ms,
        natural(order.id),
        order.id,
    )


@lru_cache(maxsize=1024)
def _urgency(
    milestone: str | None, priority: str | None, impact: str | None
) -> tuple[bool, str, float, float]:
    when = natural(milestone or "")
    return milestone is None, when, _value(priority, _PRIORITIES), -_value(impact, _AMOUNTS)


@lru_cache(maxsize=1024)
def _size(complexity: str | None) -> float:
    return _value(complexity, _AMOUNTS)


def _value(text: str | None, words: Mapping[str, int]) -> float:
    word = unicodedata.normalize("NFKC", text or "").casefold().rstrip(".!")
    if number := _NUMBER.fullmatch(word):
        return float(number[1])
    return words.get(word, words["medium"])
