import asyncio
import dataclasses
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import quote

import msgspec
from litestar import Controller, MediaType, Response, get, post
from litestar.di import NamedDependency
from litestar.openapi import ResponseSpec
from litestar.openapi.spec import OpenAPIMediaType, OpenAPIType, Operation, Schema
from litestar.params import FromPath, JSONBody

from storystate import pacing
from storystate.api import token_chats, token_views
from storystate.api.access import END_USER, PLAYER
from storystate.api.answers import answer, finite_event_stream
from storystate.api.chat_errors import chat_error, chat_error_response
from storystate.api.chat_headers import CHOICES, ActivityHeader, Choices
from storystate.api.parameters import CONVERSATION
from storystate.api.problems import as_problem, problem_response
from storystate.api.request import LARGE_BODY, MENDED_BODY, ApiRequest
from storystate.chat.ask import Ask
from storystate.chat.attempt import Attempt
from storystate.chat.outbox import Outbox
from storystate.contracts.chat import ChatAnswer, ChatErrorAnswer, ChatRequest, ModelEntry, ModelList, Place
from storystate.contracts.prompts import PromptView
from storystate.contracts.tenants import Provider
from storystate.errors import Forbidden
from storystate.fairness import loading
from storystate.models.client import TenantModels
from storystate.models.completion import Json
from storystate.models.failures import ModelProblem
from storystate.prompts import weight_of

# For showing a prompt before there is anyone to send it to.
NO_PROVIDER = Provider("", model="none")
MODEL = "/models/{model:path}"
KEEP_ALIVE_SECONDS = 15
KEEP_ALIVE = b": waiting\n\n"

CHAT_ERRORS = {500: ResponseSpec(ChatErrorAnswer, description="What went wrong, and the fix.", generate_examples=False)}


@dataclass
class OpenAiOperation(Operation):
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
    dependencies = CHOICES

    @get("/models", opt=END_USER, responses=CHAT_ERRORS, operation_class=OpenAiOperation)
    async def list_models(self, request: ApiRequest, conversation_id: FromPath[str]) -> ModelList:
        """The models that the operator allows the tenant, or else those of the provider."""
        return ModelList("list", await _models(request, conversation_id))

    @get(MODEL, opt=END_USER, responses=CHAT_ERRORS, operation_class=OpenAiOperation)
    async def get_model(
        self, request: ApiRequest, conversation_id: FromPath[str], model: FromPath[str]
    ) -> Response[ModelEntry]:
        """One entry of that list."""
        name = model.removeprefix("/")
        for entry in await _models(request, conversation_id):
            if entry.get("id") == name:
                return answer(entry)
        raise ModelProblem(404, "model_not_found", f"There is no model {name[:200]!r}. GET /models for the list.")

    @post(
        "/chat/completions",
        opt=END_USER | LARGE_BODY | MENDED_BODY,
        status_code=200,
        responses=CHAT_ERRORS,
        operation_class=OpenAiOperation,
    )
    async def complete_chat(
        self,
        request: ApiRequest,
        conversation_id: FromPath[str],
        data: JSONBody[ChatRequest],
        choices: NamedDependency[Choices],
        activity: ActivityHeader = False,
    ) -> Response[ChatAnswer]:
        """OpenAI's chat completion, with the character's context added and its agents' tools run."""
        return await reply_to(request, await ask_of(request, conversation_id, data, choices, show_activity=activity))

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
        choices: NamedDependency[Choices],
    ) -> Response[PromptView]:
        """What the model would get for this chat request, piece by piece. It asks no model and changes nothing.

        A player key needs `manage`, and no binding.
        """
        if not request.auth.speaks_for_the_site:
            await request.conversation(conversation_id)
            raise Forbidden(
                "A prompt shows the character's definition. Use an author key, or an unbound one with `manage`."
            )
        ask = await ask_of(request, conversation_id, data, choices)
        if not (ask.tenant.provider or request.services.models.settings.provider):
            ask = dataclasses.replace(ask, tenant=msgspec.structs.replace(ask.tenant, provider=NO_PROVIDER))
        attempt = await _attempt(request, ask)
        view: Any = msgspec.json.encode(await attempt.preview())
        return Response(view, media_type=MediaType.JSON, headers=_headers(attempt.place))


