"""Whether this machine has the programs that the processes need, and a limit on what they spend."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from actors.reducers.agents.routing import route_named
from actors.reducers.config import Budget, Config
from actors.reducers.errors import Problem
from actors.reducers.graph.format import Agent, Step
from actors.reducers.process import Process
from actors.reducers.runs.job import Job
from actors.substrate.agents.probe import verify
from actors.substrate.steps.environment import Environments

_OLDEST_GIT = (2, 34)
# A plain first word, after any variables but PATH. What follows it may depend on what it does.
_PROGRAM = re.compile(r"\s*(?:(?!PATH=)\w+=[\w./:-]*\s+)*([\w.+/-]+)(?:[\s;&|]|$)")


def examine_tools(root: Path, config: Config) -> list[Problem]:
    processes = [pinned.process for pinned in config.processes.values()]
    problems = _git() if config.orders.source == "git" else []
    job = Job("", "", 0, Step(""), {}, str(root), in_worktree=True)
    env = Environments(root, root).of(job, {})
    for process in processes:
        problems += _missing_programs(process, root, env)
    agents = [agent for process in processes for agent in _agents(process)]
    problems += _unusable_routes(agents, config, root)
    if agents and config.budget == Budget():
        message = "Nothing limits what the agents spend. Set day_usd or day_tokens under [budget]."
        problems.append(Problem("budget", "actors.toml", message, warning=True))
    return problems


def _git() -> list[Problem]:
    wanted = f"Install git {'.'.join(map(str, _OLDEST_GIT))} or newer."
    try:
        said = subprocess.run(["git", "--version"], capture_output=True, text=True).stdout
    except OSError as error:
        return [Problem("git", "", f"git can't be run: {error.strerror}. {wanted}")]
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < _OLDEST_GIT:
        return [Problem("git", "", f"{said.strip() or 'This git'} is too old. {wanted}")]
    return []


def _missing_programs(process: Process, root: Path, env: dict[bytes, bytes]) -> Iterator[Problem]:
    for command in filter(None, (process.setup, *process.checks)):
        if not (found := _PROGRAM.match(command)):
            continue
        program = found[1]
        if "/" in program and process.setup not in (None, command):
            continue  # `setup` may make it
        if _can_run(program, root, env):
            continue
        if _can_run(program, root, dict(os.environb)):
            fault = "is only in this checkout's virtualenv, which a worktree does not use"
            fix = "Install it with `setup`, and name it by its path"
        else:
            fault, fix = "is not installed, or can't be run", "Install it, or correct the command"
        message = f"{program} {fault}, so `{command}` would fail. {fix}."
        yield Problem("program", f"process.{process.name}", message)


def _can_run(program: str, root: Path, env: dict[bytes, bytes]) -> bool:
    """The shell is asked, since only it knows its own words."""
    test = '[ -x "$0" ]' if "/" in program else 'command -v -- "$0"'
    done = subprocess.run(["/bin/sh", "-c", test, program], cwd=root, env=env, capture_output=True)
    return done.returncode == 0


def _unusable_routes(agents: list[Agent], config: Config, root: Path) -> Iterator[Problem]:
    """A route that is only a fallback may be out of order without stopping the work."""
    needed = {name for agent in agents for name in (agent.agent, *agent.escalate)}
    for name in sorted(needed.union(*(agent.fallback for agent in agents))):
        if (route := route_named(name, config.agents)) and (problem := verify(name, route, root)):
            yield problem if name in needed else replace(problem, warning=True)


def _agents(process: Process) -> Iterator[Agent]:
    nodes = (node for graph in process.document.graphs.values() for node in graph.nodes)
    return (it.impl for it in nodes if isinstance(it, Step) and isinstance(it.impl, Agent))
