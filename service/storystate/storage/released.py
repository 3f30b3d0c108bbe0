"""Adapters for released names that storage no longer uses. storystate/released.py puts each in its old place."""

import time
from decimal import Decimal
from typing import NamedTuple, TypeVar

import msgspec

from storystate.contracts.conversations import ConversationView
from storystate.contracts.jobs import Caller
from storystate.contracts.limits import Limits
from storystate.contracts.ops import RedisState
from storystate.contracts.stores import StoreList
from storystate.contracts.users import ConversationExport, SharedExport
from storystate.json_streams import Pieces
from storystate.storage import users
from storystate.storage.keys import Namespace, Shelf
from storystate.storage.queue import agenda
from storystate.storage.redis import health
from storystate.storage.redis.database import Database, Script, pairs
from storystate.storage.redis.transaction import Transaction
from storystate.storage.snapshots.changes import standing
from storystate.storage.snapshots.owners import Owner
from storystate.storage.state import listing as lists
from storystate.storage.state import shelves
from storystate.storage.state.cells import Cells
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.runs import GRACE_SECONDS
from storystate.storage.state.shelves import Cell
from storystate.storage.tenancy.allowances import add_tokens

T = TypeVar("T")

EXPORT_CLOSING = b"]}"
OVERDUE_AT_ONCE = 100
_GET_ALL = Script("get_all_cells")


async def export_shared(database: Database, namespace: Namespace, user: str) -> list[SharedExport]:
    return [await _decoded(each, SharedExport) async for each in users.shared_stores(database, namespace, user)]


async def export_conversation(conversation: Conversation, stores: StoreList) -> ConversationExport:
    return await _decoded(users.whole_conversation(conversation, stores), ConversationExport)


async def _decoded(pieces: Pieces, kind: type[T]) -> T:
    return msgspec.json.Decoder(kind, float_hook=Decimal).decode(b"".join([piece async for piece in pieces]))


class Due(NamedTuple):
    tenant: str
    conversation_root: str
    run: str


def schedule(transaction: Transaction, due: Due, wait_ends: float | None) -> None:
    agenda.RUNS.schedule(transaction, agenda.Item(*due), wait_ends or time.time() + GRACE_SECONDS)


def unschedule(transaction: Transaction, due: Due) -> None:
    agenda.RUNS.remove(transaction, agenda.Item(*due))


async def claim(database: Database, limit: int) -> list[Due]:
    claimed: list[Due] = []
    for partition in database.partitions:
        for tenant in (await agenda.RUNS.survey(partition)).waiting:
            if len(claimed) < limit:
                items, _ = await agenda.RUNS.take(partition, tenant, limit - len(claimed))
                # Its callers release nothing, and expect a run to come due at the time that its next commit sets.
                await agenda.RUNS.survey(partition, release=items)
                claimed += [Due(*item) for item in items]
    return claimed


class Listing(NamedTuple):
    tenant: str
    conversation_root: str
    attempt: str

    @classmethod
    def of(cls, conversation: Conversation, attempt: str) -> "Listing":
        return cls(conversation.caller.tenant, conversation.keys.root, attempt)


def unlist(transaction: Transaction, listing: Listing) -> None:
    agenda.DRAFTS.remove(transaction, agenda.Item(*listing))


async def overdue(database: Database) -> list[Listing]:
    parts = await database.each("ZRANGEBYSCORE", agenda.DRAFTS.key, "-inf", time.time(), "LIMIT", 0, OVERDUE_AT_ONCE)
    return [msgspec.json.decode(listing, type=Listing) for part in parts for listing in part]


async def count_tokens(database: Database, namespace: Namespace, tokens: int) -> None:
    transaction = Transaction()
    add_tokens(transaction, namespace, tokens)
    await transaction.commit(database)


async def list_conversations(
    database: Database, namespace: Namespace, character: str | None, user: str | None, after: str | None, limit: int
) -> tuple[list[ConversationView], str | None]:
    return await lists.Listing(database, Caller("", namespace.name, Limits()), character, user).by_id(after, limit)


def adopt(self: Cells, collection: str, cells: dict[str, Cell]) -> None:
    self._known[collection] = dict.fromkeys(cells)
    for key, cell in cells.items():
        self._write(collection, key, cell)
        self.last_position = max(self.last_position, cell.position)


async def get_all(database: Database, shelf: Shelf) -> tuple[shelves.Stamp | None, dict[str, dict[str, Cell]]]:
    """The stamp and every collection at one moment, in no particular order."""
    stamp, flat = await database.run(_GET_ALL, (shelf.owner, shelf.values))
    collections: dict[str, dict[str, Cell]] = {}
    for field, value in pairs(flat):
        collection, key, cell = shelves.parse(field.decode(), value)
        collections.setdefault(collection, {})[key] = cell
    return stamp, collections


async def is_unsaved(database: Database, owner: Owner, until: float) -> bool:
    return await standing(database, owner, until) != "saved"


async def redis_state(database: Database) -> RedisState:
    return health.together(await health.read_nodes(database))
