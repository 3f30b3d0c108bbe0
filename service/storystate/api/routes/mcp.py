"""A conversation as an MCP server: `/tool-calls` as its tools, and `/preload` as its one resource."""

from dataclasses import dataclass
from typing import TypeVar

from litestar import Response, post
from litestar.openapi import ResponseSpec
from litestar.params import FromPath, JSONBody

from storystate.api import mcp
from storystate.api.access import PLAYER
from storystate.api.mcp import Json, Refusal
from storystate.api.parameters import CONVERSATION, ParentQuery, TurnQuery
from storystate.api.request import ApiRequest
from storystate.contracts.calls import (
    CallTools,
    FunctionCall,
    Preload,
    Preloaded,
    ToolCall,
    ToolDefinition,
    ToolsCalled,
)
from storystate.contracts.jobs import Operation
from storystate.contracts.mcp import ListTools, McpAnswer, McpMessage
from storystate.contracts.names import check_id

T = TypeVar("T")

CONTEXT = {"uri": "storystate://context", "mimeType": "text/plain"}
ABOUT_CONTEXT = "The story's present state. Read it before each reply."

_RESPONSES = {202: ResponseSpec(None, description="The message was a notification.")}


@post(CONVERSATION + "/mcp", tags=["Agents"], opt=PLAYER, status_code=200, responses=_RESPONSES)
async def serve_mcp(
    request: ApiRequest,
    conversation_id: FromPath[str],
    data: JSONBody[McpMessage],
    turn: TurnQuery = None,
    parent: ParentQuery = None,
) -> Response[McpAnswer]:
    """The tools over the Model Context Protocol's streamable HTTP, and the context as a resource."""
    mcp.check_origin(request)
    turn, parent = (check_id("turn", each) if each else None for each in (turn, parent))
    await request.conversation(conversation_id)
    server = _Server(request, conversation_id, turn, parent)
    methods: dict[str, mcp.Method] = {
        "tools/list": server.list_tools,
        "tools/call": server.call_tool,
        "resources/list": server.list_resources,
        "resources/templates/list": server.list_templates,
        "resources/read": server.read_resource,
    }
    return await mcp.serve(request, data, methods)


@dataclass
class _Server:
    request: ApiRequest
    conversation: str
    turn: str | None
    parent: str | None

    async def list_tools(self, _: Json) -> Json:
        tools = (tool.function for tool in await self._submit(ListTools(), list[ToolDefinition]))
        return {"tools": [{"name": t.name, "description": t.description, "inputSchema": t.parameters} for t in tools]}

    async def call_tool(self, params: Json) -> Json:
        name, arguments = params.get("name"), params.get("arguments")
        if not (isinstance(name, str) and isinstance(arguments, dict | None)):
            raise Refusal(mcp.INVALID_PARAMS, "A call needs the tool's `name`, and its `arguments` as an object.")
        call = ToolCall(FunctionCall(name, arguments or {}))
        called = await self._submit(CallTools([call], turn=self.turn, parent=self.parent), ToolsCalled)
        result, text = called.results[0], called.messages[0].content
        if result.agent is None:
            raise Refusal(mcp.INVALID_PARAMS, text.removeprefix("Error: "))
        meta = {"storystate/turn": called.turn, "storystate/toasts": called.toasts}
        return {"content": [{"type": "text", "text": text}], "isError": not result.ok, "_meta": meta}

    async def list_resources(self, _: Json) -> Json:
        return {"resources": [CONTEXT | {"name": "context", "description": ABOUT_CONTEXT}]}

    async def list_templates(self, _: Json) -> Json:
        return {"resourceTemplates": []}

    async def read_resource(self, params: Json) -> Json:
        if params.get("uri") != CONTEXT["uri"]:
            raise Refusal(mcp.RESOURCE_NOT_FOUND, f"There is no such resource. The only one is {CONTEXT['uri']}.")
        loaded = await self._submit(Preload(turn=self.turn, parent=self.parent), Preloaded)
        texts = [loaded.context, *(insert.text for insert in loaded.inserts)]
        return {"contents": [CONTEXT | {"text": text} for text in texts]}

    async def _submit(self, operation: Operation, kind: type[T]) -> T:
        request = self.request
        dispatcher, key = request.services.dispatcher, request.idempotency_key
        return (await dispatcher.to_conversation(request.caller, self.conversation, operation, key)).decode(kind)


ROUTES = [serve_mcp]
