"""A worker's copies of runs' worktrees. The workers of one site share them. All of this blocks."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec import Struct, json
from msgspec.structs import replace

from actors.reducers.errors import ActorsError
from actors.reducers.graph.format import Agent
from actors.reducers.runs.job import Job
from actors.substrate.disk.durable import write_durably
from actors.substrate.disk.locks import BusyError, exclusive, lock_file
from actors.substrate.git.refs import NAMESPACE, read_ref, swap_ref
from actors.substrate.git.repository import Repository
from actors.substrate.git.workspaces.worktree import Worktree
from actors.substrate.workers.packs import Homeward, Outward, Packer

_CARRIED = f"{NAMESPACE}carried"  # a recent tip, so that the next run need not bring it all again
_NOTES, _TIP = ".notes", "tip"


class _Note(Struct, frozen=True):
    run: str
    is_set_up: bool = False
    stay: str = ""
    number: int = 0
    shared: tuple[str, ...] = ()  # the snapshots of that stay which came from or went to the engine


class Copies:
    """Each is a folder in `home`, with a note of the same name."""

    def __init__(self, packer: Packer, home: Path) -> None:
        self.packer = packer
        self.home = home
        self._locks = packer.repository.common_dir / "actors" / "copy-turns"

    def runs(self) -> dict[str, str]:
        """The run that last used each copy, by its name."""
        names = (it.stem for it in (self.home / _NOTES).glob("*.json"))
        return {name: note.run for name in names if (note := self.note(name))}

    def remove(self, name: str, run: str) -> None:
        """Unless a step or another run uses it. Work that never left it is saved under a ref."""
        with suppress(BusyError), exclusive(self.lock(name, "use")):
            if (note := self.note(name)) and note.run == run:
                with (worktree := self.worktree(name)).turn():
                    if note.shared:
                        worktree.mark_delivered(note.shared[-1])
                    worktree.discard()
                self._note_file(name).unlink()

    def worktree(self, name: str) -> Worktree:
        return Worktree(self.packer.repository, self.home / name)

    def lock(self, name: str, purpose: str) -> Path:
        (self._locks / purpose).mkdir(parents=True, exist_ok=True)
        return lock_file(self._locks / purpose, name)

    def note(self, name: str) -> _Note | None:
        with suppress(FileNotFoundError):
            return json.decode(self._note_file(name).read_bytes(), type=_Note)
        return None

    def write(self, name: str, note: _Note) -> None:
        self.home.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.home / _NOTES).mkdir(parents=True, exist_ok=True)
        write_durably(self._note_file(name), json.encode(note))

    def _note_file(self, name: str) -> Path:
        return self.home / _NOTES / f"{name}.json"


class Visit:
    """One step's use of a copy, from `enter` to `close`."""

    def __init__(self, copies: Copies, job: Job, outward: Outward) -> None:
        self._copies = copies
        self._job = job
        self._outward = outward
        self._original = os.path.basename(job.folder)
        self._name = f"{self._original}.{outward.copy}"
        self._worktree = copies.worktree(self._name)
        self._using, self._readying = ExitStack(), ExitStack()
        self.folder = str(self._worktree.folder)
        self.is_set_up = False
        self.is_as_left = True  # by the last step here

    def enter(self) -> bool:
        """False while another step readies the copy. Unless it `is_set_up`, this one then does."""
        copies, name = self._copies, self._name
        with ExitStack() as using, ExitStack() as readying:
            try:
                using.enter_context(exclusive(copies.lock(name, "use"), shared=True))
                readying.enter_context(exclusive(copies.lock(name, "ready")))
            except BusyError:
                return False
            with self._worktree.turn():
                self._catch_up()
            self._using = using.pop_all()
            if not self.is_set_up:
                self._readying = readying.pop_all()
        for other, run in copies.runs().items() if not self.is_as_left else ():
            if other != name and other.rpartition(".")[0] == self._original:
                with suppress(ActorsError):  # it is tried again when its run is over
                    copies.remove(other, run)
        return True

    def set_up(self) -> None:
        """The run's work has had the changes of `setup` once already, so these are undone."""
        outward, worktree = self._outward, self._worktree
        with worktree.turn():
            if (now := worktree.snapshot()) != outward.snapshot:
                worktree.move_to(outward.snapshot, outward.copied, known=now)
            self._copies.write(self._name, replace(self._note(), is_set_up=True))
        self._readying.close()

    def leave(self) -> Homeward:
        began, worktree = self._outward.snapshot, self._worktree
        with worktree.turn():
            note, snapshot = self._note(), worktree.snapshot()
            worktree.require_deliverable(snapshot)
            pack = b"" if snapshot == began else self._copies.packer.pack(began, snapshot, [began])
            note = replace(note, number=note.number + 1, shared=(*note.shared, snapshot))
            self._copies.write(self._name, note)
        return Homeward(snapshot, note.number, pack)

    def close(self) -> None:
        self._readying.close()
        self._using.close()

    def _catch_up(self) -> None:
        """The first step of a stay brings the copy to the engine's snapshot; the others join it."""
        copies, outward, job, worktree = self._copies, self._outward, self._job, self._worktree
        note = copies.note(self._name) or _Note(job.run)
        copies.write(self._name, note := replace(note, run=job.run))
        at = outward.snapshot
        if worktree.open(at, outward.copied, reset=False):
            note, self.is_as_left = _Note(job.run), False
        if note.stay != outward.stay:
            self._keep_tip()
            # An agent that its engine's death cut short keeps the files that nobody received.
            edits = isinstance(job.node.impl, Agent) and not job.node.impl.readonly
            resumes = edits and job.talk and job.talk.continues and at in note.shared
            if not resumes and worktree.snapshot() != at:
                worktree.move_to(at, outward.copied, known=note.shared[-1] if note.shared else None)
                self.is_as_left = False
            note = replace(note, stay=outward.stay, number=outward.number, shared=(at,))
        self.is_set_up = note.is_set_up or not outward.setup
        copies.write(self._name, replace(note, is_set_up=self.is_set_up))

    def _keep_tip(self) -> None:
        repository = self._copies.packer.repository
        call = repository.call_blocking
        if engines_tip(repository, self._worktree.folder) != (tip := self._outward.tip):
            call(swap_ref, repository, _CARRIED, call(read_ref, repository, _CARRIED), tip)
            write_durably(self._worktree.records / _TIP, tip.encode())

    def _note(self) -> _Note:
        if not (note := self._copies.note(self._name)):
            raise ActorsError(f"its copy of the worktree, {self.folder}, was removed as it ran.")
        return note


def engines_tip(repository: Repository, folder: Path) -> str | None:
    """If the folder is a copy, the commit that has the orders as its engine knows them."""
    with suppress(FileNotFoundError):
        return (Worktree(repository, folder).records / _TIP).read_text()
    return None
