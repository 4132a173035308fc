"""Where the values of a run came from. Nothing here performs a step or reads a source again."""

from typing import Any

from actors.operations.looking.replaying import export, journal
from actors.project import Project
from actors.reducers.provenance.lineage import Lineage, Why
from actors.reducers.provenance.prov import prov_document


async def why(project: Project, target: str, field: str) -> Why:
    return Lineage(await journal(project, target)).why(field)


async def provenance(project: Project, target: str) -> dict[str, Any]:
    return prov_document(Lineage(await export(project, target)))
