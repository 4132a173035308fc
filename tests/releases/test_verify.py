"""`actors verify`, far from any repository."""

import json
import os
import shutil
import subprocess

import pytest

from actors.reducers.evidence.releases.statement import canonical
from actors.root.releases import verify_release
from tests.releases.steps import change_one_byte, process


def released(folder, key=None):
    folder.write("actors.toml", process(seal=f"sign = '{key}'" if key else ""))
    folder.actors("run", "ship")
    (folder.root / "actors.toml").unlink()
    for path in (release := folder.outside / "published").iterdir():
        path.chmod(0o600)
    return release


def edited(release, name, change):
    """A copy of the release, whose manifest is again canonical after the change."""
    copy = shutil.copytree(release, release.with_name(name))
    statement = json.loads((manifest := copy / "release.intoto.json").read_bytes())
    change(statement)
    manifest.write_bytes(canonical(statement))
    return copy


def problems(release, signers=None):
    verdict = verify_release(str(release), None, signers, unauthenticated=signers is None)
    assert verdict.ok == (not verdict.problems) and (verdict.ok or not verdict.signer)
    return " ".join(verdict.problems)


@pytest.mark.slow
def test_only_an_allowed_signature_of_these_bytes_authenticates(folder, keys):
    (key, allowed), (_, others) = keys("ours"), keys("theirs")
    release = released(folder, key)
    good = folder.json("verify", str(release / "release.intoto.json"), "--signers", allowed)
    assert (good["ok"], good["signer"]) == (True, "ours@example.invalid")
    assert "published, deployed or effective" in good["not_established"][-1]
    unsure = folder.actors("verify", str(release), code=3)
    assert "NOT AUTHENTICATED" in unsure.stdout and "--signers" in unsure.stderr
    assert folder.json("verify", str(release), code=3)["ok"] is False
    assert folder.json("verify", str(release), "--unauthenticated")["ok"] is True
    folder.actors("verify", str(release), "--unauthenticated", "--signers", allowed, code=2)
    assert "does not allow" in problems(release, others)
    subprocess.run(  # as the manual has it
        ["ssh-keygen", "-Y", "verify", "-n", "actors-release", "-f", allowed, "-I", good["signer"],
         "-s", release / "release.intoto.json.sig"],
        input=(release / "release.intoto.json").read_bytes(), check=True,
    )  # fmt: skip

    changed = edited(release, "changed", lambda it: it["predicate"].update(process="other"))
    assert "not one of this manifest" in problems(changed)
    assert "not one of this manifest" in problems(changed, allowed)

    disowned = edited(release, "disowned", lambda it: it["predicate"].update(signed=False))
    (disowned / "release.intoto.json.sig").unlink()
    assert "has no signature" in problems(disowned, allowed)
    verdict = verify_release(str(disowned), None, None)
    assert (verdict.ok, verdict.signer) == (False, None)

    (signature := release / "release.intoto.json.sig").write_bytes(b"")
    assert "not one of this manifest" in problems(release, allowed)
    signature.unlink()
    said = folder.actors("verify", str(release), code=1).stdout
    assert said.startswith("FAILED") and "its signature is missing" in said


def test_a_key_with_a_passphrase_fails_and_asks_nothing(folder, keys, monkeypatch):
    key, _ = keys("locked", "a passphrase")
    asker = folder.write("ask", '#!/bin/sh\ntouch "$OUT/asked"\n')
    asker.chmod(0o700)
    for name, value in {"SSH_ASKPASS": str(asker), "SSH_ASKPASS_REQUIRE": "force"}.items():
        monkeypatch.setenv(name, value)
    folder.write("actors.toml", process(seal=f"sign = '{key}'"))
    assert "ssh-add" in folder.json("run", "ship", code=1)["errors"][0]["message"]
    assert os.listdir(folder.outside) == []


@pytest.mark.slow
def test_every_file_must_be_there_with_its_bytes(folder):
    release = released(folder)
    assert problems(release) == ""
    escaping = edited(
        release, "out", lambda it: it["subject"][0].update(name="../published/app.tar")
    )
    assert "is not the name of a file" in problems(escaping)

    twice = edited(release, "twice", lambda it: None) / "release.intoto.json"
    twice.write_bytes(b'{"subject":[],' + twice.read_bytes()[1:])
    assert "canonical" in problems(twice)

    change_one_byte(app := release / "app.tar")
    assert "app.tar has other bytes" in problems(release)
    assert verify_release(str(release), str(twice.parent), None, unauthenticated=True).ok
    app.unlink()
    assert "app.tar is missing" in problems(release)
    os.mkfifo(app)
    assert "app.tar is not a plain file" in problems(release)

    empty = edited(twice.parent, "empty", lambda it: it.update(subject=[]))
    deep = folder.write("deep.json", "[" * 100_000)
    for words in ([empty], [deep], ["absent"], [release, "--signers", ""]):
        assert folder.actors("verify", *map(str, words), code=2).stderr
