"""Reading our refs, and compare-and-swap on one of them."""

import os
import re
import time
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pygit2

from actors.reducers.errors import ActorsError, UnavailableError
from actors.substrate.disk.locks import BusyError, exclusive, lock_file
from actors.substrate.disk.stamps import Readings
from actors.substrate.git.activity import COMMITTING, checkouts, running
from actors.substrate.git.locks import stamp
from actors.substrate.git.repository import Repository

NAMESPACE = "refs/actors/"

_LOCK_ANY_REF = frozenset({"pack-refs", "update-ref", "fetch", "receive-pack"})
_LOCK_BRANCHES = _LOCK_ANY_REF | COMMITTING | {"branch", "gc"}
PATIENCE_S = 2.0
_LOOSE = re.compile(rb"([0-9a-f]{40})\n")
_GRACE_S = 0.1  # for a git that we can't see, such as another user's
_PACKING_S = 10  # the same, for one that rewrites `packed-refs`


def read_ref(repository: Repository, name: str) -> str | None:
    ref = repository.git.references.get(name)
    return str(ref.resolve().target) if ref else None


def readings_of(repository: Repository, *names: str) -> Readings[Any]:
    """For what some refs hold, or those in one folder. A poll then needs no trip to a thread."""
    return Readings(*(f"{repository.common_dir}/{name}" for name in (*names, "packed-refs")))


def targets_under(
    repository: Repository, prefix: str, but: Container[str] = ()
) -> dict[str, str | None]:
    """The id that each ref holds, several times sooner than `read_ref`. None is for it to read.

    Loose refs are read before packed ones, so none is missed while git packs them. The names in
    `but` are left out, and are written without NAMESPACE. Dead writers' locks are cleared on the
    way: nothing may ever write a tombstone again, and `git gc` would trip over its lock.
    """
    common = f"{repository.common_dir}/"
    targets: dict[str, str | None] = {}
    locked = []
    for folder, _, files in os.walk(common + prefix):
        inside = os.path.join(folder, "").removeprefix(common)
        short = inside.removeprefix(NAMESPACE)
        for file in [it for it in files if short + it not in but]:
            if not file.endswith(".lock"):
                targets[inside + file] = _loose_target(common + inside + file)
            elif inside.startswith(NAMESPACE):
                locked.append(inside + file.removesuffix(".lock"))
    _clear_dead_locks(repository, locked)
    with suppress(FileNotFoundError):
        packed = os.fsdecode(Path(common, "packed-refs").read_bytes())
        found = re.findall(f"^([0-9a-f]{{40}}) ({re.escape(prefix)}.*)", packed, re.MULTILINE)
        wanted = {name: id for id, name in found if name.removeprefix(NAMESPACE) not in but}
        targets = wanted | targets
    return {name: targets[name] for name in filter(pygit2.reference_is_valid_name, sorted(targets))}


def _loose_target(file: str) -> str | None:
    try:
        fd = os.open(file, os.O_RDONLY)  # a file object would take twice as long
        try:
            match = _LOOSE.fullmatch(os.read(fd, 64))
        finally:
            os.close(fd)
    except OSError:
        return None
    return match[1].decode() if match else None


def refs_under(repository: Repository, prefix: str) -> dict[str, str]:
    found = targets_under(repository, prefix).items()
    return {name: id for name, target in found if (id := target or read_ref(repository, name))}


def swap_ref(repository: Repository, name: str, old: str | None, new: str) -> bool:
    """Durably move one of our refs if it is at `old`."""
    return in_turn(repository, name, lambda: _transact(repository, name, old, new), PATIENCE_S)


def in_turn(repository: Repository, name: str, move: Callable[[], bool], wait_s: float) -> bool:
    """Call `move`, which locks the ref. Raises BusyError if that stays impossible.

    Our writers hold a file lock for that name meanwhile. So a `.lock` that is found under it
    belongs to git itself or to the dead, and a suspended engine does not hold up every ref.
    """
    deadline = time.monotonic() + wait_s
    with exclusive(_turn(repository, name), wait_s):
        while True:
            try:
                return move()
            except BusyError:
                lock = repository.common_dir / f"{name}.lock"
                if not clear_if_dead(repository, lock) and time.monotonic() >= deadline:
                    raise


