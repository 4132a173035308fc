"""`gc` and a scrape, on a long history. Give its number of closed orders, or take 10,000."""

import asyncio
import sys
import time
from pathlib import Path

from _history import history
from _support import ACTORS, measure, report, run

from actors.operations.live.survey import Survey
from actors.operations.looking.history import runs
from actors.operations.metrics import metrics
from actors.orders.corpus import Corpus
from actors.root import open_project


async def leave_output(root: Path) -> None:
    async with open_project(root) as project:
        for row in await runs(project):
            folder = Path(project.store, "logs", row.run)
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "s0@1.log").write_bytes(b"x" * 1000)


async def scrape(root: Path) -> None:
    async with open_project(root) as project:
        corpus = Corpus(project)
        await corpus.load()
        survey = Survey(project, corpus)
        for name in ("first scrape", "next scrape"):
            began = time.perf_counter()
            task, pause = asyncio.create_task(metrics(project, survey)), 0.0
            while not task.done():
                before = time.perf_counter()
                await asyncio.sleep(0.001)
                pause = max(pause, time.perf_counter() - before)
            task.result()
            took = time.perf_counter() - began
            print(f"{name}: {took:.3f} s; the event loop's longest pause: {pause:.3f} s")


def timed(root: Path, *arguments: str, repeats: int = 1) -> None:
    wall, cpu = measure(root, ACTORS, *arguments, repeats=repeats)
    report(" ".join(arguments), wall, "s", more=f"{cpu:.2f} s of CPU")


def main(count: int) -> None:
    with history(count, files={"actors.toml": '[gc]\nkeep = "0s"\n'}) as made:
        print(f"{made.events:,} events")
        asyncio.run(leave_output(root := made.root))
        asyncio.run(scrape(root))
        timed(root, "ls", repeats=3)
        timed(root, "gc")
        timed(root, "gc", "--yes")
        assert not list(root.glob(".git/actors/logs/R-C0*"))
        assert not run(root, "git", "for-each-ref", "refs/actors/orders")
        timed(root, "ls", repeats=3)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
