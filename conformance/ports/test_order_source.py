"""What every OrderSource promises; then what only git can get wrong."""

import os
import sys
from contextlib import aclosing, closing

import pytest
from msgspec import json

from actors.ports.corpus import Changes, Deferred, Moved, Written
from actors.reducers.config import OrdersConfig
from actors.reducers.errors import UsageError
from actors.reducers.orders.order import NewOrder, Order, Skipped
from actors.substrate.embedded import path_of
from actors.substrate.git.corpus import orders as git_orders
from actors.substrate.git.corpus.branch import Branch
from actors.substrate.git.corpus.orders import GitOrders
from actors.substrate.git.remote.branch import FetchedBranch
from actors.substrate.git.remote.orders import RemoteOrders
from actors.substrate.git.remote.transport import Remote
from actors.substrate.git.repository import discover
from actors.substrate.postgres.orders import PostgresOrders
from actors.substrate.sqlite.database import connect, transaction
from actors.substrate.sqlite.orders import EmbeddedOrders, put
from conformance.memory.corpus import MemoryOrders
from tests.postgres.server import namespace_of, on_postgres, shared_server

READY = b"---\nstatus: ready\n---\n"


class InMemory:
    """A user at work on a corpus. A title of None deletes the order."""

    def __init__(self):
        self.source = MemoryOrders()

    def edit(self, **titles):
        for id, title in titles.items():
            path = f"work/{id}.md"
            self.source.edits[path] = title and Order(id, path, title, title, "ready")

    def commit(self, **titles):
        self.edit(**titles)
        return self.source.put(dict(self.source.edits))


class InSqlite:
    """Another process, which writes to the same file. It has no way to leave an edit unsaved."""

    def __init__(self, source, store):
        self.source, self.file = source, store / "orders.db"

    def commit(self, **titles):
        with closing(connect(self.file)) as db:
            return transaction(db, lambda: put(db, titled(titles)))


class InPostgres:
    """Another host, which writes to the same namespace."""

    def __init__(self, source, folder):
        self.source, self.namespace = source, namespace_of(folder)

    def commit(self, **titles):
        orders = titled(titles)
        datas = ",".join(
            f"'\\x{json.encode(it).hex()}'" if it else "NULL" for it in orders.values()
        )
        tip = "SELECT coalesce(max(revision), 0) FROM orders"
        arrays = f"ARRAY{list(orders)}::text[], ARRAY[{datas}]::bytea[]"
        write = f"SELECT put_orders(({tip}), {arrays}); {tip}"
        return "r" + shared_server().sql(write, self.namespace).split()[-1]


def titled(titles):
    return {
        path_of(id): title and Order(id, path_of(id), title, title, "ready")
        for id, title in titles.items()
    }


class InGit:
    def __init__(self, project, repository):
        self.project = project
        self.branch = Branch(repository, "main")
        self.source = GitOrders(self.branch, OrdersConfig())

    def edit(self, **titles):
        for id, title in titles.items():
            if title:
                self.project.order(id, title=title)
            else:
                (self.project.root / f"work/{id}.md").unlink()

    def commit(self, **titles):
        self.edit(**titles)
        return self.project.commit()


class OnRemote(InGit):
    """A user who pushes every commit."""

    def __init__(self, project, repository):
        self.project = project
        project.git("init", "-q", "--bare", bare := str(project.outside / "remote.git"))
        project.git("remote", "add", "origin", bare)
        project.git("push", "-q", "-u", "origin", "main")
        branch = FetchedBranch(Remote(repository, "origin", 0), "main")
        self.source = RemoteOrders(branch, OrdersConfig())

    def commit(self, **titles):
        revision = super().commit(**titles)
        self.project.git("push", "-q")
        return revision


@pytest.fixture
def remote(project):
    repository = discover(project.root)
    yield OnRemote(project, repository)
    repository.close()


@pytest.fixture
def git(project):
    repository = discover(project.root)
    yield InGit(project, repository)
    repository.close()


@pytest.fixture
async def embedded(tmp_path):
    async with aclosing(EmbeddedOrders(tmp_path)) as source:
        await source.tip()
        yield InSqlite(source, tmp_path)


@pytest.fixture
async def postgres(tmp_path):
    async with on_postgres(PostgresOrders)(tmp_path) as source:
        yield InPostgres(source, tmp_path)


@pytest.fixture(params=["memory", "git", "remote", "embedded", "postgres"])
def user(request):
    return InMemory() if request.param == "memory" else request.getfixturevalue(request.param)


