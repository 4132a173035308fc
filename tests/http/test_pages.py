"""The routes that answer with JSON, on a live engine."""

import jsonschema
import pytest
from openapi_spec_validator import validate

from tests.http.client import CONFIG, connect, every, frames, get, up
from tests.support import wait_for

MORE = """
[process.held]
workspace = "none"
steps.first = { run = "echo one", stdout = "said" }
steps.go = { builtin = "signal", needs = ["first"] }

[process.broken]
run = "exit 3"
workspace = "none"

[process.nightly]
run = "true"
on = { cron = "0 0 29 2 *" }
"""


def settled(api, **counts):
    wait_for(lambda: get(api, "/v1/orders")["counts"] == counts)


@pytest.mark.slow
def test_every_reply_fits_the_document_and_agrees_with_the_commands(project):
    project.write("actors.toml", CONFIG + MORE)
    project.order("T-1", kind="quick", labels="[web]")
    project.order("T-2", kind="held", scope='{patterns: ["db/**"], enforcement: mandatory}')
    project.order("T-3", kind="broken", title="Mend the <b>Pump</b>")
    project.order("T-9", kind="quick", scope='["db/x"]', depends_on="[T-1]", priority="low")
    project.order("T-10", "The goal.", kind="quick", depends_on="[t-2, T-1]")
    project.commit()
    up(project)
    api = connect(project)
    settled(api, done=1, waiting=1, parked=1, blocked=2)
    run = get(api, "/v1/orders/T-2")["row"]["run"]

    document = get(api, "/v1/openapi.json")
    validate(document)
    replies, required = {}, {"output": {"step": "first#1"}, "why": {"field": "said"}}
    for path, item in document["paths"].items():
        if content := item["get"]["responses"]["200"]["content"].get("application/json"):
            extra = required.get(path.rpartition("/")[2], {})
            replies[path] = get(api, path.format(id="t-10", run=run), **extra)
            jsonschema.Draft202012Validator(document | content["schema"]).validate(replies[path])

    orders = replies["/v1/orders"]["items"]
    listed = project.json("ls")
    assert [{key: row[key] for key in listed[0]} for row in orders] == listed
    assert replies["/v1/status"] == project.json("status")
    assert replies["/v1/runs"]["items"] == project.json("runs")
    assert replies["/v1/runs/{run}"] == project.json("show", run)
    assert replies["/v1/events"]["items"] == project.events()
    order = replies["/v1/orders/{id}"]
    assert order["filters"] == project.json("explain", "T-10")["filters"]
    assert (order["body"], order["row"]["needs"]) == ("The goal.", ["T-2", "T-1"])
    assert [it["id"] for it in replies["/v1/graph"]["nodes"]] == ["T-1", "T-2", "T-9", "T-10"]
    assert [it["id"] for it in get(api, "/v1/graph?around=T-2&limit=2")["nodes"]] == ["T-2", "T-10"]
    [candidate] = replies["/v1/frontier"]["items"]
    assert candidate["row"]["id"] == "T-9"
    assert [it["name"] for it in candidate["filters"] if not it["ok"]] == ["scope"]
    leases = every(api, "/v1/leases", limit=1)
    assert {it["lease"]["order"]: it["holds_lock"] for it in leases} == {"T-2": True, "T-3": False}
    digests = {it["name"]: it["digest"] for it in replies["/v1/processes"]["items"]}
    assert replies["/v1/runs/{run}/process"]["digest"] == digests["held"]
    assert [it["digest"] for it in every(api, "/v1/runs", order="T-2")] == [digests["held"]]
    assert replies["/v1/runs/{run}/output"] == {"text": "one\n", "offset": 4, "more": False}
    assert replies["/v1/runs/{run}/state"]["state"]["said"]["step"] == "first#1"
    assert replies["/v1/runs/{run}/why"] == project.json("why", run, "said")
    assert get(api, f"/v1/runs/{run}/state", at=1)["type"] == "RunStarted"
    assert [it["process"] for it in replies["/v1/triggers"]["items"]] == ["nightly"]
    assert replies["/v1/actors"]["items"][0]["engine"] == replies["/v1"]["engine"]

    def ids(**filters):
        return [row["id"] for row in every(api, "/v1/orders", limit=1, **filters)]

    assert ids(q="<B>pump") == ["T-3"]
    assert ids(label="WEB") == ["T-1"]
    assert ids(state=["blocked", "waiting"], kind="quick") == ["T-9", "T-10"]
    for path in ("/v1/orders", "/v1/runs", "/v1/events", f"/v1/runs/{run}/events"):
        assert every(api, path, limit=2) == get(api, path)["items"]
    assert [it["order"] for it in every(api, "/v1/runs", status="failed", limit=1)] == ["T-3"]

    for path, status in {
        "/v1/orders/T-404": 404,
        "/v1/orders/%00": 404,
        "/v1/runs/T-1": 404,
        f"/v1/runs/{run}/output?step=../../log.db": 404,
        f"/v1/runs/{run}/output/stream?step=nothing": 404,
        f"/v1/runs/{run}/output": 400,
        f"/v1/runs/{run}/state?at=999": 400,
        f"/v1/runs/{run}/why?field=absent": 400,
        "/v1/orders?limit=0": 400,
        "/v1/orders?state=asleep": 400,
        "/v1/orders?colour=red": 400,
        "/v1/orders?after=é": 400,
        "/v1/frontier?after=AAAA": 400,
        f"/v1/events?after={2**70}": 400,
        "/v1/events?after=99999": 409,
        "/v1/events/stream?after=99999": 409,
        "/v1/nothing": 404,
        "/%2e%2e/main.py": 404,
    }.items():
        reply = api.get(path)
        assert (path, reply.status_code, list(reply.json())) == (path, status, ["error"])
    assert api.post("/v1/orders").status_code == 405


def test_a_cursor_keeps_its_place_while_the_list_changes(configured):
    for id in ("T-2", "T-4", "T-6", "T-8"):
        configured.order(id, status="draft")
    configured.commit()
    up(configured)
    api = connect(configured)
    first = get(api, "/v1/orders", limit=2)
    (configured.root / "work/T-4.md").unlink()
    for id in ("T-0", "T-1", "T-5"):
        configured.order(id, status="draft")
    configured.commit()
    settled(api, draft=6)
    rest = get(api, "/v1/orders", after=first["next"])
    assert [row["id"] for row in rest["items"]] == ["T-5", "T-6", "T-8"]


@pytest.mark.slow
def test_a_client_that_fetches_only_when_told_sees_each_change_of_a_large_board(configured):
    for n in range(4000):
        configured.order(f"T-{n}", status="draft")
    configured.commit()
    up(configured)
    api = connect(configured)
    with api.stream("GET", "/v1/events/stream?changes=true") as reply:
        told = frames(reply)
        assert get(api, "/v1/orders")["counts"] == {"draft": 4000}
        for n in (1, 2, 3):
            configured.order(f"T-{n}", status="done")
            configured.commit()
            while True:
                next(told)
                if get(api, "/v1/orders")["counts"] == {"draft": 4000 - n, "done": n}:
                    break
    assert [row["id"] for row in every(api, "/v1/orders", limit=999)] == [
        f"T-{n}" for n in range(4000)
    ]
