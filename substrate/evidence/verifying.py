"""Checks a manifest against the files beside it. It needs no project and no store."""

import hashlib
import os
import stat
from pathlib import Path

from actors.reducers.errors import UsageError
from actors.reducers.evidence.releases.release import MANIFEST
from actors.reducers.evidence.releases.statement import Subject, is_file_name, read_statement
from actors.reducers.evidence.releases.verdict import Signature, Verdict, judge
from actors.substrate.evidence.signing import allowed_signer, signing_key

MOST_BYTES = 2**26


def verify_release(
    manifest: str, artifacts: str | None, signers: str | None, unauthenticated: bool = False
) -> Verdict:
    if unauthenticated and signers is not None:
        raise UsageError("Give --signers or --unauthenticated, not both.")
    path = Path(manifest, MANIFEST) if os.path.isdir(manifest) else Path(manifest)
    if not path.is_file():
        raise UsageError(f"{path} is not a file. Name a manifest, or the folder that holds one.")
    if signers is not None and not (os.path.isfile(signers) and os.access(signers, os.R_OK)):
        raise UsageError(f"{signers!r} can't be read. Give --signers a file of allowed signers.")
    if artifacts is not None and not os.path.isdir(artifacts):
        raise UsageError(f"{artifacts!r} is not a folder. Give --artifacts the one with the files.")
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise ValueError(f"it is over {MOST_BYTES // 2**20} MiB")
        statement, is_canonical = read_statement(data)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"{path} is not a release manifest: {error}. Name the {MANIFEST} of a release."
        ) from None
    folder = Path(artifacts) if artifacts else path.parent
    faults = [_fault(it, folder) for it in statement.subject]
    signature = _signature(data, Path(f"{path}.sig"), signers)
    digest = hashlib.sha256(data).hexdigest()
    return judge(digest, statement, is_canonical, faults, signature, signers, unauthenticated)


def _fault(subject: Subject, folder: Path) -> str:
    if not is_file_name(subject.name):
        return "is not the name of a file in the release's folder"
    try:
        if not stat.S_ISREG(os.stat(folder / subject.name).st_mode):  # a pipe would hang
            return "is not a plain file"
        with open(folder / subject.name, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        return f"is missing from {folder}"
    except OSError as error:
        return f"can't be read ({error.strerror})"
    return "" if digest == subject.digest.sha256 else f"has other bytes, with the SHA-256 {digest}"


def _signature(data: bytes, path: Path, signers: str | None) -> Signature | None:
    if not os.path.lexists(path):
        return None
    key = signing_key(data, path) if path.is_file() else None
    return Signature(key, allowed_signer(data, path, Path(signers)) if key and signers else None)
