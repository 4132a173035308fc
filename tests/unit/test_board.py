import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from actors.reducers.errors import UsageError
from actors.reducers.orders.lease import Lease
from actors.reducers.orders.order import Broken, Link, Order, Skipped
from actors.reducers.orders.scheduling.board import Board
from actors.reducers.orders.scheduling.policy import Kind, Policy


def order(id, *needs, standing="ready", parent=None, path=None, digest="d", **fields):
    return Order(
        id=id,
        path=path or f"{id}.md",
        title=id,
        digest=digest,
        standing=standing,
        depends_on=tuple(Link(need, 5) for need in needs),
        parent=parent and Link(parent, 6),
        **fields,
    )


def board_of(*entries, **options):
    board = Board({"implementation"}, **options)
    put(board, *entries)
    return board


def put(board, *entries):
    return board.apply({entry.path: entry for entry in entries})


def queue(board):
    ids = []
    while found := board.next(ids):
        ids.append(found.id)
    return ids


def statuses(board):
    return {row.id: row.status for row in board.rows()}


def refusals(board, id):
    return {answer.name: answer for answer in board.explain(id).filters if not answer.ok}


def problems(board):
    return [(problem.code, problem.where) for problem in board.problems()]


def parents(board, *closing):
    return [parent.id for parent in board.finished_parents(closing)]


def test_rank_is_milestone_then_priority_then_ordinal_then_id():
    best_first = [
        order("Z", milestone="m-2", priority="low"),
        order("Y", milestone="m-10"),
        order("X", priority="P0"),
        order("W", priority="High"),
        order("V", ordinal=9),
        order("U", ordinal=10),
        order("T-9"),
        order("T-10"),
        order("A", priority="3"),
    ]
    assert queue(board_of(*reversed(best_first))) == [each.id for each in best_first]


def test_only_a_done_dependency_lets_an_order_run():
    standings = ("done", "cancelled", "draft", "taken", "unknown", "ready")
    board = board_of(
        *(order(name, standing=name) for name in standings),
        *(order(f"after-{name}", name) for name in standings),
    )
    assert queue(board) == ["after-done", "ready"]
    assert "(cancelled)" in refusals(board, "after-cancelled")["dependencies"].reason
    assert board.status("taken") == board.status("unknown") == "blocked"
    assert problems(board) == [("unknown_status", "unknown.md:1")]


@pytest.mark.parametrize(
    ("link", "ids", "meant"),
    [
        ("back-3", ["BACK-3"], "BACK-3"),
        ("task-3", ["BACK-3", "DRAFT-3"], "BACK-3"),
        ("#3", ["BACK-003"], "BACK-003"),
        ("BUG-03", ["BUG-3", "FEAT-3"], "BUG-3"),
        ("345.10", ["B-345.1", "B-345.10"], "B-345.10"),
        ("BUG-3", ["FEAT-3", "BUG-4"], None),
        ("task-3", ["FEAT-3", "BUG-3"], None),
        ("task-3", ["DRAFT-3"], None),
        ("DRAFT-3", ["BACK-3"], None),
    ],
)
def test_what_a_link_means(link, ids, meant):
    board = board_of(order("X", link), *(order(id, standing="done") for id in ids))
    if meant:
        assert (board.resolve(link), board.status("X")) == (meant, "ready")
    else:
        assert board.status("X") == "invalid"
        assert problems(board) == [("unknown_dependency", "X.md:5")]
        with pytest.raises(UsageError, match="No order has"):
            board.resolve(link)


def test_f26_duplicates_are_both_reported_and_neither_runs():
    board = board_of(order("T-a"), order("T-A"), order("B", "T-a"), order("C"))
    assert statuses(board) == {"T-a": "invalid", "T-A": "invalid", "B": "blocked", "C": "ready"}
    (problem,) = board.problems()
    assert "T-a.md" in problem.message and "T-A.md" in problem.message
    assert board.has("T-a") and board.order("T-a") is None
    assert board.apply({"T-A.md": None}) == {"T-A"}
    assert queue(board) == ["T-a", "C"]  # with the rank of B, which it blocks


