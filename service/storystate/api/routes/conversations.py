from secrets import token_hex
from typing import Annotated, Literal

from litestar import Controller, Response, delete, get, patch, post, put
from litestar.params import FromPath, FromQuery, JSONBody, QueryParameter

from storystate.api.access import END_USER, MANAGER, check_binding
from storystate.api.answers import answer
from storystate.api.pages import in_steps
from storystate.api.parameters import PAGE_SIZE, Cursor, Limit, after_of, cursor_of
from storystate.api.request import ApiRequest
from storystate.contracts.conversations import (
    ChangeConversation,
    ConversationPage,
    ConversationView,
    CreateConversation,
    DeleteConversation,
    Persona,
)
from storystate.contracts.names import check_id
from storystate.errors import Forbidden
from storystate.storage.keys import digest
from storystate.storage.redis.transaction import until_fresh
from storystate.storage.state.listing import Listing
from storystate.storage.state.overview import overview

ONE = "/{conversation_id:str}"


class Conversations(Controller):
    path = "/v1/conversations"
    tags = ["Conversations"]

    @get(opt=MANAGER)
    async def list_conversations(
        self,
        request: ApiRequest,
        character: FromQuery[str | None] = None,
        user: FromQuery[str | None] = None,
        order: Annotated[Literal["id", "recent"], QueryParameter(description="`recent` goes by `updated`.")] = "id",
        cursor: Cursor = None,
        limit: Limit = PAGE_SIZE,
    ) -> Response[ConversationPage]:
        """Those within the binding. A player key needs `manage`."""
        key = request.auth
        if key.user is not None and user not in (None, key.user):
            raise Forbidden(f"This key cannot act for the user {user!r}. Leave `user` out.")
        listing = Listing(request.database, request.caller, character, key.user or user)
        if key.conversation is not None:
            return answer(ConversationPage(await listing.named([key.conversation]), None))
        if order == "recent":
            found, position = await in_steps(listing.by_recency, after_of(cursor, tuple[int, str]), limit)
            return answer(ConversationPage(found, cursor_of(position)))
        found, end = await in_steps(listing.by_id, after_of(cursor, str), limit)
        return answer(ConversationPage(found, cursor_of(end)))

    @put(ONE, opt=END_USER)
    async def create_conversation(
        self, request: ApiRequest, conversation_id: FromPath[str], data: JSONBody[CreateConversation]
    ) -> Response[ConversationView]:
        """Begin a conversation, or fork one with `from`. Repeating the request changes nothing."""
        return await request.submit(check_id("conversation", conversation_id), await permitted(request, data))

    @post(opt=END_USER, status_code=200)
    async def begin_conversation(
        self, request: ApiRequest, data: JSONBody[CreateConversation]
    ) -> Response[ConversationView]:
        """As PUT, under an id that the service makes."""
        key, idempotency_key = request.auth, request.idempotency_key
        if key.conversation is not None:
            raise Forbidden(f"This key is bound to the conversation {key.conversation!r}. PUT that one.")
        # A retry must come to the same conversation, where its answer is kept.
        made = digest(key.user or data.user or "", idempotency_key)[:24] if idempotency_key else token_hex(12)
        return await request.submit(made, await permitted(request, data))

    @patch(ONE, opt=END_USER)
    async def change_conversation(
        self, request: ApiRequest, conversation_id: FromPath[str], data: JSONBody[ChangeConversation]
    ) -> Response[ConversationView]:
        await _moderate(request, data)
        return await request.submit(conversation_id, data)

    @get(ONE, opt=END_USER)
    @until_fresh
    async def get_conversation(self, request: ApiRequest, conversation_id: FromPath[str]) -> Response[ConversationView]:
        conversation = await request.conversation(conversation_id)
        await conversation.visit()
        return answer(await overview(conversation), await conversation.head_etag())

    @delete(ONE, opt=MANAGER)
    async def delete_conversation(self, request: ApiRequest, conversation_id: FromPath[str]) -> Response[None]:
        """Stores with the scope `user` stay. A player key needs `manage`."""
        return await request.submit(conversation_id, DeleteConversation())


async def permitted(request: ApiRequest, data: CreateConversation) -> CreateConversation:
    key = request.auth
    if key.is_bound:
        # Naming another user would open that user's shared stores.
        if data.user not in (None, key.user):
            raise Forbidden(f"This key cannot act for the user {data.user!r}. Leave `user` out.")
        data.user = key.user
    if data.character is not None:
        request.caller.check_character(data.character)
    if data.source is not None:
        await check_binding(request, data.source.conversation)
    await _moderate(request, data)
    return data


async def _moderate(request: ApiRequest, data: CreateConversation | ChangeConversation) -> None:
    persona = (data.persona.name, data.persona.description or "") if isinstance(data.persona, Persona) else ()
    await request.moderate("title or persona", data.title if isinstance(data.title, str) else "", *persona)


ROUTES = [Conversations]
