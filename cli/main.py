"""The `actors` command: its options and help. Nothing heavy is imported until a command runs."""

import gc as garbage
from collections.abc import Callable
from importlib import import_module
from typing import Any

import click

from actors.cli.seat_token import take_token

_GROUPS: dict[str, list[str]] = {}
_STATUSES = "draft ready blocked running waiting review parked done cancelled invalid"
_STATES = click.Choice(_STATUSES.split(), case_sensitive=False)
_SCOPES = click.Choice(["read", "submit", "trigger", "steer", "approve", "team"])
_Function = Callable[..., None]


class _Actors(click.Group):
    def __call__(self, *args: Any, **options: Any) -> None:
        """The program itself. `obj` tells `run_command` that the process ends with the command."""
        garbage.disable()  # until then: imports make no garbage, and looking for it slows them
        self.main(*args, obj=True, **options)

    def sections(self) -> dict[str, dict[str, click.Command]]:
        return {title: {it: self.commands[it] for it in names} for title, names in _GROUPS.items()}

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in self.sections().items():
            with formatter.section(title):
                formatter.write_dl([(n, it.get_short_help_str(70)) for n, it in commands.items()])


class _Team(_Actors):
    """Its commands are declared in `actors.cli.team`, which nobody else pays to import."""

    def sections(self) -> dict[str, dict[str, click.Command]]:
        from actors.cli.team.group import sections

        return {title: commands for title, commands in sections().items() if commands}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for commands in self.sections().values() for name in commands]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        self.commands = {n: it for part in self.sections().values() for n, it in part.items()}
        return super().get_command(ctx, cmd_name)


@click.group(cls=_Actors, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="actors-runner", prog_name="actors")
def main() -> None:
    """Works through this repository's backlog. Try `actors demo`, then `actors init`."""
    take_token()


def _family(group: str, name: str, help: str, kind: type[click.Group] = click.Group) -> click.Group:
    """A command that has commands of its own."""
    _GROUPS.setdefault(group, []).append(name)
    main.add_command(family := kind(name, help=help))
    return family


def _command(
    group: str | click.Group, module: str, example: str
) -> Callable[[_Function], click.Command]:
    """Declare a command. Its work is the function of the same name in `actors.cli.<module>`.

    In a family, that name begins with the family's: `token_list` is `actors token list`.
    """

    def declare(declaration: _Function) -> click.Command:
        name = declaration.__name__
        if isinstance(group, str):
            _GROUPS.setdefault(group, []).append(name)
        parent = main if isinstance(group, str) else group
        word = name.removeprefix(f"{parent.name}_")
        click.option("--json", "as_json", is_flag=True, help="Print only JSON.")(declaration)
        command = parent.command(word, epilog=f"\b\nExample:\n  {example}")(declaration)
        command.params.append(command.params.pop(_position(command, "as_json")))

        def run(**options: Any) -> None:
            from actors.cli.running import run_command

            run_command(getattr(import_module(f"actors.cli.{module}"), name), options)

        command.callback = run
        return command

    return declare


def _named(name: str, metavar: str, **settings: Any) -> Callable[[_Function], _Function]:
    """An argument that Tab completes with what its `metavar` says."""

    def complete(ctx: click.Context, parameter: click.Parameter, typed: str) -> Any:
        from actors.cli.completing import offers

        return offers(metavar, typed)

    return click.argument(name, metavar=metavar, shell_complete=complete, **settings)


def _position(command: click.Command, name: str) -> int:
    return [parameter.name for parameter in command.params].index(name)


@_command("Start", "hosts.hosting", "actors demo")
@click.argument("folder", metavar="[DIR]", required=False)
@click.option("--team", is_flag=True, help="Watch a scripted team deliver one change instead.")
def demo() -> None:
    """Make a small repository and work through its backlog."""


@_command("Start", "commands.preparing", "actors init")
def init() -> None:
    """Write an actors.toml for this repository."""


@_command("Start", "commands.preparing", "actors doctor")
def doctor() -> None:
    """Look for anything that would stop the engine."""


