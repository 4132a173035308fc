"""The pull requests of one GitHub repository.

Any method raises UnavailableError if trying again later can help (the network, a rate limit, a
server's fault), and otherwise an ActorsError that names the fix. All are safe to call again.
"""

import asyncio
import re
from typing import Literal
from urllib.parse import quote

from msgspec import Struct

from actors.ports.clock import Clock
from actors.reducers.errors import ActorsError, UnavailableError
from actors.reducers.orders.feedback import Remark
from actors.substrate.github import replies
from actors.substrate.github.address import Address
from actors.substrate.github.remarks import Remarks
from actors.substrate.github.transport import Recent, RejectedError, Sleep, Transport

# Hidden in the description, this ties a pull request to our commit even if a person rebases it.
_MARK = re.compile(r"\n{0,2}<!-- actors: ([0-9a-f]+) -->")
_TITLE_CHARACTERS = 256
_BODY_CHARACTERS = 60_000
_CHECKS_START_MS = 60_000
_MERGE_POLLS = 3
_IS_QUEUED = "query($id: ID!) { node(id: $id) { ... on PullRequest { isInMergeQueue } } }"
_DEQUEUE = "mutation($id: ID!) { dequeuePullRequest(input: {id: $id}) { clientMutationId } }"


class Pull(Struct, frozen=True):
    number: int
    url: str
    state: Literal["open", "merged", "closed"]
    head: str  # `refs/pull/<number>/head` holds it, even after its branch is deleted
    target: str  # the branch that it merges into, which a person can change
    title: str
    body: str
    offered: str  # the commit that `open` was last called with
    merge_commit: str | None  # only once it is merged

    def carries(self, head: str) -> bool:
        """Whether it is about this commit, and not an earlier use of the branch's name."""
        return head in (self.head, self.offered)


class Review(Struct, frozen=True):
    """Only an open pull request has remarks."""

    pull: Pull
    remarks: tuple[Remark, ...] = ()
    settled: bool = True  # no check is running or about to, and conflicts are known


class Merged(Struct, frozen=True):
    commit: str


class Unmerged(Struct, frozen=True):
    """`waiting` is for checks, an approval or a merge queue. `reason` is a sentence."""

    why: Literal["moved", "conflict", "closed", "waiting"]
    reason: str


