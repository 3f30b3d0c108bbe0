from collections.abc import AsyncIterator

from litestar import Controller, MediaType, delete, get
from litestar.openapi import ResponseSpec
from litestar.params import FromPath
from litestar.response import Stream

from storystate import exact_json
from storystate.api.access import AUTHOR
from storystate.api.problems import STEPWISE
from storystate.api.request import ApiRequest
from storystate.contracts.stores import ListStores, StoreList
from storystate.contracts.users import UserExport
from storystate.storage import deletion, users
from storystate.storage.state.conversation import Conversation

CLOSING = b"]}"
_EXPORT = ResponseSpec(UserExport, generate_examples=False, description="All that is held about the user.")


class Users(Controller):
    path = "/v1/users/{user:str}"
    tags = ["Users"]
    opt = AUTHOR

    @get(responses={200: _EXPORT}, media_type=MediaType.JSON)
    async def export_user(self, request: ApiRequest, user: FromPath[str]) -> Stream:
        """The user's conversations with every branch, the stores that these share, and the keys bound to either."""
        database, namespace = request.database, request.namespace
        await users.check_known(database, namespace, user)
        ids = await users.conversation_ids(database, namespace, user)
        keys = await users.bound_keys(database, namespace, user, ids)
        opening = exact_json.encode(UserExport(user, keys, await users.export_shared(database, namespace, user), []))
        conversations = _conversations(request, user, ids)
        # Once the answer has begun, a failure can only break it off. Most failures would show with the first.
        first = await anext(conversations, b"")
        return Stream(_document(opening.removesuffix(CLOSING) + first, conversations), media_type=MediaType.JSON)

    @delete(opt=STEPWISE)
    async def erase_user(self, request: ApiRequest, user: FromPath[str]) -> None:
        """Deletes all that the export shows, with waiting jobs and kept answers. Snapshots and the AOF follow."""
        await users.check_known(request.database, request.namespace, user)
        await deletion.erase_user(request.database, request.namespace, user)
        request.services.key_ring.forget()


async def _conversations(request: ApiRequest, user: str, ids: list[str]) -> AsyncIterator[bytes]:
    """One at a time, which bounds the memory. Those that have been deleted meanwhile are left out."""
    for conversation_id in ids:
        conversation = await Conversation.find(request.database, request.caller, conversation_id)
        if conversation is not None and conversation.record.user == user:
            stores = await request.services.dispatcher.to_conversation(
                request.caller, conversation_id, ListStores(None)
            )
            if stores.status != 404:
                yield exact_json.encode(await users.export_conversation(conversation, stores.decode(StoreList)))


async def _document(opening: bytes, conversations: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield opening
    async for conversation in conversations:
        yield b"," + conversation
    yield CLOSING


ROUTES = [Users]
