"""The filters, ranks and reservations, on a board alone."""

import random
import sys

import pytest

from actors.reducers.errors import InvalidError
from actors.reducers.orders.lease import Change, Lease
from actors.reducers.orders.order import Scope
from actors.reducers.orders.scheduling import forecast
from actors.reducers.orders.scheduling.board import Board
from actors.reducers.orders.scheduling.policy import Controls, policy_of
from actors.reducers.scopes.patterns import overlap
from actors.reducers.surface.project import Layers, read_project
from tests.unit.test_board import order, put, queue, refusals

PROCESSES = """
[process.implementation]
run = "x"
[process.auto]
run = "x"
merge = "auto"
"""


def board_with(toml, *orders):
    layers = Layers({"actors.toml": (toml + PROCESSES).encode()})
    board = Board(())
    board.set_policy(policy_of(read_project(layers, {}).config))
    put(board, *orders)
    return board


def scoped(id, *patterns, lock=False, strict=False, **fields):
    return order(id, scope=Scope(patterns, "mandatory" if lock else "advisory", strict), **fields)


def move(board, id, phase, **fields):
    board.set_lease(Lease(id, phase=phase, digest="d", scope=board.order(id).scope, **fields))
    board.unpick(id)


def start_all(board):
    """Claim all that can run together."""
    ids = [it.id for it in forecast.starting(board, 0)]
    for id in ids:
        move(board, id, "running", generation=1)
    return ids


def test_the_whole_rank():
    best_first = [
        order("Z", labels=("Hotfix",), priority="low"),
        order("Y", milestone="m1", priority="low"),
        order("X", priority="high", impact="low"),
        order("W", impact="high", ordinal=9),
        order("V", ordinal=1, complexity="xl"),
        order("U", complexity="small"),
        order("T", created_ms=1),
        order("S", created_ms=2),
        order("R"),
        order("Q", complexity="large", created_ms=0),
    ]
    board = board_with('orders.first = [{ labels = "hot*" }]', *best_first)
    assert queue(board) == [it.id for it in best_first]


def test_a_blocker_inherits_the_best_rank_for_as_long_as_it_blocks():
    board = board_with("", order("A"), order("Z", priority="low"), order("Y", "Z"))
    assert queue(board) == ["A", "Z"]
    put(board, order("X", "Y", priority="high"))
    assert queue(board) == ["Z", "A"]
    put(board, order("X", "Y", priority="high", standing="draft"))
    assert queue(board) == ["A", "Z"]
    put(board, order("P", priority="high"), order("Z", priority="low", parent="P"))
    assert queue(board) == ["Z", "A"]


@pytest.mark.parametrize(
    ("toml", "held", "free", "name", "words"),
    [
        ("", {"human_only": True}, {}, "autonomy", "human-only"),
        (
            'engine.tags = "GPU"',
            {"requires": ("gpu", "mac")}, {"requires": ("gpu",)}, "requires", "mac,",
        ),
        ('orders.labels = "night"', {}, {"labels": ("Night",)}, "labels", "night"),
        (
            'orders.filters.f = { hold.complexity = "l*", unless.labels = "ok", reason = "Split" }',
            {"complexity": "large"}, {"complexity": "large", "labels": ("ok",)}, "project", "Split",
        ),
    ],
)  # fmt: skip
def test_filters_on_the_order_alone(toml, held, free, name, words):
    board = board_with(toml, order("A", **held), order("B", **free))
    assert (queue(board), list(refusals(board, "A"))) == (["B"], [name])
    assert words in refusals(board, "A")[name].reason and refusals(board, "A")[name].retry


@pytest.mark.parametrize(
    ("body", "filled", "ready"),
    [
        ("## Acceptance Criteria\r\n- [ ] works", (), True),
        ("Acceptance\n---\nworks", (), True),
        ("## Acceptance\n### Speed\nfast", (), True),
        ("", ("acceptance",), True),
        ("## Acceptance\n<!-- fill\nin -->\n## Notes\ntext", (), False),
        ("```\n# Acceptance\nx\n```", (), False),
    ],
)
def test_the_readiness_contract(body, filled, ready):
    toml = 'process.doc = { run = "x", required = "Acceptance" }'
    board = board_with(toml, order("A", kind="doc", body=body, filled=filled))
    assert list(refusals(board, "A")) == ([] if ready else ["readiness"])


def test_not_before():
    board = board_with("", order("A", not_before_ms=60_000))
    assert "1970-01-01 00:01:00 UTC" in refusals(board, "A")["not_before"].reason
    assert (board.set_time(59_999), queue(board)) == (False, [])
    assert (board.set_time(60_000), queue(board)) == (True, ["A"])


def test_caps_count_picked_orders_and_leave_them_ready():
    toml = 'engine.max_running = 3\nprocess.doc = { run = "x", max_running = 1 }'
    board = board_with(toml, order("A", kind="doc"), order("B", kind="doc"), *map(order, "CDE"))
    assert start_all(board) == ["A", "C", "D"]
    assert (board.status("E"), list(refusals(board, "E"))) == ("ready", ["caps"])
    assert all(map(board.fit, "ACD"))
    move(board, "A", "review")
    assert start_all(board) == ["B"]


