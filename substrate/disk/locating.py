"""Where a project is, and where it keeps its store and its workspaces."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from actors.reducers.config import Config
from actors.reducers.errors import UsageError
from actors.reducers.names import safe_name
from actors.reducers.surface.project import CONFIG_FILES
from actors.substrate.disk.home import claim_home

if TYPE_CHECKING:
    from actors.substrate.git.repository import Repository

_SERVER = re.compile(rb"""^(?:store\b[^#\n]*|\s*)url\s*=\s*["']postgres""", re.MULTILINE)


def is_configured(folder: Path) -> bool:
    return any((folder / name).exists() for name in CONFIG_FILES)


def names_a_server(root: Path) -> bool:
    """Whether it has a `store.url`, by a look that works on a configuration with mistakes."""
    files = (root / name for name in CONFIG_FILES if os.access(root / name, os.R_OK))
    return any(_SERVER.search(file.read_bytes()) for file in files if file.is_file())


def resolved(folder: str | os.PathLike[str]) -> Path:
    try:
        path = Path(folder).resolve()
    except FileNotFoundError:
        raise UsageError("The current folder has been removed. Change to another.") from None
    if not path.is_dir():
        raise UsageError(f"{path} is not a folder. Name the project's folder.")
    return path


def locate(cwd: Path, *, own_process: bool = False) -> tuple[Path, "Repository | None"]:
    above = (cwd, *cwd.parents)
    # Outside a repository nothing needs pygit2, which is slow to import.
    if any((folder / ".git").exists() or (folder / "HEAD").exists() for folder in above):
        with _without_certificates() if own_process else nullcontext():
            from actors.substrate.git.repository import discover

        if repository := discover(cwd):
            return repository.root, repository
    return next(filter(is_configured, above), cwd), None


@contextmanager
def _without_certificates() -> Iterator[None]:
    """As it is imported, pygit2 parses every CA certificate, at 10 ms and 2 MB.

    We reach remotes only by the git program, but another part of a host program might need them.
    """
    nothing = {"SSL_CERT_FILE": os.devnull, "SSL_CERT_DIR": "/dev"}
    before = {name: os.environ[name] for name in nothing if name in os.environ}
    os.environ.update(nothing)
    try:
        yield
    finally:
        for name in nothing:
            del os.environ[name]
        os.environ.update(before)


def store_of(root: Path, repository: "Repository | None", config: Config) -> Path:
    """Embedded orders are the user's data: they travel with the folder, and outlast `git init`."""
    own, embedded = root / ".actors", config.orders.source == "embedded"
    if repository and not (embedded and own.is_dir()):
        return repository.common_dir / "actors"
    if embedded or (own / "orders.db").exists():
        return own
    label = f"{safe_name(root.name)[:40]}-{sha256(os.fsencode(root)).hexdigest()[:10]}"
    return platformdirs.user_state_path("actors") / "stores" / label


def home_of(root: Path, store: Path, repository: "Repository | None", config: Config) -> Path:
    """Where the project's workspaces are."""

    def on_move(home: Path) -> None:
        if repository:
            from actors.substrate.git.workspaces.worktrees import repair_all

            repair_all(repository, home)

    return claim_home(store, root.name, homes_of(root, config), config.engine.worktrees, on_move)


def homes_of(root: Path, config: Config) -> Path:
    chosen = config.engine.worktrees
    default = platformdirs.user_data_path("actors") / "worktrees"
    homes = ((root / os.path.expanduser(chosen)) if chosen else default).resolve()
    if chosen and homes.is_relative_to(root):
        raise UsageError(
            f"actors.toml: engine.worktrees: {chosen} is inside the project, where its tools would "
            "find every worktree's files. Name a folder outside it."
        )
    return homes
