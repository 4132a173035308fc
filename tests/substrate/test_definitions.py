import os
import time

import pytest

from actors.reducers.config import Config
from actors.reducers.errors import InvalidError, UsageError
from actors.reducers.surface.sources import MAX_BYTES
from actors.substrate.authored import definitions as module
from actors.substrate.authored.definitions import FileDefinitions


@pytest.fixture
def definitions(folder):
    return FileDefinitions(folder.root, folder.root / "sub")


def command(pinned, graph="main"):
    return pinned.process.document.graphs[graph].nodes[0].impl.run


def test_without_a_file_the_defaults_apply_until_one_appears(folder, definitions):
    assert definitions.config() == Config(files=("actors.toml", "actors.local.toml"))
    assert definitions.config() is definitions.config()
    folder.write("actors.toml", "engine.jobs = 2")
    assert definitions.config().engine.jobs == 2


def test_the_local_file_overrides_key_by_key_and_owns_its_errors(folder, definitions):
    folder.write("actors.toml", '[engine]\njobs = 2\ngrace = "1s"\n[process.p]\nrun = "a"')
    folder.write("actors.local.toml", 'engine.jobs = 9\nprocess.p.merge = "auto"')
    engine, pinned = definitions.config().engine, definitions.process("p")
    assert (engine.jobs, engine.grace) == (9, "1s")
    assert (command(pinned), pinned.process.merge) == ("a", "auto")
    folder.write("actors.local.toml", "\n\nengine.jobs = 0")
    assert [problem.where for problem in definitions.problems()] == ["actors.local.toml:3"]
    with pytest.raises(InvalidError):
        definitions.process("p")


def test_an_edit_that_leaves_the_same_stat_is_seen(folder, definitions, monkeypatch):
    path = folder.write("actors.toml", 'process.p.run = "a"')
    stat, frozen = os.stat, os.stat(path)
    monkeypatch.setattr(os, "stat", lambda p, **k: frozen if p == str(path) else stat(p, **k))
    assert command(definitions.process("p")) == "a"
    path.write_text('process.p.run = "b"')
    assert command(definitions.process("p")) == "b"


def test_settled_files_are_not_opened_until_they_change(folder, definitions, monkeypatch):
    path = folder.write("actors.toml", 'process.p.run = "a"')
    monkeypatch.setattr(time, "time_ns", lambda: int((time.time() + 60) * 1e9))
    pinned = definitions.process("p")
    with monkeypatch.context() as patch:
        patch.setattr(module, "open", lambda *_: pytest.fail("read again"), raising=False)
        assert definitions.process("p") is pinned
    path.write_text('process.p.run = "bb"')
    assert command(definitions.process("p")) == "bb"


def test_a_file_is_relative_to_cwd_and_follows_edits_to_what_it_calls(folder, definitions):
    folder.write("actors.toml", 'process.inner.file = "processes/inner.toml"')
    folder.write("processes/inner.toml", 'run = "a"')
    folder.write("sub/my job.toml", 'call = "inner"')
    assert definitions.process("my job.toml").process.name == "my job"
    assert "processes/inner.toml" in definitions.config().files
    folder.write("processes/inner.toml", 'run = "b"')
    assert command(definitions.process("my job.toml"), "inner") == "b"


def test_a_file_that_calls_nothing_needs_no_sound_configuration(folder, definitions):
    folder.write("actors.toml", "broken")
    folder.write("sub/p.toml", 'run = "a"')
    assert command(definitions.process("p.toml")) == "a"
    assert definitions.problems("p.toml") == []
    assert [problem.where for problem in definitions.problems("../actors.toml")] == [
        "actors.toml:1"
    ]


def test_a_file_saved_on_windows_gives_the_same_process(folder, definitions):
    text = '[process.p]\nrun = """\necho é\necho b\n"""\n'
    folder.write("actors.toml", text.encode())
    digest = definitions.process("p").digest
    folder.write("actors.toml", text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert definitions.process("p").digest == digest
    folder.write("actors.toml", text.encode("cp1252"))
    assert "actors.toml:3: The file is not UTF-8" in str(definitions.problems()[0])


def test_what_is_missing_or_unreadable_is_named(folder, definitions):
    path = folder.write("actors.toml", 'process.docs.run = "a"')
    with pytest.raises(UsageError, match="Did you mean 'docs'"):
        definitions.process("doc")
    with pytest.raises(UsageError, match=r"Can't read gone\.json: No such file"):
        definitions.process("gone.json")
    path.write_text('process.p.file = "gone.json"')
    assert "actors.toml:1: process.p.file: Can't read gone.json" in str(definitions.problems()[0])
    os.truncate(path, MAX_BYTES + 1)
    assert "larger than 32 MiB" in definitions.problems()[0].message
    path.unlink()
    path.mkdir()
    assert "Is a directory" in definitions.problems()[0].message


def test_a_warning_is_given_once_where_it_was_written(folder, definitions):
    folder.write(
        "actors.toml",
        """\
        process.outer.call = "racy"
        process.calm.run = "x"
        [process.racy]
        steps.a = { run = "x", stdout = "out" }
        steps.b = { run = "x", stdout = "out" }
        """,
    )
    [warning] = definitions.problems()
    assert warning.warning
    assert warning.message.startswith("process.racy.steps.")
    assert definitions.problems("outer") == [warning]
    assert definitions.problems("calm") == []
