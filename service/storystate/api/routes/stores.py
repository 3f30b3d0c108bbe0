from typing import Annotated, Any

from litestar import Controller, Response, get, patch, post, put
from litestar.params import FromPath, JSONBody, QueryParameter

from storystate.api.access import AUTHOR
from storystate.api.bodies import WHOLE_BODY
from storystate.api.parameters import CONVERSATION, IfMatch, ParentQuery, TurnQuery
from storystate.api.request import LARGE_BODY, ApiRequest, as_text
from storystate.contracts.stores import (
    DefaultChoice,
    DefaultSaved,
    ListStores,
    PatchStore,
    PreviewPatch,
    ReadStore,
    ReplaceStore,
    SaveDefault,
    StoreList,
    StoreUpload,
    StoreView,
)

ONE = "/{agent_id:str}"

Known = Annotated[
    list[str] | None, QueryParameter(description="`AGENT:ETAG` leaves that store out if it is unchanged.")
]
Preview = Annotated[bool, QueryParameter(description="Answer with the store as it would be, and change nothing.")]


class Stores(Controller):
    path = CONVERSATION + "/stores"
    tags = ["Stores"]
    opt = AUTHOR | LARGE_BODY

    @get()
    async def list_stores(
        self, request: ApiRequest, conversation_id: FromPath[str], turn: TurnQuery = None, known: Known = None
    ) -> Response[StoreList]:
        """The store of every agent in the character's config."""
        return await request.submit(conversation_id, ListStores(turn, known or []))

    @get(ONE)
    async def get_store(
        self, request: ApiRequest, conversation_id: FromPath[str], agent_id: FromPath[str], turn: TurnQuery = None
    ) -> Response[StoreView]:
        return await request.submit(conversation_id, ReadStore(agent_id, turn))

    @put(ONE, opt=as_text("store"))
    async def replace_store(
        self,
        request: ApiRequest,
        conversation_id: FromPath[str],
        agent_id: FromPath[str],
        data: JSONBody[StoreUpload],
        turn: TurnQuery = None,
        parent: ParentQuery = None,
        if_match: IfMatch = None,
    ) -> Response[StoreView]:
        operation = ReplaceStore(agent_id, request.take_text(), if_match, turn=turn, parent=parent)
        return await request.submit(conversation_id, operation)

    @patch(ONE, opt=as_text(WHOLE_BODY))
    async def patch_store(
        self,
        request: ApiRequest,
        conversation_id: FromPath[str],
        agent_id: FromPath[str],
        data: JSONBody[list[dict[str, Any]]],
        turn: TurnQuery = None,
        parent: ParentQuery = None,
        if_match: IfMatch = None,
        preview: Preview = False,
    ) -> Response[StoreView]:
        """Apply a JSON Patch (RFC 6902), whose paths begin inside `store`, whole or not at all."""
        kind = PreviewPatch if preview else PatchStore
        operation = kind(agent_id, request.take_text(), if_match, turn=turn, parent=parent)
        return await request.submit(conversation_id, operation)

    @post(ONE + "/default", status_code=200)
    async def save_default(
        self,
        request: ApiRequest,
        conversation_id: FromPath[str],
        agent_id: FromPath[str],
        data: JSONBody[DefaultChoice | None] = None,
        turn: TurnQuery = None,
    ) -> Response[DefaultSaved]:
        """Make this store the one that the character's new conversations start with."""
        return await request.submit(conversation_id, SaveDefault(agent_id, turn, (data or DefaultChoice()).begin))


ROUTES = [Stores]
