"""The evidence that travels with a step's result."""

from msgspec import Struct

from actors.reducers.evidence.contracts.contract import Checked
from actors.reducers.evidence.findings import Finding
from actors.reducers.evidence.provenance import Claim, Derived, Seen, Source, require_distinct
from actors.reducers.evidence.releases.release import Release
from actors.reducers.evidence.tests import TestReceipt
from actors.reducers.graph.format import Strict


class Reported(Strict, frozen=True):
    """What a step may say for itself."""

    findings: tuple[Finding, ...] = ()
    sources: tuple[Source, ...] = ()
    claims: tuple[Claim, ...] = ()
    derived: tuple[Derived, ...] = ()

    def __post_init__(self) -> None:
        require_distinct("source", (source.id for source in self.sources))
        require_distinct("claim", (claim.id for claim in self.claims))
        require_distinct("derived value", (value.field for value in self.derived))


class Evidence(Struct, frozen=True, omit_defaults=True):
    """What the step said, and what the engine saw for itself."""

    reported: Reported = Reported()
    findings: tuple[Finding, ...] = ()  # the engine's own
    seen: tuple[Seen, ...] = ()  # one for each reported source
    contract: Checked | None = None
    tests: TestReceipt | None = None
    release: Release | None = None
    not_run: str = ""  # why `if_changed` left the step out


def as_evidence(reported: Reported | None) -> Evidence | None:
    return Evidence(reported) if reported and reported != Reported() else None
