"""The chat endpoint: the part of OpenAI's format that it reads, and the jobs that a reply is made of."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct

from storystate.contracts.calls import Toast, ToolCall
from storystate.contracts.jobs import Operation
from storystate.contracts.messages import KeptCall

ParentSource = Literal["header", "match", "edited", "start", "head"]


class ChatMessage(Struct):
    role: str
    content: str | list[dict[str, Any]] | None = None
    name: str | None = None
    tool_calls: list[dict[str, Any]] | None = None


class ClientFunction(Struct):
    name: str


class ClientTool(Struct):
    function: ClientFunction | None = None


class StreamOptions(Struct):
    include_usage: bool | None = None


class ChatRequest(Struct):
    """Every other field goes to the provider as it is."""

    messages: Annotated[list[ChatMessage], Meta(min_length=1)]
    model: Annotated[str | None, Meta(description="Default: the one that the operator chose.")] = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    tools: list[ClientTool] | None = None
    tool_choice: str | dict[str, Any] | None = None
    n: Annotated[Annotated[int, Meta(ge=1, le=1)] | None, Meta(description="A turn has one reply.")] = None


class ChatAnswer(Struct):
    """The provider's other fields come too."""

    id: str
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[dict[str, Any]]
    usage: dict[str, Any]


class ModelList(Struct):
    object: Literal["list"]
    data: list[dict[str, Any]]


class ChatError(Struct):
    message: str
    type: str
    param: None
    code: str
    outcome: str | None = None


class ChatErrorAnswer(Struct):
    error: ChatError


class Said(Struct, array_like=True):
    role: Literal["user", "assistant"]
    name: str | None
    text: str
    mark: str


class HistoryEnd(Struct):
    """What the parent is inferred from."""

    marks: list[str]
    # How many messages the history has before those that are marked.
    omitted: int
    # The texts of the assistant's last messages, by mark.
    texts: dict[str, str]
    # The last message is the assistant's: a reply to be continued, or else a prefill.
    is_open: bool


class Handover(Struct):
    """A reply that stopped for the client's tools: the calls that the client saw, and what the model really did."""

    call_ids: list[str]
    messages: list[Raw]


class ReadChatContext(Operation):
    read_only = True

    turn: str | None
    parent: str | None
    history: HistoryEnd


class BeginReply(Operation):
    attempt: str
    turn: str
    parent: str | None
    history: HistoryEnd
    seconds: float


class Place(Struct):
    turn: str
    parent: str | None
    source: ParentSource


class ChatContext(Struct):
    place: Place
    # The pending turn. It is not `place.turn` if that exists already, and is merged into it at the end.
    draft: str
    fixed: str
    state: str
    tools: dict[str, Raw]
    handovers: list[Handover]
    # How the branch ends, as in its trail.
    marks: list[str]
    depth: int
    # The id of each marked message.
    ids: list[str]
    # The mark of a message in the history that reads like an edit of the branch's last reply.
    edit: str | None


class OnDraft(Operation):
    draft: str
    attempt: str


class CallReplyTools(OnDraft):
    calls: list[ToolCall]


class ReplyToolResult(Struct):
    id: str
    agent: str | None
    ok: bool
    ms: float
    content: str


class ReplyToolsCalled(Struct):
    results: list[ReplyToolResult]
    toasts: list[Toast]


class FinishReply(OnDraft):
    turn: str
    interrupted: bool
    superseded: list[str]
    heard: list[Said]
    reply: Said
    # As JSON, if the reply ends in calls to the client's tools.
    handovers: bytes | None
    # The Idempotency-Key, and the answer to keep under it.
    kept: tuple[str, bytes] | None
    calls: list[KeptCall] = []


class AbandonReply(OnDraft):
    pass
