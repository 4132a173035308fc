"""What Tab offers. It reads the commands' own declarations, so a new option needs nothing here."""

import shlex
import time
from collections.abc import AsyncGenerator, Iterable
from typing import TYPE_CHECKING

import click
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from actors.cli.completing import kinds_of
from actors.cli.printing import one_line
from actors.cli.shell.commands import commands
from actors.operations.registry import perform
from actors.reducers.errors import ActorsError
from actors.root import open_project

if TYPE_CHECKING:
    from actors.operations.inspection.addresses import Name

_MOST_OFFERED = 200
_FRESH_S = 10

Offers = dict[str, str]  # words, each with what it is


class Completions(Completer):
    """Names are read at the first Tab of a line, so the prompt never waits for them."""

    def __init__(self) -> None:
        self._read: dict[object, tuple[float, list[Name]]] = {}

    def forget(self) -> None:
        self._read.clear()

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterable[Completion]:
        raise NotImplementedError("A prompt asks only get_completions_async.")

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        before, _, typed = document.text_before_cursor.rpartition(" ")
        start = typed.lstrip("'\"").casefold()
        try:
            words = shlex.split(before)
            offers = await self._offers(words[1:] if words[:1] == ["actors"] else words, start)
        except (ValueError, ActorsError, OSError):  # running the line will say what is wrong
            return
        fit = [word for word in offers if word.casefold().startswith(start) and word.isprintable()]
        # With the first and last in the alphabet, what the offers share is what all that fit do.
        ends = [min(fit), max(fit)] if fit else []
        for word in dict.fromkeys(fit[:_MOST_OFFERED] + ends):
            about = one_line(offers[word][:200])[:60]
            yield Completion(shlex.quote(word), -len(typed), display=word, display_meta=about)

    async def _offers(self, words: list[str], start: str) -> Offers:
        known = commands()
        if words in ([], ["help"]):
            offers = {name: command.get_short_help_str(60) for name, command in known.items()}
            return offers if words else offers | {"help": "List the commands.", "exit": "Leave."}
        if not (command := known.get(words[0])):
            return {}
        options = {
            flag: it for it in command.params if isinstance(it, click.Option) for flag in it.opts
        }
        parameter: click.Parameter | None = None
        given = []
        for word in words[1:]:
            if parameter:
                parameter = None
            elif word in options:
                parameter = None if options[word].is_flag else options[word]
            elif not word.startswith("--"):
                given.append(word)
        if not parameter:
            arguments = [it for it in command.params if isinstance(it, click.Argument)]
            left = arguments[len(given) :] or [it for it in arguments if it.nargs < 0]
            if start.startswith("-") or not left:
                return {flag: option.help or "" for flag, option in options.items()}
            parameter = left[0]
        return await self._values(words[0], parameter, given, start)

    async def _values(
        self, command: str, parameter: click.Parameter, given: list[str], start: str
    ) -> Offers:
        if isinstance(parameter.type, click.Choice):
            return dict.fromkeys(map(str, parameter.type.choices), "")
        name = parameter.name or ""
        if name == "address":
            # An order or a run goes by its bare id, until a kind is typed.
            bare = ("system",) if "/" in start else ("system", "order", "run")
            offers = {
                it.name if it.kind in bare else f"{it.kind}/{it.name}": it.about
                for it in await self._names("names")
            }
            return offers | (dict.fromkeys(("order/", "run/"), "") if "/" not in start else {})
        if given and (name == "step" or command == "signal"):
            kinds = ["step" if name == "step" else "signal"]
            found = await self._names("names_in_run", target=given[0])
        elif (command, name) == ("trigger", "name"):
            kinds, found = ["trigger"], await self._names("names")
        elif kinds := kinds_of(parameter.metavar):
            found = await self._names("names")
        else:
            return {}
        return {it.name: it.about for it in found if it.kind in kinds}

    async def _names(self, operation: str, **arguments: str) -> "list[Name]":
        key = (operation, *arguments.values())
        if key not in self._read or time.monotonic() - self._read[key][0] > _FRESH_S:
            async with open_project(".") as project:
                names = await perform(operation, project, **arguments)
            self._read[key] = time.monotonic(), names
        return self._read[key][1]
