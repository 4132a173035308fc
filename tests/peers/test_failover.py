"""Runs, commands and budgets pass between separate clones of a git server."""

import json
import subprocess
from itertools import pairwise

import pytest

from tests.agents.scripted import Scripted
from tests.engine.rig import chain, gate, let_through, logged, note, steps_alive, stop, suspended
from tests.support import wait_for

pytestmark = pytest.mark.timeout(240)

TOKEN = "tok-4f9a81c2d7"
WHERE = "$(cat .where)"  # an ignored file, in which each clone has its name
UP = ("up", "--no-http")


def laptops(server, process, top="", orders="A", ttl="1m", outputs=False):
    """Only one engine runs at a time, so that no load can cause a takeover.

    A short `ttl` is for tests that outwait it. Under load its renewals would starve a peer's swaps.
    """
    a = server.clone("a")
    more = ", publish_outputs = true" if outputs else ""
    settings = f'coordination = {{ remote = "origin", pushes_per_minute = 6000{more} }}\n'
    settings += f'engine = {{ lease_ttl = "{ttl}", grace = "1s" }}\nforge.poll = "1s"\n'
    copy = "" if "workspace" in process else 'copy = [".where"]'
    process = f"[process.implementation]\n{copy}\n{process}\n"
    a.write("actors.toml", f"{settings}{top}\n{process}".encode())
    a.write(".gitignore", ".where\n")
    for id in orders:
        a.order(id)
    a.push()
    b = server.clone("b")
    a.write(".where", "on-a")
    b.write(".where", "on-b")
    return a, b


def working(name):
    return f"{note(f'{name} {WHERE}')}; echo {name} >> work.txt"


def published(server, order="A"):
    """The files that the lease carries, as text."""
    return server.git("grep", "-h", "", f"refs/actors/leases/orders/{order}", check=False)


def until_waiting(server, laptop):
    engine = laptop.start(*UP)
    wait_for(lambda: "RunWaiting" in published(server), 90)
    stop(engine)


