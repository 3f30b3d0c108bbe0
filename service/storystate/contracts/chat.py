"""The chat endpoint: the part of OpenAI's format that it reads, and the jobs that a reply is made of."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct

from storystate.contracts.calls import Toast
from storystate.contracts.jobs import Operation
from storystate.contracts.messages import KeptCall
from storystate.contracts.prompts import MOST_TOKENS, CardSource, HistorySource, PromptPart, Spoken, Unrecorded, Window
from storystate.contracts.tracking import PassOrder, TrackingMode
from storystate.contracts.usage import Payer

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

    messages: Annotated[list[ChatMessage], Meta(description="With stored history, only what is new.")]
    model: Annotated[str | None, Meta(description="Default: the one that the operator chose.")] = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    tools: list[ClientTool] | None = None
    tool_choice: str | dict[str, Any] | None = None
    n: Annotated[Annotated[int, Meta(ge=1, le=1)] | None, Meta(description="A turn has one reply.")] = None
    # The provider judges these. They are read only to leave the answer its room.
    max_tokens: Any = None
    max_completion_tokens: Any = None

    @property
    def answer_tokens(self) -> int | None:
        given = (self.max_completion_tokens, self.max_tokens)
        # A job cannot carry a number of any size.
        return next((min(each, MOST_TOKENS) for each in given if type(each) is int and each > 0), None)


class CharacterChatRequest(ChatRequest, kw_only=True):
    """Every other field goes to the provider as it is."""

    model: Annotated[str, Meta(description="`CHARACTER`, or `CHARACTER/PROVIDER-MODEL`.")]
    user: Annotated[str | None, Meta(description="Whose story it is, unless the key is bound to a user.")] = None


class ChatAnswer(Struct):
    """The provider's other fields come too."""

    id: str
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[dict[str, Any]]
    usage: dict[str, Any]


class ModelEntry(Struct):
    """For a provider's model, its other fields come too."""

    id: str
    object: Literal["model"]
    created: int
    owned_by: str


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
    """A client's history, in the form that it is aligned in."""

    marks: list[str]
    # How many messages the history has before those that are marked.
    omitted: int
    # By mark: the texts of the assistant's last messages, and without an earlier one, the user's longest.
    texts: dict[str, str]
    # The last message is the assistant's: a reply to be continued, or else a prefill.
    is_open: bool
    # The last message is the result of a client's tool.
    brings_results: bool = False
    # In bytes: each marked message with the unmarked ones after it, and those before the first.
    sizes: list[int] = []
    other_size: int = 0
    # The last of the marked messages, for agents to read.
    last: list[Spoken] = []


class ReplyOptions(Struct, frozen=True):
    """What a request's headers choose, with None for what the character may, and what the API knows of the model."""

    tracking: TrackingMode | None = None
    card: CardSource | None = None
    history: HistorySource | None = None
    context_tokens: int | None = None
    usual_tracking: TrackingMode | None = None
    window: Window = Window()
    # The window that a refusal has shown, which no choice overrides.
    most_tokens: int | None = None
    # Of the client's own tools.
    tools_size: int = 0
    # Give the reason for each part, and those that are left out.
    explain: bool = False
    is_moderated: bool = False
    # The id of the character who writes the reply.
    speaker: str | None = None


class Handover(Struct):
    """A reply that stopped for the client's tools: the calls that the client saw, and what the model really did."""

    call_ids: list[str]
    messages: list[Raw]
    # The hooks' notes and the lore, which hold for the whole reply.
    notes: list[PromptPart] = []


class Place(Struct):
    turn: str
    parent: str | None
    source: ParentSource


class News(Struct, omit_defaults=True):
    """What a history changes in the recorded chat. It names the history's messages by their places among the marks."""

    # By their ids, recorded messages that leave the branch, and those whose text is now another.
    dropped: list[str] = []
    reworded: dict[str, int] = {}
    # The messages to add. One that was cut out of a longer message comes with its text.
    heard: list[int | Said] = []
    # For the turn's trail.
    compared: str = ""


class Briefing(Struct):
    """All that the API needs to ask the model."""

    place: Place
    # The pending turn. It is not `place.turn` if that exists already, and is merged into it at the end.
    draft: str
    parts: list[PromptPart]
    tools: dict[str, Raw]
    handovers: list[Handover]
    news: News
    # The character's choice.
    tracking: TrackingMode | None = None
    window: Window = Window()
    is_stored: bool = False
    # Recorded messages that go ahead of the request's, and how many of the request's first marked ones are left out.
    earlier: list[Spoken] = []
    omitted: int = 0
    # With stored history, the text that the reply goes on with.
    begun: str = ""
    # Those of the parts that a handover is to keep.
    notes: list[PromptPart] = []
    # A hook's, so that no model is asked.
    reply: str | None = None
    # Whether a hook is to get the reply's text, and whether one may replace it.
    hears_reply: bool = False
    rewrites: bool = False
    # For the reply's later jobs, if the character has code that may read the chat.
    unrecorded: Unrecorded = Unrecorded()
    payer: Payer | None = None
    # The speaker's, for the reply.
    name: str | None = None


class ReadBriefing(Operation):
    read_only = True

    turn: str | None
    parent: str | None
    history: HistoryEnd
    options: ReplyOptions = ReplyOptions()


class OpenDraft(Operation):
    attempt: str
    turn: str
    parent: str | None
    history: HistoryEnd
    seconds: float
    options: ReplyOptions = ReplyOptions()


class PreviewDraft(OpenDraft):
    read_only = True


class OnDraft(Operation):
    draft: str
    attempt: str


class DraftCall(Struct):
    id: str
    name: str
    arguments: str


class CallOnDraft(OnDraft):
    calls: list[DraftCall]
    # As the round before has left it.
    applied: list[str] = []
    unrecorded: Unrecorded = Unrecorded()


class HearReply(OnDraft):
    text: str
    unrecorded: Unrecorded
    # If not, it has stopped for the client's tools, and only the hooks that may replace it get it before it goes out.
    is_whole: bool = True


class ReplyToolResult(Struct):
    id: str
    agent: str | None
    ok: bool
    ms: float
    content: str


class ReplyToolsCalled(Struct):
    results: list[ReplyToolResult]
    toasts: list[Toast]
    # Stands for the writing calls that the next round must not repeat.
    applied: list[str] = []


class CompleteDraft(OnDraft):
    turn: str
    interrupted: bool
    news: News
    # The messages that `news` names.
    said: dict[int, Said]
    reply: Said
    calls: list[KeptCall]
    # As JSON, if the reply ends in calls to the client's tools.
    handovers: bytes | None
    # The Idempotency-Key, and the answer to keep under it.
    kept: tuple[str, bytes] | None
    track: PassOrder | None = None
    # The request has brought the results of the client's tools, and so goes on with an earlier one's reply.
    after_handover: bool = False
    # For the summary: the reply's model, and the window that its request named.
    model: str | None = None
    context_tokens: int | None = None
    # The model ran out of tokens.
    cut_short: bool = False


class DiscardDraft(OnDraft):
    pass
