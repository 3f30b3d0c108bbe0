"""Preload, tool calls and commands: the requests that reach agents."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, field

from storystate import exact_json
from storystate.contracts.conversations import AtTurn
from storystate.contracts.names import JsonObject
from storystate.contracts.prompts import Insert


class FunctionDefinition(Struct, frozen=True):
    name: str
    description: str
    parameters: JsonObject


class ToolDefinition(Struct, frozen=True, kw_only=True):
    type: Literal["function"] = "function"
    function: FunctionDefinition


class Toast(Struct):
    agent: str
    text: str


class Preload(AtTurn):
    budget: Annotated[int, Meta(ge=0, le=2**31, description="The most characters of context.")] | None = None
    message: Annotated[str | None, Meta(description="The user's new message, if it is not recorded.")] | UnsetType = (
        UNSET
    )


class ContextBlock(Struct, omit_defaults=True):
    agent: str
    text: str
    omitted: int
    # Why the agent gave no state this time.
    error: str | None = None


class Preloaded(Struct):
    turn: str
    context: str
    blocks: list[ContextBlock]
    tools: list[ToolDefinition]
    inserts: Annotated[list[Insert], Meta(description="Notes and lore that belong among the messages.")] = []


class FunctionCall(Struct):
    name: str | None = None
    arguments: Any = ""

    def __post_init__(self) -> None:
        # Most providers send JSON text, and a few send the object itself.
        if not isinstance(self.arguments, str):
            self.arguments = exact_json.encode(self.arguments).decode()


class ToolCall(Struct):
    function: FunctionCall = field(default_factory=FunctionCall)
    id: str | None = None


class CallTools(AtTurn):
    tool_calls: list[ToolCall]


class ToolMessage(Struct, kw_only=True):
    role: Literal["tool"] = "tool"
    tool_call_id: str
    content: str


class ToolResult(Struct):
    id: str
    agent: str | None
    ok: bool
    ms: float


class ToolsCalled(Struct):
    turn: str
    messages: list[ToolMessage]
    results: list[ToolResult]
    toasts: list[Toast]


class RunCommands(AtTurn):
    script: str


class CommandResult(Struct):
    line: Annotated[int, Meta(description="The line's number in the script, from 1.")]
    command: str
    ok: bool
    output: str


class CommandsRun(Struct):
    turn: str
    results: list[CommandResult]
    remaining: str
    toasts: list[Toast]
