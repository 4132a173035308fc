"""Worktree steps on workers that share no folder with the engine."""

import sys

import pytest

from tests.agents.scripted import Scripted
from tests.peers.server import Server as GitServer
from tests.postgres.hosts import Cable
from tests.postgres.server import namespace_of
from tests.postgres.server import shared_server as postgres
from tests.support import Project
from tests.temporal.fleet import UNTIL_GO, configure, ending, eventually, is_gone, worker

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

SETUP = """setup = 'mkdir cache; echo set up >> story; echo "setup $WHO" >> "$OUT/ran"'"""


class Hosts:
    """`near` has the engine, and the others have repositories of their own."""

    def __init__(self, near):
        self.near, self._all = near, []
        self._namespace = namespace_of(near.root)

    def begin(self, processes, more=""):
        self.near.write(".gitignore", "actors.local.toml\ncache/\n__pycache__/\n")
        configure(self.near, processes, more)
        self._connect(self.near).commit()
        return self.near

    def far(self, name="far", *, cloned=True):
        host = Project(self.near.root.parent / name)
        if cloned:
            self.near.git("clone", "-q", "--no-local", ".", str(host.root))
        else:
            host.write("actors.toml", (self.near.root / "actors.toml").read_bytes())
            host.git("init", "-q")
        host.started = self.near.started  # whose outputs are numbered
        return self._connect(host)

    def sql(self, query):
        return postgres().sql(query, self._namespace)

    def close(self):
        self.near.stop()
        for host in self._all:
            host.cable.close()

    def _connect(self, host):
        host.cable = Cable(postgres())
        store = f'url = "{host.cable.url}"\nnamespace = "{self._namespace}"'
        host.write("actors.local.toml", f"[store]\n{store}\n")
        self._all.append(host)
        return host


@pytest.fixture
def hosts(project):
    hosts = Hosts(project)
    yield hosts
    hosts.close()


def copies(host):
    return host.git("worktree", "list").splitlines()[1:]


def delivered(near, engine, name):
    return near.git("show", f"{ending(engine)['branch']}:{name}").splitlines()


def test_an_order_is_worked_checked_and_merged_by_way_of_a_host_with_no_commits(hosts):
    agent = Scripted(hosts.near.outside, [{"append": {"story": "agent\n"}}])
    hosts.near.write(
        "steps.py", "def go(_):\n  open('story', 'a').write(open('cache/it').read())\n"
    )
    hosts.near.write("check.py", "def test_setup_has_run():\n    import os; os.listdir('cache')\n")
    near = hosts.begin(
        f"""{agent.toml()}
[process.build]
merge = "auto"
copy = ["key"]
{SETUP}
steps.shell.run = '''cat key >> "$OUT/ran"; echo python > cache/it; git rm -q README.md
git commit -qm "Its own"; echo shell >> story'''
steps.python = {{ python = "steps:go", needs = "shell" }}
steps.agent = {{ agent = "scripted", prompt = "Go", needs = "python" }}
steps.check.needs = "agent"
steps.check.run = '"{sys.executable}" -m pytest check.py --junitxml r.xml'
steps.check.junit = "r.xml"
"""
    )
    near.order("T-1", kind="build", requires="[far]")
    near.commit()
    far = hosts.far(cloned=False)
    near.write("key", "the engine's key\n")
    far.write("key", "the worker's key\n")
    worker(far, "--tag", "far", WHO="far")

    near.actors("up", "--until-idle", timeout=300)

    assert near.statuses() == {"T-1": "done"}
    assert near.git("show", "main:story").splitlines() == ["set up", "shell", "python", "agent"]
    assert "Its own" in near.git("log", "--format=%s")
    files = {*near.git("ls-tree", "--name-only", "main").split()}
    assert files == {".gitignore", "actors.toml", "check.py", "steps.py", "story", "work"}
    assert near.lines("ran") == ["setup far", "the worker's key", "setup far"]  # again for the base
    [*_, checked] = (it["data"] for it in near.events("AttemptEnded"))
    receipt = checked["result"]["evidence"]["tests"]
    assert receipt["tree"] == near.git("rev-parse", f"{checked['snapshot']}^{{tree}}")
    assert receipt["counts"] == receipt["base"]["counts"]
    eventually(lambda: not copies(far))
    for host, other in ((near, far), (far, near)):
        assert not host.git("cat-file", "-t", other.git("hash-object", "key"), check=False)
        assert not host.git("for-each-ref", "refs/actors/saved")
    assert hosts.sql("SELECT count(*) FROM parcels") == "0"
    near.actors("replay", "T-1", "--verify")


