"""An artifact is on the server before the log names it, and on this host before a step needs it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from functools import partial
from hashlib import sha256

from anyio import to_thread

from actors.ports.executor import Executor, Stop
from actors.reducers.errors import ActorsError
from actors.reducers.runs.job import Failed, Finished, Job, Result, Stopped
from actors.substrate.disk.artifacts import DIGEST, FileArtifacts, digests_in
from actors.substrate.postgres.database import Database
from actors.substrate.postgres.files import MOST_BYTES

_SEND = """INSERT INTO artifacts VALUES ($1, $2, now())
    ON CONFLICT (digest) DO UPDATE SET stored = now()"""


class SharedArtifacts:
    def __init__(self, database: Database, local: FileArtifacts) -> None:
        self.database = database
        self._local = local

    async def read(self, digest: str) -> AsyncIterator[bytes]:
        await self.bring([digest] if DIGEST.fullmatch(digest) else [])
        async for piece in self._local.read(digest):
            yield piece

    def absent(self, state: object) -> set[str]:
        return {digest for digest in digests_in(state) if not self._local.has(digest)}

    async def bring(self, digests: Iterable[str]) -> None:
        query = "SELECT data FROM artifacts WHERE digest = $1"
        for digest in digests:
            if not self._local.has(digest):
                for [data] in await self.database.read(query, digest):
                    await to_thread.run_sync(self._local.put, [data], self._local.folder.parent)

    async def send(self, digest: str, size: int) -> None:
        if size <= MOST_BYTES:
            data = await to_thread.run_sync((self._local.folder / digest).read_bytes)
            await self.database.write(_SEND, digest, data)

    async def keep(self, data: bytes) -> None:
        """Store it on the server alone."""
        await self.database.write(_SEND, sha256(data).hexdigest(), data)


class ArtifactCarrier:
    """An executor that does so around each step."""

    def __init__(self, inner: Executor, artifacts: SharedArtifacts) -> None:
        self._inner = inner
        self._artifacts = artifacts

    def start(self, job: Job, done: Callable[[Result], None]) -> Stop:
        done = partial(self._send_then, job, done)
        if not (job.state and (absent := self._artifacts.absent(job.state))):
            return self._inner.start(job, done)
        stops: list[Stop] = []

        def begin(bringing: asyncio.Task[None]) -> None:
            if bringing.cancelled() or stops:
                done(Stopped(started=False))
            elif error := bringing.exception():
                done(_failure(error))
            else:
                stops.append(self._inner.start(job, done))

        def stop() -> None:
            if not stops:
                stops.append(lambda: None)
                task.cancel()
            stops[0]()

        task = self._artifacts.database.spawn(self._artifacts.bring(absent))
        task.add_done_callback(begin)
        return stop

    def _send_then(self, job: Job, done: Callable[[Result], None], result: Result) -> None:
        async def send(stored: dict[str, int]) -> None:
            try:
                for digest, size in stored.items():
                    await self._artifacts.send(digest, size)
            except (ActorsError, OSError) as error:
                return done(_failure(error))
            done(result)

        if isinstance(result, Finished) and (stored := _stored(job, result)):
            self._artifacts.database.spawn(send(stored))
        else:
            done(result)


def _stored(job: Job, result: Finished) -> dict[str, int]:
    """The sizes of its artifacts, sources and manifest, by digest."""
    if result.outcome == "failed" or not (job.node.artifacts or result.evidence):
        return {}
    if result.evidence and (release := result.evidence.release):
        return {it.digest: it.size for it in (release.manifest, release.signature) if it}
    seen = result.evidence.seen if result.evidence else ()
    made = (result.writes[field] for field in job.node.artifacts)
    return {it["digest"]: it["size"] for it in made} | {
        it.digest: it.size for it in seen if it.digest
    }


def _failure(error: BaseException) -> Failed:
    return Failed("error", f"An artifact is out of reach. {error}")
