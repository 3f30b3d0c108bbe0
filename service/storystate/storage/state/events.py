"""A conversation's stream of events."""

from collections.abc import Sequence
from typing import Any

from storystate import exact_json
from storystate.contracts.activity import Event
from storystate.storage.keys import ConversationKeys
from storystate.storage.redis.database import Database
from storystate.storage.redis.transaction import Transaction

KEPT_EVENTS = 1000


def size_of(events: Sequence[tuple[str, Any]]) -> int:
    return sum(len(exact_json.encode(data)) for _, data in events)


def write_events(
    transaction: Transaction, keys: ConversationKeys, last_id: int, events: Sequence[tuple[str, Any]]
) -> int:
    """Events are numbered from 1, so that a reader can tell when it has missed some. Returns the last id."""
    for event_id, (kind, data) in enumerate(events, last_id + 1):
        transaction.add("XADD", keys.events, "MAXLEN", "~", KEPT_EVENTS, f"0-{event_id}", kind, exact_json.encode(data))
    if events:
        transaction.add("PUBLISH", keys.events, "")
    return last_id + len(events)


async def read_events(database: Database, keys: ConversationKeys, after: int) -> list[Event]:
    entries = await database.call("XRANGE", keys.events, f"0-{after + 1}", "+")
    return [Event(int(entry_id[2:]), kind.decode(), data) for entry_id, (kind, data) in entries]
