"""On a cluster: finishes the transactions that a dead process left between partitions, and adds up deferred usage."""

import asyncio

from storystate.loops import outlasting
from storystate.storage.redis import spanning
from storystate.storage.redis.database import Database
from storystate.storage.redis.nodes import Partition
from storystate.storage.tenancy import deferred_usage
from storystate_workers.engine.services import Services

REPAIR_SECONDS = 2
USAGE_SECONDS = 1


async def run(services: Services) -> None:
    database = services.database
    if database.is_cluster:
        await asyncio.gather(_add_up_usage(database), *(_repair(database, each) for each in database.partitions))


async def _repair(database: Database, partition: Partition) -> None:
    while True:
        await asyncio.sleep(REPAIR_SECONDS)
        with outlasting("unfinished transactions"):
            await spanning.repair(database, partition)


async def _add_up_usage(database: Database) -> None:
    while True:
        await asyncio.sleep(USAGE_SECONDS)
        with outlasting("deferred usage"):
            await deferred_usage.add_up_in_turn(database, USAGE_SECONDS)
