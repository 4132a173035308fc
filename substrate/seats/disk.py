"""Reading and writing the files of a seat's folder, never through a link. All of this blocks."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from actors.reducers.errors import RefusedError
from actors.reducers.team.files.carried import encoded
from actors.substrate.disk.folders import remove_tree


def is_file(folder: Path, path: str) -> bool:
    """Whether a file or a link is there."""
    target = folder / path
    return _is_direct(folder, path) and (target.is_symlink() or target.is_file())


def is_folder(folder: Path, path: str) -> bool:
    return _is_direct(folder, f"{path}/.git") and (folder / path).is_dir()


def walk(folder: Path, top: str) -> Iterator[str]:
    """The files and links at or below `top`, and each `.git` folder but nothing in it."""
    if not is_folder(folder, top):
        yield from [top] * is_file(folder, top)
        return
    for name in sorted(os.listdir(folder / top)):
        if name.lower() != ".git":
            yield from walk(folder, f"{top}/{name}")
        elif is_folder(folder, f"{top}/.git"):
            yield f"{top}/.git"


def read(path: Path) -> tuple[int, bytes]:
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return stat.S_IFLNK, os.readlink(os.fsencode(path))
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return mode, file.read()


def clear(folder: Path, path: str) -> None:
    if _is_direct(folder, path):
        remove_tree(folder / path)


def make_folder(folder: Path, path: str) -> Path:
    if not _is_direct(folder, os.path.join(path, ".git")):
        raise RefusedError(f"{encoded(path)} is behind a link, so nothing is written there.")
    (folder / path).mkdir(parents=True, exist_ok=True)
    return folder / path


def write(folder: Path, path: str, mode: int, data: bytes) -> None:
    make_folder(folder, os.path.dirname(path))
    remove_tree(target := folder / path)
    if stat.S_ISLNK(mode):
        os.symlink(data, target)
    else:
        target.write_bytes(data)
        target.chmod(mode & 0o777)


def _is_direct(folder: Path, path: str) -> bool:
    parent = os.path.dirname(path)
    return Path(os.path.realpath(folder / parent)) == Path(os.path.realpath(folder), parent)
