"""The checks of [control] and [projects]."""

import re

from actors.reducers.control.settings import address_of
from actors.reducers.surface.sources import Spot, Table
from actors.reducers.surface.tables.settings import check_counts, check_orders


def check_control(control: Table, at: Spot) -> None:
    if ("cert" in control) != ("key" in control):
        at.refuse("TLS needs both `cert` and `key`, the paths of PEM files. Add the other.")
    check_counts(control, ("per_minute",), at)
    if control.get("listen"):  # an empty one lets actors.local.toml turn it off
        _check_listen(control, at / "listen")
    secrets = [name for it in at.sources for name in _table(it.value.get("secrets"))]
    for name, hook in control.get("webhooks", {}).items():
        if (secret := _table(hook).get("secret")) and secret not in secrets:
            # What is there may be the secret itself, so it is not quoted.
            (at / "webhooks" / name / "secret").refuse(
                "It takes the name of an entry under [secrets], and there is none of this name."
            )
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
            (at / "webhooks" / name).refuse("Name it with up to 64 letters, digits, '-' and '_'.")


def _check_listen(control: Table, at: Spot) -> None:
    try:
        is_loopback = address_of(control["listen"])[2]
    except ValueError:
        return at.refuse('Give an IP address and a port, such as "127.0.0.1:8484" or "[::]:8484".')
    if not (is_loopback or control.get("cert") or control.get("behind_tls_proxy")):
        at.refuse(
            "Other machines could reach it, and tokens would cross the network in the clear. Set "
            "`cert` and `key` for TLS, or `behind_tls_proxy = true` if a proxy provides it."
        )


def check_projects(projects: Table, at: Spot) -> None:
    for name, other in projects.items():
        if not isinstance(other, dict):
            continue  # refused already
        check_orders(other, at / name)
        if other.get("remote"):
            continue
        if "dir" not in other:
            (at / name).refuse(
                "Give it the `remote` of another repository, or a `dir` in this one."
            )
        for key in ("branch", "pull_request", "api", "repository"):
            if other.get(key):
                (at / name / key).refuse("It applies only with `remote`. Add that, or remove it.")


def _table(value: object) -> Table:
    return value if isinstance(value, dict) else {}
