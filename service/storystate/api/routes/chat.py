import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, get_args
from urllib.parse import quote, unquote_to_bytes

import msgspec
from litestar import Controller, MediaType, Response, get, post
from litestar.openapi import ResponseSpec
from litestar.openapi.spec import OpenAPIMediaType, OpenAPIType, Operation, Schema
from litestar.params import FromPath, HeaderParameter, JSONBody

from storystate.api import token_chats, token_views
from storystate.api.access import END_USER, PLAYER
from storystate.api.answers import event_stream
from storystate.api.chat_errors import chat_error, chat_error_response
from storystate.api.parameters import CONVERSATION
from storystate.api.problems import as_problem, problem_response
from storystate.api.request import LARGE_BODY, MENDED_BODY, ApiRequest
from storystate.chat.attempt import Ask, Attempt
from storystate.contracts.chat import ChatAnswer, ChatErrorAnswer, ChatRequest, ModelList, Place, ReplyOptions
from storystate.contracts.names import check_id
from storystate.contracts.prompts import CardSource, HistorySource, PromptView
from storystate.contracts.tracking import TrackingMode
from storystate.errors import Forbidden, Invalid
from storystate.models.client import TenantModels
from storystate.models.completion import Json
from storystate.models.failures import ModelProblem

KEEP_ALIVE_SECONDS = 15
KEEP_ALIVE = b": waiting\n\n"

TurnHeader = Annotated[
    str | None, HeaderParameter(name="StoryState-Turn", description="The reply's turn, percent-encoded.")
]
ParentHeader = Annotated[
    str | None, HeaderParameter(name="StoryState-Parent", description="Where it begins. Default: inferred.")
]
ActivityHeader = Annotated[
    bool, HeaderParameter(name="StoryState-Activity", description="Also report the agents' calls and their results.")
]

KindHeader = Annotated[
    str | None,
    HeaderParameter(name="StoryState-Kind", description='`quiet` and `impersonate` act as `tool_choice: "none"`.'),
]
TrackingHeader = Annotated[
    str | None,
    HeaderParameter(name="StoryState-Tracking", description="How state changes: `auto`, `tools`, `after` or `both`."),
]
HistoryHeader = Annotated[
    str | None,
    HeaderParameter(
        name="StoryState-History", description="`client`, or `stored` if the request has only what is new."
    ),
]
CardHeader = Annotated[
    str | None,
    HeaderParameter(name="StoryState-Card", description="`service`, or `client` if the request has the card's text."),
]
WindowHeader = Annotated[
    int | None, HeaderParameter(name="StoryState-Context-Tokens", ge=1, le=10**9, description="The model's window.")
]
SpeakerHeader = Annotated[
    str | None,
    HeaderParameter(name="StoryState-Speaker", description="The member of the cast who replies, percent-encoded."),
]
OUTSIDE_THE_STORY = ("quiet", "impersonate")

_ERRORS = {500: ResponseSpec(ChatErrorAnswer, description="What went wrong, and the fix.", generate_examples=False)}


@dataclass
class _OpenAiOperation(Operation):
    """Says what a handler's signature cannot: every error has OpenAI's shape, and an answer may be a stream."""

    def __post_init__(self) -> None:
        responses: Any = self.responses
        responses["default"] = responses.pop("500")
        if self.request_body is not None:
            responses["200"].content["text/event-stream"] = OpenAPIMediaType(Schema(type=OpenAPIType.STRING))


class Chat(Controller):
    path = CONVERSATION
    tags = ["Chat"]
    exception_handlers = {Exception: chat_error_response}

    @get("/models", opt=END_USER, responses=_ERRORS, operation_class=_OpenAiOperation)
    async def list_models(self, request: ApiRequest, conversation_id: FromPath[str]) -> ModelList:
        """The models that the operator allows the tenant, or else those of the provider."""
        await request.conversation(conversation_id)
        assert request.auth.tenant is not None
        return ModelList("list", await TenantModels(request.services.attempts.models, request.auth.tenant).available())

    @post(
        "/chat/completions",
        opt=END_USER | LARGE_BODY | MENDED_BODY,
        status_code=200,
        responses=_ERRORS,
        operation_class=_OpenAiOperation,
    )
    async def complete_chat(
        self,
        request: ApiRequest,
        conversation_id: FromPath[str],
        data: JSONBody[ChatRequest],
        turn: TurnHeader = None,
        parent: ParentHeader = None,
        activity: ActivityHeader = False,
        kind: KindHeader = None,
        tracking: TrackingHeader = None,
        history: HistoryHeader = None,
        card: CardHeader = None,
        window: WindowHeader = None,
        speaker: SpeakerHeader = None,
    ) -> Response[ChatAnswer]:
        """OpenAI's chat completion, with the character's context added and its agents' tools run."""
        options = _options(tracking, history, card, window, speaker)
        ask = await _ask(request, conversation_id, data, (turn, parent), kind, options, show_activity=activity)
        attempt = await _attempt(request, ask)
        # Whoever waits for a whole answer under an Idempotency-Key will come back for it.
        goes_on_alone = ask.idempotency_key is not None and ask.records and not data.stream
        running = request.services.attempts.start(attempt, None if goes_on_alone else partial(_disconnection, request))
        return await (_streamed if data.stream else _whole)(request, attempt, running)

    @post(
        "/prompt",
        opt=PLAYER | LARGE_BODY | MENDED_BODY,
        status_code=200,
        exception_handlers={Exception: problem_response},
    )
    async def show_prompt(
        self,
        request: ApiRequest,
        conversation_id: FromPath[str],
        data: JSONBody[ChatRequest],
        turn: TurnHeader = None,
        parent: ParentHeader = None,
        kind: KindHeader = None,
        tracking: TrackingHeader = None,
        history: HistoryHeader = None,
        card: CardHeader = None,
        window: WindowHeader = None,
        speaker: SpeakerHeader = None,
    ) -> Response[PromptView]:
        """What the model would get for this chat request, piece by piece. It asks no model and changes nothing.

        A player key needs `manage`, and no binding.
        """
        if not request.auth.speaks_for_the_site:
            await request.conversation(conversation_id)
            raise Forbidden(
                "A prompt shows the character's definition. Use an author key, or an unbound one with `manage`."
            )
        ask = await _ask(
            request, conversation_id, data, (turn, parent), kind, _options(tracking, history, card, window, speaker)
        )
        attempt = await _attempt(request, ask)
        view: Any = msgspec.json.encode(await attempt.preview())
        return Response(view, media_type=MediaType.JSON, headers=_headers(attempt.place))


