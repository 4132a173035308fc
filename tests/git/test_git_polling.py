"""Polls that are answered from a stat must see every change, and `but` must hide nothing else."""

import pytest

from actors.reducers.config import OrdersConfig
from actors.substrate.disk import stamps
from actors.substrate.git.coordination import GitRefs
from actors.substrate.git.corpus.orders import GitOrders


@pytest.fixture(autouse=True)
def settling_soon(monkeypatch):
    monkeypatch.setattr(stamps, "SETTLED_NS", 20_000_000)


async def at_rest(read, monkeypatch, repository):
    """What it gives once it has stopped asking git."""
    calls, call = [], type(repository).call
    with monkeypatch.context() as patch:
        patch.setattr(type(repository), "call", lambda *args: calls.append(1) or call(*args))
        for _ in range(100_000):
            calls.clear()
            value = await read()
            if not calls:
                return value
    raise AssertionError("it never stops asking")


async def test_a_commit_is_seen_whether_the_branch_is_loose_or_packed(
    project, branch, repository, monkeypatch
):
    orders = GitOrders(branch, OrdersConfig())
    for packed in (False, True, True, False):
        project.git("commit", "--allow-empty", "-m", "Another")
        if packed:
            project.git("pack-refs", "--all")
        head = project.git("rev-parse", "HEAD").strip()
        assert await orders.tip() == head
        assert await at_rest(orders.tip, monkeypatch, repository) == head


async def test_anothers_swap_or_deletion_is_seen(project, repository, monkeypatch):
    mine, theirs, old = GitRefs(repository), GitRefs(repository), None
    for new, packed in ((b"1", False), (b"2", True), (b"3", True), (None, False)):
        assert await at_rest(lambda: mine.get("orders/a"), monkeypatch, repository) == old
        assert await (
            theirs.swap("orders/a", old, new) if new else theirs.delete({"orders/a": old})
        )
        if packed:
            project.git("pack-refs", "--all")
        assert await mine.get("orders/a") == (old := new)


async def test_only_what_is_not_wanted_is_left_out(project, branch, repository):
    keys = GitRefs(repository)
    for name in "ab":
        await keys.swap(f"orders/{name}", None, b"1")
    assert await keys.list("orders/", but={"orders/a"}) == {"orders/b": b"1"}
    for name in "abc":
        project.write(f"work/{name}.md", "edited\n")
    edits = await GitOrders(branch, OrdersConfig()).uncommitted(but={"work/a.md"})
    assert edits.keys() == {"work/b.md", "work/c.md"}
