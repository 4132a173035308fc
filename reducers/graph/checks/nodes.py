"""The rules for one node, apart from its variant and how it is wired to the others."""

from collections.abc import Collection, Iterator
from math import isfinite
from operator import attrgetter

from actors.reducers.errors import Problem
from actors.reducers.evidence.contracts.destinations import rule_fault
from actors.reducers.graph.checks.findings import Findings, problem
from actors.reducers.graph.checks.keys import (
    FIELD,
    check_duration,
    check_env,
    check_template,
    check_text,
)
from actors.reducers.graph.checks.variants import check_impl, check_python
from actors.reducers.graph.format import (
    Agent,
    AnyNode,
    Approval,
    Builtin,
    Call,
    Contract,
    Document,
    End,
    Foreach,
    Fork,
    Gather,
    Graph,
    Manifest,
    Python,
    Retry,
    Role,
    Shell,
    Step,
    Verifier,
)
from actors.reducers.graph.outcomes import optional_outcomes
from actors.reducers.graph.plan import FAILED
from actors.reducers.graph.values import is_exclusive

_EFFECT_KEYS = (
    "effect", "target", "idempotent", "reconcile", "files", "expires", "prior", "executor",
)  # fmt: skip
_effect_of = attrgetter(*_EFFECT_KEYS)
_PLAIN = Step("")
_NO_EFFECT = _effect_of(_PLAIN)


def check_node(node: AnyNode, graph: Graph, document: Document, found: Findings) -> None:
    match node:
        case Step():
            _check_step(node, graph, found)
        case Call() | Foreach():
            if found.known("runs the graph", node.graph, document.graphs, "defined"):
                _check_call(node, graph, document.graphs[node.graph], found)
        case Fork():
            _check_outcomes("branch", node.branches, found)
            if len(node.branches) < 2:
                found.add("has fewer than two branches. Add one, or remove the fork.")
        case Gather():
            found.names("port", node.ports)
            if not node.ports:
                found.add("has no ports. List one for each branch that it waits for.")
        case End():
            found.name("outcome", node.outcome)


def idle_retries(document: Document) -> Iterator[Problem]:
    """Warnings. An effect is tried again only if that is known to be safe."""
    text = (
        "has 'retry', but a second attempt could repeat its effect, so a failure will wait for a "
        "person. Add a 'reconcile' command, or set idempotent = true if the provider acts once "
        "for each ACTORS_IDEMPOTENCY_KEY."
    )
    for name, graph in document.graphs.items():
        for step in graph.nodes:
            if isinstance(step, Step) and step.effect != "none" and step.retry:
                knows = isinstance(step.impl, Shell) and FAILED in step.impl.exit.values()
                if step.retry.attempts > 1 and not (knows or step.idempotent or step.reconcile):
                    yield problem("retry", name, step.id, text, warning=True)


def _check_outcomes(kind: str, outcomes: tuple[str, ...], found: Findings) -> None:
    found.names(kind, outcomes)
    if FAILED in outcomes:
        found.add(f"lists the {kind} 'failed', which is reserved for failures. Rename it.")


def _check_step(step: Step, graph: Graph, found: Findings) -> None:
    if step.outcomes != ("ok",):
        _check_outcomes("outcome", step.outcomes, found)
        for outcome in filter(step.outcomes.__contains__, optional_outcomes(step)):
            found.add(
                f"lists the outcome {outcome!r}, which it has anyway. Take it out of 'outcomes'; "
                "a flow can still route it."
            )
    if not step.outcomes:
        found.add("has no outcomes. List one, or leave 'outcomes' out.")
    for field in step.writes:
        found.known("writes", field, graph.state, FIELD)
    found.at_least_one("max_visits", step.max_visits)
    if step.timeout is not None and check_duration("timeout", step.timeout, found) == 0:
        found.add("has a timeout of zero. Make it longer, or leave it out for no limit.")
    if _effect_of(step) != _NO_EFFECT:
        _check_effect(step, graph.state, found)
    if (
        step.idle_timeout is not None
        and check_duration("idle_timeout", step.idle_timeout, found) == 0
    ):
        found.add("has an idle_timeout of zero. Make it longer, or leave it out for no limit.")
    if step.retry is not None:
        _check_retry(step.retry, found)
    if step.artifacts:
        _check_artifacts(step, found)
    if step.stage or step.undoes or step.release is not None or type(step.impl) is Manifest:
        from actors.reducers.graph.checks.releases import check_release

        check_release(step, graph.state, found)
    if step.contract:
        _check_contract(step.contract, step, graph.state, found)
    if step.junit or step.may_remove or step.if_changed or step.advisory:
        from actors.reducers.evidence.validation import mistakes_in

        for mistake in mistakes_in(step):
            found.add(mistake)
    check_impl(step, graph.state, found)


