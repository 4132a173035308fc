"""The projects of the survey. Each is large in another way."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from _history import History, history
from _support import ACTORS, commit
from backlog import backlog

_CONFIG = """
[engine]
breaker = 0

[control]
listen = "127.0.0.1:0"

[process.edit]
run = 'echo "$ACTORS_ORDER" > "$ACTORS_ORDER.txt"'
stdout = "said"

[process.ask]
workspace = "none"
steps.may = { approval = "May I?" }
steps.wait = { builtin = "signal", needs = "may" }

[process.doubt]
workspace = "none"
steps.pay = { run = "false", effect = "reconcilable" }

[process.fails]
workspace = "none"
steps.first = { builtin = "noop" }
steps.second = { builtin = "fail", needs = "first" }

[process.litters]
run = "rm -r work; false"

[process.ship]
workspace = "none"
steps.build = { run = "echo app > app.txt", artifacts = { app = "app.txt" } }
steps.seal = { manifest = ["app"], needs = "build" }
"""
_LONG_BODY = "".join(
    f"- [ ] Make `src/p{n}/m{n}.py` handle a slow reply, and say so in the log if it gives up.\n"
    for n in range(200)
)
_PARKED_TOGETHER = 200


def _project(open_orders: int, closed: int) -> AbstractContextManager[History]:
    files = backlog(open_orders)
    files["actors.toml"] += _CONFIG
    return history(closed, firings=closed // 2, small_runs=5 * closed, files=files)


def tiny() -> AbstractContextManager[History]:
    return _project(5, 2)


def old() -> AbstractContextManager[History]:
    """7,000 open and 7,000 closed orders, and 875,000 events."""
    return _project(7000, 7000)


@contextmanager
def wide() -> Iterator[History]:
    """50,000 source files, 2,000 parked orders and a chain of 2,000 more, all of 18 kB."""
    with tiny() as made:
        for n in range(50_000):
            file = made.root / f"src/p{n % 500}/q{n % 7}/m{n}.py"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"x = {n}\n" * 20)
        for n in range(2000):
            links = f"D-{n - 1}, D-{n // 2}" if n else "P-0"
            _write(made.root, f"D-{n}", f"depends_on: [{links}]", _LONG_BODY)
        _park(made.root, range(2000), "fails", _LONG_BODY)
        yield made


@contextmanager
def parked() -> Iterator[History]:
    """1,000 parked orders, each with its worktree."""
    with tiny() as made:
        for start in range(0, 1000, _PARKED_TOGETHER):
            _park(made.root, range(start, start + _PARKED_TOGETHER), "litters", "")
        yield made


def _write(root: Path, id: str, field: str, body: str) -> None:
    text = f"---\nid: {id}\ntitle: Order {id}\nstatus: ready\n{field}\n---\n{body}"
    (root / "work" / f"{id}.md").write_text(text)


def _park(root: Path, numbers: range, kind: str, body: str) -> None:
    for n in numbers:
        _write(root, f"P-{n}", f"kind: {kind}", body)
    commit(root)
    command = [ACTORS, "up", "--until-idle", "--no-http", *(f"--only=P-{n}" for n in numbers)]
    said = subprocess.run(command, cwd=root, stdout=subprocess.PIPE, text=True, check=False).stdout
    assert f"{numbers.stop} parked" in said, said[-1000:]


LARGE: dict[str, Callable[[], AbstractContextManager[History]]] = {
    "old": old,
    "wide": wide,
    "parked": parked,
}
