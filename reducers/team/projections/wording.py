"""What an issue and a chat message say. Neither has an order's body, or a seat's own words."""

from collections.abc import Callable, Sequence

from actors.reducers.errors import abridged
from actors.reducers.team.events import HoldChanged, ItemChanged, TeamEvent, WorkChanged
from actors.reducers.team.model import Item, Work
from actors.reducers.team.projections.issues import Card
from actors.reducers.team.projections.settings import Statuses

Mask = Callable[[str], str]

_LONGEST = 250  # in UTF-16, as Jira counts the 255 of a summary
_MOST_ROWS = 25  # of items and of evidence, which keeps a description within Jira's 32,767


def line(text: str) -> str:
    """One short line, which a service has no reason to change."""
    text = " ".join("".join(it if it.isprintable() else " " for it in text).split())
    units = text.encode("utf-16-le")
    if len(units) <= 2 * _LONGEST:
        return text
    return units[: 2 * _LONGEST - 2].decode("utf-16-le", "ignore") + "…"


def card_of(work: Work, items: Sequence[Item], statuses: Statuses, mask: Mask) -> Card:
    """`items` are the open ones."""
    evidence = [it for it in work.evidence if it.generation == work.generation]
    lines = [f"Order: {work.id}", f"State: {work.status}, in generation {work.generation}"]
    lines += abridged([f"{it.role}: {_custody(it)}" for it in items], _MOST_ROWS)
    lines += abridged(
        [f"{it.kind} by {it.seat or 'the engine'}: {it.outcome}" for it in evidence], _MOST_ROWS
    )
    lines.append("Kept by actors. Editing the summary, description or status holds up the order.")
    if work.status != "open":
        status = statuses.done if work.status == "completed" else statuses.cancelled
    else:
        status = statuses.working if work.parts or evidence else statuses.waiting
    summary = line(mask(work.admission.title)) or line(mask(work.id))
    return Card(summary, "\n".join(line(mask(it)) for it in lines), status or "")


def _custody(item: Item) -> str:
    return f"{item.status} by {_seat(item)}" if item.status == "claimed" else item.status


def _seat(item: Item) -> str:
    return item.custody.seat if item.custody else "nobody"


def news_of(event: TeamEvent) -> str:
    """Empty for what nobody needs to be told."""
    match event:
        case WorkChanged(change="completed" | "cancelled", work=work):
            return f"{work.id} is {work.status}: {work.admission.title}"
        case HoldChanged(change="placed", hold=hold):
            return f"{hold.target} is on hold" + f": {hold.reason}" * (not hold.seat)
        case HoldChanged(hold=hold):
            return f"A hold on {hold.target} is lifted"
        case ItemChanged(change="queued" | "requeued", item=item):
            return f"{item.work} waits for the role {item.role}: {item.packet.title}".rstrip(": ")
        case ItemChanged(change="offered", item=item) if item.offer:
            return f"{item.work}: {_seat(item)} offers {item.id} to {item.offer.to or item.role}"
        case ItemChanged(change="handed" | "adopted", item=item):
            return f"{item.work}: {_seat(item)} has taken over {item.id}"
        case ItemChanged(change="orphaned", item=item):
            return f"{item.work}: {item.id} is orphaned, and waits for someone to accept it"
        case ItemChanged(change="done", item=item) if item.receipt:
            return f"{item.work}: {item.duty} by {_seat(item)}: {item.receipt.outcome}"
    return ""
