"""The executor that stores a step's artifacts and sources, and checks those in its state."""

import asyncio
import errno
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import anyio
from msgspec.structs import replace

from actors.ports.executor import Executor, Stop
from actors.reducers.errors import ActorsError
from actors.reducers.evidence.provenance import Seen, Source
from actors.reducers.graph.format import Binding, Builtin, Rpc, Shell, Wasm
from actors.reducers.masking import Masks
from actors.reducers.runs.job import Failed, Finished, Job, Result, Stopped
from actors.substrate.disk.artifacts import DIGEST, PIECE_BYTES, FileArtifacts, digests_in
from actors.substrate.steps.following import Follow

T = TypeVar("T")

_SOURCE = "artifact."
_RELEASE = "release.d"  # which no variable is named
_THREADS = 4
_SEARCHED_BYTES = 2**14  # few, as each quote reads from near the one before
_FULL = (errno.ENOSPC, errno.EDQUOT)
_FULL_DISK_PAUSE_S = 1.0


class _StoppedError(Exception):
    pass


class ArtifactKeeper:
    """`scratch` is a folder in the store that goes when the engine does, however that ends."""

    def __init__(
        self,
        inner: Executor,
        follow: Follow,
        artifacts: FileArtifacts,
        scratch: Path,
        masks: Callable[[], Masks],
    ) -> None:
        self.inner = inner
        self.follow = follow
        self.artifacts = artifacts
        self.scratch = scratch
        self.masks = masks
        self.threads = anyio.CapacityLimiter(_THREADS)
        self._folder = str(artifacts.folder)

    def start(self, job: Job, done: Callable[[Result], None]) -> Stop:
        digests = self._digests(job)
        if not (digests or job.node.artifacts or job.handover or _bindings(job)):
            return _Plain(self, job, done).stop
        attempt = _Attempt(self, job, digests)
        return self.follow(attempt.report(done), attempt.stop)

    def _digests(self, job: Job) -> set[str]:
        if not job.state or job.node.impl is None or isinstance(job.node.impl, Builtin):
            return set()
        found = digests_in(job.state)
        return found if found and os.path.exists(self._folder) else set()


class _Plain:
    """An attempt that needs nothing here, unless its result turns out to have sources."""

    def __init__(self, keeper: ArtifactKeeper, job: Job, done: Callable[[Result], None]) -> None:
        self._keeper, self._job, self._done = keeper, job, done
        self._stopped = False
        self._stop: Stop | None = keeper.inner.start(job, self._ended)

    def stop(self) -> None:
        self._stopped = True
        if self._stop:
            self._stop()

    def _ended(self, result: Result) -> None:
        self._stop = None  # or the two would keep each other alive
        if not (type(result) is Finished and result.evidence and result.evidence.reported.sources):
            return self._done(result)
        attempt = _Attempt(self._keeper, self._job, set(), result)
        self._stop = self._keeper.follow(attempt.report(self._done), attempt.stop)
        if self._stopped:
            self._stop()


