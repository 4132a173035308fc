"""Programs that outlive the engine, as a seat must if it is to keep its custody."""

import os
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path


def launch(
    command: str, folder: str, variables: Mapping[str, str], output: str
) -> Callable[[], int | None]:
    """Start a shell command in a session of its own. The result polls for its exit code."""
    Path(output).parent.mkdir(exist_ok=True)
    with open(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as file:
        return subprocess.Popen(
            ["/bin/sh", "-c", command],
            cwd=folder,
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
        ).poll
