"""What stays in Redis of an archived conversation: enough to list it, to charge for it and to delete it.

A stub takes the place of the record, under the same key. storage/archive/ moves conversations out and back.
"""

import zlib
from collections.abc import Awaitable, Callable
from datetime import datetime
from itertools import count
from typing import Any, Self
from weakref import WeakKeyDictionary

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, astuple

from storystate.contracts.conversations import ConversationView, LastMessage, Persona
from storystate.contracts.jobs import Caller
from storystate.errors import Unavailable
from storystate.storage import keys
from storystate.storage.redis.database import Database, pairs
from storystate.storage.redis.format import WITH_STUBS
from storystate.storage.redis.spanning import UNPARTITIONED
from storystate.storage.redis.transaction import Transaction
from storystate.storage.state.record import ConversationRecord, decode_record
from storystate.storage.tenancy.characters import Pin

# Only a stub has this field.
FIELD = "stub"
# Redis packs a hash into one allocation while no value is longer than this, which saves a third of a stub's memory.
PIECE_BYTES = 64
MOST_PIECES = 16
_HEADLESS = -zlib.MAX_WBITS

# Brings back the conversation with this id, or raises `Unavailable`.
Waker = Callable[[Caller, str], Awaitable[None]]

_wakers: WeakKeyDictionary[Database, Waker] = WeakKeyDictionary()


class Summary(Struct):
    """A stub's field `record`. Scripts read these two of any record, and earlier releases refuse it as one."""

    user: str | None
    bytes: int


class Preview(Struct):
    """What a list shows beyond the record. A snapshot with the preview of its own record is restored as a stub."""

    # The record's.
    version: str | None
    updated: datetime
    last_message: LastMessage | None


class Stub(Struct, array_like=True):
    id: str
    character: str
    head: str
    created: datetime
    updated: datetime
    epoch: str
    wakes: int
    last_event: int
    last_message: tuple[str, str, str | None, str, datetime] | None
    persona: Persona | None
    greeting: int | None
    title: str | None
    metadata: Any
    pin: Pin | None
    cast: dict[str, Pin | None]

    @classmethod
    def of(cls, record: ConversationRecord, preview: Preview) -> Self:
        known = asdict(record)
        known.update(updated=preview.updated, last_message=preview.last_message and astuple(preview.last_message))
        return cls(*map(known.__getitem__, cls.__struct_fields__))


class ArchivedRecord(ConversationRecord, kw_only=True):
    """The fields that a stub lacks have their defaults. Its `version` is the token of its snapshot."""

    last_message: LastMessage | None

    def view(self) -> ConversationView:
        view = super().view()
        view.last_message = self.last_message
        return view


def is_stub(stored_record: bytes) -> bool:
    return stored_record.startswith(b'{"user":')


async def find_record(database: Database, root: str) -> ConversationRecord | None:
    """An `ArchivedRecord` if the conversation is archived."""
    fields = dict(pairs(await database.call("HGETALL", root)))
    if b"record" not in fields:
        return None
    if FIELD.encode() not in fields:
        return decode_record(fields[b"record"])
    packed = fields[FIELD.encode()]
    for number in count(1):
        if (piece := fields.get(b"%d" % number)) is None:
            break
        packed += piece
    stub = msgspec.msgpack.decode(zlib.decompress(packed, _HEADLESS), type=Stub)
    known = asdict(stub) | asdict(msgspec.json.decode(fields[b"record"], type=Summary))
    known["last_message"] = stub.last_message and LastMessage(*stub.last_message)
    return ArchivedRecord(version=fields[b"version"].decode(), **known)


def put(transaction: Transaction, root: str, record: ConversationRecord, preview: Preview, token: str) -> None:
    """In place of whatever is at `root`. `token` names the snapshot that holds the rest."""
    packed = zlib.compress(msgspec.msgpack.encode(Stub.of(record, preview)), zlib.Z_BEST_COMPRESSION, _HEADLESS)
    size = PIECE_BYTES if len(packed) <= PIECE_BYTES * MOST_PIECES else len(packed)
    first, *others = (packed[start : start + size] for start in range(0, len(packed), size))
    transaction.add("UNLINK", root)
    transaction.add(
        *("HSET", root, "record", msgspec.json.encode(Summary(record.user, record.bytes))),
        # Without `character`, an earlier release would answer that there is no such conversation.
        *("version", token, "character", "", FIELD, first),
        *(part for numbered in enumerate(others, 1) for part in numbered),
    )
    transaction.add("INCR", keys.ARCHIVED, where=root)
    transaction.add("SET", keys.FORMAT, WITH_STUBS, where=UNPARTITIONED)


def remove(transaction: Transaction, root: str) -> None:
    transaction.add("UNLINK", root)
    transaction.add("DECR", keys.ARCHIVED, where=root)


async def count_all(database: Database) -> int:
    return await database.total("GET", keys.ARCHIVED)


def wake_through(database: Database, waker: Waker) -> None:
    """Workers read the snapshot themselves, and the API asks one of them to."""
    _wakers[database] = waker


async def wake(database: Database, caller: Caller, conversation_id: str) -> None:
    if database not in _wakers:
        raise Unavailable(f"The conversation {conversation_id!r} is archived. Ask the API for it, which wakes it.")
    await _wakers[database](caller, conversation_id)
