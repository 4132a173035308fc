"""Fetches and pushes through the user's own git program, and so with their credentials."""

import asyncio
import os
import re
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import anyio
import pygit2

from actors.ports.corpus import Moved
from actors.reducers.errors import ActorsError, UnavailableError, UsageError
from actors.reducers.names import safe_name
from actors.substrate.disk.locks import BusyError, exclusive
from actors.substrate.git.refs import clear_if_dead, delete_refs, read_ref, swap_ref
from actors.substrate.git.remote.pushes import (
    BRANCHES,
    Outcome,
    Outcomes,
    Pushed,
    Pushes,
    Refused,
    Update,
)
from actors.substrate.git.repository import Repository, git_command, git_environment
from actors.substrate.git.workspaces.history import FETCHED

TIMEOUT_S = 120.0
_PUSHES_PER_WINDOW = 6  # GitHub's advice, for a window of a minute

# Runs a command. If its input closes first, as when we die, it ends the whole process group.
_TETHER = """
exec 3<&0
"$@" </dev/null 3<&- & command=$!
{ read -r _ <&3; kill -s TERM 0; } & watcher=$!
wait $command; status=$?
kill $watcher; wait $watcher 2>/dev/null
exit $status
"""
# With no terminal either, nothing can ask a question.
_NO_PROMPTS = {
    "GIT_ASKPASS": "",  # which also overrides core.askPass
    "SSH_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}
_FETCH = (
    *("fetch", "--quiet", "--no-tags", "--no-prune-tags", "--no-recurse-submodules"),
    *("--no-write-fetch-head", "--no-filter", "--refmap="),
)
_PUSH = ("push", "--porcelain", "--no-follow-tags", "--recurse-submodules=no")
_PROTECTED = re.compile(r"protected branch|repository rule|GH006", re.IGNORECASE)
_LOST_RACE = re.compile(r"stale info|cannot lock ref|failed to (update|lock)|incorrect old value")
_THROTTLED = re.compile(
    r"rate.?limit|too many requests|throttl|slow down|(HTTP|error:) 429\b", re.IGNORECASE
)
_LOCKED = re.compile(r"Unable to create '(.+?\.lock)': File exists")
# Git's stock phrases, and timings: the same trouble must read the same, or each retry is news.
_NOISE = re.compile(
    r"^(hint:|error: failed to push|fatal: Could not read from|Please make sure|and the repo).*"
    r"|^(remote: ?)?(error: |fatal: )?| after \d+ ms",
    re.MULTILINE,
)


class _Done(NamedTuple):
    status: int
    output: str
    complaint: str


@dataclass
class _Pause:
    """After a failure, nothing of its kind is tried for a while."""

    reason: str = ""  # empty once one has succeeded
    until: float = 0
    length_s: float = 0

    @property
    def in_force(self) -> bool:
        return time.monotonic() < self.until


class Remote:
    """Whatever keeps git from reaching it raises UnavailableError. A push may then have landed."""

    def __init__(
        self, repository: Repository, name: str, period_s: float, per_minute: int | None = None
    ) -> None:
        """It makes six pushes in a period or a minute, whichever is shorter, or `per_minute`."""
        self.repository = repository
        self.name = name
        self._window_s = min(period_s, 60)
        self.pause_s = self._window_s / _PUSHES_PER_WINDOW  # before asking again for the same thing
        self._turn = asyncio.Lock()
        rate = (per_minute, 60) if per_minute else (_PUSHES_PER_WINDOW, self._window_s)
        self._pushes = Pushes(self._push, *rate)
        self._fetching, self._pushing = _Pause(), _Pause()

    @property
    def trouble(self) -> str:
        """Why the last fetch failed, or why nothing is pushed for now."""
        return self._fetching.reason or self._pushing.reason * self._pushing.in_force

    def tracking(self, branch: str) -> str:
        """Not under refs/remotes: the user's `git push --force-with-lease` goes by those."""
        return f"{FETCHED}{safe_name(self.name)}/{branch}"

    def known(self, branch: str) -> str | None:
        """Where the branch was when last fetched or pushed. For use inside `repository.call`."""
        ref = self.tracking(branch)
        return read_ref(self.repository, ref) if pygit2.reference_is_valid_name(ref) else None

    async def url(self) -> str:
        """It may hold a password, so it is never to be shown."""
        done = await self._run("remote", "get-url", "--", self.name)
        if done.status:
            raise self.unknown()
        return done.output.strip()

    def unknown(self) -> UsageError:
        return UsageError(
            f"actors.toml: {self.repository.root} has no remote named "
            f"{_plain(self.name)!r}. Name one that `git remote` lists, or add it."
        )

    async def fetch(self, branch: str) -> str | None:
        """Where the branch is now, if it exists."""
        async with self._alone():
            if await self._fetch("--no-prune", f"+{BRANCHES}{branch}:{self.tracking(branch)}"):
                return await self.repository.call(self.known, branch)
            return None

    async def fetch_objects(self, ref: str) -> None:
        """Bring in the commits of a ref that is no branch, if it exists."""
        async with self._alone():
            await self._fetch("--no-prune", ref)

    @asynccontextmanager
    async def mirroring(self, refs: Mapping[str, str]) -> AsyncIterator[bool]:
        """Make our refs, the values, equal to the remote's, and keep them so during the block.

        It gives False if one that is no pattern does not exist.
        """
        refspecs = [f"+{there}:{here}" for there, here in refs.items()]
        async with self._alone():
            yield await self._fetch("--prune", *refspecs)

    async def forget(self, branch: str) -> None:
        """Drop the local record of a branch that the remote no longer has."""
        await self.repository.call(self._note, branch, None)

    async def heads(self, *branches: str) -> dict[str, str]:
        """Those of the branches that exist. It changes nothing, here or there."""
        done = await self._run("ls-remote", "--", self.name, *map(_ref, branches))
        if done.status:
            raise self._unreachable(self._fetching, done.complaint)
        found = {ref: id for id, ref in map(str.split, done.output.splitlines())}
        return {branch: found[_ref(branch)] for branch in branches if _ref(branch) in found}

    async def require_writable(self, branch: str) -> None:
        """Go as far as a push does before it sends anything."""
        done = await self._run(*self._push_command([Update(branch, None, None)], "--dry-run"))
        if not _statuses(done.output):
            raise ActorsError(
                f"git may not push to {self.name}: {done.complaint} Get write access, and "
                f"credentials with which `git push {self.name}` asks nothing."
            )

    async def push(self, update: Update, *, first: bool = False, linger_s: float = 0) -> Outcome:
        """BusyError says that the ref was locked, and nothing was stored."""
        return await self._pushes.push(update, first=first, linger_s=linger_s)

    def require_open(self) -> None:
        """Raise what a push would, if it would not even be tried."""
        for pause in (self._fetching, self._pushing):
            if pause.in_force:
                raise UnavailableError(pause.reason)

    def turned_away(self, reason: str) -> UnavailableError:
        """Pause pushes, for longer each time, as the remote does not want them."""
        return self._pause(self._pushing, reason, longer=True)

    async def _push(self, updates: Sequence[Update]) -> Outcomes:
        self.require_open()
        async with self._alone():
            await self._send_large_files([it.new for it in updates if it.new])
            done = await self._run(*self._push_command(updates))
            statuses = _statuses(done.output)
            outcomes = {it: self._outcome(it, statuses.get(it.ref), done) for it in updates}
            for update, outcome in outcomes.items():
                if isinstance(outcome, Pushed):
                    self._pushing = _Pause()
                    if update.under == BRANCHES:
                        await self.repository.call(self._note, update.name, update.new)
        return outcomes

    async def _send_large_files(self, commits: Sequence[str]) -> None:
        """Git LFS leaves this to a hook, and we run none."""
        if commits and any(self.repository.common_dir.glob("lfs/objects/??")):
            done = await self._run("lfs", "push", self.name, *commits)
            if done.status:
                raise self._unreachable(self._pushing, done.complaint)

    def _push_command(self, updates: Sequence[Update], *options: str) -> list[str]:
        leases = (f"--force-with-lease={it.ref}:{it.old or ''}" for it in updates)
        refspecs = (f"{it.new or ''}:{it.ref}" for it in updates)
        no_mirror = ("-c", f"remote.{self.name}.mirror=false")
        # A negative refspec keeps git from moving the user's tracking ref. A push heeds it only
        # beside a positive one of the same name.
        untracked = (
            f"remote.{self.name}.fetch={sign}{it.ref}"
            for it in updates
            if it.under == BRANCHES
            for sign in ("", "^")
        )
        settings = [word for it in untracked for word in ("-c", it)]
        return [*no_mirror, *settings, *_PUSH, *options, *leases, "--", self.name, *refspecs]

    def _outcome(
        self, update: Update, status: tuple[str, str] | None, done: _Done
    ) -> Outcome | Exception:
        if status is None or status[1].startswith("[remote failure]"):
            return self._unreachable(self._pushing, done.complaint)
        flag, summary = status
        if flag != "!":
            return Pushed()
        reason = f"{_plain(summary)} {done.complaint}"
        if _LOST_RACE.search(summary):
            if "stale info" in summary or "but expected" in reason:
                return Moved()
            return BusyError(f"{self.name} could not update {update.ref}: {done.complaint}")
        if _is_throttling(reason):
            return self._unreachable(self._pushing, reason)
        return Refused(reason, bool(_PROTECTED.search(reason)))

    async def _fetch(self, pruning: str, *refspecs: str) -> bool:
        while (done := await self._run(*_FETCH, pruning, "--", self.name, *refspecs)).status:
            if "couldn't find remote ref" in done.complaint:
                break
            lock = _LOCKED.search(done.complaint)  # left by a fetch that was killed
            if lock is None or not (await self.repository.call(self._clear, Path(lock[1]))):
                raise self._unreachable(self._fetching, done.complaint)
        self._fetching = _Pause()
        return not done.status

    def _clear(self, lock: Path) -> bool:
        lock = (self.repository.root / lock).resolve()
        is_ours = lock.is_relative_to(self.repository.common_dir / "refs")
        return is_ours and clear_if_dead(self.repository, lock)

    def _note(self, branch: str, commit: str | None) -> None:
        old = self.known(branch)
        if commit and commit != old:
            swap_ref(self.repository, self.tracking(branch), old, commit)
        elif old and not commit:
            delete_refs(self.repository, {self.tracking(branch): old})

    @asynccontextmanager
    async def _alone(self) -> AsyncIterator[None]:
        """A fetch that overlapped a push could set our record of a branch back."""
        file = self.repository.common_dir / "actors" / "remote.flock"
        async with self._turn:
            if self._fetching.in_force:
                raise UnavailableError(self._fetching.reason)
            deadline = time.monotonic() + TIMEOUT_S
            with ExitStack() as held:
                while True:
                    try:
                        with self.repository.plain_errors():
                            held.enter_context(exclusive(file))
                        break
                    except BusyError:
                        if time.monotonic() > deadline:
                            raise
                    await anyio.sleep(0.02)
                yield

    def _unreachable(self, pause: _Pause, cause: str) -> UnavailableError:
        if _is_throttling(cause):
            return self._pause(pause, f"{self.name} asks for fewer requests: {cause}", longer=True)
        verb = "fetch" if pause is self._fetching else "push"
        fix = f"Check the network, and that `git {verb} {self.name}` works and asks nothing."
        if "terminal prompts disabled" in cause:
            fix = "Store the login in a git credential helper, or use SSH. No askpass is run."
        return self._pause(pause, f"git can't reach {self.name}: {cause} {fix}")

    def _pause(self, pause: _Pause, reason: str, *, longer: bool = False) -> UnavailableError:
        if not pause.in_force:  # or each ref of one push would double it
            # No longer than a heartbeat, so that a lease has several chances to be renewed.
            doubled_s = min(2 * max(pause.length_s, self.pause_s), self._window_s)
            pause.length_s = doubled_s if longer else self.pause_s
            pause.reason, pause.until = reason, time.monotonic() + pause.length_s
        return UnavailableError(reason)

    async def _run(self, *args: str) -> _Done:
        # Files, since a helper that lives on, such as ssh's, would keep a pipe open.
        with (
            self.repository.plain_errors(),
            tempfile.TemporaryFile() as output,
            tempfile.TemporaryFile() as errors,
        ):
            process = await asyncio.create_subprocess_exec(
                *("/bin/sh", "-c", _TETHER, "actors-git", *git_command(args)),
                cwd=self.repository.root,
                env=git_environment(_NO_PROMPTS),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=errors,
                start_new_session=True,
            )
            assert process.stdin
            try:
                with anyio.move_on_after(TIMEOUT_S) as waiting:
                    await process.wait()
            finally:
                process.stdin.close()
                with anyio.move_on_after(1, shield=True), suppress(OSError):
                    await process.wait()
            if waiting.cancelled_caught:
                return _Done(1, "", f"there was no answer in {TIMEOUT_S:g} s.")
            output.seek(0)
            errors.seek(0)
            said = _complaint(errors.read().decode(errors="replace"))
            return _Done(process.returncode or 0, os.fsdecode(output.read()), said)


def _ref(branch: str) -> str:
    return BRANCHES + branch


def _is_throttling(complaint: str) -> bool:
    """A ref or an address may have any words in its name."""
    return bool(_THROTTLED.search(re.sub(r"\S*/\S*", "", complaint)))


def _statuses(output: str) -> dict[str, tuple[str, str]]:
    """The flag and summary of each ref in a push's report. Its first address speaks for all."""
    lines = re.findall(r"^(.)\t[^\t]*:([^\t]+)\t(.*)", output, re.MULTILINE)
    return {ref: (flag, summary) for flag, ref, summary in reversed(lines)}


def _complaint(errors: str) -> str:
    said = _plain(_NOISE.sub("", errors))[:600].rstrip(".")
    return f"{said or 'no reason was given'}."


def _plain(text: str) -> str:
    """One line, with no credentials and nothing that a terminal would obey."""
    without_logins = re.sub(r"(?<!\S)((?>\S*?://))\S*@", r"\1", text)
    return re.sub(r"[\x00-\x20\x7f-\x9f]+", " ", without_logins).strip()