def everything(server):
    listing = ["git", "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.run(listing, cwd=server.root, capture_output=True, check=True).stdout


@pytest.mark.slow
def test_f5_a_peer_continues_for_a_sleeping_laptop_which_wakes_fenced_out(server):
    second = f"{working('second')}; [ {WHERE} = on-b ] || {{ echo mine > own.txt; {gate()}; }}"
    steps = chain(first=working("first"), second=second, third=working("third"))
    a, b = laptops(server, steps, ttl="4s")
    sleeper = a.start(*UP)
    wait_for(lambda: "second on-a" in a.lines("ran") and "AttemptEnded" in published(server), 90)

    with suspended(a, sleeper):
        b.actors(*UP, "--until-idle")
        assert steps_alive(a)
    saved = wait_for(lambda: a.git("for-each-ref", "--format=%(refname)", "refs/actors/saved"), 90)
    assert not steps_alive(a)
    stop(sleeper)

    assert a.lines("ran") == ["first on-a", "second on-a", "second on-b", "third on-b"]
    assert server.git("show", "actors/A:work.txt").split() == ["first", "second", "third"]
    assert a.git("show", f"{saved}:own.txt") == "mine"
    assert "own.txt" not in server.git("ls-tree", "--name-only", "actors/A")
    assert a.actors("export", "A").stdout == b.actors("export", "A").stdout
    a.actors("replay", "A", "--verify")
    a.actors("merge", "A")
    assert b.statuses() == {"A": "done"}


@pytest.mark.slow
def test_s14_steps_that_were_never_published_are_superseded(server):
    # With a worktree, the end of a step would wait for a lease that load had let run out.
    steps = chain(first="true", second=f"{note('second')}; {gate()}", third="true")
    a, b = laptops(server, f'workspace = "none"\n{steps}', ttl="4s")
    engine = a.start(*UP)
    wait_for(lambda: "second" in a.lines("ran") and "AttemptEnded" in published(server), 90)
    a.cut()
    let_through(a)
    wait_for(lambda: len(logged(a, "AttemptEnded")) >= 2, 90)
    b.actors(*UP, "--until-idle")
    a.mend()
    wait_for(lambda: logged(a, "OrderClosed"), 90)
    stop(engine)

    assert [it["by"].partition("@")[2] for it in logged(a, "RunSuperseded")] == [
        logged(b, "OrderTakenOver")[0]["holder"].partition("@")[2]
    ]
    assert not logged(a, "OrderClosing") and len(logged(b, "OrderClosing")) == 1
    assert a.actors("export", "A").stdout == b.actors("export", "A").stdout
    assert [it["status"] for it in a.json("runs")] == ["succeeded"]
    assert "superseded" in a.actors("events").stdout
    assert "stays there" in a.actors("logs", "A").stdout
    for command in (("replay", "A", "--verify"), ("show", "A"), ("status",), ("doctor",)):
        a.actors(*command)


@pytest.mark.slow
def test_s12_an_effect_that_a_sleeping_laptop_may_yet_send_is_not_sent_again(server):
    send = json.dumps(f"{note('began')}; {gate()}; {note('sent')}")
    step = f'steps.send = {{ run = {send}, effect = "reconcilable", reconcile = "echo not-done" }}'
    a, b = laptops(server, step, ttl="4s")
    sleeper = a.start(*UP)
    wait_for(lambda: a.lines("ran"), 90)
    assert '"attempting"' in published(server)

    with suspended(a, sleeper):
        b.actors(*UP, "--until-idle")
        assert "proved nothing" in b.actors("status").stdout
        let_through(a)
        wait_for(lambda: "sent" in a.lines("ran"))
    stop(sleeper)
    a.actors("resolve", "A", "send", "--as", "done")
    b.actors(*UP, "--until-idle")

    assert a.lines("ran") == ["began", "sent"]
    assert a.statuses() == {"A": "done"}


@pytest.mark.slow
def test_s13_no_secret_copied_file_or_step_log_is_published(server, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", TOKEN)
    leak = json.dumps("printf '%s-%s' printed only; echo $KEY > key.txt; git add -f .where")
    steps = f"""
steps.leak = {{ run = {leak}, secrets = "KEY" }}
steps.send = {{ run = '{note("sent")}', needs = "leak", effect = "reconcilable" }}
steps.wait = {{ builtin = "signal", signal = "go", needs = "send" }}"""
    a, b = laptops(server, steps, top='secrets.KEY.env = "MY_TOKEN"')
    until_waiting(server, a)
    assert "printed-only" in a.actors("logs", "A").stdout
    b.actors(*UP, "--until-idle", code=None)

    assert "key.txt holds the secret KEY" in b.actors("show", "A").stdout
    assert b.statuses() == {"A": "parked"} and a.lines("ran") == ["sent"]
    stored = everything(server)
    for private in (TOKEN, "on-a", "printed-only", str(a.root)):
        assert private.encode() not in stored


@pytest.mark.slow
def test_the_reason_for_parking_names_no_local_folder(server, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", TOKEN)
    step = 'steps.leak = { run = "echo $KEY > key.txt", secrets = "KEY" }'
    a, _ = laptops(server, step, top='secrets.KEY.env = "MY_TOKEN"')
    a.actors(*UP, "--until-idle", code=1)
    lease = server.git("log", "-1", "refs/actors/leases/orders/A")
    assert "The work is in A@1" in lease and TOKEN.encode() not in everything(server)


@pytest.mark.slow
def test_s13_a_copied_file_is_left_out_of_a_snapshot_that_is_published(server):
    steps = """
steps.edit.run = "printf '%s-%s' new work > work.txt; git add -f .where; git commit -qm All"
steps.wait = { builtin = "signal", signal = "go", needs = "edit" }"""
    a, _ = laptops(server, steps)
    until_waiting(server, a)
    assert b"new-work" in everything(server) and b"on-a" not in everything(server)


@pytest.mark.slow
def test_a_peer_steers_runs_that_another_machine_holds(server):
    send = note(f"$ACTORS_ORDER {WHERE}")
    steps = f"""
steps.edit.run = 'echo "$ACTORS_ORDER" > "$ACTORS_ORDER.txt"'
steps.wait = {{ builtin = "signal", signal = "go", needs = "edit" }}
steps.send = {{ run = '{send}', needs = "wait", effect = "human-gated" }}"""
    a, b = laptops(server, steps, orders="ABC")
    engine = a.start(*UP)
    wait_for(lambda: all("RunWaiting" in published(server, id) for id in "ABC"), 90)

    assert "stops them" in b.actors("cancel", "C").stdout
    for id in "AB":
        assert "It is on " in b.actors("signal", id, "go").stdout
    wait_for(lambda: all("RunAsks" in published(server, id) for id in "AB"), 90)
    b.actors("reject", "B")
    wait_for(lambda: len(logged(a, "OrderParked")) == 2, 90)
    b.actors("retry", "C")
    wait_for(lambda: len(logged(a, "OrderClaimed", order="C")) == 2, 90)
    stop(engine)
    b.actors("approve", "A")
    b.actors(*UP, "--until-idle")

    assert a.lines("ran") == ["A on-b"]
    assert server.git("show", "actors/A:A.txt") == "A"


@pytest.mark.slow
def test_s14_budgets_do_not_begin_again_on_another_machine(server):
    agent = Scripted(server.outside, [{"usd": 2}, {"error": "No."}])
    top = f"budget = {{ order_usd = 5, day_usd = 100 }}\n{agent.toml()}"
    a, b = laptops(server, 'steps.think = { agent = "scripted", prompt = "Go" }', top)
    a.actors(*UP, "--until-idle", code=1)
    b.actors("retry", "A")
    b.actors(*UP, "--until-idle", code=1)

    allowed = [
        it["arguments"][it["arguments"].index("--max-budget-usd") + 1] for it in agent.calls()
    ]
    assert list(map(float, allowed)) == [5, 3]
    assert a.json("status")["spent"]["usd"] == b.json("status")["spent"]["usd"] == 4

    b.root = b.root.rename(b.root.with_name("moved"))
    assert b.json("status")["spent"]["usd"] == 4


@pytest.mark.slow
def test_s15_a_second_laptop_fires_no_time_that_the_first_has_fired(server):
    tick = '[process.tick]\nworkspace = "none"\nrun = "true"\non = { every = "2s" }\n'
    a, b = laptops(server, 'run = "true"', tick, orders="")

    def firings(laptop):
        claims = logged(laptop, "OrderClaimed")
        return {(it["firing"]["first_ms"], it["firing"]["last_ms"], it["run"]) for it in claims}

    for laptop in (a, b, a):
        before, engine = len(firings(laptop)), laptop.start(*UP)
        wait_for(lambda it=laptop, before=before: len(firings(it)) >= before + 2, 90)
        stop(engine)

    times = sorted(firings(a) | firings(b))
    assert len(times) >= 4
    assert all(earlier[1] < later[0] for earlier, later in pairwise(times))