def keep(repository: Repository, name: str, commit: str) -> str:
    """Make a ref whose name says what it holds, unless it is there."""
    if read_ref(repository, name) is None:
        swap_ref(repository, name, None, commit)
    return name


def delete_refs(repository: Repository, refs: Mapping[str, str]) -> None:
    """Delete each ref if all are still at these targets. For use from any thread.

    A ref that pygit2 deletes can come back during `git gc`, so the git program does it.
    """
    if refs:
        _clear_dead_deletion(repository, refs)
        lines = "".join(f"delete {name} {target}\n" for name, target in refs.items())
        repository.run("update-ref", "--stdin", input=os.fsencode(lines))


def delete_unmoved(repository: Repository, refs: Mapping[str, str]) -> set[str]:
    """Delete those refs that are still at these targets, and return them. From any thread."""
    while True:
        try:
            delete_refs(repository, refs)
        except ActorsError:
            now = {name: repository.call_blocking(read_ref, repository, name) for name in refs}
            if now == refs:
                raise
            refs = {name: target for name, target in refs.items() if now[name] == target}
        else:
            return set(refs)


def _transact(repository: Repository, name: str, old: str | None, new: str) -> bool:
    with repository.git.transaction() as transaction:
        try:
            transaction.lock_ref(name)
        except (pygit2.GitError, OSError, KeyError) as error:
            # `git pack-refs` locks refs too, and removes the folders that it has emptied.
            passing = re.search("failed to lock file|File exists|No such file", str(error))
            kind = BusyError if passing else UnavailableError
            raise kind(f"{repository.root}: can't lock {name}: {error}") from error
        if read_ref(repository, name) != old:
            return False
        transaction.set_target(name, new, message="actors")
    return True


def _clear_dead_deletion(repository: Repository, names: Iterable[str]) -> None:
    """Git locks each ref that it deletes, and `packed-refs`. If it is killed, the locks stay."""
    common = repository.common_dir
    if locked := [name for name in names if (common / f"{name}.lock").exists()]:
        time.sleep(_GRACE_S)
        _clear_dead_locks(repository, locked)
    lock = common / "packed-refs.lock"
    if (seen := stamp(lock)) and _age_s(seen) > _PACKING_S:
        with suppress(BusyError), exclusive(_turn(repository, lock.name)):
            # Too many commands take this one to name them.
            if not running(_folders(repository)) and stamp(lock) == seen:
                lock.with_suffix(".new").unlink(missing_ok=True)
                lock.unlink(missing_ok=True)


def _clear_dead_locks(repository: Repository, names: Iterable[str]) -> None:
    """Those that have had their grace. It waits for none: a killed deletion leaves hundreds."""
    common = repository.common_dir
    stamps = ((name, stamp(common / f"{name}.lock")) for name in names)
    found = {name: seen for name, seen in stamps if seen and abs(_age_s(seen)) >= _GRACE_S}
    if not found or running(_folders(repository), _LOCK_ANY_REF):
        return
    for name, seen in found.items():
        with suppress(BusyError, OSError), exclusive(_turn(repository, name)):
            if stamp(lock := common / f"{name}.lock") == seen:
                lock.unlink()


def _age_s(seen: tuple[int, int, int]) -> float:
    return time.time() - seen[1] / 1e9


def _turn(repository: Repository, name: str) -> Path:
    return lock_file(repository.common_dir / "actors" / "ref-turns", name)


def _folders(repository: Repository) -> list[Path]:
    return [repository.common_dir, *(checkout.folder for checkout in checkouts(repository))]


def clear_if_dead(repository: Repository, lock: Path) -> bool:
    seen = stamp(lock)
    deadline = time.monotonic() + _GRACE_S
    while seen and stamp(lock) == seen and time.monotonic() < deadline:
        time.sleep(0.002)
    if not seen or stamp(lock) != seen:
        return False
    folders = _folders(repository)
    is_branch = lock.is_relative_to(repository.common_dir / "refs" / "heads")
    if running(folders, _LOCK_BRANCHES if is_branch else _LOCK_ANY_REF) or stamp(lock) != seen:
        return False
    lock.unlink(missing_ok=True)
    return True
