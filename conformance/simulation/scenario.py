"""What a seed stands for: a project, the faults that strike it, and what its people do.

Each seed uses only some of the features and faults, which finds more than using all every time.
"""

from random import Random
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from actors.reducers.orders.order import Link, Order, Scope

# By name in `ports.py`, the usual chance that one strikes a write.
WRITE_FAULTS = {
    "crash before a write": 0.006,
    "crash after a write": 0.006,
    "suspension at a write": 0.008,
    "failed write": 0.03,
    "ambiguous write": 0.03,
    "lost reply": 0.015,
    "slow write": 0.03,
}
# By name, the chance that one strikes a step, a read, a ring or a move.
OTHER_FAULTS = {
    "failed step": 0.12,
    "slow step": 0.15,
    "hung step": 0.1,
    "lost request": 0.25,
    "lost receipt": 0.3,
    "quota": 0.25,
    "lost ring": 0.5,
    "failed read": 0.03,
    "meddling": 0.15,
    "partition after a move": 0.06,
    "interrupt after a move": 0.04,
    "damaged worktree": 0.02,
}
# Functions of `faults.py` and `people.py`.
FAULTS = ("crash", "interrupt", "suspend", "sleep", "skew", "partition", "fill_disk", "power_cut")
ACTS = (
    "edit", "cancel", "retry", "reject", "merge", "merge_by_hand", "close_by_hand", "reopen",
    "comment", "trigger", "run", "resume", "scribble", "pause", "prune", "obstruct",
)  # fmt: skip

# What someone may do to an order just as its lease has moved.
MEDDLING = ("edit", "cancel", "retry", "reject", "merge", "merge_by_hand", "reopen", "prune")

Topology = Literal["machine", "peers", "fleet"]
# The faults that only several machines can have, or that matter most to them.
SPREAD_FAULTS = {
    "machine": (),
    "peers": ("sleep", "partition", "power_cut", "skew", "lose"),
    "fleet": ("sleep", "partition", "power_cut", "skew", "lose", "restart_store"),
}

_STEPS = {
    "test": 'run = "work", retry = { attempts = 3, backoff = "200ms" }',
    "pooled": 'run = "work", pool = "api", retry = { attempts = 2, backoff = "100ms" }',
    "nap": 'builtin = "sleep", duration = "500ms"',
    "ask": 'approval = "Go on?"',
    "agent": 'agent = "claude", prompt = "Work."',
    "send": 'run = "send", effect = "reconcilable", exit = { 0 = "ok", 3 = "failed" }',
    "checked": 'run = "send", effect = "reconcilable", reconcile = "look", '
    'retry = { attempts = 2, backoff = "100ms" }',
    "keyed": 'run = "send", effect = "reconcilable", idempotent = true',
    "gated": 'run = "send", effect = "human-gated", reconcile = "look"',
}
_FOLDERS = ("a", "a/x", "b")


class Delay(Struct, frozen=True):
    """Holds up one call, so that a saved scenario meets its race by design and not by luck."""

    call: str  # part of its name or its arguments, as `source.close` or `RunStarted`
    from_s: float  # the first such call from then on
    until_s: float


class Scenario(Struct, frozen=True):
    """It is plain data, so a saved one outlives changes to `generate`."""

    seed: int  # of all that is left to chance while it plays
    toml: str
    orders: list[Order]
    engines: int
    storm_s: float  # faults strike until then
    chances: dict[str, float]
    events: list[tuple[float, str]]
    attentive: bool  # someone answers questions and merges reviews
    picky: bool = False  # in the storm, each engine takes `--only` some orders, so claims cross
    aim: str = ""  # a port whose writes are rare, and so get far more faults than others
    topology: Topology = "machine"
    machines: int = 1  # which the engines are dealt out to
    seats: dict[str, list[str]] = field(default_factory=dict)  # of its team, with their roles
    delays: list[Delay] = field(default_factory=list)


def generate(seed: int, topology: Topology | None = None) -> Scenario:
    chance = Random(f"machines {seed}")
    drawn = chance.choice(("machine", "machine", "peers", "fleet"))
    scenario = _on_one_machine(seed, topology := topology or drawn)
    if topology == "machine":
        return scenario
    machines = chance.choice((2, 2, 3))
    names = chance.choices(SPREAD_FAULTS[topology], k=chance.randint(1, 4))
    # Early, while there is work to take over.
    events = [(round(chance.random() ** 2 * scenario.storm_s, 3), name) for name in names]
    return replace(
        scenario,
        topology=topology,
        machines=machines,
        engines=machines + (chance.random() < 0.2),
        events=sorted(scenario.events + events),
    )


