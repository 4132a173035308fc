"""`cancel` against an automatic merge that a dirty checkout has held up."""

import pytest

from tests.commands.helpers import at_gate, gate, is_closed, open_gate
from tests.support import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def engine(scripted):
    """Once the checkout is clean, the merge stops at a gate, in the filter of a file it writes."""
    scripted.write(".gitattributes", "result filter=slow\n")
    scripted.order("A", "echo theirs > result", kind="auto")
    scripted.commit()
    scripted.write("result", "mine\n")
    scripted.git("config", "filter.slow.smudge", gate("merge") + "cat")
    engine = scripted.start("up")
    wait_for(lambda: "ncommitted" in (scripted.json("show", "A")["reason"] or ""))
    yield engine
    open_gate(scripted, "merge")


def test_a_merge_that_is_held_up_is_called_off(scripted, engine):
    assert "Cancelled A" in scripted.actors("cancel", "A").stdout
    (scripted.root / "result").unlink()
    open_gate(scripted, "merge")
    engine.terminate()
    engine.wait(30)
    scripted.actors("up", "--until-idle")
    assert scripted.statuses() == {"A": "parked"}
    assert "result" not in scripted.git("ls-tree", "--name-only", "main")


def test_once_it_is_under_way_again_it_is_too_late(scripted, engine):
    (scripted.root / "result").unlink()
    at_gate(scripted, "merge")
    assert "is being merged, so it is too late" in scripted.actors("cancel", "A", code=3).stderr
    open_gate(scripted, "merge")
    wait_for(lambda: is_closed(scripted, "A"))
    assert scripted.git("show", "main:result").strip() == "theirs"
