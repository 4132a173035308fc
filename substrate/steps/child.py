"""One child process, from its start until nothing is left of it. All of this blocks a thread."""

import fcntl
import math
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from actors.substrate.steps.family import SESSION_SUFFIX, Family

Sink = Callable[[bytes], None]
Limit = Literal["timeout", "idle_timeout"]
Ending = int | Limit | Literal["stopped"]  # an exit code, or minus the signal that killed it

# The child's stdin is at first its session file. By writing its own pid there before anything
# else, it can't be missed, whenever the engine dies. One line keeps the script's line numbers.
_REGISTER = b"echo $$ >&0 || exit; exec </dev/null; "
_BLANK = b" " * 12
_READ_BYTES = 65536
_LINGER_S = 0.2  # for a filter such as `tee` to pass on the last of the output


class Feed:
    """A child's input, which its sinks may add to as it answers."""

    def __init__(self) -> None:
        self.unsent = bytearray()
        self.complete = False  # its input closes once all is sent
        self.leave_by: float | None = None  # its work is done: stop it then, not at its limits


class Captured(NamedTuple):
    """One sink gets stdout and stderr together; two get one each."""

    sinks: Sequence[Sink]
    timeout_s: float
    idle_timeout_s: float
    feed: Feed | None = None


class Wired(NamedTuple):
    """A child whose streams, and so its time limits, someone else looks after."""

    stdin: int
    stdout: int
    stderr: int
    others: tuple[int, ...] = ()


class Berth:
    """Where one child at a time runs. Its files are kept from child to child."""

    def __init__(self, path: str, grace_s: float) -> None:
        self._path = path + SESSION_SUFFIX
        self._grace_s = grace_s
        self._session_file = -1
        self._woken, self._wake = os.pipe()
        os.set_blocking(self._wake, False)

    def prepare(self) -> None:
        """Call this before `run`."""
        if self._session_file < 0:
            file = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
            try:
                fcntl.flock(file, fcntl.LOCK_EX)
                os.pwrite(file, _BLANK, 0)
            except OSError:
                os.close(file)
                raise
            self._session_file = file

    def wake(self) -> None:
        """Have `run` ask `stopped` again. Any thread may call this."""
        with suppress(BlockingIOError):
            os.write(self._wake, b".")

    def run(
        self,
        script: bytes,
        folder: str,
        env: Mapping[bytes, bytes],
        streams: Captured | Wired,
        *,
        mark: str,
        stopped: Callable[[], bool],
    ) -> Ending:
        """Run `script` in `/bin/sh`. `mark` is a `NAME=value` in `env` of this child alone."""
        pipes = _Pipes()
        try:
            process = self._spawn(script, folder, env, streams, pipes)
            try:
                wired = isinstance(streams, Wired)
                ending = self._await_ending(process, pipes, streams, stopped)
                if wired or isinstance(ending, str) or _left_others(process.pid, pipes):
                    self._end(Family(mark, {process.pid}), pipes)
            except BaseException:
                Family(mark, {process.pid}).kill()
                raise
            finally:
                process.poll()
                os.pwrite(self._session_file, _BLANK, 0)
                os.lseek(self._session_file, 0, os.SEEK_SET)
            return ending
        finally:
            pipes.close()

    def close(self) -> None:
        os.close(self._woken)
        os.close(self._wake)
        if self._session_file >= 0:
            os.close(self._session_file)
            with suppress(FileNotFoundError):
                os.unlink(self._path)

    def _spawn(
        self,
        script: bytes,
        folder: str,
        env: Mapping[bytes, bytes],
        streams: Captured | Wired,
        pipes: "_Pipes",
    ) -> subprocess.Popen[bytes]:
        writers: list[int] = []
        try:
            if isinstance(streams, Wired):
                script = b"exec </dev/fd/%d; %s" % (streams.stdin, script)
                outputs, passed = [streams.stdout, streams.stderr], [streams.stdin, *streams.others]
            else:
                writers += map(pipes.add, streams.sinks)
                outputs, passed = writers, []
                if streams.feed:
                    passed = [pipes.add_input(streams.feed)]
                    script = b"exec </dev/fd/%d; %s" % (passed[0], script)
            return subprocess.Popen(
                (b"/bin/sh", b"-c", _REGISTER + script),
                stdin=self._session_file,
                stdout=outputs[0],
                stderr=outputs[-1],
                pass_fds=passed,
                cwd=folder,
                env=env,
                start_new_session=True,
            )
        finally:
            for writer in writers:
                os.close(writer)

    def _await_ending(
        self,
        process: subprocess.Popen[bytes],
        pipes: "_Pipes",
        streams: Captured | Wired,
        stopped: Callable[[], bool],
    ) -> Ending:
        """The child's exit ends the step, not the end of its output, which others may hold open."""
        deadline = idle_s = math.inf
        pipes.heard = time.monotonic()
        if isinstance(streams, Captured):
            deadline, idle_s = pipes.heard + streams.timeout_s, streams.idle_timeout_s
        exited = _exit_signal(process)
        pipes.poll.register(exited, select.POLLIN)
        pipes.poll.register(self._woken, select.POLLIN)
        try:
            while True:
                ready = pipes.pump(min(deadline, pipes.heard + idle_s))
                if exited in ready:
                    return process.wait()
                if self._woken in ready:
                    os.read(self._woken, _READ_BYTES)
                    if stopped():
                        return "stopped"
                if pipes.feed and pipes.feed.leave_by is not None:
                    deadline, idle_s = pipes.feed.leave_by, math.inf
                    if time.monotonic() >= deadline:
                        return "stopped"
                    continue
                if time.monotonic() >= deadline:
                    return "timeout"
                if time.monotonic() >= pipes.heard + idle_s:
                    return "idle_timeout"
        finally:
            pipes.poll.unregister(self._woken)
            pipes.poll.unregister(exited)
            os.close(exited)

    def _end(self, family: Family, pipes: "_Pipes") -> None:
        """TERM, the grace period, then KILL, reading all the while so that none blocks."""
        deadline = time.monotonic() + self._grace_s
        pause_s = 0.002
        alive = family.signal(signal.SIGTERM)
        while alive and (now := time.monotonic()) < deadline:
            until = min(now + pause_s, deadline)
            while time.monotonic() < until:
                pipes.pump(until)
            pause_s = min(pause_s * 2, 0.1)
            alive = family.signal(0)
        family.kill()
        pipes.drain(_LINGER_S)


