"""Any program that reads a prompt on stdin. All that it prints to stdout is its last message."""

import os
from collections.abc import Iterator

from actors.substrate.agents.driver import (
    Driver,
    Ended,
    Event,
    Launch,
    Request,
    Send,
    Shown,
    Totals,
    estimate,
)
from actors.substrate.steps.endings import MOST_RESULT_BYTES

_REPORT_BYTES = 65536  # each report is an event in the log


class Command(Driver):
    resumes = False
    speaks_json = False

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._printed = bytearray()
        self._written = 0

    def launch(self) -> Launch:
        request = self.request
        env = {
            "ACTORS_AGENT_MODEL": request.model or "",
            "ACTORS_AGENT_ACCESS": request.access,
            "ACTORS_AGENT_ALLOW": "\n".join(request.allow),
            "ACTORS_AGENT_MOST_USD": "" if request.most_usd is None else f"{request.most_usd:f}",
        }
        return Launch(env=env)

    def begin(self) -> Iterator[Event]:
        yield self._totals()
        if self.request.schema:
            yield from super().begin()
        else:
            yield Send(self.request.prompt.encode(), last=True)

    def read_text(self, line: str) -> Iterator[Event]:
        self._printed += f"{line}\n".encode()
        del self._printed[: -2 * MOST_RESULT_BYTES]
        yield Shown("said", line)
        before, self._written = self._written, self._written + len(line) + 1
        if before // _REPORT_BYTES < self._written // _REPORT_BYTES:
            yield self._totals()

    def gone(self) -> Iterator[Event]:
        yield self._totals()

    def exited(self, status: int) -> Iterator[Event]:
        if status == 0:
            yield Ended("done", self._printed.decode(errors="replace"))
        elif status == os.EX_TEMPFAIL:
            yield Ended("quota")
        elif status == os.EX_NOPERM:
            yield Ended("login")

    def _totals(self) -> Totals:
        return estimate(len(self.request.prompt), self._written)
