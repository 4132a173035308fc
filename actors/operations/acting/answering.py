"""A person's answers to a run: approve, reject and resolve."""

import shlex
from collections.abc import Collection
from typing import Literal

from actors.operations.acting.steering import Steered, catch_up, obeyed, steer_order, what_follows
from actors.operations.looking.history import dispatchers, find_run, run_row
from actors.ports.log import ConflictError
from actors.project import Project
from actors.reducers.commands import AnswerRun, RejectOrder
from actors.reducers.errors import RefusedError, UsageError
from actors.reducers.names import is_operation
from actors.reducers.runs import asking
from actors.reducers.runs.effects.ledger import resolved
from actors.reducers.runs.events import Answered, EffectRecorded, RunAdopted, Verdict
from actors.reducers.runs.job import Brief
from actors.reducers.runs.machine import RunMachine
from actors.reducers.runs.replay import rebuild
from actors.reducers.runs.timeline import node_id
from actors.runs.effects import effects_of, keeper_of_effects
from actors.runtime.journal import Journal

_MOST_CHARACTERS = 100_000
_DONE = {
    "approve": "Approved {}.",
    "reject": "Rejected {}.",
    "done": "Took {} as done.",
    "not-done": "Took {} as not done.",
}


async def approve(
    project: Project,
    target: str,
    step: str | None = None,
    message: str = "",
    key: str | None = None,
) -> Steered:
    await catch_up(project, target)
    return await _answer(project, await _machine(project, target), step, "approve", message, key)


async def reject(
    project: Project,
    target: str,
    step: str | None = None,
    message: str = "",
    key: str | None = None,
) -> Steered:
    """A step that waits for a person; or else, the work that an order has in review."""
    await catch_up(project, target)
    row = await run_row(project, await find_run(project, target))
    is_over = row and row.order and row.ended_ms
    if step or not is_over or (key and key in (await _machine(project, target)).signalled):
        return await _answer(project, await _machine(project, target), step, "reject", message, key)
    if not (text := _plain(project, message)):
        raise UsageError('Say what is to change, with -m "...". `actors cancel` only parks it.')
    return await steer_order(project, target, lambda order: RejectOrder(order, text), key)


async def resolve(
    project: Project,
    target: str,
    step: str,
    verdict: Literal["done", "not-done"],
    message: str = "",
    key: str | None = None,
) -> Steered:
    if verdict not in ("done", "not-done"):
        raise UsageError(f'An effect is resolved as "done" or "not-done", not as {verdict!r}.')
    await catch_up(project, target)
    machine = await _machine(project, target)
    if not machine.ended or key in machine.signalled:
        return await _answer(project, machine, step, verdict, message, key)
    run = machine.started.run
    if (keeper := await keeper_of_effects(project, run)) != run:
        raise RefusedError(f"{keeper} has taken over the effects of {run}. Resolve them there.")
    journal = Journal(project.log, f"resolved/{run}", await project.log.last(f"resolved/{run}"))
    effects = await effects_of(project, run)
    doubted = [name for name, effect in effects.items() if effect.state == "uncertain"]
    step = _one_of(doubted, step, run, "has no uncertain effect")
    answer = Answered(step, "uncertain", verdict, project.principal, "", _plain(project, message))
    event = EffectRecorded(step, resolved(effects[step], answer))
    try:
        if not await _resolved_for_peers(project, machine, event):
            await journal.append([event], project.clock.now_ms(), patient=False)
    except ConflictError:
        raise RefusedError(f"Someone else is resolving {run}. Look, then ask again.") from None
    return Steered(run, _DONE[verdict].format(f"{step} of {run}"))


async def _resolved_for_peers(project: Project, machine: RunMachine, event: EffectRecorded) -> bool:
    if not (project.shared and (order := machine.started.order)):
        return False
    from actors.operations.acting import remote

    return await remote.resolve(project, order.id, machine.started.run, event)


async def _machine(project: Project, target: str) -> RunMachine:
    machine = rebuild(await project.log.read(f"run/{await find_run(project, target)}"))
    hosted = machine.owner in project.live_engines() or project.elsewhere(machine.owner)
    if machine.out and not hosted:
        machine.apply(RunAdopted(machine.owner, machine.fence), project.clock.now_ms())
    return machine


async def _answer(
    project: Project,
    machine: RunMachine,
    step: str | None,
    verdict: Verdict,
    message: str,
    key: str | None,
) -> Steered:
    run, waits = machine.started.run, machine.waits
    if key in machine.signalled:  # a repeat must not answer the next question
        return Steered(run, _DONE[verdict].format(f"{step or 'a step'} of {run}"))
    if machine.ended:
        raise RefusedError(f"{run} has already ended, as {machine.ended.status}.")
    fitting = [
        name for name, wait in waits.items() if verdict in asking.ANSWERS.get(wait.reason, ())
    ]
    wanted = verdict if verdict in ("approve", "reject") else f"resolve as {verdict}"
    step = _one_of(fitting, step, run, f"has nothing to {wanted}")
    guard = machine.attempts[step].guard
    if verdict == "approve" and machine.attempts[step].node.effect != "none":
        await _require_same_order(project, machine.started.order)
    seal = guard.seal if guard else ""
    command = AnswerRun(run, step, waits[step].reason, verdict, _plain(project, message), seal)
    async with obeyed(project, command, machine.owner, None, key):
        said = _DONE[verdict].format(f"{step} of {run}")
    row = await run_row(project, run)
    if row and row.order and not (project.elsewhere(row.owner) or await dispatchers(project)):
        return Steered(run, f"{said} `actors up` takes it from there.")
    return Steered(run, said + what_follows(project, row))


async def _require_same_order(project: Project, brief: Brief | None) -> None:
    """A run acts on its order as it was, which is not what a person who edited it expects."""
    if not brief or is_operation(brief.id):
        return
    from actors.operations.looking.backlog import load

    corpus, id = await load(project), brief.id
    if (order := corpus.board.order(id)) and order.digest != corpus.leases.known(id).digest:
        name = shlex.quote(id)
        raise RefusedError(
            f"{id} was edited after its run began, and the step would act on the old text. "
            f"`actors cancel {name}`, then `actors retry {name}`."
        )


def _one_of(steps: Collection[str], text: str | None, run: str, none: str) -> str:
    chosen = [step for step in steps if text in (None, step, node_id(step))]
    if len(chosen) > 1:
        raise UsageError(f"Several steps of {run} wait. Name one step of: {', '.join(chosen)}.")
    if not chosen:
        where = f" at {text!r}" if text else ""
        hint = f"Did you mean {', '.join(steps)}?" if steps else f"`actors show {run}` has more."
        raise RefusedError(f"{run} {none}{where}. {hint}")
    return chosen[0]


def _plain(project: Project, message: str) -> str:
    if len(message) > _MOST_CHARACTERS:
        raise UsageError(f"The message has over {_MOST_CHARACTERS:,} characters. Shorten it.")
    return str(project.masks().fields({"message": message.strip()})["message"])
