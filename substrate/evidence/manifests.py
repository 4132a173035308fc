"""The layer that is the whole of a manifest step: no program of the user's has a say in it."""

import os
import subprocess
from functools import partial

from actors.reducers.errors import ActorsError
from actors.reducers.evidence.record import Evidence
from actors.reducers.evidence.releases.release import MANIFEST, SIGNATURE, Dossier, File, Release
from actors.reducers.evidence.releases.statement import (
    Predicate,
    Revision,
    require_allowed,
    statement_bytes,
    subjects_of,
)
from actors.reducers.graph.format import Manifest
from actors.reducers.runs.job import Failed, Finished, Job, Result, Stopped
from actors.substrate.evidence.signing import sign
from actors.substrate.evidence.wrapping import Attempt
from actors.substrate.git.repository import git_command, git_environment


async def making_manifest(job: Job, attempt: Attempt) -> Result:
    manifest = job.node.impl
    assert isinstance(manifest, Manifest)
    try:
        release = await attempt.in_thread(partial(_make, manifest, job, attempt))
    except ActorsError as error:
        message = attempt.place.masks().message(str(error))
        return Stopped() if attempt.stopped else Failed("error", message)
    return Finished(writes={manifest.into: release.reference}, evidence=Evidence(release=release))


def _make(manifest: Manifest, job: Job, attempt: Attempt) -> Release:
    dossier, place = job.dossier, attempt.place
    assert dossier

    def keep(data: bytes, name: str) -> File:
        return File(*place.artifacts.put([data], place.scratch), name)

    def stopped() -> bool:
        return attempt.stopped

    require_allowed(manifest, dossier.findings)
    subjects = tuple(
        File(it.digest, place.artifacts.rehash(it.digest, stopped=stopped), it.name)
        for it in subjects_of(manifest, job.state)
    )
    predicate = Predicate(
        job.run, job.step, job.order.id if job.order else None, dossier.process,
        dossier.definition, _revision(job, dossier), dossier.validators,
        dossier.tests, dossier.findings, signed=manifest.sign is not None,
    )  # fmt: skip
    data, signature = statement_bytes(subjects, predicate), None
    if manifest.sign is not None:
        key = place.root / os.path.expanduser(manifest.sign)
        signature = keep(sign(data, key, place.scratch, stopped), SIGNATURE)
    return Release(keep(data, MANIFEST), subjects, signature, dossier.findings)


def _revision(job: Job, dossier: Dossier) -> Revision | None:
    """A scratch folder may lie inside a repository, but holds none of its files."""

    def git(*args: str) -> subprocess.CompletedProcess[bytes]:
        env = git_environment({})
        return subprocess.run(
            git_command(args), cwd=job.folder, env=env, input=b"", capture_output=True
        )

    if job.workspace == "none" or (head := git("rev-parse", "--verify", "HEAD")).returncode:
        return None
    status = git("status", "--porcelain", "--untracked-files=normal")
    modified = bool(status.stdout or status.returncode)
    return Revision(head.stdout.decode().strip(), modified, dossier.base, dossier.snapshot)
