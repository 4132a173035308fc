"""What the fake holds, and what people, checks and faults can do to it."""

import itertools
import threading
from dataclasses import dataclass, field
from functools import cache, wraps

from tests.github.fake import shapes
from tests.github.fake.bare import Bare
from tests.github.fake.routes import ROUTES, graphql
from tests.github.fake.server import Fault, Listener, Reply, Server


@dataclass
class Pull:
    number: int
    url: str
    branch: str
    base: str
    title: str
    body: str
    head: str = ""
    base_sha: str = ""
    state: str = "open"  # or merged, or closed
    merge_commit: str | None = None
    updated_at: str = shapes.LONG_AGO
    computing: bool = False  # whether it conflicts is not known yet
    blocked: bool = False  # by a rule that the token's user could bypass
    draft: bool = False
    from_fork: bool = False
    comments: list = field(default_factory=list)
    line_comments: list = field(default_factory=list)
    reviews: list = field(default_factory=list)


def locked(method):
    @wraps(method)
    def call(self, *args, **options):
        with self.lock:
            return method(self, *args, **options)

    return call


class FakeGitHub:
    token = "fake-token-4f9a1c"
    repository = "acme/widgets"

    def __init__(self, folder):
        self._bare = Bare(folder / "widgets.git")
        self._merged_tree = cache(self._bare.merged_tree)
        self._ids = itertools.count(1000)
        self.bare, self.git = self._bare.path, self._bare.git
        self.lock = threading.RLock()
        self.people = {"owner": "admin", "writer": "write", "reader": "read", "stranger": "none"}
        self.methods = {"merge", "squash", "rebase"}
        self.may_push, self.archived, self.linear_history = True, False, False
        self.queue = None  # a list of numbers, if there is a merge queue
        self.pulls, self.check_runs, self.statuses, self.logs = [], {}, {}, {}
        self.server = Server(self, ROUTES, graphql)
        self.storage = Listener(lambda request: (200, {}, self.logs[request.path].encode()))
        self.api = f"{self.server.url}/api/v3"
        self.requests = self.server.requests
        # It comes first on PATH, so that no test meets a real `gh` and its login.
        self.gh = folder / "bin/gh"
        self.gh.parent.mkdir()
        self.gh.write_text("#!/bin/sh\nexit 1\n")
        self.gh.chmod(0o755)

    def stop(self):
        self.release_push()
        self.server.stop()
        self.storage.stop()

    def attach(self, project, poll="100ms"):
        """Become the project's `origin` and take its main. Returns the `[forge]` table."""
        project.git("remote", "add", "origin", str(self.bare))
        project.git("push", "-q", "-u", "origin", "main")
        return (
            f'\n[forge]\ngithub = "origin"\napi = "{self.api}"\n'
            f'repository = "{self.repository}"\npoll = "{poll}"\n'
        )

    # The repository

    def tip(self, branch):
        return self._bare.branches().get(branch)

    def read(self, branch, path):
        return self.git("show", f"{branch}:{path}", check=False)

    def pushes(self, branch):
        """The commit that each accepted push put on the branch. A deletion is all zeros."""
        log = self.bare / "pushes"
        entries = map(str.split, log.read_text().splitlines() if log.exists() else [])
        return [commit for name, commit in entries if name == branch]

    def protect(self, branch):
        with (self.bare / "protected").open("a") as file:
            print(branch, file=file)

    def hold_push(self, branch, stage):
        """Stall pushes in `pre-receive` or `post-receive`. Returns a test for one being stalled."""
        (self.bare / f"hold-{stage}").write_text(f"{branch}\n")
        return (self.bare / "held").exists

    def release_push(self, drop=False):
        if drop:
            (self.bare / "drop").touch()
        for file in self.bare.glob("hold-*"):
            file.unlink()

    @locked
    def commit(self, branch, files, message="A person's change"):
        """A person commits to a branch, which starts from main if it is new."""
        old = self.tip(branch)
        commit = self._bare.commit(old or self.tip("main"), files, message)
        self.git("update-ref", f"refs/heads/{branch}", commit, old or "")
        return commit

    # Pull requests

    @locked
    def follow_branches(self):
        tips = self._bare.branches()
        for pull in self.pulls:
            if pull.state == "open" and pull.branch not in tips:
                pull.state = "closed"
            elif pull.state == "open":
                pull.base_sha = tips[pull.base]
                if pull.head != tips[pull.branch]:
                    pull.head = tips[pull.branch]
                    self.git("update-ref", f"refs/pull/{pull.number}/head", pull.head)
        return tips

    def pull(self, number):
        self.follow_branches()
        return self.pulls[int(number) - 1]

    def conflicts(self, pull):
        return self._merged_tree(pull.base_sha, pull.head) is None

    @locked
    def open(self, branch, base="main", title="A person's pull request", body=""):
        number = len(self.pulls) + 1
        url = f"https://github.invalid/{self.repository}/pull/{number}"
        self.pulls.append(Pull(number, url, branch, base, title, body))
        return self.pull(number)

    @locked
    def merge(self, number, method="merge", delete_branch=False):
        pull = self.pull(number)
        assert pull.state == "open" and not self.conflicts(pull)
        commit = self._bare.merge(pull.base_sha, pull.head, method, f"{pull.title} (#{number})")
        ref = f"refs/heads/{pull.base}"
        if self.git("update-ref", ref, commit, pull.base_sha, check=False) is None:
            return self.merge(number, method, delete_branch)  # a push came between
        pull.state, pull.merge_commit = "merged", commit
        if delete_branch:
            self.git("update-ref", "-d", f"refs/heads/{pull.branch}")
        return commit

    @locked
    def close(self, number):
        self.pull(number).state = "closed"

    @locked
    def comment(self, number, text, by="writer"):
        self.pull(number).comments.append(shapes.comment(next(self._ids), text, by))

    @locked
    def review(self, number, state, text="", by="writer", lines=()):
        """`lines` are a path, a line and a comment each."""
        pull, id = self.pull(number), next(self._ids)
        pull.reviews.append(shapes.review(id, text, by, state, pull.head))
        pull.line_comments += [
            shapes.line_comment(next(self._ids), said, by, id, pull.head, path, line)
            for path, line, said in lines
        ]

    # Checks

    @locked
    def check(self, sha, name, conclusion, log=None, app="github-actions", summary=None):
        """It is still running if `conclusion` is None."""
        id = next(self._ids)
        run = shapes.check_run(id, sha, name, conclusion, app, summary)
        self.check_runs.setdefault(sha, {})[name] = run
        if log is not None:
            self.logs[f"/{id}"] = log

    @locked
    def status(self, sha, context, state, description=None):
        status = shapes.status(next(self._ids), context, state, description)
        self.statuses.setdefault(sha, {})[context] = status

    # Faults. Each applies to the next `times` requests whose path matches `pattern`.

    def intercept(self, method, pattern, act, times=1):
        """`act(request, handle)` gives the reply, or None to hang up."""
        self.server.faults.append(Fault(method, pattern, act, times))

    def fail(self, method, pattern, status, message="Failed", headers=None, times=1):
        reply = Reply(status, shapes.error(message), headers or {})
        self.intercept(method, pattern, lambda request, handle: reply, times)

    def lose_reply(self, method, pattern, times=1):
        def act(request, handle):
            handle()

        self.intercept(method, pattern, act, times)
