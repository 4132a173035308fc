"""All that surrounds a step's runner, in order, for an engine and for a worker alike."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from actors.ports.executor import Executor
from actors.reducers.graph.format import Manifest
from actors.reducers.runs.job import Job
from actors.substrate.disk.artifacts import FileArtifacts
from actors.substrate.evidence.wrapping import Layer, Place, Wrapper
from actors.substrate.secrets import SecretKeeper, Secrets
from actors.substrate.steps.following import following
from actors.substrate.steps.storing import ArtifactKeeper


def _layers_of(job: Job) -> list[Layer]:
    """Outermost first. Each is imported only once a step needs it."""
    layers: list[Layer] = []
    if job.node.contract:
        from actors.substrate.evidence.contracts import enforce

        layers.append(enforce)
    if job.dossier and type(job.node.impl) is Manifest:
        from actors.substrate.evidence.manifests import making_manifest

        layers.append(making_manifest)
    if job.node.junit or job.origin:
        from actors.substrate.evidence.checks.layer import checking

        layers.append(checking)
    return layers


@asynccontextmanager
async def surrounding(
    steps: Executor, store: Path, root: Path, scratch: Path, secrets: Secrets
) -> AsyncIterator[Executor]:
    artifacts, masks = FileArtifacts(store), secrets.masks
    async with following() as follow_inner, following() as follow_outer:
        masked = SecretKeeper(steps, secrets)
        keeper = ArtifactKeeper(masked, follow_inner, artifacts, scratch, masks)
        yield Wrapper(keeper, follow_outer, Place(root, artifacts, scratch, masks), _layers_of)
