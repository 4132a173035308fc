"""Reading what steps stored."""

from collections.abc import AsyncIterator

from actors.project import Project
from actors.reducers.errors import UsageError


def artifact(project: Project, digest: str) -> AsyncIterator[bytes]:
    """Its bytes, once they are known to match the digest."""
    if project.artifacts is None:
        raise UsageError("This project keeps no artifacts.")
    return project.artifacts.read(digest.strip().lower().removeprefix("sha256:"))
