"""Which namespace is a project's. By default its clones share one, and no other project may."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from actors.reducers.errors import ActorsError, UsageError
from actors.substrate.postgres.database import Database
from actors.substrate.system import RandomIds

if TYPE_CHECKING:
    from actors.substrate.git.repository import Repository

_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,47}")  # with its prefix and suffix, within 63 bytes


def namespace_of(chosen: str | None, store: Path, repository: "Repository | None") -> str:
    if chosen is None:
        return _by_first_commit(store, repository)
    if not _NAME.fullmatch(chosen):
        raise UsageError(
            f"store.namespace: {chosen!r} is not a name. Use up to 48 lower-case letters, digits, "
            "- and _."
        )
    return chosen


async def require_own(database: Database, repository: "Repository") -> None:
    """A fork has the same first commit, and so has a project begun from a template's clone."""
    ours = _name_of(repository)
    theirs = await _first_said(database, "repository", ours)
    if not (f"/{ours}".endswith(f"/{theirs}") or f"/{theirs}".endswith(f"/{ours}")):
        raise UsageError(
            f"{database.where} is used by the repository {theirs!r}, which has the same first "
            f"commit as this one, {ours!r}. If they are one project, set namespace = "
            f'"{database.namespace}" under [store] in actors.toml. If not, set {_suggestion()}.'
        )


async def require_only_clone(database: Database, store: Path) -> None:
    """With no remote, each clone would close orders on a branch that the others never see."""
    from actors.substrate.disk.durable import write_durably
    from actors.substrate.disk.locks import exclusive

    with exclusive(store / "clone.lock", math.inf):
        if not (file := store / "clone").exists():
            write_durably(file, RandomIds().mint("C", 12).encode())
    ours = file.read_text()
    if await _first_said(database, "clone", ours) != ours:
        raise UsageError(
            f"{database.where} is worked on by another clone, whose orders and branches this one "
            'can\'t see. Set remote = "origin" under [coordination] in actors.toml.'
        )


async def _first_said(database: Database, name: str, value: str) -> str:
    query = "SELECT value FROM facts WHERE name = $1"
    while (said := await database.value(query, name)) is None:
        await database.write(
            "INSERT INTO facts VALUES ($1, $2) ON CONFLICT DO NOTHING", name, value
        )
    return str(said)


def _by_first_commit(store: Path, repository: "Repository | None") -> str:
    """It is remembered, since the walk is slow and history may be rewritten."""
    with suppress(FileNotFoundError):
        if _NAME.fullmatch(remembered := (store / "namespace").read_text()):
            return remembered
    first = b""
    if repository and not repository.git.is_shallow:
        with suppress(ActorsError):  # it has no commit yet
            first = repository.run("rev-list", "--first-parent", "--max-parents=0", "HEAD", "--")
    if not first:
        raise UsageError(
            "store.url needs a namespace, which by default comes from a repository's first commit, "
            f"and there is none to see here. Under [store] in actors.toml, set {_suggestion()}; "
            "or, to join other clones, the name that `actors store show` gives there."
        )
    from actors.substrate.disk.durable import write_durably

    name = f"git-{first[:12].decode()}"
    with suppress(OSError):
        write_durably(store / "namespace", name.encode())
    return name


def _name_of(repository: "Repository") -> str:
    """`owner/name` on a server, by any protocol; or the name of a folder."""
    remotes = {remote.name: remote.url for remote in repository.git.remotes}
    url = remotes.get("origin") or next(iter(remotes.values()), None)
    own = repository.common_dir
    on_server = re.fullmatch(r"(?:(?!file:)\w+://[^/]+/|[^/]+:(?!//))([^?#]*).*", url or "")
    path = (on_server[1] if on_server else url or str(own)).rstrip("/").removesuffix(".git")
    parts = [part for part in path.lower().split("/") if part]
    return "/".join(parts[-2 if on_server else -1 :]).encode(errors="replace").decode()


def _suggestion() -> str:
    return f'namespace = "{RandomIds().mint("p", 10).lower()}"'
