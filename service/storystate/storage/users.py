"""Reading all that is held about one user. `deletion.erase_user` removes the same."""

import asyncio
from collections.abc import AsyncIterator

import msgspec

from storystate.contracts.stores import StoreList
from storystate.contracts.tenants import KeyView
from storystate.contracts.users import ConversationExport, SharedExport
from storystate.errors import NotFound
from storystate.json_streams import Pieces, with_lists
from storystate.storage import keys
from storystate.storage.keys import Namespace, Shelf
from storystate.storage.redis import indexes
from storystate.storage.redis.database import Database
from storystate.storage.redis.transaction import Stale
from storystate.storage.snapshots.entries import EVENTS, JOURNAL, Entry
from storystate.storage.state import debug_log, shelves
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.events import read_events
from storystate.storage.state.messages import TEXTS, decode_message
from storystate.storage.tenancy import api_keys, deferred_usage


async def check_known(database: Database, namespace: Namespace, user: str) -> None:
    await deferred_usage.add_up(database)
    signs = *namespace.signs_of(user), namespace.limits_of(user), namespace.tally("user", user)
    if not any(await asyncio.gather(*(database.call("EXISTS", key) for key in signs))):
        raise NotFound(f"Nothing is held about the user {user!r}: no conversation, shared store or key. Check the id.")


async def conversation_ids(database: Database, namespace: Namespace, user: str) -> list[str]:
    return await _listed(database, namespace.user(user).conversations)


async def bound_keys(database: Database, namespace: Namespace, user: str, conversations: list[str]) -> list[KeyView]:
    lists = [namespace.user(user).api_keys, *(namespace.conversation(each).api_keys for each in conversations)]
    ids = {key_id for listed in await asyncio.gather(*(_listed(database, each) for each in lists)) for key_id in listed}
    return [api_keys.decode_key(key).view() for key in await indexes.records(database, map(keys.api_key, sorted(ids)))]


async def shared_stores(database: Database, namespace: Namespace, user: str) -> AsyncIterator[Pieces]:
    """Each is a `SharedExport`."""
    for character in await _listed(database, namespace.user(user).characters):
        yield with_lists(SharedExport(character, []), stored=_cells(database, namespace.shared(character, user)))


async def whole_conversation(conversation: Conversation, stores: StoreList) -> Pieces:
    """A `ConversationExport`. Writes go on meanwhile, so its pieces are not of one moment."""
    view = conversation.record.view()
    frame = ConversationExport(
        id=view.id,
        character=view.character,
        head=view.head,
        created=view.created,
        stores={view.agent: view.store for view in stores.stores},
        turns=[],
        messages=[],
        log=await debug_log.read(conversation.records),
        stored=[],
        persona=view.persona,
        title=view.title,
        metadata=view.metadata,
        version=view.version,
        cast=view.cast,
    )
    lists = {"turns": _turns(conversation), "messages": _messages(conversation), "stored": _stored(conversation)}
    async for piece in with_lists(frame, **lists):
        yield piece
    # Its entries are read without a stamp, and would lack what has left Redis meanwhile.
    now, began = await Conversation.peek(conversation.database, conversation.caller, view.id), conversation.record
    if now is None or now.is_archived or (now.record.epoch, now.record.wakes) != (began.epoch, began.wakes):
        raise Stale


async def _turns(conversation: Conversation) -> AsyncIterator[bytes]:
    after = None
    while True:
        turns, after = await conversation.turns.page(after, shelves.PIECE_CELLS)
        for turn in turns:
            yield msgspec.json.encode(turn)
        if after is None:
            return
        # A conversation remembers all that it has read.
        conversation = await Conversation.open(conversation.database, conversation.caller, conversation.record.id)


async def _messages(conversation: Conversation) -> AsyncIterator[bytes]:
    """By time. They are read twice, so that only their times and ids are held."""
    database, shelf = conversation.database, conversation.keys.records
    times = dict[str, float]()
    async for _, cells in shelves.walk(database, shelf, TEXTS):
        for collection, message_id, cell in cells:
            if collection == TEXTS and (message := decode_message(cell.value).message):
                times[message_id] = message.time.timestamp()
        if cells and cells[-1][0] != TEXTS:
            break
    async for reading in shelves.get_in_pieces(database, shelf, TEXTS, sorted(times, key=times.__getitem__)):
        for found in reading.cells.values():
            if whole := found and decode_message(found.value).message:
                yield msgspec.json.encode(whole)


async def _stored(conversation: Conversation) -> AsyncIterator[bytes]:
    database, own = conversation.database, conversation.keys
    async for number, stored in conversation.journal.stored_between(0, conversation.record.last_commit):
        yield msgspec.json.encode(Entry(JOURNAL, key=str(number)).holding(stored))
    for shelf in (own.records, own.state):
        async for entry in _cells(database, shelf):
            yield entry
    for event in await read_events(database, own, 0):
        yield msgspec.json.encode(Entry(EVENTS, key=str(event.id), type=event.type).holding(event.data))


async def _cells(database: Database, shelf: Shelf) -> AsyncIterator[bytes]:
    async for _, cells in shelves.walk(database, shelf):
        for collection, key, cell in cells:
            yield msgspec.json.encode(Entry(shelf.name, collection, key, cell.position).holding(cell.value))


async def _listed(database: Database, index: str) -> list[str]:
    return [name async for names in indexes.pages(database, index) for name in names]
