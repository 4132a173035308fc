"""What is wrong with a project, as `check`, `doctor` and a starting engine ask it."""

from pathlib import Path
from typing import TYPE_CHECKING

from actors.ports.definitions import Definitions
from actors.reducers.config import Config
from actors.reducers.errors import ActorsError, InvalidError, Problem, UsageError
from actors.root import unconfigured
from actors.root.git import remote_problems
from actors.sdlc.recipes import RECIPES
from actors.substrate.authored.definitions import FileDefinitions
from actors.substrate.disk.locating import home_of, homes_of, locate, resolved, store_of
from actors.substrate.embedded import worktree_problems
from actors.substrate.secrets import Secrets

if TYPE_CHECKING:
    from actors.substrate.git.repository import Repository


def check(folder: str, process: str | None) -> list[Problem]:
    """What is wrong with one process, or with the whole configuration."""
    root, _, definitions = _found(folder)
    problems = definitions.problems(process) + _missing_worktrees(definitions, process)
    return problems if process else unconfigured(root) + problems


def blockers(folder: str) -> list[Problem]:
    """The findings of `examine` with which an engine should not start."""
    return [problem for problem in examine(folder) if not problem.warning]


def examine(folder: str) -> list[Problem]:
    """What is wrong with the machine, the repository or the configuration."""
    try:
        root, repository, definitions = _found(folder)
    except UsageError as error:
        return [Problem("repository", "", str(error))]
    problems = unconfigured(root) + definitions.problems()
    if any(not problem.warning for problem in problems):
        return problems
    config = definitions.config()
    problems += Secrets(root).problems()
    if config.orders.source == "embedded":
        return problems + _missing_worktrees(definitions)

    from actors.substrate.onboarding.setup import examine

    return problems + examine(root, repository, config, homes_of(root, config))


async def examine_deeply(folder: str) -> list[Problem]:
    """It runs programs, calls remotes and reads the whole log, so only `doctor` asks."""
    from actors.substrate.onboarding.health import examine_health
    from actors.substrate.onboarding.tools import examine_tools

    root, repository, definitions = _found(folder)
    config = definitions.config()
    store = store_of(root, repository, config)
    problems = examine_tools(root, config)
    problems += await remote_problems(repository, config) if repository else []
    problems += examine_health(store, home_of(root, store, repository, config), repository)
    return problems + await _examine_servers(root, config, store, repository)


async def _examine_servers(
    root: Path, config: Config, store: Path, repository: "Repository | None"
) -> list[Problem]:
    problems: list[Problem] = []
    if config.store.url is not None:
        try:
            from actors.root.postgres import examine_server

            problems += await examine_server(root, config, store, repository)
        except ActorsError as error:
            problems.append(Problem("store", "", str(error)))
    if config.engine.runner == "temporal":
        from actors.root.workers import examine_queues

        problems += await examine_queues(root, config)
    if config.telemetry.traces:
        try:
            import actors.substrate.otel  # noqa: F401 (it names the extra, if that is missing)
        except ActorsError as error:
            problems.append(Problem("telemetry", "", str(error)))
    return problems


def _found(folder: str) -> tuple[Path, "Repository | None", Definitions]:
    cwd = resolved(folder)
    root, repository = locate(cwd)
    return root, repository, FileDefinitions(root, cwd, RECIPES)


def _missing_worktrees(definitions: Definitions, only: str | None = None) -> list[Problem]:
    try:
        config = definitions.config()
    except InvalidError:
        return []
    chosen = (it.process for name, it in config.processes.items() if only in (None, name))
    return worktree_problems(chosen) if config.orders.source == "embedded" else []
