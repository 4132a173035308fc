"""The commands that set a project up and check it."""

from collections.abc import Sequence

from actors import root
from actors.cli.layout import reports
from actors.cli.printing import print_json, say
from actors.operations.registry import perform
from actors.reducers.errors import ActorsError, Problem
from actors.root import examining


async def init(as_json: bool) -> None:
    said = root.initialise(".")
    if as_json:
        return print_json({"messages": said})
    say("\n".join(said))


async def doctor(as_json: bool) -> int:
    problems = examining.examine(".")
    if _ok(problems):
        problems += await examining.examine_deeply(".")
    if _ok(problems):
        problems += await _problems_of_orders()
    all_well = "The repository, configuration, programs, store and orders are fine."
    return _report(problems, as_json, all_well)


async def check(process: str | None, as_json: bool) -> int:
    problems = examining.check(".", process)
    if process is None and _ok(problems):
        problems += await _problems_of_orders()
    return _report(problems, as_json, "No problems found.")


async def _problems_of_orders() -> list[Problem]:
    try:
        async with root.open_project(".") as project:
            return (await perform("status", project)).problems if project.backlog else []
    except ActorsError as error:
        return [Problem("project", "", str(error))]


def _ok(problems: Sequence[Problem]) -> bool:
    return all(problem.warning for problem in problems)


def _report(problems: Sequence[Problem], as_json: bool, all_well: str) -> int:
    if as_json:
        print_json({"ok": _ok(problems), "problems": problems})
    elif problems:
        reports.problems(problems)
    else:
        say(all_well)
    return 0 if _ok(problems) else 1
