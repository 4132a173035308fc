"""What only the control API needs."""

from collections.abc import Callable
from pathlib import Path

from actors.project import Project
from actors.reducers.errors import UsageError
from actors.substrate.secrets import Secrets


def secret_reader(project: Project) -> Callable[[str], bytes]:
    """Gives the value that a secret has now."""
    secrets = Secrets(Path(project.root))

    def value_of(name: str) -> bytes:
        known = secrets.now(look=True)
        if fault := known.fault([name]):
            raise UsageError(fault)
        return known.values[name]

    return value_of
