"""What a manifest is made from, what it came to, and what was done with it."""

from typing import Any

from msgspec import Struct, to_builtins

from actors.reducers.evidence.findings import OpenFinding
from actors.reducers.evidence.tests import TestReceipt
from actors.reducers.graph.format import Stage

MANIFEST = "release.intoto.json"
SIGNATURE = f"{MANIFEST}.sig"


class File(Struct, frozen=True):
    """A reference to an artifact, as it stands in a run's state."""

    digest: str
    size: int
    name: str


class Release(Struct, frozen=True, omit_defaults=True):
    """A manifest that the engine made, with all that it names."""

    manifest: File
    subjects: tuple[File, ...]
    signature: File | None = None
    findings: tuple[OpenFinding, ...] = ()

    @property
    def files(self) -> tuple[File, ...]:
        return self.manifest, *self.subjects, *filter(None, [self.signature])

    @property
    def reference(self) -> dict[str, Any]:
        """Its value in the state. It names every file, so each follows the run to another host."""
        own, *others = map(to_builtins, self.files)
        return {**own, "files": others}


class Dossier(Struct, frozen=True):
    """What the log of a run holds for a manifest. Keys are occurrences of steps."""

    process: str
    definition: str
    base: str | None
    snapshot: str | None
    validators: dict[str, dict[str, str]]
    tests: dict[str, TestReceipt]
    findings: tuple[OpenFinding, ...]


class Handover(Struct, frozen=True, omit_defaults=True):
    """The release that a step consumes, or why it may not."""

    release: Release | None = None
    refusal: str = ""
    folder: str = ""  # of its checked copies, once they are made


class StageReceipt(Struct, frozen=True):
    """A step succeeded at this stage for these bytes. It says nothing of any other stage."""

    stage: Stage
    step: str
    subjects: tuple[File, ...]
    manifest: str | None  # a digest
    target: str
