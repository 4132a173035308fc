import asyncio
import os
import signal
import subprocess
import time
from contextlib import suppress

import pytest

from actors.reducers.errors import UnavailableError
from actors.substrate.disk.locks import BusyError
from actors.substrate.git import coordination
from actors.substrate.git.coordination import GitRefs
from actors.substrate.git.refs import refs_under
from actors.substrate.git.repository import discover
from tests.git.processes import fork, join


def interrupted_swap(project, how):
    """Start a process that gets the signal `how` while it has orders/a locked."""

    def swap():
        repository = discover(project.root)
        rename = os.rename
        os.rename = lambda *paths: (signal.raise_signal(how), rename(*paths))
        assert asyncio.run(GitRefs(repository).swap("orders/a", None, b"theirs"))

    pid = fork(swap)
    os.waitpid(pid, os.WUNTRACED)
    assert (project.root / ".git/refs/actors/orders/a.lock").exists()
    return pid


@pytest.mark.slow
async def test_no_update_is_lost_among_processes_while_git_packs_refs(project, repository):
    async def count():
        keys, wins = GitRefs(discover(project.root)), 0
        while wins < 100:
            listed = await keys.list("orders/")
            assert listed.keys() == {"orders/a", "orders/b"}
            old = listed["orders/a"]
            with suppress(BusyError):
                wins += await keys.swap("orders/a", old, b"%d" % (int(old) + 1))

    keys = GitRefs(repository)
    await keys.swap("orders/a", None, b"0")
    await keys.swap("orders/b", None, b"0")
    script = "until [ -e ../stop ]; do git pack-refs --all 2>/dev/null; done"
    with subprocess.Popen(["sh", "-c", script], cwd=project.root):
        counters = [fork(lambda: asyncio.run(count())) for _ in range(4)]
        codes = [join(pid) for pid in counters]
        (project.root.parent / "stop").touch()
    assert codes == [0] * 4
    assert await keys.get("orders/a") == b"400"


async def test_the_lock_of_a_killed_engine_is_cleared(project, repository):
    interrupted_swap(project, signal.SIGKILL)
    assert await GitRefs(repository).swap("orders/a", None, b"ours")


async def test_a_suspended_engine_holds_up_only_its_own_key(project, repository, monkeypatch):
    pid = interrupted_swap(project, signal.SIGSTOP)
    monkeypatch.setattr(coordination, "PATIENCE_S", 0.2)
    keys = GitRefs(repository)
    try:
        assert await keys.swap("orders/b", None, b"ours")
        with pytest.raises(UnavailableError, match="suspended"):
            await keys.swap("orders/a", None, b"ours")
    finally:
        os.kill(pid, signal.SIGCONT)
    assert join(pid) == 0
    assert await keys.get("orders/a") == b"theirs"


async def test_f24_the_lock_of_a_living_git_stays(project, repository, monkeypatch):
    monkeypatch.setattr(coordination, "PATIENCE_S", 0.2)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(["git", "update-ref", "--stdin"], cwd=project.root, **pipes) as git:
        git.stdin.write(b"verify refs/actors/orders/a\nprepare\n")
        assert git.stdout.readline() == b"prepare: ok\n"
        with pytest.raises(UnavailableError):
            await GitRefs(repository).swap("orders/a", None, b"ours")
        assert (project.root / ".git/refs/actors/orders/a.lock").exists()


async def test_a_listing_clears_dead_locks_without_waiting_for_each(
    project, repository, monkeypatch
):
    pid = interrupted_swap(project, signal.SIGSTOP)
    live = project.root / ".git/refs/actors/orders/a.lock"
    dead = [project.write(f".git/refs/actors/orders/{n}.lock", "") for n in range(50)]
    for lock in (live, *dead):
        os.utime(lock, (0, 0))
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    try:
        await repository.call(refs_under, repository, "refs/actors/orders/")
        assert list(live.parent.iterdir()) == [live] and not pauses
    finally:
        os.kill(pid, signal.SIGCONT)
    assert join(pid) == 0


async def test_git_keeps_the_values_and_shows_them_in_no_history(project, repository):
    keys = GitRefs(repository)
    await keys.swap("orders/a", None, b"value")
    project.git("gc", "-q", "--prune=now")
    assert project.git("fsck", "--strict") == ""
    assert project.git("log", "--all", "--format=%s") == "Begin"
    project.git("clone", "-q", "--mirror", "--no-local", ".", "../mirror")
    blob = project.git("-C", "../mirror", "cat-file", "-p", "refs/actors/orders/a")
    assert blob == "orders/a 5\nvalue"
    assert await keys.list("orders/") == {"orders/a": b"value"}
    assert await keys.swap("orders/a", b"value", b"next")
