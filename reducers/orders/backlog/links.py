"""Which order a link means.

A *key* is a case-folded id, and a *target* is a case-folded link. A target means the equal key.
Failing that, it means the only key with its number: under its own prefix if any order has that
prefix, else under any. Drafts are numbered apart, so no link crosses to or from their prefix.
A wiki link, `[[t-7k2m-some-slug]]`, means what its name does, or else what the id before its
slug does.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

_NUMBERED = re.compile(r"([^\W\d_]*)[-_ #]?([0-9]+(?:\.[0-9]+)*)")
# An id has a digit in it, or is one letter and a code: `[[fix-login-page]]` is not `fix-login`.
_ID_THEN_SLUG = re.compile(r"([^\W\d_]+-[a-z]*[0-9][0-9a-z.]*|[a-z]-[a-z]{4,6})[ _-].*[^\W\d].*")
_DRAFT = "draft"


class Links:
    def __init__(self) -> None:
        self._keys: set[str] = set()
        self._unnumbered: set[str] = set()  # not yet in the next two, which exact links never need
        self._prefixes: Counter[str] = Counter()
        self._keys_by_number: defaultdict[str, dict[str, str]] = defaultdict(dict)  # to prefixes
        self._bound: dict[str, str | None] = {}
        self._targets_by_key: defaultdict[str | None, set[str]] = defaultdict(set)
        self._targets_by_number: defaultdict[str, set[str]] = defaultdict(set)
        self._targets_by_name: defaultdict[str, set[str]] = defaultdict(set)
        self._targets_by_prefix: defaultdict[str, set[str]] = defaultdict(set)

    def find(self, target: str) -> str | None:
        """The key that any text means now."""
        if target in self._keys:
            return target
        if names := _wiki_names(target):
            return next(filter(None, map(self.find, names)), None)
        if not (parts := _split(target)):
            return None
        self._number_all()
        prefix, number = parts
        alike = self._keys_by_number.get(number, {}).items()
        if prefix == _DRAFT or self._prefixes[prefix]:
            found = [key for key, its_prefix in alike if its_prefix == prefix]
        else:
            found = [key for key, its_prefix in alike if its_prefix != _DRAFT]
        return found[0] if len(found) == 1 else None

    def key(self, target: str) -> str | None:
        """Like `find`, and from now on `update` reports when the answer changes."""
        if target not in self._bound:
            self._bind(target, self.find(target))
        return self._bound[target]

    def targets(self, key: str) -> Collection[str]:
        """The targets that mean `key`."""
        return self._targets_by_key.get(key, ())

    def update(self, keys: Iterable[str], present: Collection[str]) -> dict[str, str | None]:
        """Note which of `keys` exist. Returns the targets whose meaning changed, with the old."""
        changed = {key for key in keys if (key in present) != (key in self._keys)}
        self._keys ^= changed
        self._unnumbered ^= changed
        affected = self._bound.keys() & changed
        for key in changed if self._targets_by_name else ():
            affected.update(self._targets_by_name.get(key, ()))
        if self._targets_by_number:
            affected |= self._number_all()
        moved = {}
        for target in affected:
            old, new = self._bound[target], self.find(target)
            if old != new:
                moved[target] = old
                self._targets_by_key[old].remove(target)
                self._bind(target, new)
        return moved

    def _bind(self, target: str, key: str | None) -> None:
        self._bound[target] = key
        self._targets_by_key[key].add(target)
        if key == target:  # only that key's going can change it
            return
        names = _wiki_names(target)
        for name in names:
            self._targets_by_name[name].add(target)
        for prefix, number in filter(None, map(_split, names or [target])):
            self._number_all()
            self._targets_by_prefix[prefix].add(target)
            self._targets_by_number[number].add(target)

    def _number_all(self) -> set[str]:
        """Take in the keys that came or went, and return the targets that may care."""
        affected: set[str] = set()
        keys, self._unnumbered = self._unnumbered, set()
        for key in keys:
            if not (parts := _split(key)):
                continue
            prefix, number = parts
            if added := key in self._keys:
                self._keys_by_number[number][key] = prefix
            else:
                del self._keys_by_number[number][key]
            self._prefixes[prefix] += 1 if added else -1
            affected.update(self._targets_by_number.get(number, ()))
            if self._prefixes[prefix] == (1 if added else 0):
                affected.update(self._targets_by_prefix.get(prefix, ()))
        return affected


def _wiki_names(target: str) -> tuple[str, ...]:
    """What a wiki link may mean, best first. Nothing for any other link."""
    if not (target.startswith("[[") and target.endswith("]]")):
        return ()
    name = target.strip("[]")
    return (name, slugged[1]) if (slugged := _ID_THEN_SLUG.fullmatch(name)) else (name,)


def _split(text: str) -> tuple[str, str] | None:
    """The prefix, and the number without its padding."""
    if not (match := _NUMBERED.fullmatch(text)):
        return None
    return match[1], ".".join(part.lstrip("0") for part in match[2].split("."))
