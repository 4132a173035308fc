"""The command that checks a release."""

from collections.abc import Iterator

from actors.cli.printing import complain, one_line, print_json, say
from actors.reducers.errors import RefusedError
from actors.reducers.evidence.findings import counted
from actors.reducers.evidence.releases.statement import Predicate
from actors.reducers.evidence.releases.verdict import Verdict
from actors.root.releases import verify_release


def verify(
    manifest: str, artifacts: str | None, signers: str | None, unauthenticated: bool, as_json: bool
) -> int:
    verdict = verify_release(manifest, artifacts, signers, unauthenticated)
    code = 0 if verdict.ok else 1 if verdict.problems else RefusedError.exit_code
    if as_json:
        print_json(verdict)
    else:
        _report(verdict)
    if code == RefusedError.exit_code:
        complain(
            "Whoever can replace the files can also write a new manifest. Name the keys that you "
            "trust with --signers FILE, or give --unauthenticated to check only the files."
        )
    return code


def _report(verdict: Verdict) -> None:
    say(one_line(_headline(verdict)))
    sections = {
        "Problems": verdict.problems,
        "Established": verdict.established,
        "Not established": verdict.not_established,
        "The manifest states": list(_stated(verdict.stated)),
    }
    for title, lines in sections.items():
        if lines:
            say("\n".join([f"\n{title}", *(f"  {one_line(line)}" for line in lines)]))


def _headline(verdict: Verdict) -> str:
    if verdict.problems:
        return "FAILED. Do not use this release."
    who = f"{verdict.signer} signed it" if verdict.signer else "it is NOT AUTHENTICATED"
    count = len(verdict.stated.findings)
    doubts = [counted(count)] if count else []
    if any(receipt.fault for receipt in verdict.stated.tests.values()):
        doubts.append("tests that did not pass")
    qualified = f" It was released with {' and '.join(doubts)}." if doubts else ""
    return f"The files match the manifest, {'and' if verdict.signer else 'but'} {who}.{qualified}"


def _stated(stated: Predicate) -> Iterator[str]:
    yield f"Run {stated.run} of {stated.process} ({stated.definition[:8]})"
    if source := stated.source:
        yield f"Source: {source.commit}" + ", with uncommitted changes" * source.modified
    else:
        yield "Source: no repository"
    for step, versions in stated.validators.items():
        yield f"Validators of {step}: " + ", ".join(f"{k} {v[:16]}" for k, v in versions.items())
    for step, receipt in stated.tests.items():
        result = f"NOT A PASS. {receipt.fault}" if receipt.fault else str(receipt.counts)
        yield f"Tests of {step}: {result}"
    if not stated.tests:
        yield "Tests: no receipt"
    for finding in stated.findings:
        yield f"Open finding of {finding}"
