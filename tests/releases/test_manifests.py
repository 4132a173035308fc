"""Making a manifest, and the receipts of the stages."""

import json
import struct

import pytest

from actors.reducers.evidence.releases.statement import canonical
from tests.releases.steps import APP, DIGEST, process, reporting, stages
from tests.support import shared, wait_for

CHECK = """
[process.ship.steps.live]
needs = "publish"
run = 'test -f "$ACTORS_RELEASE/app.tar" && test -e "$OUT/serving"'
exit = { 0 = "up", 1 = "down" }
release = "manifest"
stage = "effective"
"""


def statement(project):
    return json.loads((project.outside / "published/release.intoto.json").read_bytes())


@pytest.mark.slow
def test_a_manifest_states_what_the_log_holds_and_each_stage_stands_alone(project):
    project.write("actors.toml", process(more=CHECK))
    project.write(".gitignore", "app.tar\n")
    commit = project.commit()
    run = project.json("run", "ship")["run"]
    shown = project.json("show", run)
    assert (project.outside / "published/app.tar").read_bytes() == APP
    assert statement(project) == {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": "app.tar", "digest": {"sha256": DIGEST}}],
        "predicateType": "urn:actors:release:v1",
        "predicate": {
            "run": run,
            "step": "seal#1",
            "order": None,
            "process": "ship",
            "definition": shown["digest"],
            "source": {"commit": commit, "modified": False},
            "validators": {},
            "tests": {},
            "findings": [],
            "signed": False,
        },
    }
    assert stages(shown) == ["built", "published"]  # the check ran, and said `down`
    text = " ".join(project.actors("show", run).stdout.split())
    assert f"published by publish#1: app.tar ({DIGEST[:12]}) at shelf" in text
    assert "deployed no receipt effective no receipt" in text
    project.actors("replay", run, "--verify")

    (project.outside / "published").rename(project.outside / "serving")
    project.write("README.md", "Edited.\n")
    shown = project.json("show", project.json("run", "ship")["run"])
    assert stages(shown) == ["built", "published", "effective"]  # and still not deployed
    assert statement(project)["predicate"]["source"] == {"commit": commit, "modified": True}


@pytest.mark.slow
def test_open_findings_stop_a_release_unless_their_kind_is_allowed(folder):
    build = reporting("unavailable")
    folder.write("actors.toml", process(build=build, seal='allow_findings = ["advisory"]'))
    [error] = folder.json("run", "ship", code=1)["errors"]
    assert "Page 3 is torn" in error["message"] and "allow_findings" in error["message"]
    assert not (folder.outside / "published").exists()

    folder.write("actors.toml", process(build=build, seal='allow_findings = ["unavailable"]'))
    folder.actors("run", "ship")
    stated = statement(folder)["predicate"]
    assert stated["source"] is None
    assert stated["findings"] == [
        {"step": "build#1", "kind": "unavailable", "message": "Page 3 is torn"}
    ]
    said = folder.actors("verify", str(folder.outside / "published"), "--unauthenticated").stdout
    assert "1 open finding" in said.splitlines()[0] and "Page 3 is torn" in said


def between(command, keys=""):
    """A step after the manifest, and before it is published."""
    step = f"[process.ship.steps.between]\nneeds = 'seal'\nrun = '''{command}'''\n{keys}"
    return process(more=step).replace('needs = "seal"', 'needs = "between"')


FORGERY = """echo '{}' > release.intoto.json"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("definition", "why"),
    [
        (between(reporting("unresolved")), "that the manifest does not list"),
        (between(FORGERY, "artifacts.manifest = 'release.intoto.json'"), "that this run made"),
    ],
    ids=["a later finding", "a step's own manifest"],
)
def test_what_follows_the_manifest_can_not_slip_past_it(folder, definition, why):
    folder.write("actors.toml", definition)
    ran = folder.json("run", "ship", code=1)
    assert why in ran["errors"][0]["message"]
    assert folder.json("show", ran["run"])["effects"]["publish#1"]["state"] == "not-done"
    assert not (folder.outside / "published").exists()


@pytest.mark.slow
def test_an_effect_that_a_person_settles_has_a_receipt_only_then(folder):
    folder.write("actors.toml", process(publish="run = 'exit 9'"))
    waiting = folder.start("run", "ship")
    [asked] = wait_for(lambda: folder.events("RunAsks"), 90)
    run = asked["stream"].removeprefix("run/")
    assert stages(folder.json("show", run)) == ["built"]
    folder.actors("resolve", run, "publish", "--as", "done")
    assert waiting.wait(60) == 0
    assert stages(folder.json("show", run)) == ["built", "published"]


@pytest.mark.slow
def test_the_flow_kit_releases_too(folder):
    folder.write(
        "ship.py",
        """
        import shutil, os
        from actors.flow import Field, Flow, manifest, python, shell

        app, made = Field("app", None), Field("made", None)

        def publish(ctx):
            shutil.copytree(ctx.release, os.environ["OUT"] + "/published")

        flow = Flow(
            shell("build", "echo the app > app.tar", artifacts={app: "app.tar"}),
            manifest("seal", [app], into=made),
            python(publish, effect="reconcilable", release=made, stage="deployed"),
        )
        """,
    )
    assert stages(folder.json("show", folder.json("run", "ship.py:flow")["run"])) == ["deployed"]
    folder.actors("verify", str(folder.outside / "published"), "--unauthenticated")


def test_check_names_each_misuse(folder):
    folder.write(
        "actors.toml",
        """
        [process.p]
        steps.a = { run = "true", stage = "built" }
        steps.b = { manifest = ["ap"], timeout = "1m" }
        steps.c = { run = "true", stage = "deployed" }
        steps.d = { builtin = "noop", release = "manifest" }
        """,
    )
    said = " ".join(it["message"] for it in folder.json("check", code=None)["problems"])
    for words in (
        "stores nothing", "a manifest of 'ap'", "'timeout', which a manifest", "not say of what",
        "changes the outside world", "has 'release', which is for",
    ):  # fmt: skip
        assert words in said


def test_the_vectors_of_rfc_8785():
    vectors = shared("vectors/rfc8785")
    inputs = list((vectors / "input").iterdir())
    assert len(inputs) >= 6
    for path in inputs:
        expected = (vectors / "output" / path.name).read_bytes()
        assert canonical(json.loads(path.read_bytes())) == expected, path.name
    for line in (vectors / "numbers.csv").read_text().split():
        bits, text = line.split(",")
        assert canonical(struct.unpack(">d", bytes.fromhex(bits.zfill(16)))[0]) == text.encode()


def test_an_integer_is_never_rounded():
    assert canonical({"n": [2**53 - 1, 2**53 + 1, -(10**20), True]}) == (
        b'{"n":[9007199254740991,"9007199254740993","-100000000000000000000",true]}'
    )
