"""Redis's append-only file keeps every command, also those that wrote what is now deleted, until it is rewritten."""

import asyncio
import time

from redis.exceptions import ResponseError

from storystate.storage import keys
from storystate.storage.redis.database import Database, Script
from storystate.storage.redis.leases import Lease
from storystate.storage.redis.nodes import Node
from storystate.waiting import all_ended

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
    lease = Lease(database, keys.REWRITING, LEASE_SECONDS)
    if not await lease.take():
        return
    try:
        began = time.time()
        await all_ended(*map(_rewrite, await database.nodes()))
        for partition, (since, count) in zip(database.partitions, erased, strict=True):
            if since:
                await partition.run(_MARK_CLEARED, (keys.ERASED,), count, began)
        await lease.release()
    finally:
        # After a failure, the next worker does not try at once.
        lease.let_lapse()


async def _rewrite(node: Node) -> None:
    try:
        # A rewrite that is under way may have begun before the deletion.
        if (await _when_idle(node))["aof_enabled"] == "1":
            await node.call("BGREWRITEAOF")
            if (await _when_idle(node))["aof_last_bgrewrite_status"] != "ok":
                raise RewriteFailed("the rewrite failed, and Redis's log has the cause")
    except ResponseError as error:
        raise RewriteFailed(f"Redis refused: {error}") from None


async def _when_idle(node: Node) -> dict[str, str]:
    while True:
        facts = await node.info("persistence")
        if facts.get("aof_rewrite_in_progress") != "1" and facts.get("aof_rewrite_scheduled") != "1":
            return facts
        await asyncio.sleep(POLL_SECONDS)
