import asyncio
import errno
import json
import os
import subprocess
from hashlib import sha256

import pytest

import actors
from actors.substrate.disk.artifacts import PIECE_BYTES, FileArtifacts
from tests.support import ACTORS

DATA = bytes(range(256)) * 9000
DIGEST = sha256(DATA).hexdigest()
REFERENCE = {"digest": DIGEST, "size": len(DATA), "name": "report.bin"}
MAKE = """\
[process.p.steps.make]
run = 'mkdir -p out; cp "$OUT/data" out/report.bin'
artifacts = { report = "out/report.bin" }
"""
READER = """
[process.read]
workspace = "none"
state.report = {}
env = { REPORT = { from = "artifact.report" } }
run = '%s'
"""


@pytest.fixture(autouse=True)
def data(folder, monkeypatch):
    (folder.outside / "data").write_bytes(DATA)
    monkeypatch.setenv("OUT", str(folder.outside))


def read(project, code=0, report=REFERENCE):
    return project.json("run", "read", "--input", json.dumps({"report": report}), code=code)


def failure(run):
    return run["errors"][0]["message"]


@pytest.mark.slow
def test_the_bytes_reach_later_steps_other_workspaces_and_people(project):
    project.write(
        "steps.py",
        """
        import os, pathlib
        def size(ctx):
            path = pathlib.Path(os.environ["ACTORS_ARTIFACTS"], ctx.state["report"]["digest"])
            return {"size": len(path.read_bytes())}
        """,
    )
    later = '[process.p.steps.size]\npython = "steps:size"\nwrites = "size"\nneeds = "make"\n'
    project.write("actors.toml", MAKE + later + READER % 'mv "$REPORT" "$OUT"')
    assert project.json("run", "p")["state"] == {"report": REFERENCE, "size": len(DATA)}
    (project.root / "out/report.bin").write_text("changed since")
    read(project)
    assert (project.outside / "report.bin").read_bytes() == DATA
    printed = subprocess.run([ACTORS, "artifact", DIGEST], cwd=project.root, capture_output=True)
    assert printed.stdout == DATA
    assert "is not in the store" in project.actors("artifact", "0" * 64, code=1).stderr
    assert "is not a digest" in project.actors("artifact", "../log", code=2).stderr


@pytest.mark.slow
def test_a_step_that_alters_one_fails_and_so_do_its_readers(project):
    spoil = 'echo ran >> "$OUT/ran"; chmod u+w "$REPORT"; printf X 1<> "$REPORT"'
    project.write("actors.toml", MAKE + READER % spoil)
    project.actors("run", "p")
    assert "was changed after it was stored" in failure(read(project, code=1))
    assert "was changed after it was stored" in failure(read(project, code=1))
    assert project.lines("ran") == ["ran"]
    assert project.actors("artifact", DIGEST, code=1).stdout == ""
    project.actors("run", "p")
    assert project.json("artifact", DIGEST) == {"digest": DIGEST, "size": len(DATA)}


@pytest.mark.slow
def test_a_store_that_lost_its_file_times_is_still_good(project):
    project.write("actors.toml", MAKE + READER % 'cmp "$REPORT" "$OUT/data"')
    project.actors("run", "p")
    os.utime(project.root / ".git/actors/artifacts" / DIGEST)
    read(project)
    assert "holds something else" in failure(read(project, 1, REFERENCE | {"name": "../x"}))
    assert "is not in the store" in failure(read(project, 1, REFERENCE | {"digest": "0" * 64}))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("true", "The artifact a does not exist"),
        ("mkfifo a", "is not a plain file"),
        ('ln -s "$OUT/data" a', "leaves the step's folder"),
        (f"head -c {PIECE_BYTES - 5} /dev/zero > a; echo $TOKEN >> a", "holds the secret TOKEN"),
        ("touch a; exit 3", "exited with code 3"),
    ],
)
def test_what_is_not_stored(project, monkeypatch, script, cause):
    monkeypatch.setenv("TOKEN", "tok-4f9a81c2d7")
    project.write(
        "actors.toml",
        f"""
        secrets.TOKEN = {{ env = "TOKEN" }}
        process.p = {{ run = '{script}', artifacts.a = "a", secrets = "TOKEN" }}
        """,
    )
    assert cause in failure(project.json("run", "p", code=1))
    assert not (project.root / ".git/actors/artifacts").exists()


def test_check_refuses_a_path_outside_the_folder_and_an_unknown_field(folder):
    folder.write(
        "actors.toml",
        """
        [process.p]
        run = "true"
        artifacts = { a = "../a", b = "/b", c = "out/" }
        env = { D = { from = "artifact.d" } }
        """,
    )
    assert len(folder.json("check", code=1)["problems"]) == 4


@pytest.fixture
def disk(monkeypatch):
    """Storing fails for as long as `disk.full` is set."""

    class Disk:
        full, refusals = True, 0

        async def until_refused(self):
            async with asyncio.timeout(30):
                while not self.refusals:
                    await asyncio.sleep(0.01)

    def put(self, pieces, scratch):
        def filling():
            yield from pieces
            if disk.full:
                disk.refusals += 1
                raise OSError(errno.ENOSPC, "No space left on device")

        return real_put(self, filling(), scratch)

    disk, real_put = Disk(), FileArtifacts.put
    monkeypatch.setattr(FileArtifacts, "put", put)
    return disk


async def test_a_full_disk_waits_and_an_engine_can_stop_meanwhile(project, disk):
    project.write("actors.toml", MAKE)
    async with actors.open(project.root) as engine:
        id = (await engine.start("p")).id
        await disk.until_refused()
    disk.refusals = 0
    async with actors.open(project.root) as engine:
        run = await engine.resume(id)
        await disk.until_refused()
        disk.full = False
        assert (await run.result()).state == {"report": REFERENCE}
        assert not list((project.root / ".git/actors").rglob("*.artifact"))


@pytest.mark.slow
async def test_an_engine_can_stop_while_a_source_waits_for_space(project, disk):
    project.write("steps.py", "def cite(ctx): ctx.source('readme', 'README.md')")
    project.write("actors.toml", 'process.p.python = "steps:cite"')
    async with actors.open(project.root) as engine:
        id = (await engine.start("p")).id
        await disk.until_refused()
    [ended] = project.events("AttemptEnded")
    assert ended["data"]["result"]["type"] == "Stopped"
    disk.full = False
    async with actors.open(project.root) as engine:
        assert (await (await engine.resume(id)).result()).status == "succeeded"
