"""`actors store`."""

from actors import root
from actors.cli.printing import print_json, say


async def store_show(as_json: bool) -> None:
    async with root.open_project(".") as project:
        place = root.place_of(project)
        events = await project.log.end()
    if as_json:
        return print_json(place | {"events": events})
    where = "the namespace {namespace} at {server}" if place["server"] else "{folder}"
    say(f"The log is in {where.format(**place)}, and holds {events:,} events.")


async def store_copy(as_json: bool) -> None:
    copied = await root.copy_store(".")
    where = f"the namespace {copied.namespace} at {copied.server}"
    if as_json:
        print_json(copied)
    elif copied.events or copied.orders:
        say(
            f"Copied {copied.events:,} events, {copied.leases:,} leases and {copied.orders:,} "
            f"versions of orders to {where}. The SQLite files are as they were."
        )
    else:
        say(f"There is nothing here that {where} lacks.")
