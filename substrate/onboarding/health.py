"""What a full disk, a crash or a person may have done to a project. It changes nothing."""

import os
import shlex
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import groupby, starmap
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

from actors.reducers.errors import Problem, some
from actors.reducers.records import Record, first_break
from actors.substrate.disk.folders import nearest
from actors.substrate.sqlite import tables
from actors.substrate.sqlite.database import format_of, is_damage
from actors.substrate.sqlite.log import FORMAT

if TYPE_CHECKING:
    from actors.substrate.git.repository import Repository

_LITTLE_SPACE_BYTES = 500 << 20
_FEW_FILES = 1000


def examine_health(store: Path, home: Path, repository: "Repository | None") -> list[Problem]:
    disks = {folder.stat().st_dev: folder for folder in map(nearest, (home, store))}
    problems = [problem for folder in disks.values() for problem in _space(folder)]
    problems += [*_log(store), *_tables(store)]
    if repository:
        from actors.substrate.git.leftovers import deleted_worktrees, stale_locks

        problems += [*stale_locks(repository), *deleted_worktrees(repository, home)]
    return problems


def _space(folder: Path) -> Iterator[Problem]:
    disk = os.statvfs(folder)
    if (free := disk.f_bavail * disk.f_frsize) < _LITTLE_SPACE_BYTES:
        left = f"has only {free >> 20} MiB free" if free >> 20 else "is full"
    elif disk.f_files and disk.f_favail < _FEW_FILES:
        left = f"has room for only {disk.f_favail} more files"
    else:
        return
    message = (
        f"Its disk {left}. While it is full, an engine waits and loses nothing. "
        "Make room; `actors gc` lists what actors can spare."
    )
    yield Problem("disk", str(folder), message, warning=True)


def _log(store: Path) -> Iterator[Problem]:
    if damage := _damage(store / "log.db", _broken_chains):
        message = (
            f"It is damaged: {damage}. Stop the engine, then restore it from a backup, or move "
            "log.db* aside to start a new history. Orders and branches in git are not affected."
        )
        yield Problem("log", str(store / "log.db"), message)


def _broken_chains(db: sqlite3.Connection) -> str | None:
    if format_of(db) != FORMAT:  # opening it says what is wrong with a newer one
        return None
    # No link covers the stream's name or the type, and reading them would double the time.
    ask = """SELECT stream_id, version, time_ms, NULL, CAST(data AS BLOB), hash
        FROM records ORDER BY stream_id, version"""
    db.text_factory = lambda text: text.decode(errors="replace")
    streams = groupby(starmap(Record, db.execute(ask)), attrgetter("stream"))
    breaks = [
        f"event {at} of {_stream_name(db, id)}"
        for id, records in streams
        if (at := first_break(list(records)))
    ]
    return f"the hash chain breaks at {some(breaks)}" if breaks else None


def _stream_name(db: sqlite3.Connection, id: object) -> str:
    row = db.execute("SELECT name FROM streams WHERE id = ?", [id]).fetchone()
    return str(row[0]) if row else "a stream that has lost its name"


def _tables(store: Path) -> Iterator[Problem]:
    path = store / tables.FILE
    if damage := _damage(path, lambda db: tables.verify(db, store)):
        message = (
            f"This read model is damaged: {damage}. Nothing is lost: it is rebuilt from the log "
            f"when a command meets the damage, or after `rm -f {shlex.quote(str(path))}*`."
        )
        yield Problem("read_model", str(path), message, warning=True)


def _damage(path: Path, look: Callable[[sqlite3.Connection], str | None]) -> str | None:
    """A file that is absent or can't be opened just now, as on a full disk, is not damaged."""

    def asking(question: Callable[[sqlite3.Connection], str | None]) -> str | None:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
            return question(db)

    try:
        with ThreadPoolExecutor(2) as pool:  # SQLite's own check needs no GIL
            unsound, looked = pool.submit(asking, _unsound), pool.submit(asking, look)
            return unsound.result() or looked.result()
    except sqlite3.DatabaseError as error:
        return str(error) if is_damage(error) else None


def _unsound(db: sqlite3.Connection) -> str | None:
    [said] = db.execute("PRAGMA integrity_check(1)").fetchone()
    return None if said == "ok" else str(said).splitlines()[-1]