@_command("Start", "hosts.hosting", "actors up --until-idle --jobs 8")
@click.option("--until-idle", is_flag=True, help="Exit when only a person could move things on.")
@click.option("--only", metavar="ID", multiple=True, help="Run only this order. Repeatable.")
@click.option("--jobs", type=click.IntRange(min=1), metavar="N", help="Runs at once.")
@click.option("--drain", is_flag=True, help="Finish the runs under way, start no other, and exit.")
@click.option("--max-orders", type=click.IntRange(min=1), metavar="N", help="Start N, then drain.")
@click.option("--until", metavar="TIME", help="Drain at 07:00, at a date and time, or after 8h.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="The API's; 0 for any.")
@click.option("--no-http", is_flag=True, help="Serve neither API, nor the dashboard.")
def up() -> None:
    """Run the engine.

    Ctrl-C stops it cleanly, and the next `actors up` resumes where it stopped.
    """


@_command(
    "Submit",
    "commands.steering",
    "actors submit 'Say hello' --kind shell --body 'echo hi > hi.txt'",
)
@click.argument("title", required=False)
@click.option("--body", default="", metavar="TEXT|-", help="Its goal and acceptance; - for stdin.")
@click.option("--draft", is_flag=True, help="Don't run it yet.")
@click.option("--kind", help="The process that runs it.  [default: implementation]")
@click.option("--id", help="Its id.  [default: a random one]")
@click.option("--scope", metavar="PATTERN", multiple=True, help="Paths it writes. Repeatable.")
@click.option("--depends-on", metavar="ID", multiple=True, help="An order to wait for. Repeatable.")
@click.option("--file", metavar="FILE", help="Commit the new orders of a Python file instead.")
@click.option("--to", metavar="NAME", help="Deliver it to one of [projects] instead.")
def submit() -> None:
    """Commit a new order."""


@_command("Submit", "commands.steering", "actors promote T-7K2M T-3F9A")
@_named("ids", "ID...", nargs=-1, required=True)
def promote() -> None:
    """Commit drafts as ready."""


@_command("Submit", "hosts.hosting", """actors run check --input '{"target": "linux"}'""")
@_named("process", "[PROCESS|FILE]", required=False)
@click.option("--input", metavar="JSON", help="Starting values for its state.")
@click.option("--resume", metavar="RUN", help="Continue a run that was stopped.")
def run() -> None:
    """Run one process, with no order or engine."""


@_command("Submit", "commands.triggers", """actors trigger deployed --input '{"version": 3}'""")
@click.argument("name")
@click.option("--input", metavar="JSON", help="Starting values for its state.")
def trigger() -> None:
    """Fire a process's trigger, or announce an event."""


@_command("Look", "commands.looking", "actors status")
def status() -> None:
    """Say what needs you, what is running and what is wrong."""


@_command("Look", "layout.status", "actors spend --days 30")
@click.option("--days", type=click.IntRange(1, 366), default=7, help="How many, with today.")
def spend() -> None:
    """Show what agents have used, by day, agent and order."""


@_command("Look", "commands.looking", "actors ls --milestone v2 --state ready --state blocked")
@click.option("--state", "--status", type=_STATES, multiple=True, help="Only these. Repeatable.")
@click.option("--kind", multiple=True, help="Only this kind. Repeatable.")
@click.option("--label", multiple=True, help="Only with this label. Repeatable.")
@click.option("--milestone", multiple=True, help="Only in this milestone. Repeatable.")
def ls() -> None:
    """List the orders."""


@_command("Look", "commands.looking", "actors next --all")
@click.option("--all", is_flag=True, help="What can finish unattended, and what needs a merge.")
def next() -> None:
    """Say what would start, in order. Nothing is started."""


@_command("Look", "commands.looking", "actors explain T-7K2M")
@_named("id", "ID")
def explain() -> None:
    """Say why an order can or can't run."""


@_command("Look", "commands.looking", "actors show T-7K2M")
@_named("target", "ID|RUN")
def show() -> None:
    """Show an order or a run, with its steps and failures."""


@_command("Look", "commands.looking", "actors runs --limit 10")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Only the newest N.")
def runs() -> None:
    """List the runs, newest first."""


@_command("Look", "commands.triggers", "actors triggers")
def triggers() -> None:
    """List the triggers, with their last and next firings."""


@_command("Look", "following", "actors logs T-7K2M --step test -f")
@_named("target", "ID|RUN")
@click.option("--step", help="Only this step's output, with no headings.")
@click.option("-f", "--follow", is_flag=True, help="Go on until the run ends.")
def logs() -> None:
    """Print what the steps of a run printed."""


@_command("Look", "commands.artifacts", 'actors artifact "$DIGEST" > report.bin')
@click.argument("digest")
def artifact() -> None:
    """Print a file that a step stored."""


@_command("Look", "following", "actors events --after 120 --follow --json")
@click.option("--after", type=click.IntRange(0, 2**62), default=0, metavar="N", help="A position.")
@click.option("-f", "--follow", is_flag=True, help="Wait for more.")
def events() -> None:
    """Print the log."""


@_command("Look", "hosts.serving", "actors dashboard")
@click.option("--no-open", is_flag=True, help="Print the address instead of opening a browser.")
def dashboard() -> None:
    """Open the dashboard in a browser.

    With no engine running, it serves the log by itself until Ctrl-C.
    """


@_command("Debug", "replaying", "actors replay T-7K2M --verify")
@_named("target", "ID|RUN|FILE")
@click.option("--to", type=click.IntRange(0, 2**62), metavar="N", help="The state at event N.")
@click.option("--verify", is_flag=True, help="Decide every input again, and compare.")
@click.option("-i", "--interactive", is_flag=True, help="Step forward and back.")
def replay() -> None:
    """Retell a run from the log or a journal. Nothing is performed."""


@_command("Debug", "replaying", "actors export T-7K2M > run.jsonl")
@_named("target", "ID|RUN")
def export() -> None:
    """Print a run's journal, which replays on any machine."""


@_command("Debug", "shell", "actors shell -c tree")
@click.option(
    "-c", "commands", metavar="COMMAND", multiple=True, help="Run it and exit. Repeatable."
)
def shell() -> None:
    """Inspect and steer the actors."""


@_command("Steer", "commands.steering", "actors cancel T-7K2M")
@_named("target", "ID|RUN")
def cancel() -> None:
    """Stop a run. Its order is parked, and its work is kept."""


@_command("Steer", "commands.steering", "actors retry T-7K2M")
@_named("id", "ID|RUN")
@click.option("--from", "step", metavar="STEP", help="Keep the files and the results before it.")
def retry() -> None:
    """Run an order again, on a fresh base. The old work is saved.

    With --from it also takes a run that has no order.
    """


@_command("Steer", "commands.steering", """actors signal T-7K2M deployed --data '{"version": 3}'""")
@_named("target", "ID|RUN")
@click.argument("name")
@click.option("--data", metavar="JSON", help="State fields for the waiting step to write.")
def signal() -> None:
    """Wake the step that waits for a signal, now or later."""


@_command("Steer", "commands.steering", "actors pause")
@_named("id", "[ID]", required=False)
def pause() -> None:
    """Start nothing new, or not this order. Runs under way go on."""


@_command("Steer", "commands.steering", "actors unpause")
@_named("id", "[ID]", required=False)
def unpause() -> None:
    """Undo a pause."""


@_command("Steer", "commands.steering", "actors merge T-7K2M")
@_named("id", "ID")
@click.option("--already", is_flag=True, help="It is merged in a way that git can't show.")
def merge() -> None:
    """Merge an order's branch, and close the order."""


@_command("Steer", "commands.steering", "actors approve T-7K2M -m 'Use the v2 API'")
@_named("target", "ID|RUN")
@click.option("--step", help="Which step, if several wait.")
@click.option("-m", "--message", default="", metavar="TEXT", help="A note, or the agent's answer.")
def approve() -> None:
    """Approve what a run asks, or answer its agent."""


@_command("Steer", "commands.steering", "actors reject T-7K2M -m 'Keep the old flag working'")
@_named("target", "ID|RUN")
@click.option("--step", help="Which step, if several wait.")
@click.option("-m", "--message", default="", metavar="TEXT", help="Why, or what is to change.")
def reject() -> None:
    """Refuse what a run asks, or send reviewed work back."""


@_command("Steer", "commands.steering", "actors resolve R-5X8DQ2M7KA deploy --as done")
@_named("target", "ID|RUN")
@click.argument("step")
@click.option("--as", "verdict", type=click.Choice(["done", "not-done"]), required=True)
@click.option("-m", "--message", default="", metavar="TEXT", help="How you know.")
def resolve() -> None:
    """Say whether an uncertain effect happened.

    If it did not, a run that waits for this sends it again.
    """


@_command("Steer", "commands.collecting", "actors gc --older-than 30d")
@click.option("--older-than", metavar="DURATION", help="Only what ended this long ago.")
@click.option("--yes", is_flag=True, help="Carry the plan out.")
def gc() -> None:
    """Prune old logs, worktrees and tombstones. It shows its plan first."""


@_command("Author", "commands.preparing", "actors check processes/release.json")
@_named("process", "[PROCESS|FILE]", required=False)
def check() -> None:
    """Check the configuration and orders, or one process."""


@_command("Author", "commands.authoring", "actors compile processes/release.py > release.json")
@_named("process", "PROCESS|FILE")
@click.option("--skill", is_flag=True, help="Print a SKILL.md, for an interactive agent to follow.")
def compile() -> None:
    """Print a process as the JSON that the engine runs."""


@_command(
    "Author", "commands.authoring", "actors graph release --format dot | dot -Tsvg > release.svg"
)
@_named("process", "PROCESS|FILE")
@click.option("--format", type=click.Choice(["text", "mermaid", "dot"]), default="text")
def graph() -> None:
    """Draw a process."""


@_command("Author", "commands.authoring", "actors schema config > actors.schema.json")
@click.argument(
    "subject",
    type=click.Choice(["graph", "config", "events", "api", "control", "team"]),
    required=False,
)
@click.option("--typescript", is_flag=True, help="Print types for events and API replies instead.")
def schema() -> None:
    """Print the JSON Schema of a process, actors.toml, an event or an API."""


@_command("Evidence", "commands.provenance", "actors why R-5X8DQ2M7KA total")
@_named("target", "ID|RUN|FILE")
@click.argument("field")
def why() -> None:
    """Walk a value of a run's state back to its sources."""


@_command("Evidence", "commands.provenance", "actors provenance R-5X8DQ2M7KA > run.prov.json")
@_named("target", "ID|RUN|FILE")
def provenance() -> None:
    """Print a run's sources, claims and values as W3C PROV-JSON."""


@_command(
    "Evidence",
    "commands.releases",
    "actors verify dist/release.intoto.json --signers allowed_signers",
)
@click.argument("manifest")
@click.option("--signers", metavar="FILE", help="Require a signature by one of these SSH keys.")
@click.option("--unauthenticated", is_flag=True, help="Check only the files, whoever made them.")
@click.option("--artifacts", metavar="DIR", help="Where the files are.  [default: beside it]")
def verify() -> None:
    """Check a release against its manifest. It needs no repository."""


@_command("Fleet and team", "hosts.working", "actors worker --tag gpu --jobs 2")
@click.option(
    "--tag", "tags", metavar="TAG", multiple=True, help="Repeatable.  [default: engine.tags]"
)
@click.option("--jobs", type=click.IntRange(min=1), metavar="N", help="Steps at once.")
def worker() -> None:
    """Run the steps that engines send through Temporal."""


@_command("Fleet and team", "hosts.mcp", "claude mcp add actors -- actors mcp")
@click.argument("folder", metavar="[DIR]", default=".")
@click.option("--token-file", metavar="FILE", help="A seat's token, in place of $ACTORS_TOKEN.")
@click.option("--url", envvar="ACTORS_URL", show_envvar=True, help="A seat's control API.")
def mcp() -> None:
    """Serve tools to a coding agent, over MCP on standard input and output.

    With a seat's token, the tools are that seat's.
    """


_family("Fleet and team", "team", "Work in roles: seats, queues, custody and handover.", _Team)
_TOKEN = _family("Fleet and team", "token", "Create, list and revoke the control API's tokens.")


@_command(_TOKEN, "commands.tokens", "actors token create ci --scope submit --scope read")
@click.argument("name")
@click.option("--scope", "scopes", type=_SCOPES, multiple=True, required=True, help="Repeatable.")
def token_create() -> None:
    """Print a new token, once. Its name goes on record for all that it does."""


@_command(_TOKEN, "commands.tokens", "actors token list")
def token_list() -> None:
    """List the tokens in force."""


@_command(_TOKEN, "commands.tokens", "actors token revoke ci")
@click.argument("name")
def token_revoke() -> None:
    """End a token at once."""


_STORE = _family("Fleet and team", "store", "Say where the log is, or copy it to PostgreSQL.")


@_command(_STORE, "commands.storing", "actors store show")
def store_show() -> None:
    """Say where the log is: its folder, or its server and namespace."""


@_command(_STORE, "commands.storing", "actors store copy")
def store_copy() -> None:
    """Copy the SQLite history to the server that store.url names."""
