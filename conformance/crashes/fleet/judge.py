"""What must hold of the providers, the remote and the logs once the storm is over."""

import signal
from collections.abc import Iterator

from conformance.crashes.backlog import Planned, effects_of
from conformance.crashes.fleet.hosts import Hosts


def judge(hosts: Hosts) -> list[str]:
    """Each finding starts with the name of the broken promise."""
    verdicts: dict[str, set[int]] = {order.id: set() for order in hosts.orders}
    for clone in hosts.clones:
        for event in clone.events("OrderClosing"):  # peers may each have logged one move
            verdicts[event["data"]["order"]].add(event["data"]["after"])
    findings = [f"verdict: {id} got {len(it)}" for id, it in verdicts.items() if len(it) != 1]
    for order in hosts.orders:
        findings += _order(hosts, order)
    return findings + list(_engines(hosts))


def _order(hosts: Hosts, order: Planned) -> Iterator[str]:
    origin, file = hosts.origin, f"{order.id}.txt"
    if "send" in order.steps and (count := len(effects_of(origin, order.id))) != 1:
        promise = "effect twice" if count else "lost"
        yield f"{promise}: the provider acted {count} times for {order.id}"
    if order.id in origin.lines("lacking"):
        yield f"files: a step of {order.id} ran without the file of the one before it"
    closures = origin.git("log", "--format=%h", "main", "--", f"work/{order.id}.md").split()[:-1]
    if len(closures) != 1:
        yield f"verdict: {order.id} has the closing commits {closures}"
    if (text := origin.git("show", f"main:{file}", check=False) or None) != order.merged_text:
        yield f"change: {file} holds {text!r}, and not {order.merged_text!r}"


def _engines(hosts: Hosts) -> Iterator[str]:
    endings = (0, -signal.SIGKILL, -signal.SIGTERM, 128 + signal.SIGTERM)
    for engine in (engine for clone in hosts.clones for engine in clone.started):
        said = engine.output.read_text()
        if "Traceback" in said or engine.returncode not in endings:
            yield f"engine: {engine.output.name} ended with {engine.returncode}: {said[-500:]}"
