"""One trace for each request. Without an exporter there are no spans, only an id that ties the logs together."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from random import getrandbits

from opentelemetry import trace
from opentelemetry.trace import INVALID_SPAN, Span, SpanKind
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

# The W3C headers `traceparent` and `tracestate`, as a request or a job carries them.
Carrier = dict[str, str]

_TRACEPARENT = re.compile(r"00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_NO_SPAN = nullcontext(INVALID_SPAN)

_tracer = trace.get_tracer("storystate")
_propagator = TraceContextTextMapPropagator()
_traceparent: ContextVar[str] = ContextVar("traceparent", default="")
_exporting = False


@contextmanager
def exported(service: str) -> Iterator[None]:
    """Send this process's spans by OTLP, if the standard variables ask for it."""
    global _exporting
    if _export_is_wanted():
        # The SDK and protobuf take memory that most processes can do without.
        from storystate.telemetry.otlp import tracer_provider

        provider = tracer_provider(service)
        trace.set_tracer_provider(provider)
        _exporting = True
        try:
            yield
        finally:
            provider.shutdown()
    else:
        yield


def resume(name: str, kind: SpanKind, carrier: Carrier) -> AbstractContextManager[Span]:
    """Take up the trace that came with a request or a job, or begin one."""
    if _exporting:
        return _tracer.start_as_current_span(name, _propagator.extract(carrier), kind)
    given = carrier.get("traceparent", "")
    _traceparent.set(given if _TRACEPARENT.fullmatch(given) else f"00-{getrandbits(128):032x}-{1:016x}-00")
    return _NO_SPAN


def span(name: str, kind: SpanKind = SpanKind.INTERNAL) -> AbstractContextManager[Span]:
    return _tracer.start_as_current_span(name, kind=kind) if _exporting else _NO_SPAN


def carrier() -> Carrier:
    if not _exporting:
        return {"traceparent": _traceparent.get()}
    headers: Carrier = {}
    _propagator.inject(headers)
    return headers


def trace_id() -> str:
    """Empty outside a request or a job."""
    if not _exporting:
        return _traceparent.get()[3:35]
    context = trace.get_current_span().get_span_context()
    return trace.format_trace_id(context.trace_id) if context.is_valid else ""


def _export_is_wanted() -> bool:
    setting = os.environ.get
    if setting("OTEL_SDK_DISABLED", "").lower() == "true" or setting("OTEL_TRACES_EXPORTER") == "none":
        return False
    return any(
        map(setting, ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_TRACES_EXPORTER"))
    )