def _on_one_machine(seed: int, topology: Topology) -> Scenario:
    chance = Random(f"scenario {seed}")
    toml, kinds = _project(chance, topology)
    storm_s = chance.choice((3, 5, 8))
    harshness = chance.choice((0.5, 1, 2, 4))
    chances = {name: it * harshness for name, it in WRITE_FAULTS.items()} | OTHER_FAULTS
    names = [
        *chance.choices(chance.sample(FAULTS, 3), k=chance.randint(0, 5)),
        *chance.choices(chance.sample(ACTS, 5), k=chance.randint(0, 9)),
    ]
    return Scenario(
        seed,
        toml,
        _orders(chance, kinds),
        chance.choice((1, 2, 2, 2, 3)),
        storm_s,
        {name: it for name, it in chances.items() if chance.random() < 0.45},
        sorted((round(chance.uniform(0, storm_s), 3), name) for name in names),
        chance.random() < 0.85,
        chance.random() < 0.4,
        chance.choice(("", "", "source", "reviews", "workspaces", "coordination")),
    )


def _project(chance: Random, topology: Topology) -> tuple[str, list[str]]:
    def maybe(odds: float, *lines: str) -> list[str]:
        return [chance.choice(lines)] if chance.random() < odds else []

    lines = [
        f"engine.jobs = {chance.randint(1, 3)}",
        'engine.lease_ttl = "2s"',
        'engine.grace = "1s"',
        *maybe(0.25, "engine.max_running = 1", "engine.max_running = 2"),
        *maybe(0.1, "engine.max_review = 1", "engine.max_review = 2"),
        *maybe(0.1, "engine.breaker = 2"),
        *maybe(0.2, 'forge = { github = "origin", poll = "1s" }'),
        *maybe(0.6, "budget.order_usd = 0.5", "budget.order_usd = 1"),
        *maybe(0.4, "budget.day_usd = 1", "budget.day_usd = 2"),
        *maybe(1, "pools.api.concurrency = 1", "pools.api.concurrency = 2"),
        *maybe(0.4, 'pools.api.rate = 2\npools.api.per = "1s"'),
    ]
    lines += ['store.url = "postgresql:///imagined"'] * (topology == "fleet")
    embedded = topology == "fleet" and chance.random() < 0.4
    if topology != "machine" and not embedded:
        lines += ['coordination.remote = "origin"']
        lines += ['forge.poll = "1s"'] * all("forge" not in line for line in lines)
    palette = chance.sample(sorted(_STEPS), 3)
    if topology != "machine":  # what must not be done twice, or past a limit, matters most there
        palette[0] = chance.choice(("agent", "checked"))
    kinds = ["implementation", "chore"][: chance.randint(1, 2)]
    for kind in kinds:
        lines += [f"[process.{kind}]", *maybe(0.12, "max_running = 1")]
        lines += maybe(0.1, "fail_fast = true") + maybe(0.1, 'deadline = "4s"')
        steps = chance.choices(palette, k=chance.randint(1, 3))
        if chance.random() < 0.4 or embedded:
            lines += ['workspace = "none"', *_steps(chance, steps, None)]
            continue
        lines += maybe(0.55, 'merge = "auto"', 'merge = "auto"\nchecks = ["work"]')
        lines += ['steps.edit = { run = "edit", timeout = "5s" }']
        lines += _steps(chance, steps[1:], "edit")
    if chance.random() < 0.2:
        kinds.append("plan")
        lines += ["[process.plan]", 'run = "plan"', 'stdout = "orders"', 'workspace = "none"']
        lines += ['mint = { field = "orders", ready = true }']
    if chance.random() < (0.2 if topology == "machine" else 0.3):
        overlap = chance.choice(("skip", "allow", "replace"))
        lines += ["[process.tick]", 'run = "work"', 'workspace = "none"']
        lines += [f'on = {{ every = "2s", overlap = "{overlap}" }}']
    return "\n".join(lines), kinds


def _steps(chance: Random, sorts: list[str], first: str | None) -> list[str]:
    """Each follows the one before it, or runs beside it."""
    lines, before = [], first
    for number, sort in enumerate(sorts):
        needs = f', needs = "{before}"' if before else ""
        timeout = "" if sort in ("nap", "ask") else ', timeout = "5s"'
        lines.append(f"steps.{sort}{number} = {{ {_STEPS[sort]}{timeout}{needs} }}")
        before = f"{sort}{number}" if chance.random() < 0.6 else before
    return lines


def _orders(chance: Random, kinds: list[str]) -> list[Order]:
    scoped, locked = chance.choice(((0, 0), (0.8, 0), (0.9, 0.5), (1, 1)))
    orders: list[Order] = []
    for number in range(1, chance.randint(2, 5) + 1):
        id, scope = f"T-{number}", None
        if chance.random() < scoped:
            enforcement = "mandatory" if chance.random() < locked else "advisory"
            folder = chance.choice(_FOLDERS)
            scope = Scope((f"{folder}/**",), enforcement, scoped < 1 and folder == _FOLDERS[-1])
        after = tuple(Link(it.id) for it in orders if chance.random() < 0.12)
        facts = {"kind": chance.choice(kinds), "depends_on": after, "scope": scope}
        orders.append(Order(id, f"work/{id}.md", id, id, "ready", "ready", **facts))
    return orders
