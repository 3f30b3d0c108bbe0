"""Acknowledging what is already written. The request that wrote it may have been told that its outcome is unknown."""

from storystate.storage.redis import spanning
from storystate.storage.redis.database import Database, Script
from storystate.storage.redis.transaction import Stale

_CONFIRM = Script("confirm")


async def confirm(database: Database, key: str, field: str, value: bytes | None) -> None:
    """Wait until the write that left a hash's field so is as safe as an acknowledged one. None is a missing field."""
    partition = database.at(key)
    if database.replicas and not await partition.durable.run(_CONFIRM, (key,), field, value or ""):
        raise Stale
    if database.is_cluster:
        await spanning.complete(database, key)
