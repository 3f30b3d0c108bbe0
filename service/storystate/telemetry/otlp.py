import os
from collections.abc import Sequence
from importlib.metadata import version

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult
from opentelemetry.trace import Status

from storystate.settings import StartupError

_SUPPORTED = {
    "OTEL_TRACES_EXPORTER": "otlp",
    "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
    "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf",
}


def tracer_provider(service: str) -> TracerProvider:
    for variable, supported in _SUPPORTED.items():
        if (os.environ.get(variable) or supported) != supported:
            raise StartupError(f"{variable} can only be {supported}. Use the collector's OTLP/HTTP port, 4318.")
    defaults = Resource.create({"service.name": service, "service.version": version("storystate")})
    provider = TracerProvider(resource=defaults.merge(OTELResourceDetector().detect()))
    provider.add_span_processor(BatchSpanProcessor(_DiscreetExporter()))
    return provider


class _DiscreetExporter(OTLPSpanExporter):
    """A span that ends in an exception records its message, which can quote a story."""

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        return super().export([_without_messages(span) for span in spans])


def _without_messages(span: ReadableSpan) -> ReadableSpan:
    raised = [event.attributes for event in span.events if event.name == "exception" and event.attributes]
    error = {"error.type": raised[-1]["exception.type"]} if raised else {}
    return ReadableSpan(
        span.name,
        span.context,
        span.parent,
        span.resource,
        {**(span.attributes or {}), **error},
        links=span.links,
        kind=span.kind,
        status=Status(span.status.status_code),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )
