import shutil
from collections import Counter

import pytest

from actors.reducers.config import OrdersConfig
from actors.reducers.orders.order import NewOrder, Order
from actors.reducers.orders.scheduling.board import Board
from actors.substrate.git.corpus.branch import Branch
from actors.substrate.git.corpus.orders import GitOrders
from actors.substrate.git.repository import discover
from actors.substrate.markdown.backlog_md import recognise
from tests.support import shared

READY = "---\nstatus: To Do\n---\n"


@pytest.fixture
def open_orders(project):
    repository = discover(project.root)
    yield lambda config: GitOrders(Branch(repository, "main"), config)
    repository.close()


def standings(changes):
    return {path: entry and entry.standing for path, entry in changes.entries.items()}


@pytest.mark.slow
async def test_a_real_backlog_is_worked_to_its_end(project, open_orders):
    shutil.copytree(shared("corpora/backlog-md/backlog"), project.root / "backlog")
    first = project.commit()
    source, board = open_orders(recognise(project.root)), Board({"implementation"})
    changes = await source.changes(None)
    board.apply(changes.entries)
    statuses = Counter(row.status for row in board.rows())
    assert statuses == {"done": 576, "ready": 32, "blocked": 5, "draft": 15}
    assert board.problems() == []
    assert await source.uncommitted() == {}

    closed = []
    while order := board.next():
        assert all(board.status(board.resolve(link.target)) == "done" for link in order.depends_on)
        batch = [order, *board.finished_parents([order.id])]
        await source.close(batch, on=changes.revision)
        changes = await source.changes(changes.revision)
        assert board.apply(changes.entries) == {order.id for order in batch}
        closed += batch

    assert len(closed) == len({order.id for order in closed}) == 36
    assert [row.id for row in board.rows() if row.status == "blocked"] == ["BACK-222"]
    diff = project.git("diff", "-U0", first).splitlines()
    edits = Counter(line for line in diff if line[0] in "+-" and line[:3] not in ("+++", "---"))
    assert edits == {"-status: To Do": 36, "+status: Done": 36}
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"backlog/config.yml": "project_name: X\n"}, OrdersConfig(dir="backlog")),
        ({".backlog/config.yaml": "projectName: @x: y\r\n"}, OrdersConfig(dir=".backlog")),
        ({"backlog/tasks/task-1 - A.md": READY}, OrdersConfig(dir="backlog")),
        (
            {"backlog.config.yml": "project_name: X\nbacklog_directory: ./a/b/\n", "a/b/x": ""},
            OrdersConfig(dir="a/b"),
        ),
        (
            {"backlog/config.yml": "project_name: X\nx: [\nstatuses: [To Do, Shipped]\n"},
            OrdersConfig(dir="backlog", statuses={"Shipped": "done"}),
        ),
        (
            {"backlog/config.yml": "project_name: X\nstatuses: [To Do, Done, Icebox]\n"},
            OrdersConfig(dir="backlog"),
        ),
        ({"backlog/ideas.md": "", "backlog/config.yml": "colour: red\n"}, None),
        ({"backlog.config.yml": "project_name: X\nbacklog_directory: ../outside\n"}, None),
        ({}, None),
    ],
)
def test_recognise(folder, files, expected):
    for name, text in files.items():
        folder.write(name, text)
    assert recognise(folder.root) == expected


async def test_folder_rules_hold_only_in_a_backlog_md_project(project, open_orders):
    folders = ("tasks", "completed", "drafts", "archive/tasks", "docs", "decisions", "milestones")
    paths = [f"work/{name}/{n}.md" for n, name in enumerate(folders)]
    for path in paths:
        project.write(path, READY)
    before = project.commit()
    source = open_orders(OrdersConfig())
    assert standings(await source.changes(None)) == dict.fromkeys(paths, "ready")

    project.write("work/config.yml", "project_name: X\n")
    project.commit()
    expected = dict(zip(paths, ["ready", "done", "draft", None, None, None, None], strict=True))
    assert standings(await source.changes(before)) == expected


async def test_new_orders_take_the_project_s_folders_keys_and_statuses(project, open_orders):
    project.write("backlog/config.yml", "project_name: X\nstatuses: [TODO, Doing, Completed]\n")
    source = open_orders(OrdersConfig(dir="backlog"))
    new = NewOrder("TASK-2", "Fix a/b", depends_on=("TASK-1",), scope=("a.py",))
    written = await source.create([new], on=project.commit())
    written = await source.create([NewOrder("TASK-3", "?", draft=True)], on=written.revision)
    entries = (await source.changes(None)).entries
    path = "backlog/tasks/task-2 - Fix-a-b.md"
    assert isinstance(entries[path], Order)
    assert entries["backlog/drafts/task-3 - order.md"].standing == "draft"
    await source.close([entries[path]], on=written.revision)
    assert (project.root / path).read_text() == (
        "---\nid: TASK-2\ntitle: Fix a/b\nstatus: Completed\nassignee: []\nlabels: []\n"
        "dependencies: [TASK-1]\nmodified_files: [a.py]\n---\n"
    )
