"""The process that outlives the engine just long enough to end its steps."""

import os
import subprocess
import sys
import threading
from contextlib import suppress

from actors.substrate.engines.presence import FilePresence
from actors.substrate.steps import family

# Until its input closes, which means that the engine is dead, the guard is only an idle shell.
_SCRIPT = 'trap "" HUP INT TERM; read -r _; exec "$@"'


class Guard:
    """It holds the engine's lock, so the engine counts as alive until its steps are gone."""

    def __init__(self, presence: FilePresence) -> None:
        self._presence = presence
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._process: subprocess.Popen[bytes] | None = None

    def ensure(self) -> None:
        """Start the guard, unless there is one. From then on it is replaced if it dies."""
        with self._lock:
            if self._process is None and not self._closed.is_set():
                sweep = [sys.executable, "-I", "-S", family.__file__, str(self._presence.folder)]
                self._process = subprocess.Popen(
                    ["/bin/sh", "-c", _SCRIPT, "actors-guard", *sweep],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd=os.sep,
                    pass_fds=[self._presence.fd],
                    start_new_session=True,
                )
                threading.Thread(target=self._watch, args=[self._process], daemon=True).start()

    def close(self) -> None:
        """Call this once the steps are gone."""
        with self._lock:
            self._closed.set()
            if self._process:
                self._process.kill()
                self._process.wait()

    def _watch(self, process: subprocess.Popen[bytes]) -> None:
        with process:
            process.wait()
        with self._lock:
            self._process = None
        while self._process is None and not self._closed.wait(0.05):
            with suppress(OSError):
                self.ensure()