class _Attempt:
    def __init__(
        self, keeper: ArtifactKeeper, job: Job, digests: set[str], result: Result | None = None
    ) -> None:
        self._result = result
        self._keeper = keeper
        self._artifacts = keeper.artifacts
        self._job = job
        self._digests = digests
        self._copied: set[str] = set()
        self._stopped = asyncio.Event()
        self._stop_step: Stop | None = None
        self._cleanup = ExitStack()

    def stop(self) -> None:
        self._stopped.set()
        if self._stop_step:
            self._stop_step()

    async def report(self, done: Callable[[Result], None]) -> None:
        try:
            with self._cleanup:
                result = await self._perform()
        except _StoppedError:
            result = Stopped()
        except Exception as error:
            result = Failed("error", str(error))
        done(result)

    async def _run(self) -> Result:
        job = self._job
        try:
            if self._digests or job.handover or _bindings(job):
                job = await self._patiently(self._prepare)
        except (ActorsError, _StoppedError) as error:
            if not self._stopped.is_set():
                return Failed("refused" if job.key else "error", str(error))
        if self._stopped.is_set():
            return Stopped(started=not job.key)  # so an effect is known not to have been sent
        ended: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._stop_step = self._keeper.inner.start(job, ended.set_result)
        return await ended

    async def _perform(self) -> Result:
        result = self._result or await self._run()
        if not isinstance(result, Finished) or result.outcome == "failed":
            return result
        if self._digests:
            await self._patiently(self._check)  # it may have changed one, or read a changed one
        stored = {
            field: await self._patiently(partial(self._store, path))
            for field, path in self._job.node.artifacts.items()
        }
        if (evidence := result.evidence) and (sources := evidence.reported.sources):
            made = {reference["digest"] for reference in stored.values()}
            seen = await self._patiently(partial(self._see, sources, self._digests | made))
            result = replace(result, evidence=replace(evidence, seen=seen))
        return replace(result, writes=result.writes | stored)

    def _prepare(self) -> Job:
        """The job with paths for its bindings and its release, which it may move or remove."""
        # A digest that the store lacks may be the user's own data, and can't be misread.
        self._digests = set(filter(self._artifacts.has, self._digests))
        with ExitStack() as made:
            job = self._job
            if _bindings(job) or job.handover:
                temporary = TemporaryDirectory(dir=self._keeper.scratch, ignore_cleanup_errors=True)
                job = self._hand_over(Path(made.enter_context(temporary)))
            self._check(fully=bool(job.key))
            self._cleanup.push(made.pop_all())
        return job

    def _hand_over(self, folder: Path) -> Job:
        job, impl = self._job, self._job.node.impl
        if handover := job.handover:
            if not handover.release:
                raise ActorsError(handover.refusal)
            (release := folder / _RELEASE).mkdir()
            for file in handover.release.files:
                self._copy(file.digest, release / file.name)
            job = replace(job, handover=replace(handover, folder=str(release)))
        if bindings := _bindings(job):
            assert isinstance(impl, Shell | Rpc | Wasm)
            paths = {name: self._link(field, folder / name) for name, field in bindings.items()}
            impl = replace(impl, env=impl.env | paths)
        if isinstance(impl, Wasm):
            impl = replace(impl, folders={**impl.folders, str(folder): "read"})
        return replace(job, node=replace(job.node, impl=impl))

    def _link(self, field: str, folder: Path) -> str:
        match self._job.state.get(field):
            case None:
                return ""
            case {"digest": str(digest), "name": str(name)} if _is_reference(digest, name):
                folder.mkdir()
                if self._job.key:  # through a link, an effect would see later writes to the store
                    self._copy(digest, folder / name)
                else:
                    self._artifacts.require_whole(digest)
                    os.link(self._artifacts.folder / digest, folder / name)
                return str(folder / name)
        raise ActorsError(
            f"env.{folder.name} is bound to the artifact in {field!r}, but that field holds "
            f"something else. Fill it with `artifacts`, or bind to 'state.{field}'."
        )

    def _copy(self, digest: str, path: Path) -> None:
        self._artifacts.rehash(digest, path, self._stopped.is_set)
        self._copied.add(digest)

    def _check(self, *, fully: bool = False) -> None:
        for digest in self._digests - self._copied:
            if fully:
                self._artifacts.rehash(digest, stopped=self._stopped.is_set)
            else:
                self._artifacts.require_whole(digest)

    def _store(self, path: str) -> dict[str, Any]:
        digest, size = self._keep(path)
        return {"digest": digest, "size": size, "name": os.path.basename(path)}

    def _keep(self, path: str) -> tuple[str, int]:
        return self._artifacts.put(self._pieces(path), self._keeper.scratch)

    def _see(self, sources: Sequence[Source], digests: set[str]) -> tuple[Seen, ...]:
        from actors.substrate.evidence.sources import see

        sizes = {digest: (self._artifacts.folder / digest).stat().st_size for digest in digests}
        return see(sources, sizes, self._keep_source, self._read)

    def _keep_source(self, path: str) -> Seen:
        try:
            if _is_internal(self._job.folder, path, self._artifacts.folder.parent):
                return Seen(fault=f"is {path!r}, which belongs to git or to the engine's store")
            return Seen(*self._keep(path))
        except _UnfitError as error:
            return Seen(fault=f"is {path!r}, which {error.fault}")
        except (OSError, ValueError) as error:
            if getattr(error, "errno", None) in _FULL:
                raise
            return Seen(fault=f"is {path!r}, which can't be read")

    def _read(self, digest: str, start: int, stop: int) -> Iterator[bytes]:
        with open(self._artifacts.folder / digest, "rb", buffering=0) as file:
            file.seek(start)
            while piece := file.read(min(_SEARCHED_BYTES, stop - file.tell())):
                if self._stopped.is_set() and file.tell() > PIECE_BYTES:
                    raise _StoppedError
                yield piece

    def _pieces(self, path: str) -> Iterator[bytes]:
        source, masks = _located(self._job.folder, path), self._keeper.masks()
        with source.open("rb") as file:
            before, overlap = os.fstat(file.fileno()), b""
            while piece := file.read(PIECE_BYTES):
                if self._stopped.is_set() and file.tell() > PIECE_BYTES:
                    raise _StoppedError
                if masks:
                    searched = overlap + piece
                    for name in masks.found_in(searched).values():
                        raise _UnfitError(path, f"holds the secret {name}. Keep that out of it.")
                    overlap = searched[-masks.longest :]
                yield piece
            after = os.fstat(file.fileno())
        if (before.st_mtime_ns, before.st_size) != (after.st_mtime_ns, after.st_size):
            raise _UnfitError(
                path, "changed while it was being stored. Let no other step write it."
            )

    async def _patiently(self, work: Callable[[], T]) -> T:
        """Do it on a thread, and again for as long as the disk is full."""
        while True:
            try:
                return await anyio.to_thread.run_sync(work, limiter=self._keeper.threads)
            except OSError as error:
                if error.errno not in _FULL:
                    cause = f"{error.filename or self._artifacts.folder}: {error.strerror}"
                    raise ActorsError(f"An artifact is out of reach. {cause}.") from error
            with anyio.move_on_after(_FULL_DISK_PAUSE_S):
                await self._stopped.wait()
                raise _StoppedError


