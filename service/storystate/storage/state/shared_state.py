"""The state that one user's conversations with a character share. It has no history."""

import asyncio
import random
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Self

import msgspec
from msgspec import Struct

from storystate.contracts.jobs import Caller
from storystate.errors import TooLarge, Unavailable
from storystate.storage import keys
from storystate.storage.keys import Namespace
from storystate.storage.redis.database import Database
from storystate.storage.redis.format import FORMAT_VERSION
from storystate.storage.redis.transaction import Stale, Transaction
from storystate.storage.state import shelves
from storystate.storage.state.cells import Cells
from storystate.storage.state.shelves import Changes, Stamp
from storystate.storage.tenancy import user_limits

RESERVATION_MS = 1000
RENEWAL_SECONDS = 0.25
# Those who wait for a reservation ask at random times, which gives each the same chance.
LONGEST_PAUSE_SECONDS = 0.02


class SharedRecord(Struct, kw_only=True):
    format: int = FORMAT_VERSION
    character: str
    user: str
    last_position: int = 0
    bytes: int = 0


decode_shared_record = msgspec.json.Decoder(SharedRecord).decode


class Reservation:
    """Holds back others' commits to one shared state, so that a job which lost a race for it wins the next.

    It only decides whose turn it is. The stamp keeps updates from being lost, so it may lapse at any moment.
    """

    def __init__(self) -> None:
        self._token = secrets.token_hex(8).encode()
        self._key: str | None = None
        self._renewing: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def during_attempt(self, database: Database, transaction: Transaction) -> AsyncIterator[None]:
        """If it is taken inside, it ends with the transaction's commit, or with a failure."""
        try:
            yield
        except Exception:
            if self._key:
                await database.call("UNLINK", self._key)
            raise
        else:
            if self._key:
                transaction.add("UNLINK", self._key)
        finally:
            self.let_lapse()
            self._key = None

    async def take(self, database: Database, owner: str) -> None:
        """Waits for whoever has it now."""
        key = keys.reservation(owner)
        command = ("SET", key, self._token, "NX", "GET", "PX", RESERVATION_MS)
        while await database.call(*command) not in (None, self._token):  # noqa: ASYNC110
            await asyncio.sleep(random.uniform(0, LONGEST_PAUSE_SECONDS))
        self.let_lapse()
        self._key, self._renewing = key, asyncio.create_task(_keep_renewing(database, key))

    def let_lapse(self) -> None:
        if self._renewing:
            self._renewing.cancel()


async def _keep_renewing(database: Database, key: str) -> None:
    with suppress(Unavailable):
        while await database.call("PEXPIRE", key, RESERVATION_MS):  # noqa: ASYNC110
            await asyncio.sleep(RENEWAL_SECONDS)


class SharedState:
    """Conversations have no line here. Whoever commits second finds a new stamp, and retries with a reservation."""

    def __init__(
        self,
        database: Database,
        caller: Caller,
        record: SharedRecord,
        stamp: Stamp | None,
        *,
        is_reserved: bool = False,
    ) -> None:
        self._caller = caller
        self._namespace = Namespace(caller.namespace)
        self._shelf = self._namespace.shared(record.character, record.user)
        self._record = record
        self._stamp = stamp
        self._is_reserved = is_reserved
        # By saving.
        self.freed_bytes = 0
        self.cells = Cells(database, self._shelf, record.last_position, self._unchanged if stamp else None)

    @classmethod
    async def open(
        cls, database: Database, caller: Caller, character: str, user: str, reservation: Reservation | None = None
    ) -> Self:
        root = Namespace(caller.namespace).shared(character, user).owner
        if reservation:
            await reservation.take(database, root)
        stored, stamp = await database.call("HMGET", root, "record", "mark")
        record = decode_shared_record(stored) if stored else SharedRecord(character=character, user=user)
        return cls(database, caller, record, stamp, is_reserved=reservation is not None)

    @property
    def stamp(self) -> Stamp | None:
        """New with each commit, and None before the first."""
        return self._stamp

    def save(self, transaction: Transaction) -> None:
        changes, record = self.cells.changes(), self._record
        if not changes:
            return
        transaction.require(self._shelf.owner, "mark", self._stamp)
        if not self._is_reserved:
            transaction.require_gone(keys.reservation(self._shelf.owner))
        growth = shelves.write(transaction, self._shelf, changes)
        record.bytes += growth
        self.freed_bytes = max(0, -growth)
        if growth > 0 and record.bytes > (limit := self._caller.limits.conversation_bytes):
            raise TooLarge(
                f"The user's shared stores would hold more than {limit:,} bytes (limit conversation_bytes). "
                "Delete some items first."
            )
        record.last_position = self.cells.last_position
        transaction.add("HSET", self._shelf.owner, "record", msgspec.json.encode(record), "mark", secrets.token_hex(8))
        transaction.charge(self._namespace, growth, self._caller.limits)
        if growth > 0:
            transaction.require_room(self._caller, is_new=self._stamp is None)
        user_limits.charge(transaction, self._namespace, record.user, growth, self._caller)
        if self._stamp is None:
            transaction.add("ZADD", self._namespace.character(record.character).users, 0, record.user)
            transaction.add("ZADD", self._namespace.user(record.user).characters, 0, record.character)

    async def _unchanged(self, stamp: Stamp | None) -> Changes:
        if stamp != self._stamp:
            raise Stale
        return {}
