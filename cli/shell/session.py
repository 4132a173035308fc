"""Reading lines and running them. Nothing that a line does ends the session but `exit`."""

import asyncio
import gc
import shlex
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import suppress

import click

from actors.cli.printing import complain, print_json, say, table
from actors.cli.running import INTERRUPTED, READER_LEFT
from actors.cli.shell.commands import ELSEWHERE, commands, groups
from actors.project import Project
from actors.reducers.errors import UsageError, suggestion
from actors.root import open_project

_NO_ENGINE = "No engine is running, so the shell works from the log."
LONGEST_LINE = 200_000  # it has room for the longest `-m`


def shell(commands: tuple[str, ...], as_json: bool) -> int:
    project = asyncio.run(_find_project())
    engines = len(project.live_engines())
    if commands or not (sys.stdin and sys.stdin.isatty()):
        if not engines:
            complain(_NO_ENGINE)
        return _script(commands or _piped(), as_json)

    from actors.cli.shell.prompt import typed_lines

    say(f"Engines running: {engines}." if engines else _NO_ENGINE)
    say("`why` finds what holds things up, `help` lists the commands, and Tab completes.")
    for line in typed_lines(project):
        with suppress(KeyboardInterrupt):
            if (code := _obey(line, as_json)) is None:
                break
            if code == INTERRUPTED:
                say()  # past the terminal's ^C
    return 0


async def _find_project() -> Project:
    """It is closed on return. Each command opens its own, and so sees every edit and commit."""
    async with open_project(".") as project:
        return project


def _script(lines: Iterable[str], as_json: bool) -> int:
    """Gives the code of the first line that failed."""
    failure = 0
    for line in lines:
        if (code := _obey(line, as_json)) is None:
            break
        if code in (INTERRUPTED, READER_LEFT):
            return code
        failure = failure or code
    return failure


def _piped() -> Iterator[str]:
    for line in sys.stdin.buffer if sys.stdin else ():
        yield line.decode(errors="surrogateescape")


def _obey(line: str, as_json: bool) -> int | None:
    """The line's exit code, or None if it says to leave."""
    try:
        match words := _split(line):
            case []:
                pass
            case ["exit" | "quit"]:
                return None
            case ["help" | "?" | "-h" | "--help", *topics]:
                _help(topics)
            case [name, *arguments]:
                with _parse(name, arguments, as_json) as context:
                    context.command.invoke(context)
    except SystemExit as ended:
        return int(ended.code or 0)
    except click.exceptions.Exit as ended:  # after --help
        return ended.exit_code
    except click.ClickException as error:
        return _mistake(f"{error.format_message()} `help {words[0]}` has its usage.", as_json)
    except UsageError as error:
        return _mistake(str(error), as_json)
    except BrokenPipeError:
        raise
    except Exception:
        complain(traceback.format_exc().rstrip())  # a fault of our own, for the bug report
        return 1
    finally:
        # A command leaves its garbage to the exit, and here there is none.
        gc.enable()
        gc.collect()
        sys.stdout.flush()
    return 0


def _split(line: str) -> list[str]:
    """As a POSIX shell splits it. A `#` inside a word, as in `test#2`, starts no comment."""
    if line.lstrip().startswith("#"):
        return []
    if len(line) > LONGEST_LINE:
        raise UsageError(f"The line is over {LONGEST_LINE:,} characters. Shorten it.")
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise UsageError(f"{error}. Close the quote, or put a backslash before it.") from None
    return words[1:] if words[:1] == ["actors"] else words  # so that advice can be pasted


def _parse(name: str, arguments: list[str], as_json: bool) -> click.Context:
    return _find(name).make_context(
        name, arguments, default_map={"as_json": as_json}, help_option_names=["-h", "--help"]
    )


def _find(name: str) -> click.Command:
    if name in ELSEWHERE:
        raise UsageError(f"Run `actors {name}` in another terminal.")
    if name not in (known := commands()):
        hint = suggestion(name, [*known, "help", "exit"])
        raise UsageError(f"There is no command {name!r}.{hint} `help` lists them.")
    return known[name]


def _help(topics: list[str]) -> None:
    for name in topics:
        command = _find(name)
        say(command.get_help(click.Context(command, info_name=name)))
    if topics:
        return
    for title, group in groups().items():
        say(title)
        table(((f"{name:9}", it.get_short_help_str(80)) for name, it in group.items()), "  ")
    say("\nAn address is an id, or order/ID, run/ID, trigger/NAME, pool/NAME, or a name in `tree`.")
    say("`help COMMAND` has the options. `exit` or Ctrl-D leaves.")


def _mistake(message: str, as_json: bool) -> int:
    complain(message)
    if as_json:
        print_json({"error": message.encode(errors="backslashreplace").decode()})
    return UsageError.exit_code
