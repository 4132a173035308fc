"""The checks of [team.jira] and [team.chat]. No message shows a value, since it may be a secret."""

import re
from urllib.parse import urlsplit

from actors.reducers.surface.sources import Spot, Table
from actors.reducers.surface.tables.forge import is_loopback
from actors.reducers.surface.tables.settings import check_duration

_LEAST_POLL_MS = 1000


def check_projections(team: Table, at: Spot) -> None:
    declared = [
        name
        for source in at.sources
        if isinstance(secrets := source.value.get("secrets"), dict)
        for name in secrets
    ]
    for name in ("jira", "chat"):
        table = team.get(name)
        if isinstance(table, dict) and "secret" in table and table["secret"] not in declared:
            (at / name / "secret").refuse(
                "It takes the name of an entry under [secrets], and there is none of this name."
            )
    if isinstance(jira := team.get("jira"), dict):
        _check_jira(jira, at / "jira")


def _check_jira(jira: Table, at: Spot) -> None:
    url = jira.get("url")
    is_usable = isinstance(url, str) and is_private(url) and not re.search("[@?#]", url)
    if url is not None and not is_usable:
        (at / "url").refuse('Write it like "https://example.atlassian.net", with no user in it.')
    if not re.fullmatch(r"[A-Z][A-Z0-9_]*", str(jira.get("project", "ANY"))):
        (at / "project").refuse('Give the key of the project, such as "SHOP".')
    is_local = is_usable and is_loopback(urlsplit(str(url)).hostname)
    check_duration(jira, "poll", 1 if is_local else _LEAST_POLL_MS, at)


def is_private(url: str) -> bool:
    """Whether it is an address that nobody on the way could listen in on."""
    try:
        parts = urlsplit(url)
        is_whole = bool(parts.hostname) and parts.port != 0 and re.fullmatch(r"[!-\[\]-~]+", url)
    except ValueError:
        return False
    is_local = parts.scheme == "http" and is_loopback(parts.hostname)
    return bool(is_whole) and (parts.scheme == "https" or is_local)
