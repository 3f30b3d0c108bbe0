from litestar import Controller, Response, delete, get, post, put
from litestar.openapi import ResponseSpec
from litestar.params import FromPath, JSONBody

from storystate.api.access import AUTHOR, END_USER, PLAYER
from storystate.api.answers import answer
from storystate.api.parameters import CONVERSATION, PAGE_SIZE, Cursor, IfMatch, Limit, after_of, cursor_of
from storystate.api.request import ApiRequest
from storystate.contracts.changes import ListChanges, TurnChanges
from storystate.contracts.conversations import DiscardTurn, Head, MoveHead, TurnPage, TurnView
from storystate.contracts.tracking import TrackRequest, TrackTurn
from storystate.storage.redis.transaction import until_fresh

_STILL_PENDING = ResponseSpec(TurnView, description="The pass goes on.", generate_examples=False)


class Turns(Controller):
    path = CONVERSATION
    tags = ["Turns"]
    opt = PLAYER

    @get("/head", opt=END_USER)
    @until_fresh
    async def get_head(self, request: ApiRequest, conversation_id: FromPath[str]) -> Response[Head]:
        conversation = await request.conversation(conversation_id)
        return answer(Head(conversation.record.head), await conversation.head_etag())

    @put("/head", opt=END_USER)
    async def move_head(
        self, request: ApiRequest, conversation_id: FromPath[str], data: JSONBody[Head], if_match: IfMatch = None
    ) -> Response[Head]:
        """Stores, agent files and messages follow. If-Match takes the head's ETag or its turn id."""
        return await request.submit(conversation_id, MoveHead(data.turn, if_match))

    @get("/turns", opt=END_USER)
    @until_fresh
    async def list_turns(
        self, request: ApiRequest, conversation_id: FromPath[str], cursor: Cursor = None, limit: Limit = PAGE_SIZE
    ) -> Response[TurnPage]:
        """The tree, oldest turn first."""
        conversation = await request.conversation(conversation_id)
        turns, end = await conversation.turns.page(after_of(cursor, int), limit)
        return answer(TurnPage(conversation.record.head, turns, cursor_of(end)), await conversation.head_etag())

    @get("/turns/{turn_id:str}/changes", opt=AUTHOR)
    async def list_changes(
        self, request: ApiRequest, conversation_id: FromPath[str], turn_id: FromPath[str]
    ) -> Response[TurnChanges]:
        """What the turn changed in the conversation's stores, item by item, and what caused each change."""
        return await request.submit(conversation_id, ListChanges(turn_id))

    @delete("/turns/{turn_id:str}")
    async def discard_turn(
        self, request: ApiRequest, conversation_id: FromPath[str], turn_id: FromPath[str]
    ) -> Response[None]:
        """Discard a leaf for good. If it is the head, its parent becomes the head."""
        return await request.submit(conversation_id, DiscardTurn(turn_id))

    @post("/turns/{turn_id:str}/track", status_code=200, responses={202: _STILL_PENDING})
    async def track_turn(
        self,
        request: ApiRequest,
        conversation_id: FromPath[str],
        turn_id: FromPath[str],
        data: JSONBody[TrackRequest | None] = None,
    ) -> Response[TurnView]:
        """Have a model find what the turn's messages changed in the state, unless that is done, and wait for it."""
        caller, dispatcher = request.caller, request.services.dispatcher
        operation = TrackTurn(turn_id, data.model if data else None)
        (await dispatcher.to_conversation(caller, conversation_id, operation, request.idempotency_key)).checked()
        turn = await dispatcher.tracked_turn(caller, conversation_id, turn_id)
        return Response(turn, status_code=202 if turn.tracking == "pending" else 200)


ROUTES = [Turns]
