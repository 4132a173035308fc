import pytest

from actors.substrate.git.corpus.branch import Branch
from actors.substrate.git.repository import discover
from actors.substrate.git.reviews import LocalReviews
from actors.substrate.git.workspaces.worktrees import Worktrees


@pytest.fixture
def repository(project):
    opened = discover(project.root)
    yield opened
    opened.close()


@pytest.fixture
def branch(project, repository):
    for name in ("work/a.md", "work/b.md", "code.py"):
        project.write(name, "old\n")
    project.commit()
    return Branch(repository, "main")


@pytest.fixture
def worktrees(project, repository):
    return Worktrees(repository, project.outside / "workspaces", "actors")


@pytest.fixture
def reviews(branch):
    return LocalReviews(branch)
