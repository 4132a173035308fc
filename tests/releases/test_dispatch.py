"""An effect gets the bytes that were checked, and only those of its own project."""

import json
import shlex
import sys

import pytest

from tests.postgres.hosts import Fleet
from tests.postgres.server import namespace_of, shared_server
from tests.releases.steps import APP, DIGEST, change_one_byte, process, stages
from tests.support import Project, wait_for

pytestmark = pytest.mark.slow
SEND = 'cp "$APP" "$OUT/published"'
BOUND = f"run = '{SEND}'\nenv.APP.from = 'artifact.app'"
BUILD = "steps.build = { run = 'echo the app > app.tar', artifacts.app = 'app.tar' }"
PROGRAM = """
import json, os, shutil, sys

def send(ctx):
    shutil.copy(f"{os.environ['ACTORS_ARTIFACTS']}/{ctx.state['app']['digest']}", os.environ["OUT"])

if sys.argv[1:] == ["rpc"]:
    release = json.loads(input())["params"]["release"]
    assert release == os.environ["ACTORS_RELEASE"]
    shutil.copytree(release, os.environ["OUT"] + "/published")
    print(json.dumps({"jsonrpc": "2.0", "id": 1, "result": {}}))
"""


def sending(step, effect="human-gated"):
    keys = f"needs = 'build'\neffect = '{effect}'\n{step}"
    return f"[process.ship]\n{BUILD}\n[process.ship.steps.publish]\n{keys}\n"


def at_the_approval(project):
    """The engine dies while it waits, so the rest is done from the log."""
    waiting = project.start("run", "ship")
    [asked] = wait_for(lambda: project.events("RunAsks"), 60)
    waiting.kill()
    waiting.wait()
    return asked["stream"].removeprefix("run/")


@pytest.mark.timeout(240)
@pytest.mark.parametrize(
    "definition",
    [process(effect="human-gated"), sending(BOUND), sending("python = 'program:send'")],
    ids=["release", "binding", "store"],
)
def test_change_one_byte_after_verification_and_dispatch_refuses(project, definition):
    project.write("actors.toml", definition)
    project.write("program.py", PROGRAM)
    run = at_the_approval(project)
    change_one_byte(project.root / ".git/actors/artifacts" / DIGEST)
    project.actors("approve", run)
    project.actors("run", "--resume", run, code=1)
    shown = project.json("show", run)
    assert "was changed after it was stored" in shown["errors"][0]["message"]
    assert shown["effects"]["publish#1"]["state"] == "not-done"
    assert "published" not in stages(shown)
    assert [it.name for it in project.outside.iterdir()] == ["output-0"]


@pytest.mark.timeout(240)
def test_a_release_outlasts_its_engine_and_a_change_to_the_file_it_was_built_as(folder):
    folder.write("program.py", PROGRAM)
    publish = f'rpc = "{shlex.quote(sys.executable)} program.py rpc"'
    folder.write("actors.toml", process(effect="human-gated", publish=publish))
    run = at_the_approval(folder)
    folder.write("app.tar", "another app")
    folder.actors("approve", run)
    folder.actors("run", "--resume", run)
    assert (folder.outside / "published/app.tar").read_bytes() == APP


def test_a_write_to_the_store_does_not_reach_an_effect_under_way(folder):
    stored = f'"$ACTORS_ARTIFACTS/{DIGEST}"'
    step = BOUND.replace("cp ", f"chmod u+w {stored}; echo other > {stored}; cp ")
    folder.write("actors.toml", sending(step, "reconcilable"))
    folder.actors("run", "ship")
    assert (folder.outside / "published").read_bytes() == APP


def require_nothing_disclosed(owner, stranger):
    """To the stranger, the owner's artifact is just like one that never was."""
    definition = f"""
        [process.make]
        {BUILD}
        [process.take]
        state.app = {{}}
        steps.seal = {{ manifest = ["app"] }}
        steps.read = {{ run = '{SEND}', env.APP.from = "artifact.app" }}
        steps.peek = {{ run = 'cp "$ACTORS_ARTIFACTS/{DIGEST}" "$OUT/peeked"' }}
    """
    for project in (owner, stranger):
        project.write("actors.toml", definition)
    given = json.dumps(owner.json("run", "make")["state"])
    real, unreal = (stranger.actors("artifact", it, code=1) for it in (DIGEST, "0" * 64))
    assert (real.stdout, real.stderr.replace(DIGEST, "0" * 64)) == ("", unreal.stderr)
    assert len(stranger.json("run", "take", "--input", given, code=1)["errors"]) == 3
    assert not any((stranger.outside / name).exists() for name in ("published", "peeked"))
    owner.actors("run", "take", "--input", given)
    assert all((owner.outside / name).read_bytes() == APP for name in ("published", "peeked"))


@pytest.mark.timeout(240)
def test_an_artifact_of_another_project_is_not_disclosed(folder):
    require_nothing_disclosed(folder, Project(folder.root.with_name("other")))


@pytest.fixture
def fleet(tmp_path):
    fleet = Fleet(tmp_path.resolve(), shared_server(), namespace_of(tmp_path))
    yield fleet
    fleet.stop()


@pytest.mark.timeout(240)
def test_an_artifact_of_another_namespace_is_not_disclosed(fleet):
    require_nothing_disclosed(fleet.host(), fleet.host(namespace=f"{fleet.namespace}_other"))
    assert fleet.host().actors("artifact", DIGEST).stdout == APP.decode()  # as it is within one


@pytest.mark.timeout(240)
def test_a_signed_release_follows_its_run_to_another_host(fleet, keys):
    key, allowed = keys("ours")
    definition = process(top='workspace = "none"', seal=f"sign = '{key}'", effect="human-gated")
    first, second = (fleet.host(f"engine.lease_ttl = 5\n{definition}") for _ in range(2))
    run = at_the_approval(first)
    wait_for(lambda: second.actors("approve", run, code=None).returncode == 0, 90)
    wait_for(lambda: second.actors("run", "--resume", run, code=None).returncode == 0, 90)
    second.actors("verify", str(second.outside / "published"), "--signers", allowed)
