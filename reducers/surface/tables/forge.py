"""The [forge] table. No message here shows an address, since one may hold a token."""

import re
from ipaddress import ip_address
from urllib.parse import urlsplit

from actors.reducers.surface.sources import Spot, Table
from actors.reducers.surface.tables.settings import check_duration

REMOTE = re.compile(r"\w[\w./-]*")
_REPOSITORY = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]*/(?!\.\.?$)[A-Za-z0-9._-]+")
_LEAST_POLL_MS = 1000


def check_forge(forge: Table, orders: Table, at: Spot) -> None:
    if "github" not in forge:
        for key in sorted(forge.keys() & {"api", "repository"}):
            (at / key).refuse('It is of use only with a remote. Add github = "origin".')
        return check_duration(forge, "poll", 1, at)
    if not REMOTE.fullmatch(forge["github"]):
        (at / "github").refuse('It is not the name of a git remote. Use one, such as "origin".')
    if orders.get("source") == "embedded":
        (at / "github").refuse(
            'Pull requests need a repository, but orders.source is "embedded". Remove one of them.'
        )
    if "repository" in forge and not _REPOSITORY.fullmatch(forge["repository"]):
        (at / "repository").refuse('Write it as "owner/name".')
    if "api" in forge:
        forge["api"] = forge["api"].rstrip("/")
        if fault := _api_fault(forge["api"]):
            return (at / "api").refuse(fault)
    is_local = is_loopback(urlsplit(forge.get("api", "")).hostname)
    check_duration(forge, "poll", 1 if is_local else _LEAST_POLL_MS, at)


def _api_fault(address: str) -> str | None:
    example = 'Write it like "https://github.example.com/api/v3".'
    try:
        parts = urlsplit(address)
        usable = parts.hostname and parts.port != 0 and re.fullmatch(r"[^\s\\?#]+", address)
    except ValueError:
        usable = None
    if not usable or not address.isprintable() or parts.scheme not in ("http", "https"):
        return f"It is not the address of an API. {example}"
    if "@" in parts.netloc:
        return "It holds a user or password. Remove that: the token comes from `gh auth login`."
    if parts.scheme == "http" and not is_loopback(parts.hostname):
        return f"Over http, anyone on the way could read the token. {example}"
    return None


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False