def test_f27_a_loop_through_a_parent_is_reported_in_full():
    board = board_of(order("P"), order("C", "X", parent="P"), order("X", "P"), order("D", "X"))
    put(board, order("free"))
    assert [id for id, status in statuses(board).items() if status == "invalid"] == ["C", "P", "X"]
    assert queue(board) == ["free"]
    assert problems(board) == [("cycle", "C.md:5")]
    assert "C -> X -> P -> C (its child)" in board.problems()[0].message
    put(board, order("X"))
    assert (board.problems(), queue(board)) == ([], ["X", "free"])


def test_mistakes_in_closed_orders_and_drafts_are_no_problem():
    board = board_of(
        order("A", "A", "gone", parent="gone", standing="done"),
        order("A", path="again.md", standing="done"),
        order("B", "gone", standing="draft"),
        order("C", "A"),
    )
    assert board.problems() == []
    assert statuses(board) == {"A": "done", "B": "draft", "C": "ready"}


def test_a_broken_file_holds_back_its_dependents_and_parent():
    broken = Broken("B", "B.md", 3, "bad", Link("P"))
    board = board_of(
        broken, order("P"), order("C", parent="P"), order("D", "B"), Skipped("r", "no")
    )
    assert statuses(board) == {"B": "invalid", "C": "ready", "D": "blocked", "P": "blocked"}
    assert parents(board, "C") == []
    assert problems(board) == [("broken_order", "B.md:3")]
    assert board.skipped() == [Skipped("r", "no")]


def test_parents_close_with_their_last_open_child():
    board = board_of(
        order("top", "other"),
        order("mid", parent="top"),
        order("a", parent="mid"),
        order("b", parent="mid"),
        order("c", parent="mid", standing="cancelled"),
        order("other"),
    )
    assert queue(board) == ["a", "b", "other"]
    assert parents(board, "a") == parents(board, "c") == []
    assert parents(board, "a", "b") == ["mid"]
    assert parents(board, "a", "b", "other") == ["mid", "top"]
    board.set_lease(Lease("b", phase="closing"))
    assert parents(board, "a") == []
    put(board, order("b", parent="mid", standing="done"), order("mid", standing="draft"))
    assert parents(board, "a") == []


@pytest.mark.parametrize(
    ("phase", "ready", "done", "dependent"),
    [
        ("open", "ready", "done", "blocked"),
        ("running", "running", "running", "blocked"),
        ("cancelling", "running", "running", "blocked"),
        ("delivering", "running", "running", "blocked"),
        ("review", "review", "done", "blocked"),
        ("parked", "parked", "done", "blocked"),
        ("closing", "done", "done", "ready"),
        ("closed", "blocked", "done", "blocked"),
    ],
)
def test_lease_phases(phase, ready, done, dependent):
    board = board_of(order("A"), order("B", "A"), order("C", standing="done"))
    for id in ("A", "C", "absent"):
        board.set_lease(Lease(id, phase=phase, digest="d"))
    assert statuses(board) == {"A": ready, "B": dependent, "C": done}


def test_an_edit_unparks():
    board = board_of(order("A"))
    board.set_lease(Lease("A", phase="parked", digest="d", note="it failed"))
    assert (board.next(), board.rows()[0].reason) == (None, "it failed")
    assert "actors retry A" in refusals(board, "A")["lease"].retry
    put(board, order("A", digest="edited"))
    assert queue(board) == ["A"]


def test_s4_a_closed_order_runs_again_only_if_reopened():
    board, lease = board_of(order("A")), Lease("A", revision=3, phase="closed", closure="abc")
    board.set_lease(lease)
    assert (board.doubtful(), board.next()) == ([lease], None)
    assert "abc is not on the branch; `actors retry A`" in board.rows()[0].reason
    board.set_reopened("A", True)
    assert queue(board) == ["A"]
    board.set_lease(Lease("A", revision=6, phase="closed"))
    assert board.next() is None
    put(board, order("A", standing="done"))
    assert board.doubtful() == []


