"""Finding the conversations that are idle. Stubs are not on the list that is searched, so they cost it nothing."""

import asyncio
import time
from contextlib import suppress
from typing import NamedTuple

from storystate.errors import Unavailable
from storystate.fairness.round_robin import MOST_ITEMS, RoundRobin
from storystate.storage import keys
from storystate.storage.keys import Namespace
from storystate.storage.redis import indexes
from storystate.storage.redis.database import Database, Script
from storystate.storage.redis.leases import Lease
from storystate.storage.state import stubs
from storystate.storage.tenancy import tenants

PAGE_SIZE = 1000

_CLAIM = Script("claim_idle")


class Idle(NamedTuple):
    root: str
    # Its time on the list, which any write or wake-up replaces.
    since: float

    async def is_still_idle(self, database: Database) -> bool:
        since = await database.at(self.root).call("ZSCORE", keys.AWAKE, self.root)
        return since is not None and float(since) == self.since


async def due(database: Database, seconds: float) -> RoundRobin[str]:
    """The roots of those that have been idle for `seconds`."""
    roots, until = RoundRobin[str](), time.time() - seconds
    for partition in database.partitions:
        # A partition that is away holds up no other.
        with suppress(Unavailable):
            count = min(
                await partition.call("ZCOUNT", keys.AWAKE, "-inf", until), MOST_ITEMS // len(database.partitions)
            )
            # Ranks shift as other workers archive. One that is missed is found the next time.
            for first in range(0, count, PAGE_SIZE):
                page = await partition.call("ZRANGE", keys.AWAKE, first, min(first + PAGE_SIZE, count) - 1)
                for root in map(bytes.decode, page):
                    roots.add(keys.tenants_root(root), root)
    return roots


async def claim(database: Database, root: str, seconds: float, retry_seconds: float) -> Idle | None:
    """If it has still been idle for `seconds`. No other worker gets it for `retry_seconds`."""
    until = time.time() - seconds
    is_claimed = await database.at(root).run(_CLAIM, (keys.AWAKE,), root, until, since := until + retry_seconds)
    return Idle(root, since) if is_claimed else None


async def enrol(database: Database) -> None:
    """List the conversations that an earlier release stored, once. Their idle time begins now."""
    lease = Lease(database, keys.snapshot_lease("enrolling"))
    if await database.call("EXISTS", keys.ENROLLED) or not await lease.take():
        return
    try:
        async for tenant in tenants.each(database):
            await _enrol_all(database, Namespace(tenant.namespace))
        await database.call("SET", keys.ENROLLED, 1)
    finally:
        await lease.release()


async def enrol_again_later(database: Database) -> None:
    """While archiving is off, an earlier release may run again."""
    await database.call("DEL", keys.ENROLLED)


async def _enrol_all(database: Database, namespace: Namespace) -> None:
    async def enrol_one(root: str) -> None:
        if not await database.call("HEXISTS", root, stubs.FIELD):
            await database.at(root).call("ZADD", keys.AWAKE, "NX", time.time(), root)

    async for ids in indexes.pages(database, namespace.conversations):
        await asyncio.gather(*(enrol_one(namespace.conversation(each).root) for each in ids))
