"""Redis's append-only file keeps every command, also those that wrote what is now deleted, until it is rewritten."""

import asyncio
import time

from redis.exceptions import ResponseError

from storystate.storage import keys
from storystate.storage.redis.database import Database, Script
from storystate.storage.redis.nodes import Node, Partition

POLL_SECONDS = 0.2
LEASE_SECONDS = 10

_MARK_CLEARED = Script("mark_cleared")


class RewriteFailed(Exception):
    pass


async def clear_deleted(database: Database, until: float) -> None:
    """Have each primary's file rewritten if it holds data that was deleted no later than `until`."""
    for node in await database.nodes():
        await _clear(node, [partition for partition in database.partitions if partition.node is node], until)


async def _clear(node: Node, partitions: list[Partition], until: float) -> None:
    erased = await asyncio.gather(*(each.call("HMGET", keys.ERASED, "since", "count") for each in partitions))
    if not any(since and float(since) <= until for since, _ in erased):
        return
    lease = partitions[0]
    if not await lease.call("SET", keys.REWRITING, 1, "NX", "EX", LEASE_SECONDS):
        return
    began = time.time()
    try:
        # A rewrite that is under way may have begun before the deletion.
        if (await _when_idle(node, lease))["aof_enabled"] == "1":
            await node.call("BGREWRITEAOF")
            if (await _when_idle(node, lease))["aof_last_bgrewrite_status"] != "ok":
                raise RewriteFailed("the rewrite failed, and Redis's log has the cause")
    except ResponseError as error:
        raise RewriteFailed(f"Redis refused: {error}") from None
    for partition, (since, count) in zip(partitions, erased, strict=True):
        if since:
            await partition.run(_MARK_CLEARED, (keys.ERASED,), count, began)
    await lease.call("DEL", keys.REWRITING)


async def _when_idle(node: Node, lease: Partition) -> dict[str, str]:
    while True:
        facts = await node.info("persistence")
        if facts.get("aof_rewrite_in_progress") != "1" and facts.get("aof_rewrite_scheduled") != "1":
            return facts
        await lease.call("EXPIRE", keys.REWRITING, LEASE_SECONDS)
        await asyncio.sleep(POLL_SECONDS)
