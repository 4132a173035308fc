"""What the survey has timed."""

import shlex
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from string import Template

from _support import ACTORS


class Figures(dict[str, float]):
    """Milliseconds, by what took them."""

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self[name] = (time.perf_counter() - began) * 1000

    def command(self, root: Path, line: str, **values: object) -> str:
        """Run `actors` with these words, and give what it printed. After `!` it must fail."""
        words = shlex.split(Template(line.removeprefix("! ")).substitute(values))
        with self.timed(line.removeprefix("! ")):
            done = subprocess.run(
                [ACTORS, *words], cwd=root, input="", capture_output=True, text=True, check=False
            )
        assert bool(done.returncode) == line.startswith("! "), (line, done.stdout, done.stderr)
        return done.stdout

    def commands(self, root: Path, lines: str, **values: object) -> None:
        """One after another. A new line or ` | ` parts them."""
        for line in lines.strip().replace("\n", " | ").split(" | "):
            self.command(root, line, **values)
