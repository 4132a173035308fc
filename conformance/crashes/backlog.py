"""The work of one round. Its steps keep a record of their own, outside the repository.

$OUT/record   `<order> <step> <fence> began|overlaps|ended`, and the killer's `... 0 logged`
$OUT/sent     `<order> <key>`, for each request to the provider that acts on all of them
$OUT/keys/    a file of that name, for each key that the idempotent provider has seen
$OUT/lacking  `<order>`, for each step that missed the file of the one before it
"""

import random
from dataclasses import dataclass

from tests.support import Project

TTL_S = 2
KINDS = {
    "change": ("first", "second"),  # in a worktree, and merged
    "scratch": ("first", "second"),  # with no workspace
    "reconciled": ("first", "send"),  # in a worktree; the provider acts on every request
    "idempotent": ("send", "second"),  # with no workspace; the provider acts once for each key
}

# The lock is held for as long as any process of the step lives, and one is left behind on purpose.
_STEP = """\
step=${ACTORS_STEP%#*}
note() { echo "$ACTORS_ORDER $step $ACTORS_FENCE $1" >> "$OUT/record"; }
edit() { until echo "$1" >> "$ACTORS_ORDER.txt"; do sleep 0.1; done; }  # the disk may be full
note began
exec 9> "$OUT/locks/$ACTORS_ORDER"
flock -n 9 || [ $? != 1 ] || note overlaps
sleep 600 &
[ "$1" != edit ] || edit "$step"
sleep 0.03
while [ -e "$OUT/hold-$ACTORS_ORDER" ]; do sleep 0.05; done
case $1 in
  edit) edit . ;;
  send) echo "$ACTORS_ORDER $ACTORS_IDEMPOTENCY_KEY" >> "$OUT/sent" ;;
  put) : > "$OUT/keys/$ACTORS_ORDER $ACTORS_IDEMPOTENCY_KEY" ;;
esac
sleep 0.02
note ended
"""

_CHECK = """\
grep -qx first "$ACTORS_ORDER.txt" && grep -qxF . "$ACTORS_ORDER.txt" ||
  echo "$ACTORS_ORDER" >> "$OUT/lacking"
"""

_CONFIG = f"""\
[engine]
jobs = 3
grace = "1s"
lease_ttl = {TTL_S}
worktrees = "../worktrees"

[process.change]
merge = "auto"
steps.first = {{ run = '. "$OUT/edit"' }}
steps.second = {{ run = '. "$OUT/edit"', needs = "first" }}

[process.scratch]
workspace = "none"
steps.first = {{ run = '. "$OUT/edit"' }}
steps.second = {{ run = '. "$OUT/check"; . "$OUT/edit"', needs = "first" }}

[process.reconciled]
merge = "auto"
steps.first = {{ run = '. "$OUT/edit"' }}

[process.reconciled.steps.send]
run = '. "$OUT/send"'
needs = "first"
effect = "reconcilable"
reconcile = 'grep -q "$ACTORS_IDEMPOTENCY_KEY" "$OUT/sent" && echo done || echo not-done'

[process.idempotent]
workspace = "none"
steps.send = {{ run = '. "$OUT/put"', effect = "reconcilable", idempotent = true }}
steps.second = {{ run = '. "$OUT/edit"', needs = "send" }}
"""


@dataclass(frozen=True)
class Planned:
    id: str
    kind: str
    needs: tuple[str, ...]

    @property
    def steps(self) -> tuple[str, ...]:
        return KINDS[self.kind]

    @property
    def merged_text(self) -> str | None:
        """What its file holds on the branch, if every step's change was applied once."""
        return {"change": "first\n.\nsecond\n.", "reconciled": "first\n."}.get(self.kind)


def leave_backlog(project: Project, chance: random.Random, size: int) -> list[Planned]:
    orders = []
    for number in range(size):
        needs = (f"T-{chance.randrange(number)}",) if number % 3 == 2 else ()
        orders.append(order := Planned(f"T-{number}", [*KINDS][number % len(KINDS)], needs))
        project.order(order.id, kind=order.kind, depends_on=list(needs))
    for action in ("edit", "send", "put"):
        (project.outside / action).write_text(f"set -- {action}\n{_STEP}")
    (project.outside / "check").write_text(_CHECK)
    for name in ("locks", "keys"):
        (project.outside / name).mkdir()
    (project.outside / "sent").touch()
    project.write("actors.toml", _CONFIG)
    project.write("mine.txt", "")
    project.commit("Begin")
    return orders


def effects_of(project: Project, order: str) -> list[str]:
    """The key of each thing that a provider did for the order."""
    done = project.lines("sent") + [path.name for path in (project.outside / "keys").iterdir()]
    return [line.split()[1] for line in done if line.split()[0] == order]
