"""The values of a project's secrets, and the executor that keeps them out of results."""

import asyncio
import os
import stat
import threading
import time
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct, ValidationError, convert, to_builtins
from msgspec.structs import replace

from actors.ports.executor import Executor, Stop
from actors.reducers.config import Secret
from actors.reducers.errors import InvalidError, Problem
from actors.reducers.evidence.record import Evidence
from actors.reducers.masking import SHORTEST_BYTES, Masks
from actors.reducers.runs.job import Failed, Finished, Job, Result
from actors.reducers.surface.project import CONFIG_FILES, Layers
from actors.reducers.surface.sources import Spot
from actors.reducers.surface.tables.secrets import read_secrets
from actors.substrate.logins import logins_in

MOST_VALUE_BYTES = 120 * 1024  # Linux refuses a variable of 128 KiB
_FRESH_S = 0.01  # quick steps share one look at the files

_Stamp = tuple[int, int, int] | None


class Known(Struct, frozen=True, eq=False):
    """`masks` and `withheld` also cover what was a secret earlier in this process's life."""

    values: dict[str, bytes] = {}
    faults: dict[str, str] = {}  # why each of the other secrets has no value
    withheld: frozenset[bytes] = frozenset()  # the variables that no step inherits
    masks: Masks = Masks()

    def fault(self, names: Iterable[str]) -> str | None:
        """Why one of these has no value, if so."""
        for name in names:
            if name not in self.values:
                fix = "Add it to [secrets] in actors.toml."
                return self.faults.get(name, f"The secret {name} is not declared. {fix}")
        return None


