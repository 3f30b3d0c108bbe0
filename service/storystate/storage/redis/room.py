"""Whether Redis has room for writes."""

import asyncio
from contextlib import suppress

from redis.exceptions import ResponseError

from storystate.errors import Unavailable
from storystate.storage import keys
from storystate.storage.redis.database import Database, RedisDown
from storystate.storage.redis.nodes import Node, Partition, those_in_time

FULL = "Redis is full, and refuses writes. The operator must raise its maxmemory, delete data or lower limits."
# A request's own bytes count while Redis reads it, so large writes fail a little before the memory is all used.
MARGIN_SHARE, LARGEST_MARGIN_BYTES = 100, 16 * 1024 * 1024


async def require_room(database: Database) -> None:
    """On the primaries that answer, since the rest of a cluster goes on serving without one."""
    await database.nodes()
    partitions = {partition.node: partition for partition in database.partitions}.values()
    for fault in filter(None, await those_in_time([asyncio.create_task(_fault_of(each)) for each in partitions])):
        raise Unavailable(fault)


async def _fault_of(partition: Partition) -> str | None:
    if await _is_nearly_full(partition.node):
        return FULL
    try:
        # This holds where INFO is denied. The write changes nothing, and is refused as any other would be.
        await partition.call("SET", keys.NEVER_WRITTEN, "", "XX")
    except RedisDown:
        raise
    except Unavailable:
        return "Redis refuses writes: it may be full. The operator's log has its reason."
    return None


async def _is_nearly_full(node: Node) -> bool:
    with suppress(ResponseError):
        info = await node.info("memory")
        most = int(info.get("maxmemory", 0))
        used = int(info["used_memory"]) - int(info.get("mem_not_counted_for_evict", 0))
        return most > 0 and used >= most - min(most // MARGIN_SHARE, LARGEST_MARGIN_BYTES)
    return False
