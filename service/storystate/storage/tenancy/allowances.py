"""What a tenant or a user may use in a while, shared by all processes: requests, replies and model tokens."""

import asyncio
import math
from dataclasses import dataclass
from datetime import UTC, datetime
from time import monotonic
from typing import Literal

from cachetools import LRUCache

from storystate.contracts.limits import LimitedUser, user_limit_named
from storystate.errors import Throttled, Unavailable
from storystate.storage import keys
from storystate.storage.keys import Namespace
from storystate.storage.redis.database import Database, RedisDown, Script
from storystate.storage.redis.transaction import Transaction

SMALLEST_BATCHED_RATE = 100
BATCHES_PER_SECOND = 25
REMEMBERED_TENANTS = 10_000

_TAKE = Script("take_requests")
_ADMIT_REPLY = Script("admit_reply")


KEEP_SECONDS = 2 * 24 * 3600


@dataclass(slots=True)
class _Allowance:
    """One replica's part of one tenant's or user's bucket."""

    bucket: str
    is_users: bool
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
        self._allowances: LRUCache[tuple[str, int, str | None], _Allowance] = LRUCache(REMEMBERED_TENANTS)

    async def admit(self, namespace: str, rate: int, user: str | None = None) -> None:
        try:
            allowance = self._allowances[namespace, rate, user]
        except KeyError:
            batch = rate // BATCHES_PER_SECOND if rate >= SMALLEST_BATCHED_RATE else 0
            bucket = keys.request_bucket(namespace) if user is None else Namespace(namespace).user(user).requests
            allowance = self._allowances[namespace, rate, user] = _Allowance(bucket, user is not None, rate, batch)
        while not allowance.left:
            await self._wait_for_more(allowance)
        allowance.left -= 1
        if allowance.left * 2 < allowance.batch and monotonic() >= allowance.empty_until:
            self._refilling(allowance)

    def give_back(self, namespace: str, rate: int) -> None:
        """A request that was admitted does not count after all."""
        if allowance := self._allowances.get((namespace, rate, None)):
            allowance.left += 1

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
    who, name = "tenant", "limit requests_per_second"
    if allowance.is_users:
        who, name = "user", user_limit_named("requests_per_second")
    return Throttled(f"The {who} made more than {allowance.rate:,} requests a second ({name}). Retry shortly.")


def _today(namespace: Namespace) -> str:
    """Days begin at midnight UTC."""
    return namespace.tokens(datetime.now(UTC).date())


async def tokens_used_today(database: Database, namespace: Namespace, limit: int = 0) -> int:
    """On a cluster it may be a few seconds old while it is far below `limit`."""
    return await database.totals.read(_today(namespace), "", limit)


def note_tokens(database: Database, namespace: Namespace, tokens: int) -> None:
    database.totals.note(_today(namespace), "", tokens)


def add_tokens(transaction: Transaction, namespace: Namespace, tokens: int) -> None:
    transaction.add("INCRBY", key := _today(namespace), tokens)
    transaction.add("EXPIRE", key, KEEP_SECONDS)


async def admit_reply(
    database: Database, namespace: Namespace, limited: LimitedUser, attempt: str, tokens: int, seconds: float
) -> tuple[Literal["admitted", "replies", "tokens", "held"], int]:
    """Holds `tokens` until `release_tokens`, for at most `seconds`.

    With "admitted" come the tokens that were left for the reply, and with "replies" the milliseconds to wait.
    """
    held, limits = namespace.user(limited.user), limited.limits
    verdict, number = await database.run(
        _ADMIT_REPLY,
        (held.recent_replies, held.held_tokens, held.today),
        *(attempt, str(datetime.now(UTC).date()), limits.replies_per_minute or 0, limits.model_tokens_per_day or 0),
        *(tokens, math.ceil(seconds * 1000)),
    )
    return verdict.decode(), number


async def release_tokens(database: Database, namespace: Namespace, user: str, attempt: str) -> None:
    await database.call("HDEL", namespace.user(user).held_tokens, attempt)


async def bytes_kept_for(database: Database, namespace: Namespace, user: str) -> int:
    """The size of the answers kept for a token's Idempotency-Keys, in the 24 hours from the first."""
    return int(await database.call("GET", namespace.user(user).kept_bytes) or 0)


async def count_kept_bytes(database: Database, namespace: Namespace, user: str, size: int) -> None:
    key, transaction = namespace.user(user).kept_bytes, Transaction()
    transaction.add("INCRBY", key, size)
    transaction.add("EXPIRE", key, 24 * 3600, "NX")
    await transaction.commit(database)
