"""The actors.toml that `actors init` proposes for a checkout."""

import json
import re
import shutil
from collections.abc import Mapping

from actors.reducers.agents.route import BUILT_IN
from actors.reducers.config import OrdersConfig
from actors.substrate.onboarding.toolchain import Toolchain

_GITHUB = re.compile(r"(\w+://)?([^/@]+@)?(ssh\.)?github\.com[:/]", re.IGNORECASE)

_TEMPLATE = """\
# How `actors` works through this repository's backlog. `actors check` checks this file.
# Settings for one machine go in actors.local.toml, which is not committed.

[engine]
max_review = 10  # nothing new starts while this many orders await your review

[orders]
dir = {dir}
branch = {branch}
{statuses}
# What agents may spend on one order, and in any 24 hours.
[budget]
{budget}{forge}
# Runs an order's body as a shell script, in a worktree of its own. Try it:
#   actors submit "Say hello" --kind shell --body 'echo hello > hello.txt'
#   actors up
[process.shell]
run = 'sh -ec "$SCRIPT"'
env = {{ SCRIPT = {{ from = "order.body" }} }}
{policy}
# Does the orders that name no kind: an agent edits a worktree, and the checks judge the result.
{implementation}"""
_FORGE = """
# Uncomment this to push branches and open pull requests. Until then, review is on local branches.
# [forge]
# github = {remote}
"""


def find_agent() -> str | None:
    """The first built-in agent that is installed. It is only looked up."""
    return next(filter(shutil.which, BUILT_IN), None)


def budget(agent: str | None) -> dict[str, int]:
    """Only Claude Code reports what it costs."""
    if agent in (None, "claude"):
        return {"order_usd": 5, "day_usd": 50}
    return {"order_tokens": 5_000_000, "day_tokens": 50_000_000}


def lacking(tools: Toolchain, agent: str | None) -> list[str]:
    """What the user must supply before the implementation process can be switched on."""
    needs = {
        f"install an agent ({', '.join(BUILT_IN)})": not agent,
        "name the test command in `checks`": not tools.checks,
        f"add {' and '.join(tools.exposed)} to .gitignore": tools.exposed,
    }
    return [need for need, unmet in needs.items() if unmet]


def starter_config(
    orders: OrdersConfig, tools: Toolchain, agent: str | None, remotes: Mapping[str, str]
) -> str:
    """`remotes` are addresses, by name."""
    policy = _policy(tools)
    process = [
        "[process.implementation]",
        'use = "sdlc.implementation"',
        f"agent = {_quoted(agent or next(iter(BUILT_IN)))}",
        *_checks(tools),
    ]
    if needs := lacking(tools, agent):
        process = [f"To switch it on, {', '.join(needs)}, and uncomment it.", *process]
        process = [f"# {line.removeprefix('# ')}" for line in process + policy]
    else:
        process += policy
    statuses = [f"{_quoted(word)} = {_quoted(it)}" for word, it in orders.statuses.items()]
    on_github = [name for name, url in remotes.items() if _GITHUB.match(url)]
    remote = "origin" if "origin" in on_github else min(on_github, default=None)
    return _TEMPLATE.format(
        dir=_quoted(orders.dir),
        branch=_quoted(orders.branch),
        statuses=_lines(["", "[orders.statuses]", *statuses] if statuses else []),
        budget=_lines([f"{key} = {most:_}" for key, most in budget(agent).items()]),
        forge=_FORGE.format(remote=_quoted(remote)) if remote else "",
        policy=_lines(policy),
        implementation=_lines(process),
    )


def _checks(tools: Toolchain) -> list[str]:
    if not tools.reports:
        return [f"checks = {json.dumps(tools.checks)}"]
    lines = ["checks = [  # with `junit`, work that removes or skips a test does not pass"]
    for command in tools.checks:
        check = _quoted(command)
        if report := tools.reports.get(command):
            check = f"{{ run = {check}, junit = {_quoted(report)} }}"
        lines.append(f"  {check},")
    return [*lines, "]"]


def _policy(tools: Toolchain) -> list[str]:
    lines, setup = [], f"setup = {_quoted(tools.setup)}"
    if tools.exposed:
        lines.append(f"# {setup}  # add {' and '.join(tools.exposed)} to .gitignore first")
    elif tools.setup:
        lines.append(f"{setup}  # runs once in each worktree")
    if tools.copy:
        lines.append(f"copy = {json.dumps(tools.copy)}  # ignored files to bring along")
    return lines


def _lines(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _quoted(text: str) -> str:
    """JSON's escapes are TOML's too, but for surrogate pairs."""
    return json.dumps(text, ensure_ascii=False)
