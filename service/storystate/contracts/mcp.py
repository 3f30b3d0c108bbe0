"""The Model Context Protocol's messages, as far as the service reads them."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from storystate.contracts.jobs import Operation


class McpMessage(Struct):
    """A JSON-RPC request, or without `id` a notification."""

    jsonrpc: Literal["2.0"]
    method: str
    id: str | int | UnsetType = UNSET
    params: dict[str, Any] | None = None


class McpError(Struct, omit_defaults=True):
    code: int
    message: str
    data: dict[str, Any] | None = None


class McpAnswer(Struct, omit_defaults=True):
    jsonrpc: Literal["2.0"]
    id: str | int
    result: Annotated[dict[str, Any] | None, Meta(description="Unless there is an `error`.")] = None
    error: McpError | None = None


class ListTools(Operation):
    """Unlike a preload, it runs no agent."""

    read_only = True
