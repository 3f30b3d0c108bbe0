"""The OpenAPI document, generated from the routes."""

from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec
from litestar import Litestar
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig
from litestar.routes import HTTPRoute

from storystate import exact_json
from storystate.api import routes
from storystate.api.problems import MEDIA_TYPE, READ_METHODS
from storystate.api.request import ApiRequest
from storystate.discovery import modules_in
from storystate.errors import ProblemDocument

# For a route's `opt`: its body is bytes, which the handler reads itself.
RAW_BODY = {"raw_body": True}

_PROBLEM = {
    "description": "What went wrong, and the fix. After a 5xx on a write, `outcome` says whether it may have applied.",
    "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/ProblemDocument"}}},
}
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "For 24 hours, the same key and request give the first answer and no second effect.",
    "schema": {"type": "string", "minLength": 1, "maxLength": 255},
}
_BYTES = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}


@cache
def openapi_document() -> bytes:
    config = OpenAPIConfig(
        title="StoryState",
        version=version("storystate"),
        description="Durable, rewindable memory, game state and tools for AI characters.",
        use_handler_docstrings=True,
        operation_id_creator=lambda handler, *_: handler.handler_name,
    )
    handlers = [handler for module in modules_in(routes) for handler in module.ROUTES]
    app = Litestar(handlers, openapi_config=config, request_class=ApiRequest, logging_config=None)
    document = msgspec.json.decode(exact_json.encode(app.openapi_schema.to_schema()))
    document["components"]["schemas"] |= msgspec.json.schema_components([ProblemDocument])[1]
    for schema in document["components"]["schemas"].values():
        # Litestar copies a field's default onto its type, or does not, by an order that changes from run to run.
        schema.pop("default", None)
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for route in app.routes:
        if isinstance(route, HTTPRoute):
            for method, operation in document["paths"].get(route.path_format, {}).items():
                _complete(operation, route.path_format, method.upper(), route.route_handler_map[method.upper()][0])
    document["paths"] = dict(sorted(document["paths"].items()))
    return exact_json.as_file(document)


def _complete(operation: dict[str, Any], path: str, method: str, handler: HTTPRouteHandler) -> None:
    """Add what the guard, the request class and the problem handler do for every route."""
    operation["summary"] = handler.handler_name.replace("_", " ").capitalize()
    operation["responses"].pop("400", None)
    operation["responses"].get("204", {}).pop("content", None)
    operation["responses"].setdefault("default", _PROBLEM)
    if roles := handler.opt["roles"]:
        operation["security"] = [{"key": []}]
        operation["x-roles"] = roles
    if handler.opt.get("raw_body"):
        operation["requestBody"] = _BYTES
    if "{conversation_id}" in path and method not in READ_METHODS:
        operation.setdefault("parameters", []).append(_IDEMPOTENCY_KEY)
