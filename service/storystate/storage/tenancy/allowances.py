"""What a tenant may use in a while, shared by all processes: requests a second, and model tokens a day."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime
from time import monotonic

from cachetools import LRUCache

from storystate.errors import Throttled, Unavailable
from storystate.storage import keys
from storystate.storage.keys import Namespace
from storystate.storage.redis.database import Database, RedisDown, Script
from storystate.storage.redis.transaction import Transaction

SMALLEST_BATCHED_RATE = 100
BATCHES_PER_SECOND = 25
REMEMBERED_TENANTS = 10_000

_TAKE = Script("take_requests")


KEEP_SECONDS = 2 * 24 * 3600


@dataclass(slots=True)
class _Allowance:
    """One replica's part of one tenant's bucket."""

    bucket: str
    rate: int
    batch: int
    left: int = 0
    waiting: int = 0
    empty_until: float = 0
    refill: asyncio.Task[bool] | None = None


class RateLimiter:
    """A replica takes requests from the tenant's bucket in Redis a batch at a time, and ahead of need, so that a
    request seldom waits for Redis. A limit under 100 has no batches, and is exact.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._allowances: LRUCache[tuple[str, int], _Allowance] = LRUCache(REMEMBERED_TENANTS)

    async def admit(self, namespace: str, rate: int) -> None:
        try:
            allowance = self._allowances[namespace, rate]
        except KeyError:
            batch = rate // BATCHES_PER_SECOND if rate >= SMALLEST_BATCHED_RATE else 0
            allowance = self._allowances[namespace, rate] = _Allowance(keys.request_bucket(namespace), rate, batch)
        while not allowance.left:
            await self._wait_for_more(allowance)
        allowance.left -= 1
        if allowance.left * 2 < allowance.batch and monotonic() >= allowance.empty_until:
            self._refilling(allowance)

    async def _wait_for_more(self, allowance: _Allowance) -> None:
        if monotonic() < allowance.empty_until:
            raise _throttled(allowance)
        allowance.waiting += 1
        try:
            if not await asyncio.shield(self._refilling(allowance)):
                raise RedisDown("not_applied")
        finally:
            allowance.waiting -= 1

    def _refilling(self, allowance: _Allowance) -> asyncio.Task[bool]:
        if allowance.refill is None:
            allowance.refill = asyncio.create_task(self._refill(allowance))
        return allowance.refill

    async def _refill(self, allowance: _Allowance) -> bool:
        """False if Redis is away."""
        wanted = allowance.batch + allowance.waiting
        try:
            granted, wait_ms = await self._database.run(_TAKE, [allowance.bucket], allowance.rate, wanted)
        except RedisDown:
            return False
        except Unavailable:
            # A Redis that refuses writes can still serve reads, and the limit should not be what stops them.
            granted, wait_ms = wanted, 0
        finally:
            allowance.refill = None
        allowance.left += granted
        # Waiting for a batch to gather keeps a flood from becoming a write to Redis for each request let through.
        if granted < wanted:
            allowance.empty_until = monotonic() + max(wait_ms / 1000, allowance.batch / allowance.rate)
        return True


def _throttled(allowance: _Allowance) -> Throttled:
    return Throttled(
        f"The tenant made more than {allowance.rate:,} requests a second (limit requests_per_second). Retry shortly."
    )


def _today(namespace: Namespace) -> str:
    """Days begin at midnight UTC."""
    return namespace.tokens(datetime.now(UTC).date())


async def tokens_used_today(database: Database, namespace: Namespace) -> int:
    return int(await database.call("GET", _today(namespace)) or 0)


async def count_tokens(database: Database, namespace: Namespace, tokens: int) -> None:
    key, transaction = _today(namespace), Transaction()
    transaction.add("INCRBY", key, tokens)
    transaction.add("EXPIRE", key, KEEP_SECONDS)
    await transaction.commit(database)