class GitHub:
    def __init__(self, address: Address, clock: Clock, sleep: Sleep = asyncio.sleep) -> None:
        self.address = address
        self._clock = clock
        self._sleep = sleep
        self._transport = Transport(address, clock, sleep)
        self._remarks = Remarks(self._transport)
        self._owner = ""
        self._open: Recent[str, int] = Recent(4096)

    async def check(self) -> None:
        """Raise unless there is a token, and it may push, and read pull requests and checks."""
        repository = await self._transport.get("", replies.Repository)
        name = self.address.repository
        if repository.archived:
            raise ActorsError(f"{name} is archived, so it takes no pull requests. Unarchive it.")
        # An app's token gets no list of permissions.
        if repository.permissions and not repository.permissions.push:
            raise ActorsError(f"The token's user may not push to {name}. Give them write access.")
        await self._transport.get("/pulls?per_page=1", list[replies.PullRequest])
        tip = f"/commits/{quote(repository.default_branch, safe='')}"
        await self._transport.get(f"{tip}/check-runs?per_page=1", replies.CheckRuns)
        await self._transport.get(f"{tip}/status?per_page=1", replies.Statuses)

    async def find(self, branch: str) -> Pull | None:
        """The branch's open pull request, or else its latest. See `Pull.carries`."""
        found = await self._find(branch)
        return _pull(found) if found else None

    async def open(self, branch: str, head: str, target: str, title: str, body: str) -> Pull:
        """The pull request for `head`, which has been pushed to `branch`; a new one if need be.

        One that exists keeps its text, since a person may have edited it.
        """
        if pull := await self._existing(branch, head):
            return pull
        request = {"head": branch, "base": target, **_text(title, body, head)}
        try:
            return _pull(await self._write("POST", "/pulls", request))
        except ActorsError:
            # The reply was lost, or a request from before a crash got there first.
            if pull := await self._existing(branch, head):
                return pull
            raise

    async def update(self, pull: Pull, title: str, body: str) -> None:
        """Replace its text, if that differs."""
        text = _text(title, body, pull.offered)
        if text != _text(pull.title, pull.body, pull.offered):
            await self._write("PATCH", f"/pulls/{pull.number}", text)

    async def look(self, branch: str) -> Review | None:
        """Where the pull request that `find` gives stands."""
        found = await self._find(branch, whole=True)
        if found is None or found.state != "open":
            return Review(_pull(found)) if found else None
        checks = await self._remarks.checks(found.head.sha)
        remarks = [*checks.failures, *await self._remarks.comments(found)]
        if found.mergeable is False:
            text = f"The branch conflicts with {found.base.ref}."
            remarks.append(Remark(f"conflict:{found.head.sha}", "conflict", found.base.ref, text))
        waiting = checks.running or (not checks.count and self._is_fresh(found))
        return Review(_pull(found), tuple(remarks), not waiting and found.mergeable is not None)

    async def merge(self, number: int, head: str) -> Merged | Unmerged:
        """Merge it if its head is still `head` and its checks have passed, or put it in the queue.

        The commit's message is the one that the repository's settings give.
        """
        found = await self._read(number)
        if outcome := _outcome(found, head):
            return outcome
        checks = await self._remarks.checks(head)
        if not checks.passed or (not checks.count and self._is_fresh(found)):
            return Unmerged("waiting", f"The checks of {found.html_url} have not all passed.")
        try:
            result = await self._merge(found, head)
        except UnavailableError:
            if outcome := _outcome(await self._read(number), head):
                return outcome
            raise
        if isinstance(result, Unmerged):
            return _outcome(await self._read(number), head) or result
        return result

    async def dequeue(self, branch: str) -> Pull | None:
        """Take the branch's pull request out of the merge queue, and give it as it is then."""
        found = await self._find(branch)
        if not (found and found.state == "open"):
            return _pull(found) if found else None
        if await self._is_queued(found):
            try:
                await self._transport.graphql(_DEQUEUE, {"id": found.node_id}, object)
            except ActorsError:
                if await self._is_queued(found):  # or it has left just now, by either way
                    raise
        return _pull(await self._read(found.number))

    async def close(self) -> None:
        await self._transport.close()

    async def _find(self, branch: str, *, whole: bool = False) -> replies.PullRequest | None:
        if number := self._open.get(branch):
            known = await self._read(number)
            if known.state == "open":
                return known
        if not self._owner:  # asked for, since the repository may have been transferred
            self._owner = (await self._transport.get("", replies.Repository)).owner.login
        pages = await self._transport.pages(
            "/pulls", list[replies.PullRequest], head=f"{self._owner}:{branch}", state="all"
        )
        ours = (
            each
            for page in pages
            for each in page
            if each.head.ref == branch and each.head.repo == each.base.repo
        )
        found = max(ours, key=lambda each: (each.state == "open", each.number), default=None)
        self._open.put(branch, found.number if found and found.state == "open" else 0)
        return (
            await self._read(found.number) if found and found.state == "open" and whole else found
        )

    async def _existing(self, branch: str, head: str) -> Pull | None:
        pull = await self.find(branch)
        if pull and pull.state == "open" and pull.offered != head:
            body = _text(pull.title, pull.body, head)["body"]
            return _pull(await self._write("PATCH", f"/pulls/{pull.number}", {"body": body}))
        return pull if pull and pull.carries(head) else None

    async def _read(self, number: int) -> replies.PullRequest:
        return await self._transport.get(f"/pulls/{number}", replies.PullRequest)

    async def _write(self, method: str, path: str, body: dict[str, str]) -> replies.PullRequest:
        return await self._transport.write(method, path, body, replies.PullRequest)

    def _is_fresh(self, pull: replies.PullRequest) -> bool:
        """Checks take a moment to appear after a push, and having none is not passing them."""
        return abs(self._clock.now_ms() - pull.updated_at.timestamp() * 1000) < _CHECKS_START_MS

    async def _merge(self, pull: replies.PullRequest, head: str) -> Merged | Unmerged:
        if await self._has_queue(pull.base.ref):
            return await self._enqueue(pull, head)
        # An administrator's token would be let through, so GitHub's refusal is not relied on.
        if pull.draft or pull.mergeable_state in ("blocked", "behind"):
            return Unmerged("waiting", f"The rules of {pull.base.ref} hold back {pull.html_url}.")
        repository = await self._transport.get("", replies.Repository)
        allowed = {
            "merge": repository.allow_merge_commit,
            "squash": repository.allow_squash_merge,
            "rebase": repository.allow_rebase_merge,
        }
        said = "no way of merging is allowed"
        for method in filter(allowed.get, allowed):
            path, request = f"/pulls/{pull.number}/merge", {"sha": head, "merge_method": method}
            try:
                done = await self._transport.write("PUT", path, request, replies.MergeResult)
                return Merged(done.sha)
            except RejectedError as error:
                if error.status == 409:
                    return _moved(pull)
                if error.status != 405:  # which a branch's rules may give for this method alone
                    raise
                said = error.said
            if "merge queue" in said.lower():  # classic branch protection is not among the rules
                return await self._enqueue(pull, head)
        return Unmerged("waiting", f"GitHub will not merge {pull.html_url}: {said}")

    async def _has_queue(self, branch: str) -> bool:
        path = f"/rules/branches/{quote(branch, safe='')}"
        try:
            pages = await self._transport.pages(path, list[replies.Rule])
        except RejectedError:  # this plan or server has no rulesets
            return False
        return any(rule.type == "merge_queue" for page in pages for rule in page)

    async def _is_queued(self, pull: replies.PullRequest) -> bool:
        found = await self._transport.graphql(_IS_QUEUED, {"id": pull.node_id}, replies.QueuedNode)
        return found.node.is_in_merge_queue

    async def _enqueue(self, pull: replies.PullRequest, head: str) -> Unmerged:
        path, shape = f"/pulls/{pull.number}/merge-async", replies.MergeRequest
        request = {"sha": head, "merge_action": "merge_queue"}
        try:
            result = await self._transport.write("PUT", path, request, shape, also=(400, 409))
        except RejectedError as error:
            if error.status != 404:
                raise
            return Unmerged("waiting", f"Add {pull.html_url} to the merge queue by hand.")
        for _ in range(_MERGE_POLLS):
            if result.status != "pending":
                break
            await self._sleep(1)
            result = await self._transport.get(f"{path}/{quote(result.details.uuid)}", shape)
        if result.status == "failed":
            reason = f"The merge queue refused {pull.html_url}: {result.details.message}"
            return Unmerged("waiting", reason)
        return Unmerged("waiting", f"{pull.html_url} is in the merge queue.")


