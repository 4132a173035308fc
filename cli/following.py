"""The commands that print the log, and what steps printed."""

import sys
from codecs import getincrementaldecoder
from collections import defaultdict
from contextlib import aclosing
from typing import Any

from actors.cli.layout.narration import tell
from actors.cli.printing import clock_time, event_json, harmless, one_line, print_json, say
from actors.operations.logs import Output
from actors.operations.registry import perform
from actors.reducers.runs.words import attempt_name
from actors.root import open_project


async def events(after: int, follow: bool, as_json: bool) -> None:
    async with (
        open_project(".") as project,
        aclosing(perform("events", project, after=after, follow=follow)) as records,
    ):
        async for record in records:
            if as_json:
                print_json(event_json(record))
            else:
                time = clock_time(record.time_ms, "%m-%d %H:%M:%S")
                say(f"{record.position:>6}  {time}  {one_line(f'{record.stream} {tell(record)}')}")
            if follow:
                sys.stdout.flush()


async def logs(target: str, step: str | None, follow: bool, as_json: bool) -> None:
    printer = OutputPrinter(headings=not step, as_json=as_json)
    async with (
        open_project(".") as project,
        aclosing(perform("logs", project, target=target, step=step, follow=follow)) as items,
    ):
        async for item in items:
            if isinstance(item, Output):
                printer.print(item)
    printer.close()


class OutputPrinter:
    """A pipe gets the exact bytes. A terminal gets text on which no escape sequence acts."""

    def __init__(self, *, headings: bool = True, as_json: bool = False) -> None:
        self._headings = headings
        self._as_json = as_json
        self._source: tuple[str, int] | None = None
        self._mid_line = False
        self._decoders: dict[tuple[str, int], Any] = defaultdict(
            lambda: getincrementaldecoder("utf-8")("replace")
        )

    def print(self, output: Output, *, final: bool = False) -> None:
        source, data = (output.step, output.attempt), output.data
        text = self._decoders[source].decode(data, final)
        if self._as_json:
            print_json({"step": output.step, "attempt": output.attempt, "text": text})
        else:
            if self._headings and source != self._source:
                self.line(f"==> {attempt_name(*source)}")
            self._source, self._mid_line = source, not data.endswith(b"\n")
            sys.stdout.buffer.write(harmless(text).encode() if sys.stdout.isatty() else data)
        sys.stdout.flush()

    def line(self, text: str) -> None:
        say(("\n" if self._mid_line else "") + text)
        sys.stdout.flush()
        self._source, self._mid_line = None, False

    def close(self) -> None:
        for source, decoder in list(self._decoders.items()):
            if decoder.getstate()[0]:  # it ended within a character
                self.print(Output(*source, b""), final=True)
