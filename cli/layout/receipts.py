"""Test receipts, laid out for people."""

from collections.abc import Mapping

from actors.cli.printing import say, table
from actors.reducers.evidence.tests import TestReceipt

_MOST = 10


def receipts(by_step: Mapping[str, TestReceipt]) -> None:
    """The last visit of each step. `--json` has them all."""
    latest = {step.rpartition("#")[0]: step for step in by_step}
    for step in list(latest.values())[-_MOST:]:
        receipt = by_step[step]
        say(f"\nThe tests of {step}: {'not a pass' if receipt.fault else 'a pass'}")
        table((row for row in _rows(receipt) if row[1]), "  ")


def _rows(receipt: TestReceipt) -> list[tuple[str, str]]:
    base = receipt.base
    return [
        ("why", receipt.fault),
        ("command", receipt.command),
        ("commit", receipt.commit[:12]),
        ("tree", receipt.tree[:12]),
        ("toolchain", ", ".join(_abridged(*part) for part in receipt.toolchain.items())),
        ("tests", str(receipt.counts)),
        ("ids", _abridged("sha256", receipt.ids_digest)),
        ("base", f"{base.commit[:12]}: {base.counts or 'no report'}" if base else ""),
        ("removed", str(base.removed or "") if base else ""),
        *(("shows", f"that {claim}") for claim in receipt.establishes),
        *(("does not show", f"that {claim}") for claim in receipt.does_not_establish),
    ]


def _abridged(name: str, value: str) -> str:
    return f"sha256:{value[:12]}" if name == "sha256" else value
