"""One conversation, opened at one turn for one unit of work."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from random import getrandbits
from typing import Any, Self

from storystate import pacing
from storystate.contracts.conversations import START
from storystate.contracts.etags import etag_of
from storystate.contracts.jobs import Caller
from storystate.contracts.limits import NO_USER_LIMITS
from storystate.contracts.names import check_id
from storystate.errors import Conflict, Invalid, NotFound, StillTracking, TooLarge
from storystate.storage.keys import Namespace
from storystate.storage.redis.database import Database, Script
from storystate.storage.redis.transaction import Stale, Transaction
from storystate.storage.state import debug_log, memos, shelves, stubs
from storystate.storage.state.cells import OVERHEAD_BYTES, Cells, Known
from storystate.storage.state.events import size_of, write_events
from storystate.storage.state.journal import Journal, Step, encode_parts
from storystate.storage.state.kept_lists import ListKeepingCells
from storystate.storage.state.record import (
    ConversationRecord,
    decode_record,
    link_to_character,
    list_as_awake,
    list_by_id,
    list_by_recency,
    write_record,
)
from storystate.storage.state.shared_changes import SHARED_CHANGES
from storystate.storage.state.shelves import Changes, Stamp
from storystate.storage.state.turns import INDEX, PENDING, Turn, Turns
from storystate.storage.tenancy import tenants, user_limits

# How far a conversation may grow past the tenant's limits by deleting and rewinding: this, and a share of its size.
GRACE_BYTES, GRACE_SHARE = 2048, 4

_READ_ROOT = Script("read_root")


class Conversation:
    """`state` follows the turns and is journalled. `records` (turns, message texts, logs) never rewinds.

    Call `enter` or `visit` once to choose the turn, then read and write, then `save`.
    """

    state: Cells
    turn_id: str
    turn: Turn

    def __init__(
        self,
        database: Database,
        caller: Caller,
        record: ConversationRecord,
        character_version: str,
        *,
        remembering: bool = False,
    ) -> None:
        self.database = database
        self.caller = caller
        self.record = record
        # Of the character's working copy, whichever version is played.
        self.working_version = character_version
        self.namespace = Namespace(caller.namespace)
        self.keys = self.namespace.conversation(record.id)
        self.journal = Journal(database, self.keys, record.epoch)
        self._is_new = record.version is None
        lens = None if self._is_new else partial(_unchanged, self.journal)
        self._memo = memos.recall(self.keys.root, record.version) if remembering else None
        known = self._memo.records if self._memo else None
        self.records = Cells(database, self.keys.records, record.last_record_position, lens, known)
        self.turns = Turns(self.records)
        self._head_before = record.head
        self._bytes_before = 0 if self._is_new else record.bytes
        self._is_amended = False
        self._is_played = False
        self._label_growth = 0
        self._is_at_head = False
        self._is_others_draft = False
        # The commits of other turns whose writes this work makes again.
        self.carried: Sequence[int] = ()
        self._new_commits: dict[int, bytes] = {}
        self._events: list[tuple[str, Any]] = []
        self._dropped_commits: dict[int, int] = {}

    @property
    def character_version(self) -> str:
        """The one that it plays."""
        return self.record.pin.version if self.record.pin else self.working_version

    @property
    def is_archived(self) -> bool:
        return isinstance(self.record, stubs.ArchivedRecord)

    @classmethod
    async def find(
        cls, database: Database, caller: Caller, conversation_id: str, root: list[bytes] | None = None
    ) -> Self | None:
        """Only a job that heads the lane passes `root`. No write can overtake it, so it may trust a memo.

        One that is archived is woken, unless it is closed to the caller.
        """
        found = await cls.peek(database, caller, conversation_id, root)
        while found and found.is_archived and found.record.is_open_to(caller):
            await stubs.wake(database, caller, conversation_id)
            found = await cls.peek(database, caller, conversation_id)
        return found

    @classmethod
    async def peek(
        cls, database: Database, caller: Caller, conversation_id: str, root: list[bytes] | None = None
    ) -> Self | None:
        """As `find`, but one that is archived stays so, and only its `record` can be read."""
        key = Namespace(caller.namespace).conversation(conversation_id).root
        found = root or await database.run(_READ_ROOT, (key,))
        if found is None:
            return None
        if stubs.is_stub(found[0]):
            record = await stubs.find_record(database, key)
            if isinstance(record, stubs.ArchivedRecord):
                return cls(database, caller, record, "")
            return await cls.peek(database, caller, conversation_id)
        return cls(database, caller, decode_record(found[0]), found[1].decode(), remembering=root is not None)

    @classmethod
    async def open(
        cls, database: Database, caller: Caller, conversation_id: str, root: list[bytes] | None = None
    ) -> Self:
        conversation = await cls.find(database, caller, conversation_id, root)
        if conversation is None or not conversation.record.is_open_to(caller):
            raise NotFound.named("conversation", conversation_id)
        return conversation

    @classmethod
    async def find_by_key(cls, database: Database, tenant_id: str, key: str) -> Self | None:
        """For an index of all tenants' work. It holds the root's key, since an id may name a user who is erased."""
        tenant, found = await asyncio.gather(tenants.find(database, tenant_id), database.run(_READ_ROOT, (key,)))
        if tenant is None or found is None or not key.startswith(Namespace(tenant.namespace).root):
            return None
        if stubs.is_stub(found[0]):
            if stub := await stubs.find_record(database, key):
                await stubs.wake(database, tenant.caller(), stub.id)
            return await cls.find_by_key(database, tenant_id, key)
        record = decode_record(found[0])
        return cls(database, tenant.caller(for_token=record.is_tokens), record, found[1].decode())

    @classmethod
    async def create(
        cls, database: Database, caller: Caller, record: ConversationRecord, character_version: str
    ) -> Self:
        record.updated = record.created
        conversation = cls(database, caller, record, character_version)
        await conversation.turns.put(START, Turn(None, 0, 0))
        await conversation.visit()
        return conversation

    async def visit(self, turn_id: str | None = None) -> None:
        """Choose a turn that exists. Only the last turn that is chosen can be written to."""
        if hasattr(self, "state") and self.state.changes():
            raise RuntimeError(f"Leaving the turn {self.turn_id!r} would drop what was written to it.")
        self._is_at_head = not turn_id
        self.turn_id = turn_id or self.record.head
        self.turn = await (self.turns.get(turn_id) if turn_id else self._head())
        known = self._memo.state if self._memo and self._memo.commit == self.turn.commit else None
        self.state = self.state_at(self.turn.commit, known)

    def state_at(self, commit: int, known: Known | None = None) -> Cells:
        shelf, last_position = self.keys.state, self.record.last_state_position
        if self._is_new:
            return Cells(self.database, shelf, last_position, None, known)
        return ListKeepingCells(self.database, shelf, last_position, self.journal, commit, known)

    async def enter(self, turn_id: str | None, parent: str | None, *, pending: bool = False) -> None:
        """Choose a turn, beginning it if it is new. A pending turn does not become the head."""
        if turn_id is None:
            if parent is not None:
                raise Invalid("`parent` says where a new turn begins, so it needs `turn` too.")
            await self.visit()
            return
        await self.turns.fetch(turn_id, parent or self.record.head)
        known = await self.turns.find(turn_id)
        if known is None:
            await self._begin(check_id("turn", turn_id), parent or self.record.head, pending)
        elif parent not in (None, known.parent):
            raise Conflict(
                f"Turn {turn_id!r} began from {known.parent!r}, not from {parent!r}. "
                "Give each attempt at a reply a new turn id."
            )
        await self.visit(turn_id)
        self._is_others_draft = self.turn.status == "pending" and not pending

    async def write_beside(self, turn_id: str, state: Cells, carried: Sequence[int]) -> None:
        """Commit what was written to the `state_at` of another turn. This work cannot then choose that turn."""
        if changes := shelves.compose(await pacing.aside(state.writes, state.rewritten), await state.collect()):
            turn = await self.turns.get(turn_id)
            await self._commit(turn_id, turn, state, changes, carried)
            self.state.last_position = max(self.state.last_position, state.last_position)

    def move_head(self) -> None:
        """Make the chosen turn the head."""
        if self.turn.status != "pending":
            self.record.head = self.turn_id
            self._is_played = True

    def put_head_back(self, turn_id: str) -> None:
        """For work in the background, which must not reorder a chat list either."""
        self.record.head, self._is_played = turn_id, False

    def note_played(self) -> None:
        """Have it come first among the recent ones, as moving the head does, if the work changes anything."""
        self._is_played = True

    def note_freed(self, size: int) -> None:
        """The work frees this much of the user's stores, so its note of that may take as much past the limits."""
        self.record.unchecked_bytes -= size

    def amend(self, **fields: Any) -> None:
        """Change what the record says about the conversation as a whole."""
        before = self.record.label_bytes
        for name, value in fields.items():
            setattr(self.record, name, value)
        self._label_growth += self.record.label_bytes - before
        self.record.updated = datetime.now(UTC)
        self._is_amended = True

    async def head_etag(self) -> str:
        head = await self._head()
        return etag_of(f"{self.record.epoch}:{head.commit}:{self.record.head}".encode())

    def announce(self, kind: str, data: Any) -> None:
        """Add to the event stream, if the work commits."""
        self._events.append((kind, data))

    def drop_commit(self, number: int, size: int) -> None:
        self._dropped_commits[number] = size

    def drop_write(self, step: Step) -> None:
        for part in step.parts or [step]:
            self.drop_commit(part.number, len(part.stored))

    async def save(self, transaction: Transaction) -> None:
        record = self.record
        if record.head != self._head_before:
            self.announce("head", {"turn": record.head})
        changes, noted = await self._state_changes(), await self.records.collect()
        if changes and self._is_others_draft:
            raise Conflict(
                f"The reply at {self.turn_id!r} is still being written, and would take this write with it if it "
                "failed. Name no turn, or wait until it is complete."
            )
        if changes or noted or self._events or self._is_amended:
            await self._write(transaction, changes, noted)
        if not self._is_new and self.records.is_small and self.state.is_small:
            # While Redis commits, rather than ahead of that.
            asyncio.get_running_loop().call_soon(self._keep_memo)

    async def _state_changes(self) -> Changes:
        """Setting the value that an item has is no change, but a reply or a pass in flight must give way to it."""
        changes, same = await self.state.collect(), await pacing.aside(self.state.writes, self.state.rewritten)
        if not same or (self.turn.status == "pending" and not self._is_others_draft):
            return changes
        is_racing = self.turn.tracking == "pending" or await self.records.count(INDEX + PENDING)
        return shelves.compose(same, changes) if is_racing else changes

    def _keep_memo(self) -> None:
        records, state = self.records.once_committed(), self.state.once_committed()
        memos.keep(self.keys.root, memos.Memo(self.record.version, records, self.turn.commit, state))

    async def _write(self, transaction: Transaction, changes: Changes, noted: Changes) -> None:
        record = self.record
        labels = record.label_bytes if self._is_new else self._label_growth
        adds = labels > 0 or await _adds_content(changes, noted)
        transaction.require(self.keys.root, "version", record.version)
        growth = labels + await self._save_state(transaction, changes)
        growth += await shelves.write_paced(transaction, self.keys.records, await self.records.collect())
        record.last_event = write_events(transaction, self.keys, record.last_event, self._events)
        announced = size_of(self._events)
        record.last_state_position = self.state.last_position
        record.last_record_position = self.records.last_position
        record.bytes += growth
        # A rewind alone only puts back on the shelf what the journal holds.
        adds = adds or self._outgrows_grace(announced + (growth if changes or noted else 0))
        if adds:
            self._hold_to_limits(transaction, announced)
        self._note_recency(transaction)
        if self.caller.by_token or self._is_played:
            record.is_tokens = self.caller.user_limits != NO_USER_LIMITS
        record.version = f"{getrandbits(64):016x}"
        write_record(transaction, self.keys.root, record)
        list_as_awake(transaction, self.keys.root)
        transaction.charge(self.namespace, growth, self.caller.limits if adds else None)
        # With what a fork or an import has added beside the shelves.
        growth = record.bytes - self._bytes_before
        user_limits.charge(transaction, self.namespace, record.user, growth, self.caller if adds else None)
        if self._is_new:
            self._register(transaction)

    def _hold_to_limits(self, transaction: Transaction, event_bytes: int) -> None:
        self.record.unchecked_bytes = 0
        transaction.require_room(self.caller, is_new=self._is_new, more=event_bytes)
        # Reading a store, forking and exporting all hold a conversation in memory.
        if self.record.bytes > (limit := self.caller.limits.conversation_bytes):
            raise TooLarge(
                f"The conversation would hold more than {limit:,} bytes with its history (limit conversation_bytes). "
                "Fork it with `messages: false`, which keeps the state alone."
            )

    def _note_recency(self, transaction: Transaction) -> None:
        record = self.record
        if self._is_new or self._is_amended:
            list_by_recency(transaction, self.namespace, record)
        elif self._is_played or record.head != self._head_before:
            record.updated = datetime.now(UTC)
            list_by_recency(transaction, self.namespace, record)

    def _outgrows_grace(self, growth: int) -> bool:
        """Work that adds nothing still grows the journal, the debug log and the events, which must not be endless."""
        record = self.record
        record.unchecked_bytes = max(0, record.unchecked_bytes + growth)
        return growth > 0 and record.unchecked_bytes > GRACE_BYTES + self._bytes_before // GRACE_SHARE

    async def _head(self) -> Turn:
        if head := await self.turns.find(self.record.head):
            return head
        # It was discarded after the record was read.
        raise Stale

    async def _begin(self, turn_id: str, parent_id: str, pending: bool) -> None:
        parent = await self.turns.find(parent_id)
        if parent is None or parent.status == "pending":
            raise NotFound(
                f"The parent {parent_id!r} is not a turn of this conversation. "
                f"Name an earlier turn, or {START!r} for the beginning."
            )
        if parent.tracking == "pending":
            raise StillTracking(self.record.id, parent_id)
        turn = Turn(parent_id, parent.commit, parent.commit, status="pending" if pending else "complete")
        await self.turns.put(turn_id, turn)
        if not pending:
            self.record.head = turn_id

    async def _save_state(self, transaction: Transaction, changes: Changes) -> int:
        record, turn = self.record, self.turn
        if self._is_new:
            # The first state has nothing before it to go back to.
            record.shelved = turn.commit
            return await shelves.write_paced(transaction, self.keys.state, changes)
        if not (changes or self._dropped_commits or self.turn_id == record.head):
            return 0
        path = await self.journal.changes(record.stamp, turn.commit)
        moved = await pacing.aside(shelves.count(changes) if path else 0, shelves.compose, path, changes)
        growth = await shelves.write_paced(transaction, self.keys.state, moved)
        if changes:
            await self._commit(self.turn_id, turn, self.state, changes, self.carried, at_head=self._is_at_head)
            if self._is_at_head:
                record.last_head_commit = turn.commit
        for number, commit in self._new_commits.items():
            transaction.add_many("HSET", self.keys.journal, (number, commit))
            transaction.touch(self.keys.root, "journal", [number])
            growth += len(commit)
        self._new_commits = {}
        record.shelved = turn.commit
        if self._dropped_commits:
            transaction.add_many("HDEL", self.keys.journal, list(self._dropped_commits))
            transaction.touch(self.keys.root, "journal", self._dropped_commits)
        return growth - sum(self._dropped_commits.values())

    async def _commit(
        self, turn_id: str, turn: Turn, state: Cells, changes: Changes, carried: Sequence[int], *, at_head: bool = False
    ) -> None:
        first = self.record.last_commit + 1
        causes = await pacing.aside(state.writes, state.credited)
        encode = partial(encode_parts, turn.commit, first, changes, at_head=at_head, carried=carried, causes=causes)
        parts = await pacing.aside(max(shelves.count(changes), self.state.weight // OVERHEAD_BYTES), encode)
        self._new_commits.update(enumerate(parts, first))
        turn.commit = self.record.last_commit = first + len(parts) - 1
        await self.turns.put(turn_id, turn)

    def _register(self, transaction: Transaction) -> None:
        record = self.record
        transaction.require(self.namespace.character(record.character).root, "version", self.working_version)
        user_limits.require_room_for_conversation(transaction, self.caller, record.user)
        link_to_character(transaction, self.namespace, record)
        list_by_id(transaction, self.namespace, record)


async def _adds_content(changes: Changes, noted: Changes) -> bool:
    """Deleting and rewinding take room too, in the journal and on the shelf, and must work past the quota."""
    # These are capped, and note deletions as well.
    logs = (*debug_log.COLLECTIONS, SHARED_CHANGES)
    kept = {collection: by_key for collection, by_key in noted.items() if collection not in logs}
    if not (changes or kept):
        return False
    return await pacing.aside(shelves.count(changes, kept), shelves.size_change, changes, kept) >= 0


async def _unchanged(journal: Journal, stamp: Stamp | None) -> Changes:
    """As a method it would close a cycle, and leave all that a job has read to the garbage collector."""
    journal.commit_at(stamp)
    return {}
