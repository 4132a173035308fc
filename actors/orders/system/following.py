"""Keeps an engine in step with a corpus that is kept on another machine."""

from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import TaskGroup

from actors.orders.system.outages import record_outage
from actors.project import Project
from actors.reducers.durations import millis
from actors.reducers.errors import ActorsError, UnavailableError
from actors.reducers.peers.pace import refresh_s
from actors.runtime.diagnostics import warn
from actors.runtime.supervisor import keep_running


async def follow(tasks: TaskGroup, project: Project, on_leases: Callable[[], None]) -> None:
    """Fetch now, and then at every poll. While that fails, what was last fetched serves."""
    backlog = project.require_backlog()
    if not (fetch := backlog.fetch):
        return
    config, shared = project.definitions.config(), backlog.shared
    poll_s = millis(config.forge.poll) / 1000
    reported = ""

    async def attempt(what: Callable[[], Awaitable[None]], survivable: type[ActorsError]) -> None:
        nonlocal reported
        try:
            await what()
            if shared:
                on_leases()
                if shared.trouble:  # it gives, but takes nothing
                    raise UnavailableError(shared.trouble)
            reported = ""
        except survivable as error:
            if str(error) != reported:
                warn("working from what was last fetched", error)
            reported = str(error)
            await record_outage(project, "remote", error)
        else:
            await record_outage(project, "remote", None)

    async def poll() -> None:
        """Leases are cheaper to ask for than all that a forge knows, and more urgent."""
        due = anyio.current_time() + poll_s
        while True:
            await anyio.sleep(min(poll_s, refresh_s(config)) if shared else poll_s)
            if shared and anyio.current_time() < due:
                await attempt(shared.refresh, ActorsError)
            else:
                await attempt(fetch, ActorsError)
                due = anyio.current_time() + poll_s

    await attempt(fetch, UnavailableError)
    tasks.start_soon(keep_running, "fetcher", poll)
