"""`use`: a ready-made process, which is a function from options to an ordinary process table."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct, convert

from actors.reducers.config import OrdersConfig
from actors.reducers.graph.outcomes import NO_CHANGE, OF_AGENTS, OF_APPROVALS, optional_for
from actors.reducers.surface.processes.drafts import POLICY_KEYS, SETTINGS
from actors.reducers.surface.processes.steps import ACTION_KEYS
from actors.reducers.surface.shapes import advice, conform_table, shape_of
from actors.reducers.surface.sources import Spot, Table, merged

_OVERRIDES = (SETTINGS.keys() - POLICY_KEYS.keys()) | {"steps"}
_PLACE_KEYS = ("next", "gather", "needs", "trigger_rule", "when", "max_visits")


class Recipe(Struct, frozen=True):
    """`expand` is given an `options`. It raises ValueError, with the fix, if they make no sense."""

    options: type[Struct]
    expand: Callable[[Any, OrdersConfig], Table]


def expand(
    table: Table, at: Spot, recipes: Mapping[str, Recipe], orders: OrdersConfig
) -> Table | None:
    """None if it is refused.

    Beside `use` stand its options, the policy that it leaves open, and changes to its graph.
    """
    before, name = len(at.found), table["use"]
    if not isinstance(name, str) or name not in recipes:
        hint = advice(str(name), recipes, at)
        (at / "use").refuse(f"There is no ready-made process {name!r}.{hint}")
        return None
    recipe, written = recipes[name], {key: table[key] for key in table if key != "use"}
    shape = shape_of(recipe.options)
    changes = {key: written.pop(key) for key in list(written) if key in _OVERRIDES - shape.keys()}
    given = conform_table(written, POLICY_KEYS | shape, at)
    if len(at.found) > before:
        return None
    options = {key: given.pop(key) for key in shape if key in given}
    try:
        made = recipe.expand(convert(options, recipe.options), orders)
    except ValueError as error:
        at.refuse(str(error))
        return None
    for key in given:
        if made.get(key, given[key]) != given[key]:
            (at / key).refuse(f"{name} sets this to {made[key]!r}. Remove it.")
    if isinstance(changes.get("steps"), dict):
        made = made | {"steps": _changed(made.get("steps", {}), changes.pop("steps"), at / "steps")}
    return None if len(at.found) > before else given | merged(made, changes)


def _changed(steps: Table, changes: Table, at: Spot) -> Table:
    result = dict(steps)
    for name, change in changes.items():
        if not isinstance(change, dict):
            result[name] = change  # refused where steps are read
        elif name in steps:
            replaces = (ACTION_KEYS & change.keys()) - steps[name].keys()
            result[name] = merged(_place(steps[name], change) if replaces else steps[name], change)
        elif change.keys() & {*ACTION_KEYS, "gather"}:
            result[name] = change
        else:
            (at / name).refuse(f"There is no such step to change.{advice(name, steps, at)}")
    return result


def _place(old: Table, new: Table) -> Table:
    """What a step leaves to one that does something else in its place."""
    if new.keys() & {"end", "fork"}:
        return {key: old[key] for key in ("gather",) if key in old}
    kept = {key: old[key] for key in _PLACE_KEYS if key in old}
    if isinstance(kept.get("next"), dict):
        variant = min(ACTION_KEYS & new.keys())
        lost = {*OF_AGENTS, *OF_APPROVALS} - {*optional_for(variant, new.get("effect"))}
        lost |= {NO_CHANGE} if variant != "agent" else set()
        kept["next"] = {outcome: to for outcome, to in kept["next"].items() if outcome not in lost}
    return kept
