"""Clones of one remote, as their users see them."""

import pytest

from actors.reducers.peers.pace import heartbeat_s
from actors.substrate.authored.definitions import FileDefinitions
from tests.github.fake.site import FakeGitHub
from tests.support import wait_for

pytestmark = pytest.mark.timeout(300)
PROCESSES = """
[process.note]
run = 'echo $ACTORS_ORDER >> "$OUT/ran"'

[process.edit]
run = 'echo $ACTORS_ORDER >> "$OUT/ran"; ls > $ACTORS_ORDER.txt'

[process.auto]
run = 'echo $ACTORS_ORDER >> "$OUT/ran"; ls | tee $ACTORS_ORDER.txt'
merge = "auto"

[process.held]
run = '''echo $ACTORS_ORDER >> "$OUT/ran"
until [ -e "$OUT/go" ]; do sleep 0.1; done; echo $ACTORS_ORDER >> "$OUT/ended"'''
"""


def configuration(ttl="5m", jobs=4):
    """Leases outlast any test unless it says otherwise, so that a slow machine loses none."""
    return f"""
[coordination]
remote = "origin"
pushes_per_minute = 6000
[engine]
lease_ttl = "{ttl}"
jobs = {jobs}
[forge]
poll = "1s"
{PROCESSES}"""


def peers(server, names, orders, **settings):
    first = server.clone(names[0])
    first.write("actors.toml", configuration(**settings))
    for id, kind in orders.items():
        first.order(id, kind=kind)
    first.push()
    return [first, *map(server.clone, names[1:])]


def is_done(server, id):
    return "status: done" in server.git("show", f"main:work/{id}.md")


def holder(clone, id):
    return clone.json("show", id)["lease"]["holder"].partition("@")[2]


@pytest.mark.slow
def test_one_peer_runs_an_order_and_another_merges_it(server):
    a, b = peers(server, "ab", {"A": "edit"})
    a.actors("up", "--until-idle")
    assert b.statuses() == {"A": "review"}
    b.git("fetch", "-q")
    assert b.git("diff", "--name-only", "origin/main...origin/actors/A") == "A.txt"
    b.actors("merge", "A")
    assert is_done(server, "A") and server.git("show", "main:A.txt")
    assert list(server.refs("refs/heads")) == ["refs/heads/main"]
    assert a.statuses() == {"A": "done"}
    a.cut()
    status = a.json("status")
    assert status["counts"] == {"done": 1} and "can't reach" in status["outages"][0]["reason"]
    assert status["machine"] not in ("", b.json("status")["machine"])


@pytest.mark.slow
def test_a_merge_by_hand_closes_the_order_and_its_dependent_starts_from_it(server):
    a, b = peers(server, "ab", {"A": "edit"})
    a.order("B", kind="auto", depends_on="[A]")
    a.push()
    a.actors("up", "--until-idle")
    b.git("pull", "-q")
    b.git("merge", "--squash", "origin/actors/A")
    b.push()
    b.actors("up", "--until-idle")
    assert is_done(server, "A") and is_done(server, "B")
    assert "A.txt" in (b.root / "B.txt").read_text()
    assert list(server.refs("refs/heads")) == ["refs/heads/main"]


@pytest.mark.slow
def test_a_peer_retries_work_in_review_and_its_branch_is_replaced(server):
    a, b = peers(server, "ab", {"A": "edit"})
    a.actors("up", "--until-idle")
    b.write("more.txt", "")
    b.push()
    b.actors("retry", "A")
    b.actors("up", "--until-idle")
    assert "more.txt" in server.git("show", "actors/A:A.txt")
    assert a.statuses() == {"A": "review"}


@pytest.mark.slow
def test_an_order_that_was_in_review_before_there_were_peers_does_not_run_again(server):
    [a] = peers(server, "a", {"A": "edit"})
    a.write("actors.toml", PROCESSES)
    a.actors("up", "--until-idle")
    assert not server.refs("refs/actors")
    a.write("actors.toml", configuration())
    a.actors("up", "--until-idle")
    b = server.clone("b")
    b.actors("up", "--until-idle")
    assert (b.statuses(), server.lines("ran")) == ({"A": "review"}, ["A"])
    assert [it["status"] for it in b.json("runs")] == ["succeeded"]
    b.actors("merge", "A")
    assert is_done(server, "A") and server.git("show", "main:A.txt")


