"""Traces, as a loopback collector decodes them."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from actors.reducers.records import seal
from actors.reducers.runs import events
from actors.reducers.telemetry.traces import spans_of
from tests.support import wait_for

FLOW = """
    [process.flow]
    start = "split"
    state.items = { default = ["private-1", "private-2"] }
    steps.split = { fork = ["flaky", "nap"] }
    steps.nap = { builtin = "sleep", duration = "50ms", next = "meet" }
    steps.meet = { gather = ["flaky", "nap"], next = "each" }
    steps.each = { foreach = "items", as = "item", call = "dag" }
    [process.flow.steps.flaky]
    run = 'echo private-output; test "$ACTORS_ATTEMPT" = 2'
    retry = { attempts = 2, backoff = "10ms" }
    stdout = "said"
    next = "meet"
    [process.dag]
    state.item = { default = "" }
    steps.a = { builtin = "noop" }
    steps.b = { builtin = "noop" }
    steps.c = { builtin = "noop", needs = ["a", "b"] }
    [process.one]
    run = "true"
"""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((self.path, self.headers, body))
        if self.server.status == 200:
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                self.server.spans += resource.scope_spans[0].spans
        self.send_response(self.server.status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def collector():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.spans, server.status = [], [], 200
        server.address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


def configure(project, collector):
    project.write("actors.toml", f'{FLOW}\n    [telemetry]\n    traces = "{collector.address}"\n')


def attributes(span):
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in span.attributes}


@pytest.mark.slow
def test_a_run_has_spans_for_attempts_and_waits_and_links_where_branches_meet(
    folder, collector, monkeypatch
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=ours")
    configure(folder, collector)
    run = folder.json("run", "flow")["run"]
    root, *spans = collector.spans
    assert attributes(root) == {
        "actors.run": run, "actors.process": "flow", "actors.status": "succeeded",
    }  # fmt: skip
    assert {(it.trace_id, it.parent_span_id) for it in spans} == {(root.trace_id, root.span_id)}
    assert all(root.start_time_unix_nano <= it.start_time_unix_nano for it in spans)

    def title(span):
        return f"{span.name} {attributes(span)['actors.step']}"

    flaky = [it for it in spans if attributes(it)["actors.step"] == "flaky#1"]
    assert [(it.name, it.status.code) for it in flaky] == [
        ("flaky", 2), ("wait retry", 0), ("flaky", 0),
    ]  # fmt: skip
    [nap] = [it for it in spans if it.name == "wait sleep"]
    assert nap.end_time_unix_nano - nap.start_time_unix_nano >= 50 * 10**6
    by_id = {it.span_id: it for it in spans}
    links = {title(it): [title(by_id[to.span_id]) for to in it.links] for it in spans if it.links}
    assert links == {
        "gather meet meet#1": ["flaky flaky#1", "wait sleep nap#1"],
        "c each#1[0]/c#1": ["a each#1[0]/a#1", "b each#1[0]/b#1"],
        "c each#1[1]/c#1": ["a each#1[1]/a#1", "b each#1[1]/b#1"],
        "gather each each#1": ["c each#1[0]/c#1", "c each#1[1]/c#1"],
    }
    for path, headers, body in collector.requests:
        assert (path, headers["x-team"]) == ("/v1/traces", "ours") and b"private" not in body


@pytest.mark.slow
def test_each_run_is_sent_once_and_a_resend_is_the_same(folder, collector, home):
    configure(folder, collector)
    for _ in range(2):
        folder.actors("run", "one")
    first = list(collector.spans)
    assert len({it.span_id for it in first}) == len(first) == 4
    for file in home.rglob("tables-*.db*"):
        file.unlink()
    folder.actors("run", "one")
    assert collector.spans[4:8] == first


@pytest.mark.slow
def test_a_collector_that_is_down_loses_nothing_and_holds_nothing_up(project, collector):
    collector.status = 500
    configure(project, collector)
    project.order("A", kind="one")
    project.commit()
    engine = project.start("up")
    wait_for(lambda: "takes no traces" in engine.output.read_text())
    project.order("B", kind="one")
    project.commit()
    wait_for(lambda: project.statuses() == {"A": "done", "B": "done"})
    engine.kill()
    collector.status = 200
    project.actors("up", "--until-idle")
    assert [attributes(it).get("actors.order") for it in collector.spans] == ["A", None, "B", None]


@pytest.mark.slow
def test_only_actors_toml_turns_them_on(folder, collector, monkeypatch):
    for name in ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"):
        monkeypatch.setenv(name, collector.address)
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "otlp")
    folder.write("actors.toml", FLOW)
    folder.actors("run", "one")
    assert collector.requests == []


def test_a_missing_extra_gives_the_command_to_install_it(folder, collector, monkeypatch):
    (folder.outside / "opentelemetry.py").write_text("raise ImportError\n")
    monkeypatch.setenv("PYTHONPATH", str(folder.outside))
    configure(folder, collector)
    assert "pip install '.[otel]'" in folder.actors("run", "one", code=2).stderr
    assert folder.json("runs") == []


def test_doctor_finds_a_missing_extra(project, collector, monkeypatch):
    (project.outside / "opentelemetry.py").write_text("raise ImportError\n")
    monkeypatch.setenv("PYTHONPATH", str(project.outside))
    configure(project, collector)
    project.commit()
    assert "pip install '.[otel]'" in project.actors("doctor", code=1).stdout


def test_a_signal_ends_its_wait_and_spend_is_added_up_even_in_a_run_that_can_not_be_replayed():
    happened = [
        events.WaitStarted("first#1", "signal", name="go"),
        events.WaitStarted("second#1", "signal", name="go"),
        events.SignalReceived("go", "me", "key"),
        events.AttemptStarted("fix#1", 1),
        *[events.Spent("fix#1", "agent", usd=0.25, tokens=10)] * 2,
        events.AttemptInterrupted("fix#1", 1),
        events.RunEnded("cancelled"),
    ]
    records = []
    for time_ms, event in enumerate(happened):
        records += seal("run/R", records[-1] if records else None, [event], time_ms)
    root, *spans = spans_of(records)
    assert [(it.start_ms, it.end_ms) for it in spans] == [(0, 2), (1, 7), (3, 6)]
    for span in (root, spans[-1]):
        assert (span.attributes["actors.usd"], span.attributes["actors.tokens"]) == (0.5, 20)
