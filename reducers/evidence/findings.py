"""What qualifies a result. A run with an open finding is finished, but not releasable."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from actors.reducers.errors import abridged
from actors.reducers.graph.format import Strict

Kind = Literal["unresolved", "unavailable", "claim", "advisory"]


class Finding(Strict, frozen=True):
    message: str
    kind: Kind = "unresolved"


class OpenFinding(Struct, frozen=True):
    step: str  # the occurrence that left it
    kind: Kind
    message: str

    def __str__(self) -> str:
        return f"{self.step} ({self.kind}): {' '.join(self.message.split())}"


def counted(findings: int) -> str:
    return f"{findings} open finding{'s' * (findings != 1)}"


def listed(findings: Sequence[OpenFinding], most: int) -> list[str]:
    return abridged([*map(str, findings)], most)