def test_a_claim_that_another_engine_has_overtaken_is_unfit():
    board = board_with("", scoped("A", "src"), scoped("B", "src/b.py"))
    board.pick(board.next())
    move(board, "B", "running")
    move(board, "A", "running")
    assert not board.fit("A")


def test_a_scope_is_held_from_the_pick_until_the_merge():
    board = board_with("", scoped("T-1", "src/api"), scoped("T-2", "src/api/x.py"), order("T-3"))
    assert start_all(board) == ["T-1", "T-3"]
    for phase in ("running", "delivering", "review"):
        move(board, "T-1", phase)
        assert queue(board) == []
        assert board.row("T-2").reason == "T-2 waits for T-1: both may write src/api/x.py"
    move(board, "T-1", "closing")
    assert queue(board) == ["T-2"]


def test_s9_parents_hold_no_scope():
    board = board_with("", scoped("P", "src", lock=True), scoped("Q", "src/q"))
    move(board, "P", "parked")
    assert queue(board) == []
    put(board, scoped("C", "src/c", parent="P"))
    assert queue(board) == ["C", "Q"]


@pytest.mark.parametrize(("lock", "free"), [(False, ["B"]), (True, [])])
def test_s9_parking_releases_only_an_advisory_scope(lock, free):
    board = board_with("", scoped("A", "src", lock=lock), scoped("B", "src/b"))
    move(board, "A", "parked")
    assert queue(board) == free


def test_s9_an_expired_lock_still_blocks():
    board = board_with("", scoped("A", "src", lock=True), scoped("B", "src/b"))
    move(board, "A", "running", expires_ms=1)
    board.set_time(10**12)
    assert queue(board) == []


def test_s9_a_parked_lock_that_is_edited_passes_those_that_wait_for_it():
    board = board_with("", scoped("A", "src"), scoped("Z", "src", lock=True))
    move(board, "Z", "parked")
    assert queue(board) == []
    put(board, scoped("Z", "src", lock=True, digest="edited"))
    assert queue(board) == ["Z"]


def test_s9_rework_bypasses_the_review_cap():
    board = board_with("engine.max_review = 1", *map(order, "ABR"), order("U", kind="auto"))
    assert start_all(board) == ["A", "U"]
    move(board, "A", "review")
    assert (queue(board), list(refusals(board, "B"))) == ([], ["review"])
    move(board, "R", "open", generation=1, change=Change("actors/R", "a", "b"))
    assert queue(board) == ["R"]
    move(board, "R", "running", generation=2, redone=True)
    assert board.fit("R")


def test_a_strict_lock_and_unscoped_orders_take_turns():
    lock = scoped("B", "src", lock=True, strict=True)
    board = board_with("", order("A"), lock, order("C"), scoped("D", "docs"))
    assert start_all(board) == ["A", "D"]
    assert "waits for A" in refusals(board, "B")["strict"].reason
    move(board, "A", "parked")
    assert start_all(board) == ["B"]
    assert "B holds a strict lock" in refusals(board, "C")["strict"].reason


def test_limits_keep_a_place_for_an_order_under_two():
    toml = """
    orders.limits.a = { patterns = "a", limit = 2 }
    orders.limits.b = { patterns = "b", limit = 1 }
    """
    orders = {"1": ["b/1"], "2": ["a/2", "b/2"], "3": ["a/3"], "4": ["a/4"], "5": ["c"]}
    board = board_with(toml, *(scoped(id, *patterns) for id, patterns in orders.items()))
    assert start_all(board) == ["1", "3", "5"]
    assert "[orders.limits.a] allows 2" in refusals(board, "4")["limits"].reason
    move(board, "1", "closing")
    assert start_all(board) == ["2"]


@pytest.mark.parametrize(
    "limit",
    ['patterns = "a"', "patterns = [], limit = 1", 'patterns = "a", limit = 0', "limit = 1"],
)
def test_a_bad_limit_is_refused(limit):
    with pytest.raises(InvalidError, match=r"orders\.limits\.a"):
        board_with(f"orders.limits.a = {{ {limit} }}")


def test_a_wide_order_keeps_worse_ones_out_of_its_scope():
    board = board_with("", scoped("A", "src/a"), scoped("B", "src"), scoped("C", "src/c"))
    put(board, scoped("D", "docs"))
    assert start_all(board) == ["A", "D"]
    assert "C waits for B" in board.row("C").reason
    board.set_controls(Controls(paused_orders=frozenset("B")))
    assert queue(board) == ["C"]