class Secrets:
    """Any thread may use it. It reads [secrets] by itself, so a mistake elsewhere hides none."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._environment = dict(os.environb)
        self._config_files = [str(root / name) for name in CONFIG_FILES]
        self._declared: dict[str, Secret] = {}
        self._ever = set(logins_in(self._environment))
        self._lock = threading.Lock()
        self._fresh_until = 0.0
        known = Known(masks=Masks(sorted(self._ever)))
        self._state: tuple[Known, list[str], list[_Stamp]] = (known, self._config_files, [])

    def now(self, *, look: bool = False) -> Known:
        """The same object until a secret changes. Without `look` it may be 10 ms old."""
        began = time.monotonic()
        if look or began >= self._fresh_until:
            _, files, stamps = self._state
            if stamps != [_stamp(file) for file in files]:
                with self._lock:
                    self._reload()
            self._fresh_until = began + _FRESH_S
        return self._state[0]

    def masks(self) -> Masks:
        return self.now().masks

    def mask(self, name: str, value: str) -> None:
        """Keep it out of what is recorded, though it is no declared secret."""
        if len(data := os.fsencode(value)) >= SHORTEST_BYTES:
            with self._lock:
                self._ever.add((name, data))
                known = self._state[0]
                self._state = (replace(known, masks=Masks(sorted(self._ever))), *self._state[1:])

    def problems(self) -> list[Problem]:
        return [Problem("secret", "", fault, warning=True) for fault in self.now().faults.values()]

    def _reload(self) -> None:
        stamps = list(map(_stamp, self._config_files))
        with suppress(InvalidError, OSError):  # half-edited: the last declarations stand
            self._declared = self._declarations()
        paths = {n: self._path(s.file) for n, s in self._declared.items() if s.file}
        stamps += map(_stamp, paths.values())
        known = self._state[0]
        values, faults, withheld = {}, {}, known.withheld
        for name, secret in self._declared.items():
            withheld |= {name.encode(), (secret.env or name).encode()}
            try:
                value = _from_file(paths[name]) if secret.file else self._from_variable(secret)
                values[name] = _usable(value)
            except ValueError as error:
                faults[name] = f"The secret {name} {error}"
        if (values, faults, withheld) != (known.values, known.faults, known.withheld):
            self._ever |= values.items()
            known = Known(values, faults, withheld, Masks(sorted(self._ever)))
        self._state = (known, [*self._config_files, *paths.values()], stamps)

    def _declarations(self) -> dict[str, Secret]:
        contents = {file: Path(file).read_bytes() for file in self._config_files if _stamp(file)}
        if not any(b"secrets" in data for data in contents.values()):
            return {}
        return read_secrets(Spot(Layers(contents).sources, []))

    def _path(self, file: str) -> str:
        return os.path.join(self._root, os.path.expanduser(file))

    def _from_variable(self, secret: Secret) -> bytes:
        if value := self._environment.get(os.fsencode(secret.env or "")):
            return value
        raise ValueError(
            f"has no value: the variable {secret.env} was unset or empty when actors started. "
            "Export it, and start actors again."
        )


class SecretKeeper:
    """An executor that starts no step without its secrets, and masks what every step reports."""

    def __init__(self, inner: Executor, secrets: Secrets) -> None:
        self._inner = inner
        self._secrets = secrets

    def start(self, job: Job, done: Callable[[Result], None]) -> Stop:
        if job.node.secrets and (fault := self._secrets.now(look=True).fault(job.node.secrets)):
            asyncio.get_running_loop().call_soon(done, Failed("error", fault))
            return lambda: None
        return self._inner.start(job, partial(self._report, job, done))

    def _report(self, job: Job, done: Callable[[Result], None], result: Result) -> None:
        if isinstance(result, (Finished, Failed)) and result.evidence:
            result = _with_masked_evidence(result, result.evidence, self._secrets.masks())
        if isinstance(result, Finished):
            its_own_words = result.writes or result.outcome not in job.node.outcomes
            if its_own_words and (masks := self._secrets.masks()):
                result = _masked(result, job, masks)
        elif isinstance(result, Failed) and (masks := self._secrets.masks()):
            result = replace(result, message=masks.message(result.message))
        done(result)


def _with_masked_evidence(result: Finished | Failed, evidence: Evidence, masks: Masks) -> Result:
    try:
        masked = convert(masks.fields(to_builtins(evidence)), Evidence) if masks else evidence
    except ValidationError:
        message = "its evidence has a secret in an id or a digest. Keep secrets out of those."
        return Failed("error", message, result.exit_code)
    return replace(result, evidence=masked)


def _masked(result: Finished, job: Job, masks: Masks) -> Result:
    declared = result.outcome in job.node.outcomes
    outcome = result.outcome if declared else masks.text(result.outcome)
    try:
        return replace(result, outcome=outcome, writes=masks.fields(result.writes))
    except RecursionError:
        return Failed("error", "its writes are nested too deeply. Flatten them.", result.exit_code)


def _from_file(path: str) -> bytes:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # reading a pipe could hang the engine
            raise ValueError(f"has no value: {path} is not a plain file. Name one that is.")
        with open(path, "rb") as file:
            data = file.read(2 * MOST_VALUE_BYTES)
    except OSError as error:
        raise ValueError(
            f"has no value: {path} can't be read ({error.strerror}). Put the value in that file."
        ) from None
    if value := data.removeprefix(BOM_UTF8).rstrip(b"\r\n"):
        return value
    raise ValueError(f"has no value: {path} is empty. Put the value in that file.")


def _usable(value: bytes) -> bytes:
    if b"\0" in value:
        raise ValueError("holds a NUL, which a variable can't carry. Save it as UTF-8 text.")
    if len(value) > MOST_VALUE_BYTES:
        raise ValueError(
            f"is over {MOST_VALUE_BYTES // 1024} KiB, which a variable can't carry. "
            "Check that it names the right file."
        )
    if len(value.strip()) < SHORTEST_BYTES:
        raise ValueError(
            f"is shorter than {SHORTEST_BYTES} bytes, too short to tell from other text and mask. "
            "Use a longer one."
        )
    return value


def _stamp(path: str) -> _Stamp:
    if os.access(path, os.F_OK):  # cheaper than the exception
        try:
            status = os.stat(path)
        except OSError:
            return None
        return status.st_ctime_ns, status.st_size, status.st_ino
    return None
