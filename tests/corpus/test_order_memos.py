"""What the store remembers about a large corpus never changes an answer."""

import asyncio
import os

import pytest

from actors.reducers.config import OrdersConfig
from actors.substrate.git import memos
from actors.substrate.git.coordination import GitRefs
from actors.substrate.git.corpus import orders, uncommitted
from actors.substrate.git.corpus.branch import Branch
from actors.substrate.git.repository import discover

COUNT = 60


@pytest.fixture
def source(project, monkeypatch):
    """Each call stands for a new command."""
    monkeypatch.setattr(uncommitted, "_SETTLED_NS", 0)
    for n in range(COUNT):
        project.order(f"T-{n}", depends_on="[A]", scope="src")
    project.commit()
    (project.root / ".git/actors").mkdir()
    repository = discover(project.root)
    yield lambda **config: orders.GitOrders(Branch(repository, "main"), OrdersConfig(**config))
    repository.close()


@pytest.fixture
def parsed(monkeypatch):
    paths, read = [], orders.entry_in
    monkeypatch.setattr(orders, "entry_in", lambda *it: paths.append(it[0]) or read(*it))
    return paths


async def test_only_what_changed_is_parsed_again(project, source, parsed):
    first = (await source().changes(None)).entries
    project.order("T-1", title="New")
    (project.root / "work/T-2.md").unlink()
    project.commit()
    second = (await source().changes(None)).entries
    assert parsed[COUNT:] == ["work/T-1.md"] and second.pop("work/T-1.md").title == "New"
    del first["work/T-1.md"], first["work/T-2.md"]
    assert second == first


async def test_damage_other_code_or_other_settings_void_it(project, source, parsed, monkeypatch):
    first = await source().changes(None)
    file = project.root / ".git/actors/orders.memo"
    file.write_bytes(file.read_bytes().replace(b"Order T-1", b"Older T-1"))
    assert await source().changes(None) == first
    monkeypatch.setattr(memos, "_code", lambda: ["an upgrade"])
    assert await source().changes(None) == first
    assert len(parsed) == 3 * COUNT
    entries = (await source(statuses={"ready": "draft"}).changes(None)).entries
    assert {order.standing for order in entries.values()} == {"draft"}


async def test_an_edit_is_seen_even_with_the_same_size_and_time(project, source):
    assert await source().uncommitted() == {}
    assert (project.root / ".git/actors/checkout.memo").exists()
    file = project.root / "work/T-1.md"
    before = file.stat()
    file.write_text(file.read_text().replace("ready", "draft"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert list(await source().uncommitted()) == ["work/T-1.md"]


async def test_a_listing_follows_refs_that_move_pack_and_go(project):
    repository = discover(project.root)
    refs, values = GitRefs(repository), {f"orders/T-{n}": b"%d" % n for n in range(COUNT)}
    await asyncio.gather(*(refs.swap(key, None, value) for key, value in values.items()))
    assert await refs.list("orders/") == values
    assert list((project.root / ".git/actors").glob("refs-*.memo"))
    project.git("pack-refs", "--all")
    assert await refs.swap("orders/T-1", b"1", b"new")
    project.git("update-ref", "-d", "refs/actors/orders/T-2")
    del values["orders/T-2"]
    assert await refs.list("orders/") == values | {"orders/T-1": b"new"}
    repository.close()