with_files = pytest.mark.parametrize("user", ["memory", "git"], indirect=True)


def titles(entries):
    names = (path.partition("/")[2].removesuffix(".md") for path in entries)
    return {name: it and it.title for name, it in zip(names, entries.values(), strict=True)}


async def everything(user):
    return (await user.source.changes(None)).entries


async def test_an_empty_corpus(user):
    assert await everything(user) == await user.source.uncommitted() == {}


@pytest.mark.slow
async def test_changes_are_what_differs(user):
    first = user.commit(A="a", B="b", C="c", D="d")
    user.commit(A="new", B=None, D="briefly", F="briefly")
    last = user.commit(D="d", E="e", F=None)
    changes = await user.source.changes(first)
    assert (changes.revision, titles(changes.entries)) == (last, {"A": "new", "B": None, "E": "e"})
    assert await user.source.changes(last) == Changes(last, {})
    assert titles(await everything(user)) == {"A": "new", "C": "c", "D": "d", "E": "e"}


@pytest.mark.parametrize("user", ["memory", "git", "remote"], indirect=True)
async def test_uncommitted_files_are_kept_apart(user):
    revision = user.commit(A="a", B="b", C="c")
    user.edit(A="x", B=None, D="d")
    assert titles(await user.source.uncommitted()) == {"A": "x", "B": None, "D": "d"}
    among = ["work/A.md", "work/C.md", "work/absent.md"]
    assert titles(await user.source.uncommitted(among)) == {"A": "x"}
    assert await user.source.uncommitted([]) == {}
    assert await user.source.changes(revision) == Changes(revision, {})


@pytest.mark.slow
async def test_includes(user):
    old, new, includes = user.commit(A="a"), user.commit(B="b"), user.source.includes
    assert await includes(new, old) and await includes(new, new)
    for pair in [(old, new), (new, "1" * 40), ("nonsense", old), ("", "")]:
        assert not await includes(*pair)


@pytest.mark.slow
async def test_promote(user):
    drafts = [NewOrder(id, id, draft=True) for id in "ABC"]
    old = user.commit()
    on = (await user.source.create(drafts, on=old)).revision
    before = sorted((await everything(user)).values(), key=lambda order: order.id)[:2]
    assert await user.source.promote(before, on=old) == Moved()
    written = await user.source.promote(before, on=on)
    changes = await user.source.changes(on)
    assert changes.revision == written.revision
    assert {(order.id, order.digest, order.standing) for order in changes.entries.values()} == {
        (order.id, order.digest, "ready") for order in before
    }


@pytest.mark.slow
async def test_create(user):
    on, new = user.commit(), NewOrder("a/b", "Fix: it", "Body\n", False, "docs", ("x",), ("T-1",))
    written = await user.source.create([new], on=on)
    changes = await user.source.changes(on)
    (order,) = changes.entries.values()
    assert written == Written(changes.revision)
    assert (order.id, order.title, order.body, order.kind) == ("a/b", "Fix: it", "Body\n", "docs")
    assert (order.scope.patterns, order.depends_on[0].target) == (("x",), "T-1")
    assert (order.standing, await user.source.uncommitted()) == ("ready", {})
    with pytest.raises(UsageError, match="already exists"):
        await user.source.create([new], on=written.revision)


@pytest.mark.slow
async def test_several_orders_are_created_together_or_not_at_all(user):
    on = user.commit(A="a")
    new = [NewOrder("B", "b", parent="A", labels=("x",)), NewOrder("C", "c")]
    with pytest.raises(UsageError, match="already exists"):
        await user.source.create([*new, NewOrder("A", "a")], on=on)
    assert await user.source.tip() == on
    written = await user.source.create(new, on=on)
    changes = await user.source.changes(on)
    b, c = sorted(changes.entries.values(), key=lambda order: order.id)
    assert (b.parent.target, b.labels, c.parent) == ("A", ("x",), None)
    assert written == Written(changes.revision)


@pytest.mark.slow
async def test_close_keeps_the_definition_and_can_be_repeated(user):
    on = user.commit(A="a", B="b", C="c")
    orders = [order for order in (await everything(user)).values() if order.id != "C"]
    written = await user.source.close(orders, on=on)
    after = (await user.source.changes(on)).entries
    assert {path: (order.standing, order.digest) for path, order in after.items()} == {
        order.path: ("done", order.digest) for order in orders
    }
    assert await user.source.close(orders, on=written.revision) == written


