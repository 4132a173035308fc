"""Every test gets an empty home and a bare environment, so none meets the machine's logins."""

import gc
import os
import signal

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from tests.support import Project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# It would also draw the literals of each module that is loaded, and so depend on earlier tests.
providers.HypothesisProvider._local_constants = providers.Constants()
# Background jobs ignore Ctrl-C, or a hangup, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
gc.disable()  # until the tests are collected, which makes millions of objects and little garbage


def pytest_collection_finish():
    gc.freeze()
    gc.enable()


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    (folder / ".gitconfig").write_text(
        "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
    )
    for name in list(os.environ):
        if name not in ("PATH", "TMPDIR") and not name.startswith("PYTEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return folder


@pytest.fixture
def folder(tmp_path):
    """A project that is not a repository."""
    project = Project(tmp_path.resolve() / "my project")
    project.root.mkdir()
    yield project
    project.stop()


@pytest.fixture
def project(folder):
    """A repository with one commit on main."""
    folder.git("init", "-q")
    folder.write("README.md", "A project.\n")
    folder.commit("Begin")
    return folder
