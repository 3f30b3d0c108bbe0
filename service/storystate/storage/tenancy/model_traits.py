"""What has been learnt about a tenant's models, shared by all processes and forgotten after a while."""

import asyncio
from functools import partial

from cachetools import TTLCache

from storystate.storage.keys import Namespace
from storystate.storage.redis import kept_bytes
from storystate.storage.redis.database import Database, pairs
from storystate.storage.redis.transaction import Transaction
from storystate.storage.tenancy.tenants import Tenant

# A provider may put another model behind the same name.
KEEP_SECONDS = 3600

_last_read: TTLCache[str, dict[str, str]] = TTLCache(10_000, ttl=60)


async def read(database: Database, key: str) -> dict[str, str]:
    """On a cluster, as of the read before. Or all of a tenant's replies would wait on this key's partition."""
    reading = database.call("HGETALL", key)
    if database.is_cluster:
        reading.add_done_callback(partial(_remember, key))
        if (known := _last_read.get(key)) is not None:
            return known
    return _facts(await reading)


async def add(database: Database, tenant: Tenant, key: str, facts: dict[str, str]) -> None:
    """Some providers take any name for a model, so a tenant with no room left learns of no more."""
    namespace, transaction = Namespace(tenant.namespace), Transaction()
    if not await database.call("EXISTS", key):
        if not await kept_bytes.has_room(database, namespace, tenant.later_limits_in_force.kept_bytes):
            return
        kept_bytes.count(transaction, namespace, key, 0, KEEP_SECONDS * 1000)
    transaction.add("HSET", key, *(part for fact in facts.items() for part in fact))
    transaction.add("EXPIRE", key, KEEP_SECONDS, "NX")
    await transaction.commit(database)
    _last_read.pop(key, None)


def _remember(key: str, reading: asyncio.Future[list[bytes]]) -> None:
    if not reading.cancelled() and not reading.exception():
        _last_read[key] = _facts(reading.result())


def _facts(stored: list[bytes]) -> dict[str, str]:
    return {name.decode(): value.decode() for name, value in pairs(stored)}
