"""What an order's text points at: files of the worktree, and other orders."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from posixpath import basename, dirname, splitext

from actors.reducers.orders.backlog.index import Index
from actors.reducers.orders.order import Order

_URL = re.compile(r"://\S+")
_WORD = re.compile(r"[\w@.+/-]+")
_MENTION = re.compile(r"\[\[[^\[\]\n]{1,200}\]\]|\b[^\W\d_]{1,30}-\w+(?:\.\d+)*")
_LONGEST_PATH = 300
_MOST_NAMESAKES = 3


def paths(text: str, files: Sequence[str]) -> Iterator[str]:
    """A line for each path that the text mentions, saying what is there now."""
    folders = set(_folders(files))
    by_name = defaultdict(list)
    for file in files:
        by_name[basename(file)].append(file)
    suffixes = {splitext(name)[1] for name in by_name} - {""}
    words = (word.rstrip(".").removeprefix("./") for word in _WORD.findall(_URL.sub("", text)))
    for word in dict.fromkeys(words):
        if len(word) > _LONGEST_PATH or word.startswith(("/", "../")) or not {*"./"} & {*word}:
            continue
        namesakes = by_name.get(basename(word), [])
        if word in namesakes:
            yield f"{word}: exists"
        elif word.rstrip("/") in folders:
            yield f"{word}: exists, a folder"
        elif namesakes and splitext(word)[1]:
            closest = sorted(namesakes, key=lambda file: not file.endswith(f"/{word}"))
            yield f"{word}: not at that path; see {', '.join(closest[:_MOST_NAMESAKES])}"
        elif splitext(word)[1] in suffixes or word.partition("/")[0] in folders:
            yield f"{word}: not in the repository"


def related(order: Order, index: Index) -> list[tuple[str, Order]]:
    """Its parent, what it depends on, and what its text mentions; each once, with its role."""
    links = [("Its parent", order.parent.target)] if order.parent else []
    links += [("It depends on", link.target) for link in order.depends_on]
    mentions = dict.fromkeys(_MENTION.findall(f"{order.title}\n{order.body}"))
    links += [("It mentions", it) for it in mentions if _may_be_an_id(it, index)]
    found: dict[str, tuple[str, Order]] = {}
    for role, target in links:
        other = index.order(index.links.find(target.casefold()))
        if other and other.id != order.id:
            found.setdefault(other.id, (role, other))
    return list(found.values())


def _may_be_an_id(mention: str, index: Index) -> bool:
    """A link falls back on its number alone, but in prose `UTF-8` does not mean the order 8."""
    key = index.links.find(mention.casefold())
    prefix = mention.casefold().partition("-")[0]
    return key is not None and (mention.startswith("[[") or prefix in (key.split("-")[0], "task"))


def _folders(files: Iterable[str]) -> Iterator[str]:
    for folder in set(map(dirname, files)):
        while folder:
            yield folder
            folder = dirname(folder)