def test_the_implementation_process_is_not_misled_by_a_clone_that_is_out_of_date(hosts):
    agent = Scripted(hosts.near.outside, orders={"T-2": [[{"write": {"made": "it"}}]]})
    near = hosts.begin(
        f"""{agent.toml(structured=False)}
[process.implementation]
use = "sdlc.implementation"
agent = "scripted"
checks = ["true"]
"""
    )
    worker(hosts.far())
    near.order("T-0", "Newer than the clone.", status="done")
    near.order("T-1", "Change nothing.", depends_on="[T-0]")
    near.order("T-2", "Make a file.")
    tip = near.commit()

    near.actors("up", "--until-idle", timeout=300)

    assert "Newer than the clone." in agent.calls("T-1")[0]["prompt"]
    ends = [it["data"] for it in near.events("RunEnded")]
    assert [it["state"]["revision"] for it in ends] == [tip, tip]
    assert near.git("diff", "--name-only", "main...actors/T-2") == "made"
    assert near.statuses()["T-1"] == "parked"


def test_parallel_steps_share_one_copy_and_a_move_leaves_ignored_files_behind(hosts):
    def meeting(me, other):
        wait = f"until [ -e cache/{other} ]; do sleep 0.05; done"
        return f"'echo {me} >> story; touch cache/{me}; {wait}'"

    look = """'echo $WHO $(ls cache) >> story; touch cache/$WHO; echo looked'"""
    near = hosts.begin(
        f"""
        [process.tour]
        workspace = "worktree"
        {SETUP}
        steps.first = {{ run = {look}, requires = "near" }}
        steps.a = {{ run = {meeting("a", "b")}, requires = "far", needs = "first" }}
        steps.b = {{ run = {meeting("b", "a")}, requires = "far", needs = "first" }}
        steps.stay = {{ run = {look}, needs = ["a", "b"] }}
        steps.back = {{ run = {look}, requires = "near", needs = "stay" }}
        """
    )
    worker(near, "--tag", "near", WHO="near")
    engine = near.start("run", "tour", "--json")
    eventually(lambda: near.lines("ran"))
    far = hosts.far()
    for _ in "ab":
        worker(far, "--tag", "far", "--jobs", "1", WHO="far")

    story = delivered(near, engine, "story")

    assert story[:2] == ["set up", "near"] and sorted(story[2:4]) == ["a", "b"]
    assert story[4:] == ["far a b", "near"]
    assert near.lines("ran") == ["setup near", "setup far", "setup near"]
    assert near.actors("logs", ending(engine)["run"]).stdout.count("looked") == 3
    eventually(lambda: not copies(far) and not copies(near))


def test_what_only_the_engines_git_ignores_is_not_committed_on_a_worker(hosts):
    make = "touch a.key b.key c.key; git add -A; git -c user.name=A -c user.email=a@b commit -m All"
    near = hosts.begin(f'[process.it]\nworkspace = "worktree"\nrun = "{make}; touch late.key"')
    far = hosts.far()
    (far.root / ".git/info/exclude").write_text("mine\n", "utf-8-sig")
    (near.outside / "ignore").write_text("b.key", "utf-8-sig")
    near.git("config", "core.excludesFile", str(near.outside / "ignore"))
    worker(far)

    def committed():
        branch = ending(near.start("run", "it", "--json"))["branch"]
        return set(near.git("log", "--format=", "--name-only", f"main..{branch}").split())

    near.write(".git/info/exclude", "a.key\nlate.*\n")
    assert committed() == {"c.key"}
    near.write(".git/info/exclude", "c.key\n")
    assert committed() == {"a.key", "late.key"}
    assert far.git("check-ignore", "mine") == "mine"


LONG = f"""
[process.long]
workspace = "worktree"
{SETUP}
steps.first.run = 'echo first >> story; echo kept > cache/it'
steps.second.needs = "first"
steps.second.run = 'echo $WHO $(ls cache) >> story; echo $$ >> "$OUT/pids"; {UNTIL_GO}'
"""


@pytest.mark.parametrize("fault", ["killed", "cut off"])
def test_a_step_whose_worker_is_lost_changes_the_work_once(hosts, fault):
    near = hosts.begin(LONG, 'engine.lease_ttl = "15s"')
    far, other = hosts.far(), hosts.far("other")
    running = worker(far, WHO="far")
    engine = near.start("run", "long", "--json")
    [old] = eventually(lambda: near.lines("pids"))
    worker(other, WHO="other")

    running.kill() if fault == "killed" else far.cable.cut()
    eventually(lambda: near.lines("pids")[1:])
    (near.outside / "go").touch()
    eventually(lambda: is_gone(old))
    far.cable.mend()

    assert delivered(near, engine, "story") == ["set up", "first", "other"]
    worker(far)
    eventually(lambda: not copies(far))


