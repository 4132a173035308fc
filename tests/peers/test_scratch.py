"""A scratch folder follows its run to a peer, if the project lets the remote see it."""

import pytest

from tests.engine.rig import logged, stop
from tests.peers.test_failover import TOKEN, UP, everything, laptops, published, until_waiting
from tests.support import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(240)]

LIST = 'echo files: $(ls -A) >> "$OUT/ran"'
PRIVATE = 'printf "%s-%s" for nobody'


def waiting_after(server, command, then=LIST, more="", top="", outputs=True):
    steps = f"""
workspace = "none"
steps.make.run = '{command}'
steps.wait = {{ builtin = "signal", signal = "go", needs = "make" }}
steps.use = {{ run = '{then}', needs = "wait" }}
{more}
"""
    a, b = laptops(server, steps, top, outputs=outputs)
    until_waiting(server, a)
    return a, b


def go_on(laptop, signal="go"):
    laptop.actors("signal", "A", signal)
    laptop.actors(*UP, "--until-idle", code=None)


def why_parked(laptop):
    assert laptop.statuses() == {"A": "parked"} and not laptop.lines("ran")
    return " ".join(laptop.actors("show", "A").stdout.split())


def test_a_peer_goes_on_with_the_files_of_the_earlier_steps(server):
    make = "mkdir -p in/empty; echo cat in/it > run; chmod +x run; ln -s run link"
    use = 'test -d in/empty && ./link >> "$OUT/ran"'
    _, b = waiting_after(server, f"{make}; echo made > in/it", use)
    go_on(b)
    assert b.statuses() == {"A": "done"} and b.lines("ran") == ["made"]
    b.actors("replay", "A", "--verify")
    assert not server.git("log", "-1", "--format=%P", "refs/actors/leases/orders/A")


def test_a_run_with_an_empty_folder_goes_on_at_a_peer_by_default(server):
    _, b = waiting_after(server, "true", outputs=False)
    go_on(b)
    assert b.statuses() == {"A": "done"} and b.lines("ran") == ["files:"]


@pytest.mark.parametrize(("change", "left"), [("mv old new", "files: new"), ("rm old", "files:")])
def test_a_run_that_comes_back_finds_the_files_as_the_peer_left_them(server, change, left):
    more = f"""
steps.back = {{ builtin = "signal", signal = "back", needs = "use" }}
steps.list = {{ run = '{LIST}', needs = "back" }}"""
    a, b = waiting_after(server, "touch old", change, more)
    go_on(b)
    go_on(a, "back")
    assert a.statuses() == {"A": "done"} and a.lines("ran") == [left]


@pytest.mark.parametrize("size", ["1K", "9M"])
def test_s14_the_files_of_a_superseded_step_are_undone_when_its_run_comes_back(server, size):
    steps = f"""
workspace = "none"
steps.make.run = 'echo make > it'
steps.wait = {{ builtin = "signal", signal = "go", needs = "make" }}
steps.add.run = 'echo add >> it; echo $(cat it) >> "$OUT/ran"; truncate -s {size} other'
steps.add.needs = "wait"
steps.back = {{ builtin = "signal", signal = "back", needs = "add" }}
"""
    a, b = laptops(server, steps, ttl="15s", outputs=True)
    engine = a.start(*UP)
    wait_for(lambda: "RunWaiting" in published(server), 90)
    a.cut()
    a.actors("signal", "A", "go")
    wait_for(lambda: len(logged(a, "RunWaiting")) == 2, 90)
    stop(engine)
    engine = b.start(*UP)
    wait_for(lambda: "RunAdopted" in published(server), 90)
    stop(engine)
    a.mend()
    go_on(a)
    assert a.lines("ran") == ["make add", "make add"]


def test_a_retry_from_a_step_has_the_files_on_any_peer(server):
    a, b = waiting_after(server, "touch it", f'test -e "$OUT/mended" && {LIST}')
    go_on(a)
    (a.outside / "mended").touch()
    b.actors("retry", "A", "--from", "use")
    b.actors(*UP, "--until-idle")
    assert b.lines("ran") == ["files: it"]


@pytest.mark.parametrize(
    ("command", "outputs", "why"),
    [
        (f"{PRIVATE} > it", False, "set publish_outputs = true"),
        (f"{PRIVATE} > it; truncate -s 9M it", True, "holds over 8 MiB"),
    ],
)
def test_s13_a_folder_that_must_stay_parks_its_run_at_a_peer(server, command, outputs, why):
    _, b = waiting_after(server, command, outputs=outputs)
    assert b"for-nobody" not in everything(server)
    go_on(b)
    said = why_parked(b)
    assert why in said and "`actors retry A`" in said

    b.actors("retry", "A", "--from", "use")
    b.actors(*UP, "--until-idle", code=None)
    assert why in why_parked(b)


def test_a_run_that_a_peer_parked_is_retried_where_its_files_are(server):
    a, b = waiting_after(server, "touch it", outputs=False)
    go_on(b)
    assert "--from where they are" in why_parked(b)
    a.actors("retry", "A", "--from", "wait")
    a.actors(*UP, "--until-idle")
    go_on(a)
    assert a.statuses() == {"A": "done"} and a.lines("ran") == ["files: it"]


def test_a_run_goes_on_where_its_unpublished_files_are(server):
    a, _ = waiting_after(server, "touch .where", outputs=False)
    go_on(a)
    assert a.statuses() == {"A": "done"} and a.lines("ran") == ["files: .where"]


def test_a_project_may_publish_what_git_ignores(server):
    _, b = waiting_after(server, f"{PRIVATE} > .where")
    assert b"for-nobody" in everything(server)
    go_on(b)
    assert b.lines("ran") == ["files: .where"]


def test_s13_a_secret_keeps_the_folder_back_even_then(server, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", TOKEN)
    more, top = 'steps.make.secrets = "KEY"', 'secrets.KEY.env = "MY_TOKEN"'
    _, b = waiting_after(server, "echo $KEY > key.txt", more=more, top=top)
    go_on(b)
    assert "key.txt holds the secret KEY" in why_parked(b)
    assert TOKEN.encode() not in everything(server)


def test_s13_by_default_not_even_the_name_of_a_file_is_published(server, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", TOKEN)
    more, top = 'steps.make.secrets = "KEY"', 'secrets.KEY.env = "MY_TOKEN"'
    _, b = waiting_after(server, f"echo $KEY > $({PRIVATE})", more=more, top=top, outputs=False)
    assert b"for-nobody" not in everything(server)
    go_on(b)
    assert "set publish_outputs = true" in why_parked(b)
