"""The chores on real files, and a few of them through the real command."""

from datetime import UTC, datetime
from functools import partial

import pytest

from actors.reducers.config import OrdersConfig
from actors.reducers.errors import InvalidError
from actors.reducers.orders.scheduling.board import Board
from actors.reducers.surface.project import Layers, read_project
from actors.root import open_log
from actors.sdlc.recipes import RECIPES, Aging
from actors.sdlc.upkeep import Request, perform
from actors.substrate.markdown.folder import FolderOrders

NOW_MS = int(datetime(2030, 6, 1, tzinfo=UTC).timestamp() * 1000)


def entries(project, dir="work"):
    return FolderOrders(project.root, OrdersConfig(dir=dir)).entries()


def statuses(project, dir="work"):
    board = Board(["implementation"])
    board.apply(entries(project, dir))
    return {row.id: row.status for row in board.rows()}


async def chore(project, name, dir="work"):
    project.commit()
    config = OrdersConfig(dir=dir)
    files = FolderOrders(project.root, config)
    lines = await perform(
        Request(name, Aging(), config), files, partial(open_log, project.outside), NOW_MS
    )
    project.commit()
    return "\n".join(lines)


async def test_aging_marks_orders_without_redefining_them(project):
    project.order("NEW")
    project.order("OK", last_reviewed="2030-05-20")
    project.order("STALE", last_reviewed="2030-04-01")
    project.order("BACK", last_reviewed="2030-05-20", freshness="stale")
    project.order("ROT", last_reviewed="2029-01-01")
    project.order("ROT-TOO", last_reviewed="2029-01-01", status="planning/draft", depends_on="ROT")
    project.order("LATER", last_reviewed="2029-01-01", not_before="2030-05-30")
    project.order("TYPO", last_reviewed="last spring")
    project.order("DONE", last_reviewed="2020-01-01", status="done")
    project.commit()
    before = {order.id: order.digest for order in entries(project).values()}
    said = await chore(project, "aging")

    assert {order.id: order.digest for order in entries(project).values()} == before
    changed = project.git("show", "--name-only", "--format=").split()
    assert changed == [f"work/{id}.md" for id in ("BACK", "NEW", "ROT-TOO", "ROT", "STALE")]
    closed = {id: status for id, status in statuses(project).items() if status != "ready"}
    closed.pop("LATER", None)
    assert closed == {"DONE": "done", "ROT": "cancelled", "ROT-TOO": "cancelled"}
    assert "STALE: stale" in said and "BACK: fresh" in said and "TYPO: left alone" in said
    assert "last_reviewed: 2030-06-01\n" in (project.root / "work/NEW.md").read_text()
    await chore(project, "aging")
    assert project.git("show", "--name-only", "--format=") == ""


async def test_a_rotten_order_that_a_living_one_needs_is_kept(project):
    project.order("A", last_reviewed="2029-01-01")
    project.order("B", last_reviewed="2029-01-01", depends_on="A")
    project.order("P", last_reviewed="2029-01-01")
    project.order("C", last_reviewed="2030-05-30", depends_on="B", parent="P")
    said = await chore(project, "aging")
    assert "cancelled" not in statuses(project).values()
    assert "A: rotten, 516 days without review; kept for B" in said


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
async def test_aging_keeps_every_other_byte(project, newline, start):
    lines = [b"---", b"status: 'ready' # why", b"Last-Reviewed: 2030-04-01", b"tags:", b"  - a"]
    end = [b"---", b"# Caf\xc3\xa9", b"freshness: no"]
    file = project.write("work/A.md", start + newline.join([*lines, *end]))
    await chore(project, "aging")
    assert file.read_bytes() == start + newline.join([*lines, b"freshness: stale", *end])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dir", "place", "done"),
    [
        ("work", "work", "done"),
        ("work", "work/team", "closed/done"),
        ("backlog", "backlog/tasks", "Done"),
    ],
)
async def test_archived_orders_still_count(project, dir, place, done):
    for id, rest in {
        "T-1": f"status: {done}",
        "T-2": "status: cancelled",
        "T-3": "status: ready\ndependencies: [T-1]",
        "T-4": "status: ready\ndependencies: [T-2]",
    }.items():
        project.write(f"{place}/{id}.md", f"---\n{rest}\n---\n")
    await chore(project, "archive", dir)
    moved = {order.id for path, order in entries(project, dir).items() if "/completed/" in path}
    assert moved == {"T-1", "T-2"}
    assert list(statuses(project, dir).values()) == ["done", "cancelled", "ready", "blocked"]
    assert await chore(project, "archive", dir) == "There is nothing to do."


