"""The [team] table. It is imported only by projects that have one."""

from collections.abc import Collection
from typing import get_args

from msgspec import convert, inspect

from actors.reducers.surface.shapes import advice, conform
from actors.reducers.surface.sources import Spot, Table
from actors.reducers.surface.tables.settings import check_duration
from actors.reducers.team.capacity.checking import check_capacity
from actors.reducers.team.profile import DUTIES, Ceiling, Profile, Terms, least_ceiling
from actors.reducers.team.projections.checks import check_projections
from actors.reducers.team.rules.seats import NAME

TEAM_TYPE = inspect.type_info(Profile)


def read_team(value: object, tables: Table, at: Spot) -> Profile | None:
    """`tables` are the other ones, and `at` is this one."""
    before = len(at.found)
    team = conform(value, TEAM_TYPE, at)
    if len(at.found) > before:
        return None
    if "roles" in team:
        team.setdefault("incompatible", [])
    profile = convert(team, Profile)
    if tables["coordination"].get("remote") and "url" not in tables["store"]:
        at.refuse(
            "A team needs one log, but with coordination.remote each machine has its own. Share "
            "a log with store.url, or let other machines reach this one through [control]."
        )
    for key in ("lease", "offer"):
        check_duration(team, key, 1000, at)
    _check_roles(profile, at / "roles")
    _check_pairs(team.get("incompatible", []), profile.roles, at / "incompatible")
    _check_pairs(team.get("independent", []), [*profile.roles, *DUTIES], at / "independent")
    for kind, terms in profile.kinds.items():
        _check_terms(profile, terms, at / "kinds" / kind)
    check_projections(team, at)
    check_capacity(team.get("capacity", {}), at / "capacity", profile.roles)
    return profile


def _check_roles(profile: Profile, at: Spot) -> None:
    if all(role.secondary for role in profile.roles.values()):
        at.refuse("No seat could be onboarded. Add a role, such as `roles.builder = {}`.")
    for name, role in profile.roles.items():
        if not NAME.fullmatch(name):
            (at / name).refuse("Name it with up to 48 letters, digits and '_.@-'.")
        if name in DUTIES:
            (at / name).refuse("That is the name of a duty. Name a role for who does it.")
        if not role.duties:
            (at / name / "duties").refuse(f"It is empty. Use some of: {', '.join(DUTIES)}.")
        for key, least in (("seats", 0), ("at_once", 1)):
            if getattr(role, key) < least:
                (at / name / key).refuse(f"It is too small. Use {least} or more.")


def _check_pairs(pairs: list[list[str]], known: Collection[str], at: Spot) -> None:
    for index, pair in enumerate(pairs):
        if len(pair) != 2 or pair[0] == pair[1]:
            at.refuse('Give pairs of different names, as in [["builder", "reviewer"]].')
            return
        for name in pair:
            if name not in known:
                (at / index).refuse(f"{name!r} is not a role.{advice(name, known, at)}")


def _check_terms(profile: Profile, terms: Terms, at: Spot) -> None:
    wanted = [("reviews", "review", role) for role in dict.fromkeys(terms.reviews)]
    for key, duty, role in wanted + [("certify", "certify", terms.certify)] * bool(terms.certify):
        if role not in profile.roles:
            (at / key).refuse(f"{role!r} is not a role.{advice(role, profile.roles, at)}")
        elif duty not in profile.roles[role].duties:
            (at / key).refuse(f"{role} can't {duty}. Add that to its duties, or name another role.")
    least, ceilings = least_ceiling(terms.receipts), get_args(Ceiling)
    if ceilings.index(terms.highest_effect) < ceilings.index(least):
        (at / "ceiling").refuse(f'Its receipts could never be had. Use "{least}" or higher.')
