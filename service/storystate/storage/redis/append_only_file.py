"""Redis's append-only file keeps every command, also those that wrote what is now deleted, until it is rewritten."""

import asyncio
import time

from redis.exceptions import ResponseError

from storystate.storage import keys
from storystate.storage.redis.database import Database, Script

POLL_SECONDS = 0.2
LEASE_SECONDS = 10

_MARK_CLEARED = Script("mark_cleared")


class RewriteFailed(Exception):
    pass


async def clear_deleted(database: Database, until: float) -> None:
    """Have the file rewritten if it holds data that was deleted no later than `until`."""
    since, count = await database.call("HMGET", keys.ERASED, "since", "count")
    if since is None or float(since) > until:
        return
    if not await database.call("SET", keys.REWRITING, 1, "NX", "EX", LEASE_SECONDS):
        return
    began = time.time()
    try:
        # A rewrite that is under way may have begun before the deletion.
        if (await _when_idle(database))["aof_enabled"] == "1":
            await database.call("BGREWRITEAOF")
            if (await _when_idle(database))["aof_last_bgrewrite_status"] != "ok":
                raise RewriteFailed("the rewrite failed, and Redis's log has the cause")
    except ResponseError as error:
        raise RewriteFailed(f"Redis refused: {error}") from None
    await database.run(_MARK_CLEARED, (keys.ERASED,), count, began)
    await database.call("DEL", keys.REWRITING)


async def _when_idle(database: Database) -> dict[str, str]:
    while True:
        facts = await database.info("persistence")
        if facts.get("aof_rewrite_in_progress") != "1" and facts.get("aof_rewrite_scheduled") != "1":
            return facts
        await database.call("EXPIRE", keys.REWRITING, LEASE_SECONDS)
        await asyncio.sleep(POLL_SECONDS)
