"""The Model Context Protocol over streamable HTTP, for a server that has no sessions and never writes first.

The official SDK would double the time that the API takes to start, and its JSON keeps no decimals.
"""

from base64 import b64encode
from collections.abc import Awaitable, Callable, Mapping
from importlib.metadata import version
from typing import Any

from litestar import Response
from msgspec import UNSET

from storystate.api.answers import relay
from storystate.api.request import ApiRequest
from storystate.contracts.jobs import Answer
from storystate.contracts.mcp import McpAnswer, McpError, McpMessage
from storystate.errors import Forbidden

Json = dict[str, Any]
Method = Callable[[Json], Awaitable[Json]]

# In this version each request describes itself. The earlier ones begin with `initialize`.
CURRENT = "2026-07-28"
EARLIER = ("2025-11-25", "2025-06-18", "2025-03-26")

METHOD_NOT_FOUND, INVALID_PARAMS, HEADER_MISMATCH, UNSUPPORTED_VERSION = -32601, -32602, -32020, -32022
# Only in the earlier versions.
RESOURCE_NOT_FOUND = -32002

_META = "io.modelcontextprotocol/"
_SERVER = {"name": "storystate", "title": "StoryState", "version": version("storystate")}
_CAPABILITIES: Json = {"tools": {}, "resources": {}}
# The parameter that the header Mcp-Name repeats.
_NAMES = {"tools/call": "name", "resources/read": "uri"}


class Refusal(Exception):
    """A JSON-RPC error. Only one about the request's envelope has an HTTP status other than 200."""

    def __init__(self, code: int, message: str, *, status: int = 200, data: Json | None = None) -> None:
        self.error, self.status = McpError(code, message, data), status


def check_origin(request: ApiRequest) -> None:
    origin, cors = request.header(b"origin"), request.app.cors_config
    if origin is not None and not (cors and cors.is_origin_allowed(origin)):
        raise Forbidden("Pages from this origin are not let in. Have the operator add it to STORYSTATE_CORS_ORIGINS.")


async def serve(request: ApiRequest, message: McpMessage, methods: Mapping[str, Method]) -> Response[Any]:
    if message.id is UNSET:
        return relay(Answer(202))
    params, announced = message.params or {}, request.header(b"mcp-protocol-version")
    meta = params["_meta"] if isinstance(params.get("_meta"), dict) else {}
    is_current = f"{_META}protocolVersion" in meta or (announced == CURRENT and message.method != "initialize")
    try:
        if is_current:
            _check_envelope(request, message.method, params, meta)
            result = await _current(message.method, params, methods)
        else:
            result = await _earlier(message.method, params, methods, announced)
    except Refusal as refusal:
        if is_current and refusal.error.code == RESOURCE_NOT_FOUND:
            refusal.error.code = INVALID_PARAMS
        status = 404 if is_current and refusal.error.code == METHOD_NOT_FOUND else refusal.status
        return Response(McpAnswer("2.0", message.id, error=refusal.error), status_code=status)
    return relay(Answer.of(McpAnswer("2.0", message.id, result)))


async def _current(method: str, params: Json, methods: Mapping[str, Method]) -> Json:
    if method == "server/discover":
        result: Json = {"supportedVersions": [CURRENT, *EARLIER], "capabilities": _CAPABILITIES}
    else:
        result = await _run(method, params, methods)
    if method != "tools/call":
        # Any write may change the context, and an author the tools.
        result |= {"ttlMs": 0, "cacheScope": "private"}
    return result | {"resultType": "complete", "_meta": result.get("_meta", {}) | {f"{_META}serverInfo": _SERVER}}


async def _earlier(method: str, params: Json, methods: Mapping[str, Method], announced: str | None) -> Json:
    if method == "initialize":
        agreed = wanted if (wanted := params.get("protocolVersion")) in EARLIER else EARLIER[0]
        return {"protocolVersion": agreed, "capabilities": _CAPABILITIES, "serverInfo": _SERVER}
    if announced is not None and announced not in EARLIER:
        raise _unsupported(announced)
    return {} if method == "ping" else await _run(method, params, methods)


async def _run(method: str, params: Json, methods: Mapping[str, Method]) -> Json:
    if method not in methods:
        raise Refusal(METHOD_NOT_FOUND, f"There is no method {method[:100]!r}. Use one of: {', '.join(methods)}.")
    return await methods[method](params)


def _check_envelope(request: ApiRequest, method: str, params: Json, meta: Json) -> None:
    wanted = meta.get(f"{_META}protocolVersion")
    if not (isinstance(wanted, str) and isinstance(meta.get(f"{_META}clientCapabilities"), dict)):
        message = f"`params._meta` needs {_META}protocolVersion and {_META}clientCapabilities."
        raise Refusal(INVALID_PARAMS, message, status=400)
    _check_header(request, "MCP-Protocol-Version", wanted)
    if wanted != CURRENT:
        raise _unsupported(wanted)
    _check_header(request, "Mcp-Method", method)
    if method in _NAMES and isinstance(name := params.get(_NAMES[method]), str):
        _check_header(request, "Mcp-Name", name, f"=?base64?{b64encode(name.encode()).decode()}?=")


def _check_header(request: ApiRequest, name: str, *forms: str) -> None:
    """A gateway may have judged the request by its headers alone."""
    if request.header(name.lower().encode()) not in forms:
        raise Refusal(HEADER_MISMATCH, f"The header {name} must be {forms[0][:100]!r}, as in the body.", status=400)


def _unsupported(wanted: str) -> Refusal:
    data = {"supported": [CURRENT, *EARLIER], "requested": wanted[:100]}
    return Refusal(UNSUPPORTED_VERSION, "This protocol version is not supported.", status=400, data=data)
