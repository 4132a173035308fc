"""`replay` and `export`."""

import gc
import os
import sys
from contextlib import nullcontext

from actors.cli.printing import complain, print_json, say
from actors.cli.replaying import showing
from actors.cli.running import ask
from actors.reducers.errors import UsageError
from actors.reducers.replay.faults import Fault
from actors.reducers.replay.journal import Journal, lines, parse
from actors.reducers.replay.recording import Recording
from actors.reducers.runs.replay import DivergenceError, verdict

LARGEST_JOURNAL_BYTES = 1 << 30
# What the last replay made. Freeing that would take a twentieth of its time, just before the exit.
_remains: list[object] = []


async def export(target: str, as_json: bool) -> int:
    journal: Journal = await ask("export", target=target)
    sys.stdout.buffer.writelines(lines(journal.run, journal.records))
    return _report(journal.run, journal.fault)


async def replay(
    target: str, to: int | None, verify: bool, interactive: bool, as_json: bool
) -> int:
    gc.disable()  # a walk keeps nearly all that it makes
    if interactive and target == "-":
        raise UsageError("-i reads its commands from stdin. Save the journal, and name that file.")
    is_file = is_journal_file(target)
    journal: Journal = read_journal(target) if is_file else await ask("journal", target=target)
    _remains[:] = [journal]
    name = ("stdin" if target == "-" else target) if is_file else journal.run
    if not journal.records and journal.fault:
        raise DivergenceError(name, journal.fault)
    if interactive:
        from actors.cli.replaying.session import debug

        recording = Recording(journal)
        recording.walk_to_end()
        gc.freeze()
        gc.enable()
        reported = _report(name, recording.fault)
        await debug(recording, to, as_json)
        return reported
    if to is not None:
        _remains.append(recording := Recording(journal, first=to))
        if verify:
            recording.walk_to_end()
        (print_json if as_json else showing.moment)(recording.moment(to))
        fault = recording.fault
    else:
        fault = verdict(journal.records, journal.fault) if verify else journal.fault
        if as_json:
            print_json(_as_json(journal, fault, verify))
        elif not verify:
            showing.timeline(journal.records)
        elif fault:
            showing.timeline(journal.records, *showing.around(fault.version), here=fault.version)
    if verify and not (fault or as_json):
        count = len(journal.records)
        say(f"Verified: all {count} events of {journal.run} are whole, and each decision follows.")
    return _report(name, fault)


def is_journal_file(target: str) -> bool:
    """A pipe counts, as `<(ssh host actors export RUN)` gives one."""
    if os.path.exists(target):
        return "/" in target or not os.path.isdir(target)
    return target == "-" or target.endswith(".jsonl") or target.startswith(("/", "./", "../"))


def read_journal(target: str) -> Journal:
    try:
        with nullcontext(sys.stdin.buffer) if target == "-" else open(target, "rb") as file:
            too_large = os.fstat(file.fileno()).st_size > LARGEST_JOURNAL_BYTES
            content = b"" if too_large else file.read(LARGEST_JOURNAL_BYTES + 1)
    except OSError as error:
        raise UsageError(
            f"{target}: {error.strerror}. Name a run, an order, or a file from `actors export`."
        ) from None
    name = "stdin" if target == "-" else target
    if too_large or len(content) > LARGEST_JOURNAL_BYTES:
        raise UsageError(
            f"{name} is over {LARGEST_JOURNAL_BYTES >> 20:,} MiB, the limit for a journal. "
            "Replay the run by its id, in the project where it ran."
        )
    return parse(content, name)


def _as_json(journal: Journal, fault: Fault | None, verify: bool) -> dict[str, object]:
    if verify:
        return {"run": journal.run, "verified": not fault, "divergence": fault and str(fault),
                "fault": fault}  # fmt: skip
    events = list(map(showing.event_json, journal.records))
    return {"run": journal.run, "events": events, "fault": fault}


def _report(name: str, fault: Fault | None) -> int:
    if fault:
        sys.stdout.flush()
        complain(f"{name}: {fault}")
    return 1 if fault else 0