def _check_effect(step: Step, fields: Collection[str], found: Findings) -> None:
    given = [key for key in _EFFECT_KEYS if getattr(step, key) != getattr(_PLAIN, key)]
    usable: Collection[str] = _EFFECT_KEYS
    fix = ""
    if isinstance(step.impl, Approval):
        usable, fix = ("target", "files", "expires"), "Move it to the step that acts."
    elif isinstance(step.impl, Agent | Builtin | Manifest | Role):
        usable, fix = (), "Move it to a run, python, rpc or wasm step."
    elif step.effect == "none":
        usable, fix = (), 'Add effect = "reconcilable" or "human-gated", or remove it.'
    elif step.effect == "reconcilable":
        usable = ("effect", "target", "idempotent", "reconcile")
        fix = 'It is for an approval: set effect = "human-gated", or remove it.'
    if step.contract and step.contract.authorize is not None:
        usable = (*usable, "target")
    for key in given:
        if key not in usable:
            found.add(f"has {key!r}, which means nothing on such a step. {fix}")
    if step.target is not None:
        check_template("target", step.target, fields, found)
    if step.reconcile is not None:
        check_text("reconcile command", step.reconcile, found)
    if step.prior is not None:
        check_text("prior command", step.prior, found)
    if step.executor is not None:
        check_template("executor", step.executor, fields, found)
    if step.expires is not None and check_duration("expires", step.expires, found) == 0:
        found.add("expires at once. Give it longer.")
    for path in filter(_is_outside, step.files):
        found.add(f"binds {path!r}. Name a file below the step's folder, relative to it.")


def _check_contract(
    contract: Contract, step: Step, fields: Collection[str], found: Findings
) -> None:
    for field in contract.artifacts:
        found.known("requires an artifact in", field, fields, FIELD)
    for schema in (contract.input, contract.output):
        if isinstance(schema, str) and _is_outside(schema):
            found.add(f"names the schema {schema!r}. Give a path below the folder of actors.toml.")
    if contract.authorize is not None:
        if step.target is None:
            found.add("has 'authorize', but no 'target' for it to judge. Add one.")
        if not contract.authorize:
            found.add("authorizes no target, so it could never start. List one.")
        for rule in contract.authorize:
            if fault := rule_fault(rule):
                found.add(f"has the bad rule {rule!r} in 'authorize'. {fault}")
    if contract.verify:
        _check_verifier(contract.verify, fields, found)
    waits = isinstance(step.impl, Builtin) and step.impl.name in ("sleep", "signal")
    if (waits or isinstance(step.impl, Approval)) and (contract.input or contract.judges_output):
        found.add("only waits, so it can have no schema or verifier. Move that to the next step.")


def _check_verifier(verifier: Verifier, fields: Collection[str], found: Findings) -> None:
    if verifier.run is not None and verifier.python is None:
        check_text("verify command", verifier.run, found)
        check_env(verifier.env, fields, found)
    elif verifier.python is not None and verifier.run is None and not verifier.env:
        check_python(Python(verifier.python), found)
    else:
        found.add("has an unclear 'verify'. Give it 'run', perhaps with 'env', or else 'python'.")
    if check_duration("verify.timeout", verifier.timeout, found) == 0:
        found.add("gives its verifier no time. Make verify.timeout longer.")


def _is_outside(path: str) -> bool:
    parts = path.split("/")
    return parts[0] in ("", "~") or parts[-1] in ("", ".") or ".." in parts or "\0" in path


def _check_artifacts(step: Step, found: Findings) -> None:
    if isinstance(step.impl, Builtin) and step.impl.name != "noop":
        found.add(f"has artifacts, but the builtin {step.impl.name!r} makes none. Remove them.")
    for field, path in step.artifacts.items():
        found.known("stores an artifact in", field, step.writes, "among its 'writes'")
        if _is_outside(path):
            found.add(f"stores {path!r}. Name a file below the step's folder, relative to it.")
        if isinstance(step.impl, Shell) and field == step.impl.stdout:
            found.add(f"puts both stdout and an artifact in {field!r}. Give each its own field.")


def _check_retry(retry: Retry, found: Findings) -> None:
    found.at_least_one("retry.attempts", retry.attempts)
    check_duration("retry.backoff", retry.backoff, found)
    check_duration("retry.max_backoff", retry.max_backoff, found)
    if not (isfinite(retry.factor) and retry.factor >= 1):
        found.add(f"has retry.factor = {retry.factor}. Make it a finite number, 1 or more.")


def _check_call(node: Call | Foreach, graph: Graph, callee: Graph, found: Findings) -> None:
    theirs = f"a state field of {node.graph!r}"
    for inner, outer in node.input.items():
        found.known("passes an input to", inner, callee.state, theirs)
        found.known("takes an input from", outer, graph.state, FIELD)
    for outer, inner in node.output.items():
        found.known("writes an output to", outer, graph.state, FIELD)
        found.known("takes an output from", inner, callee.state, theirs)
    if isinstance(node, Call):
        return
    found.known("loops over", node.over, graph.state, FIELD)
    found.known("puts each item in", node.item, callee.state, theirs)
    found.at_least_one("parallel", node.parallel)
    found.at_least_one("max_items", node.max_items)
    if node.item in node.input:
        found.add(f"fills {node.item!r} from both 'as' and 'input'. Remove it from 'input'.")
    for outer in node.output:
        if outer in graph.state and is_exclusive(graph.state[outer]):
            found.add(
                f"would write {outer!r} once for each item, and those writes conflict. Give the "
                "field a reducer such as 'append', or set its 'conflicts' to 'order'."
            )
