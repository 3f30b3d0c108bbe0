from typing import Annotated, Literal

import msgspec
from litestar import Controller, Response, delete, get, patch, post
from litestar.params import FromPath, JSONBody, QueryParameter

from storystate.api import token_views
from storystate.api.access import END_USER, PLAYER
from storystate.api.answers import answer
from storystate.api.bodies import Batch
from storystate.api.pages import PAGE_BYTES
from storystate.api.parameters import (
    CONVERSATION,
    PAGE_SIZE,
    Cursor,
    Limit,
    ParentQuery,
    TurnQuery,
    after_of,
    cursor_of,
)
from storystate.api.request import LARGE_BODY, ApiRequest, batch
from storystate.contracts.messages import (
    SPOKEN_ROLES,
    AddMessages,
    DeleteMessage,
    EditMessage,
    Message,
    MessageEdit,
    MessagePage,
    MessagesAdded,
)
from storystate.storage.redis.transaction import until_fresh
from storystate.storage.state.messages import Messages


class MessageRoutes(Controller):
    path = CONVERSATION + "/messages"
    tags = ["Messages"]
    opt = END_USER | LARGE_BODY

    @post(opt=PLAYER | batch(Batch("messages", "batch_messages")), status_code=200)
    async def add_messages(
        self,
        request: ApiRequest,
        conversation_id: FromPath[str],
        data: JSONBody[AddMessages],
        turn: TurnQuery = None,
        parent: ParentQuery = None,
    ) -> Response[MessagesAdded]:
        """Record messages for history search. One whose id is on the branch already is skipped."""
        data.turn, data.parent = data.turn or turn, data.parent or parent
        return await request.submit(conversation_id, data)

    @get()
    @until_fresh
    async def list_messages(
        self,
        request: ApiRequest,
        conversation_id: FromPath[str],
        turn: TurnQuery = None,
        order: Annotated[Literal["oldest", "newest"], QueryParameter(description="Which come first.")] = "oldest",
        cursor: Cursor = None,
        limit: Limit = PAGE_SIZE,
    ) -> Response[MessagePage]:
        """The messages of one branch."""
        conversation = await request.conversation(conversation_id)
        await conversation.visit(turn)
        after = after_of(cursor, int)
        messages, end = await Messages(conversation).page(after, limit, reverse=order == "newest", room=PAGE_BYTES)
        if request.auth.is_token:
            messages = [token_views.message(each) for each in messages if each.role in SPOKEN_ROLES]
        return answer(MessagePage(conversation.turn_id, messages, cursor_of(end)))

    @patch("/{message_id:str}")
    async def edit_message(
        self,
        request: ApiRequest,
        conversation_id: FromPath[str],
        message_id: FromPath[str],
        data: JSONBody[MessageEdit],
    ) -> Response[Message]:
        """The edit holds on every branch, and changes no store."""
        await request.moderate("message", data.content)
        edited = await request.submit(conversation_id, EditMessage(message_id, data.content))
        if request.auth.is_token:
            return answer(token_views.message(msgspec.json.decode(edited.content, type=Message)))
        return edited

    @delete("/{message_id:str}")
    async def delete_message(
        self, request: ApiRequest, conversation_id: FromPath[str], message_id: FromPath[str]
    ) -> Response[None]:
        """The message goes from every branch, and no store changes."""
        return await request.submit(conversation_id, DeleteMessage(message_id))


ROUTES = [MessageRoutes]
