"""The rules for a step that makes a manifest, consumes one, or gives a stage's receipt."""

from collections.abc import Collection

from actors.reducers.graph.checks.findings import Findings
from actors.reducers.graph.format import Manifest, Python, Rpc, Shell, Step, Wasm

_UNUSED = (
    "timeout",
    "idle_timeout",
    "requires",
    "secrets",
    "artifacts",
    "release",
    "stage",
    "undoes",
)


def check_release(step: Step, fields: Collection[str], found: Findings) -> None:
    if isinstance(step.impl, Manifest):
        return _check_manifest(step.impl, step, fields, found)
    if step.release is not None:
        found.known("takes its release from", step.release, fields, "declared under 'state'")
        if not isinstance(step.impl, Shell | Python | Rpc | Wasm):
            found.add("has 'release', which is for a run, python, rpc or wasm step. Move it.")
    if step.undoes and (step.stage or step.release is None or step.effect == "none"):
        found.add(
            f"undoes {step.undoes!r}, so it needs an 'effect' and a 'release', and no 'stage'."
        )
    if step.stage == "built":
        if not step.artifacts:
            found.add("has the stage 'built', but stores nothing. Name its 'artifacts'.")
    elif step.stage and step.release is None:
        found.add(
            f"has the stage {step.stage!r}, but does not say of what. Name the field of a "
            'manifest, as in release = "manifest".'
        )
    if step.stage in ("published", "deployed") and step.effect == "none":
        found.add(
            f"has the stage {step.stage!r}, so it changes the outside world. Add "
            'effect = "reconcilable" or "human-gated".'
        )


def _check_manifest(
    manifest: Manifest, step: Step, fields: Collection[str], found: Findings
) -> None:
    if not manifest.subjects:
        found.add("makes a manifest of nothing. List the fields that hold its artifacts.")
    found.names("field", manifest.subjects)
    for field in manifest.subjects:
        found.known("makes a manifest of", field, fields, "declared under 'state'")
    found.known("puts its manifest in", manifest.into, step.writes, "among its 'writes'")
    if manifest.into in manifest.subjects:
        found.add(f"would put its manifest over the artifact in {manifest.into!r}. Change 'into'.")
    if manifest.sign is not None and (not manifest.sign.strip() or "\0" in manifest.sign):
        found.add("names no key in 'sign'. Give the path of an SSH key, or leave it out.")
    if step.outcomes != ("ok",):
        found.add("has outcomes of its own, which no manifest can give. Remove them.")
    for key in _UNUSED:
        if getattr(step, key):
            found.add(f"has {key!r}, which a manifest does not use. Remove it.")
