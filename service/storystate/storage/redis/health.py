"""What each primary says of itself, and what the operator should change about it."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress

from redis.exceptions import ResponseError

from storystate.contracts.ops import RedisNode, RedisNodeState, RedisState
from storystate.errors import Unavailable
from storystate.settings import Settings
from storystate.storage.redis.database import Database
from storystate.storage.redis.nodes import Node
from storystate.storage.redis.permissions import check_permissions

logger = logging.getLogger(__name__)


async def check_redis(database: Database) -> None:
    """At a process's start: refuse a Redis that it cannot work with, and warn of one that may lose data."""
    await check_permissions(database)
    for warning in warnings(await read_nodes(database), database.replicas):
        logger.warning("%s", warning)


async def check_redis_if_up(settings: Settings) -> None:
    """The API also starts without Redis, and answers 503. The workers, which do the writing, wait for the check."""
    database = Database(settings.require_redis_url(), settings.redis_replicas)
    try:
        with suppress(Unavailable):
            await check_redis(database)
    finally:
        await database.close()


async def read_nodes(database: Database) -> list[RedisNode]:
    async def read(node: Node) -> RedisNode:
        partitions = sum(partition.node is node for partition in database.partitions)
        return RedisNode(node.address, partitions, await _state_of(node))

    return await asyncio.gather(*map(read, await database.nodes()))


def together(nodes: Sequence[RedisNode]) -> RedisState:
    """Of the nodes that report: their memory added up, and the weakest one's protection."""
    states = [node.state for node in nodes if node.state]
    limits = [state.max_memory_bytes or 0 for state in states]
    return RedisState(
        memory_bytes=sum(state.memory_bytes for state in states),
        max_memory_bytes=sum(limits) if min(limits, default=0) else None,
        durable=min((state.durable for state in states), default=False),
        replicas=min((state.replicas for state in states), default=0),
    )


def warnings(nodes: Sequence[RedisNode], required_replicas: int) -> Iterator[str]:
    for node in nodes:
        name, state = f"Redis at {node.address}", node.state
        if state is None:
            yield f"{name} does not answer INFO, so its memory, eviction policy and durability are not watched."
            continue
        if state.evicts:
            yield (
                f"{name} has the eviction policy {state.eviction_policy}. When it is full it will drop data, "
                "and a retried write may apply twice. Set maxmemory-policy to noeviction."
            )
        if not state.durable:
            yield f"{name} has its append-only file off, so a restart loses writes. Set appendonly to yes."
        if state.replicas < required_replicas:
            yield (
                f"{name} has {state.replicas} of the {required_replicas} replicas that a write needs, "
                "so it acknowledges none. Add a replica."
            )


async def _state_of(node: Node) -> RedisNodeState | None:
    try:
        info = await node.info("memory", "persistence", "replication", "stats")
    except (ResponseError, Unavailable):
        return None
    return RedisNodeState(
        memory_bytes=int(info.get("used_memory", 0)),
        max_memory_bytes=int(info.get("maxmemory", 0)) or None,
        durable=info.get("aof_enabled") == "1",
        replicas=int(info.get("connected_slaves", 0)),
        eviction_policy=info.get("maxmemory_policy"),
        evicted_keys=int(info.get("evicted_keys", 0)),
        commands=int(info.get("total_commands_processed", 0)),
    )
