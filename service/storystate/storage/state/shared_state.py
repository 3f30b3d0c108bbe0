"""The state that one user's conversations with a character share. It has no history."""

import secrets
from typing import Self

import msgspec
from msgspec import Struct

from storystate.contracts.jobs import Caller
from storystate.errors import TooLarge
from storystate.storage.keys import Namespace
from storystate.storage.redis.database import Database
from storystate.storage.redis.format import FORMAT_VERSION
from storystate.storage.redis.transaction import Stale, Transaction
from storystate.storage.state import shelves
from storystate.storage.state.cells import Cells
from storystate.storage.state.shelves import Changes, Stamp


class SharedRecord(Struct, kw_only=True):
    format: int = FORMAT_VERSION
    character: str
    user: str
    last_position: int = 0
    bytes: int = 0


decode_shared_record = msgspec.json.Decoder(SharedRecord).decode


class SharedState:
    """Conversations do not wait for each other here. Whoever commits second finds a new stamp, and retries."""

    def __init__(self, database: Database, caller: Caller, record: SharedRecord, stamp: Stamp | None) -> None:
        self._caller = caller
        self._namespace = Namespace(caller.namespace)
        self._shelf = self._namespace.shared(record.character, record.user)
        self._record = record
        self._stamp = stamp
        self.cells = Cells(database, self._shelf, record.last_position, self._unchanged if stamp else None)

    @classmethod
    async def open(cls, database: Database, caller: Caller, character: str, user: str) -> Self:
        root = Namespace(caller.namespace).shared(character, user).owner
        stored, stamp = await database.call("HMGET", root, "record", "mark")
        record = decode_shared_record(stored) if stored else SharedRecord(character=character, user=user)
        return cls(database, caller, record, stamp)

    def save(self, transaction: Transaction) -> None:
        changes, record = self.cells.changes(), self._record
        if not changes:
            return
        transaction.require(self._shelf.owner, "mark", self._stamp)
        growth = shelves.write(transaction, self._shelf, changes)
        record.bytes += growth
        if growth > 0 and record.bytes > (limit := self._caller.limits.conversation_bytes):
            raise TooLarge(
                f"The user's shared stores would hold more than {limit:,} bytes (limit conversation_bytes). "
                "Delete some items first."
            )
        record.last_position = self.cells.last_position
        transaction.add("HSET", self._shelf.owner, "record", msgspec.json.encode(record), "mark", secrets.token_hex(8))
        transaction.charge(self._namespace, growth, self._caller.limits)
        if self._stamp is None:
            transaction.add("ZADD", self._namespace.character(record.character).users, 0, record.user)
            transaction.add("ZADD", self._namespace.user(record.user).characters, 0, record.character)

    async def _unchanged(self, stamp: Stamp | None) -> Changes:
        if stamp != self._stamp:
            raise Stale
        return {}
