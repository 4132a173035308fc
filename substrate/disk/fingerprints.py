"""The SHA-256 of the files that an approval binds."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from anyio import to_thread

from actors.reducers.errors import ActorsError

_MOST_FILES = 1000


async def fingerprints(folder: str, patterns: Sequence[str]) -> dict[str, str]:
    try:
        return await to_thread.run_sync(_hash_all, Path(folder), patterns)
    except (OSError, ValueError, NotImplementedError) as error:
        raise ActorsError(f"The `files` of its approval can't be read: {error}") from None


def _hash_all(folder: Path, patterns: Sequence[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for pattern in patterns:
        matched = False
        for path in _files(folder, pattern):
            if len(found) >= _MOST_FILES:
                raise ValueError(f"there are over {_MOST_FILES}. Pack them into an archive.")
            name = bytes(path.relative_to(folder)).decode(errors="backslashreplace")
            with path.open("rb") as file:
                found[name], matched = hashlib.file_digest(file, "sha256").hexdigest(), True
        if not matched:
            found[pattern] = "missing"
    return dict(sorted(found.items()))


def _files(folder: Path, pattern: str) -> Iterator[Path]:
    for match in [folder / pattern] if (folder / pattern).exists() else folder.glob(pattern):
        yield from filter(Path.is_file, match.rglob("*") if match.is_dir() else [match])