def _is_reference(digest: str, name: str) -> bool:
    return bool(DIGEST.fullmatch(digest)) and name not in ("", ".", "..") and "/" not in name


def _bindings(job: Job) -> dict[str, str]:
    """By variable, the state field whose artifact it names."""
    if not (env := getattr(job.node.impl, "env", None)):
        return {}
    return {
        name: value.source.removeprefix(_SOURCE)
        for name, value in env.items()
        if isinstance(value, Binding) and value.source.startswith(_SOURCE)
    }


def _located(folder: str, path: str) -> Path:
    source = Path(os.path.realpath(os.path.join(folder, path)))
    if not source.is_relative_to(os.path.realpath(folder)):
        raise _UnfitError(path, "is a link that leaves the step's folder. Copy the file there.")
    try:
        mode = source.stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        raise _UnfitError(
            path, "does not exist. Have the step write it, or mend the path."
        ) from None
    if not stat.S_ISREG(mode):
        raise _UnfitError(path, "is not a plain file. Pack a folder into one, as with tar.")
    return source


def _is_internal(folder: str, path: str, store: Path) -> bool:
    """A checkout holds these too, with their tokens and the artifacts of other runs."""
    top, store = Path(os.path.realpath(folder)), store.resolve()
    source = Path(os.path.realpath(top / path))
    if not source.is_relative_to(top):
        return False
    in_store = source.is_relative_to(store) and not top.is_relative_to(store)
    return in_store or ".git" in map(str.casefold, source.relative_to(top).parts)


class _UnfitError(ActorsError):
    def __init__(self, path: str, reason: str) -> None:
        super().__init__(f"The artifact {path} {reason}")
        self.fault = reason.partition(". ")[0]
