"""Putting one owner's entries back into Redis, with the indexes that follow from them."""

import secrets
from collections.abc import Callable, Collection, Iterator

import msgspec

from storystate.storage import keys
from storystate.storage.keys import Namespace, Shelf
from storystate.storage.redis.database import Database
from storystate.storage.redis.transaction import Transaction
from storystate.storage.snapshots.entries import EVENTS, PREVIEW, SHELVES, Entry
from storystate.storage.snapshots.owners import Owner
from storystate.storage.snapshots.reading import Snapshot
from storystate.storage.state import runs, shelves, stubs
from storystate.storage.state.events import KEPT_EVENTS
from storystate.storage.state.record import (
    ConversationRecord,
    link_to_character,
    list_as_awake,
    list_by_id,
    list_by_recency,
    write_record,
)
from storystate.storage.state.shared_state import SharedRecord
from storystate.storage.state.shelves import Cell, Change, Changes
from storystate.storage.tenancy.characters import CharacterRecord

# Others wait for Redis while a conversation is woken.
BATCH_ENTRIES = 1000
BATCH_BYTES = 1024 * 1024


class Rebuilding(Transaction):
    def touch(self, owner: str, section: str = "", fields: Collection[str | int] = ()) -> None:
        """What comes from a snapshot needs no new one."""


async def fill(
    database: Database, owner: Owner, entries: list[Entry], begin: Callable[[], Rebuilding] = Rebuilding
) -> None:
    """Write an owner's hashes and events, in place of any that an interrupted restore left.

    It takes several transactions. `begin` makes each, and may give it guards.
    """
    transaction = begin()
    for section in (*owner.sections, EVENTS):
        shelf = Shelf(owner.root, section)
        transaction.add("UNLINK", shelf.values, shelf.order)
    announced = [entry for entry in entries if entry.section == EVENTS]
    for entry in announced[-KEPT_EVENTS:]:
        transaction.add("XADD", keys.section(owner.root, EVENTS), f"0-{entry.key}", entry.type, entry.content)
    await transaction.commit(database)
    for section in owner.sections:
        for batch in _batches([entry for entry in entries if entry.section == section]):
            await _writing(begin(), owner, section, batch).commit(database)


async def put_back(database: Database, snapshot: Snapshot, begin: Callable[[], Rebuilding] = Rebuilding) -> Rebuilding:
    """`fill`, and then the transaction that writes the record, for the caller to add the lists to and commit."""
    await fill(database, snapshot.owner, snapshot.entries, begin)
    last, token = begin(), snapshot.token or secrets.token_hex(8)
    last.add("HSET", snapshot.owner.root, "record", snapshot.stored_record, "snapshot", token)
    return last


def list_character(transaction: Transaction, namespace: Namespace, record: CharacterRecord) -> None:
    root = namespace.character(record.view.id).root
    transaction.add("HSET", root, "version", record.version)
    transaction.copy_everywhere("HSET", root, "version", record.version)
    transaction.add("ZADD", namespace.characters, 0, record.view.id)


def list_shared_state(transaction: Transaction, namespace: Namespace, record: SharedRecord) -> None:
    transaction.add("HSET", namespace.shared(record.character, record.user).owner, "mark", secrets.token_hex(8))
    transaction.add("ZADD", namespace.character(record.character).users, 0, record.user)
    transaction.add("ZADD", namespace.user(record.user).characters, 0, record.character)


def list_conversation(transaction: Transaction, namespace: Namespace, record: ConversationRecord) -> None:
    # Commit numbers that were lost will be used again, so no cache or ETag from before may match.
    record.epoch = secrets.token_hex(6)
    root = namespace.conversation(record.id).root
    write_record(transaction, root, record)
    link_to_character(transaction, namespace, record)
    list_by_id(transaction, namespace, record)
    list_by_recency(transaction, namespace, record)
    list_as_awake(transaction, root)


async def put_back_archived(
    database: Database, namespace: Namespace, snapshot: Snapshot, record: ConversationRecord
) -> Rebuilding | None:
    """The transaction that writes and lists a stub. None if the conversation was not archived as it is here."""
    root, transaction = snapshot.owner.root, Rebuilding()
    if await database.call("HEXISTS", root, stubs.FIELD):
        # An interrupted restore has counted it.
        stubs.remove(earlier := Rebuilding(), root)
        await earlier.commit(database)
    noted = next((entry.content for entry in snapshot.entries if entry.section == PREVIEW), None)
    preview = msgspec.json.decode(noted, type=stubs.Preview) if noted and snapshot.token else None
    if preview is None or preview.version != record.version:
        return None
    record.epoch, record.updated = secrets.token_hex(6), preview.updated
    stubs.put(transaction, root, record, preview, snapshot.token)
    list_by_id(transaction, namespace, record)
    list_by_recency(transaction, namespace, record)
    return transaction


def list_open_runs(transaction: Transaction, tenant_id: str, owner: Owner, entries: list[Entry]) -> None:
    for entry in entries:
        is_run = (entry.section, entry.collection) == ("records", runs.RUNS)
        if is_run and (run := msgspec.json.decode(entry.content, type=runs.Run)).is_open:
            runs.reindex(transaction, tenant_id, owner.root, run)


def _writing(transaction: Transaction, owner: Owner, section: str, entries: list[Entry]) -> Transaction:
    if section in SHELVES:
        cells: Changes = {}
        for entry in entries:
            cells.setdefault(entry.collection, {})[entry.key] = Change(None, Cell(entry.position, entry.content))
        shelves.write(transaction, Shelf(owner.root, section), cells)
    else:
        for entry in entries:
            transaction.add("HSET", keys.section(owner.root, section), entry.key, entry.content)
    return transaction


def _batches(entries: list[Entry]) -> Iterator[list[Entry]]:
    start = size = 0
    for end, entry in enumerate(entries, 1):
        size += len(entry.content)
        if end - start >= BATCH_ENTRIES or size >= BATCH_BYTES or end == len(entries):
            yield entries[start:end]
            start, size = end, 0
