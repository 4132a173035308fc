"""What surrounds every command: the event loop, exit codes, and errors without tracebacks."""

import asyncio
import atexit
import gc
import io
import logging
import os
import sys
import traceback
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import click
from msgspec import json

from actors.cli.printing import complain, print_json
from actors.reducers.errors import ActorsError, UsageError

INTERRUPTED = 130
READER_LEFT = 141  # what a shell reports for SIGPIPE


def run_command(
    command: Callable[..., Coroutine[Any, Any, int | None] | int], options: dict[str, Any]
) -> None:
    """A command that is no coroutine, as the shell, starts event loops of its own."""
    codes: list[int] = []
    if click.get_current_context().obj:
        atexit.register(_leave, codes)  # now, so that it comes after the command's own handlers
        gc.freeze()
        gc.enable()
    logging.getLogger("actors").addHandler(_DIAGNOSTICS)
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115 (it was closed, as by `>&-`)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    code = READER_LEFT
    try:
        _require_text(options)
        work = command(**options)
        code = work if isinstance(work, int) else asyncio.run(work) or 0
        sys.stdout.flush()
    except KeyboardInterrupt:
        code = INTERRUPTED
    except BrokenPipeError:  # as under `| head`
        pass
    except (ActorsError, OSError) as error:
        complain(str(error))
        if options["as_json"]:
            with suppress(OSError):
                print_json({"error": str(error)})
        code = error.exit_code if isinstance(error, ActorsError) else 1
    try:
        sys.stdout.flush()
    except OSError:  # or Python would try again as it exits, and change the code
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    codes.append(code)
    sys.exit(code)


def _leave(codes: list[int]) -> None:
    """Python would take the modules and a large backlog apart, object by object."""
    for code in codes:
        os._exit(code)


async def ask(name: str, /, **arguments: object) -> Any:
    """For a command that ends with the answer, so its garbage can wait for the exit."""
    gc.disable()
    from actors.operations.registry import perform
    from actors.root import open_project

    async with open_project(".", own_process=True) as project:
        return await perform(name, project, **arguments)


def _require_text(options: dict[str, Any]) -> None:
    for name, value in options.items():
        try:
            "".join(value if isinstance(value, tuple) else str(value)).encode()
        except UnicodeEncodeError:
            raise UsageError(
                f"The {name} given is not UTF-8 text. Convert it, for example with iconv."
            ) from None


class _Diagnostics(logging.Handler):
    """One line each. Only a fault of our own gets a traceback, for the bug report."""

    def emit(self, record: logging.LogRecord) -> None:
        error = getattr(record, "error", None)
        ours = error is not None and not isinstance(error, ActorsError)
        trace = "\n" + "".join(traceback.format_exception(error)) if ours else ""
        complain(f"warning: {record.getMessage()}{trace}")


_DIAGNOSTICS = _Diagnostics()


def parsed_json(option: str, text: str | None) -> object:
    try:
        return json.decode(text) if text else {}
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"""{option}: {error}. Quote an object, as in {option} '{{"name": "x"}}'."""
        ) from None
