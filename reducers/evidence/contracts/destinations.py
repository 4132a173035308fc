"""`authorize`: which targets a step may be aimed at.

A target is never parsed or normalised, since its consumer might read it differently. It must be
the rule's own text, and a wildcard stands only for characters that mean nothing to any parser.
"""

import re
from collections.abc import Iterable

_SUBDOMAINS = r"(?:[a-z0-9][a-z0-9-]*\.)+"
_MAILBOX = r"[A-Za-z0-9_][A-Za-z0-9_.+-]*"
_SEGMENT = r"(?!\.+(?:/|\Z))[\w.+=@~-]+"  # not `.` or `..`
_PATH = rf"{_SEGMENT}(?:/{_SEGMENT})*"
_RULE = (
    r"(?:(?P<scheme>[a-z][a-z0-9+.-]*://)\*\.|(?P<mailbox>\*)(?=@))?"
    r"(?P<fixed>[^*]+)(?P<below>(?<=/)\*)?"
)
_NO_HOST = r"(?i)([a-z][a-z0-9+.-]*:/{1,3}|//)\*|.*://\*\./.*|\*@"


def rule_fault(rule: str) -> str | None:
    """Why this is no rule, and what to write."""
    if "{" in rule:
        return "A rule is fixed text, so that no data can change it. Use a wildcard."
    if not re.fullmatch(_RULE, rule) or re.fullmatch(_NO_HOST, rule):
        return (
            "Write one target, or use '*' as in 'https://example.com/reports/*', "
            "'https://*.example.com/hook', '*@example.com' or 'out/*'."
        )
    return None


def allows(rules: Iterable[str], target: str) -> bool:
    return any(re.fullmatch(_pattern(rule), target) for rule in rules)


def _pattern(rule: str) -> str:
    parts = re.fullmatch(_RULE, rule)
    assert parts
    start = re.escape(parts["scheme"]) + _SUBDOMAINS if parts["scheme"] else ""
    start = _MAILBOX if parts["mailbox"] else start
    return start + re.escape(parts["fixed"]) + (_PATH if parts["below"] else "")
