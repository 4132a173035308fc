"""Pages. A cursor is the sort key of the last item, so changes elsewhere shift nothing."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Struct, msgpack

from actors.reducers.errors import RefusedError, UsageError

T = TypeVar("T")

Limit = Annotated[int, Meta(ge=1, le=1000, description="The most items to give.")]
After = Annotated[str, Meta(description="The `next` of the page before.")]
Count = Annotated[int, Meta(ge=0, le=2**53)]
LIMIT = 100


class MissingError(UsageError):
    """What was asked for does not exist."""


class Page(Struct, Generic[T], frozen=True):
    """`next` is null on the last page."""

    items: list[T]
    next: str | None = None


def cursor(key: object) -> str:
    return urlsafe_b64encode(msgpack.encode(key)).decode().rstrip("=")


def key_of(after: str, kind: type[T]) -> T:
    try:
        return msgpack.decode(urlsafe_b64decode(after + "=="), type=kind)
    except ValueError:
        raise UsageError("`after` is no cursor of this list. Pass a page's `next`.") from None


def require_within(position: int, end: int) -> None:
    if position > end:
        raise RefusedError(f"The log ends at {end}, so {position} is of another. Start again at 0.")
