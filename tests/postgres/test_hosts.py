"""Real engines on several hosts."""

import asyncio
import signal
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from actors.orders.leases import Leases
from actors.reducers.orders.custody import OrderClaimed, StaleError
from actors.root import open_project
from tests.peers.server import Server as GitServer
from tests.postgres.hosts import Fleet
from tests.postgres.server import Server
from tests.support import wait_for

slow = pytest.mark.slow
NOTE = 'echo "$ACTORS_ORDER ${ACTORS_STEP%#*}" >> "$OUT/ran"'
HOLD = 'until [ -e "$OUT/go" ]; do sleep 0.05; done'


def config(ttl=600, workspace="none", then="true"):
    return f"""
        [engine]
        lease_ttl = {ttl}
        grace = 1
        [process.job]
        workspace = "{workspace}"
        merge = "{"auto" if workspace == "worktree" else "human"}"
        steps.first = {{ run = '{NOTE}; echo made > file', artifacts = {{ it = "file" }} }}
        [process.job.steps.second]
        run = '{NOTE}; {HOLD}; {then}'
        needs = "first"
        env.F = {{ from = "artifact.it" }}
    """


def go(host):
    (host.outside / "go").touch()


def in_second_step(host, times=1):
    wait_for(lambda: sum("second" in line for line in host.lines("ran")) >= times, 90)


async def test_a_claim_race_of_fifty_over_two_hosts_has_one_winner(fleet):
    async with AsyncExitStack() as stack:
        hosts = [await stack.enter_async_context(open_project(fleet.host().root)) for _ in "ab"]
        claims = (
            Leases(hosts[n % 2], lambda lease: None).make(
                OrderClaimed("T-1", 0, f"E-{n}", 2**50, f"R-{n}", "digest", False, None)
            )
            for n in range(50)
        )
        results = await asyncio.gather(*claims, return_exceptions=True)
        [winner] = (it for it in results if not isinstance(it, StaleError))
        for host in hosts:
            assert (await Leases(host, lambda lease: None).read("T-1")).holder == winner.holder
    assert fleet.count("OrderClaimed") == 1


@slow
def test_s6_a_run_resumes_on_another_host_once_its_owner_has_lapsed(fleet):
    text = config(3, then='cat "$F" file >> "$OUT/read"')
    a, b = fleet.host(text), fleet.host(text)
    owner = a.start("run", "job")
    in_second_step(a)
    [run] = (it["run"] for it in b.json("runs"))
    fleet.sql("UPDATE engines SET ttl = '1 hour'")  # however slow the next command is
    owner.send_signal(signal.SIGSTOP)
    assert "still running" in b.actors("run", "--resume", run, code=3).stderr
    fleet.sql("UPDATE engines SET ttl = '1 second'")
    wait_for(lambda: not fleet.sql("SELECT id FROM present"))
    go(a)
    assert b.json("run", "--resume", run)["status"] == "succeeded"
    wait_for(lambda: len(a.lines("read")) == 4)
    owner.send_signal(signal.SIGCONT)
    assert owner.wait(60) == 3  # fenced out
    assert a.lines("ran") == [" first", " second", " second"]
    assert a.lines("read") == ["made"] * 4  # the artifact and the scratch folder came along
    assert fleet.count("RunEnded") == 1
    a.actors("replay", run, "--verify")


def stopped_in_second_step(host):
    engine = host.start("up", "--no-http")
    in_second_step(host)
    engine.send_signal(signal.SIGINT)
    engine.wait(60)


@slow
def test_an_order_goes_on_with_its_scratch_files_which_gc_keeps_until_it_is_done(fleet):
    a, b = (fleet.host(config(then='cat file >> "$OUT/read"')) for _ in "ab")
    a.actors("submit", "Work", "--id", "T-1", "--kind", "job")
    stopped_in_second_step(a)
    b.actors("gc", "--older-than", "0s", "--yes")
    go(a)
    b.actors("up", "--no-http", "--until-idle")
    assert b.statuses() == {"T-1": "done"} and a.lines("read") == ["made"]
    assert a.lines("ran") == ["T-1 first", "T-1 second", "T-1 second"]
    b.actors("gc", "--older-than", "0s", "--yes")
    assert not fleet.sql("SELECT digest FROM artifacts")


