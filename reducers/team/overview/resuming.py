"""The plan for a team that starts again. No action in one grants a role, custody or an effect."""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from actors.reducers.attention import Need
from actors.reducers.control.requests import digest_of
from actors.reducers.team.model import Seat
from actors.reducers.team.overview.needs import needs
from actors.reducers.team.overview.status import TeamStatus, status
from actors.reducers.team.profile import Profile
from actors.reducers.team.state import Team

HOUR_MS = 3_600_000


class Action(Struct, frozen=True):
    do: Literal["orphan", "end_offer", "revoke_token"]
    target: str  # an item, or an incarnation
    reason: str


class Roll(Struct, frozen=True):
    seat: str
    incarnation: str
    role: str
    state: Literal["ready", "needs_correction", "blocked"]
    note: str


class Plan(Struct, frozen=True):
    digest: str
    expires_ms: int
    profile: str  # its digest
    actions: list[Action]
    roll_call: list[Roll]
    needs_you: list[Need]
    team: TeamStatus


def plan(
    team: Team,
    profile: Profile,
    with_tokens: Collection[str],
    unseated: Sequence[str],
    now_ms: int,
    hour: int,
) -> Plan:
    """The digest is of all that the plan rests on, and of the `hour` in which it was made.

    A heartbeat leaves it as it is, or no plan would outlast a seat that is at work.
    """
    actions = [
        *_overdue(team, now_ms),
        *(Action("revoke_token", it, "it was replaced or retired") for it in unseated),
    ]
    standing = status(team, profile, now_ms)
    roll_call = [_roll(team, profile, it, with_tokens) for it in standing.seats]
    items = sorted((it.id, it.version) for it in team.items.values())
    works = sorted((it.id, it.version) for it in team.works.values())
    basis = (hour, profile, actions, roll_call, standing.seats, sorted(team.holds), items, works)
    found = list(needs(team, profile, now_ms))
    expires_ms = (hour + 2) * HOUR_MS
    return Plan(
        digest_of(basis), expires_ms, digest_of(profile), actions, roll_call, found, standing
    )


def _overdue(team: Team, now_ms: int) -> Iterator[Action]:
    for item in sorted(team.taken.values(), key=lambda it: it.number):
        if item.holder and item.custody and item.custody.expires_ms <= now_ms:
            yield Action("orphan", item.id, f"the lease of {item.custody.seat} has run out")
        elif item.offer and item.offer.expires_ms <= now_ms:
            yield Action("end_offer", item.id, "nobody accepted it in time")


def _roll(team: Team, profile: Profile, seat: Seat, with_tokens: Collection[str]) -> Roll:
    who = (seat.name, seat.incarnation, seat.bound)
    if seat.incarnation not in with_tokens:
        fix = f"it has no token: `actors team replace-seat {seat.name}`"
        return Roll(*who, "needs_correction", fix)
    if seat.bound not in profile.roles:
        fix = f"it is bound to no role of the team: `actors team bind-role {seat.name}`"
        return Roll(*who, "needs_correction", fix)
    for hold in team.holds_by_target.get(("role", seat.bound), {}).values():
        return Roll(*who, "blocked", f"its role is held ({hold.id}): {hold.reason}")
    return Roll(*who, "blocked", "it is draining") if seat.draining else Roll(*who, "ready", "")
