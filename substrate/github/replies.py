"""The parts of GitHub's replies that are read. The fields have GitHub's names."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

Sha = Annotated[str, Meta(pattern=r"^[0-9a-f]{40,64}\Z")]


class User(Struct, frozen=True):
    login: str
    type: str = "User"


class Identified(Struct, frozen=True):
    id: int


class Permissions(Struct, frozen=True):
    push: bool = False


class Repository(Struct, frozen=True):
    owner: User
    default_branch: str
    archived: bool = False
    permissions: Permissions | None = None
    allow_merge_commit: bool = True
    allow_squash_merge: bool = True
    allow_rebase_merge: bool = True


class Side(Struct, frozen=True):
    ref: str
    sha: Sha
    repo: Identified | None = None


class PullRequest(Struct, frozen=True):
    """A listing leaves out the fields from `mergeable` on."""

    number: int
    node_id: str
    html_url: str
    state: str
    title: str
    head: Side
    base: Side
    updated_at: datetime
    body: str | None = None
    merged_at: str | None = None
    merge_commit_sha: str | None = None
    draft: bool = False
    mergeable: bool | None = None
    mergeable_state: str = ""
    comments: int = 0
    review_comments: int = 0


class Review(Struct, frozen=True):
    id: int
    state: str
    user: User | None = None
    body: str | None = None


class Comment(Struct, frozen=True):
    id: int
    user: User | None = None
    body: str | None = None
    pull_request_review_id: int | None = None
    path: str = ""
    line: int | None = None
    original_line: int | None = None


class Access(Struct, frozen=True):
    permission: str


class Output(Struct, frozen=True):
    title: str | None = None
    summary: str | None = None
    text: str | None = None


class App(Struct, frozen=True):
    slug: str = ""


class CheckRun(Struct, frozen=True):
    id: int
    name: str
    status: str
    output: Output
    conclusion: str | None = None
    check_suite: Identified | None = None
    app: App | None = None


class CheckRuns(Struct, frozen=True):
    check_runs: list[CheckRun]


class Status(Struct, frozen=True):
    context: str
    state: str
    description: str | None = None


class Statuses(Struct, frozen=True):
    statuses: list[Status]


class Rule(Struct, frozen=True):
    type: str


class MergeResult(Struct, frozen=True):
    sha: Sha


class MergeDetails(Struct, frozen=True):
    uuid: str = ""
    message: str = ""


class MergeRequest(Struct, frozen=True):
    status: str
    details: MergeDetails


class Queued(Struct, frozen=True, rename="camel"):
    is_in_merge_queue: bool


class QueuedNode(Struct, frozen=True):
    node: Queued
