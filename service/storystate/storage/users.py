"""Reading all that is held about one user. `deletion.erase_user` removes the same."""

import asyncio
import sys

import msgspec
from msgspec import Raw

from storystate.contracts.messages import Message
from storystate.contracts.stores import StoreList
from storystate.contracts.tenants import KeyView
from storystate.contracts.users import ConversationExport, SharedExport
from storystate.errors import NotFound
from storystate.storage import keys
from storystate.storage.keys import Namespace
from storystate.storage.redis import indexes
from storystate.storage.redis.database import Database
from storystate.storage.snapshots import changes
from storystate.storage.snapshots.entries import EVENTS, JOURNAL, Entry, latest
from storystate.storage.snapshots.owners import Owner
from storystate.storage.state import debug_log
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.events import read_events
from storystate.storage.state.messages import TEXTS, decode_message
from storystate.storage.tenancy import api_keys


async def check_known(database: Database, namespace: Namespace, user: str) -> None:
    held = namespace.user(user)
    own = namespace.signer(user), namespace.limits_of(user), namespace.tally("user", user)
    signs = held.conversations, held.characters, held.api_keys, *own
    if not any(await asyncio.gather(*(database.call("EXISTS", key) for key in signs))):
        raise NotFound(f"Nothing is held about the user {user!r}: no conversation, shared store or key. Check the id.")


async def conversation_ids(database: Database, namespace: Namespace, user: str) -> list[str]:
    return await _listed(database, namespace.user(user).conversations)


async def bound_keys(database: Database, namespace: Namespace, user: str, conversations: list[str]) -> list[KeyView]:
    lists = [namespace.user(user).api_keys, *(namespace.conversation(each).api_keys for each in conversations)]
    ids = {key_id for listed in await asyncio.gather(*(_listed(database, each) for each in lists)) for key_id in listed}
    return [api_keys.decode_key(key).view() for key in await indexes.records(database, map(keys.api_key, sorted(ids)))]


async def export_shared(database: Database, namespace: Namespace, user: str) -> list[SharedExport]:
    return [
        SharedExport(character, await _stored(database, namespace.shared(character, user).owner))
        for character in await _listed(database, namespace.user(user).characters)
    ]


async def export_conversation(conversation: Conversation, stores: StoreList) -> ConversationExport:
    database, view = conversation.database, conversation.record.view()
    turns, _ = await conversation.turns.page(None, sys.maxsize)
    stored = await _stored(database, conversation.keys.root)
    for event in await read_events(database, conversation.keys, 0):
        stored.append(_encoded(Entry(EVENTS, key=str(event.id), type=event.type).holding(event.data)))
    return ConversationExport(
        id=view.id,
        character=view.character,
        head=view.head,
        created=view.created,
        stores={view.agent: view.store for view in stores.stores},
        turns=turns,
        messages=await _messages(conversation),
        log=await debug_log.read(conversation.records),
        stored=stored,
        persona=view.persona,
        title=view.title,
        metadata=view.metadata,
        version=view.version,
        cast=view.cast,
    )


async def _messages(conversation: Conversation) -> list[Message]:
    found = (decode_message(row.value).message for row in await conversation.records.scan(TEXTS))
    return sorted(filter(None, found), key=lambda message: message.time.timestamp())


async def _stored(database: Database, root: str) -> list[Raw]:
    entries = [entry async for page in changes.scan(database, Owner.of(root)) for entry in changes.entries_of(page)]
    return list(map(_encoded, sorted(latest(entries), key=_place)))


def _place(entry: Entry) -> tuple[str, str, int]:
    return entry.section, entry.collection, int(entry.key) if entry.section == JOURNAL else entry.position


def _encoded(entry: Entry) -> Raw:
    return Raw(msgspec.json.encode(entry))


async def _listed(database: Database, index: str) -> list[str]:
    return [name async for names in indexes.pages(database, index) for name in names]
