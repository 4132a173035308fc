"""Collects what is wrong with a document, so that one check reports several mistakes."""

import re
from collections.abc import Collection, Sequence

from actors.reducers.errors import InvalidError, Problem, suggestion

NAME = re.compile(r"[A-Za-z0-9_-]+")
_MOST = 20
LONGEST_NAME = 200


def problem(code: str, graph: str, node: str | None, text: str, warning: bool = False) -> Problem:
    """`text` continues a sentence whose subject is the node, or else the graph."""
    if node is None:
        return Problem(code, graph, f"graph {graph!r} {text}", warning)
    return Problem(code, f"{graph}.{node}", f"node {node!r} {text}", warning)


class Findings:
    """Mistakes of the kind `format`. They are put down to the place last given to `at`."""

    def __init__(self) -> None:
        self._problems: list[Problem] = []
        self._graph = ""
        self._node: str | None = None

    def at(self, graph: str, node: str | None = None) -> None:
        self._graph, self._node = graph, node

    def add(self, text: str) -> None:
        self._problems.append(problem("format", self._graph, self._node, text))
        if len(self._problems) >= _MOST:
            self.raise_any()

    def raise_any(self) -> None:
        if self._problems:
            raise InvalidError(self._problems)

    def known(self, verb: str, name: str, names: Collection[str], what: str) -> bool:
        """Whether `name` is among `names`. If not: "<verb> <name>, which is not <what>"."""
        if name in names:
            return True
        hint = suggestion(name, names)
        if not hint and 0 < len(names) <= 10:
            hint = f" Use one of: {', '.join(names)}."
        self.add(f"{verb} {name!r}, which is not {what}.{hint or ' Add it, or correct the name.'}")
        return False

    def name(self, kind: str, name: str) -> None:
        if len(name) > LONGEST_NAME:
            self.add(f"has a {kind} of over {LONGEST_NAME} characters, {name[:40]!r}. Shorten it.")
        elif not NAME.fullmatch(name):
            self.add(f"has the {kind} {name!r}. Use only letters, digits, '_' and '-' in a name.")

    def names(self, kind: str, names: Sequence[str]) -> None:
        seen = set()
        for name in names:
            self.name(kind, name)
            if name in seen:
                self.add(f"lists the {kind} {name!r} twice. Remove or rename one.")
            seen.add(name)

    def at_least_one(self, key: str, number: int | None) -> None:
        if number is not None and number < 1:
            self.add(f"has {key} = {number}. Make it 1 or more.")
