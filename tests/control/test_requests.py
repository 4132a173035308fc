"""Settings, tokens, and crashes between a deed and the record of its answer. Nothing listens."""

import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import pytest

from actors import inbox, root
from actors.operations.registry import perform
from actors.operations.requests import request
from actors.reducers.commands import CommandSent, SignalRun
from actors.reducers.errors import RefusedError, UnavailableError, UsageError
from actors.root import examining
from tests.support import wait_for


class LosingAnswers:
    def __init__(self, log):
        self._log = log

    def __getattr__(self, name):
        return getattr(self._log, name)

    async def append(self, records):
        if records[0].type == "RequestAnswered":
            raise UnavailableError("The process died here.")
        await self._log.append(records)


async def interrupted(project, *asked):
    """The answer to a request whose first try was done, but not recorded as done."""
    async with root.open_project(project.root) as opened:
        with pytest.raises(UnavailableError, match="died"):
            await request(replace(opened, log=LosingAnswers(opened.log)), *asked)
        return (await request(opened, *asked)).value


@pytest.mark.slow
@pytest.mark.parametrize("id", [None, "mine"])
async def test_an_interrupted_submit_commits_one_order(served, project, id):
    order = {"title": "One", "body": "# Goal\nIt.", "id": id, "scope": ["a/**"], "kind": "quick"}
    answer = await interrupted(project, "submit", order, "key")
    assert project.git("ls-files", "work") == answer["path"]
    async with root.open_project(project.root) as opened:
        with pytest.raises(UsageError, match="already an order"):
            await request(opened, "submit", order | {"id": answer["id"], "body": "Else"}, "new")
        other = await request(replace(opened, principal="other"), "submit", {"title": "Two"}, "key")
    assert other.value["id"] != answer["id"]


@pytest.mark.slow
async def test_an_interrupted_trigger_asks_once(served, project):
    assert (await interrupted(project, "trigger", {"name": "pushed"}, "key"))[0]["queued"]
    assert len(project.events("TriggerRequested")) == 1


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ('listen = "0.0.0.0:8484"', "behind_tls_proxy"),
        ('listen = "[::]:8484"', "behind_tls_proxy"),
        ('listen = "192.0.2.1:8484"\ncert = ""\nkey = ""', "behind_tls_proxy"),
        ('listen = "0.0.0.0:8484"\ncert = "c"', "both"),
        ('listen = ":8484"', "IP address"),
        ('listen = "localhost:65536"', "IP address"),
        ('listen = "0.0.0.0:8484"\nbehind_tls_proxy = true', ""),
        ('listen = "0.0.0.0:8484"\ncert = "c"\nkey = "k"', ""),
        ('listen = "[::1]:8484"', ""),
        ('listen = "localhost:8484"', ""),
        ('webhooks.a = { secret = "NONE", trigger = "a" }', "under [secrets]"),
    ],
)
def test_only_loopback_goes_without_tls(folder, settings, problem):
    folder.write("actors.toml", f"[control]\n{settings}\n")
    said = " ".join(str(it) for it in examining.check(str(folder.root), None) if not it.warning)
    assert problem in said and bool(said) == bool(problem)


@pytest.mark.slow
def test_tokens_are_listed_and_a_step_can_mint_none(project):
    mint = f"{sys.executable.rpartition('/')[0]}/actors token create mine --scope approve"
    project.write("actors.toml", f'[process.mint]\nrun = "{mint}"\n')
    assert "can't create a token" in project.actors("run", "mint", code=1).stdout
    token = project.actors("token", "create", "ci", "--scope", "read").stdout.strip()
    assert "already" in project.actors("token", "create", "ci", "--scope=read", code=2).stderr
    assert "Did you mean 'ci'" in project.actors("token", "revoke", "cii", code=2).stderr
    (listed,) = project.json("token", "list")
    assert (listed["name"], listed["scopes"]) == ("ci", ["read"]) and token not in str(listed)


@pytest.mark.slow
def test_without_the_setting_none_of_it_is_loaded(project):
    project.write("actors.toml", "")
    project.commit()
    command = [sys.executable, "-v", "-c", "from actors.cli.main import main; main()"]
    options = {"cwd": project.root, "env": os.environ, "capture_output": True, "text": True}
    said = subprocess.run([*command, "up", "--until-idle"], check=True, **options).stderr
    assert "'actors.cli.hosts.serving'" in said and "'actors.cli.control" not in said


@pytest.mark.slow
async def test_a_command_that_a_dead_engine_never_answered_reaches_the_next(folder):
    folder.write("actors.toml", '[process.wait]\nsteps.go.builtin = "signal"\n')
    host = folder.start("run", "wait")
    run = wait_for(lambda: folder.json("runs"))[0]["run"]
    async with root.open_project(folder.root) as opened:
        await inbox.send(opened, CommandSent("key", "E-DEAD", "ci", SignalRun(run, "go", {})))
        with suppress(RefusedError):  # a slow host obeys after its sender has stopped waiting
            await perform("signal", opened, target=run, name="go", key="key")
    assert host.wait(60) == 0
