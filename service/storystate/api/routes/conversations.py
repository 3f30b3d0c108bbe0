from litestar import Controller, Response, delete, get, put
from litestar.params import FromPath, FromQuery, JSONBody

from storystate.api.access import AUTHOR, PLAYER, check_binding
from storystate.api.answers import answer
from storystate.api.parameters import PAGE_SIZE, Cursor, Limit, after_of, cursor_of
from storystate.api.request import ApiRequest
from storystate.contracts.conversations import (
    ConversationPage,
    ConversationView,
    CreateConversation,
    DeleteConversation,
)
from storystate.contracts.names import check_id
from storystate.errors import Forbidden
from storystate.storage.redis.transaction import until_fresh
from storystate.storage.state.listing import list_conversations

ONE = "/{conversation_id:str}"


class Conversations(Controller):
    path = "/v1/conversations"
    tags = ["Conversations"]

    @get(opt=AUTHOR)
    async def list_conversations(
        self,
        request: ApiRequest,
        character: FromQuery[str | None] = None,
        user: FromQuery[str | None] = None,
        cursor: Cursor = None,
        limit: Limit = PAGE_SIZE,
    ) -> ConversationPage:
        after = after_of(cursor, str)
        found, end = await list_conversations(request.database, request.namespace, character, user, after, limit)
        return ConversationPage(found, cursor_of(end))

    @put(ONE, opt=PLAYER)
    async def create_conversation(
        self, request: ApiRequest, conversation_id: FromPath[str], data: JSONBody[CreateConversation]
    ) -> Response[ConversationView]:
        """Begin a conversation, or fork one with `from`. Repeating the request changes nothing."""
        key = request.auth
        if key.is_bound:
            # Naming another user would open that user's shared stores.
            if data.user not in (None, key.user):
                raise Forbidden(f"This key cannot act for the user {data.user!r}. Leave `user` out.")
            data.user = key.user
        if data.source is not None:
            await check_binding(request, data.source.conversation)
        return await request.submit(check_id("conversation", conversation_id), data)

    @get(ONE, opt=PLAYER)
    @until_fresh
    async def get_conversation(self, request: ApiRequest, conversation_id: FromPath[str]) -> Response[ConversationView]:
        conversation = await request.conversation(conversation_id)
        return answer(conversation.record.view(), await conversation.head_etag())

    @delete(ONE, opt=AUTHOR)
    async def delete_conversation(self, request: ApiRequest, conversation_id: FromPath[str]) -> Response[None]:
        """Stores with the scope `user` stay."""
        return await request.submit(conversation_id, DeleteConversation())


ROUTES = [Conversations]
