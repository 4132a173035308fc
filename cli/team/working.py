"""`actors team work`."""

import sys
from contextlib import suppress

import click

from actors.cli.printing import clock_time, one_line, print_json, say
from actors.cli.seat_token import TOKEN
from actors.cli.team.calling import Caller
from actors.cli.team.group import command
from actors.reducers.errors import UsageError, suggestion
from actors.reducers.graph.format import Agent, Shell
from actors.reducers.team.model import Item


@command("Work", "actors team work --agent claude --allow 'make test'")
@click.option("--agent", metavar="ROUTE", help="The agent that does the work,")
@click.option("--command", "script", metavar="SHELL", help="or a command in its place.")
@click.option("--allow", metavar="COMMAND", multiple=True, help="One that the agent may run.")
@click.option("--orphans", is_flag=True, help="Accept unverified work whose seat has gone.")
@click.option("--until-idle", is_flag=True, help="Stop when there is nothing to take.")
async def work(
    call: Caller,
    agent: str | None,
    script: str | None,
    allow: tuple[str, ...],
    orphans: bool,
    until_idle: bool,
    as_json: bool,
) -> None:
    """Be a seat: claim, work, send heartbeats and submit, again and again."""
    from actors.cli.hosts.stopping import stop_on_signal
    from actors.reducers.agents.route import BUILT_IN
    from actors.root import open_project
    from actors.root.seats import ThisHost
    from actors.team.files.acting import Actor
    from actors.team.files.desk import Desk
    from actors.team.files.worker import Worker, patient

    def tell(item: Item, what: str, detail: str) -> None:
        with suppress(OSError):  # the work goes on without its audience
            if as_json:
                print_json({"item": item.id, "fence": item.fence, "is": what, "detail": detail})
            else:
                now = clock_time(project.clock.now_ms())
                say(one_line(f"{now} {item.id} {what}{': ' * bool(detail)}{detail[:500]}"))
            sys.stdout.flush()

    if bool(agent) == bool(script):
        raise UsageError("Say who does the work, with either --agent or --command.")
    if not call.token:
        raise UsageError(f"That is a seat's work. Set {TOKEN}, or give --token-file.")
    impl = Agent(agent, "", allow=allow) if agent else Shell(script or "")
    elsewhere = bool(call.url)
    host = ThisHost(call.folder, call.token, elsewhere=elsewhere)
    opening = open_project(call.folder, own_process=True, on_sqlite=elsewhere, as_seat=True)
    with host.alone(), stop_on_signal() as stop:
        async with opening as project, project.join() as (presence, executor):
            routes = sorted({*BUILT_IN, *project.definitions.config().agents})
            if agent and agent not in routes:
                hint = suggestion(agent, routes) or " Declare it under [agents] in actors.toml."
                raise UsageError(f"There is no agent {agent!r} on this host.{hint}")
            actor = Actor(project, presence, executor, impl, call if elsewhere else None)
            desk = Desk(calling := patient(call), host)
            await Worker(project, calling, desk, actor, stop, tell, orphans, until_idle).run()
