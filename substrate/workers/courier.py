"""The Courier port on parcels. Number 0 goes to the worker, and its reports follow from 1.

A worker that lacks a worktree's commits says in a report which it has, and gets the rest as -1.
"""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from msgspec import Struct, msgpack
from msgspec.structs import replace

from actors.ports.courier import Arrival, Stay
from actors.ports.workers import Parcels
from actors.reducers.errors import ActorsError, UnavailableError
from actors.reducers.offers import Lodging
from actors.reducers.runs.job import Job
from actors.reducers.runs.machine import SETUP
from actors.substrate.disk.anchor import make_below
from actors.substrate.scratch import files
from actors.substrate.scratch.files import Change, Entry
from actors.substrate.steps.outputs import FileOutputs, OutputWriter, read_part
from actors.substrate.workers.copies import Copies, Visit
from actors.substrate.workers.excludes import adopt_excludes, own_excludes
from actors.substrate.workers.originals import Original
from actors.substrate.workers.packs import Homeward, Outward

T = TypeVar("T")

_FAILURE_BYTES = 2**18
_FIRST, _COMMITS = 0, -1


class _Parcel(Struct, frozen=True, omit_defaults=True):
    """To the worker. `output` is the end of that of the failure which led to the step."""

    site: str = ""
    output: bytes = b""
    changes: dict[bytes, Change] = {}
    worktree: Outward | None = None
    pack: bytes = b""
    refusal: str = ""
    excludes: bytes = b""


class _Report(Struct, frozen=True, omit_defaults=True):
    output: bytes = b""
    changes: dict[bytes, Change] = {}
    work: Homeward | None = None
    haves: list[str] | None = None


@dataclass
class _Trip:
    number: int = 1  # of the next report
    # On the engine:
    stay: Stay | None = None
    latest: _Report = field(default_factory=_Report)
    # On the worker:
    parcel: _Parcel | None = None
    offset: int | None = None  # of the output that has been reported, if it is to be
    reported_s: float = 0
    is_over: bool = False
    unsent: bytes = b""  # a put that may have landed is repeated with the same bytes
    began_with: dict[bytes, Entry] = field(default_factory=dict)
    haves: list[str] | None = None  # to report
    awaits_commits: bool = False
    visit: Visit | None = None


@dataclass(frozen=True)
class Git:
    copies: Copies
    tip: Callable[[], Awaitable[str]]  # of the branch that has the orders
    fetch: Callable[[], Awaitable[None]] | None  # from the clone's remote


