from collections.abc import AsyncIterator

from litestar import Controller, MediaType, delete, get, patch
from litestar.openapi import ResponseSpec
from litestar.params import FromPath, JSONBody
from litestar.response import Stream

from storystate import json_streams
from storystate.api.access import AUTHOR, AUTHOR_OR_OPERATOR
from storystate.api.parameters import TenantQuery
from storystate.api.problems import STEPWISE
from storystate.api.request import ApiRequest
from storystate.contracts.names import check_id
from storystate.contracts.stores import ListStores, StoreList
from storystate.contracts.users import UserChange, UserExport, UserView
from storystate.fairness import loading
from storystate.json_streams import Pieces
from storystate.storage import deletion, users
from storystate.storage.redis.transaction import until_fresh
from storystate.storage.state.conversation import Conversation
from storystate.storage.tenancy import usage_reports, user_limits

# A conversation up to this size is read whole before it is sent, so it can be read again if it goes meanwhile.
WHOLE_BYTES = 4 * 1024 * 1024
_EXPORT = ResponseSpec(UserExport, generate_examples=False, description="All that is held about the user.")


class Users(Controller):
    path = "/v1/users/{user:str}"
    tags = ["Users"]
    opt = AUTHOR

    @get(responses={200: _EXPORT}, media_type=MediaType.JSON)
    async def export_user(self, request: ApiRequest, user: FromPath[str]) -> Stream:
        """The user's conversations with every branch, the stores that these share, keys, limits and usage."""
        database, namespace = request.database, request.namespace
        await users.check_known(database, namespace, user)
        ids = await users.conversation_ids(database, namespace, user)
        keys = await users.bound_keys(database, namespace, user, ids)
        limits = await user_limits.of_user(database, namespace, user)
        usage = await usage_reports.entries_of(database, namespace, user)
        pieces = json_streams.with_lists(
            UserExport(user, keys, [], [], limits, usage),
            shared=users.shared_stores(database, namespace, user),
            conversations=_conversations(request, user, ids),
        )
        chunks = json_streams.in_chunks(pieces, loading.FREE_BYTES)
        # Once the answer has begun, a failure can only break it off. Most failures would show with the first chunk.
        return Stream(json_streams.after(await anext(chunks), chunks), media_type=MediaType.JSON)

    @patch(opt=AUTHOR_OR_OPERATOR)
    async def change_user(
        self, request: ApiRequest, user: FromPath[str], data: JSONBody[UserChange], tenant: TenantQuery = None
    ) -> UserView:
        """Set the user's own limits, which hold with any credential. The user need not have a conversation yet."""
        caller = await request.caller_in(tenant)
        limits = await user_limits.change(request.database, caller, check_id("user", user), data.limits)
        request.services.forget_access()
        return UserView(user, limits)

    @delete(opt=STEPWISE)
    async def erase_user(self, request: ApiRequest, user: FromPath[str]) -> None:
        """Deletes all that the export shows, with waiting jobs and kept answers. Snapshots and the AOF follow."""
        await users.check_known(request.database, request.namespace, user)
        await deletion.erase_user(request.database, request.namespace, user)
        request.services.forget_access()


async def _conversations(request: ApiRequest, user: str, ids: list[str]) -> AsyncIterator[Pieces]:
    """Those that have been deleted meanwhile are left out."""
    for conversation_id in ids:
        if pieces := await _conversation(request, user, conversation_id):
            yield pieces


@until_fresh
async def _conversation(request: ApiRequest, user: str, conversation_id: str) -> Pieces | None:
    conversation = await Conversation.find(request.database, request.caller, conversation_id)
    if conversation is None or conversation.record.user != user:
        return None
    room = loading.MUCH if conversation.record.bytes > loading.FREE_BYTES else 0
    await loading.make_room(room)
    stores = await request.services.dispatcher.to_conversation(request.caller, conversation_id, ListStores(None))
    if stores.status == 404:
        return None
    chunks = json_streams.in_chunks(users.whole_conversation(conversation, stores.decode(StoreList)), WHOLE_BYTES)
    return json_streams.after(await anext(chunks), _each_in_room(chunks, room))


async def _each_in_room(chunks: Pieces, room: int) -> Pieces:
    """Sending a chunk gives the room back."""
    await loading.make_room(room)
    async for chunk in chunks:
        yield chunk
        await loading.make_room(room)


ROUTES = [Users]
