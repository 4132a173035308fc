"""Which orders it is no use to claim, because their agents could only wait or fail."""

from collections.abc import Mapping

from msgspec import Struct, field

from actors.reducers.agents.budget import day_spent, spent_words
from actors.reducers.agents.routing import Pause, choose, in_force, moment
from actors.reducers.agents.spend import total
from actors.reducers.config import Config
from actors.reducers.durations import millis
from actors.reducers.orders.scheduling.policy import AgentHolds, Policy, Words
from actors.reducers.runs.job import Paused, Usage


class Books(Struct, frozen=True):
    """Spending and pauses at one moment. `day` is as `spend.last_day` gives it.

    `pauses` include those that have lapsed, until their routes serve again.
    """

    now_ms: int = 0
    day: Mapping[int, Usage] = field(default_factory=dict)
    accounts: Mapping[str, Usage] = field(default_factory=dict)
    pauses: Mapping[str, Pause] = field(default_factory=dict)


def holds(policy: Policy, books: Books) -> AgentHolds:
    config = Config(agents=policy.routes, budget=policy.budget)
    day, pauses = day_words(policy, books), in_force(books.pauses, books.now_ms)
    kinds: dict[str, Words] = {}
    resets: dict[str, int] = {}
    for name, kind in policy.kinds.items():
        for step in kind.agents:
            if day:
                kinds[name] = day
            elif isinstance(choice := choose(step, 0, config, pauses), Paused):
                pause = books.pauses[choice.agent]
                kinds[name] = pause_words(choice.agent, pause)
                soon = pause.until_ms - pause.since_ms <= millis(step.quota_wait)
                if pause.reason == "quota" and soon:
                    resets[name] = pause.until_ms
    orders = {
        id: words
        for id, used in books.accounts.items()
        if (words := spent_words(policy.budget, "order", used))
    }
    return AgentHolds(kinds, orders, resets)


def day_words(policy: Policy, books: Books) -> Words | None:
    paused = day_spent(policy.budget, books.day)
    words = spent_words(policy.budget, "day", total(books.day.values()))
    return (
        (paused.message, f"leave `actors up` running, or {words[1]}") if paused and words else None
    )


def pause_words(name: str, pause: Pause) -> Words:
    if pause.reason == "login":
        return f"{name} is paused: {pause.message}", f"log in to {name}, then `actors unpause`"
    return (
        f"{name} is paused until {moment(pause.until_ms)}: {pause.message}",
        "leave `actors up` running; `actors unpause` tries it now",
    )
