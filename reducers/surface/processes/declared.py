"""Steps that name what the configuration must declare: an agent, pool, role or secret."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from actors.reducers.agents.route import BUILT_IN
from actors.reducers.agents.routing import route_named, unfit
from actors.reducers.config import Config
from actors.reducers.errors import Problem
from actors.reducers.graph.format import Agent, Role, Step
from actors.reducers.surface.processes.linking import Linked
from actors.reducers.surface.sources import Spot, Table, merged


def check_declared(process: Linked, config: Config) -> None:
    declared, pools = config.secrets, config.pools
    _check_routes(process, config)
    for place, step in dependent_steps(process).items():
        origin = process.unit.origins.get(place, process.unit.at)
        if step.pool and step.pool not in pools:
            at, fix = origin / "pool", f" Add [pools.{step.pool}] to actors.toml."
            at.refuse(f"There is no pool {step.pool!r}.{at.suggest(step.pool, pools) or fix}")
        if isinstance(step.impl, Role):
            _check_role(step.impl, config, origin)
        at = origin / "secrets"
        for name in step.secrets:
            if name not in declared:
                fix = f' Add {name} = {{ env = "{name}" }} under [secrets] in actors.toml.'
                at.refuse(f"There is no secret {name!r}.{at.suggest(name, declared) or fix}")


def dependent_steps(process: Linked) -> dict[str, Step]:
    """The process's own steps that name a secret, pool, agent or role, by `<graph>.<node>`."""
    return {
        f"{name}.{node.id}": node
        for name, graph in process.unit.document.graphs.items()
        for node in graph.nodes
        if isinstance(node, Step)
        and (node.secrets or node.pool or isinstance(node.impl, Agent | Role))
    }


def route_warnings(process: Linked, config: Config) -> Iterator[Problem]:
    for name, at, step in _uses(process):
        if fault := unfit(step, name, config):
            yield at.problem("route", f"{name!r} will never be used: {fault}.", warning=True)


def _check_role(step: Role, config: Config, at: Spot) -> None:
    if not config.team:
        (at / "role").refuse("A role needs a team. Add a [team] table to actors.toml.")
    elif (role := config.team.roles.get(step.role)) is None:
        fix = f" The team has: {', '.join(config.team.roles)}."
        (at / "role").refuse(
            f"There is no role {step.role!r}.{at.suggest(step.role, config.team.roles) or fix}"
        )
    elif step.duty not in role.duties:
        (at / "role").refuse(
            f"{step.role} can't be asked to {step.duty}. Set 'duty' to one of: "
            f"{', '.join(role.duties)}."
        )


def _check_routes(process: Linked, config: Config) -> None:
    """Refuse the routes that don't exist, and the steps that none of their routes could take."""
    for name, at, step in _uses(process):
        if route_named(name, config.agents) is None:
            fix = f" Add [agents.{name}] to actors.toml, or use one of: {', '.join(BUILT_IN)}."
            hint = at.suggest(name.lower(), [*config.agents, *BUILT_IN])
            at.refuse(f"There is no agent {name!r}.{hint or fix}")
        elif name == step.agent and all(unfit(step, it, config) for it in (name, *step.fallback)):
            at.refuse(f"It could never run: {unfit(step, name, config)}.")


def _uses(process: Linked) -> Iterator[tuple[str, Spot, Agent]]:
    """Each route of each step, and the key that names it."""
    steps = [
        (step.impl, process.unit.origins.get(place, process.unit.at))
        for place, step in dependent_steps(process).items()
        if isinstance(step.impl, Agent)
    ]
    options = _options(process.unit.at) if steps else {}
    for step, at in steps:
        named = {"agent": (step.agent,), "fallback": step.fallback, "escalate": step.escalate}
        for key, names in named.items():
            for name in names:
                given = [word for word, value in options.items() if name in _listed(value)]
                yield name, process.unit.at / given[0] if given else at / key, step


def _options(at: Spot) -> Table:
    """What stands beside `use`. The steps that it gives are written nowhere."""
    if at.key[:1] != ("process",):
        return {}
    table: Table = {}
    for source in reversed(at.sources):
        with suppress(KeyError, TypeError):  # not every file has it, or has it as a table
            table = merged(table, source.value["process"][at.key[1]])
    return table if "use" in table else {}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
