"""What Tab offers for an argument in bash, zsh and fish."""

import asyncio
import re
from contextlib import suppress

from click.shell_completion import CompletionItem

from actors.cli.printing import one_line
from actors.operations.registry import perform
from actors.reducers.errors import ActorsError
from actors.root import open_project

_KINDS = {"ID": "order", "RUN": "run", "PROCESS": "process", "FILE": "file"}
# bash puts an offer on the command line without quoting it.
_PLAIN = re.compile(r"\w[\w.@+-]*")


def kinds_of(metavar: str | None) -> list[str]:
    """The kinds of name that an argument takes, as its usage says: `ID|RUN`."""
    return [_KINDS[word] for word in re.findall(r"\w+", metavar or "") if word in _KINDS]


def offers(metavar: str, typed: str) -> list[CompletionItem]:
    found, kinds = [], kinds_of(metavar)
    with suppress(ActorsError, OSError):  # running the line will say what is wrong
        found = [
            CompletionItem(name, help=one_line(about[:200])[:60])
            for kind, name, about in asyncio.run(_names("process" in kinds))
            if kind in kinds and _PLAIN.fullmatch(name) and name.startswith(typed)
        ]
    return found or [CompletionItem(typed, type="file")] * ("file" in kinds)


async def _names(of_processes: bool) -> list[tuple[str, str, str]]:
    async with open_project(".", own_process=True) as project:
        if of_processes:
            return [("process", name, "") for name in project.definitions.config().processes]
        return [(it.kind, it.name, it.about) for it in await perform("names", project)]
