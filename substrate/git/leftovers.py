"""What a crash or a person may have left in a repository, for `doctor`."""

import time
from collections.abc import Iterator
from pathlib import Path

from actors.reducers.errors import Problem
from actors.substrate.disk.folders import names_in
from actors.substrate.git.locks import stamp
from actors.substrate.git.repository import Repository, records_dir
from actors.substrate.git.workspaces.worktree import id_prefix

_BRIEF_LOCK_S = 1.0


def stale_locks(repository: Repository) -> Iterator[Problem]:
    """Those under refs/actors are left out, since the engine clears one that is in its way."""
    common = repository.common_dir
    found = {*repository.git_dir.glob("*.lock"), *common.glob("refs/heads/**/*.lock")}
    found |= {*common.glob("*.lock"), *common.glob("packed-refs.new")}
    stamps = {lock: stamp(lock) for lock in sorted(found)}
    time.sleep(_BRIEF_LOCK_S if found else 0)
    for lock, seen in stamps.items():
        if seen and stamp(lock) == seen:
            message = (
                "Git is locked, which can hold back merges and verdicts. "
                "If no git command is running, remove this file."
            )
            yield Problem("lock", str(lock), message, warning=True)


def deleted_worktrees(repository: Repository, home: Path) -> Iterator[Problem]:
    records, prefix = records_dir(repository.common_dir), id_prefix(home)
    for name in sorted(name for name in names_in(records) if name.startswith(prefix)):
        folder = home / name.removeprefix(prefix)
        if not folder.exists() and (records / name / "record").exists():
            message = (
                "This worktree was deleted. What its finished steps did is kept. `actors up` "
                "restores it for an interrupted run; a parked order needs `actors retry`."
            )
            yield Problem("worktree", str(folder), message, warning=True)
