"""The keys that steer scheduling, and the spellings of a corpus with staged statuses."""

import time
from datetime import UTC, datetime

import pytest

from actors.reducers.config import OrdersConfig
from actors.reducers.orders.order import Broken, Scope
from actors.reducers.orders.scheduling.board import Board
from actors.substrate.markdown.dialect import Dialect
from actors.substrate.markdown.reading import read_entry
from actors.substrate.markdown.writing import closed, promoted

PLAIN = Dialect.of(OrdersConfig())


def read(lines, body="", name="T-1"):
    return read_entry(f"work/{name}.md", f"---\n{lines}\n---\n{body}".encode(), PLAIN)


def ms(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp() * 1000


@pytest.fixture
def an_hour_east(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XXX-1")
        time.tzset()
        yield
    time.tzset()


def test_a_no_break_space_starts_a_heading():
    assert read("status: ready", "#\xa0First\n## Second\n").title == "First"


def test_hints():
    order = read(
        "Impact: high\ncomplexity: small\ncreated_date: '2030-02-01 14:30'\nautonomy: Human Only\n"
        "requires: gpu, linux\nReviewedBy: kim\nblocked_by: T-2\nnotes:\nlabels: []"
    )
    assert (order.impact, order.complexity) == ("high", "small")
    assert (order.human_only, order.requires) == (True, ("gpu", "linux"))
    assert order.created_ms == ms(2030, 2, 1, 14, 30)
    assert {"reviewed_by", "blocked_by", "depends_on", "impact"} <= set(order.filled)
    assert not {"notes", "labels"} & set(order.filled)
    assert read("created: 01/02/2030").created_ms is None


@pytest.mark.parametrize(
    "typed",
    [
        "2030-02-13 14:00",
        "2030-02-13T13:00:00.000Z",
        "2030-02-13 08:00 -0500",
        "2030/2/13 2pm",
        "13.02.2030 14:00",
        "2/13/2030 2:00 PM",
        "Wed, 13 Feb 2030 13:00:00 GMT",
        "February 13th, 2030 at 3 p.m. UTC+2",
    ],
)
def test_a_time_however_it_is_typed(an_hour_east, typed):
    assert read(f"not_before: {typed}").not_before_ms == ms(2030, 2, 13, 13)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("not_before: 01/02/2030", "write 2030-02-01 or 2030-01-02"),
        ("not_before: 30-02-01", "four-digit year"),
        ("not_before: 2030-02-01 14:00 CST", "time zone"),
        ("not_before: 2030-02-30", "not a date"),
        ("not_before: 2030-02-01+01:00", "not a date"),
        ("not_before: tomorrow", "not a date"),
        ("not_befor: 2030-02-01", "`not_before`"),
        ("autonomy: humans", "human-only"),
        ("autonomy: [human-only, auto]", "one value"),
    ],
)
def test_what_could_start_it_too_soon_is_refused(line, words):
    broken = read(f"status: ready\n{line}")
    assert isinstance(broken, Broken) and broken.line == 3 and words in broken.message


@pytest.mark.parametrize(
    "section",
    [
        "## Files to touch\n| Location | Change |\n|---|---|\n| `a/x.py:12` | Call `b.c` |\n"
        "| b/** | New |\n",
        "### Files To Touch:\nKind | File\n:-- | --\nedit | [x](../a/x.py) a/x.py\nnew | `b/**`\n",
        "**Files to touch**\n- `a/x.py#run`, `./b/**` to call `c.d`\n- None\n**Notes**\n- c/y.py\n",
        "## Files to touch\n### Code\n1. a/x.py: the loop\n2. [ ] Add `b/**` and `helper`\n",
    ],
)
def test_files_to_touch_are_the_scope(section):
    body = f"```\n## Files to touch\n- no.py\n```\n{section}\n## Next\n- `c/z.py`\n"
    assert read("status: ready", body).scope == Scope(("a/x.py", "b/**"))
    assert read("scope: d", body).scope == Scope(("d",))
    assert read("scope: {enforcement: mandatory}", body).scope.patterns == ("a/x.py", "b/**")


@pytest.mark.parametrize(
    "typed",
    [
        "[[A-1-x]], [[B-2-y]]",
        "[[[A-1-x]], [[B-2-y]]]",
        "['[[A-1-x]]', \"[[B-2-y|it]]\"]",
        "[[[A-1-x|Fix: this, and that]], [[tasks/B-2-y.md#Goal]]]",
        "\n  - [[A-1-x|bug #12]]\n  - [[B-2-y]] # why",
        "[[A-1-x]]\nblocked_by: [[B-2-y]]",
    ],
)
def test_wiki_links(typed):
    order = read(f"depends_on: {typed}\nparent_key: [[P-1|The epic]]")
    assert [link.target for link in order.depends_on] == ["[[A-1-x]]", "[[B-2-y]]"]
    assert order.parent.target == "[[P-1]]"


@pytest.mark.parametrize(
    ("status", "standing"),
    [
        ("open/ready", "ready"),
        ("Open / Ready", "ready"),
        ("open/blocked", "unknown"),
        ("open/done", "unknown"),
        ("planning/needs-definition", "draft"),
        ("in-progress", "taken"),
        ("in-progress/blocked", "taken"),
        ("closed/done", "done"),
        ("closed/superseded", "cancelled"),
        ("closed", "unknown"),
    ],
)
def test_staged_statuses(status, standing):
    assert read(f"status: {status}").standing == read(f"state: {status}").standing == standing


@pytest.mark.parametrize(
    ("draft", "ready", "done"),
    [
        ("state: planning/draft # a", "state: open/ready # a", "state: closed/done # a"),
        ("status: 'Draft'", "status: 'Ready'", "status: 'Done'"),
        ("status:", "status: ready", "status: done"),
        ("kind: a", "status: ready\r\nkind: a", "status: done\r\nkind: a"),
    ],
)
def test_promotion_and_closure_keep_the_spelling(draft, ready, done):
    draft, ready, done = (f"---\r\n{it}\r\n---\r\n# A\r\n".encode() for it in (draft, ready, done))
    assert promoted("work/a.md", draft, PLAIN) == ("work/a.md", ready)
    assert closed("work/a.md", ready, PLAIN) == done


def put(board, name, lines):
    order = read(lines, name=name)
    board.apply({order.path: order})


def test_a_wiki_link_follows_the_orders_that_come():
    board = Board(["implementation"])
    put(board, "a", "status: ready\ndepends_on: [[T-7K2M-old-slug]]")
    put(board, "b", "status: ready\ndepends_on: [[fix-login-page]]")
    put(board, "fix-login", "status: done")
    assert (board.status("a"), board.status("b")) == ("invalid", "invalid")
    put(board, "T-7K2M-new-slug", "status: done")
    assert board.status("a") == "ready"
    put(board, "exact", "id: T-7K2M-old-slug\nstatus: ready")
    assert board.status("a") == "blocked"


def test_the_dependents_of_a_duplicate_wait_for_its_original():
    board = Board(["implementation"])
    put(board, "A", "status: ready\ndepends_on: B")
    put(board, "B", "status: ready\nduplicate_of: C")
    put(board, "C", "status: closed/superseded\nsuperseded_by: [[D]]")
    put(board, "D", "status: ready")
    assert [row.status for row in board.rows()] == ["blocked", "cancelled", "cancelled", "ready"]
    assert "B (a duplicate of C)" in board.row("A").reason
    put(board, "D", "status: done")
    assert board.status("A") == "ready"
    put(board, "D", "status: ready\nduplicate_of: B")
    assert board.status("A") == "blocked"
