"""Steering orders and runs. The engine that holds the target obeys; with none, the caller does."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import anyio
from msgspec import Struct

from actors import inbox
from actors.engine import open_engine
from actors.operations.looking.history import dispatchers, find_lease, find_run, run_row
from actors.orders.leases import leases_of
from actors.project import Project
from actors.reducers.commands import (
    AnswerRun,
    CancelOrder,
    CancelRun,
    Command,
    CommandAnswered,
    CommandSent,
    MergeOrder,
    OrderCommand,
    RejectOrder,
    RetryOrder,
    RunCommand,
    SignalRun,
    as_input,
    taken,
)
from actors.reducers.config import EngineConfig
from actors.reducers.durations import millis
from actors.reducers.errors import (
    ActorsError,
    InvalidError,
    RefusedError,
    UnavailableError,
    UsageError,
)
from actors.reducers.orders.lease import HELD
from actors.reducers.peers.machines import machine_of
from actors.reducers.runs import asking
from actors.reducers.runs.inputs import check_signal, plain_json
from actors.reducers.runs.replay import rebuild
from actors.reducers.views import RunRow
from actors.runs.effects import effects_of

_ANSWER_S = 5
_POLL_S = 0.02


class Steered(Struct, frozen=True):
    id: str
    message: str


async def cancel(project: Project, target: str, key: str | None = None) -> Steered:
    """Returns once the run's processes are gone."""
    await catch_up(project, target)
    run = await run_row(project, target)
    if run and run.ended_ms:
        raise RefusedError(f"{run.run} has already ended, as {run.status}.")
    if not run or run.order:
        return await steer_order(project, target, CancelOrder, key)

    async def has_ended() -> bool:
        last = await project.log.last(f"run/{run.run}")
        return last is not None and last.type == "RunEnded"

    async with obeyed(project, CancelRun(run.run), run.owner, None, key) as message:
        message += await _outwait(project, has_ended)
    return Steered(run.run, message + await _doubts(project, run.run))


async def retry(
    project: Project, id: str, step: str | None = None, key: str | None = None
) -> Steered:
    project.require_backlog()
    await catch_up(project, id)
    return await steer_order(project, id, lambda order: RetryOrder(order, step), key)


async def signal(
    project: Project, target: str, name: str, data: object = None, key: str | None = None
) -> Steered:
    await catch_up(project, target)
    run = await find_run(project, target)
    machine = rebuild(await project.log.read(f"run/{run}"))
    writes = project.masks().fields(plain_json({} if data is None else data, "A signal's data"))
    check_signal(machine.process.document, name, writes)
    async with obeyed(project, SignalRun(run, name, writes), machine.owner, None, key) as message:
        row = await run_row(project, run)
    return Steered(run, message + what_follows(project, row))


def what_follows(project: Project, row: RunRow | None) -> str:
    """For a run that has been told something."""
    if not row or row.ended_ms or row.owner in project.live_engines():
        return ""
    if project.elsewhere(row.owner):
        return f" It is on {machine_of(row.owner)}, which learns of this when it next fetches."
    return f" It waits for {row.waits_for}."


async def catch_up(project: Project, target: str) -> None:
    """Learn where the peers' runs stand. Offline, a run of this machine can still be steered."""
    if not project.shared:
        return
    if (run := await run_row(project, target)) and not run.order:
        return  # no peer has it, and a silent remote would hold the caller up for minutes
    with suppress(UnavailableError):
        await project.shared.refresh()
    await leases_of(project).read_all()


async def merge(
    project: Project, id: str, already: bool = False, key: str | None = None
) -> Steered:
    project.require_backlog()
    await catch_up(project, id)
    return await steer_order(project, id, lambda order: MergeOrder(order, already), key)