def test_the_forecast():
    board = board_with("", order("A", kind="auto"), scoped("B", "b"), order("C", "B"))
    put(board, scoped("D", "b", kind="auto"), order("E", "A", kind="auto"))
    put(board, order("F", human_only=True), order("G", "F"))
    assert {it.id: it.outlook for it in forecast.finishing(board, [])} == {
        "A": "unattended", "E": "unattended", "B": "review", "C": "after_merge", "D": "after_merge",
    }  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_s9_every_order_gets_its_turn_and_none_overlaps_another(seed):
    chance = random.Random(seed)
    patterns = ["a", "a/1", "a/2", "b/1", "b/2", "b/*", "**/1", "**"]
    orders = [
        scoped(
            f"T{n}",
            *chance.sample(patterns, chance.randrange(3)),
            strict=chance.random() < 0.1,
            kind=chance.choice(["auto", "implementation"]),
            priority=str(chance.randrange(3)),
        )
        for n in range(25)
    ]
    toml = """
    engine.max_review = 3
    orders.limits.a = { patterns = "a", limit = 2 }
    orders.limits.b = { patterns = "b", limit = 1 }
    """
    board, running, finished = board_with(toml, *orders[:10]), [], 0
    arriving = orders[10:]
    while arriving or running or board.next():
        if arriving:
            put(board, arriving.pop())
        while len(running) < 4 and (found := board.next()):
            assert board.status(found.id) == "ready"
            assert not any(overlap(found.scope.patterns, it.scope.patterns) for it in running)
            board.pick(found)
            move(board, found.id, "running", generation=1)
            assert board.fit(found.id)
            running.append(found)
        if len(running) < 4:
            assert "ready" not in {row.status for row in board.rows()}
        move(board, running.pop(chance.randrange(len(running))).id, "closed")
        finished += 1
    assert finished == len(orders)


SHAPES = {
    "free": lambda n: scoped(f"T{n}", f"src/{n}.py"),
    "one hot file": lambda n: scoped(f"T{n}", f"src/{n}.py", "CHANGES"),
    "wide and narrow": lambda n: scoped(f"T{n}", f"src/{n}.py" if n % 3 else "src"),
    "behind wide ones": lambda n: scoped(f"T{n}", f"src/{n}.py" if n > 60 else "src"),
    "a cap": lambda n: scoped(f"T{n}", "CHANGES" if n % 2 else f"{n}", kind="capped"),
    "a limit": lambda n: scoped(f"T{n}", f"db/{n}.sql"),
    "a chain": lambda n: order(f"T{n}", *([f"T{n - 1}"] if n else [])),
}


def calls_to_dispatch(shape, size):
    toml = """
    orders.limits.db = { patterns = "db", limit = 2 }
    process.capped = { run = "x", max_running = 2 }
    """
    board, running, calls = board_with(toml, *map(shape, range(size))), [], 0

    def count(frame, event, argument):
        nonlocal calls
        calls += event == "call"

    try:
        for turn in range(40):
            sys.setprofile(count if turn >= 10 else None)
            while len(running) < 4 and (found := board.next()):
                board.pick(found)
                move(board, found.id, "running")
                running.append(found.id)
            move(board, running.pop(0), "closing")
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_a_dispatch_costs_the_same_in_a_large_backlog(shape):
    assert calls_to_dispatch(SHAPES[shape], 1000) < 1.3 * calls_to_dispatch(SHAPES[shape], 100)


@pytest.mark.parametrize(("phase", "lock"), [("review", False), ("parked", True)])
def test_a_wide_order_keeps_nobody_out_while_it_waits_for_a_person(phase, lock):
    board = board_with("", scoped("A", "src/a", lock=lock), scoped("B", "src"))
    put(board, scoped("C", "src/c"))
    assert start_all(board) == ["A"]
    move(board, "A", phase)
    assert (board.status("C"), queue(board)) == ("ready", ["C"])
    move(board, "A", "running")
    assert (board.status("C"), queue(board)) == ("blocked", [])


def test_a_wide_order_keeps_its_place_while_the_engine_merges():
    board = board_with("", scoped("A", "src/a"), scoped("B", "src"), scoped("C", "src/c"))
    move(board, "A", "review", auto_merge=True)
    assert queue(board) == []
    move(board, "A", "review", auto_merge=True, needs_person=True)
    assert queue(board) == ["C"]


@pytest.mark.parametrize("priority", ["high", "low"])
def test_a_wide_order_falls_overdue_only_if_merges_fail_to_free_it(priority):
    narrow = [scoped(f"N{n}", f"src/{n}", priority=priority) for n in range(9)]
    board = board_with("", scoped("W", "src"), *narrow)
    move(board, "N0", "review")

    def offer_next():
        assert board.status("W") == "blocked"
        overdue = board.pick(found := board.next())
        move(board, found.id, "review")
        return overdue

    assert [offer_next() for _ in range(5)] == [[]] * 5
    move(board, "N0", "closing")
    assert offer_next() == []
    move(board, "N1", "closing")
    assert offer_next() == ["W"]
    board.set_controls(Controls(overdue={"W": 0}))
    assert queue(board) == []


def test_limits_keep_no_place_for_an_order_that_waits_for_a_person():
    toml = """
    orders.limits.a = { patterns = "a", limit = 1 }
    orders.limits.b = { patterns = "b", limit = 1 }
    """
    board = board_with(toml, scoped("1", "b/1"), scoped("2", "a/2", "b/2"), scoped("3", "a/3"))
    assert start_all(board) == ["1"]
    move(board, "1", "review")
    assert start_all(board) == ["3"]
