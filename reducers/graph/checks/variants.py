"""The rules for each variant of a step: its `impl`, and the keys that it has no use for."""

from collections.abc import Collection
from math import isfinite

from actors.reducers.graph.checks.findings import Findings
from actors.reducers.graph.checks.keys import check_duration, check_env, check_template, check_text
from actors.reducers.graph.format import (
    Agent,
    Approval,
    Builtin,
    Python,
    Retry,
    Role,
    Rpc,
    Shell,
    Step,
    Wasm,
)
from actors.reducers.graph.outcomes import NO_CHANGE, VERDICTS, optional_outcomes
from actors.reducers.graph.plan import FAILED

_EXIT_CODES = frozenset(map(str, range(256)))
_MOST_WASM_MB = 4096  # all that a 32-bit module can address


def check_impl(step: Step, fields: Collection[str], found: Findings) -> None:
    match impl := step.impl:
        case Builtin():
            _check_builtin(impl, step, found)
        case Shell():
            _check_shell(impl, step, fields, found)
        case Python():
            check_python(impl, found)
        case Rpc():
            check_text("command", impl.command, found)
            check_env(impl.env, fields, found)
        case Wasm():
            _check_wasm(impl, fields, found)
        case Agent():
            _check_agent(impl, step, fields, found)
        case Approval():
            _check_approval(impl, step, fields, found)
        case Role():
            _check_role(impl, step, fields, found)


def _check_builtin(builtin: Builtin, step: Step, found: Findings) -> None:
    if builtin.duration is not None:
        check_duration("duration", builtin.duration, found)
    elif builtin.name == "sleep":
        found.add('sleeps, but has no duration. Add one, such as duration = "10m".')
    if builtin.signal is not None:
        found.name("signal", builtin.signal)
    waits = builtin.name in ("sleep", "signal")
    idle = {
        "duration": builtin.duration is not None and builtin.name != "sleep",
        "signal": builtin.signal and builtin.name != "signal",
        "timeout": step.timeout and builtin.name == "sleep",
        "idle_timeout": step.idle_timeout and waits,
        "retry": step.retry and waits,
        "pool": step.pool and waits,
        "requires": step.requires,
    }
    for key in filter(idle.get, idle):
        found.add(f"has {key!r}, which the builtin {builtin.name!r} does not use. Remove it.")


def _check_shell(shell: Shell, step: Step, fields: Collection[str], found: Findings) -> None:
    check_text("command", shell.run, found)
    for code, outcome in shell.exit.items():
        if code not in _EXIT_CODES:
            found.add(f"maps the exit code {code!r}. Use a plain number from 0 to 255.")
        outcomes = (*step.outcomes, FAILED)
        found.known(f"maps the exit code {code!r} to", outcome, outcomes, "one of its outcomes")
    if shell.stdout is not None:
        found.known("captures stdout in", shell.stdout, step.writes, "among its 'writes'")
    check_env(shell.env, fields, found)


def check_python(python: Python, found: Findings) -> None:
    module, _, function = python.call.partition(":")
    if not all(map(str.isidentifier, f"{module}.{function}".split("."))):
        found.add(
            f"calls {python.call!r}. Name a module and its function, such as 'tools.checks:lint' "
            "for `lint` in tools/checks.py."
        )
    if python.interpreter is not None:
        check_text("interpreter", python.interpreter, found)


def _check_wasm(wasm: Wasm, fields: Collection[str], found: Findings) -> None:
    check_text("module", wasm.module, found)
    check_env(wasm.env, fields, found)
    if not 1 <= wasm.memory_mb <= _MOST_WASM_MB:
        found.add(f"has memory_mb = {wasm.memory_mb}. Use a number from 1 to {_MOST_WASM_MB}.")
    for folder in wasm.folders:
        check_text("folder", folder, found)
        if folder.startswith("/") or ".." in folder.split("/"):
            found.add(f"grants the folder {folder!r}. Name one in the workspace, or '.' for all.")


def _check_agent(agent: Agent, step: Step, fields: Collection[str], found: Findings) -> None:
    for route in (agent.agent, *agent.fallback, *agent.escalate):
        found.name("agent", route)
    check_template("prompt", agent.prompt, fields, found)
    check_env(agent.env, fields, found)
    if agent.model is not None:
        check_text("model", agent.model, found)
    for command in agent.allow:
        check_text("command in 'allow'", command, found)
    if agent.reply is not None:
        found.known("captures its reply in", agent.reply, step.writes, "among its 'writes'")
        if agent.reply in step.artifacts:
            found.add(f"puts its reply and an artifact in {agent.reply!r}. Give each a field.")
    if not agent.structured:
        fix = "which only a structured agent can give. Set structured = true."
        if {*step.outcomes} - {"ok", NO_CHANGE, *optional_outcomes(step)}:
            found.add(f"has outcomes of its own, {fix}")
        elif "ok" not in step.outcomes:
            found.add("lacks the outcome 'ok', which it gives when it has done its work. List it.")
        if {*step.writes} - {agent.reply, *step.artifacts}:
            found.add(f"has writes other than its 'reply', {fix}")
        if agent.cites:
            found.add(f"cites sources, {fix}")
    if agent.escalate and (step.max_visits or 2) < 2 and (step.retry or Retry()).attempts < 2:
        found.add("can never escalate, as it runs only once. Raise 'max_visits', or add 'retry'.")
    found.at_least_one("context_tokens", agent.context_tokens)
    found.at_least_one("budget_tokens", agent.budget_tokens)
    if agent.budget_usd is not None and not (isfinite(agent.budget_usd) and agent.budget_usd > 0):
        found.add(f"has budget_usd = {agent.budget_usd:g}. Make it a finite number above 0.")
    check_duration("quota_wait", agent.quota_wait, found)


def _check_approval(
    approval: Approval, step: Step, fields: Collection[str], found: Findings
) -> None:
    check_template("question", approval.question, fields, found)
    if step.timeout is not None:
        found.add("has a timeout, but an approval ends when it 'expires'. Use that key.")
    for key in ("idle_timeout", "retry", "pool", "requires", "secrets", "artifacts", "writes"):
        if getattr(step, key):
            found.add(f"has {key!r}, which an approval does not use. Remove it.")
    if {*step.outcomes} - {"ok", *optional_outcomes(step)}:
        found.add("has outcomes of its own, which no approval can give. Remove them.")


def _check_role(role: Role, step: Step, fields: Collection[str], found: Findings) -> None:
    found.name("role", role.role)
    if role.task:
        check_template("task", role.task, fields, found)
    for outcome in step.outcomes if role.duty in VERDICTS else ():
        found.known("lists", outcome, VERDICTS[role.duty], f"an outcome of the duty {role.duty!r}")
    for field in role.captures:
        found.known("captures its receipt in", field, step.writes, "among its 'writes'")
    if len({*role.captures}) < len(role.captures):
        found.add("has one field for two of 'reply', 'verdict' and 'by'. Give each its own.")
    for key in ("idle_timeout", "retry", "pool", "requires", "secrets", "artifacts", "contract"):
        if getattr(step, key):
            found.add(f"has {key!r}, which a role step does not use. Remove it.")
