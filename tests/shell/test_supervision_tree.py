"""What an engine reports of its actors, and how causes are ranked."""

import asyncio

import anyio
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from actors.cli.shell.completion import Completions
from actors.engine import open_engine
from actors.operations.registry import perform
from actors.reducers.orders.backlog.causes import causes
from actors.reducers.orders.scheduling.board import Row
from actors.root import open_project
from actors.runtime.supervisor import Family


async def test_mail_restarts_and_errors_are_reported_and_outlast_the_actor(folder, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2")
    folder.write("actors.toml", '[secrets]\nTOKEN = { env = "TOKEN" }\n')
    monkeypatch.setattr("actors.runtime.supervisor._MOST_RESTARTS", 1)
    release = asyncio.Event()

    async def behave(cell):
        if cell.name == "poisoned" or not cell.restarts:
            raise RuntimeError("refused hunter2-hunter2")
        await release.wait()
        cell.mailbox.take()

    async with (
        open_project(folder.root) as project,
        open_engine(project) as engine,
        anyio.create_task_group() as tasks,
    ):

        async def rows(**where):
            (tree,) = await perform("actors", project, **where)
            return {it.address: it for it in tree.actors if it.kind == "test"}

        family = Family(tasks, "test", behave, lambda *_: None)
        for name in ("shaky", "shaky", "poisoned"):
            family.activate(name).post("letter")
        await asyncio.sleep(0)
        shaky = engine.tree().actors[-2]
        assert (shaky.status, shaky.mailbox, shaky.restarts) == ("restarting", 2, 1)

        release.set()
        while family.active:
            await asyncio.sleep(0.01)
        after = await rows()
        assert after == await rows(engine=engine)
        assert {address: (it.status, it.restarts) for address, it in after.items()} == {
            "test/shaky": ("passive", 1),
            "test/poisoned": ("given_up", 1),
        }
        error = after["test/shaky"].last_error
        assert error.startswith("RuntimeError: refused") and "hunter2" not in error

        for number in range(3000):  # far more than a pipe holds
            family.activate(str(number))
        assert len(await rows()) >= 1000
        tasks.cancel_scope.cancel()


def test_an_order_reached_two_ways_counts_once_and_a_long_chain_is_followed():
    waits = {"root": [], "left": ["root"], "right": ["root"], "0": ["left", "right"]}
    waits |= {str(n): [str(n - 1)] for n in range(1, 5000)}
    waits |= {"loop": ["pool"], "pool": ["loop"]}
    statuses = {"root": "parked", "loop": "invalid", "pool": "invalid"}
    rows = {id: Row(id, "", "", "", statuses.get(id, "blocked")) for id in waits}
    (first, cycle), more = causes(rows, rows, waits.get, 5)
    assert (first.rows[0].id, first.holds_up, len(cycle.rows), more) == ("root", 5002, 2, 0)
    assert causes(["1"], rows, waits.get, 5)[0][0].via == ["0", "left"]
    assert causes(rows, rows, waits.get, 1)[1] == 1


async def test_completion_is_bounded_and_its_offers_share_no_more_than_all_ids(
    backlog, monkeypatch
):
    for number in range(205):
        backlog.order(f"T-1{number:03}", kind="edit")
    backlog.order("T-9999", kind="edit")
    backlog.commit()
    monkeypatch.chdir(backlog.root)
    completions = Completions()

    async def offered(line):
        found = completions.get_completions_async(Document(line), CompleteEvent())
        return [it.text async for it in found]

    ids = await offered("cancel t-")
    assert len(ids) == 201 and "T-9999" in ids
    assert await offered("state po") == ["pool/db"]
    assert await offered("trigger ") == ["audit"]
    assert await offered("resolve A-1 step --as n") == ["not-done"]
    assert await offered("submit x --depends-on T-9") == ["T-9999"]
    assert await offered("retry A-1 --fr") == ["--from"]
    assert await offered("logs A-9 --step ") == await offered("reject A-1 -m 'so ") == []
