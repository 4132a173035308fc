"""The commands that add an order or move one on."""

import sys

from actors import root
from actors.cli.printing import print_json, say
from actors.cli.running import ask, parsed_json
from actors.operations.registry import perform
from actors.reducers.errors import UsageError
from actors.reducers.orders.limits import LARGEST_BYTES
from actors.reducers.orders.scheduling.filters import as_argument


async def submit(
    file: str | None, to: str | None, body: str, as_json: bool, **order: object
) -> None:
    root.require_configured(".")
    if file is not None:
        if body or to is not None or any(order.values()):
            raise UsageError("With --file, each order's details go in the file. Give it alone.")
        return await _submit_file(file, as_json)
    order["title"] = order["title"] or ""
    if body == "-":
        try:
            body = _piped().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise UsageError(
                "The body is not UTF-8 text. Convert it, for example with iconv."
            ) from None
    if to is not None:
        return await _submit_to(to, as_json, body=body, **order)
    row = await ask("submit", body=body, **order)
    if as_json:
        return print_json(row)
    say(f"Committed {row.id} as {row.path}.")
    if row.status == "draft":
        say(f"It is a draft. To run it: `actors promote {as_argument(row.id)}`")
    elif row.status != "ready":
        say(f"It is {row.status}: {row.reason}. `actors explain {as_argument(row.id)}` has more.")


def _piped() -> bytes:
    data = sys.stdin.buffer.read(LARGEST_BYTES + 1)
    if len(data) > LARGEST_BYTES:
        raise UsageError(
            f"The body is over {LARGEST_BYTES >> 20} MiB. Move the bulk to a file that it links to."
        )
    return data


async def _submit_to(name: str, as_json: bool, **order: object) -> None:
    from actors.root.destinations import open_destination

    async with (
        root.open_project(".", own_process=True) as project,
        open_destination(project, name) as destination,
    ):
        sent = await perform("submit_to", project, destination=destination, **order)
    if as_json:
        print_json(sent)
    elif sent.url:
        say(f"Proposed {sent.id} to {name} as {sent.path}, in {sent.url}")
    elif sent.branch:
        say(f"Pushed {sent.id} to {name} as {sent.path}. It counts once {sent.branch} is merged.")
    else:
        say(f"Committed {sent.id} as {sent.path}. {sent.note}".rstrip())


async def _submit_file(file: str, as_json: bool) -> None:
    submitted = await ask("submit_plan", plan=root.plan(".", file))
    if as_json:
        return print_json(submitted)
    for row in submitted.created:
        say(f"Committed {row.id} as {row.path}.")
    say(f"{len(submitted.created)} new; {len(submitted.existing)} already there, and unchanged.")


async def promote(ids: tuple[str, ...], as_json: bool) -> None:
    result = await ask("promote", ids=ids)
    if as_json:
        return print_json(result)
    for row in result.promoted:
        held = "" if row.status == "ready" else f" It is {row.status}: {row.reason}."
        say(f"Committed {row.id} as ready in {row.path}.{held}")
    for id in result.already:
        say(f"{id} was promoted already.")


async def cancel(target: str, as_json: bool) -> None:
    await _steer("cancel", as_json, target=target)


async def retry(id: str, step: str | None, as_json: bool) -> int:
    if step and (run := await ask("run_row", text=id)) and not run.order:
        from actors.cli.hosts.hosting import host

        return await host(lambda runs: runs.retry(run.run, step), as_json)
    await _steer("retry", as_json, id=id, step=step)
    return 0


async def signal(target: str, name: str, data: str | None, as_json: bool) -> None:
    await _steer("signal", as_json, target=target, name=name, data=parsed_json("--data", data))


async def merge(id: str, already: bool, as_json: bool) -> None:
    await _steer("merge", as_json, id=id, already=already)


async def approve(as_json: bool, **answer: str | None) -> None:
    await _steer("approve", as_json, **answer)


async def reject(as_json: bool, **answer: str | None) -> None:
    await _steer("reject", as_json, **answer)


async def resolve(as_json: bool, **answer: str) -> None:
    await _steer("resolve", as_json, **answer)


async def pause(id: str | None, as_json: bool) -> None:
    await _steer("pause", as_json, id=id)


async def unpause(id: str | None, as_json: bool) -> None:
    await _steer("unpause", as_json, id=id)


async def _steer(name: str, as_json: bool, /, **arguments: object) -> None:
    steered = await ask(name, **arguments)
    if as_json:
        print_json(steered)
    else:
        say(steered.message)
