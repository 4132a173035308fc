"""The operations by name. A door parses its request, calls `perform`, and renders the answer."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from actors.project import Project
from actors.reducers.errors import RefusedError


class Operation(NamedTuple):
    """It is the function of that name in `module`, which is imported when it is first needed.

    The function takes the project and typed keyword arguments, and gives one struct or a stream.
    With a `scope`, the control API offers it to tokens that have that scope, and so does MCP unless
    it needs a person. `about` is what both say of it.

    A team's operations are named `team_*`, and their modules are in `actors.team`. The function of
    one with the scope `seat` is given its caller's `incarnation`.
    """

    module: str
    scope: str = ""
    about: str = ""
    needs_person: bool = False
    bulk: bool = False  # it carries files: its body may be large, and MCP does not offer it
    for_seats: bool = False  # a seat's token will do, in place of one with the scope


def _operating(module: str, about: str, *, for_seats: bool = False) -> Operation:
    return Operation(f"operations.{module}", "team", about, True, for_seats=for_seats)


OPERATIONS = {
    "ls": Operation("looking.backlog", "read", "List the orders, or those that fit every filter."),
    "explain": Operation("looking.backlog", "read", "Say why an order can or can't run."),
    "status": Operation(
        "looking.status", "read", "Say what needs a person, what runs and what is wrong."
    ),
    "spend": Operation("looking.spending", "read", "Say what agents have used."),
    "next": Operation("acting.scheduling", "read", "Say which orders would start, in order."),
    "runs": Operation("looking.history", "read", "List the runs, newest first."),
    "show": Operation(
        "looking.detail", "read", "Show an order or a run, with its steps and failures."
    ),
    "triggers": Operation(
        "acting.triggers", "read", "List the triggers, with their last and next firings."
    ),
    "output": Operation(
        "live.outputs", "read", "Read what a step printed. Name the run and step as `show` does."
    ),
    "why": Operation(
        "looking.provenance",
        "read",
        "Walk a field of a run's state back to its claims and sources.",
    ),
    "provenance": Operation(
        "looking.provenance", "read", "Export a run's provenance as PROV-JSON."
    ),
    "submit": Operation(
        "acting.submission",
        "submit",
        "Commit a new order. `body` has its goal and acceptance, `kind` names its process, "
        "`scope` the paths that it writes, and `depends_on` the orders that it waits for.",
    ),
    "trigger": Operation(
        "acting.triggers", "trigger", "Fire a process's trigger, or announce an event."
    ),
    "pause": Operation("acting.scheduling", "steer", "Start nothing new, or not this order."),
    "cancel": Operation(
        "acting.steering", "steer", "Stop a run, or park an order. Its work is kept."
    ),
    "retry": Operation("acting.steering", "steer", "Run an order again, or from `step` on."),
    "signal": Operation(
        "acting.steering", "steer", "Wake the step of an order or run that waits for a signal."
    ),
    "unpause": Operation("acting.scheduling", "approve", "Undo a pause.", needs_person=True),
    "promote": Operation(
        "acting.promotion", "approve", "Commit drafts as ready.", needs_person=True
    ),
    "approve": Operation(
        "acting.answering",
        "approve",
        "Approve what a run asks, or answer its agent.",
        needs_person=True,
    ),
    "reject": Operation(
        "acting.answering",
        "approve",
        "Refuse what a run asks, or send reviewed work back.",
        needs_person=True,
    ),
    "resolve": Operation(
        "acting.answering",
        "approve",
        "Say whether an uncertain effect happened.",
        needs_person=True,
    ),
    "merge": Operation(
        "acting.steering",
        "approve",
        "Merge an order's branch, and close the order.",
        needs_person=True,
    ),
    "submit_plan": Operation("acting.submission"),
    "submit_to": Operation("acting.submission"),
    "run_row": Operation("looking.history"),
    "events": Operation("logs"),
    "logs": Operation("logs"),
    "journal": Operation("looking.replaying"),
    "export": Operation("looking.replaying"),
    "moment": Operation("looking.replaying"),
    "actors": Operation("inspection.tree"),
    "names": Operation("inspection.addresses"),
    "names_in_run": Operation("inspection.addresses"),
    "history": Operation("inspection.messages"),
    "tail": Operation("inspection.messages"),
    "state": Operation("inspection.states"),
    "holders": Operation("inspection.states"),
    "why_waiting": Operation("inspection.waits"),
    "artifact": Operation("looking.artifacts"),
    "gc": Operation("collecting", needs_person=True),
    "create_token": Operation("tokens", needs_person=True),
    "revoke_token": Operation("tokens", needs_person=True),
    "tokens": Operation("tokens"),
    "metrics": Operation("metrics"),
    "orders": Operation("live.orders"),
    "order": Operation("live.orders"),
    "dependencies": Operation("live.orders"),
    "frontier": Operation("live.orders"),
    "leases": Operation("live.orders"),
    "overview": Operation("live.orders"),
    "processes": Operation("live.runs"),
    "run_page": Operation("live.runs"),
    "run_detail": Operation("live.runs"),
    "run_process": Operation("live.runs"),
    "run_state": Operation("live.lineage"),
    "run_why": Operation("live.lineage"),
    "run_provenance": Operation("live.lineage"),
    "follow_output": Operation("live.outputs"),
    "team_onboard_seat": _operating("seats", "Make a seat, and give its token once."),
    "team_bind_role": _operating("seats", "Let a seat act in one of its roles."),
    "team_add_secondary_role": _operating("seats", "Make a seat eligible for another role."),
    "team_switch_role": _operating("seats", "Give a seat another first role, and bind it."),
    "team_replace_seat": _operating("seats", "Give a seat a new incarnation and token."),
    "team_retire_seat": _operating("seats", "End a seat, and its token."),
    "team_resume": _operating("resume", "Plan a restart, or apply the plan of that digest."),
    "team_recheck": _operating("rechecks", "Record that a completed order was looked at again."),
    "team_hold": _operating(
        "custody", "Stop new custody of an item, a work (an order) or a role.", for_seats=True
    ),
    "team_lift_hold": _operating("custody", "End a hold.", for_seats=True),
    "team_accept_orphan": _operating(
        "custody", "Take on an orphan, at the fence that the queue shows.", for_seats=True
    ),
    "team_claim": Operation(
        "operations.custody",
        "seat",
        "Take the best item, or this one. With none, `item` is absent.",
    ),
    "team_heartbeat": Operation("operations.custody", "seat", "Renew custody of an item."),
    "team_submit": Operation(
        "operations.custody", "seat", "End an item with a receipt, in one of its packet's outcomes."
    ),
    "team_release": Operation("operations.custody", "seat", "Refused: submit, or hand over."),
    "team_seat": Operation("operations.status", "seat", "Show this seat and what it has."),
    "team_queue": Operation("operations.status", "read", "List what waits for a role, best first."),
    "team_item": Operation("operations.status", "read", "Show an item, with its packet."),
    "team_status": Operation("operations.status", "read", "Show seats, queues, custody and holds."),
    "team_capacity": Operation("board.looking", "read", "Say whether more seats would help."),
    "team_brief": Operation("board.looking", "read", "Sum up a parent order, or the backlog."),
    "team_board": Operation("board.looking"),
    "team_needs": Operation("operations.status"),
    "team_rechecks": Operation("operations.rechecks"),
    "team_history": Operation(
        "files.keeping",
        "seat",
        "Give the git pack with which to check out an item's base.",
        bulk=True,
    ),
    "team_save": Operation(
        "files.keeping", "seat", "Preserve the holder's unfinished files.", bulk=True
    ),
    "team_saved": Operation(
        "files.keeping", "seat", "Give the files that were preserved for an item.", bulk=True
    ),
    "team_candidate": Operation(
        "files.keeping", "seat", "Check and store changed files, for a receipt to name.", bulk=True
    ),
    "team_pack": Operation(
        "files.handing", "seat", "Make the pack for a handover, and give its digest."
    ),
    "team_handover_offer": Operation(
        "files.handing", "seat", "Offer an item to others, with a pack."
    ),
    "team_handover_withdraw": Operation("files.handing", "seat", "Take an offer back."),
    "team_handover_show": Operation(
        "files.handing", "seat", "Verify and show the pack of an item."
    ),
    "team_handover_accept": Operation(
        "files.handing", "seat", "Take custody of an item, by its pack."
    ),
    "team_succession_offer": Operation(
        "files.handing", "seat", "Offer the seat's role to a successor."
    ),
    "team_succession_show": Operation("files.handing", "seat", "Show the pack of a role on offer."),
    "team_succession_accept": Operation("files.handing", "seat", "Become a seat's successor."),
    "team_incidents": Operation("files.keeping", "read", "List the secrets found in seats' files."),
    "team_artifacts": Operation("files.retaining"),
    "team_prospects": Operation(
        "files.serving", "seat", "Say what the seat holds, and could take."
    ),
    "team_spent": Operation("files.serving", "seat", "Count an agent's use against the budgets."),
    "team_projections": Operation(
        "projections.operations", "read", "Say how fresh Jira and the chat are, and what differs."
    ),
    "team_jira_mode": Operation(
        "projections.operations", "team", "Adopt Jira for a kind, or go back.", needs_person=True
    ),
    "team_jira_classify": Operation(
        "projections.operations", "team", "Say what an edit in Jira was.", needs_person=True
    ),
    "team_jira_recreate": Operation(
        "projections.operations", "team", "Have a missing issue made again.", needs_person=True
    ),
}


def of_team(name: str) -> bool:
    return name.startswith("team_")


def function_of(name: str) -> Callable[..., Any]:
    package = "actors.team" if of_team(name) else "actors.operations"
    module = import_module(f"{package}.{OPERATIONS[name].module}")
    function: Callable[..., Any] = getattr(module, name)
    return function


def perform(name: str, project: Project, /, **arguments: object) -> Any:
    """Returns what the operation's function does: a coroutine, or an async iterator."""
    if OPERATIONS[name].needs_person and project.inside_step:
        deed = "administer the team" if of_team(name) else name.replace("_", " a ")
        raise RefusedError(f"A step can't {deed} in its own project. That is for a person to do.")
    if project.shared and OPERATIONS[name].scope and "corpus" not in arguments:
        from actors.operations.peers import caught_up

        return caught_up(project, name, partial(function_of(name), project, **arguments))
    return function_of(name)(project, **arguments)