async def reply_to(request: ApiRequest, ask: Ask) -> Response[ChatAnswer]:
    # A reply takes too long to hold room that reads wait for. What it loads is bounded by the model's window.
    loading.loader.set(None)
    limited = await request.services.user_gate.limited_user(request.scope, ask.conversation)
    attempt = await _attempt(request, dataclasses.replace(ask, limited_user=limited) if limited else ask)
    # Whoever waits for a whole answer under an Idempotency-Key will come back for it.
    goes_on_alone = ask.idempotency_key is not None and ask.records and not ask.request.stream
    running = request.services.attempts.start(attempt, None if goes_on_alone else partial(_disconnection, request))
    return await (_streamed if ask.request.stream else _whole)(request, attempt, running)


async def ask_of(
    request: ApiRequest, conversation_id: str, data: ChatRequest, choices: Choices, *, show_activity: bool = False
) -> Ask:
    assert request.auth.tenant is not None
    if choices.is_outside_the_story:
        data.tool_choice = "none"
    ask = Ask(
        tenant=request.auth.tenant,
        caller=request.caller,
        conversation=conversation_id,
        request=data,
        body=await request.body(),
        turn=choices.turn,
        parent=choices.parent,
        idempotency_key=request.idempotency_key,
        show_activity=show_activity,
        options=choices.options,
    )
    return await token_chats.restricted(request, ask) if request.auth.is_token else ask


async def _models(request: ApiRequest, conversation_id: str) -> list[Json]:
    await request.conversation(conversation_id)
    assert request.auth.tenant is not None
    return await TenantModels(request.services.models, request.auth.tenant).available()


async def _attempt(request: ApiRequest, ask: Ask) -> Attempt:
    try:
        services = request.services
        return await pacing.aside(weight_of(ask.request, ask.body), Attempt, ask, services.models, services.dispatcher)
    except ModelProblem:
        # A wrong conversation is the first thing to fix.
        await request.conversation(ask.conversation)
        raise


async def _disconnection(request: ApiRequest) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def _whole(request: ApiRequest, attempt: Attempt, running: asyncio.Task[Json]) -> Response[Any]:
    content = msgspec.json.encode(_shown(request, await asyncio.shield(running)))
    return Response(content, media_type=MediaType.JSON, headers=_headers(attempt.place))


async def _streamed(request: ApiRequest, attempt: Attempt, running: asyncio.Task[Json]) -> Response[Any]:
    """The headers wait for the first chunk, so that a failure before it has a status of its own."""
    chunks = await attempt.chunks.take(KEEP_ALIVE_SECONDS)
    while not (chunks or attempt.chunks.is_closed or attempt.place):
        chunks = await attempt.chunks.take(KEEP_ALIVE_SECONDS)
    if attempt.chunks.is_closed and not chunks:
        await running
    return finite_event_stream(_frames(request, attempt.chunks, running, chunks), _headers(attempt.place))


async def _frames(
    request: ApiRequest, outbox: Outbox, running: asyncio.Task[Json], chunks: list[Json]
) -> AsyncIterator[bytes]:
    while chunks or not outbox.is_closed:
        yield b"".join([_frame(_shown(request, chunk)) for chunk in chunks]) or KEEP_ALIVE
        chunks = await outbox.take(KEEP_ALIVE_SECONDS)
    try:
        running.result()
    except Exception as error:
        yield _frame(chat_error(as_problem(request, error)))
    else:
        yield b"data: [DONE]\n\n"


def _shown(request: ApiRequest, completion: Json) -> Json:
    return token_views.completion(completion) if request.auth.is_token else completion


def _frame(value: Any) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode(value)


def _headers(place: Place | None) -> dict[str, str]:
    assert place is not None
    headers = {"StoryState-Turn": quote(place.turn), "StoryState-Parent-Source": place.source}
    return headers if place.parent is None else headers | {"StoryState-Parent": quote(place.parent)}


ROUTES = [Chat]
