"""Which server `[store] url` names. No message repeats the url, which may hold a password."""

import os
import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import parse_qs, unquote, urlsplit

from actors.reducers.errors import UsageError
from actors.reducers.surface.tables.forge import is_loopback

_TLS_FILES = ("sslrootcert", "sslcert")
_Ssl = Literal[True, "verify-full"] | None


@dataclass(frozen=True)
class Address:
    url: str = field(repr=False)
    label: str  # host, port and database, for messages
    secret: str = field(repr=False)  # the password, if the url or the environment gives it
    ssl: _Ssl  # as asyncpg takes it; None leaves it to the url or the environment


def address_of(url: str) -> Address:
    try:
        parts = urlsplit(url)
        query = {name: values[-1] for name, values in parse_qs(parts.query).items()}
    except ValueError:
        raise malformed() from None
    # A bare `/`, `?` or `#` in a password would make the rest of it a host or a database.
    stray = "@" in parts.path + parts.query or "#" in url or parts.netloc.count("@") > 1
    if parts.scheme not in ("postgresql", "postgres") or stray:
        raise malformed()
    hosts = parts.netloc.rpartition("@")[2] or query.get("host") or os.environ.get("PGHOST", "")
    password = unquote(parts.password or "") or query.get("password") or os.getenv("PGPASSWORD", "")
    label = (hosts or "localhost") + parts.path
    # One such as `postgres` is no secret, and masking it would hide that word everywhere.
    obvious = password in ("postgres", "password", parts.username, parts.path[1:])
    return Address(url, label, "" if obvious else password, _ssl(hosts, query))


def _ssl(hosts: str, query: dict[str, str]) -> _Ssl:
    """Left alone, the driver would send the password to any server, even in the clear."""
    is_local = all(map(_is_local, hosts.split(","))) and "service" not in query
    if is_local or "sslmode" in query or os.getenv("PGSSLMODE"):
        return None
    has_files = any(query.get(it) or os.getenv(f"PG{it.upper()}") for it in _TLS_FILES)
    return "verify-full" if has_files else True  # True goes by the system's authorities


def _is_local(host: str) -> bool:
    name = re.sub(r":\d*$", "", unquote(host)).strip("[]")
    return not host or name.startswith("/") or is_loopback(name) or is_loopback(host)


def malformed() -> UsageError:
    return UsageError(
        "store.url is not a PostgreSQL address. Write it as postgresql://user@host:5432/database, "
        "with any of @ / ? # in a name or password percent-encoded."
    )
