"""A real executor, driven one step at a time."""

import asyncio
from contextlib import asynccontextmanager

import psutil

from actors.reducers.config import EngineConfig
from actors.reducers.graph.format import Shell, Step
from actors.reducers.runs.job import Job
from actors.substrate.engines.presence import open_presence
from actors.substrate.steps.executor import open_executor
from actors.substrate.steps.outputs import FileOutputs


class Steps:
    def __init__(self, executor, presence, store, folder):
        self.executor, self.presence, self.folder = executor, presence, folder
        self.outputs = FileOutputs(store)

    def start(self, impl, timeout=None, **job):
        node = Step("a", impl=Shell(impl) if isinstance(impl, str) else impl, timeout=timeout)
        job = {"step": "a#1", "attempt": 1, "state": {}, "folder": str(self.folder)} | job
        result = asyncio.get_running_loop().create_future()
        return result, self.executor.start(Job("R-1", node=node, **job), result.set_result)

    async def run(self, impl, **options):
        return await self.start(impl, **options)[0]

    def log(self):
        return self.outputs.path("R-1", "a#1", 1).read_bytes()

    async def pids(self, count):
        """The pids that steps appended to the file `pids`, once there are `count`."""
        async with asyncio.timeout(30):
            while len(pids := noted_pids(self.folder)) < count:
                await asyncio.sleep(0.005)
        return pids


@asynccontextmanager
async def open_steps(store, **engine):
    folder = store.with_name("checkout")
    folder.mkdir(exist_ok=True)
    with open_presence(store) as presence:
        async with open_executor(store, presence, EngineConfig(**engine), folder) as executor:
            yield Steps(executor, presence, store, folder)


def noted_pids(folder):
    path = folder / "pids"
    return [int(pid) for pid in path.read_text().split()] if path.exists() else []


def running(pids):
    def runs(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(runs, pids))
