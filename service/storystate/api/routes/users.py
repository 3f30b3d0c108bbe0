from collections.abc import AsyncIterator

from litestar import Controller, MediaType, delete, get, patch
from litestar.openapi import ResponseSpec
from litestar.params import FromPath, JSONBody
from litestar.response import Stream

from storystate import exact_json
from storystate.api.access import AUTHOR
from storystate.api.problems import STEPWISE
from storystate.api.request import ApiRequest
from storystate.contracts.names import check_id
from storystate.contracts.stores import ListStores, StoreList
from storystate.contracts.users import UserChange, UserExport, UserView
from storystate.storage import deletion, users
from storystate.storage.redis.transaction import Stale, until_fresh
from storystate.storage.state.conversation import Conversation
from storystate.storage.tenancy import usage_reports, user_limits

# Where they are streamed into the document.
CONVERSATIONS = b'"conversations":['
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
        export = UserExport(user, keys, await users.export_shared(database, namespace, user), [])
        export.limits = await user_limits.of_user(database, namespace, user)
        export.usage = await usage_reports.entries_of(database, namespace, user)
        opening, _, closing = exact_json.encode(export).rpartition(CONVERSATIONS)
        conversations = _conversations(request, user, ids)
        # Once the answer has begun, a failure can only break it off. Most failures would show with the first.
        first = await anext(conversations, b"")
        return Stream(_document(opening + CONVERSATIONS + first, conversations, closing), media_type=MediaType.JSON)

    @patch()
    async def change_user(self, request: ApiRequest, user: FromPath[str], data: JSONBody[UserChange]) -> UserView:
        """Set the user's own limits, which hold with any credential. The user need not have a conversation yet."""
        limits = await user_limits.change(request.database, request.caller, check_id("user", user), data.limits)
        request.services.key_ring.forget()
        request.services.user_gate.forget()
        return UserView(user, limits)

    @delete(opt=STEPWISE)
    async def erase_user(self, request: ApiRequest, user: FromPath[str]) -> None:
        """Deletes all that the export shows, with waiting jobs and kept answers. Snapshots and the AOF follow."""
        await users.check_known(request.database, request.namespace, user)
        await deletion.erase_user(request.database, request.namespace, user)
        request.services.key_ring.forget()
        request.services.user_gate.forget()


async def _conversations(request: ApiRequest, user: str, ids: list[str]) -> AsyncIterator[bytes]:
    """One at a time, which bounds the memory. Those that have been deleted meanwhile are left out."""
    for conversation_id in ids:
        if exported := await _conversation(request, user, conversation_id):
            yield exported


@until_fresh
async def _conversation(request: ApiRequest, user: str, conversation_id: str) -> bytes | None:
    conversation = await Conversation.find(request.database, request.caller, conversation_id)
    if conversation is None or conversation.record.user != user:
        return None
    stores = await request.services.dispatcher.to_conversation(request.caller, conversation_id, ListStores(None))
    if stores.status == 404:
        return None
    export = await users.export_conversation(conversation, stores.decode(StoreList))
    # Its raw entries are read without a stamp, and would lack what left Redis meanwhile.
    now = await Conversation.peek(request.database, request.caller, conversation_id)
    if now is None or now.is_archived or now.record.wakes != conversation.record.wakes:
        raise Stale
    return exact_json.encode(export)


async def _document(opening: bytes, conversations: AsyncIterator[bytes], closing: bytes) -> AsyncIterator[bytes]:
    yield opening
    async for conversation in conversations:
        yield b"," + conversation
    yield closing


ROUTES = [Users]
