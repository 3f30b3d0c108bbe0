"""What a tenant keeps only for a while, such as the answers to its Idempotency-Keys. See lua/kept_bytes.lua."""

import time

from storystate.errors import Throttled
from storystate.storage.keys import Namespace
from storystate.storage.redis.database import Database, pairs
from storystate.storage.redis.transaction import Transaction

# What Redis needs for a key that expires, and for its place in an index.
KEY_BYTES = 700
TOTAL = "total"


def count(transaction: Transaction, namespace: Namespace, key: str, size: int, keep_ms: int) -> None:
    transaction.add("COUNT-KEPT", namespace.kept_bytes, KEY_BYTES + size, keep_ms, where=key)


def note(database: Database, namespace: Namespace, size: int) -> None:
    """So that on a cluster this process knows of a key that was counted before it next adds the partitions up."""
    database.totals.note(namespace.kept_bytes, TOTAL, KEY_BYTES + size)


async def total(database: Database, namespace: Namespace) -> int:
    this_hour, ledgers = time.time() / 3600, await database.each("HGETALL", namespace.kept_bytes)
    return sum(int(size) for flat in ledgers for hour, size in pairs(flat) if hour.isdigit() and int(hour) > this_hour)


async def room(database: Database, namespace: Namespace, limit: int) -> int:
    """Negative past the limit."""
    left = limit - await database.totals.read(namespace.kept_bytes, TOTAL, limit)
    # A total still includes the hours that have passed since it was written.
    return left if left > 0 else limit - await total(database, namespace)


async def has_room(database: Database, namespace: Namespace, limit: int | None) -> bool:
    return limit is None or await room(database, namespace, limit) > 0


def refusal() -> Throttled:
    return Throttled(
        "The answers kept for Idempotency-Keys in the last day take all the memory that they may (limit kept_bytes). "
        "Retry later, leave the header out, or ask the operator for more."
    )
