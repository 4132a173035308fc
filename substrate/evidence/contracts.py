"""The layer that holds an attempt to its step's contract."""

import hashlib
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from anyio import to_thread
from msgspec import json
from msgspec.structs import replace

from actors.reducers.errors import ActorsError
from actors.reducers.evidence.contracts.contract import Checked, verdict_on
from actors.reducers.evidence.contracts.terms import refused
from actors.reducers.evidence.contracts.verifiers import IN_WORKTREE, code_paths, may_be_the_works
from actors.reducers.evidence.record import Evidence
from actors.reducers.graph.format import Agent, Contract, Python, Shell, Step, Verifier
from actors.reducers.masking import Masks
from actors.reducers.runs.effects.guarded import PRINTED, last_word
from actors.reducers.runs.effects.intent import digest_of
from actors.reducers.runs.job import Failed, Finished, Job, Result, Stopped
from actors.substrate.disk.artifacts import DIGEST
from actors.substrate.evidence.wrapping import Attempt, Place
from actors.substrate.steps.endings import brief
from actors.substrate.steps.outputs import FileOutputs, OutputWriter

_VERDICTS = ("accepted", "blocked", "rejected")
_REASONS = ("missing", "violations")
_NOT_RUN = 126  # from here up, a shell could not run the command, or a signal ended it
_MOST_REASONS = 50
_LONGEST_REASON = 400


async def enforce(job: Job, attempt: Attempt) -> Result:
    contract, place = job.node.contract, attempt.place
    assert contract
    store = place.artifacts.folder.parent
    checked = await attempt.in_thread(partial(_check_input, job, contract, place))
    if checked.verdict != "accepted":
        return _logged(job, store, place.masks, refused(_recorded(checked, job, place.masks())))
    result = await attempt.run(job)
    if not isinstance(result, Finished) or result.outcome == "failed":
        return result
    if result.evidence and result.evidence.not_run:
        return result  # `if_changed` left the step out, so there is no output
    writes = dict(result.writes)
    reconciles = isinstance(job.node.impl, Shell) and job.node.impl.stdout == PRINTED
    if reconciles and last_word(writes.pop(PRINTED)) != "done":
        return result  # a reconcile command found no effect, so there is no output
    checked = await attempt.in_thread(partial(_misfits, contract.output, writes, "output"))
    code = {}
    if contract.verify and checked.verdict == "accepted":
        code = await attempt.in_thread(partial(_code_version, contract.verify, place))
        said = await attempt.run_bare(_verifying(job, contract.verify, writes))
        if isinstance(said, Stopped) and job.node.effect == "none":
            return said  # whereas the news that an effect happened must not be lost
        checked = _verdict_of(said, contract.verify)
    checked = _recorded(replace(checked, versions=code), job, place.masks())
    evidence = result.evidence or Evidence()
    if checked.verdict == "accepted":
        return replace(result, evidence=replace(evidence, contract=checked))
    evidence = replace(evidence, contract=replace(checked, output=writes))
    whose = "Its output" if job.node.effect == "none" else "Its effect happened, but its output"
    failure = Failed("unaccepted", f"{whose} is {checked.words}", result.exit_code, evidence)
    return _logged(job, store, place.masks, failure)


async def unfit_input(job: Job, store: Path, masks: Callable[[], Masks]) -> Failed | None:
    """What can be known on any machine. The artifacts are checked where the step runs."""
    checked = await to_thread.run_sync(_check_state, job)
    if checked.verdict == "accepted":
        return None
    return _logged(job, store, masks, refused(_recorded(checked, job, masks())))


def _check_state(job: Job) -> Checked:
    contract = job.node.contract
    assert contract
    if job.in_worktree and contract.verify and may_be_the_works(contract.verify):
        return Checked("rejected", violations=(IN_WORKTREE,))
    state = {field: value for field, value in job.state.items() if value is not None}
    return _misfits(contract.input, state, "input")


def _check_input(job: Job, contract: Contract, place: Place) -> Checked:
    checked = _check_state(job)
    missing, violations = list(checked.missing), list(checked.violations)
    for field in contract.artifacts:
        digest = job.state[field]["digest"]
        if not (DIGEST.fullmatch(digest) and place.artifacts.has(digest)):
            missing.append(f"the artifact {field!r} is not in the store")
            continue
        try:
            place.artifacts.require_whole(digest)
        except (ActorsError, OSError):
            violations.append(f"the artifact {field!r} was changed after it was stored")
    return verdict_on(missing, violations)


