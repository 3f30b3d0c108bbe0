"""What is kept about a conversation as a whole, and the lists that it is in."""

import secrets
import time
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct

from storystate.contracts.conversations import START, ConversationView, ForkSource, Persona
from storystate.contracts.jobs import Caller
from storystate.contracts.usage import Payer
from storystate.storage.keys import AWAKE, Namespace, by_recency, digest
from storystate.storage.redis.format import FORMAT_VERSION
from storystate.storage.redis.transaction import Transaction
from storystate.storage.state.shelves import Stamp
from storystate.storage.tenancy.characters import Pin

# The recency of a record without a time, until `listing` has worked one out.
UNDATED = -1


class ConversationRecord(Struct, kw_only=True):
    format: int = FORMAT_VERSION
    id: str
    character: str
    user: str | None
    source: ForkSource | None = None
    persona: Persona | None = None
    greeting: int | None = None
    title: str | None = None
    metadata: Any = None
    # None if the first release wrote the record last.
    updated: datetime | None = None
    # The published version that it plays, and its cast with theirs. None stands for the working copy.
    pin: Pin | None = None
    cast: dict[str, Pin | None] = {}
    # How often it has been moved to another version.
    moves: int = 0
    # How often it has come back from the archive.
    wakes: int = 0
    # A token has written to it since a key last played, so work in the background has a token's limits too.
    is_tokens: bool = False
    # The `lineage` of the conversation that this one descends from by forks.
    origin: str | None = None
    created: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC))
    # Tells this conversation from an earlier one that had the same id.
    epoch: str = msgspec.field(default_factory=lambda: secrets.token_hex(6))
    # Random, and new with each save. None until the first.
    version: str | None = None
    head: str = START
    # The commit whose state the shelf holds. Usually the head's.
    shelved: int = 0
    last_commit: int = 0
    # The last of the commits whose requests named no turn.
    last_head_commit: int = 0
    last_state_position: int = 0
    last_record_position: int = 0
    last_event: int = 0
    bytes: int = 0
    # By how much it has grown since a write was last held to the tenant's limits.
    unchecked_bytes: int = 0

    @property
    def lineage(self) -> str:
        """The same for a conversation and its forks. Unlike the epoch, it outlasts a restore."""
        return self.origin or self.created.isoformat()

    @property
    def stamp(self) -> Stamp:
        """Stored beside the shelves, where every read finds it. `Journal.commit_at` takes it apart."""
        return f"{self.epoch}:{self.shelved}".encode()

    def is_open_to(self, caller: Caller) -> bool:
        return caller.user in (None, self.user) and caller.may_use(self.character)

    @property
    def payer(self) -> Payer:
        return Payer(self.user, self.character)

    def view(self) -> ConversationView:
        """Without its last message, which `overview` reads."""
        view = ConversationView(
            self.id, self.character, self.user, self.head, self.created, self.persona, self.greeting
        )
        view.title, view.metadata, view.updated = self.title, self.metadata, self.updated or self.created
        view.version, view.cast = self.pin.number if self.pin else None, list(self.cast)
        return view

    @property
    def label_bytes(self) -> int:
        """What clients have written into the record, which counts as stored."""
        labels = (self.persona, self.title, self.metadata, list(self.cast))
        return sum(len(msgspec.json.encode(each)) for each in labels if each)


decode_record = msgspec.json.Decoder(ConversationRecord).decode


def kept_id(caller: Caller, user: str | None, character_id: str) -> str:
    """The id of the conversation that the service keeps for a user's chats with a character.

    The tenant's namespace is random, so nobody can work out another user's id, to take it or to see if it is taken.
    """
    return f"kept-{digest(caller.namespace, user or '', character_id)[:24]}"


def indexes_of(namespace: Namespace, record: ConversationRecord) -> list[str]:
    by_user = [] if record.user is None else [namespace.user(record.user).conversations]
    return [namespace.conversations, namespace.character(record.character).conversations, *by_user]


def write_record(transaction: Transaction, root: str, record: ConversationRecord) -> None:
    """With the fields that guards and reads use without decoding it."""
    encoded = msgspec.json.encode(record)
    transaction.add("HSET", root, "record", encoded, "version", record.version or "", "mark", record.stamp)


def link_to_character(transaction: Transaction, namespace: Namespace, record: ConversationRecord) -> None:
    """So that one script reads the record and its character's version."""
    root, character = namespace.conversation(record.id).root, namespace.character(record.character).root
    transaction.add("HSET", root, "character", character)


def list_by_id(transaction: Transaction, namespace: Namespace, record: ConversationRecord) -> None:
    for index in (*indexes_of(namespace, record), *playing_indexes(namespace, record)):
        transaction.add("ZADD", index, 0, record.id)


def list_by_recency(transaction: Transaction, namespace: Namespace, record: ConversationRecord) -> None:
    recency = UNDATED if record.updated is None else recency_of(record.updated)
    for index in indexes_of(namespace, record):
        transaction.add("ZADD", by_recency(index), recency, record.id)


def list_as_awake(transaction: Transaction, root: str) -> None:
    """Its idle time begins now."""
    transaction.add("ZADD", AWAKE, round(time.time(), 3), root, where=root)


def unlist_as_awake(transaction: Transaction, root: str) -> None:
    transaction.add("ZREM", AWAKE, root, where=root)


def recency_of(moment: datetime) -> int:
    """In microseconds, which a score still holds exactly."""
    return round(moment.timestamp() * 1_000_000)


def playing_indexes(namespace: Namespace, record: ConversationRecord) -> list[str]:
    """They keep a published version from being deleted."""
    pins = {record.character: record.pin} | record.cast
    return [namespace.character(name).playing(pin.manifest) for name, pin in pins.items() if pin]
