"""The ranges of `[team.capacity]`, and the roles that it may name."""

from collections.abc import Mapping

from actors.reducers.errors import suggestion
from actors.reducers.surface.sources import Spot, Table
from actors.reducers.surface.tables.settings import check_duration
from actors.reducers.team.profile import Role

# The marks of a role that can't be delegated.
_KEPT = {
    "effect": "It performs effects",
    "holds": "It may stop any work",
    "successor": "It passes from one seat to the next",
    "secondary": "It is never a seat's first role",
}


def check_capacity(capacity: Table, at: Spot, roles: Mapping[str, Role]) -> None:
    check_duration(capacity, "patience", 0, at)
    for role, delegation in capacity.get("delegate", {}).items():
        here = at / "delegate" / role
        if role not in roles:
            here.refuse(f"The team has no such role.{suggestion(role, roles)}")
        elif why := next((it for key, it in _KEPT.items() if getattr(roles[role], key)), ""):
            here.refuse(f"{why}, so only a person may add its seats. Remove this table.")
        if not isinstance(delegation, dict):
            continue  # refused already
        if not delegation.get("command", "any").strip():
            (here / "command").refuse('It is empty. Give one such as "actors team work".')
        for key in ("max_seats", "max_starts"):
            if delegation.get(key, 0) < 0:
                (here / key).refuse("It can't be negative. Use 0 to start no seat.")
        for key in ("lifetime", "idle"):
            check_duration(delegation, key, 1000, here)
