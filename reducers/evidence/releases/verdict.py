"""What checking a manifest did and did not establish."""

from collections.abc import Sequence

from msgspec import Struct

from actors.reducers.evidence.releases.statement import Predicate, Statement


class Signature(Struct, frozen=True):
    key: str | None  # its fingerprint, if the signature is of the manifest's bytes
    signer: str | None  # if that key is allowed


class Verdict(Struct, frozen=True):
    """Field names are public. `signer` is set only if all is `ok`.

    With no `problems`, it is still not `ok` unless it is authenticated, or that was waived.
    """

    ok: bool
    manifest: str  # its digest
    signer: str | None
    problems: list[str]
    established: list[str]
    not_established: list[str]
    stated: Predicate


def judge(
    digest: str,
    statement: Statement,
    is_canonical: bool,
    faults: Sequence[str],
    signature: Signature | None,
    signers: str | None,
    unauthenticated: bool,
) -> Verdict:
    """`faults` has one for each subject, which is empty if its bytes match."""
    problems, established, unknown = [], [], []
    if not is_canonical:
        problems.append("The manifest is not in canonical form, so it was edited or reformatted.")
    for subject, fault in zip(statement.subject, faults, strict=True):
        if fault:
            problems.append(f"{subject.name} {fault}.")
        else:
            established.append(f"{subject.name} has the listed SHA-256, {subject.digest.sha256}.")
    if not signature:
        if statement.predicate.signed:
            problems.append("The manifest says that it is signed, but its signature is missing.")
        elif signers:
            problems.append(f"The manifest has no signature, so no key in {signers} signed it.")
        unknown.append("Who made the manifest. Without a signature, anyone could have.")
    elif not signature.key:
        problems.append("The signature is not one of this manifest. One of the two was changed.")
        unknown.append("Who made the manifest.")
    elif signature.signer:
        established.append(
            f"{signature.signer} signed the manifest, with the key {signature.key} in {signers}."
        )
    elif signers:
        problems.append(f"It is signed by the key {signature.key}, which {signers} does not allow.")
        unknown.append("Who made the manifest.")
    else:
        unknown.append(
            f"Who made the manifest. The key {signature.key} signed it, but anyone can make a "
            "key. Name those that you trust with --signers."
        )
    unknown += [
        "That what it states of its source, validators, tests and findings is true or complete.",
        "That the files are correct, or were published, deployed or effective.",
    ]
    signer = signature.signer if signature and not problems else None
    ok = not problems and (signer is not None or unauthenticated)
    return Verdict(ok, digest, signer, problems, established, unknown, statement.predicate)