@pytest.mark.slow
def test_f3_of_eight_clones_one_runs_the_order_and_the_rest_say_who(server):
    clones = peers(server, "abcdefgh", {"A": "held"})
    engines = [clone.start("up") for clone in clones]
    wait_for(lambda: server.lines("ran"), 120)
    for clone in clones:  # under load, a command may answer from a fetch before the claim
        wait_for(lambda it=clone: it.statuses() == {"A": "running"}, 120)
    machine = holder(clones[0], "A")
    reasons = sorted(clone.json("ls")[0]["reason"] for clone in clones)
    assert reasons == [f"it runs here, on {machine}", *[f"it runs on {machine}"] * 7]
    (server.outside / "go").touch()
    wait_for(lambda: is_done(server, "A"), 120)
    assert server.lines("ran") == ["A"]
    assert all(engine.poll() is None for engine in engines)


@pytest.mark.slow
def test_s13_unpushed_commits_are_listed_and_never_run_or_published(server):
    [a] = peers(server, "a", {"A": "auto"})
    a.order("MINE", kind="note")
    a.write("private.txt", "not for the remote")
    mine = a.commit()
    assert "not on origin/main" in a.actors("up", "--until-idle").stdout
    assert a.statuses() == {"A": "done", "MINE": "blocked"}
    assert "private" not in server.git("show", "main:A.txt")
    assert "private.txt" not in server.git("log", "--all", "--name-only")
    assert not server.git("cat-file", "-t", mine, check=False)
    assert (server.lines("ran"), a.git("rev-parse", "HEAD")) == (["A"], mine)


@pytest.mark.slow
def test_s16_the_heartbeats_of_twenty_runs_share_a_push(server):
    [a] = peers(server, "a", {f"T-{number}": "held" for number in range(20)}, ttl="90s", jobs=20)
    server.hook("post-receive", f"wc -l >> '{server.outside}/sizes'")
    a.start("up")
    wait_for(lambda: len(set(server.lines("ran"))) == 20, 120)
    before = len(server.lines("sizes"))
    wait_for(lambda: 20 in map(int, server.lines("sizes")[before:]), 170)


@pytest.mark.slow
def test_offline_steps_go_on_but_verdicts_wait(server):
    a, b = peers(server, "ab", {"A": "held"}, ttl="5s")
    engine = a.start("up")
    wait_for(lambda: server.lines("ran"), 120)
    a.cut()
    b.order("B", kind="note")
    b.push()
    wait_for(lambda: "can't reach origin" in a.actors("status").stdout, 120)
    for command in (["status"], ["ls"], ["show", "A"]):
        said = a.actors(*command)
        assert "Offline, going by the last fetch" in said.stderr and "A" in said.stdout
    wait_for(lambda: "ran out" in b.json("show", "A")["reason"], 120)
    (server.outside / "go").touch()
    wait_for(lambda: server.lines("ended"), 120)
    assert not is_done(server, "A")
    a.mend()
    wait_for(lambda: is_done(server, "A"), 120)
    wait_for(lambda: is_done(server, "B"), 120)
    assert (server.lines("ran"), engine.poll()) == (["A", "B"], None)
    wait_for(lambda: not a.json("status")["outages"], 120)


@pytest.mark.slow
def test_an_engine_that_starts_offline_waits_to_claim(server):
    [a] = peers(server, "a", {"A": "note"}, ttl="30s")
    a.cut()
    engine = a.start("up", "--until-idle")
    wait_for(lambda: "can't reach origin" in engine.output.read_text(), 120)
    assert "Waiting for the remote" in a.actors("status").stdout
    assert not server.lines("ran")
    a.mend()
    assert engine.wait(120) == 0 and is_done(server, "A")


