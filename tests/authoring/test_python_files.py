import psutil
import pytest

from actors.reducers.errors import InvalidError
from actors.substrate.authored import evaluating
from actors.substrate.authored.definitions import FileDefinitions
from tests.support import wait_for

FLOW = """
import os
from actors.flow import Flow, shell
from lib.words import WORD
with open("../outside/evaluations", "a") as log:
    print("once", file=log)
print("noise"); os.write(1, b"{ more noise")
flow = Flow(shell("a", f"echo {WORD} {open('data.txt').read()} {os.environ.get('WHO')}"))
"""


@pytest.fixture
def definitions(folder):
    folder.write("actors.toml", 'process.p = { file = "processes/p.py:flow" }')
    folder.write("processes/p.py", FLOW)
    folder.write("lib/words.py", "WORD = 'one'")
    folder.write("data.txt", "data")
    return lambda: FileDefinitions(folder.root, folder.root)


def command(definitions):
    return definitions.process("p").process.document.graphs["main"].nodes[0].impl.run


def test_a_file_is_evaluated_again_only_when_what_it_read_changes(folder, definitions):
    files = definitions()
    assert command(files) == "echo one data None"
    assert {"processes/p.py", "lib/words.py", "lib/__init__.py", "data.txt"} < {
        *files.config().files
    }
    folder.write("other.py", "")
    folder.write("actors.local.toml", "engine.jobs = 2")
    assert files.config().engine.jobs == 2
    assert len(folder.lines("evaluations")) == 1
    folder.write("lib/words.py", "WORD = 'two'")
    assert command(files) == "echo two data None"
    folder.write("lib/words/__init__.py", "WORD = 'new'")
    assert command(files) == "echo new data None"
    assert not list(folder.root.rglob("__pycache__"))


@pytest.mark.slow
def test_the_cache_spares_later_commands_and_is_never_stale(folder, definitions, monkeypatch, home):
    command(definitions())
    assert not list(home.rglob("flows/*")), "files this young could change unnoticed"
    monkeypatch.setattr(evaluating, "SETTLED_NS", 0)
    assert command(definitions()) == command(definitions())
    assert len(folder.lines("evaluations")) == 2
    monkeypatch.setenv("WHO", "me")
    assert command(definitions()) == "echo one data me"
    folder.write("data.txt", "DATA")
    assert command(definitions()) == "echo one DATA me"
    [kept] = home.rglob("flows/*")
    kept.write_text("{")
    assert command(definitions()) == "echo one DATA me"
    folder.write("lib/words.py", "import glob; WORD = len(glob.glob('*.md'))")
    assert command(definitions()) == "echo 0 DATA me"
    folder.write("new.md", "")
    assert command(definitions()) == "echo 1 DATA me"


def test_a_broken_file_is_not_run_on_every_look_and_a_repair_is_seen(folder, definitions):
    files = definitions()
    folder.write("processes/p.py", FLOW + "import missing")
    for _ in range(3):
        with pytest.raises(InvalidError, match=r"processes/p\.py:9: ModuleNotFoundError"):
            files.config()
    assert len(folder.lines("evaluations")) == 1
    folder.write("missing.py", "")
    assert command(files)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("\nimport lib\nlib.go()", "lib.py:2: ZeroDivisionError: division by zero\n  f.py:3: lib"),
        ("\nflow = (", "f.py:2: SyntaxError: '(' was never closed"),
        ("raise SystemExit(0)", "f.py:1: The file exited."),
        ("import os; os._exit(3)", "f.py: Python ended with code 3"),
        ("input()", "f.py:1: EOFError"),
        ("flow = 3", "f.py: 'flow' is a int"),
        ("from actors.flow import *; other = Flow(noop('a'))", "as in :other"),
        ("from actors import root; root.pinned('.', 'f.py')", "would never end"),
    ],
)
def test_a_failure_is_told_in_the_file_s_terms(folder, source, expected):
    folder.write("lib.py", "def go():\n    1 / 0\n")
    folder.write("f.py", source)
    [problem] = FileDefinitions(folder.root, folder.root).problems("f.py")
    assert expected in str(problem)


def test_a_slow_file_is_stopped_with_all_that_it_started(folder, monkeypatch):
    monkeypatch.setattr(evaluating, "LIMIT_S", 1)
    source = "import subprocess\nchild = subprocess.Popen(['sleep', '60'])\n"
    folder.write("f.py", source + "print(child.pid, file=open('pid', 'w'))\nchild.wait()")
    [problem] = FileDefinitions(folder.root, folder.root).problems("f.py")
    assert str(problem).startswith("f.py:4: The file was still running after 1 s.")
    pid = int((folder.root / "pid").read_text())

    def gone():
        try:
            return psutil.Process(pid).status() == "zombie"
        except psutil.NoSuchProcess:
            return True

    wait_for(gone)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["my-flow.py", "json.py", "../outside/f.py", "a b/f.py"])
def test_any_file_name_and_encoding_will_do(folder, name):
    folder.write(name, b"\xef\xbb\xbffrom actors.flow import *\r\nflow = Flow(noop('a'))\r\n")
    assert FileDefinitions(folder.root, folder.root).problems(name) == []


@pytest.mark.slow
def test_a_run_s_edit_of_an_imported_module_waits_for_a_person(project):
    project.write("actors.toml", 'process.p = { file = "p.py", merge = "auto" }')
    project.write("p.py", "from actors.flow import *; import c; flow = Flow(shell('a', c.RUN))")
    project.write("c.py", "RUN = 'echo \"#\" >> $ACTORS_ORDER.py'\n")
    project.order("c", kind="p")
    project.order("unrelated", kind="p")
    project.commit()
    project.actors("up", "--until-idle")
    assert project.statuses() == {"c": "review", "unrelated": "done"}
