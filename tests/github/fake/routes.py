"""The operations that the fake answers."""

from tests.github.fake import shapes
from tests.github.fake.server import Reply

ROUTES = {}
_METHODS = {"merge": "merge_commit", "squash": "squash_merge", "rebase": "rebase_merge"}


def route(method, path):
    return lambda handler: ROUTES.setdefault((method, "/repos/{owner}/{repo}" + path), handler)


@route("GET", "")
def repository(site, request):
    allowed = {f"allow_{name}": method in site.methods for method, name in _METHODS.items()}
    rest = {
        "permissions": {"admin": False, "pull": True, "push": site.may_push},
        "archived": site.archived,
        "network_count": 0,
        "subscribers_count": 0,
    }
    return Reply(200, shapes.repository(site.repository) | allowed | rest)


@route("GET", "/pulls")
def list_pulls(site, request):
    site.follow_branches()
    owner, _, branch = request.query.get("head", "").partition(":")
    found = [
        shapes.pull(pull, site.repository, pull.base_sha)
        for pull in reversed(site.pulls)
        if not branch or (site.repository.startswith(f"{owner}/") and pull.branch == branch)
    ]
    state = request.query.get("state", "open")
    return Reply(200, [pull for pull in found if state in ("all", pull["state"])])


@route("POST", "/pulls")
def create_pull(site, request):
    branch, base = request.json["head"], request.json["base"]
    if not site.may_push:
        return Reply(403, shapes.error("Resource not accessible by personal access token"))
    if not {branch, base} <= site.follow_branches().keys():
        problem = "No such branch"
    elif any(p.state == "open" and p.branch == branch and not p.from_fork for p in site.pulls):
        problem = f"A pull request already exists for {branch}."
    elif not site.git("rev-list", f"{base}..{branch}", "--"):
        problem = f"No commits between {base} and {branch}"
    else:
        pull = site.open(branch, base, request.json["title"], request.json.get("body", ""))
        return Reply(201, _whole(site, pull))
    return Reply(422, shapes.error("Validation Failed", problem))


@route("GET", "/pulls/{pull_number}")
def get_pull(site, request, number):
    return Reply(200, _whole(site, site.pull(number)))


@route("PATCH", "/pulls/{pull_number}")
def update_pull(site, request, number):
    pull = site.pull(number)
    pull.title = request.json.get("title", pull.title)
    pull.body = request.json.get("body", pull.body)
    return Reply(200, _whole(site, pull))


@route("PUT", "/pulls/{pull_number}/merge")
def merge(site, request, number):
    pull, method = site.pull(number), request.json.get("merge_method", "merge")
    if request.json.get("sha", pull.head) != pull.head:
        return Reply(409, shapes.error("Head branch was modified."))
    if site.queue is not None:
        return Reply(405, shapes.error("Changes must be made through the merge queue"))
    if method not in site.methods or (method == "merge" and site.linear_history):
        return Reply(405, shapes.error(f"The {method} method is not allowed."))
    if pull.state != "open" or site.conflicts(pull):
        return Reply(405, shapes.error("Pull Request is not mergeable"))
    return Reply(200, {"merged": True, "message": "Merged", "sha": site.merge(number, method)})


@route("PUT", "/pulls/{pull_number}/merge-async")
def request_merge(site, request, number):
    pull = site.pull(number)
    if pull.state != "open" or site.queue is None or request.json["sha"] != pull.head:
        return Reply(400, {"status": "failed", "details": {"message": "It cannot be merged."}})
    if pull.number in site.queue:
        return merge_result(site, request, number, "")
    site.queue.append(pull.number)
    details = {"message": "Accepted.", "uuid": "1-2", "expected_head_sha": pull.head}
    details |= {"merge_method": "default", "merge_action": "merge_queue"}
    return Reply(202, {"status": "pending", "details": details})


@route("GET", "/pulls/{pull_number}/merge-async/{uuid}")
def merge_result(site, request, number, uuid):
    return Reply(200, {"status": "enqueued", "details": {"message": "In the queue."}})


def graphql(site, request):
    """Only the two operations on a merge queue. `test_github_description.py` checks their text."""
    number = int(request.json["variables"]["id"].removeprefix("N"))
    queued = number in (site.queue or []) and site.pull(number).state == "open"
    if "dequeuePullRequest" not in request.json["query"]:
        return Reply(200, {"data": {"node": {"isInMergeQueue": queued}}})
    if not queued:
        errors = [{"type": "UNPROCESSABLE", "message": "It is not in the queue."}]
        return Reply(200, {"data": {"dequeuePullRequest": None}, "errors": errors})
    site.queue.remove(number)
    return Reply(200, {"data": {"dequeuePullRequest": {"clientMutationId": None}}})


@route("GET", "/rules/branches/{branch}")
def rules(site, request, branch):
    return Reply(200, [] if site.queue is None else [{"type": "merge_queue"}])


@route("GET", "/pulls/{pull_number}/reviews")
def reviews(site, request, number):
    return Reply(200, site.pull(number).reviews)


@route("GET", "/pulls/{pull_number}/comments")
def line_comments(site, request, number):
    return Reply(200, site.pull(number).line_comments)


@route("GET", "/issues/{issue_number}/comments")
def comments(site, request, number):
    return Reply(200, site.pull(number).comments)


@route("GET", "/collaborators/{username}/permission")
def permission(site, request, login):
    if login not in site.people:
        return Reply(404, shapes.error(f"{login} is not a user"))
    role = {"role_name": site.people[login]}
    return Reply(200, role | {"permission": site.people[login], "user": shapes.user(login) | role})


@route("GET", "/commits/{ref}/check-runs")
def check_runs(site, request, sha):
    runs = list(site.check_runs.get(sha, {}).values())
    return Reply(200, {"total_count": len(runs), "check_runs": runs}, paged="check_runs")


@route("GET", "/commits/{ref}/status")
def statuses(site, request, sha):
    found = list(site.statuses.get(sha, {}).values())
    return Reply(200, shapes.combined_status(site.repository, sha, found), paged="statuses")


@route("GET", "/actions/jobs/{job_id}/logs")
def job_log(site, request, job):
    if f"/{job}" not in site.logs:
        return Reply(404, shapes.error("Not Found"))
    return Reply(302, headers={"Location": f"{site.storage.url}/{job}"})


def _whole(site, pull):
    mergeable = None if pull.computing or pull.state != "open" else not site.conflicts(pull)
    state = {None: "unknown", False: "dirty", True: "blocked" if pull.blocked else "clean"}
    details = shapes.pull_details(pull, mergeable, state[mergeable])
    return shapes.pull(pull, site.repository, pull.base_sha) | details
