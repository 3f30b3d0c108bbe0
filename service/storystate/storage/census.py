"""Weighing all that each tenant has, once a day.

Every commit weighs what it touches (redis/lua/weighing.lua). This finds the rest: what a restore put back, and what a
release that does not weigh has written or deleted.
"""

import asyncio
import time
from contextlib import suppress

from msgspec.structs import replace

from storystate.contracts.limits import LARGEST_COUNT, usual_for_memory
from storystate.errors import NotFound
from storystate.storage import keys
from storystate.storage.keys import Namespace
from storystate.storage.redis import indexes
from storystate.storage.redis.database import Database
from storystate.storage.redis.kept_bytes import KEY_BYTES
from storystate.storage.redis.transaction import Stale, Transaction
from storystate.storage.snapshots import changes
from storystate.storage.tenancy import tenants
from storystate.storage.tenancy.tenants import Tenant

EVERY_SECONDS = 24 * 3600
# After this long, another worker takes over a census that has not ended.
LEASE_SECONDS = 900
# Redis serves nobody else while it weighs them.
AT_ONCE = 20
# A field beside the tenant's record, which no snapshot has.
DUE = "census"


async def take_those_due(database: Database) -> None:
    async for ids in indexes.pages(database, keys.TENANTS):
        found = await asyncio.gather(*(database.call("HMGET", keys.tenant(each), "record", DUE) for each in ids))
        for stored, due in found:
            if stored and float(due or 0) <= time.time():
                with suppress(Stale):
                    await _take(database, tenants.decode_tenant(stored), due)


async def _take(database: Database, tenant: Tenant, due: bytes | None) -> None:
    namespace, answers = Namespace(tenant.namespace), 0
    lease = await _put_off(database, tenant, due, LEASE_SECONDS)
    async for roots in changes.roots_in(database, namespace):
        await _weigh(database, namespace, roots)
        if not tenant.is_weighed:
            answers += sum(await asyncio.gather(*(database.call("ZCARD", keys.kept_answers(each)) for each in roots)))
    async for weighed in indexes.scanned(database, "HSCAN", namespace.weights):
        roots = list(map(namespace.weighed, weighed))
        exist = await asyncio.gather(*(database.call("EXISTS", root) for root in roots))
        await _weigh(database, namespace, [root for root, exists in zip(roots, exist, strict=True) if not exists])
    if not tenant.is_weighed:
        await _begin_limiting(database, tenant, answers)
    await _put_off(database, tenant, lease, EVERY_SECONDS)


async def _put_off(database: Database, tenant: Tenant, due: bytes | None, seconds: int) -> bytes:
    root, later, transaction = keys.tenant(tenant.id), b"%.6f" % (time.time() + seconds), Transaction()
    transaction.require(root, "namespace", tenant.namespace)
    transaction.require(root, DUE, due)
    transaction.add("HSET", root, DUE, later)
    await transaction.commit(database)
    return later


async def _weigh(database: Database, namespace: Namespace, roots: list[str]) -> None:
    async def weigh(root: str) -> None:
        transaction = Transaction()
        transaction.weigh(root, namespace)
        await transaction.commit(database)

    for start in range(0, len(roots), AT_ONCE):
        await asyncio.gather(*map(weigh, roots[start : start + AT_ONCE]))


async def _begin_limiting(database: Database, tenant: Tenant, answers: int) -> None:
    """A tenant from before these limits gets larger ones if it would be near them, so that it can go on as it did."""
    namespace = Namespace(tenant.namespace)
    used = {
        "overhead_bytes": await database.total("HGET", namespace.usage, "overhead"),
        "kept_bytes": await database.total("GET", namespace.kept_reply_bytes) + answers * KEY_BYTES,
    }

    def make_room(current: Tenant) -> None:
        for name, size in used.items():
            usual = getattr(usual_for_memory(current.limits), name)
            if getattr(current.later_limits, name) is None and size > usual / 2:
                current.later_limits = replace(current.later_limits, **{name: min(usual + 2 * size, LARGEST_COUNT)})
        current.is_weighed = True

    with suppress(NotFound):
        await tenants.amend(database, tenant.id, make_room)
