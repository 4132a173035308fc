"""The commands that only look."""

from actors.cli.layout import reports
from actors.cli.layout.status import overview
from actors.cli.printing import print_json
from actors.cli.running import ask


async def status(as_json: bool) -> None:
    (print_json if as_json else overview)(await ask("status"))


async def ls(as_json: bool, **filters: tuple[str, ...]) -> None:
    rows = await ask("ls", **filters)
    if as_json:
        print_json(rows)
    elif not any(filters.values()):
        reports.orders(rows)
    else:
        reports.selection(rows)


async def next(all: bool, as_json: bool) -> None:
    (print_json if as_json else reports.upcoming)(await ask("next", all=all))


async def explain(id: str, as_json: bool) -> None:
    (print_json if as_json else reports.explanation)(await ask("explain", id=id))


async def show(target: str, as_json: bool) -> None:
    from actors.cli.layout import details

    (print_json if as_json else details.detail)(await ask("show", target=target))


async def runs(limit: int | None, as_json: bool) -> None:
    from actors.cli.layout import details

    (print_json if as_json else details.runs)(await ask("runs", limit=limit))
