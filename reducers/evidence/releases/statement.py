"""A manifest's bytes: an in-toto statement, version 1, in the canonical JSON of RFC 8785."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import rfc8785
from msgspec import Meta, Struct, ValidationError, convert, field, to_builtins

from actors.reducers.errors import ActorsError
from actors.reducers.evidence.findings import OpenFinding, counted, listed
from actors.reducers.evidence.releases.release import MANIFEST, SIGNATURE, File
from actors.reducers.evidence.tests import TestReceipt
from actors.reducers.graph.format import Manifest

_EXACT = 2**53  # JSON numbers are doubles, which hold no larger integer exactly


class Digests(Struct, frozen=True):
    sha256: Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]


class Subject(Struct, frozen=True):
    name: str
    digest: Digests


class Revision(Struct, frozen=True, omit_defaults=True):
    commit: str
    modified: bool  # the folder held changes that the commit lacks
    base: str | None = None
    snapshot: str | None = None


class Predicate(Struct, frozen=True):
    run: str
    step: str
    order: str | None
    process: str
    definition: str
    source: Revision | None
    validators: dict[str, dict[str, str]]
    tests: dict[str, TestReceipt]
    findings: tuple[OpenFinding, ...]
    signed: bool


class Statement(Struct, frozen=True, kw_only=True, rename="camel"):
    type: Literal["https://in-toto.io/Statement/v1"] = field(name="_type")
    subject: Annotated[tuple[Subject, ...], Meta(min_length=1)]
    predicate_type: Literal["urn:actors:release:v1"]
    predicate: Predicate


def statement_bytes(subjects: Sequence[File], predicate: Predicate) -> bytes:
    statement = Statement(
        type="https://in-toto.io/Statement/v1",
        subject=tuple(Subject(it.name, Digests(it.digest)) for it in subjects),
        predicate_type="urn:actors:release:v1",
        predicate=predicate,
    )
    return canonical(to_builtins(statement))


def canonical(value: Any) -> bytes:
    """An integer that a double would round is written as a string of its digits."""
    return rfc8785.dumps(_exact(value))


def _exact(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _exact(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_exact, value))
    return str(value) if isinstance(value, int) and abs(value) >= _EXACT else value


def read_statement(data: bytes) -> tuple[Statement, bool]:
    """With whether its bytes are canonical, so that all readers agree. Raises ValueError."""
    try:
        statement = convert(json.loads(data), Statement)
        return statement, rfc8785.dumps(json.loads(data, parse_int=float)) == data
    except (ValidationError, RecursionError) as error:
        raise ValueError(str(error)) from None


def is_file_name(name: str) -> bool:
    return name not in ("", ".", "..") and "/" not in name and "\0" not in name


def subjects_of(manifest: Manifest, state: Mapping[str, Any]) -> list[File]:
    """A field holds one artifact, or a list of them as `foreach` collects."""
    subjects: list[File] = []
    for name in manifest.subjects:
        value = state.get(name)
        try:
            files = convert(value if isinstance(value, list) else [value], list[File])
            convert([{"sha256": it.digest} for it in files], list[Digests])
        except ValidationError:
            files = []
        if not files or not all(is_file_name(it.name) for it in files):
            raise ActorsError(f"the field {name!r} holds no artifact. Fill it with `artifacts`.")
        subjects += files
    names = Counter([MANIFEST, SIGNATURE, *(it.name.casefold() for it in subjects)])
    if twice := [name for name, count in names.items() if count > 1]:
        raise ActorsError(f"two files of the release are named {twice[0]!r}. Rename one.")
    return subjects


def require_allowed(manifest: Manifest, findings: Sequence[OpenFinding]) -> None:
    if barred := [it for it in findings if it.kind not in manifest.allow_findings]:
        kinds = json.dumps(sorted({it.kind for it in findings}))
        raise ActorsError(
            f"the run has {counted(len(barred))}: {'; '.join(listed(barred, 3)).rstrip('.')}. "
            f"Resolve what is open, or release it as it is with allow_findings = {kinds}."
        )
