"""Workspaces and their reviews, with the hands of a step and of a person."""

from contextlib import aclosing, asynccontextmanager, closing
from pathlib import Path

from actors.reducers import config
from actors.substrate.git.corpus.branch import Branch
from actors.substrate.git.repository import discover
from actors.substrate.git.reviews import LocalReviews
from actors.substrate.git.workspaces.worktrees import Worktrees
from actors.substrate.github.forge import Forge
from actors.substrate.github.reviews import GitHubReviews
from conformance.memory.workspaces import MemoryReviews, MemoryWorkspaces
from conformance.ports.models.machine import repository_in
from tests.github.fake.site import FakeGitHub
from tests.github.test_remote_ports import Hurried


def edited(files, edits):
    """In `edits`, None deletes a file."""
    return {path: content for path, content in (files | edits).items() if content}


def changed(old, new):
    return tuple(sorted(path for path in old | new if old.get(path) != new.get(path)))


class InMemory:
    def __init__(self, workspaces=MemoryWorkspaces, reviews=MemoryReviews):
        self.workspaces = workspaces()
        self.reviews = reviews(self.workspaces)

    def edit(self, place, edits):
        self.workspaces.files[place] = edited(self.files(place), edits)

    def files(self, place):
        return self.workspaces.files[place]

    async def files_at(self, revision):
        return await self.workspaces.files_at(revision)

    def saved(self):
        return self.workspaces.saved

    def branches(self):
        return self.reviews.branches

    async def land(self, edits):
        return self.workspaces.land(edited(self.workspaces.target, edits))


class InGit:
    def __init__(self, project, repository):
        self.project, self.git = project, repository.git
        self.workspaces = Worktrees(repository, project.outside / "workspaces", "actors")
        self.reviews = LocalReviews(Branch(repository, "main"))

    def edit(self, place, edits):
        _write(Path(self.workspaces.folder(place)), edits)

    def files(self, place):
        found = Path(self.workspaces.folder(place)).iterdir()
        return {path.name: path.read_bytes() for path in found if path.name != ".git"}

    async def files_at(self, revision):
        return self._files_at(revision)

    def saved(self):
        return {ref: self._files_at(ref) for ref in self.git.references if "/saved/" in ref}

    def branches(self):
        names = (name for name in self.git.branches.local if name != "main")
        return {name: str(self.git.branches[name].target) for name in names}

    async def land(self, edits):
        _write(self.project.root, edits)
        return self.project.commit()

    def _files_at(self, revision):
        return {entry.name: entry.data for entry in self.git.revparse_single(revision).tree}


class InClone(InGit):
    async def land(self, edits):
        self.project.git("pull", "-q", "--ff-only")
        revision = await super().land(edits)
        self.project.git("push", "-q")
        return revision


class OnGitHub(InClone):
    def __init__(self, project, repository, github, forge):
        super().__init__(project, repository)
        self.github, self.forge, self.reviews = github, forge, GitHubReviews(forge)

    def branches(self):
        return {name: tip for name, tip in self.github.follow_branches().items() if name != "main"}


@asynccontextmanager
async def in_git(folder):
    project = repository_in(folder)
    with closing(discover(project.root)) as repository:
        yield InGit(project, repository)


def on_github(monkeypatch):
    """Each folder has a fake of its own, which stops when no handle is left."""
    sites, users = {}, []
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", FakeGitHub.token)

    @asynccontextmanager
    async def connect(folder):
        project = repository_in(folder)
        if folder not in sites:
            sites[folder] = FakeGitHub(folder / "github")
            sites[folder].attach(project)
            monkeypatch.setenv("PATH", str(sites[folder].gh.parent), prepend=":")
        github = sites[folder]
        settings = config.Config(forge=config.Forge("origin", github.api, github.repository, 0))
        users.append(github)
        try:
            with closing(discover(project.root)) as repository:
                async with aclosing(Forge(repository, settings, Hurried())) as forge:
                    yield OnGitHub(project, repository, github, forge)
        finally:
            users.remove(github)
            if github not in users:
                github.stop()

    return connect


def _write(folder, edits):
    for path, content in edits.items():
        if content:
            (folder / path).write_bytes(content)
        else:
            (folder / path).unlink(missing_ok=True)