class _Pipes:
    feed: Feed | None = None
    _input = _input_end = -1

    def __init__(self) -> None:
        self.poll = select.poll()
        self.heard = 0.0  # when output last came
        self._sinks: dict[int, Sink] = {}

    def add(self, sink: Sink) -> int:
        """Return the end to write to."""
        reader, writer = os.pipe()
        self._sinks[reader] = sink
        self.poll.register(reader, select.POLLIN)
        return writer

    def add_input(self, feed: Feed) -> int:
        """Return the end to read from. It stays open here too, so no write meets EPIPE."""
        self._input_end, self._input = os.pipe()
        self.feed = feed
        os.set_blocking(self._input, False)
        return self._input_end

    def _send(self, feed: Feed) -> None:
        with suppress(BlockingIOError):
            del feed.unsent[: os.write(self._input, feed.unsent)]
        self.poll.register(self._input, select.POLLOUT if feed.unsent else 0)
        if feed.complete and not feed.unsent:
            self.poll.unregister(self._input)
            os.close(self._input)
            self._input = -1

    def pump(self, deadline: float) -> list[int]:
        """Wait once, pass on any output, and return the other descriptors that are ready."""
        if self.feed and self._input >= 0:
            self._send(self.feed)
        wait_s = min(max(deadline - time.monotonic(), 0), 3600)
        others = []
        for fd, events in self.poll.poll(math.ceil(wait_s * 1000)):
            if fd not in self._sinks:
                others.append(fd)
            elif events != select.POLLHUP and (data := os.read(fd, _READ_BYTES)):
                self._sinks[fd](data)
                self.heard = time.monotonic()
            else:
                self.poll.unregister(fd)
                del self._sinks[fd]
                os.close(fd)
        return others

    def drain(self, seconds: float) -> bool:
        """Read to the end of the output; False if that didn't come in time."""
        deadline = time.monotonic() + seconds
        while self._sinks:
            late = time.monotonic() > deadline
            self.pump(deadline)
            if late:
                break
        return not self._sinks

    def close(self) -> None:
        for fd in (*self._sinks, self._input, self._input_end):
            if fd >= 0:
                os.close(fd)


def _left_others(pid: int, pipes: _Pipes) -> bool:
    """Whether a child that exited left processes behind, found without a scan of them all."""
    if not pipes.drain(_LINGER_S):
        return True
    try:
        os.killpg(pid, 0)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _exit_signal(process: subprocess.Popen[bytes]) -> int:
    """A descriptor that becomes readable when the process exits."""
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):  # old kernels and some builds of Python lack it
            return os.pidfd_open(process.pid)
    reader, writer = os.pipe()

    def wait() -> None:
        process.wait()
        os.close(writer)

    threading.Thread(target=wait, daemon=True).start()
    return reader
