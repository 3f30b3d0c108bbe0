"""Finding the conversations that are idle. Stubs are not on the list that is searched, so they cost it nothing."""

import asyncio
import time
from typing import NamedTuple

from storystate.storage import keys
from storystate.storage.keys import Namespace
from storystate.storage.redis import indexes
from storystate.storage.redis.database import Database, Script
from storystate.storage.redis.nodes import Partition
from storystate.storage.redis.transaction import Transaction
from storystate.storage.snapshots.leases import try_lease
from storystate.storage.state import stubs
from storystate.storage.tenancy import tenants

_CLAIM = Script("claim_idle")


class Idle(NamedTuple):
    root: str
    # Its time on the list, which any write or wake-up replaces.
    since: float

    async def is_still_idle(self, database: Database) -> bool:
        since = await database.at(self.root).call("ZSCORE", keys.AWAKE, self.root)
        return since is not None and float(since) == self.since


async def claim(partition: Partition, seconds: float, retry_seconds: float, room: int) -> list[Idle]:
    """Some that have been idle for `seconds`. No other worker gets them for `retry_seconds`."""
    until = time.time() - seconds
    roots = await partition.run(_CLAIM, (keys.AWAKE,), until, since := until + retry_seconds, room)
    return [Idle(root.decode(), since) for root in roots]


def strike_off(transaction: Transaction, root: str) -> None:
    transaction.add("ZREM", keys.AWAKE, root, where=root)


async def enrol(database: Database) -> None:
    """List the conversations that an earlier release stored, once. Their idle time begins now."""
    if await database.call("EXISTS", keys.ENROLLED) or not (release := await try_lease(database, "enrolling")):
        return
    try:
        async for ids in indexes.pages(database, keys.TENANTS):
            for stored in await indexes.records(database, map(keys.tenant, ids)):
                await _enrol_all(database, Namespace(tenants.decode_tenant(stored).namespace))
        await database.call("SET", keys.ENROLLED, 1)
    finally:
        await release()


async def enrol_again_later(database: Database) -> None:
    """While archiving is off, an earlier release may run again."""
    await database.call("DEL", keys.ENROLLED)


async def _enrol_all(database: Database, namespace: Namespace) -> None:
    async def enrol_one(root: str) -> None:
        if not await database.call("HEXISTS", root, stubs.FIELD):
            await database.at(root).call("ZADD", keys.AWAKE, "NX", time.time(), root)

    async for ids in indexes.pages(database, namespace.conversations):
        await asyncio.gather(*(enrol_one(namespace.conversation(each).root) for each in ids))
