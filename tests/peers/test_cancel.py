"""`cancel` on one peer against an automatic merge that another has begun."""

import pytest

from tests.peers.test_failover import UP, laptops
from tests.support import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(240)]


def test_a_merge_whose_engine_was_killed_can_be_called_off_on_its_machine(server):
    a, b = laptops(server, 'merge = "auto"\nrun = "touch it"')
    tries, refuse = a.outside / "tries", a.outside / "refuse"
    hold = f'echo try >> "{tries}"; until [ -e "{refuse}" ]; do sleep 0.05; done'
    server.hook("update", f'[ "$1" != refs/heads/main ] || {{ {hold}; exit 1; }}')
    engine = a.start(*UP)
    try:
        wait_for(lambda: a.lines("tries"), 90)
        refuse.touch()
        wait_for(lambda: "declined" in (b.json("show", "A")["reason"] or ""), 90)
        refuse.unlink()
        so_far = len(a.lines("tries"))
        wait_for(lambda: len(a.lines("tries")) > so_far, 90)
        engine.kill()
        engine.wait(30)
    finally:
        refuse.touch()

    said = " ".join(b.actors("cancel", "A", code=3).stderr.split())
    assert "is being merged" in said and "ask again on that machine" in said
    assert "Cancelled A" in a.actors("cancel", "A").stdout
    assert "will run again" in b.actors("retry", "A").stdout