@pytest.mark.slow
def test_f5_a_verdict_that_waited_offline_is_refused_after_a_takeover(server):
    a, b = peers(server, "ab", {"A": "held"}, ttl="5s")
    a.start("up")
    wait_for(lambda: server.lines("ran"), 120)
    a.cut()
    (server.outside / "go").touch()
    b.start("up")
    wait_for(lambda: b.json("show", "A")["lease"]["phase"] == "closed", 120)
    before = server.refs("refs")
    b.stop()
    a.mend()
    writer = server.clone("c")  # where no engine's git can be in the way
    writer.order("B", kind="note")
    writer.push()
    wait_for(lambda: is_done(server, "B"), 120)
    lease = "refs/actors/leases/orders/A"
    assert server.refs("refs")[lease] == before[lease]
    assert len(server.git("log", "--format=%H", "main", "--", "work/A.md").split()) == 2


@pytest.mark.slow
def test_a_throttled_engine_says_so_and_finishes_afterwards(server):
    [a] = peers(server, "a", {"A": "note"}, ttl="10s")
    a.link.fault = "throttled"
    a.start("up")
    wait_for(lambda: "origin asks for fewer requests" in a.actors("status").stdout, 120)
    assert not server.lines("ran")
    a.mend()
    wait_for(lambda: is_done(server, "A"), 120)


@pytest.mark.slow
def test_peers_share_a_forge(server, tmp_path, monkeypatch):
    [a] = peers(server, "a", {"A": "edit"})
    a.git("remote", "remove", "origin")
    github = FakeGitHub(tmp_path / "github")
    try:
        monkeypatch.setenv("GH_ENTERPRISE_TOKEN", github.token)
        monkeypatch.setenv("PATH", str(github.gh.parent), prepend=":")
        forge = github.attach(a)
        a.write("actors.toml", configuration().replace('[forge]\npoll = "1s"\n', "") + forge)
        a.push()
        b = server.clone("b")
        b.git("remote", "set-url", "origin", a.git("remote", "get-url", "origin"))
        b.git("pull", "-q")
        a.actors("up", "--until-idle")
        assert b.json("show", "A")["lease"]["url"] == github.pulls[0].url
        github.merge(1, "squash")
        b.actors("up", "--until-idle")
        assert "status: done" in github.read("main", "work/A.md")
        assert (a.statuses(), server.lines("ran")) == ({"A": "done"}, ["A"])
    finally:
        github.stop()


@pytest.mark.slow
def test_doctor_tries_a_lease_and_leaves_none(server):
    [a] = peers(server, "a", {})
    a.actors("doctor")
    assert not server.refs("refs/actors")
    server.hook("update", 'case "$1" in refs/heads/*) ;; *) echo Only branches; exit 1; esac')
    said = a.actors("doctor", code=None)
    assert said.returncode and "Only branches" in said.stdout + said.stderr


@pytest.mark.slow
def test_gc_prunes_this_machine_and_keeps_the_tombstones_that_peers_need(server):
    a, b = peers(server, "ab", {"A": "auto"})
    a.actors("up", "--until-idle")
    before = server.refs("refs")
    for clone, kinds in ((a, {"log"}), (b, set())):
        items = clone.json("gc", "--older-than", "0s", "--yes")["items"]
        assert {it["kind"] for it in items if it["removed"]} - {"ref"} == kinds
    assert server.refs("refs") == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('remote = "--upload-pack=x"', "not the name of a git remote"),
        ('remote = "nowhere"', "no remote named 'nowhere'"),
        ('remote = "a"\n[forge]\ngithub = "b"', "same name as forge.github"),
        ('remote = "a"\npushes_per_minute = 0', "1 or more"),
    ],
)
def test_a_bad_setting_is_named(project, text, complaint):
    project.write("actors.toml", f"[coordination]\n{text}\n")
    assert complaint in project.actors("ls", code=2).stderr


def test_a_lease_lasts_five_heartbeats_of_a_minute_by_default(project):
    project.write("actors.toml", '[coordination]\nremote = "origin"\n')
    config = FileDefinitions(project.root, project.root, {}).config()
    assert (config.engine.lease_ttl, heartbeat_s(config)) == ("5m", 60)
