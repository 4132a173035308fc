"""Runs a user's Python file in a child process, and keeps the answer until its inputs change."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

import platformdirs
from msgspec import Struct, convert, field

from actors.reducers.errors import InvalidError, Problem
from actors.substrate.disk.stamps import SETTLED_NS, stamp
from actors.substrate.secrets import Secrets

LIMIT_S = 10.0
_NESTED = "ACTORS_EVALUATING"


class _Answer(Struct, frozen=True):
    """As actors/flow/evaluation.py gives it."""

    value: Any = None
    error: dict[str, str] | None = None
    files: dict[str, tuple[int, ...] | None] = field(default_factory=dict)
    own: tuple[str, ...] = ()  # those of the files that are the project's, from its root
    variables: dict[str, str] = field(default_factory=dict)
    complete: bool = False  # whether the answer follows from the files and variables alone

    def still_true(self) -> bool:
        return all(stamp(path) == seen for path, seen in self.files.items()) and all(
            sha256(ascii(os.environ.get(name)).encode()).hexdigest() == seen
            for name, seen in self.variables.items()
        )


class Evaluation:
    """What the variable `name` of the file at `path` holds."""

    def __init__(self, root: str, path: str, name: str, kind: Literal["process", "orders"]) -> None:
        self._root, self._path = root, os.path.abspath(path)
        self._command = [sys.executable, "-BPm", "actors.flow.evaluation", self._path, name, kind]
        began, before = time.monotonic(), stamp(path)
        self._answer = self._cached() if kind == "process" else self._evaluate()
        self._answer.files.setdefault(self._path, before)
        # No file shows that a missing library has come, or that the machine is less busy.
        self._retry_at = began + 5 + 30 * (time.monotonic() - began)
        self._watched = {self._path, *(os.path.join(root, own) for own in self.own)}

    @property
    def own(self) -> tuple[str, ...]:
        """The project's files that it imported or read, from the root."""
        return self._answer.own

    def value(self) -> Any:
        """Raise InvalidError if the file failed."""
        if error := self._answer.error:
            raise InvalidError([Problem("python", error["where"], error["message"])])
        return self._answer.value

    def unchanged(self) -> bool:
        if self._answer.error and time.monotonic() > self._retry_at:
            return False
        return all(stamp(path) == self._answer.files[path] for path in self._watched)

    def _cached(self) -> _Answer:
        key = ascii([self._root, self._command, os.environ.get("PYTHONPATH")])
        folder = platformdirs.user_cache_path("actors") / "flows"
        file = folder / sha256(key.encode()).hexdigest()
        with suppress(OSError, ValueError):
            if (answer := _parsed(file.read_bytes())).still_true():
                return answer
        began_ns, answer = time.time_ns(), self._evaluate()
        newest_ns = max((seen[0] for seen in answer.files.values() if seen), default=0)
        if answer.complete and not answer.error and began_ns - newest_ns > SETTLED_NS:
            with suppress(OSError):
                _save(file, self._output)
        return answer

    def _evaluate(self) -> _Answer:
        if _NESTED in os.environ:
            return self._failed(
                "A process file ran `actors` while it was being read, which would never end. "
                'Put that code under `if __name__ == "__main__":`.'
            )
        child = subprocess.Popen(
            [*self._command, f"{LIMIT_S:g}"],
            cwd=self._root,
            env=os.environ | {_NESTED: "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        with child:
            try:
                self._output, complaint = child.communicate(timeout=LIMIT_S + 2)
            except subprocess.TimeoutExpired:
                self._output = complaint = b""
            finally:
                with suppress(OSError):
                    os.killpg(child.pid, signal.SIGKILL)
        if leaked := Secrets(Path(self._root)).masks().found_in(self._output):
            return self._failed(
                f"What it declares holds the secret {min(leaked.values())}, which would be stored. "
                "List the secret under a step's `secrets`, and read it when the step runs."
            )
        with suppress(ValueError):
            return _parsed(self._output)
        if child.returncode in (-signal.SIGALRM, -signal.SIGKILL):
            return self._failed(f"The file was killed, or ran over {LIMIT_S:g} s. Make it lighter.")
        last_line = complaint.decode(errors="replace").strip().rpartition("\n")[2]
        return self._failed(
            f"Python ended with code {child.returncode} before the file did. "
            + (last_line or "Look for a crash or an os._exit() in what it runs.")
        )

    def _failed(self, message: str) -> _Answer:
        where = self._path.removeprefix(os.path.join(self._root, ""))
        return _Answer(error={"where": where, "message": message})


def _parsed(data: bytes) -> _Answer:
    # msgspec's parser refuses NaN, which should be reported at the line that wrote it.
    return convert(json.loads(data), _Answer)


def _save(file: Path, data: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as new:  # for its owner only
        new.write(data)
    os.replace(new.name, file)