async def _ask(
    request: ApiRequest,
    conversation_id: str,
    data: ChatRequest,
    turn_and_parent: tuple[str | None, str | None],
    kind: str | None,
    options: ReplyOptions,
    *,
    show_activity: bool = False,
) -> Ask:
    assert request.auth.tenant is not None
    if kind and kind.lower() in OUTSIDE_THE_STORY:
        data.tool_choice = "none"
    turn, parent = map(_id_in, turn_and_parent)
    ask = Ask(
        tenant=request.auth.tenant,
        caller=request.caller,
        conversation=conversation_id,
        request=data,
        body=await request.body(),
        turn=turn,
        parent=parent,
        idempotency_key=request.idempotency_key,
        show_activity=show_activity,
        options=options,
    )
    return token_chats.restricted(request, ask) if request.auth.is_token else ask


async def _attempt(request: ApiRequest, ask: Ask) -> Attempt:
    try:
        return Attempt(ask, request.services.attempts.models, request.services.dispatcher)
    except ModelProblem:
        # A wrong conversation is the first thing to fix.
        await request.conversation(ask.conversation)
        raise


def _id_in(header: str | None, kind: str = "turn") -> str | None:
    if not header:
        return None
    try:
        return check_id(kind, unquote_to_bytes(header.encode("latin-1")).decode())
    except UnicodeError:
        raise Invalid(f"A {kind}'s id in a header must be UTF-8, percent-encoded.") from None


def _options(
    tracking: str | None, history: str | None, card: str | None, window: int | None, speaker: str | None
) -> ReplyOptions:
    return ReplyOptions(
        tracking=_choice("StoryState-Tracking", tracking, TrackingMode),
        history=_choice("StoryState-History", history, HistorySource),
        card=_choice("StoryState-Card", card, CardSource),
        context_tokens=window,
        speaker=_id_in(speaker, "character"),
    )


def _choice(name: str, header: str | None, kind: Any) -> Any:
    if header and header.lower() not in get_args(kind):
        raise Invalid(f"{name} is {header[:50]!r}, but must be one of: {', '.join(get_args(kind))}.")
    return header.lower() if header else None


async def _disconnection(request: ApiRequest) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def _whole(request: ApiRequest, attempt: Attempt, running: asyncio.Task[Json]) -> Response[Any]:
    answer = msgspec.json.encode(_shown(request, await asyncio.shield(running)))
    return Response(answer, media_type=MediaType.JSON, headers=_headers(attempt.place))


async def _streamed(request: ApiRequest, attempt: Attempt, running: asyncio.Task[Json]) -> Response[Any]:
    """The headers wait for the first chunk, so that a failure before it has a status of its own."""
    frame = await _next_frame(request, attempt)
    while frame == KEEP_ALIVE and attempt.place is None:
        frame = await _next_frame(request, attempt)
    if frame is None:
        await running
    return event_stream(_frames(request, attempt, running, frame), _headers(attempt.place))


async def _frames(
    request: ApiRequest, attempt: Attempt, running: asyncio.Task[Json], frame: bytes | None
) -> AsyncIterator[bytes]:
    while frame is not None:
        yield frame
        frame = await _next_frame(request, attempt)
    try:
        running.result()
    except Exception as error:
        yield _frame(chat_error(as_problem(request, error)))
    else:
        yield b"data: [DONE]\n\n"


async def _next_frame(request: ApiRequest, attempt: Attempt) -> bytes | None:
    with suppress(TimeoutError):
        async with asyncio.timeout(KEEP_ALIVE_SECONDS):
            chunk = await attempt.chunks.get()
        return None if chunk is None else _frame(_shown(request, chunk))
    return KEEP_ALIVE


def _shown(request: ApiRequest, completion: Json) -> Json:
    return token_views.completion(completion) if request.auth.is_token else completion


def _frame(value: Any) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode(value)


def _headers(place: Place | None) -> dict[str, str]:
    assert place is not None
    headers = {"StoryState-Turn": quote(place.turn), "StoryState-Parent-Source": place.source}
    return headers if place.parent is None else headers | {"StoryState-Parent": quote(place.parent)}


ROUTES = [Chat]
