"""The refs that keep runs' work, and whether that work is merged. For use inside `call`."""

from collections.abc import Collection, Mapping
from urllib.parse import unquote

import pygit2
from pygit2.enums import SortMode

from actors.ports.storage import KeptRef
from actors.reducers.names import OPS
from actors.substrate.git.refs import refs_under
from actors.substrate.git.repository import Repository
from actors.substrate.git.trees import commit_at, differences, item_at
from actors.substrate.git.workspaces.history import SAVED, SNAPSHOTS, WORK


def listed(repository: Repository) -> list[KeptRef]:
    return [
        KeptRef(name, commit, owner_of(name))
        for prefix in (SNAPSHOTS, WORK, SAVED)
        for name, commit in refs_under(repository, prefix).items()
    ]


def merged(
    git: pygit2.Repository, refs: Collection[KeptRef], tip: str, closures: Mapping[str, str]
) -> set[str]:
    """The history is walked once, however many refs there are."""
    history = {str(commit.id) for commit in git.walk(tip, SortMode.NONE)}
    return {
        ref.name
        for ref in refs
        if ref.commit in history
        or _squashed(git, ref.commit, history, {tip, closures.get(ref.owner, tip)} & history)
    }


def _squashed(git: pygit2.Repository, id: str, history: set[str], into: set[str]) -> bool:
    """Whether one of the commits `into` has every file as this one changed it."""
    if not isinstance(head := git.get(id), pygit2.Commit):
        return False
    fork = head
    while str(fork.id) not in history:
        if len(fork.parents) != 1:
            return False
        fork = fork.parents[0]
    changes = differences(fork.tree, head.tree)
    return bool(changes) and any(
        all(item_at(tree, path) == new for path, (_, new) in changes.items())
        for tree in (commit_at(git, commit).tree for commit in into)
    )


def owner_of(name: str) -> str:
    """The last folder of the name is that of a workspace, or the end of a branch's name."""
    *_, above, folder, _ = name.split("/")
    owner = unquote(folder.partition("@")[0].replace("=", "%"), errors="replace")
    return OPS + owner if f"{above}/" == OPS else owner
