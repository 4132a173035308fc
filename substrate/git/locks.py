"""Git's own `.lock` files: taking one, and telling whether one has changed."""

import os
from contextlib import suppress
from pathlib import Path


def take(lock: Path, token: Path) -> bool:
    """Take one of git's `.lock` files, as a hard link to a file of ours.

    The link proves whose lock it is from its first instant, and for as long as `token` exists.
    """
    try:
        os.link(token, lock)
    except FileExistsError:
        return is_ours(lock, token)
    return True


def release(lock: Path, token: Path) -> None:
    if is_ours(lock, token):
        lock.unlink(missing_ok=True)


def stamp(path: Path) -> tuple[int, int, int] | None:
    """Differs once the file has been written to, replaced or removed."""
    with suppress(FileNotFoundError, NotADirectoryError):
        status = path.lstat()
        return status.st_ino, status.st_mtime_ns, status.st_size
    return None


def is_ours(lock: Path, token: Path) -> bool:
    try:
        return lock.samefile(token)
    except (FileNotFoundError, NotADirectoryError):
        return False
