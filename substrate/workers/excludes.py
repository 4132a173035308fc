"""The ignore rules that no commit holds, passed from an engine to a worker's clone. It blocks.

They go into that clone's own `info/exclude`, where a step's `git add` heeds them too.
"""

import os
import re
from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path

from actors.substrate.disk.durable import write_durably
from actors.substrate.disk.locks import exclusive
from actors.substrate.git.repository import Repository

_BEGIN, _END = b"# actors: ignored by the engine at %b\n", b"# actors: end\n"
_TURN_S = 60.0


def own_excludes(repository: Repository) -> bytes:
    """The user's and then the clone's, which is git's order of precedence."""
    default = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/ignore")
    named = repository.run("config", "--path", "--default", str(default), "core.excludesFile")
    users = _read(repository.root / os.fsdecode(named).rstrip("\n"))
    lines = users.splitlines() + _without(rb"\w+", _read(_file_of(repository))).splitlines()
    return b"".join(line + b"\n" for line in lines if line.strip() and not line.startswith(b"#"))


def adopt_excludes(repository: Repository, site: str, rules: bytes) -> None:
    """They replace those that the site sent before. The clone's own come later, so they win."""
    file, name = _file_of(repository), site.encode()
    block = _BEGIN % name + rules + _END if rules else b""
    with exclusive(repository.common_dir / "actors" / "excludes.lock", _TURN_S):
        old = _read(file)
        if (new := block + _without(re.escape(name), old)) != old:
            file.parent.mkdir(exist_ok=True)
            write_durably(file, new)


def _file_of(repository: Repository) -> Path:
    return repository.common_dir / "info" / "exclude"


def _without(site_pattern: bytes, text: bytes) -> bytes:
    return re.sub(b"(?ms)^%b.*?^%b" % (_BEGIN % site_pattern, _END), b"", text)


def _read(file: Path) -> bytes:
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return file.read_bytes().removeprefix(BOM_UTF8)  # git skips one only at the start
    return b""
