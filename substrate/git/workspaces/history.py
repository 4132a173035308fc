"""Snapshots, and the commits that deliver them. For use inside `call`."""

from collections.abc import Collection

import pygit2
from pygit2.enums import SortMode

from actors.substrate.git.merging import is_unresolved, resolved
from actors.substrate.git.refs import NAMESPACE
from actors.substrate.git.repository import NOBODY, Repository
from actors.substrate.git.trees import (
    commit_at,
    descends,
    differences,
    edited,
    new_commit,
    parents_of,
)

SNAPSHOTS = f"{NAMESPACE}snapshots/"  # kept while their worktree exists
WORK = f"{NAMESPACE}work/"  # kept until merged
FETCHED = f"{NAMESPACE}fetched/"  # the branches of each remote
SAVED = f"{NAMESPACE}saved/"  # kept until a person deletes them

_UNCOMMITTED = "Uncommitted files of a run\n"


def snapshot_of(
    git: pygit2.Repository, start: str, head: str, files: str, private: Collection[str]
) -> str:
    """One commit for a worktree's HEAD and files, with no trace of changes to `private` paths.

    It is HEAD itself if nothing is uncommitted. The same state always gives the same commit.
    """
    first = commit_at(git, start)
    parent = _history_without(git, first, commit_at(git, head), private)
    tree = _without(git, first.tree, git[files].peel(pygit2.Tree), private)
    if tree.id == parent.tree_id:
        return str(parent.id)
    nobody = pygit2.Signature(*NOBODY, parent.commit_time, 0)
    return str(new_commit(git, nobody, _UNCOMMITTED, tree.id, [parent.id]))


def head_of(git: pygit2.Repository, snapshot: str) -> str:
    """Where HEAD was when the snapshot was taken."""
    commit = commit_at(git, snapshot)
    is_files = commit.raw_message == _UNCOMMITTED.encode() and commit.author.email == NOBODY[1]
    return str(commit.parent_ids[0] if is_files else commit.id)


def deliver(
    repository: Repository, base: str, snapshot: str, message: str, leave_out: Collection[str]
) -> str | None:
    """The run's own commits, if they follow `base`, and then one for whatever they left over."""
    git = repository.git
    first = commit_at(git, base)
    tree = _without(git, first.tree, commit_at(git, snapshot).tree, leave_out)
    if is_unresolved(first):
        return resolved(repository, first, tree, message)
    if tree.id == first.tree_id:
        return None
    parent = first
    if descends(git, head := head_of(git, snapshot), base):
        parent = _history_without(git, first, commit_at(git, head), leave_out)
    if tree.id == parent.tree_id:
        return str(parent.id)
    me = repository.signature()
    return str(new_commit(git, me, message.rstrip() + "\n", tree.id, [parent.id]))


def _without(
    git: pygit2.Repository, base: pygit2.Tree, tree: pygit2.Tree, paths: Collection[str]
) -> pygit2.Tree:
    """`tree`, with these files and folders as they are in `base`."""
    if not paths:
        return tree
    undo = {
        path: old
        for path, (old, _) in differences(base, tree).items()
        if path in paths or any(parent in paths for parent in parents_of(path))
    }
    return edited(git, tree, undo) if undo else tree


def _history_without(
    git: pygit2.Repository, base: pygit2.Commit, head: pygit2.Commit, paths: Collection[str]
) -> pygit2.Commit:
    """Rewrite the commits since `base` that changed `paths`. The ones before keep their ids."""
    if not paths or head.id == base.id:
        return head
    walk = git.walk(head.id, SortMode.TOPOLOGICAL | SortMode.REVERSE)
    walk.hide(base.id)
    rewritten: dict[pygit2.Oid, pygit2.Oid] = {}
    for commit in walk:
        parents = [rewritten.get(id, id) for id in commit.parent_ids]
        tree = _without(git, base.tree, commit.tree, paths)
        if tree.id != commit.tree_id or parents != commit.parent_ids:
            rewritten[commit.id] = new_commit(
                git, commit.author, commit.message, tree.id, parents, commit.committer
            )
    return git[rewritten.get(head.id, head.id)].peel(pygit2.Commit)
