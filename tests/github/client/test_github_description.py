"""The validation that the fake applies to every exchange can fail."""

import subprocess

import httpx
import pytest

from tests.github.fake import openapi
from tests.github.fake.server import Reply
from tests.support import tool

pytestmark = pytest.mark.slow


def test_the_description_is_installed():
    assert openapi.description(), "Without it nothing is validated. Run `make test-all`."


@pytest.fixture
def violations(github, pull):
    """Sends one request, and takes away what the fake found wrong."""
    tool(openapi.DESCRIPTION)

    def send(method, path, **options):
        url = f"{github.api}/repos/{github.repository}{path}"
        headers = {"Authorization": f"Bearer {github.token}"}
        httpx.request(method, url, headers=headers, **options)
        found, github.server.violations = github.server.violations, []
        return "\n".join(found)

    return send


def test_wrong_requests_are_caught(violations):
    assert not violations("GET", "/pulls?state=all")
    assert "'merged' is not one of" in violations("GET", "/pulls?state=merged")
    assert "'branch' was unexpected" in violations("GET", "/pulls?branch=work")
    assert "not of type 'string'" in violations("PATCH", "/pulls/1", json={"state": 1})
    assert "'titel' was unexpected" in violations("PATCH", "/pulls/1", json={"titel": "x"})


def test_wrong_replies_are_caught(github, violations):
    def answer(change, status=200):
        github.intercept("GET", "", lambda request, handle: Reply(status, change(handle().value)))
        return violations("GET", "/pulls/1")

    assert not answer(lambda pull: pull | {"mergeable": None})
    assert "$.number" in answer(lambda pull: pull | {"number": None})
    assert "'mergable' was unexpected" in answer(lambda pull: pull | {"mergable": True})
    assert "'sha' is a required" in answer(lambda pull: pull | {"head": {}})
    assert "never answers 201" in answer(lambda pull: pull, 201)


async def test_the_graphql_that_is_sent_fits_the_published_schema(github, client, pull):
    script = """
        const {validate} = await import(process.argv[1]);
        for (const query of process.argv.slice(2)) console.log(validate(query).length);"""
    github.queue = [1]
    await client.dequeue(pull.branch)
    sent = [it.json["query"] for it in github.requests if it.path == "/api/graphql"]
    wrong = sent[1].replace("{id:", "{pullRequestId:")
    schema = tool("@octokit/graphql-schema/index.js")
    node = ["node", "--input-type=module", "-e", script, schema, *sent, wrong]
    assert subprocess.check_output(node, text=True).split() == ["0", "0", "2"]
