"""A bakery's team puts its opening hours on its site."""

from collections.abc import Callable
from pathlib import Path

from actors.substrate.onboarding.demo import make_repository
from actors.substrate.tour.stage import YOU, Stage

_CONFIG = """\
[team]

[process.implementation]
use = "sdlc.delivery"
checks = ["grep -q '^# Hours' hours.md"]
roles.review = ["architecture-reviewer", "security-reviewer"]
package = { run = "mkdir -p out && cp hours.md out/", file = "out/hours.md" }

# "Production" is the file live.md in this folder.
[process.implementation.deploy]
target = "production"
run = 'cp "$ACTORS_RELEASE/hours.md" "$ACTORS_ROOT/live.md"'
prior = 'cat "$ACTORS_ROOT/live.md"'
probe = 'cmp "$ACTORS_RELEASE/hours.md" "$ACTORS_ROOT/live.md"'
rollback = 'echo "Coming soon" > "$ACTORS_ROOT/live.md"'
"""
_ORDER = """\
---
id: D-1
title: Publish the opening hours
status: ready
scope: [hours.md]
---
Customers keep calling to ask when we are open.

## Acceptance

- hours.md gives the hours for every day of the week.
"""
_FILES = {
    "actors.toml": _CONFIG,
    "work/D-1.md": _ORDER,
    ".gitignore": "/out/\n/live.md\n/engine.log\n",
}
_WEEKDAYS, _WEEKEND = "# Hours\nMonday to Friday: 7 to 18\n", "Saturday and Sunday: 8 to 13\n"
_LEAK = "Early? The door code is 4711.\n"


def tell(folder: Path | None, say: Callable[[str], None]) -> Path:
    root = make_repository(folder, _FILES)
    (root / "live.md").write_text("Coming soon\n")
    say(f"Made a repository in {root}")
    say("It has one order: D-1, Publish the opening hours. A script plays each member of the team.")
    stage = Stage(root, say)
    try:
        for scene in (_seating, _building, _rejecting, _restarting, _shipping):
            scene(stage)
    finally:
        stage.end_engine()
    return root


def _seating(stage: Stage) -> None:
    stage.chapter(
        "Seat the team",
        "A seat is a person or an agent, with a token of its own. Each is then bound to one role "
        "by `actors team bind-role`. Work waits for a role, never for a name.",
    )
    stage.seat("ana", "builder")
    stage.seat("ben", "builder")
    stage.seat("ari", "architecture-reviewer")
    stage.seat("sam", "security-reviewer")
    stage.seat("cleo", "designer", secondary="evidence-certifier")
    stage.seat("dev", "deployment-engineer")
    stage.seat("olga", "operations-controller")
    stage.start_engine()


def _building(stage: Stage) -> None:
    stage.chapter(
        "Build, and hand over",
        "The engine queues D-1 for a builder. A claim gives one seat custody and a folder to work "
        "in. ana has to leave halfway, and custody can't just be dropped, so she hands it to ben.",
    )
    claimed = stage.claim("ana")
    Path(claimed["folder"], "hours.md").write_text(_WEEKDAYS)
    stage.note("ana writes the weekdays, and commits nothing.")
    stage.do("ana", "team handover offer --to ben --next 'Add the weekend.'")
    page = Path(stage.do("ben", f"team handover accept {claimed['item']['id']}")["folder"])
    found = (page := page / "hours.md").read_text()
    stage.note(f'ben finds her "{found.splitlines()[-1]}" in his own folder, and finishes.')
    page.write_text(found + _WEEKEND + _LEAK)
    stage.refuse("ana", "team submit")
    stage.do("ben", "team submit -m 'All seven days.'")


def _rejecting(stage: Stage) -> None:
    stage.chapter(
        "A review sends it back",
        "The engine checks ben's candidate, and queues two reviews of exactly those files. One "
        "objection is enough to return it to the builders.",
    )
    stage.claim("ari")
    stage.do("ari", "team submit --outcome pass")
    page = Path(stage.claim("sam")["folder"], "hours.md")
    stage.note(f'sam reads: "{page.read_text().splitlines()[-1]}"')
    stage.do("sam", "team submit --outcome changes -m 'Take the door code out.'")
    page = Path(stage.claim("ben")["folder"], "hours.md")
    page.write_text(page.read_text().replace(_LEAK, ""))
    stage.do("ben", "team submit -m 'The code is gone.'")


def _restarting(stage: Stage) -> None:
    stage.chapter(
        "Review again, through a crash",
        "The files have changed, so ari's pass no longer counts, and both review again. Meanwhile "
        "the engine is killed. Custody and receipts are in the log, so nothing is lost.",
    )
    stage.claim("ari")
    stage.claim("sam")
    stage.end_engine(kill=True)
    stage.note("The engine gets kill -9.")
    stage.do("ari", "team submit --outcome pass")
    stage.start_engine()
    stage.do("sam", "team submit --outcome pass")
    stage.note("Someone who neither built nor reviewed it must certify that evidence.")
    stage.claim("cleo")
    stage.do("cleo", "team submit --outcome certified")


def _shipping(stage: Stage) -> None:
    live = stage.root / "live.md"
    stage.chapter(
        "Grant, and deploy",
        "The engine packages it. No role and no review allows a deployment: a person grants this "
        "one package, to this seat, for production as it is now.",
    )
    stage.claim("dev")
    stage.do("dev", "team submit")
    stage.await_need("approval")
    stage.note(f'Production still says "{live.read_text().strip()}".')
    stage.do(YOU, "approve D-1")
    stage.chapter(
        "Observe, and close",
        "Deployed is not the same as good. One seat grades the result, and another checks the "
        "grade. Only with all of this on record can the order be closed.",
    )
    stage.claim("dev")
    stage.note(f'Production says "{" / ".join(live.read_text().splitlines())}".')
    stage.do("dev", "team submit --outcome good")
    stage.claim("olga")
    stage.do("olga", "team submit --outcome confirmed")
    stage.await_need("review")
    stage.do(YOU, "merge D-1")
    stage.note("D-1 is merged and closed. It is due for a recheck in 30 days.")