def test_a_run_leaves_a_host_whose_worker_stopped_between_its_steps(hosts):
    waits = 'steps.second.needs = "wait"\nsteps.wait = { builtin = "signal", needs = "first" }'
    near = hosts.begin(
        LONG.replace('steps.second.needs = "first"', waits), 'engine.lease_ttl = "15s"'
    )
    (near.outside / "go").touch()
    running = worker(hosts.far(), WHO="far")
    engine = near.start("run", "long", "--json")
    [waiting] = eventually(lambda: near.events("RunWaiting"))
    running.terminate()
    running.wait()
    worker(hosts.far("other"), WHO="other")

    near.actors("signal", waiting["stream"].removeprefix("run/"), "wait")

    assert delivered(near, engine, "story") == ["set up", "first", "other"]


def test_after_its_engine_is_killed_a_run_goes_on_in_its_copy(hosts):
    agent = Scripted(
        hosts.near.outside,
        [{"append": {"story": "begun\n"}}, {"run": 'echo >> "$OUT/pids"'}, {"hang": True}],
        [{"append": {"story": "resumed\n"}}],
    )
    step = 'steps.third = { agent = "scripted", prompt = "Go", needs = "second" }'
    near = hosts.begin(f"{agent.toml()}{LONG}{step}")
    worker(hosts.far(), WHO="far")
    engine = near.start("run", "long")
    [run] = (it["run"] for it in eventually(lambda: near.json("runs")))

    def restart(engine):
        engine.kill()
        engine.wait()
        hosts.sql("UPDATE engines SET ttl = '0 seconds'")
        eventually(lambda: near.json("runs")[0]["status"] == "waiting")
        return near.start("run", "--resume", run, "--json")

    eventually(lambda: near.lines("pids"))
    engine = restart(engine)
    eventually(lambda: near.lines("pids")[1:])
    (near.outside / "go").touch()
    eventually(lambda: near.lines("pids")[2:] and near.events("SessionOpened"))
    engine = restart(engine)

    assert delivered(near, engine, "story") == ["set up", "first", "far it", "begun", "resumed"]
    assert near.lines("ran") == ["setup far"]
    assert "--resume" in agent.calls()[1]["arguments"]


def test_an_engine_on_another_host_takes_the_order_over_and_its_step_counts_once(tmp_path):
    origin = GitServer(tmp_path.resolve())
    try:
        a = origin.clone("a")
        store = f'store = {{ url = "{postgres().url}", namespace = "{namespace_of(tmp_path)}" }}'
        peers = 'coordination = { remote = "origin", pushes_per_minute = 6000 }'
        configure(a, f'{LONG}merge = "auto"', f'{store}\n{peers}\nengine.lease_ttl = "15s"')
        a.write(".gitignore", "cache/\n")
        a.push()
        far = origin.clone("far")
        a.order("T-1", kind="long")
        a.push()
        b = origin.clone("b")
        a.started = b.started = far.started  # whose outputs are numbered
        worker(far, WHO="far")
        engine = a.start("up", "--no-http")
        [old] = eventually(lambda: a.lines("pids"))

        engine.kill()
        b.start("up", "--no-http")
        eventually(lambda: a.lines("pids")[1:] and is_gone(old))
        (a.outside / "go").touch()

        eventually(lambda: b.events("OrderClosed"))
        story = origin.git("show", "main:story").splitlines()
        assert story == ["set up", "first", "set up", "far"]  # as in any new worktree
    finally:
        origin.stop()


def test_work_that_holds_a_secret_stays_on_its_worker(hosts):
    near = hosts.begin(
        """
        [process.leak]
        workspace = "worktree"
        run = 'echo "$TOKEN" > told'
        secrets = "TOKEN"
        """,
        'secrets.TOKEN.env = "TOKEN"',
    )
    far = hosts.far()
    worker(far, TOKEN="t0ken-from-afar")

    [error] = ending(near.start("run", "leak", "--json"), 1)["errors"]

    assert "told holds the secret TOKEN" in error["message"]
    saved = eventually(lambda: far.git("for-each-ref", "--format=%(refname)", "refs/actors/saved"))
    assert not near.git("cat-file", "-t", far.git("rev-parse", f"{saved}:told"), check=False)
    assert hosts.sql("SELECT count(*) FROM packs") == "0"


def test_a_process_whose_approval_binds_files_stays_in_the_engines_folder(hosts):
    near = hosts.begin(
        """
        [process.ship]
        workspace = "worktree"
        steps.build.run = 'mkdir cache; echo built > cache/it'
        steps.ask = { approval = "Ship it?", files = "cache/it", needs = "build" }
        """
    )
    worker(hosts.far())
    engine = near.start("run", "ship")

    eventually(lambda: "in this project's folder" in engine.output.read_text())

    assert not near.events("StepTaken")
