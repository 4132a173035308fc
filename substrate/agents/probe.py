"""Checking that a route will work, without spending a token."""

import os
import shlex
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from actors.reducers.agents.route import Route
from actors.reducers.errors import Problem
from actors.substrate.agents.drivers.acp import HELLO, message
from actors.substrate.agents.results import NOT_RUNNABLE, log_in, missing
from actors.substrate.logins import for_agent

_PATIENCE_S = 20
_LOGIN_CHECKS = {"claude": "auth status", "codex": "login status"}


def verify(name: str, route: Route, folder: Path) -> Problem | None:
    """It blocks. A plain command is looked for but not run, since running it may cost money."""
    command, where = (route.command or "").strip(), f"agents.{name}"

    def problem(text: str, *, warning: bool = False) -> Problem:
        return Problem("agent", where, text, warning)

    with TemporaryDirectory() as nowhere:
        own = {name.encode(): value.encode() for name, value in route.env.items()}
        env = for_agent({**os.environb, **own}, route.driver, own, nowhere)
        if _run(f"command -v -- {_program(command)}", folder, env)[0] != 0:
            return problem(missing(name, command))
        if route.driver == "acp":
            hello = message(id=1, method="initialize", params=HELLO).data
            if b'"protocolVersion"' not in _run(command, folder, env, hello)[1]:
                return problem(f"The agent {name} did not answer as an ACP agent. Check `command`.")
        elif check := _LOGIN_CHECKS.get(route.driver or ""):
            status = _run(f"{command} --version", folder, env)[0]
            if status in NOT_RUNNABLE:
                return problem(missing(name, command))
            if status != 0:
                return problem(f"The agent {name} does not start. Try `{command} --version`.")
            # Only a warning: with a key or a provider of its own, it needs no login.
            if not env.get(b"CODEX_API_KEY") and _run(f"{command} {check}", folder, env)[0] != 0:
                fix = log_in(route.driver)
                return problem(f"The agent {name} is not logged in. {fix}", warning=True)
    return None


def _program(command: str) -> str:
    """Its first word, still quoted, or `:` if only a shell could tell what that is."""
    with suppress(ValueError):
        lexer = shlex.shlex(command, punctuation_chars=True)
        lexer.whitespace_split = True
        word = lexer.get_token() or "''"
        if "=" not in word and word[0] not in "({":
            return word
    return ":"


def _run(
    script: str, folder: Path, env: dict[bytes, bytes], said: bytes = b""
) -> tuple[int | None, bytes]:
    """Its status, if it exited in time, and what it printed."""
    with (
        TemporaryFile() as printed,
        subprocess.Popen(
            ["/bin/sh", "-c", script],
            cwd=folder,
            env=env,
            stdin=subprocess.PIPE,
            stdout=printed,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            bufsize=0,
        ) as process,
    ):
        assert process.stdin
        try:
            with suppress(BrokenPipeError):
                process.stdin.write(said)
            if not said:
                process.stdin.close()
            for _ in range(_PATIENCE_S * 10):
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.1)
                output = os.pread(printed.fileno(), 2**20, 0)
                if process.returncode is not None or b'"protocolVersion"' in output:
                    break
            return process.returncode, output
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