def _pull(found: replies.PullRequest) -> Pull:
    marks = _MARK.findall(found.body or "")
    return Pull(
        number=found.number,
        url=found.html_url,
        state="open" if found.state == "open" else "merged" if found.merged_at else "closed",
        head=found.head.sha,
        target=found.base.ref,
        title=found.title,
        body=_MARK.sub("", found.body or ""),
        offered=marks[-1] if marks else "",
        # Before a merge, this field names a trial merge.
        merge_commit=found.merge_commit_sha if found.merged_at else None,
    )


def _text(title: str, body: str, head: str) -> dict[str, str]:
    mark = f"\n\n<!-- actors: {head} -->" if head else ""
    return {
        "title": " ".join(title.split())[:_TITLE_CHARACTERS],
        "body": body[:_BODY_CHARACTERS].rstrip() + mark,
    }


def _outcome(pull: replies.PullRequest, head: str) -> Merged | Unmerged | None:
    """The answer to a wish to merge, if the pull request's state gives one."""
    if pull.merged_at:
        return Merged(pull.merge_commit_sha or pull.head.sha)
    if pull.state != "open":
        return Unmerged("closed", f"{pull.html_url} was closed.")
    if pull.head.sha != head:
        return _moved(pull)
    if pull.mergeable is False:
        return Unmerged("conflict", f"{pull.html_url} conflicts with {pull.base.ref}.")
    return None


def _moved(pull: replies.PullRequest) -> Unmerged:
    return Unmerged("moved", f"{pull.html_url} changed while it was being merged.")
