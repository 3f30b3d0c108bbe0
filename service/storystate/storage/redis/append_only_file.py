"""Redis's append-only file keeps every command, also those that wrote what is now deleted, until it is rewritten."""

import asyncio
import time

from redis.exceptions import ResponseError

from storystate.storage import keys
from storystate.storage.redis.database import Database, Script
from storystate.storage.redis.nodes import Node

POLL_SECONDS = 0.2
LEASE_SECONDS = 10

_MARK_CLEARED = Script("mark_cleared")


class RewriteFailed(Exception):
    pass


async def clear_deleted(database: Database, until: float) -> None:
    """Have the files rewritten if they hold data that was deleted no later than `until`.

    Every primary's is, since a user is named in other partitions' lists, and a slot that moves leaves its past behind.
    """
    erased = await database.each("HMGET", keys.ERASED, "since", "count")
    if not any(since and float(since) <= until for since, _ in erased):
        return
    if not await database.call("SET", keys.REWRITING, 1, "NX", "EX", LEASE_SECONDS):
        return
    began, nodes = time.time(), await database.nodes()
    for failure in filter(None, await asyncio.gather(*(_rewrite(database, n) for n in nodes), return_exceptions=True)):
        raise failure
    for partition, (since, count) in zip(database.partitions, erased, strict=True):
        if since:
            await partition.run(_MARK_CLEARED, (keys.ERASED,), count, began)
    await database.call("DEL", keys.REWRITING)


async def _rewrite(database: Database, node: Node) -> None:
    try:
        # A rewrite that is under way may have begun before the deletion.
        if (await _when_idle(database, node))["aof_enabled"] == "1":
            await node.call("BGREWRITEAOF")
            if (await _when_idle(database, node))["aof_last_bgrewrite_status"] != "ok":
                raise RewriteFailed("the rewrite failed, and Redis's log has the cause")
    except ResponseError as error:
        raise RewriteFailed(f"Redis refused: {error}") from None


async def _when_idle(database: Database, node: Node) -> dict[str, str]:
    while True:
        facts = await node.info("persistence")
        if facts.get("aof_rewrite_in_progress") != "1" and facts.get("aof_rewrite_scheduled") != "1":
            return facts
        await database.call("EXPIRE", keys.REWRITING, LEASE_SECONDS)
        await asyncio.sleep(POLL_SECONDS)
