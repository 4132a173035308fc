"""`actors worker`."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from actors import root
from actors.cli.hosts.stopping import stop_on_signal, unless
from actors.cli.printing import print_json, say
from actors.reducers.runs.job import Job, Result
from actors.root.workers import open_worker


async def worker(tags: Sequence[str], jobs: int | None, as_json: bool) -> int:
    def tell(job: Job, result: Result | None) -> None:
        what = type(result).__name__.lower() if result else "started"
        with suppress(OSError):  # the step goes on without its audience
            if as_json:
                print_json({"run": job.run, "step": job.step, "attempt": job.attempt, "is": what})
            else:
                say(f"{job.run} {job.step} {what}")
            sys.stdout.flush()

    async with root.open_project(".", own_process=True) as project:
        with stop_on_signal() as stop:
            async with open_worker(project, tags, jobs) as it:
                if not as_json:
                    has = f", with {', '.join(it.engine.tags)}" if it.engine.tags else ""
                    say(f"Worker {it.link.me} takes {it.engine.jobs} steps at once{has}.")
                    sys.stdout.flush()
                await unless(stop, partial(it.run, tell))
    return 0
