"""Taking an idle conversation out of Redis.

Nothing is locked. Its snapshot is written, read back and compared with Redis, and then one transaction swaps the data
for a stub, unless anything has touched the conversation or its snapshot since.
"""

import asyncio
from collections.abc import Iterable

import msgspec

from storystate.contracts.jobs import Caller
from storystate.contracts.limits import Limits
from storystate.storage import keys
from storystate.storage.archive.idle import Idle
from storystate.storage.keys import ConversationKeys
from storystate.storage.redis.database import Database
from storystate.storage.redis.transaction import Stale, Transaction
from storystate.storage.snapshots import changes
from storystate.storage.snapshots.entries import EVENTS, PREVIEW, RECORD, Entry
from storystate.storage.snapshots.owners import Owner
from storystate.storage.snapshots.saving import Snapshots
from storystate.storage.snapshots.stores import Damaged
from storystate.storage.state import stubs
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.events import read_events
from storystate.storage.state.overview import overview
from storystate.storage.state.record import ConversationRecord, unlist_as_awake


async def archive(database: Database, snapshots: Snapshots, found: Idle, patience: float) -> bool:
    """False if there is nothing to archive. Raises `Stale` if it is in use, and else as `Snapshots` does."""
    owner, record = Owner.of(found.root), await stubs.find_record(database, found.root)
    if record is None or isinstance(record, stubs.ArchivedRecord):
        await _clear_leftovers(database, found.root, record)
        return False
    if not await found.is_still_idle(database) or await _may_yet_be_removed(database, found.root):
        raise Stale
    preview = await _preview(database, owner, record)
    note = Entry(PREVIEW).holding(msgspec.json.encode(preview))
    manifest = await snapshots.save_whole(owner, patience, [note])
    if manifest is None:
        raise Stale

    transaction = Transaction()
    transaction.require(found.root, "version", record.version)
    # Every writer of the snapshot changes this first, so what was verified is what the store still has.
    transaction.require(found.root, "snapshot", manifest.token)
    transaction.require_gone(keys.unsaved(found.root))
    transaction.require_gone(keys.lane(found.root))
    try:
        await _verify(database, snapshots, owner, manifest.token)
    except Damaged:
        # A write or another snapshot meanwhile explains any difference, and fails a guard.
        await transaction.commit(database)
        raise
    transaction.add("UNLINK", *ConversationKeys(found.root).all())
    stubs.put(transaction, found.root, record, preview, manifest.token)
    unlist_as_awake(transaction, found.root)
    await transaction.commit(database)
    return True


async def _may_yet_be_removed(database: Database, root: str) -> bool:
    """Whether the removal of a deleted namesake's snapshot was begun, and might still reach the store."""
    return any(token.startswith(b"-") for token in await database.call("SMEMBERS", keys.snapshot_writers(root)))


async def _preview(database: Database, owner: Owner, record: ConversationRecord) -> stubs.Preview:
    assert owner.namespace is not None
    conversation = Conversation(database, Caller("", owner.namespace, Limits()), record, "")
    await conversation.visit()
    view = await overview(conversation)
    return stubs.Preview(record.version, view.updated or record.created, view.last_message)


async def _verify(database: Database, snapshots: Snapshots, owner: Owner, token: str) -> None:
    """Checksums show that the store kept what it was given. This shows that it was given everything."""
    snapshot = await snapshots.read(owner)
    stored = await asyncio.to_thread(_fingerprints, snapshot.entries)
    if snapshot.token != token or stored != await _fingerprints_in_redis(database, owner):
        raise Damaged(snapshots.store.of(owner).path, "does not hold what was just written to it")


async def _fingerprints_in_redis(database: Database, owner: Owner) -> set[int]:
    found = _fingerprints([Entry(RECORD, base64=await database.call("HGET", owner.root, "record") or b"")])
    events = await read_events(database, ConversationKeys(owner.root), 0)
    found |= _fingerprints(Entry(EVENTS, key=str(each.id), type=each.type, base64=each.data) for each in events)
    async for page in changes.scan(database, owner):
        found |= _fingerprints(changes.entries_of(page))
    return found


def _fingerprints(entries: Iterable[Entry]) -> set[int]:
    return {
        hash((e.section, e.collection, e.key, e.position, e.type, e.content)) for e in entries if e.section != PREVIEW
    }


async def _clear_leftovers(database: Database, root: str, stub: stubs.ArchivedRecord | None) -> None:
    """Of a wake-up that broke off, or of a conversation that an earlier release deleted."""
    transaction = Transaction()
    transaction.require(root, "version", stub.version if stub else None)
    transaction.require_gone(keys.waking(root))
    transaction.add("UNLINK", *(key for key in ConversationKeys(root).all() if key != root))
    unlist_as_awake(transaction, root)
    await transaction.commit(database)
