"""The tests of the base commit: the same step, run on a checkout that no agent has touched."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from hashlib import sha256
from pathlib import Path

from msgspec import DecodeError, json
from msgspec.structs import replace

from actors.reducers.evidence.tests import Case, Comparison, compare
from actors.reducers.graph.format import Shell, Step
from actors.reducers.runs.job import Failed, Finished, Job, Origin
from actors.substrate.disk.durable import write_durably
from actors.substrate.disk.folders import remove_tree
from actors.substrate.evidence.checks.running import note, run_tests
from actors.substrate.evidence.checks.subject import opened
from actors.substrate.evidence.wrapping import Attempt
from actors.substrate.git.workspaces import copies

_MOST_REMEMBERED = 32
_PREFIX = ".base-"
_SETUP_TIMEOUT = "1h"
_busy: set[Path] = set()


class Baseline:
    def __init__(self, job: Job, origin: Origin, attempt: Attempt) -> None:
        self._job, self._origin, self._attempt = job, origin, attempt

    async def compare(self, key: object, cases: list[Case], may_go: list[str]) -> Comparison:
        """`key` is what the base's tests depend on, beside the step and the worktree's setup."""
        origin, node, in_thread = self._origin, self._job.node, self._attempt.in_thread
        name = sha256(json.encode([key, node.impl, node.junit, origin.setup, origin.copy]))
        memo = await in_thread(self._memos) / f"{name.hexdigest()}.json"
        async with self._turn(memo):
            # What is remembered never fails a step: the machine may have changed since.
            if (before := await in_thread(lambda: _recall(memo))) is not None:
                known = compare(origin.commit, before, cases, may_go)
                if not known.lost:
                    return known
            if self._attempt.stopped or (before := await self._measure(memo)) is None:
                return Comparison(origin.commit)
        return compare(origin.commit, before, cases, may_go)

    @asynccontextmanager
    async def _turn(self, memo: Path) -> AsyncIterator[None]:
        """Orders on one base wait for one run of it."""
        while memo in _busy and not self._attempt.stopped:
            await asyncio.sleep(0.1)
        _busy.add(memo)
        try:
            yield
        finally:
            _busy.discard(memo)

    async def _measure(self, memo: Path) -> list[Case] | None:
        attempt, origin = self._attempt, self._origin
        await note(self._job, attempt, f"The same check on the base commit {origin.commit[:12]}")
        holder = await attempt.in_thread(self._make_holder)
        try:
            folder = holder / Path(self._job.folder).name
            await attempt.in_thread(lambda: self._check_out(folder))
            job = replace(self._job, folder=str(folder), node=replace(self._job.node, artifacts={}))
            if origin.setup:
                setup = Step(job.node.id, impl=Shell(origin.setup), timeout=_SETUP_TIMEOUT)
                if not isinstance(await attempt.run_bare(replace(job, node=setup)), Finished):
                    return None
            result, cases, fault = await run_tests(job, attempt, attempt.run_bare)
        finally:
            await attempt.in_thread(lambda: remove_tree(holder))
        ran_through = isinstance(result, Finished) or (
            isinstance(result, Failed) and result.cause == "exit"
        )
        if fault or not ran_through:
            return None
        if isinstance(result, Finished) and not result.exit_code:  # else it may have stopped early
            await attempt.in_thread(lambda: _remember(memo, cases))
        return cases

    def _memos(self) -> Path:
        with opened(self._attempt.place.root) as repository:
            return repository.common_dir / "actors" / "base-tests"

    def _make_holder(self) -> Path:
        """Beside the worktree, so that tools find the same around it. It links to its engine."""
        home = Path(self._job.folder).parent
        for owner in home.glob(f"{_PREFIX}*"):
            if (owner / "engine").is_symlink() and not (owner / "engine").exists():
                with suppress(OSError):
                    remove_tree(owner)
        holder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=home))
        (holder / "engine").symlink_to(self._attempt.place.scratch.absolute())
        return holder

    def _check_out(self, folder: Path) -> None:
        """A worktree that the repository has no record of, so it leaves no trace there."""
        with opened(self._attempt.place.root) as repository:
            (folder / ".git").mkdir(parents=True)
            (folder / ".git/HEAD").write_text(f"{self._origin.commit}\n")
            (folder / ".git/commondir").write_bytes(bytes(repository.common_dir) + b"\n")
            repository.run("read-tree", "--reset", "-u", "HEAD", cwd=folder)
            for path, follow in copies.matching(repository.root, self._origin.copy).items():
                if copies.differs(repository, folder, path):
                    copies.bring(repository.root, folder, path, follow=follow)


def _recall(memo: Path) -> list[Case] | None:
    try:
        return json.decode(memo.read_bytes(), type=list[Case])
    except (OSError, DecodeError):
        return None


def _remember(memo: Path, cases: list[Case]) -> None:
    with suppress(OSError):
        memo.parent.mkdir(exist_ok=True)
        write_durably(memo, json.encode(cases))
        for old in sorted(memo.parent.iterdir(), key=os.path.getmtime)[:-_MOST_REMEMBERED]:
            old.unlink()