@slow
def test_a_scratch_file_that_was_edited_during_a_wait_goes_along(fleet):
    text = config(then='cat file >> "$OUT/read"').replace('needs = "first"', 'needs = "ask"')
    text = text.replace("echo made", 'pwd > "$OUT/folder"; echo made')
    text += '[process.job.steps.ask]\nbuiltin = "signal"\nsignal = "go"\nneeds = "first"'
    a, b = fleet.host(text), fleet.host(text)
    a.actors("submit", "Work", "--id", "T-1", "--kind", "job")
    a.actors("up", "--no-http", "--until-idle", code=None)
    Path(*a.lines("folder"), "file").write_text("edited\n")
    a.actors("signal", "T-1", "go")
    stopped_in_second_step(a)
    b.actors("gc", "--older-than", "0s", "--yes")
    go(a)
    b.actors("up", "--no-http", "--until-idle")
    assert a.lines("read") == ["edited"]
    b.actors("replay", "T-1", "--verify")


@slow
def test_a_run_stops_on_another_host_if_its_scratch_folder_is_too_large(fleet):
    text = config().replace("echo made > file", "echo made > file; truncate -s 33M large")
    a, b = fleet.host(text), fleet.host(text)
    a.actors("submit", "Work", "--id", "T-1", "--kind", "job")
    stopped_in_second_step(a)
    go(a)
    b.actors("up", "--no-http", "--until-idle", code=None)
    assert b.statuses() == {"T-1": "parked"}
    assert "holds over 32 MiB" in " ".join(b.actors("show", "T-1").stdout.split())
    assert a.lines("ran") == ["T-1 first", "T-1 second"]


@slow
def test_any_host_sees_and_steers_the_runs_of_another(fleet):
    a, b = fleet.host(config()), fleet.host(config())
    engine = a.start("up", "--no-http")
    b.actors("submit", "Work", "--id", "T-1", "--kind", "job")
    in_second_step(a)
    assert b.statuses() == {"T-1": "running"}
    assert "T-1" in b.actors("status").stdout
    wait_for(lambda: str(engine.pid) in b.actors("shell", "-c", "tree").stdout, 60)
    b.actors("cancel", "T-1")
    assert b.statuses() == {"T-1": "parked"}
    go(a)
    b.actors("retry", "T-1")
    wait_for(lambda: fleet.count("OrderClosed"), 60)
    assert a.statuses() == {"T-1": "done"}
    assert not list(a.root.glob(".actors/*.db"))


@slow
@pytest.mark.timeout(240)
def test_a_run_outlasts_a_crash_of_the_server(tmp_path):
    with Server() as server:
        fleet = Fleet(tmp_path.resolve(), server, "crashing")
        try:
            a = fleet.host(config(then='touch "$OUT/ended"'))
            a.actors("submit", "Work", "--id", "T-1", "--kind", "job")
            engine = a.start("up", "--until-idle")
            in_second_step(a)
            server.crash()
            go(a)
            wait_for(lambda: (a.outside / "ended").exists())
            wait_for(lambda: "PostgreSQL" in engine.output.read_text())
            assert "Check that the server is up" in a.actors("status", code=1).stderr
            server.start()
            assert engine.wait(90) == 0, engine.output.read_text()
            assert (a.statuses(), a.lines("ran")) == ({"T-1": "done"}, ["T-1 first", "T-1 second"])
        finally:
            fleet.stop()


@pytest.fixture
def origin(tmp_path):
    origin = GitServer(tmp_path.resolve())
    yield origin
    origin.stop()


@slow
@pytest.mark.timeout(240)
def test_an_order_goes_on_in_another_clone_with_the_files_of_its_finished_steps(fleet, origin):
    a = origin.clone("a")
    store = f'[store]\nurl = "{fleet.server.url}"\nnamespace = "{fleet.namespace}"'
    text = config(3, "worktree", then="echo more >> file")
    a.write("actors.toml", f'{store}\n[coordination]\nremote = "origin"\n{text}')
    a.order("T-1", kind="job")
    a.push()
    b = origin.clone("b")
    engine = a.start("up", "--no-http")
    in_second_step(a)
    engine.kill()
    b.start("up", "--no-http")
    in_second_step(a, 2)
    go(a)
    wait_for(lambda: fleet.count("OrderClosed"), 120)
    assert origin.git("show", "main:file") == "made\nmore"
    assert a.lines("ran").count("T-1 first") == 1
    assert not origin.refs("refs/actors")

    assert fleet.sql("SELECT DISTINCT owner FROM packs") == "T-1"
    b.actors("gc", "--older-than", "1h", "--yes")
    assert fleet.sql("SELECT DISTINCT owner FROM packs") == "T-1"
    b.actors("gc", "--older-than", "0s", "--yes")
    assert not fleet.sql("SELECT owner FROM packs")
    assert not fleet.sql("SELECT digest FROM artifacts")
