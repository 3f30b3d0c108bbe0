from litestar import Controller, Response, delete, get, put
from litestar.params import FromPath, JSONBody

from storystate.api.access import PLAYER
from storystate.api.answers import answer
from storystate.api.parameters import CONVERSATION, PAGE_SIZE, Cursor, IfMatch, Limit, after_of, cursor_of
from storystate.api.request import ApiRequest
from storystate.contracts.conversations import DiscardTurn, Head, MoveHead, TurnPage
from storystate.storage.redis.transaction import until_fresh


class Turns(Controller):
    path = CONVERSATION
    tags = ["Turns"]
    opt = PLAYER

    @get("/head")
    @until_fresh
    async def get_head(self, request: ApiRequest, conversation_id: FromPath[str]) -> Response[Head]:
        conversation = await request.conversation(conversation_id)
        return answer(Head(conversation.record.head), await conversation.head_etag())

    @put("/head")
    async def move_head(
        self, request: ApiRequest, conversation_id: FromPath[str], data: JSONBody[Head], if_match: IfMatch = None
    ) -> Response[Head]:
        """Stores, agent files and messages follow. If-Match takes the head's ETag or its turn id."""
        return await request.submit(conversation_id, MoveHead(data.turn, if_match))

    @get("/turns")
    @until_fresh
    async def list_turns(
        self, request: ApiRequest, conversation_id: FromPath[str], cursor: Cursor = None, limit: Limit = PAGE_SIZE
    ) -> Response[TurnPage]:
        """The tree, oldest turn first."""
        conversation = await request.conversation(conversation_id)
        turns, end = await conversation.turns.page(after_of(cursor, int), limit)
        return answer(TurnPage(conversation.record.head, turns, cursor_of(end)), await conversation.head_etag())

    @delete("/turns/{turn_id:str}")
    async def discard_turn(
        self, request: ApiRequest, conversation_id: FromPath[str], turn_id: FromPath[str]
    ) -> Response[None]:
        """Discard a leaf for good. If it is the head, its parent becomes the head."""
        return await request.submit(conversation_id, DiscardTurn(turn_id))


ROUTES = [Turns]