@pytest.mark.slow
async def test_a_write_on_an_old_revision_does_nothing(user):
    old = user.commit(A="a")
    orders = list((await everything(user)).values())
    new = user.commit(A=None)
    assert await user.source.close(orders, on=old) == Moved()
    assert await user.source.create([NewOrder("B", "b")], on=old) == Moved()
    assert (await user.source.changes(None)).revision == new


@with_files
async def test_one_edited_file_defers_the_whole_closure(user):
    on = user.commit(A="a", B="b")
    user.edit(B="mine")
    result = await user.source.close(list((await everything(user)).values()), on=on)
    assert isinstance(result, Deferred) and result.paths == ("work/B.md",)
    assert await user.source.changes(on) == Changes(on, {})
    assert titles(await user.source.uncommitted()) == {"B": "mine"}


async def test_only_changed_files_are_read_again(git, monkeypatch):
    before = git.commit(A="a", B="b")
    await everything(git)
    git.commit(B="new")
    read = []
    monkeypatch.setattr(git_orders, "entry_in", lambda path, *_: read.append(path))
    await git.source.changes(before)
    assert read == ["work/B.md"]


async def test_links_submodules_and_other_files_are_skipped(git, project):
    project.write("work/picture.png", READY)
    project.write("work/.gitkeep", "")
    (project.root / "work/link.md").symlink_to("picture.png")
    head = project.commit()
    project.git("update-index", "--add", "--cacheinfo", f"160000,{head},work/module")
    project.git("commit", "-qm", "Add a submodule")
    project.write("work/module/.git", "")
    project.write("work/module/theirs.md", READY)
    entries = await everything(git)
    assert set(entries) == {"work/picture.png", "work/link.md", "work/module"}
    assert all(isinstance(entry, Skipped) for entry in entries.values())
    assert await git.source.uncommitted() == {}


async def test_a_file_can_become_a_folder(git, project):
    before = git.commit(A="a")
    git.edit(A=None)
    project.write("work/A.md/B.md", READY)
    assert titles(await git.source.uncommitted()) == {"A": None, "A.md/B": "B"}
    project.commit()
    assert titles((await git.source.changes(before)).entries) == {"A": None, "A.md/B": "B"}


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems refuse such names")
async def test_any_file_name(git, project):
    for name in (b"caf\xe9", b"caf\\xe9", b"-a *?[b]", "é".encode()):
        project.write(os.fsdecode(b"work/%b.md" % name), READY)
    new = await git.source.uncommitted()
    on = project.commit()
    assert len(new) == 4 and json.encode(new) and await everything(git) == new
    await git.source.close(list(new.values()), on=on)
    assert {order.standing for order in (await everything(git)).values()} == {"done"}
    assert project.git("status", "--porcelain") == ""


async def test_converted_line_endings_and_sparse_checkouts_are_not_edits(git, project):
    git.commit(A="a")
    git.edit(A=None)
    project.git("-c", "core.autocrlf=true", "checkout", "--", "work")
    assert b"\r\n" in (project.root / "work/A.md").read_bytes()
    index = (project.root / ".git/index").stat()
    assert await git.source.uncommitted() == {}
    assert (project.root / ".git/index").stat().st_mtime_ns == index.st_mtime_ns
    git.edit(A=None)
    project.git("checkout", "--", "work")
    project.git("sparse-checkout", "set", "elsewhere")
    assert not (project.root / "work/A.md").exists()
    assert await git.source.uncommitted() == {}


async def test_only_the_branch_s_own_checkout_counts(git, project):
    git.commit(A="a")
    project.git("switch", "-qc", "other")
    git.edit(A="on another branch")
    assert await git.source.uncommitted() == {}
    project.git("worktree", "add", "-q", str(project.outside / "main"), "main")
    (project.outside / "main/work/A.md").unlink()
    assert await git.source.uncommitted() == {"work/A.md": None}


@pytest.mark.parametrize("dir", ["./a/b/", "a", "."])
async def test_the_folder_may_be_anywhere_in_the_repository(git, project, dir):
    project.write("a/b/A.md", READY)
    source = GitOrders(git.branch, OrdersConfig(dir=dir))
    assert list(await source.uncommitted()) == ["a/b/A.md"]
    before = project.git("rev-parse", "HEAD")
    project.commit()
    assert list((await source.changes(before)).entries) == ["a/b/A.md"]
    with pytest.raises(UsageError, match="inside the repository"):
        GitOrders(git.branch, OrdersConfig(dir=f"../{dir}"))
