"""`why` and `provenance`."""

from collections.abc import Iterator
from json import dumps
from typing import Any

from msgspec import json

from actors.cli.printing import one_line, print_json, say
from actors.cli.replaying import is_journal_file, read_journal
from actors.cli.running import ask
from actors.reducers.evidence.ledger import ClaimEntry, SourceEntry
from actors.reducers.provenance.lineage import Lineage, Value, Why, is_unaccounted, references
from actors.reducers.provenance.prov import prov_document

_MOST_CHARACTERS = 200
_DEEPEST = 20  # indents; a loop can make a chain of thousands
Entry = Value | ClaimEntry | SourceEntry


async def why(target: str, field: str, as_json: bool) -> None:
    if is_journal_file(target):
        answer = Lineage(read_journal(target)).why(field)
    else:
        answer = await ask("why", target=target, field=field)
    if as_json:
        return print_json(answer)
    say(one_line(f"{answer.field} = {_shown(answer.value)} is {answer.status}."))
    for depth, line in _tree(answer):
        say("  " * min(depth, _DEEPEST) + one_line(line))


async def provenance(target: str, as_json: bool) -> None:
    if is_journal_file(target):
        document = prov_document(Lineage(read_journal(target)))
    else:
        document = await ask("provenance", target=target)
    if as_json:
        return print_json(document)
    say(dumps(document, indent=2))  # all in ASCII, so a terminal's guard changes nothing


def _tree(answer: Why) -> Iterator[tuple[int, str]]:
    entries: dict[str, Entry] = {**answer.values, **answer.claims, **answer.sources}
    pending, told = [(1, key) for key in reversed(answer.parts)], set()
    while pending:
        depth, key = pending.pop()
        heading, *notes = _lines(entry := entries[key])
        if key in told:
            yield depth, f"{heading} (see above)"
            continue
        told.add(key)
        yield depth, heading
        yield from ((depth + 1, note) for note in notes)
        pending += [(depth + 1, other) for other in reversed([*references(entry)])]


def _lines(it: Entry) -> Iterator[str]:
    if isinstance(it, Value):
        rule = f", by the rule {it.rule!r} version {it.version}" if it.rule else ""
        whence = {"write": f"from {it.step}{rule}", "input": "the run's input"}
        yield f"{it.field} = {_shown(it.value)}, {whence.get(it.kind, 'a default')}"
        yield from (f"! {fault}" for fault in it.faults)
        if is_unaccounted(it):
            yield "! nothing says where it came from"
    elif isinstance(it, ClaimEntry):
        said = "" if it.status == it.reported else f", reported as {it.reported}"
        yield f"claim {it.id} from {it.step} is {it.status}{said}: {_cut(it.text)}"
        if it.scope:
            yield f"searched: {it.scope}"
        yield from (f"! {fault}" for fault in it.faults)
    else:
        yield f"source {it.id}: {it.path or 'an artifact'} {it.locator}"
        for label, text in (("quote", it.quote), ("origin", it.origin), ("sha256", it.digest)):
            if text:
                yield f"{label}: {_cut(text)}"
        if it.fault:
            yield f"! it {it.fault}"


def _shown(value: Any) -> str:
    return _cut(json.encode(value).decode())


def _cut(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else f"{text[: _MOST_CHARACTERS - 3]}..."