async def test_archiving_loses_no_file(project):
    project.order("A", status="done")
    project.write("work/completed/A.md", "Notes.\n")
    project.order("B", status="done")
    project.write(".gitignore", "work/completed/B.md\n")
    said = await chore(project, "archive")
    assert "already exists" in said and "git ignores" in said
    assert project.git("show", "--name-only", "--format=") == ""


async def test_a_backlog_md_project_keeps_its_tasks_folder(project):
    project.write("backlog/tasks/task-1.md", "---\nstatus: Done\n---\n")
    await chore(project, "archive", "backlog")
    assert project.git("ls-files", "backlog/tasks") == "backlog/tasks/.gitkeep"


async def test_triage(project):
    project.order("A", "## Acceptance\nIt works.", status="draft")
    project.order("B", status="draft", title="Same", depends_on="GONE")
    project.order("C", title="same", depends_on="B")
    assert (await chore(project, "triage")).splitlines() == [
        "B: Same (holds up 1)",
        "  its dependency 'GONE' matches no committed order",
        "  it has no description",
        "  C has the same title",
        "A: Order A",
        "  it looks complete: actors promote A",
    ]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('use = "sdlc.agin"', "Did you mean 'sdlc.aging'"),
        ("use = [1]", "no ready-made process"),
        ('use = "sdlc.aging", stale = "1d"', "stale: Unknown key"),
        ('use = "sdlc.aging", stale_after = "soon"', "not a duration"),
        ('use = "sdlc.aging", stale_after = "100d"', "longer than it"),
        ('use = "sdlc.aging", merge = "auto"', "sets this to 'human'"),
        ('use = "sdlc.archive", workspace = "checkout"', "sets this to 'worktree'"),
        ('use = "sdlc.archive", run = "x"', "run: Unknown key"),
    ],
)
def test_a_mistake_beside_use_is_refused(table, message):
    layers = Layers({"actors.toml": f"process.p = {{ {table} }}".encode()})
    with pytest.raises(InvalidError, match=message):
        read_project(layers, {}, recipes=RECIPES)


@pytest.mark.slow
def test_rotten_orders_are_cancelled_only_by_a_merge(project):
    project.write("actors.toml", 'process.aging = { use = "sdlc.aging", on = { event = "go" } }')
    project.write("yaml.py", "raise SystemExit('the project shadows a library')")
    project.order("A", last_reviewed="2001-01-01")
    head = project.commit()
    project.actors("trigger", "aging")
    project.actors("up", "--until-idle")
    assert project.git("rev-parse", "HEAD") == head
    project.git("merge", "actors/ops/aging")
    assert statuses(project) == {"A": "cancelled"}


@pytest.mark.slow
def test_aging_leaves_an_order_in_review_alone(project):
    project.write(
        "actors.toml",
        """
        process.aging = { use = "sdlc.aging" }
        process.implementation = { run = "touch made" }
        """,
    )
    project.order("A", last_reviewed="2001-01-01")
    project.order("B", last_reviewed="2001-01-01", status="draft")
    project.commit()
    project.actors("up", "--until-idle")
    project.git("merge", project.json("run", "aging")["branch"])
    assert project.statuses() == {"A": "review", "B": "cancelled"}


@pytest.mark.slow
def test_notes_are_cut_as_one_order_once(project):
    project.write(
        "actors.toml",
        """
        process.fixes = { use = "sdlc.fixes" }
        [process.build]
        steps.a = { run = "echo 'Cache it'; echo 'Pin [the] tool'", stdout = "process_fixes" }
        steps.b = { run = 'printf "Cache \\\\033 it"', stdout = "process_fixes", needs = "a" }
        """,
    )
    project.commit()
    project.actors("run", "build")
    project.git("merge", project.json("run", "fixes")["branch"])
    [order] = entries(project).values()
    assert order.standing == "draft"
    assert order.body.endswith("\n\n- [ ] build: Cache it\n- [ ] build: Pin [the] tool\n")
    assert project.json("run", "fixes")["branch"] is None
