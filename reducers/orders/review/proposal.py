"""The title and body of a pull request."""

import re
from collections.abc import Iterable

from actors.reducers.evidence.findings import listed
from actors.reducers.masking import Masks
from actors.reducers.orders.lease import Lease
from actors.reducers.orders.review.remarks import one_line, plain
from actors.reducers.runs.job import Failed, Finished, Usage
from actors.reducers.runs.machine import History, RunMachine

_GOAL = re.compile(r"^#+ *goal *$(.*?)(?=^#{1,2} |\Z)", re.IGNORECASE | re.MULTILINE | re.DOTALL)
_LONGEST_BLOCK = 8000
_MOST_STEPS = 30


def describe(
    lease: Lease, run: RunMachine, history: History, spent: Usage, masks: Masks
) -> tuple[str, str]:
    """What a user or an agent wrote is in a code block, where it mentions and closes nothing."""
    order = run.started.order
    assert order

    def block(heading: str, lines: Iterable[str]) -> list[str]:
        text = plain(masks.text("\n".join(lines))).strip("\n")
        return [f"### {heading}\n\n{_fenced(text)}"] if text.strip() else []

    goal = _GOAL.search(order.body)
    source = [f"Order {order.id}", order.path, f"process {run.process.name}", run.started.run]
    cost = (f"${spent.usd:.2f}, " if spent.usd else "") + f"{spent.tokens:,} tokens"
    parts = [
        *block("Not releasable: open findings", listed(run.evidence.findings.open(), _MOST_STEPS)),
        *block("Goal", [goal[1] if goal else order.body.strip() or order.title]),
        *block("The agent's last message", [run.said]),
        *block("What ran", [", ".join(filter(None, source)), *_steps(history)]),
        *([f"### Cost\n\n{cost}"] if spent.usd or spent.tokens else []),
        *block("Changed outside the order's scope", lease.outside_scope),
        *block("A person must merge it, as it changes", lease.guarded),
    ]
    return one_line(masks.text(f"{order.id}: {order.title}")), "\n\n".join(parts) + "\n"


def _steps(history: History) -> list[str]:
    lines = []
    for step, (_, settled) in history.items():
        if isinstance(result := settled.result, Finished | Failed):
            lines.append(f"{step}: {result.outcome if isinstance(result, Finished) else 'failed'}")
    earlier = len(lines) - _MOST_STEPS
    return [f"({earlier} earlier steps)", *lines[earlier:]] if earlier > 0 else lines


def _fenced(text: str) -> str:
    text = text[:_LONGEST_BLOCK] + "…" * (len(text) > _LONGEST_BLOCK)
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
