"""What every Executor, and the Outputs beside it, promises."""

import asyncio

import pytest

from actors.reducers.config import EngineConfig
from actors.reducers.graph.format import Shell, Step
from actors.reducers.runs.job import Failed, Finished, Job, Stopped
from actors.substrate.engines.presence import open_presence
from actors.substrate.steps.executor import open_executor
from actors.substrate.steps.outputs import FileOutputs
from conformance.memory.executor import ScriptedExecutor

# A command, and what it does: seconds, result and output.
COMMANDS = {
    "true": (0, Finished(exit_code=0), b""),
    "exit 3": (0, Failed("exit", "exited", 3), b""),
    "sleep 600": (600, Finished(exit_code=0), b""),
    "seq 300000": (0, Finished(exit_code=0), b"".join(b"%d\n" % n for n in range(1, 300_001))),
    "echo hi": (0, Finished(exit_code=0), b"hi\n"),
}


class Rig:
    def __init__(self, executor, outputs, folder):
        self.executor, self.outputs, self.folder = executor, outputs, str(folder)

    def start(self, command, attempt=1, **options):
        results = asyncio.Queue()
        job = Job("R-1", "a#1", attempt, Step("a", impl=Shell(command), **options), {}, self.folder)
        stop = self.executor.start(job, results.put_nowait)
        assert results.empty()
        return results, stop

    async def run(self, command, **options):
        return await self.start(command, **options)[0].get()


@pytest.fixture(params=["scripted", "local"])
async def rig(request, tmp_path):
    def script(job):
        seconds, result, output = COMMANDS[job.node.impl.run]
        scripted.print(job, output)
        return seconds, result

    store = tmp_path / "store"
    if request.param == "scripted":
        scripted = ScriptedExecutor(script)
        yield Rig(scripted, scripted, tmp_path)
    else:
        with open_presence(store) as presence:
            async with open_executor(store, presence, EngineConfig(), tmp_path) as executor:
                yield Rig(executor, FileOutputs(store), tmp_path)


async def test_an_attempt_finishes_or_fails(rig):
    assert await rig.run("true", timeout="1m") == Finished(exit_code=0)
    failed = await rig.run("exit 3")
    assert (failed.cause, failed.exit_code) == ("exit", 3)


async def test_the_timeout_is_enforced(rig):
    assert (await rig.run("sleep 600", timeout="20ms")).cause == "timeout"


async def test_stopping_gives_one_result_and_spares_other_attempts(rig):
    spared, stop_spared = rig.start("sleep 600", attempt=2)
    results, stop = rig.start("sleep 600")
    await rig.run("true")
    stop()
    stop()
    assert results.empty()
    assert await results.get() == Stopped()
    stop()
    await rig.run("true")
    assert results.empty() and spared.empty()
    stop_spared()
    assert await spared.get() == Stopped()


async def test_stopping_late_does_nothing(rig):
    results, stop = rig.start("true")
    assert await results.get() == Finished(exit_code=0)
    next_results, _ = rig.start("true")
    stop()
    assert await next_results.get() == Finished(exit_code=0)
    assert results.empty()


async def test_output_is_read_in_pages(rig):
    await rig.run("seq 300000")
    printed = b""
    while page := await rig.outputs.read("R-1", "a#1", 1, len(printed)):
        assert len(page) <= 2**20
        printed += page
    assert printed == COMMANDS["seq 300000"][2]
    assert await rig.outputs.tail("R-1", "a#1", 1) == "\n".join(map(str, range(299_981, 300_001)))


async def test_output_belongs_to_an_attempt_and_a_rerun_adds_to_it(rig):
    await rig.run("echo hi")
    await rig.run("echo hi")
    await rig.run("true", attempt=2)
    assert await rig.outputs.read("R-1", "a#1", 1) == b"hi\nhi\n"
    assert await rig.outputs.read("R-1", "a#1", 2) == b""
    assert await rig.outputs.tail("R-1", "a#1", 2) == ""
