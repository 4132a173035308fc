"""Shell steps: what the command is given, and what its ending means."""

import os
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec import DecodeError, json

from actors.ports.executor import Stop
from actors.reducers.evidence.record import as_evidence
from actors.reducers.graph.format import Shell
from actors.reducers.runs.job import Failed, Finished, Job, Result, Stopped
from actors.substrate.steps.child import Captured
from actors.substrate.steps.children import Turn
from actors.substrate.steps.endings import (
    INSTEAD,
    LIMIT,
    MOST_RESULT_BYTES,
    Report,
    brief,
    exit_code,
    exited,
    failed,
    not_started,
    reported_failure,
    seconds,
    timed_out,
)
from actors.substrate.steps.environment import BindingError, bind
from actors.substrate.steps.site import Site


class ShellRunner:
    def __init__(self, site: Site) -> None:
        self._site = site

    def start(self, job: Job, done: Callable[[Result], None]) -> Stop:
        return self._site.children.start(partial(self._attempt, job), done)

    def _attempt(self, job: Job, turn: Turn) -> Result:
        shell = job.node.impl
        assert isinstance(shell, Shell)
        given = self._site.given(job)
        input_path, result_path = f"{turn.scratch}.input.json", f"{turn.scratch}.result.json"
        try:
            own = bind(shell.env, given)
        except BindingError as error:
            return Failed("error", str(error))
        own[b"ACTORS_INPUT"] = os.fsencode(input_path)
        own[b"ACTORS_RESULT"] = os.fsencode(result_path)
        env = self._site.environments.of(job, own)
        log = self._site.open_log(job)
        stdout = bytearray()

        def capture(data: bytes) -> None:
            log.write(data)
            if len(stdout) <= MOST_RESULT_BYTES:
                stdout.extend(data)

        sinks = [log.write] if shell.stdout is None else [capture, log.write_aside]
        streams = Captured(sinks, seconds(job.node.timeout), seconds(job.node.idle_timeout))
        try:
            turn.given_space(partial(_write, input_path, json.encode(given)))
            ending = turn.run(shell.run.encode(), job.folder, env, streams)
        except OSError as error:
            return not_started(job, error)
        finally:
            log.close()
            with suppress(OSError):
                os.unlink(input_path)
        report = _take(result_path)
        if ending == "stopped":
            return Stopped()
        if isinstance(ending, str):
            return timed_out(job, ending)
        return _judge(job, ending, report, stdout)


def _judge(job: Job, status: int, report: bytes | OSError | None, stdout: bytearray) -> Result:
    shell, code = job.node.impl, exit_code(status)
    assert isinstance(shell, Shell)
    outcome = shell.exit.get(str(code), "failed" if code else "ok")
    if outcome == "failed":
        return failed(job, "exit", exited(status), code)

    def refuse(reason: str) -> Failed:
        return failed(job, "error", reason, code)

    writes, evidence = {}, None
    if isinstance(report, OSError):
        return refuse(f"left $ACTORS_RESULT unreadable: {report.strerror}")
    if report is not None:
        if len(report) > MOST_RESULT_BYTES:
            return refuse(f"wrote more than {LIMIT} to $ACTORS_RESULT. {INSTEAD}")
        try:
            reported = json.decode(report.removeprefix(BOM_UTF8), type=Report)
        except (DecodeError, UnicodeError, RecursionError) as error:
            return refuse(
                f"wrote a bad result to $ACTORS_RESULT: {brief(str(error), 200)}. "
                'Write JSON like {"outcome": "ok", "writes": {"field": 1}}.'
            )
        if reported.outcome == "failed":
            return reported_failure(job, reported, code)
        outcome = outcome if reported.outcome is None else reported.outcome
        writes, evidence = reported.writes, as_evidence(reported.evidence)
    if shell.stdout is not None:
        if len(stdout) > MOST_RESULT_BYTES:
            return refuse(f"printed more than {LIMIT} for stdout = {shell.stdout!r}. {INSTEAD}")
        writes[shell.stdout] = stdout.decode(errors="replace").rstrip("\n")
    return Finished(outcome, writes, code, evidence=evidence)


def _write(path: str, data: bytes) -> None:
    fd = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        while data:
            data = data[os.write(fd, data) :]
    finally:
        os.close(fd)


def _take(path: str) -> bytes | OSError | None:
    """Read and remove the result file, if the step made one."""
    if not os.access(path, os.F_OK):
        return None
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a FIFO must not hang us
        try:
            return os.read(fd, MOST_RESULT_BYTES + 1)
        finally:
            os.close(fd)
            with suppress(OSError):
                os.unlink(path)
    except OSError as error:
        return error
