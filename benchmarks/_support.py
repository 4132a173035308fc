"""Scratch projects, engines and measures. Set TMPDIR to a real disk, or fsync costs nothing."""

import os
import resource
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median

import httpx
import psutil

ACTORS = str(Path(sys.executable).with_name("actors"))
_PATIENCE_S = 900
# An installed package has its bytecode, so commands must not be timed compiling themselves.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@contextmanager
def scratch(files: Mapping[str, str], *, git: bool = True) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(HOME=home, XDG_DATA_HOME=home, XDG_STATE_HOME=home)
        root = Path(home, "project")
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        if git:
            run(root, "git", "init", "-q", "-b", "main")
            commit(root)
        yield root


def commit(root: Path) -> None:
    run(root, "git", "add", "-A")
    identity = ("-c", "user.name=Bench", "-c", "user.email=bench@example.invalid")
    run(root, "git", *identity, "-c", "gc.auto=0", "commit", "-qm", "Orders")


def run(root: Path, *command: str) -> str:
    return subprocess.check_output(command, cwd=root, input="", text=True)


def measure(root: Path, *command: str, repeats: int = 1) -> tuple[float, float]:
    """The median wall and CPU times of a command."""
    walls, cpus = [], []
    for _ in range(repeats):
        began, cpu = time.perf_counter(), _children_cpu_s()
        run(root, *command)
        walls.append(time.perf_counter() - began)
        cpus.append(_children_cpu_s() - cpu)
    return median(walls), median(cpus)


def seconds(root: Path, *command: str, repeats: int = 1) -> float:
    return measure(root, *command, repeats=repeats)[0]


def _children_cpu_s() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def cpu_s(process: psutil.Process) -> float:
    """Linux counts it exactly. Elsewhere it comes in ticks of 10 ms."""
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    exact = sum(int(it.read_text().split()[0]) for it in threads) / 1e9
    return exact or sum(process.cpu_times()[:2])


@contextmanager
def engine(root: Path, *options: str) -> Iterator[tuple[psutil.Process, float]]:
    """`actors up`, and how long it took to say that it is ready."""
    began = time.perf_counter()
    command, env = [ACTORS, "up", *options], os.environ | {"PYTHONUNBUFFERED": "1"}
    with (Path.home() / "output").open("w+") as output:
        process = subprocess.Popen(command, cwd=root, env=env, stdout=output)
        try:
            while "Watching" not in Path(output.name).read_text():
                assert process.poll() is None
                time.sleep(0.005)
            yield psutil.Process(process.pid), time.perf_counter() - began
        finally:
            process.terminate()
            process.wait()


def client(root: Path) -> httpx.Client:
    address, token = (
        (root / ".git/actors/http" / name).read_text().strip() for name in ("address", "token")
    )
    headers = {"authorization": f"Bearer {token}"}
    return httpx.Client(base_url=address, headers=headers, trust_env=False, timeout=60)


def report(name: str, value: float, unit: str, target: float | None = None, more: str = "") -> None:
    verdict = "" if target is None else f"{'within' if value <= target else 'OVER'} {target:g}"
    print(f"  {name:<44}{value:8.2f} {unit:<3} {verdict:<11} {more}".rstrip(), flush=True)


def mb(process: psutil.Process) -> float:
    return float(process.memory_info().rss / 1e6)


def cpu_percent(process: psutil.Process, span_s: float) -> float:
    before = cpu_s(process)
    time.sleep(span_s)
    return (cpu_s(process) - before) / span_s * 100


def await_events(root: Path, type: str, count: int) -> None:
    deadline = time.perf_counter() + _PATIENCE_S
    with closing(sqlite3.connect(root / ".git/actors/log.db")) as log:
        query = "SELECT count(*) FROM records WHERE type = ?"
        while log.execute(query, (type,)).fetchall()[0][0] < count:
            assert time.perf_counter() < deadline, f"fewer than {count} of {type}"
            time.sleep(0.1)
