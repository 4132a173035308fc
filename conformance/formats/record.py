"""Record the scenes with the product as it is now: `python -m conformance.formats.record NAME`."""

import json
import os
import shutil
import socket
import sys
import tarfile
import tempfile
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import click

from actors.substrate.engines.presence import live_engines
from actors.substrate.system import user_name
from conformance.formats import stored
from conformance.formats.description import as_text
from conformance.formats.scenes import SCENES
from conformance.formats.stage import PAUSING, RECORDINGS, Stage
from tests.support import wait_for


@click.command()
@click.argument("name")
@click.argument("scenes", nargs=-1, type=click.Choice(list(SCENES)))
@click.option("--replace", is_flag=True, help="Only for a recording that was never released.")
def main(name, scenes, replace):
    """Record SCENES, or all of them, in recordings/NAME."""
    target = RECORDINGS / name
    if target.parent != RECORDINGS or name == ".." or (target.exists() and not replace):
        raise click.UsageError(f"{target} exists, or is no plain name. Choose a new name.")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        private = _private_words(folder)
        _forget_this_machine(folder)
        (made := folder / "recording").mkdir()
        (made / "types.json").write_text(as_text(stored.description()))
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda scene: _record(scene, folder, made, private), scenes or SCENES))
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(made, target)
    print(f"Recorded {target}. Run `pytest conformance/formats`, and commit it.")


def fingerprint(events):
    """Of the events that `actors events --json` prints, but for their times."""
    parts = [[it[key] for key in ("position", "stream", "version", "data")] for it in events]
    return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def _record(scene, folder, made, private):
    (folder / scene).mkdir()
    stage = Stage(folder / scene, PAUSING)
    try:
        finish = SCENES[scene](stage)
    finally:
        stage.stop()
    wait_for(lambda: not live_engines(stage.store))
    runs = {run["run"]: run["status"] for run in stage.json("runs")}
    (stage.folder / "journals").mkdir()
    for run in runs:
        (stage.folder / f"journals/{run}.jsonl").write_text(stage.actors("export", run).stdout)
    events = stage.events()
    facts = {
        "events": dict(sorted(Counter(event["type"] for event in events).items())),
        "fingerprint": fingerprint(events),
        "runs": runs,
        "orders": stage.statuses(),
        "needs_you": sorted(need["id"] for need in stage.json("status")["needs_you"]),
        "finish": [line for line in finish.splitlines() if line],
    }
    (made / f"{scene}.json").write_text(json.dumps(facts, indent=1) + "\n")
    for leftover in ("engines", "watchers"):  # of processes, which are gone
        shutil.rmtree(stage.store / leftover, ignore_errors=True)
    stage.pack(made / f"{scene}.tar.xz")
    _require_anonymous(made / f"{scene}.tar.xz", private)


def _forget_this_machine(folder):
    kept = {"PATH": os.environ["PATH"], "HOME": str(folder), "LANG": "C.UTF-8", "TZ": "UTC"}
    os.environ.clear()
    os.environ.update(kept, GIT_CONFIG_NOSYSTEM="1")
    (folder / ".gitconfig").write_text(
        "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
    )


def _private_words(folder):
    folders = (folder, f"{Path.home()}/", sys.prefix, RECORDINGS.parents[2])
    names = (f'"{user_name()}"', f"by {user_name()}", f"@{socket.gethostname()}", "127.0.0.1")
    return [os.fsencode(word) for word in (*folders, *names) if word not in ('"user"', "by user")]


def _require_anonymous(archive, private):
    with tarfile.open(archive) as tar:
        for entry in filter(tarfile.TarInfo.isfile, tar):
            content = tar.extractfile(entry).read()
            with suppress(zlib.error):
                content = zlib.decompress(content)  # an object of git's
            for word in private:
                if (at := content.find(word)) >= 0:
                    around = content[max(at - 100, 0) : at + 100]
                    raise click.ClickException(f"{entry.name} names this machine: {around}")


if __name__ == "__main__":
    main()
