"""The [agents] and [budget] tables."""

import shlex

from actors.reducers.agents.route import BUILT_IN, Route
from actors.reducers.graph.checks.keys import VARIABLE
from actors.reducers.surface.processes.steps import check_name
from actors.reducers.surface.sources import Spot, Table
from actors.reducers.surface.tables.settings import check_counts

_PRICES = ("input_usd", "output_usd")


def check_budget(budget: Table, at: Spot) -> None:
    for key, amount in budget.items():
        if amount is not None and amount <= 0:
            (at / key).refuse(
                f"{amount} leaves nothing to spend. Use more than 0, or remove it for no limit."
            )


def check_agents(agents: Table, at: Spot) -> None:
    for name, route in agents.items():
        check_name(name, at / name)
        _check_reach(name, route, at / name)
        _check_values(route, at / name)


def _check_reach(name: str, route: Table, at: Spot) -> None:
    base = BUILT_IN.get(name, Route())
    driver = route.get("driver", base.driver)
    if driver is None:
        hint = at.suggest(name.lower(), BUILT_IN)
        at.refuse(f'It has no driver. Add driver = "claude", "codex", "acp" or "command".{hint}')
    elif "command" in route:
        try:
            if not shlex.split(route["command"]):
                (at / "command").refuse("It is empty. Fill it in.")
        except ValueError as error:
            (at / "command").refuse(f"{error}. Write it as you would in a shell.")
    elif driver != base.driver and (base.command or driver not in BUILT_IN):
        at.refuse(f"The driver {driver!r} needs the command that starts the agent. Add 'command'.")


def _check_values(route: Table, at: Spot) -> None:
    if not route.get("model", "any").strip():
        (at / "model").refuse("It is empty. Name a model, or remove the key.")
    check_counts(route, ("context_tokens",), at)
    for key, other in (_PRICES, _PRICES[::-1]):
        if route.get(key, 0) < 0:
            (at / key).refuse("A price can't be negative. Use 0 for a free model.")
        elif key in route and other not in route:
            (at / key).refuse(f"Half of the cost would go uncounted. Add {other!r}.")
    for variable in route.get("env", ()):
        if not VARIABLE.fullmatch(variable):
            (at / "env" / variable).refuse("Use letters, digits and '_', and no digit first.")
