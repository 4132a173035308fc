"""The rules for values that many keys take: text, templates, variables and durations."""

import re
from collections.abc import Collection, Mapping

from actors.reducers.agents.prompt import names_in, typos_in
from actors.reducers.durations import Duration, millis
from actors.reducers.graph.checks.findings import Findings
from actors.reducers.graph.format import (
    Binding,
)
from actors.reducers.runs.job import Brief

FIELD = "declared under 'state'"
VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SOURCES = (
    *(f"order.{name}" for name in Brief.__struct_fields__),
    *(f"failure.{name}" for name in ("step", "exit_code", "log_tail")),
)


def check_text(what: str, text: str, found: Findings) -> None:
    if not text.strip():
        found.add(f"has an empty {what}. Fill it in.")
    if "\0" in text:
        found.add(f"has a NUL character in its {what}. Remove it.")


def check_template(what: str, text: str, fields: Collection[str], found: Findings) -> None:
    check_text(what, text, found)
    for name, meant in typos_in(text).items():
        found.add(
            f"has {{{name}}} in its {what}, which would not be filled in. Did you mean "
            f"{{{meant}}}? As plain text, write {{{{{name}}}}}."
        )
    for name in names_in(text):
        part, _, field = name.partition(".")
        verb = f"has {{{name}}} in its {what}, and so reads"
        if part == "state":
            found.known(verb, field, fields, f"{FIELD} (as plain text, write {{{{{name}}}}})")
        elif part == "failure" and what not in ("prompt", "task"):
            found.add(f"has {{{name}}} in its {what}. Only a prompt is told of a failure.")
        else:
            known = [it.partition(".")[2] for it in _SOURCES if it.startswith(part)]
            found.known(verb, field, known, f"a part of the {part}")


def check_env(env: Mapping[str, str | Binding], fields: Collection[str], found: Findings) -> None:
    for name, value in env.items():
        if not VARIABLE.fullmatch(name):
            found.add(
                f"sets the variable {name!r}. Use letters, digits and '_', and no digit first."
            )
        if not isinstance(value, Binding):
            if "\0" in value:
                found.add(f"has a NUL character in the variable {name!r}. Remove it.")
        elif value.source.startswith(("state.", "artifact.")):
            field = value.source.partition(".")[2]
            found.known(f"binds {name!r} to the field", field, fields, FIELD)
        else:
            what = "'state.<field>', 'artifact.<field>' or a part of the order or the failure"
            found.known(f"binds {name!r} to", value.source, _SOURCES, what)


def check_duration(key: str, duration: Duration, found: Findings) -> int | None:
    try:
        return millis(duration)
    except ValueError as error:
        found.add(f"has a bad {key}: {error}")
        return None
