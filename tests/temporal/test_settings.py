"""What needs no server."""

import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from actors.reducers.errors import ActorsError
from actors.reducers.surface.project import Layers, read_project
from actors.substrate.scratch import files
from tests.servers import Port
from tests.temporal.fleet import configure

KEY = 'secrets.KEY.env = "KEY"\n'
FAR = 'temporal.address = "temporal.example.invalid:7233"\n'
NEAR = 'temporal.address = "localhost:7233"\n'


def read(toml):
    return read_project(Layers({"actors.toml": toml.encode()}), {}).config.temporal


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('engine.runner = "temporal"', "It needs a server"),
        ('temporal.address = "https://example.invalid"', "host and port"),
        (NEAR + 'temporal.cert = "a.pem"', "both 'cert' and 'key'"),
        (NEAR + 'temporal.ca = "a.pem"\ntemporal.tls = false', "only with TLS"),
        (NEAR + 'temporal.secret = "KEY"', "not the name of a secret"),
        (FAR + KEY + 'temporal.secret = "KEY"\ntemporal.tls = false', "could read the key"),
        ('process.a = { builtin = "noop", requires = "gpu" }', "does not use"),
    ],
)
def test_a_mistake_is_named(toml, message):
    with pytest.raises(ActorsError, match=message):
        read(toml)


def test_tls_is_on_unless_the_server_is_on_this_machine():
    assert read(FAR).tls and not read(NEAR).tls and read(NEAR + 'temporal.ca = "a.pem"').tls


@pytest.fixture
def down():
    with closing(Port()) as port:
        yield SimpleNamespace(address=f"127.0.0.1:{port.number}")


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["local", "temporal"])
def test_a_step_in_this_machines_files_is_refused_if_it_lacks_a_tag(folder, down, runner):
    configure(folder, "[process.train]\nrun = 'touch made'\nrequires = 'gpu'", server=down)
    folder.write("actors.local.toml", f"engine.runner = '{runner}'")

    [error] = folder.json("run", "train", code=1)["errors"]

    assert "requires 'gpu', which this machine lacks" in error["message"]
    assert not (folder.root / "made").exists()


@pytest.mark.slow
@pytest.mark.parametrize("more", ["", 'temporal.ca = "README.md"'])
def test_doctor_finds_a_server_that_cannot_be_used(project, down, more):
    configure(project, "[process.job]\nrun = 'true'", more, down)
    project.commit()

    [problem] = (it for it in project.json("doctor", code=1)["problems"] if not it["warning"])

    assert f"Temporal at {down.address} can't be used" in problem["message"]


@pytest.mark.slow
def test_a_worker_says_what_it_lacks(folder, down):
    folder.write("actors.toml", "")
    assert 'runner = "temporal"' in folder.actors("worker", code=2).stderr

    without = "import sys; sys.modules['temporalio'] = None; import actors.cli.main as m; m.main()"
    command = [sys.executable, "-c", without, "worker"]
    configure(folder, "", server=down)
    done = subprocess.run(command, cwd=folder.root, capture_output=True, text=True)
    assert done.returncode == 2 and "[temporal]'" in done.stderr


@pytest.mark.parametrize("name", [b"../out", b"link/out", b"/out"])
def test_a_carried_file_stays_inside_its_folder(tmp_path, name):
    (inside := tmp_path / "inside").mkdir()
    (inside / "link").symlink_to(tmp_path)
    name = name.replace(b"/out", bytes(tmp_path / "out")) if name == b"/out" else name

    with pytest.raises(ActorsError):
        files.apply(str(inside), {name: files.Change(b"", files.Entry(0o100644, b"x"))})

    assert not (tmp_path / "out").exists()


def test_a_folder_that_is_too_large_to_carry_is_refused(tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(files.MOST_BYTES + 1)

    with pytest.raises(ActorsError, match="over 64 MiB"):
        files.read_folder(str(tmp_path))
