"""Keeping secrets, and paths that a seat may not change, out of what it sends."""

from collections.abc import Iterable, Sequence
from typing import TypeVar
from urllib.parse import unquote_to_bytes

from msgspec import Struct, convert, to_builtins
from msgspec.structs import replace

from actors.reducers.config import Config
from actors.reducers.control import tokens
from actors.reducers.errors import RefusedError, some
from actors.reducers.masking import MaskedStream, Masks
from actors.reducers.orders.verdicts import configuring
from actors.reducers.records import Event
from actors.reducers.scopes.patterns import matches
from actors.reducers.team.files.carried import (
    Candidate,
    Carried,
    File,
    Incident,
    Work,
    digest_of,
    digests_of,
    encoded,
)
from actors.reducers.team.model import Receipt

S = TypeVar("S", bound=Struct)
_MOST_SHOWN = 5


class SecretExposed(Event, frozen=True):
    """In the stream `exposed/<item>`. The secret is exposed from then until it is rotated."""

    item: str
    seat: str
    incident: Incident


class Screen:
    """`before` is what the changed files held at the base, which is the user's own doing."""

    def __init__(self, masks: Masks, before: Iterable[bytes] = ()) -> None:
        self._masks = masks
        self._excused = {form for data in before for form in self._found(data)}

    def leaks(self, candidate: Candidate) -> list[Incident]:
        return [
            incident
            for name, content in candidate.files.items()
            if content
            for incident in self._in_name(name) + self._in_file(name, content.data)
        ]

    def cleaned(self, carried: Carried) -> Carried:
        """A file keeps all but the secret. A name or a history that holds one is left behind."""
        work, contents = carried.work, dict(carried.contents)
        files: dict[str, File | None] = {}
        repositories, incidents = {}, list(work.incidents)
        for name, file in work.files.items():
            if file and (found := self._in_name(name)):
                incidents += found
                continue
            if file and (found := self._in_file(name, contents.get(file.digest, b""))):
                incidents += found
                stream = MaskedStream()
                data = stream.feed(contents[file.digest], self._masks) + stream.end()
                data = tokens.without_tokens(data)
                file = replace(file, digest=digest_of(data))
                contents[file.digest] = data
            files[name] = file
        for name, repository in work.repositories.items():
            parts = [contents.get(digest, b"") for digest in digests_of(repository)]
            parts += map(unquote_to_bytes, (name, *repository.state))
            if secrets := sorted({secret for part in parts for secret in self._secrets(part)}):
                incidents += (Incident(it, "history", self._shown(name) or ".") for it in secrets)
            else:
                repositories[name] = repository
        shown = (
            Incident(self._shown(it.secret), it.place, self._shown(it.path)) for it in incidents
        )
        left = tuple(map(self._shown, work.left))
        work = Work(work.base, files, repositories, left, tuple(dict.fromkeys(shown)))
        return Carried(work, {it: contents[it] for it in sorted(work.digests & contents.keys())})

    def _in_name(self, name: str) -> list[Incident]:
        secrets = self._secrets(unquote_to_bytes(name))
        return [Incident(secret, "name", self._shown(name)) for secret in secrets]

    def _in_file(self, name: str, data: bytes) -> list[Incident]:
        return [Incident(secret, "file", self._shown(name)) for secret in self._secrets(data)]

    def _secrets(self, data: bytes) -> list[str]:
        found = self._found(data)
        return sorted({secret for form, secret in found.items() if form not in self._excused})

    def _found(self, data: bytes) -> dict[bytes, str]:
        """The project has only the hashes of its tokens, so they are known by their form."""
        return self._masks.found_in(data) | dict.fromkeys(tokens.FORM.findall(data), "ACTORS_TOKEN")

    def _shown(self, name: str) -> str:
        path = tokens.without_tokens(unquote_to_bytes(name)).decode(errors="replace")
        return encoded(self._masks.text(path)).replace("%2A", "*")


def masked(masks: Masks, said: S) -> S:
    """Notes or a receipt, with no secret in what the seat wrote freely."""
    fields = to_builtins(said)
    exact = ("outcome", "candidate", "subject") if isinstance(said, Receipt) else ()
    kept = {name: fields[name] for name in exact if name in fields}
    return convert(masks.fields(fields) | kept, type(said))


def described(incident: Incident) -> str:
    where = {"file": "", "name": "the name of ", "history": "the git history in "}[incident.place]
    return f"{where}{incident.path} holds the secret {incident.secret}"


def warnings(work: Work) -> list[str]:
    lines = [
        f"Not saved as it was: {described(it)}, which must be rotated." for it in work.incidents
    ]
    return lines + [f"Not saved, for its size or name: {listed(work.left)}."] * bool(work.left)


def leak_refusal(incidents: Sequence[Incident]) -> RefusedError:
    return RefusedError(
        f"The work was not submitted, because {listed(list(map(described, incidents)))}. "
        "Take the secret out, or list the file in .gitignore, and have the secret rotated."
    )


def require_allowed(paths: Sequence[str], allowed: Sequence[str], config: Config) -> None:
    """With no `allowed`, anything may change but what steers the engine: configuration and orders.

    An order whose scope covers those may change them, and then only a person merges it.
    """
    if allowed:
        outside = [path for path in paths if not matches(allowed, path)]
        rule = f"may change only {listed(allowed)}"
    else:
        orders = f"{config.orders.dir}/".casefold()
        outside = configuring(paths, config) + [p for p in paths if p.casefold().startswith(orders)]
        rule = "may change no configuration or order, unless the order's scope names it"
    if outside:
        shown = listed(list(map(encoded, outside)))
        raise RefusedError(f"This item {rule}. Undo the changes to {shown}, and submit again.")


def listed(words: Sequence[str]) -> str:
    return some(words, _MOST_SHOWN)
