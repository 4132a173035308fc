"""Preparing a repository for the engine, and finding what would trip it up."""

import os
from pathlib import Path

from msgspec.structs import replace

from actors.reducers.config import Config, OrdersConfig
from actors.reducers.errors import ActorsError, Problem, UsageError
from actors.reducers.orders.order import Order
from actors.substrate.disk.folders import nearest
from actors.substrate.git.corpus.branch import Branch
from actors.substrate.git.repository import Repository, discover
from actors.substrate.git.reviews import prefix_problem
from actors.substrate.markdown.backlog_md import recognise
from actors.substrate.onboarding.starter import budget, find_agent, lacking, starter_config
from actors.substrate.onboarding.toolchain import Toolchain

_LOCAL = "actors.local.toml"


def initialise(folder: Path) -> list[str]:
    repository = discover(folder)
    if repository is None:
        raise UsageError(f"{folder} is not in a git repository. Run `git init` first.")
    root, branch = repository.root, repository.current_branch()
    if (root / "actors.toml").exists():
        return [f"{root / 'actors.toml'} exists, and was left as it is."]
    if branch is None:
        raise UsageError("HEAD is detached. Switch to the branch that is to hold the orders.")
    found = recognise(root)
    orders = replace(found or OrdersConfig(), branch=branch)
    with repository.plain_errors():
        tools, agent = Toolchain(root, repository.git.path_is_ignored), find_agent()
        remotes = {it.name or "": it.url or "" for it in repository.git.remotes}
        text = starter_config(orders, tools, agent, remotes)
        (root / "actors.toml").write_text(text, encoding="utf-8")
        if not repository.git.path_is_ignored(_LOCAL):
            exclude = repository.common_dir / "info" / "exclude"
            exclude.parent.mkdir(exist_ok=True)
            with exclude.open("a") as file:
                file.write(f"\n/{_LOCAL}\n")
    said = [f"Found a Backlog.md project in {orders.dir}/."] if found else []
    said.append(f"Wrote actors.toml. Orders are the markdown files in {orders.dir}/ on {branch}.")
    if repository.git.head_is_unborn:
        said.append("The branch needs a first commit: git add actors.toml && git commit -m Begin")
    if agent and not lacking(tools, agent):
        return said + _with_agent(agent, tools, _count_ready(root, orders))
    return [
        *said,
        f"No agent works on them yet. For that, {', '.join(lacking(tools, agent))}, "
        "and uncomment [process.implementation] in actors.toml.",
        "\nNext:",
        "  actors submit 'Say hello' --kind shell --body 'echo hello > hello.txt'",
        "  actors up --until-idle",
    ]


def _with_agent(agent: str, tools: Toolchain, ready: int) -> list[str]:
    """No command that is suggested here starts on a backlog that was there before."""
    checks = " and ".join(f"`{command}`" for command in tools.checks)
    amounts = budget(agent).items()
    order, day = (f"${n}" if key.endswith("usd") else f"{n:,} tokens" for key, n in amounts)
    said = [
        f"{agent} will do each order, and {checks} must pass before you review it.",
        f"It works on your account, and is stopped at {order} for an order and {day} in a day.",
    ]
    if not tools.reports:
        said.append("To catch deleted tests too, have that write a JUnit report, and set `junit`.")
    if ready:
        return [
            *said,
            f"\n{ready} {'order is' if ready == 1 else 'orders are'} marked ready already. "
            f"`actors up` will give {'it' if ready == 1 else 'them all'} to {agent}, "
            "which costs money. Nothing starts before that.",
            "\nNext:",
            "  actors doctor",
            "  actors next                 # what would start first",
            "  actors up --max-orders 1    # try one",
        ]
    return [
        *said,
        "\nNext:",
        "  actors doctor",
        "  actors submit 'A title' --body 'What you want, and how to tell that it is done.'",
        "  actors up",
    ]


def _count_ready(root: Path, config: OrdersConfig) -> int:
    from actors.substrate.markdown.folder import FolderOrders

    orders = (it for it in FolderOrders(root, config).entries().values() if isinstance(it, Order))
    return sum(it.standing == "ready" and it.kind == "implementation" for it in orders)


def examine(root: Path, repository: Repository | None, config: Config, home: Path) -> list[Problem]:
    if repository is None:
        message = f"{root} is not in a git repository, so only `actors run` works. Run `git init`."
        return [Problem("repository", "", message)]
    problems = []
    try:
        repository.call_blocking(Branch(repository, config.orders.branch).tip)
    except ActorsError as error:
        problems.append(Problem("branch", "", str(error)))
    if clash := repository.call_blocking(prefix_problem, repository, config.engine.branch_prefix):
        modes = {pinned.process.workspace for pinned in config.processes.values()}
        branches_needed = not modes <= {"checkout", "none"}
        problems.append(Problem("branch_prefix", "", clash, warning=not branches_needed))
    for folder in map(nearest, (repository.common_dir, home)):
        if not os.access(folder, os.W_OK):
            message = "It is not writable. Grant this user access."
            problems.append(Problem("disk", str(folder), message))
    return problems
