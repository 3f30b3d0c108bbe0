"""The chat endpoint for every character. It finds or makes the conversation, and then replies as that one's would."""

from typing import Annotated
from urllib.parse import quote

from litestar import Controller, Response, get, post
from litestar.di import NamedDependency
from litestar.params import FromPath, HeaderParameter, JSONBody
from msgspec.structs import asdict

from storystate.api.access import END_USER
from storystate.api.chat_errors import chat_error_response
from storystate.api.chat_headers import CHOICES, ActivityHeader, Choices, id_in
from storystate.api.request import LARGE_BODY, MENDED_BODY, ApiRequest
from storystate.api.routes.chat import CHAT_ERRORS, MODEL, OpenAiOperation, ask_of, reply_to
from storystate.api.routes.conversations import permitted
from storystate.chat.ask import Ask
from storystate.contracts.chat import CharacterChatRequest, ChatAnswer, ModelEntry, ModelList
from storystate.contracts.conversations import CreateConversation
from storystate.contracts.names import MAX_ID_LENGTH, check_id
from storystate.errors import Conflict, NotFound
from storystate.models.client import TenantModels
from storystate.models.failures import ModelProblem
from storystate.storage.redis import indexes
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.record import ConversationRecord, kept_id
from storystate.storage.tenancy.characters import existing

# OpenAI's list has no pages.
MAX_LISTED = 10_000

ConversationHeader = Annotated[
    str | None,
    HeaderParameter(
        name="StoryState-Conversation",
        description="Percent-encoded, and made if it is missing. Default: the one kept for this user and character.",
    ),
]


class OneAddress(Controller):
    path = "/v1"
    tags = ["Chat"]
    exception_handlers = {Exception: chat_error_response}
    dependencies = CHOICES

    @get("/models", opt=END_USER, responses=CHAT_ERRORS, operation_class=OpenAiOperation)
    async def list_characters_as_models(self, request: ApiRequest) -> ModelList:
        """The characters that the key or token may chat with."""
        return ModelList("list", [asdict(_entry(name)) for name in await _characters(request)])

    @get(MODEL, opt=END_USER, responses=CHAT_ERRORS, operation_class=OpenAiOperation)
    async def get_character_as_model(self, request: ApiRequest, model: FromPath[str]) -> ModelEntry:
        """One entry of that list. As in a chat request, a provider's model may follow the character."""
        name = model.removeprefix("/")
        character, _, providers = name.partition("/")
        if character not in await _characters(request, character):
            raise _no_character(character)
        if providers:
            assert request.auth.tenant is not None
            TenantModels(request.services.models, request.auth.tenant).choose(providers)
        return _entry(name)

    @post(
        "/chat/completions",
        opt=END_USER | LARGE_BODY | MENDED_BODY,
        status_code=200,
        responses=CHAT_ERRORS,
        operation_class=OpenAiOperation,
    )
    async def chat_with_character(
        self,
        request: ApiRequest,
        data: JSONBody[CharacterChatRequest],
        choices: NamedDependency[Choices],
        conversation: ConversationHeader = None,
        activity: ActivityHeader = False,
    ) -> Response[ChatAnswer]:
        """A conversation's chat completion, where `model` names the character. The answer names the conversation."""
        key = request.auth
        # No character's id has a slash, so any later one is part of the provider's name for its model.
        character, _, data.model = data.model.partition("/")
        request.caller.check_character(character[: MAX_ID_LENGTH + 1])
        user = key.user or (check_id("user", data.user) if data.user else None)
        named = id_in(conversation, "conversation") or key.conversation or kept_id(request.caller, user, character)
        if key.conversation not in (None, named):
            raise NotFound.named("conversation", named)
        ask = await ask_of(request, named, data, choices, show_activity=activity)
        _check_match(await _find_or_make(request, ask, character, user), character, user)
        response = await reply_to(request, ask)
        response.set_header("StoryState-Conversation", quote(named))
        return response


def _entry(name: str) -> ModelEntry:
    return ModelEntry(name, "model", 0, "storystate")


def _no_character(character: str) -> ModelProblem:
    return ModelProblem(
        404,
        "model_not_found",
        f"There is no character {character[:MAX_ID_LENGTH]!r}. "
        "`model` is CHARACTER or CHARACTER/PROVIDER-MODEL, and /v1/models lists the characters.",
    )


async def _characters(request: ApiRequest, wanted: str | None = None) -> list[str]:
    """Those that the key may chat with. Any but the one `wanted` may be left out."""
    key, database = request.auth, request.database
    if key.conversation is not None and (bound := await Conversation.peek(database, key.caller, key.conversation)):
        return [bound.record.character] if bound.record.is_open_to(key.caller) else []
    if key.characters is not None:
        return await existing(database, key.caller, sorted(key.characters))
    if wanted is not None:
        return await existing(database, key.caller, [wanted])
    return (await indexes.page(database, request.namespace.characters, None, MAX_LISTED))[0]


async def _find_or_make(request: ApiRequest, ask: Ask, character: str, user: str | None) -> ConversationRecord:
    try:
        return (await request.conversation(ask.conversation)).record
    except NotFound:
        pass
    if not await existing(request.database, ask.caller, [character]):
        raise _no_character(character)
    # A request that no model would be asked for leaves no conversation behind.
    TenantModels(request.services.models, ask.tenant).choose(ask.request.model)
    creation = await permitted(request, CreateConversation(character, user))
    # Not `request.submit`, since the Idempotency-Key is the reply's.
    made = await request.services.dispatcher.to_conversation(ask.caller, ask.conversation, creation)
    # If it exists after all, opening it tells a bound key no more than any route does.
    if made.status != Conflict.status:
        made.checked()
    return (await request.conversation(ask.conversation)).record


def _check_match(record: ConversationRecord, character: str, user: str | None) -> None:
    if record.character != character:
        raise Conflict(
            f"The conversation {record.id!r} is with the character {record.character!r}. "
            "Name that one as `model`, or another conversation in StoryState-Conversation."
        )
    if user not in (None, record.user):
        raise Conflict(
            f"The conversation {record.id!r} is not that of the user {user!r}. "
            "Leave `user` out, or name another conversation in StoryState-Conversation."
        )


ROUTES = [OneAddress]
