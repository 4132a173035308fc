"""The ports of a team's seats: on the project's side, and on a seat's own host."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from hashlib import sha256
from pathlib import Path

import platformdirs

from actors.ports.seats import SeatFiles, SeatFolder
from actors.project import Project
from actors.reducers.errors import RefusedError
from actors.reducers.masking import Masks
from actors.substrate.disk.artifacts import FileArtifacts
from actors.substrate.disk.locating import locate, resolved
from actors.substrate.disk.locks import BusyError, exclusive
from actors.substrate.git.repository import Repository
from actors.substrate.logins import keys_in
from actors.substrate.seats.folder import GitSeatFolder
from actors.substrate.seats.project import GitSeatFiles
from actors.substrate.secrets import Secrets

_SHORTEST_KEY = 16  # a variable that only looks secret may hold a word, such as `postgres`


def seat_files(project: Project, repository: Repository | None) -> SeatFiles:
    local = FileArtifacts(Path(project.store))
    if not project.parcels:
        return GitSeatFiles(local, repository, project.masks)

    from actors.substrate.postgres.files.artifacts import SharedArtifacts
    from actors.substrate.postgres.files.worktrees import Packs

    shared, backlog = project.artifacts, project.backlog
    assert isinstance(shared, SharedArtifacts)
    if not (repository and backlog):
        return GitSeatFiles(local, None, project.masks, shared.send)
    packs = Packs(shared.database, repository, backlog.source, backlog.fetch)
    return GitSeatFiles(local, repository, project.masks, shared.send, packs.bring)


class ThisHost:
    """The SeatHost port. `folder` is in the project, unless that is `elsewhere`."""

    def __init__(self, folder: str, token: str, *, elsewhere: bool) -> None:
        self._token = token
        self._home = platformdirs.user_data_path("actors") / "seats"
        self._root, repository = locate(resolved(folder))
        self._origin = None if elsewhere else self._root
        self._clone = None
        if repository:
            with closing(repository):
                lasting = not self._root.is_relative_to(self._home.resolve())
                self._clone = repository.common_dir if lasting and _is_whole(repository) else None
        self._secrets = Secrets(self._root)

    def folder(self, item: str, base: str, turn: str) -> SeatFolder:
        label = re.sub(r"[^A-Za-z0-9]+", "-", item)[:60]
        name = f"{label}@{turn}-{self._named(item, base)}"
        return GitSeatFolder(self._home / name, base, self._clone, self._origin)

    def masks(self) -> Masks:
        keys = [
            (name, value)
            for name, value in keys_in(os.environb)
            if len(value) >= _SHORTEST_KEY and not value.startswith((b"/", b"~"))
        ]
        return self._secrets.masks() | Masks([*keys, ("ACTORS_TOKEN", self._token.encode())])

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Two workers with one token would start two agents in one folder."""
        self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with ExitStack() as held:
            try:
                held.enter_context(exclusive(self._home / f".{self._named()}.lock"))
            except BusyError:
                raise RefusedError(
                    "Another `actors team work` has this token. Give each worker a seat of its own."
                ) from None
            yield

    def _named(self, *parts: str) -> str:
        return sha256(ascii((self._token, *parts)).encode()).hexdigest()[:10]


def _is_whole(repository: Repository) -> bool:
    partial = any(repository.common_dir.glob("objects/pack/*.promisor"))
    return not (partial or repository.git.is_shallow)