@dataclass
class ParcelCourier:
    """A worker with no new output reports every `pulse_s`. `scratch` is a folder in the store."""

    parcels: Parcels
    outputs: FileOutputs
    git: Git | None
    site: str
    scratch: Path
    pulse_s: float
    log_bytes: int
    _trips: dict[str, _Trip] = field(default_factory=dict)

    @property
    def has_git(self) -> bool:
        return self.git is not None

    async def lodging(self, folder: str) -> Lodging:
        return await self._on_thread(self._original(folder).lodging)

    async def lodge(self, folder: str, lodging: Lodging) -> None:
        await self._on_thread(lambda: self._original(folder).lodge(lodging))

    async def send(self, offer: str, job: Job, stay: Stay | None) -> None:
        def parcel() -> _Parcel:
            output = read_part(path, -_FAILURE_BYTES) if (path := self._failure_log(job)) else b""
            if not stay:
                return _Parcel(self.site, output, self._changes({}, job))
            outward = self._original(job.folder).outward(stay)
            outward = replace(outward, setup=None) if job.node.id == SETUP else outward
            excludes = own_excludes(self._copies.packer.repository)
            return _Parcel(self.site, output, worktree=outward, excludes=excludes)

        self._trip(offer).stay = stay
        if stay and self.git and not stay.tip:
            tip = await self.git.tip()
            stay.tip = stay.tip or tip
        await self._dispatch(offer, _FIRST, parcel)

    async def fetch(self, offer: str, job: Job) -> Arrival | None:
        trip = self._trip(offer)
        if not trip.parcel:
            if not (parcel := await self._collect(offer, _FIRST)):
                return None
            await self._on_thread(lambda: self._unpack(offer, job, parcel))
            if parcel.worktree:
                await self._ask_for_commits(trip, parcel.worktree)
            trip.parcel = parcel
        if not (outward := trip.parcel.worktree):
            return Arrival(job)
        if trip.awaits_commits:
            if not (commits := await self._collect(offer, _COMMITS)):
                return None
            await self._on_thread(lambda: self._copies.packer.unpack(commits.pack))
            trip.awaits_commits = False
        visit = trip.visit = Visit(self._copies, job, outward)
        if not await self._on_thread(visit.enter):
            return None
        if job.talk and not visit.is_as_left:  # its conversation is about other files
            job = replace(job, talk=replace(job.talk, session=None))
        return Arrival(
            replace(job, folder=visit.folder), None if visit.is_set_up else outward.setup
        )

    async def set_up(self, offer: str) -> None:
        visit = self._trips[offer].visit
        assert visit
        await self._on_thread(visit.set_up)

    async def report(self, offer: str, job: Job, *, last: bool) -> None:
        def with_files() -> _Report:
            if trip.visit:
                return _Report(work=trip.visit.leave())
            return _Report(changes=self._changes(trip.began_with, job))

        trip, output = self._trip(offer), b""
        await self._put(offer, trip)
        if trip.is_over:  # the engine looks for the files in the last report
            return
        if (offset := trip.offset) is not None:
            path = self.outputs.path(job.run, job.step, job.attempt)
            output = await self._on_thread(lambda: read_part(path, offset))
            trip.offset = offset + len(output)
        if output or trip.haves is not None or time.monotonic() - trip.reported_s >= self.pulse_s:
            trip.unsent, trip.haves = msgpack.encode(_Report(output, haves=trip.haves)), None
            await self._put(offer, trip)
        if last:
            trip.unsent = msgpack.encode(await self._on_thread(with_files))
            trip.is_over = True
            await self._put(offer, trip)

    async def receive(self, offer: str, job: Job) -> bool:
        def commits() -> _Parcel:
            assert trip.stay and trip.latest.haves is not None
            stay, pack = trip.stay, self._copies.packer.pack
            return _Parcel(
                pack=pack(stay.origin.commit, stay.snapshot, trip.latest.haves, stay.tip)
            )

        def keep_output() -> None:  # the worker has cut it to size, which adds a line
            key = job.run, job.step, job.attempt
            with closing(OutputWriter(self.outputs, key, 2 * self.log_bytes)) as log:
                log.write(trip.latest.output)

        trip = self._trip(offer)
        first = trip.number
        while (data := await self.parcels.get(offer, trip.number)) is not None:
            trip.latest = msgpack.decode(data, type=_Report)
            if trip.latest.haves is not None:
                await self._dispatch(offer, _COMMITS, commits)
            if trip.latest.output:
                await self._on_thread(keep_output)
            trip.number += 1
        return trip.number > first

    async def land(self, offer: str, job: Job) -> None:
        trip = self._trip(offer)
        if (stay := trip.stay) and (work := trip.latest.work):
            await self._on_thread(lambda: self._original(job.folder).land(stay, work))
        elif trip.latest.changes:
            await self._on_thread(lambda: files.apply(job.folder, trip.latest.changes))

    async def forget(self, offer: str, *, everywhere: bool) -> None:
        if (trip := self._trips.pop(offer, None)) and trip.visit:
            trip.visit.close()
        if everywhere:
            await self.parcels.drop(offer)

    async def sweep(self, is_over: Callable[[str], Awaitable[bool]]) -> None:
        async def remove(name: str, run: str) -> None:
            try:
                await self._on_thread(lambda: self._copies.remove(name, run))
            except ActorsError as error:
                logging.getLogger("actors").warning("A copy of a worktree is kept: %s", error)

        for name, run in (await self._on_thread(self._copies.runs)).items() if self.git else ():
            if await is_over(run):
                await remove(name, run)

    @property
    def _copies(self) -> Copies:
        assert self.git
        return self.git.copies

    def _changes(self, before: dict[bytes, Entry], job: Job) -> dict[bytes, Change]:
        changes = files.changes(before, files.read_folder(job.folder))
        made = {name: it.now for name, it in changes.items()}
        files.require_no_secret(made, self.outputs.masks())
        return changes

    def _original(self, folder: str) -> Original:
        return Original(self._copies.packer, folder)

    def _trip(self, offer: str) -> _Trip:
        return self._trips.setdefault(offer, _Trip(reported_s=time.monotonic()))

    async def _dispatch(self, offer: str, number: int, make: Callable[[], _Parcel]) -> None:
        """The worker is told of a refusal, since only it can say that the step never began."""
        try:
            parcel = await self._on_thread(make)
        except UnavailableError:
            raise
        except ActorsError as error:
            parcel = _Parcel(refusal=str(error))
        await self.parcels.put(offer, number, msgpack.encode(parcel))

    async def _collect(self, offer: str, number: int) -> _Parcel | None:
        if (data := await self.parcels.get(offer, number)) is None:
            return None
        if (parcel := msgpack.decode(data, type=_Parcel)).refusal:
            raise ActorsError(parcel.refusal)
        return parcel

    def _unpack(self, offer: str, job: Job, parcel: _Parcel) -> None:
        trip = self._trips[offer]
        if not parcel.worktree:
            files.apply(job.folder, parcel.changes)
            trip.began_with = files.read_folder(job.folder)
        elif parcel.site != self.site:
            adopt_excludes(self._copies.packer.repository, parcel.site, parcel.excludes)
        if parcel.site != self.site:  # or the logs here are the engine's own
            self.outputs.path(job.run, job.step, job.attempt).unlink(missing_ok=True)
            trip.offset = 0
            if path := self._failure_log(job):
                make_below(self.outputs.store, path.parent)
                (partial := self.scratch / os.path.basename(offer)).write_bytes(parcel.output)
                partial.replace(path)

    async def _ask_for_commits(self, trip: _Trip, outward: Outward) -> None:
        assert self.git
        packer = self.git.copies.packer
        if await self._on_thread(lambda: packer.has(outward.base, outward.tip, outward.snapshot)):
            return
        if self.git.fetch and not await self._on_thread(lambda: packer.has(outward.tip)):
            with suppress(ActorsError):  # the engine can send it all
                await self.git.fetch()
        trip.haves, trip.awaits_commits = await self._on_thread(packer.haves), True

    async def _put(self, offer: str, trip: _Trip) -> None:
        if trip.unsent:
            await self.parcels.put(offer, trip.number, trip.unsent)
            trip.number, trip.unsent, trip.reported_s = trip.number + 1, b"", time.monotonic()

    def _failure_log(self, job: Job) -> Path | None:
        if not (failure := job.failure):
            return None
        return self.outputs.path(failure.run or job.run, failure.step, failure.attempt)

    async def _on_thread(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.to_thread(work)
        except OSError as error:
            raise ActorsError(
                f"its files could not be carried between machines: {error}"
            ) from error
