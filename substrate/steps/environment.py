"""The variables that a step's process gets."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import json

from actors.reducers.errors import suggestion
from actors.reducers.graph.format import Binding
from actors.reducers.runs.job import Job
from actors.substrate.disk.artifacts import FileArtifacts
from actors.substrate.secrets import MOST_VALUE_BYTES, Secrets

# Git sets these for its hooks and aliases. They would point a step's git at the wrong files.
_GIT_LOCATIONS = {
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
}


class BindingError(Exception):
    """The message says which variable can't be set, and why."""


class Environments:
    """The engine's own environment is read once, when this is made."""

    def __init__(self, store: Path, root: Path, secrets: Secrets | None = None) -> None:
        self._secrets = secrets or Secrets(root)
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name not in _GIT_LOCATIONS and not name.startswith("ACTORS_")
        }
        self._store = os.fsencode(store.absolute())
        self._root = os.fsencode(root.absolute())
        self._artifacts = os.fsencode(FileArtifacts(store).folder)
        self._in_place = _encoded(inherited)
        self._in_worktree = _encoded(_without_checkout(inherited, root.resolve()))

    def edition(self) -> object:
        """It changes when a secret does. A process from an earlier one must take no new step."""
        return self._secrets.now()

    def of(self, job: Job, own: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
        """What the job inherits, its `own` variables, its secrets, and those that say who it is."""
        secrets = self._secrets.now()
        inherited = self._in_worktree if job.in_worktree else self._in_place
        if secrets.withheld:
            inherited = {name: inherited[name] for name in inherited.keys() - secrets.withheld}
        return {
            **inherited,
            **own,
            **{name.encode(): secrets.values[name] for name in job.node.secrets},
            b"ACTORS_ARTIFACTS": self._artifacts,
            b"ACTORS_STORE": self._store,
            b"ACTORS_ROOT": self._root,
            b"ACTORS_PYTHON": os.fsencode(sys.executable),
            b"ACTORS_ORDER": os.fsencode(job.order.id) if job.order else b"",
            b"ACTORS_RUN": job.run.encode(),
            b"ACTORS_STEP": job.step.encode(),
            b"ACTORS_ATTEMPT": b"%d" % job.attempt,
            b"ACTORS_FENCE": b"%d" % job.fence,
            **({b"ACTORS_IDEMPOTENCY_KEY": job.key.encode()} if job.key else {}),
            **({b"ACTORS_RELEASE": os.fsencode(job.handover.folder)} if job.handover else {}),
            **({b"ACTORS_TARGET": job.target.encode()} if job.target else {}),
        }


def bind(env: Mapping[str, str | Binding], given: Mapping[str, Any]) -> dict[bytes, bytes]:
    """A step's `env`, with its bindings looked up in the step's input."""
    variables = {}
    for name, value in env.items():
        found = value if isinstance(value, str) else _look_up(name, value.source, given)
        data = found.encode() if isinstance(found, str) else json.encode(found)
        if b"\0" in data or len(data) > MOST_VALUE_BYTES:
            fault = "holds a NUL" if b"\0" in data else f"is over {MOST_VALUE_BYTES // 1024} KiB"
            raise BindingError(
                f"the value for env.{name} {fault}, which a variable can't carry. "
                "Read it from the JSON file at $ACTORS_INPUT instead."
            )
        variables[name.encode()] = data
    return variables


def _look_up(name: str, source: str, given: Mapping[str, Any]) -> Any:
    part, _, field = source.partition(".")
    fields = given.get(part)
    if fields is None and part in ("order", "failure"):
        return ""  # the run has no order, or no failure led here
    if fields is not None and field in fields:
        return fields[field]
    known = [f"{part}.{field}" for part, fields in given.items() for field in fields or ()]
    raise BindingError(
        f"env.{name} is bound to {source!r}, which does not exist.{suggestion(source, known)}"
    )


def _without_checkout(env: dict[str, str], root: Path) -> dict[str, str]:
    """Leave out what would make Python in a worktree import the checkout's code."""

    def inside(entry: str) -> bool:
        return os.path.isabs(entry) and Path(os.path.realpath(entry)).is_relative_to(root)

    def is_its_virtualenv(folder: str) -> bool:
        if not os.path.isabs(folder) or not os.path.exists(f"{folder}/pyvenv.cfg"):
            return False
        return inside(folder) or _has_editable(Path(folder), root)

    env = dict(env)
    active = env.get("VIRTUAL_ENV", "")
    dropped_bin = None
    if inside(active) or is_its_virtualenv(active):
        dropped_bin = Path(env.pop("VIRTUAL_ENV"), "bin")
        env.pop("VIRTUAL_ENV_PROMPT", None)
    if "PATH" in env:
        env["PATH"] = os.pathsep.join(
            entry
            for entry in env["PATH"].split(os.pathsep)
            if Path(entry) != dropped_bin and not is_its_virtualenv(str(Path(entry).parent))
        )
    entries = env.pop("PYTHONPATH", "").split(os.pathsep)
    if kept := os.pathsep.join(entry for entry in entries if not inside(entry)):
        env["PYTHONPATH"] = kept
    return env


def _has_editable(virtualenv: Path, root: Path) -> bool:
    """Whether a virtualenv kept elsewhere, as Poetry's are, has the checkout installed in place."""
    for record in virtualenv.glob("lib/*/site-packages/*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            origin = json.decode(record.read_bytes())
            if origin["dir_info"]["editable"] and f"{origin['url']}/".startswith(
                f"{root.as_uri()}/"
            ):
                return True
    return False


def _encoded(env: Mapping[str, str]) -> dict[bytes, bytes]:
    return {os.fsencode(name): os.fsencode(value) for name, value in env.items()}