def _misfits(schema: dict[str, Any] | str | None, value: dict[str, Any], name: str) -> Checked:
    if schema is None:
        return Checked("accepted")

    from actors.substrate.evidence.schemas import errors

    assert isinstance(schema, dict)  # a file's was put in when the process was pinned
    try:
        found = list(errors(schema, value, name))
    except Exception as error:  # as for a `$ref` that leads in a circle
        return Checked("blocked", (f"the {name} schema could not be applied: {error!r}",))
    return verdict_on(
        [text for absent, text in found if absent], [text for absent, text in found if not absent]
    )


def _verifying(job: Job, verifier: Verifier, writes: dict[str, Any]) -> Job:
    """The verifier as a step, with none of this one's secrets, and no key to send anything."""
    impl: Shell | Python = Shell(verifier.run or "", {"0": "accepted"}, verifier.env)
    if verifier.python:
        impl = Python(verifier.python)
        job = replace(job, in_worktree=False)  # so it is imported from the user's checkout
    node = Step(
        job.node.id, impl=impl, outcomes=_VERDICTS, writes=_REASONS, timeout=verifier.timeout
    )
    return replace(job, node=node, state=job.state | writes, key="", talk=None, failure=None)


def _code_version(verifier: Verifier, place: Place) -> dict[str, str]:
    for path in code_paths(verifier):
        with suppress(OSError), (place.root / path).open("rb") as file:
            return {"verify_code": hashlib.file_digest(file, "sha256").hexdigest()}
    return {}


def _verdict_of(said: Result, verifier: Verifier) -> Checked:
    if isinstance(said, Failed):
        if verifier.run and said.cause == "exit" and (said.exit_code or 0) < _NOT_RUN:
            return Checked("rejected", violations=(said.message,))
        return _no_verdict(said.message)
    if not isinstance(said, Finished):
        return _no_verdict("it was stopped")
    if said.outcome not in _VERDICTS or said.writes.keys() - _REASONS:
        return _no_verdict(f"give one of {', '.join(_VERDICTS)}, with {' or '.join(_REASONS)}")
    missing, violations = (_texts(said.writes.get(key)) for key in _REASONS)
    if said.outcome == "rejected":
        violations = violations or ["the verifier gave no reason"]
    elif said.outcome == "blocked":
        missing = missing or ["the verifier gave no reason"]
    return verdict_on(missing, violations)


def _no_verdict(why: str) -> Checked:
    return Checked("blocked", (f"the verifier gave no verdict: {why}",))


def _texts(given: object) -> list[str]:
    items = given if isinstance(given, list) else [] if given is None else [given]
    return [it if isinstance(it, str) else json.encode(it).decode() for it in items]


def _recorded(checked: Checked, job: Job, masks: Masks) -> Checked:
    def kept(reasons: Iterable[str]) -> tuple[str, ...]:
        return tuple(masks.message(brief(it, _LONGEST_REASON)) for it in reasons)

    missing, violations = checked.missing[:_MOST_REASONS], checked.violations[:_MOST_REASONS]
    versions = _versions(job.node) | checked.versions
    return Checked(checked.verdict, kept(missing), kept(violations), versions)


def _versions(node: Step) -> dict[str, str]:
    contract = node.contract
    assert contract
    parts = {
        "prompt": node.impl.prompt if isinstance(node.impl, Agent) else None,
        "input": contract.input,
        "output": contract.output,
        "verify": contract.verify,
    }
    versions = {name: digest_of(part) for name, part in parts.items() if part is not None}
    if versions.keys() & {"input", "output"}:
        from actors.substrate.evidence.schemas import library_version

        versions["jsonschema"] = library_version()
    return versions | ({"contract": contract.version} if contract.version else {})


def _logged(job: Job, store: Path, masks: Callable[[], Masks], failure: Failed) -> Failed:
    """All the reasons end the step's log, where a step that mends the output looks for them."""
    checked = failure.evidence and failure.evidence.contract
    assert checked
    outputs = FileOutputs(store, masks)
    log = OutputWriter(outputs, (job.run, job.step, job.attempt), sys.maxsize)
    for reason in (*checked.violations, *checked.missing):
        log.write(f"[actors: {checked.verdict}: {reason}]\n".encode())
    log.close()
    return failure
