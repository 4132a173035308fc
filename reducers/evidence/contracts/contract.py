"""What the engine found when it held an attempt to its step's contract."""

from typing import Any, Literal

from msgspec import Struct, field

from actors.reducers.errors import abridged

_MOST_TOLD = 3


class Checked(Struct, frozen=True, omit_defaults=True):
    verdict: Literal["accepted", "blocked", "rejected"]
    missing: tuple[str, ...] = ()
    violations: tuple[str, ...] = ()
    versions: dict[str, str] = field(default_factory=dict)  # of what it was checked with
    output: dict[str, Any] = field(default_factory=dict)  # the writes, if state did not get them

    @property
    def words(self) -> str:
        """The verdict and its first reasons, on one line."""
        reasons = (*self.violations, *self.missing)
        told = " ".join("; ".join(abridged(reasons, _MOST_TOLD)).split())
        return f"{self.verdict}: {told}" if reasons else self.verdict


def verdict_on(missing: list[str], violations: list[str]) -> Checked:
    """What is wrong outweighs what is lacking, since more input would not mend it."""
    if violations:
        return Checked("rejected", tuple(missing), tuple(violations))
    return Checked("blocked" if missing else "accepted", tuple(missing))
