"""The SpanSink port on OpenTelemetry's OTLP/HTTP exporter."""

import logging
from collections.abc import Iterable
from itertools import islice
from urllib.parse import urlsplit

from anyio import to_thread

from actors.reducers.errors import UnavailableError, UsageError
from actors.reducers.telemetry.span import Span, span_id, trace_id

try:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import ReadableSpan
    from opentelemetry.sdk.trace.export import SpanExportResult
    from opentelemetry.sdk.util.instrumentation import InstrumentationScope
    from opentelemetry.trace import Link, SpanContext, Status, StatusCode, TraceFlags
except ImportError:
    raise UsageError(
        "actors.toml asks for traces under [telemetry], which need an extra. Install it from where "
        "you got actors, as with `pip install '.[otel]'` in its checkout, or remove that setting."
    ) from None

_BATCH = 512
_SCOPE = InstrumentationScope("actors")


class OtlpSink:
    """Spans are made whole, with no tracer, since their ids and times come from the log."""

    def __init__(self, project: str, address: str) -> None:
        parts = urlsplit(address)
        endpoint = parts._replace(path=parts.path.rstrip("/") or "/v1/traces").geturl()
        self._host = parts.netloc.rpartition("@")[2]
        self._exporter = OTLPSpanExporter(endpoint)
        self._resource = Resource({"service.name": "actors", "actors.project": project})
        # It would print every failed try. The caller says it once.
        logging.getLogger("opentelemetry").addHandler(logging.NullHandler())

    async def send(self, spans: Iterable[Span]) -> None:
        await to_thread.run_sync(self._send, spans, abandon_on_cancel=True)

    def close(self) -> None:
        self._exporter.shutdown()  # type: ignore[no-untyped-call, unused-ignore]

    def _send(self, spans: Iterable[Span]) -> None:
        readable = map(self._readable, spans)
        while batch := list(islice(readable, _BATCH)):
            if self._exporter.export(batch) is not SpanExportResult.SUCCESS:
                raise UnavailableError(
                    f"The collector at {self._host} takes no traces. They are sent once it does; "
                    "check `traces` under [telemetry] and OTEL_EXPORTER_OTLP_HEADERS."
                )

    def _readable(self, span: Span) -> ReadableSpan:
        return ReadableSpan(
            span.name,
            _context(span.run, span.key),
            parent=_context(span.run, "") if span.key else None,
            resource=self._resource,
            attributes=span.attributes,
            links=[Link(_context(span.run, key)) for key in span.links],
            status=Status(StatusCode.ERROR if span.failed else StatusCode.UNSET),
            start_time=span.start_ms * 10**6,
            end_time=max(span.start_ms, span.end_ms) * 10**6,
            instrumentation_scope=_SCOPE,
        )


def _context(run: str, key: str) -> SpanContext:
    return SpanContext(trace_id(run), span_id(run, key), False, TraceFlags(TraceFlags.SAMPLED))
