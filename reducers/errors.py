"""Errors that a user can act on. Each is shown as its message alone, with no traceback."""

from collections.abc import Iterable, Sequence

from msgspec import Struct


class Problem(Struct, frozen=True):
    """One finding of a check. `where` is a path, with a line or key if there is one."""

    code: str
    where: str
    message: str
    warning: bool = False

    def __str__(self) -> str:
        return f"{self.where}: {self.message}" if self.where else self.message


class ActorsError(Exception):
    """The message names the cause and the fix."""

    exit_code = 1


class UsageError(ActorsError):
    """Bad usage or configuration."""

    exit_code = 2


class InvalidError(UsageError):
    """A file that a user wrote has these problems."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = list(problems)


class RefusedError(ActorsError):
    """A lost race, a stale fence or missing authority."""

    exit_code = 3


class UndeliverableError(ActorsError):
    """A run's work can't go on a branch as it is, so it stays in its worktree."""


class UnavailableError(ActorsError):
    """A write failed for a reason that can pass, such as a full disk. It may have landed."""


class GoneError(UnavailableError):
    """The project was moved or deleted. Nothing more is recorded, and its engine stops."""


def some(names: Sequence[str], most: int = 3) -> str:
    """The first few, and how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def abridged(lines: Sequence[str], most: int) -> list[str]:
    """The same, for lines or clauses."""
    return [*lines[:most], *([f"and {len(lines) - most} more"] if len(lines) > most else [])]


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest known word; or nothing."""
    from difflib import get_close_matches

    nearest = get_close_matches(word, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
