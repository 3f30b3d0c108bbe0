"""Tracing, counting and logging each request. This wraps the whole application, so it sees every refusal too."""

import logging
from http import HTTPMethod
from time import perf_counter
from typing import Any

from litestar.types import ASGIApp, Receive, Send
from opentelemetry.trace import Span, SpanKind, StatusCode

from storystate.telemetry import tracing
from storystate.telemetry.timings import REQUESTS, record_traffic

_METHODS = frozenset(HTTPMethod.__members__)
_TRACE_HEADERS = (b"traceparent", b"tracestate")

logger = logging.getLogger(__name__)


def observed(app: ASGIApp) -> ASGIApp:
    async def observe(scope: Any, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await app(scope, receive, send)
            return
        began, status = perf_counter(), None

        async def send_observed(message: Any) -> None:
            nonlocal status
            # A stream is timed to its first byte: how long it then stays open is up to the client.
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-trace-id", tracing.trace_id().encode())]
                _record(scope, message["status"], perf_counter() - began, span)
            await send(message)

        given = {name.decode(): value.decode("latin-1") for name, value in scope["headers"] if name in _TRACE_HEADERS}
        with tracing.resume("request", SpanKind.SERVER, given) as span:
            try:
                await app(scope, receive, send_observed)
            finally:
                if on_end := scope.get("on_end"):
                    on_end(status)

    return observe


def _record(scope: dict[str, Any], status: int, seconds: float, span: Span) -> None:
    """Only the route's template is used. Its ids are chosen by users, so they are unbounded and may be personal."""
    method = scope["method"] if scope["method"] in _METHODS else "OTHER"
    route = scope.get("path_template", "unmatched")
    tenant = scope["auth"].tenant if "auth" in scope else None
    REQUESTS.record(seconds, method, route, status)
    if route.startswith("/v1/") and not route.startswith("/v1/ops/"):
        namespace = tenant.namespace if tenant else scope.get("presumed_namespace")
        record_traffic(seconds, status, namespace, scope.get("refused_for"))
    if span.is_recording():
        span.update_name(f"{method} {route}")
        span.set_attributes({"http.request.method": method, "http.route": route, "http.response.status_code": status})
        if tenant:
            span.set_attribute("storystate.tenant", tenant.id)
        if status >= 500:
            span.set_status(StatusCode.ERROR)
    level = logging.WARNING if status >= 500 and route != "/readyz" else logging.DEBUG
    if logger.isEnabledFor(level):
        fields = {"route": route, "status": status, "ms": round(seconds * 1000, 1), "tenant": tenant and tenant.id}
        logger.log(level, "%s %s answered %s", method, route, status, extra={"fields": fields})
