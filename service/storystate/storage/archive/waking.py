"""Putting an archived conversation back into Redis.

Its data is written in pieces behind the stub, where nobody reads it, and then one small transaction swaps the stub for
the record. Each piece requires that same stub, so nothing lands in a conversation that was woken or deleted meanwhile.
"""

import asyncio
import secrets

from storystate.contracts.jobs import Caller
from storystate.fairness import large_jobs
from storystate.storage import keys
from storystate.storage.keys import Namespace
from storystate.storage.redis.database import Database
from storystate.storage.redis.transaction import Transaction, until_fresh
from storystate.storage.snapshots import rebuilding
from storystate.storage.snapshots.owners import Owner
from storystate.storage.snapshots.reading import Snapshot
from storystate.storage.snapshots.rebuilding import Rebuilding
from storystate.storage.snapshots.saving import Snapshots
from storystate.storage.snapshots.stores import Damaged
from storystate.storage.state import stubs
from storystate.storage.state.record import (
    ConversationRecord,
    link_to_character,
    list_as_awake,
    list_by_recency,
    playing_indexes,
    write_record,
)
from storystate.storage.state.stubs import ArchivedRecord
from storystate.storage.tenancy import user_limits

# How long others wait for a worker that may have died. Each piece renews it.
LEASE_MS = 3000
LOOK_SECONDS = 0.02


@until_fresh
async def wake(database: Database, snapshots: Snapshots, caller: Caller, conversation_id: str) -> bool:
    """False if it is not archived, or no longer. Raises `Damaged`, or `OSError` if the store cannot say."""
    namespace = Namespace(caller.namespace)
    root = namespace.conversation(conversation_id).root
    while await database.call("EXISTS", keys.waking(root)):  # noqa: ASYNC110
        await asyncio.sleep(LOOK_SECONDS)
    stub = await stubs.find_record(database, root)
    if not isinstance(stub, ArchivedRecord):
        return False
    if stub.bytes > large_jobs.SMALL_BYTES:
        await large_jobs.take_turn()
    waking = _Waking(root, stub)
    try:
        snapshot = await snapshots.read(Owner.of(root))
        record = _record_in(snapshot, stub, snapshots)
    except Damaged:
        # If it was deleted or woken meanwhile, its snapshot was free to change, and this guard fails.
        await waking.guarded().commit(database)
        raise
    await rebuilding.fill(database, snapshot.owner, snapshot.entries, waking.piece)

    last = waking.piece()
    stubs.remove(last, root)
    last.add("UNLINK", keys.waking(root))
    # The epoch stays, so that ETags and event streams go on. Work from before the archiving must not commit.
    record.epoch, record.version, record.wakes = stub.epoch, secrets.token_hex(8), record.wakes + 1
    write_record(last, root, record)
    link_to_character(last, namespace, record)
    last.add("HSET", root, "snapshot", snapshot.token)
    # A restore knows only what its stub weighs.
    last.weigh(root, namespace)
    if snapshot.token != stub.version:
        _catch_up(last, namespace, stub, record)
        rebuilding.list_open_runs(last, caller.tenant, snapshot.owner, snapshot.entries)
    await last.commit(database)
    return True


class _Waking:
    def __init__(self, root: str, stub: ArchivedRecord) -> None:
        self._root = root
        self._stub = stub
        self._holder: str | None = None

    def guarded(self) -> Rebuilding:
        transaction = Rebuilding()
        transaction.require(self._root, "version", self._stub.version)
        return transaction

    def piece(self) -> Rebuilding:
        """The first takes the lease. It fails if another worker has, and so does any after the lease has lapsed."""
        transaction, lease = self.guarded(), keys.waking(self._root)
        transaction.require(lease, "holder", self._holder)
        self._holder = self._holder or secrets.token_hex(8)
        # First, because a full Redis refuses a script only by its first write.
        transaction.add("HSET", lease, "holder", self._holder)
        transaction.add("PEXPIRE", lease, LEASE_MS)
        # From the first piece on, so that what a crash leaves is found.
        list_as_awake(transaction, self._root)
        return transaction


def _record_in(snapshot: Snapshot, stub: ArchivedRecord, snapshots: Snapshots) -> ConversationRecord:
    record, path = snapshot.record, snapshots.store.of(snapshot.owner).path
    if not isinstance(record, ConversationRecord) or (record.id, record.created) != (stub.id, stub.created):
        raise Damaged(path, "holds another conversation")
    if snapshot.token != stub.version and record.wakes <= stub.wakes:
        raise Damaged(path, "is older than the snapshot that was archived")
    return record


def _catch_up(transaction: Transaction, namespace: Namespace, stub: ArchivedRecord, record: ConversationRecord) -> None:
    """The snapshot is ahead of its stub if Redis lost a wake-up and what followed, as a failover can."""
    transaction.charge(namespace, record.bytes - stub.bytes)
    user_limits.charge(transaction, namespace, record.user, record.bytes - stub.bytes, None)
    for index in playing_indexes(namespace, stub):
        transaction.add("ZREM", index, record.id)
    for index in playing_indexes(namespace, record):
        transaction.add("ZADD", index, 0, record.id)
    list_by_recency(transaction, namespace, record)
