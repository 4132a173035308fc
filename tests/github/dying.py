"""`actors`, but killed around one move of a lease: `dying.py before OrderPushed up`."""

import os
import signal
import sys

from actors.cli.main import main
from actors.orders.desk import Desk


def arm(*moment):
    make = Desk.make

    def die_if(*now):
        if now == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    async def make_or_die(desk, move, *check):
        die_if("before", type(move).__name__)
        lease = await make(desk, move, *check)
        die_if("after", type(move).__name__)
        return lease

    Desk.make = make_or_die


if __name__ == "__main__":
    arm(*sys.argv[1:3])
    main(sys.argv[3:])
