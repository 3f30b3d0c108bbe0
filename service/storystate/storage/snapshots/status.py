"""How far snapshots are behind, for any process to read."""

import asyncio
import time
from itertools import chain

from msgspec import Struct

from storystate.storage import keys
from storystate.storage.redis.database import Database


class SnapshotStatus(Struct):
    # How many tenants, keys, characters, shared stores and conversations have changes that are not on disk.
    pending: int
    # The age of the oldest such change.
    lag_seconds: float
    # Why snapshots are failing, while they are.
    failure: str | None


async def snapshot_status(database: Database) -> SnapshotStatus:
    pending, oldest, failure = await asyncio.gather(
        asyncio.gather(*(database.total("ZCARD", listed) for listed in keys.UNSAVED_LISTS)),
        asyncio.gather(*(database.each("ZRANGE", listed, 0, 0, "WITHSCORES") for listed in keys.UNSAVED_LISTS)),
        database.call("GET", keys.SNAPSHOT_FAILURE),
    )
    lag = max([0.0, *(time.time() - float(first[1]) for first in chain(*oldest) if first)])
    return SnapshotStatus(sum(pending), round(lag, 1), failure and failure.decode())


async def report_failure(database: Database, reason: str, seconds: float) -> None:
    """It lapses, because the worker that reported it may be gone by the time that the cause is."""
    await database.call("SET", keys.SNAPSHOT_FAILURE, reason, "PX", round(seconds * 1000))
