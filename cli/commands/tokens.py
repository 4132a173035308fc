"""The commands that manage the tokens of the control API."""

from actors.cli.printing import clock_time, complain, print_json, say, table
from actors.cli.running import ask


async def token_create(name: str, scopes: tuple[str, ...], as_json: bool) -> None:
    new = await ask("create_token", name=name, scopes=scopes)
    if as_json:
        return print_json(new)
    say(new.token)
    complain(f"Keep it now: only its hash is stored. `actors token revoke {name}` ends it.")


async def token_list(as_json: bool) -> None:
    tokens = await ask("tokens")
    if as_json:
        return print_json(tokens)
    if not tokens:
        return say("There are no tokens. Make one with `actors token create NAME --scope submit`.")
    rows = [
        (it.name, ", ".join(it.scopes), clock_time(it.created_ms, "%Y-%m-%d %H:%M"), it.by)
        for it in tokens
    ]
    table([("name", "scopes", "created", "by"), *rows])


async def token_revoke(name: str, as_json: bool) -> None:
    await ask("revoke_token", name=name)
    if as_json:
        return print_json({"revoked": name})
    say(f"Revoked {name}.")