def test_uncommitted_orders_are_blocked_and_say_so():
    board = board_of(order("A"), order("B"), order("D", standing="draft"))
    board.set_uncommitted(
        {"A.md": order("A"), "B.md": None, "C.md": order("C"), "D.md": order("D")}
    )
    assert statuses(board) == dict.fromkeys("ABCD", "blocked")
    assert all("commit" in row.reason for row in board.rows())
    assert "git add C.md" in refusals(board, board.resolve("c"))["committed"].retry
    assert not board.has("C")
    board.set_uncommitted({}, among=["A.md"])
    assert queue(board) == ["A"]
    board.set_uncommitted({})
    assert queue(board) == ["A", "B"]


def test_kinds_and_only():
    board = board_of(order("A", kind="docs"), order("B"), order("C"), only=["A", "B"])
    assert queue(board) == ["B"]
    assert "[process.docs]" in refusals(board, "A")["kind"].retry
    board.set_policy(Policy({"docs": Kind()}))
    assert queue(board) == ["A"]
    board.set_policy(Policy({"implementation": Kind()}))
    board.set_only(())
    assert queue(board) == ["B", "C"]


def test_a_mistyped_id_gets_a_suggestion():
    with pytest.raises(UsageError, match="Did you mean 'T-7K2M'"):
        board_of(order("T-7K2M")).resolve("t-7k2n")


def test_long_chains_and_loops_need_no_recursion():
    ids = [f"T{n}" for n in range(3000)]
    board = board_of(order(ids[0]), *(order(id, parent=ids[n]) for n, id in enumerate(ids[1:])))
    assert parents(board, ids[-1]) == ids[-2::-1]
    put(board, order(ids[-1], ids[0], parent=ids[-2]))
    assert set(statuses(board).values()) == {"invalid"}
    assert board.problems()[0].message.count("->") == len(ids)


ids = st.sampled_from(["A-1", "a-1", "A-2", "A-3", "B-1", "B-2", "DRAFT-2"])
links = ids | st.sampled_from(["old-1", "old-2", "3"])
paths = st.sampled_from("pqrstu")
standings = st.sampled_from(["ready"] * 5 + ["done", "done", "cancelled", "draft", "unknown"])
phases = st.sampled_from(["open", "running", "parked", "closing", "closing", "closed"])


@st.composite
def changes(draw):
    entries = {}
    for path in draw(st.lists(paths, min_size=1, max_size=4)):
        id, parent = draw(ids), draw(st.none() | links)
        needs = draw(st.lists(links, max_size=2))
        whole = order(id, *needs, standing=draw(standings), parent=parent, path=path)
        broken = Broken(id, path, 1, "bad", whole.parent)
        entries[path] = draw(st.sampled_from([whole] * 6 + [broken, None]))
    return entries


steps = st.one_of(
    st.tuples(st.just("commit"), changes()),
    st.tuples(st.just("edit"), changes() | st.just({})),
    st.tuples(st.just("lease"), st.builds(Lease, ids, phase=phases, digest=st.just("d"))),
)


def view(board):
    rows = board.rows()
    about = [(board.explain(row.id), board.finished_parents([row.id])) for row in rows]
    for row, (explained, _) in zip(rows, about, strict=True):
        if sum(other.id.casefold() == row.id.casefold() for other in rows) == 1:
            assert row.status == explained.status
    return queue(board), rows, about, board.problems(), board.doubtful()


@pytest.mark.slow
@settings(max_examples=200)
@given(changes(), st.lists(steps, min_size=3, max_size=10))
def test_an_updated_board_equals_a_fresh_one(first, steps):
    board, entries, edits, leases = board_of(), {}, {}, {}
    for action, value in [("commit", first), *steps]:
        if action == "commit":
            board.apply(value)
            entries |= value
        elif action == "edit":
            board.set_uncommitted(edits := value)
        else:
            board.set_lease(value)
            leases[value.order] = value
        fresh = board_of()
        for lease in leases.values():
            fresh.set_lease(lease)
        fresh.set_uncommitted(edits)
        put(fresh, *filter(None, entries.values()))
        assert view(board) == view(fresh)
        assert set(queue(board)) == {row.id for row in board.rows() if row.status == "ready"}
