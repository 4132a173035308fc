"""The orders that a Python file declares."""

import os
from collections.abc import Callable
from pathlib import Path

from actors.reducers.errors import InvalidError, UsageError
from actors.reducers.orders.order import NewOrder
from actors.reducers.surface.plans import Planned, read_plan
from actors.reducers.surface.project import python_target
from actors.substrate.authored.evaluating import Evaluation


def load_plan(
    root: Path, cwd: Path, label: str, vet: Callable[[NewOrder], object]
) -> list[Planned]:
    """`vet` raises UsageError for an order that the source could not hold."""
    file, name = python_target(label, "orders") or ("", "")
    if not os.path.isfile(cwd / file):
        raise UsageError(f"{label} is not a Python file. Name one, such as plan.py.")
    plan = read_plan(Evaluation(str(root), str(cwd / file), name, "orders").value())
    problems = []
    for planned in plan:
        try:
            vet(planned.order)
        except UsageError as error:
            problems.append(planned.problem(str(error)))
    if problems:
        raise InvalidError(problems)
    return plan
