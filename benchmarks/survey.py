"""Each command, route and Python call, on a tiny and a very large project.

`python benchmarks/survey.py [SHAPE]` prints milliseconds of wall time, once each, with the worst
last. It fails if there is a command, route or call that it neither times nor excuses.
"""

import argparse
import asyncio
import json
import re
import time
from collections.abc import Iterator
from pathlib import Path

import _shapes
import click
from _figures import Figures
from _history import History
from _support import ACTORS, client, engine, run
from _survey_team import team_commands

import actors
from actors.cli.http.routes import ROUTES
from actors.cli.main import main as actors_command
from actors.operations.registry import OPERATIONS
from actors.reducers.telemetry.totals import TOTALS
from actors.root import open_project

# In this order, since each leaves what the next needs.
_COMMANDS = """
init | doctor | check | compile change | graph change | schema config | status | spend | ls | next
next --all | explain T-1 | runs | runs --limit 20 | triggers | events --after $LATE | pause
unpause | pause T-1 | unpause T-1 | submit Edit --id E-1 --kind edit --draft | promote E-1
up --until-idle --only E-1 | show E-1 | logs E-1 | replay E-1 | replay E-1 --verify | export E-1
why E-1 said | provenance E-1 | reject E-1 -m Again | up --until-idle --only E-1 --no-http
merge E-1 | submit Ask --id A-1 --kind ask | up --until-idle --only A-1 | approve A-1
signal A-1 wait | cancel A-1 | retry A-1 | submit Pay --id U-1 --kind doubt
up --until-idle --only U-1 | resolve U-1 pay --as done | run small | trigger audit | shell -c tree
shell -c why | shell -c lease | shell -c 'state E-1' | shell -c 'history dispatcher' | gc
store show | token create ci --scope read | token list | token revoke ci
"""
_ROUTES = """
v1 v1/status v1/orders v1/orders/T-1 v1/graph v1/frontier v1/leases v1/runs v1/runs/$RUN
v1/runs/$RUN/process v1/runs/$RUN/events v1/runs/$RUN/state v1/runs/$RUN/why?field=said
v1/runs/$RUN/provenance v1/runs/$RUN/output?step=run%231 v1/triggers v1/processes v1/actors
v1/spend v1/events metrics
"""
_STREAMS = "v1/events/stream?after=0 v1/runs/$RUN/output/stream?step=run%231"
_OPERATIONS = """
status {} | ls {} | next {} | runs {"limit": 20} | spend {} | triggers {} | explain {"id": "T-1"}
show {"target": "E-1"} | why {"target": "E-1", "field": "said"} | provenance {"target": "E-1"}
output {"run": "$RUN", "step": "run#1"} | submit {"title": "Later", "id": "L-1", "draft": true}
promote {"ids": ["L-1"]} | pause {"id": "L-1"} | unpause {"id": "L-1"} | trigger {"name": "audit"}
approve {"target": "A-2"} | cancel {"target": "A-2"} | retry {"id": "A-2"} | merge {"id": "E-2"}
signal {"target": "A-3", "name": "wait"} | reject {"target": "A-3"}
resolve {"target": "U-2", "step": "pay", "verdict": "done"}
"""
_EXCUSED = {
    "demo": "makes a project of its own",
    "dashboard": "serves the routes",
    "mcp": "serves the control API's operations",
    "worker": "see workers.py",
    "store copy": "needs PostgreSQL",
    "team recheck": "needs a delivered order",
    **dict.fromkeys(("team jira-mode", "team jira-classify", "team jira-recreate"), "needs Jira"),
}
_SETTLING_S = 3  # younger order files are read each time


def build_read_models(root: Path) -> None:
    """As the engine that wrote a real history would have."""

    async def wait() -> None:
        async with open_project(root) as project:
            while await project.tables.position(TOTALS.table) < await project.log.end():
                await asyncio.sleep(0.2)

    run(root, ACTORS, "pause")
    with engine(root):
        asyncio.run(wait())
    run(root, ACTORS, "unpause")


def commands(made: History, figures: Figures) -> None:
    root = made.root
    figures.commands(root, _COMMANDS, LATE=max(made.events - 1000, 0))
    state = json.loads(run(root, ACTORS, "run", "ship", "--json"))["state"]
    for file in (state["app"], state["manifest"]):
        text = figures.command(root, "artifact $DIGEST", DIGEST=file["digest"])
        (Path.home() / file["name"]).write_text(text)
    manifest = Path.home() / state["manifest"]["name"]
    figures.command(root, "verify $FILE --unauthenticated", FILE=manifest)
    with figures.timed("gc, with artifacts"):
        run(root, ACTORS, "gc")