async def steer_order(
    project: Project, text: str, command_for: Callable[[str], OrderCommand], key: str | None
) -> Steered:
    run = await run_row(project, text)
    if run and not run.order:
        raise UsageError(
            f"{run.run} has no order. `actors run {run.process}` runs it again, "
            "and `actors retry --from STEP` a part of it."
        )
    lease = await find_lease(project, run.order if run and run.order else text)
    id, leases = lease.order, leases_of(project)
    if run and run.run != lease.run:
        raise RefusedError(f"{id} has run again since {run.run}. Name the order if you mean it.")
    command, holder = command_for(id), lease.holder if lease.phase in HELD else None

    if project.shared and project.shared.trouble:
        await project.shared.refresh()  # to fail now, and not wait for the remote's return

    async def has_stopped() -> bool:
        lease = await leases.read(id)
        return lease.phase != "cancelling" or project.elsewhere(lease.holder)

    async with obeyed(project, command, holder, lease.generation, key) as message:
        message += await _outwait(project, has_stopped)
    lease = leases.known(id)
    sent_back = isinstance(command, RejectOrder) and lease.phase == "review"
    is_due = sent_back or isinstance(command, RetryOrder)
    if lease.phase == "closed":
        message += f" {id} is done."
    elif lease.phase == "cancelling" and project.elsewhere(lease.holder):
        message += f" Its steps are on {lease.machine}, which stops them when it next fetches."
    elif lease.run and isinstance(command, CancelOrder):
        message += await _doubts(project, lease.run)
    elif lease.note and isinstance(command, MergeOrder):
        message += f" {id} is not closed yet. {lease.note}"
    elif is_due and not await dispatchers(project):
        message += " `actors up` starts it."
    return Steered(id, message)


async def _doubts(project: Project, run: str) -> str:
    """Cancelling takes back no effect."""
    return "".join(
        f" {asking.question(step, 'uncertain', asking.command(run, step, 'uncertain'))}."
        for step, effect in (await effects_of(project, run)).items()
        if effect.state == "uncertain"
    )


@asynccontextmanager
async def obeyed(
    project: Project, command: Command, owner: str | None, generation: int | None, key: str | None
) -> AsyncIterator[str]:
    """Gives the answer. If the caller had to obey, its engine lasts until the block ends."""
    to = owner if owner in project.live_engines() else None
    if key and (first := await inbox.first_sent(project, key)):
        generation = first.generation  # a repeat must not reach a run that began since
    key = key or project.ids.mint("C", 12)
    envelope = CommandSent(key, to, project.principal, command, generation)
    if isinstance(command, SignalRun | AnswerRun) and await _posted(project, command, key):
        yield taken(command)
        return
    async with AsyncExitStack() as stack:
        if not (answer := await _ask(project, envelope, to) if to else None):
            engine = await stack.enter_async_context(open_engine(project))
            await inbox.send(project, envelope)
            await inbox.obey(project, envelope, engine.handle)
            answer = await inbox.answer_to(project, key)
        if not answer:
            raise UnavailableError("The same request is being carried out elsewhere. Ask again.")
        if answer.exit_code:
            error = ActorsError(answer.message)
            error.exit_code = answer.exit_code
            raise error
        yield answer.message


async def obeyed_before(project: Project, key: str) -> Steered | None:
    """The answer to a command that took effect, though its sender may never have heard."""
    answer = await inbox.answer_to(project, key)
    if not answer or answer.exit_code or not (sent := await inbox.first_sent(project, key)):
        return None
    command = sent.command
    id = command.run if isinstance(command, RunCommand) else command.order
    return Steered(id, answer.message)


async def _posted(project: Project, command: SignalRun | AnswerRun, key: str) -> bool:
    """Among peers only its holder may write to an order's run, or the copies would fork."""
    if not (project.shared and (row := await run_row(project, command.run)) and row.order):
        return False
    from actors.operations.acting.remote import post

    letter = as_input(command, project.principal, key)
    return not row.ended_ms and await post(project, row.order, row.run, letter)


async def _ask(project: Project, envelope: CommandSent, engine: str) -> CommandAnswered | None:
    """None if the engine dies, or stays silent on something that the caller can do."""
    async with project.join() as (presence, _):
        await inbox.send(project, envelope)
        presence.ring()
        deadline_ms = project.clock.elapsed_ms() + _ANSWER_S * 1000
        while project.clock.elapsed_ms() < deadline_ms:
            answer = await inbox.answer_to(project, envelope.key)
            if answer or not presence.alive(engine):
                return answer
            await anyio.sleep(_POLL_S)
    if isinstance(envelope.command, RunCommand):
        raise RefusedError(
            "The process that hosts the run does not answer; it may be suspended. "
            "It will obey when it wakes."
        )
    return None


async def _outwait(project: Project, has_stopped: Callable[[], Awaitable[bool]]) -> str:
    """Wait for steps to end, and say so if they have not."""
    try:
        grace = project.definitions.config().engine.grace
    except InvalidError:
        grace = EngineConfig().grace
    with anyio.move_on_after(millis(grace) / 1000 + _ANSWER_S):
        while not await has_stopped():
            await anyio.sleep(_POLL_S)
        return ""
    return " Its steps have not ended yet; its engine may be suspended."