def servers(root: Path, figures: Figures) -> None:
    edit = json.loads(run(root, ACTORS, "export", "E-1").partition("\n")[0])["run"]
    kinds = {"A-2": "ask", "A-3": "ask", "E-2": "edit", "U-2": "doubt"}
    for id, kind in kinds.items():
        run(root, ACTORS, "submit", "Steer it", "--id", id, "--kind", kind)
    run(root, ACTORS, "up", "--until-idle", *(f"--only={id}" for id in kinds))
    scopes = (f"--scope={it}" for it in ("read", "submit", "trigger", "steer", "approve"))
    token = run(root, ACTORS, "token", "create", "survey", *scopes).strip()
    run(root, ACTORS, "pause")
    with engine(root), client(root) as api:
        for path in _ROUTES.split():
            for name in (f"GET /{path}, at first", f"GET /{path}"):
                with figures.timed(name):
                    api.get("/" + path.replace("$RUN", edit)).raise_for_status()
        for path in _STREAMS.split():
            url = "/" + path.replace("$RUN", edit)
            with figures.timed(f"GET /{path}, to its first data"), api.stream("GET", url) as reply:
                next(line for line in reply.iter_lines() if line.startswith("data:"))
        [control] = re.findall(r"control API is at (\S+)\.", (Path.home() / "output").read_text())
        api.headers["authorization"] = f"Bearer {token}"
        for line in _OPERATIONS.strip().replace("\n", " | ").split(" | "):
            name, body = line.replace("$RUN", edit).split(" ", 1)
            with figures.timed(f"POST /v1/{name}"):
                reply = api.post(f"{control}/v1/{name}", content=body)
            assert reply.is_success, (line, reply.text)
    run(root, ACTORS, "unpause")


async def calls(root: Path, figures: Figures) -> None:
    with figures.timed("actors.open, and leaving it"):
        async with actors.open(root):
            pass
    async with actors.open(root) as host, open_project(root) as project:

        async def asking(process: str) -> str:
            id = (await host.start(process)).id
            while all(it.type != "RunAsks" for it in await project.log.read(f"run/{id}")):
                await asyncio.sleep(0.01)
            return id

        with figures.timed("engine.start"):
            started = await host.start("fails")
        with figures.timed("run.result"):
            await started.result()
        with figures.timed("engine.resume"):
            await host.resume(started.id)
        with figures.timed("engine.retry"):
            await (await host.retry(started.id, "second")).result()
        one, other, doubted = [await asking(it) for it in ("ask", "ask", "doubt")]
        with figures.timed("engine.approve"):
            await host.approve(one)
        with figures.timed("engine.reject"):
            await host.reject(other)
        with figures.timed("engine.resolve"):
            await host.resolve(doubted, "pay", "done")


def without_read_models(root: Path, figures: Figures) -> None:
    for file in root.glob(".git/actors/tables-*.db*"):
        file.unlink()
    with figures.timed("status, with no read models"):
        run(root, ACTORS, "status")
    run(root, ACTORS, "pause")
    with engine(root), client(root) as api, figures.timed("GET /metrics, with no read models"):
        api.get("/metrics").raise_for_status()
    run(root, ACTORS, "unpause")


def survey(made: History, team_items: int) -> Figures:
    figures = Figures()
    time.sleep(_SETTLING_S)
    build_read_models(made.root)
    commands(made, figures)
    servers(made.root, figures)
    asyncio.run(calls(made.root, figures))
    without_read_models(made.root, figures)
    team_commands(made.root, team_items, figures)
    return figures


def untimed(figures: Figures) -> list[str]:
    doors = [
        *_command_names(actors_command),
        *(re.sub("{id.*}", "T-1", f"GET {it.path}").replace("{run}", "$RUN") for it in ROUTES),
        # A team's are timed by their commands.
        *(f"POST /v1/{n}" for n, it in OPERATIONS.items() if it.scope and "team_" not in n),
        *(f"engine.{name}" for name in vars(actors.Engine) if not name.startswith("_")),
    ]
    timed = "\n".join([*figures, *_EXCUSED])
    return [it for it in doors if not re.search(f"^{re.escape(it)}([ ,?]|$)", timed, re.MULTILINE)]


def _command_names(group: click.Group, prefix: str = "") -> Iterator[str]:
    context = click.Context(group)
    for name in group.list_commands(context):
        if isinstance(command := group.get_command(context, name), click.Group):
            yield from _command_names(command, f"{prefix}{name} ")
        else:
            yield prefix + name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", nargs="?", choices=_shapes.LARGE, default="old")
    shape = _shapes.LARGE[parser.parse_args().shape]
    with _shapes.tiny() as made:
        tiny = survey(made, team_items=2)
    assert not untimed(tiny), untimed(tiny)
    with shape() as made:
        large = survey(made, team_items=7000)
    print(f"{shape.__doc__} Its team has 7,000 queued items and 7,000 finished.")
    print(f"  {'':<62}{'tiny':>8}{'large':>8}")
    for name in sorted(large, key=lambda name: large[name]):
        print(f"  {name:<62}{tiny[name]:8.0f}{large[name]:8.0f}")


if __name__ == "__main__":
    main()
