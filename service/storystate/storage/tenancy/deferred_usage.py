"""Usage on a cluster. Every reply adds to the same few tallies, and would wait on their partitions. So it only notes
its charge in its user's partition. Workers add the notes up, each once, and so does whoever is about to read a tally.
"""

import asyncio
import secrets
from collections import defaultdict

import msgspec

from storystate.storage import keys
from storystate.storage.keys import Namespace
from storystate.storage.redis import spanning
from storystate.storage.redis.database import Database
from storystate.storage.redis.transaction import Stale, Transaction, until_fresh
from storystate.storage.tenancy.tallies import MOST_MODELS, OTHER_MODELS, Charge, Counts, Row, Tally, add_to

# From each partition, in one transaction.
ADDED_AT_ONCE = 20

_encode = msgspec.json.encode


def note(common: Transaction, users: Transaction, charge: Charge) -> None:
    """The second transaction puts the user's name into the note that the first makes."""
    name = secrets.token_hex(8)
    common.add("HSET", keys.DEFERRED_USAGE, name, _encode(charge._replace(user=None)))
    users.add("HSET", keys.DEFERRED_USAGE, name, _encode(charge))


async def add_up(database: Database) -> None:
    """At least all that has been noted until now."""
    if database.is_cluster:
        waiting = await database.each("HKEYS", keys.DEFERRED_USAGE)
        for start in range(0, max(map(len, waiting)), ADDED_AT_ONCE):
            await _add(database, [ids[start : start + ADDED_AT_ONCE] for ids in waiting])


async def add_up_in_turn(database: Database, seconds: float) -> None:
    """Unless another worker has begun within that time."""
    if await database.total("EXISTS", keys.DEFERRED_USAGE) and await database.call(
        "SET", keys.USAGE_ADDED_UP, 1, "NX", "PX", round(seconds * 1000)
    ):
        await add_up(database)


@until_fresh
async def _add(database: Database, ids_by_partition: list[list[bytes]]) -> None:
    transaction, charges = Transaction(), defaultdict[tuple[str, str], list[Charge]](list)
    asked = [(partition, ids) for partition, ids in zip(database.partitions, ids_by_partition, strict=True) if ids]
    found = await asyncio.gather(*(partition.call("HMGET", keys.DEFERRED_USAGE, *ids) for partition, ids in asked))
    home = None
    for (partition, ids), notes in zip(asked, found, strict=True):
        for name, stored in zip(ids, notes, strict=True):
            if stored:
                # Its first write then frees memory, so a full cluster can still add up, as erasure needs it to.
                home = partition.number
                transaction.require_by("equals", keys.DEFERRED_USAGE, name.decode(), stored, Stale, partition.number)
                transaction.add("HDEL", keys.DEFERRED_USAGE, name, where=partition.number)
                charge = msgspec.json.decode(stored, type=Charge)
                charges[charge.tenant, charge.namespace].append(charge)
    await asyncio.gather(*(_add_to_tenant(database, transaction, *owner, its) for owner, its in charges.items()))
    if transaction:
        await transaction.commit_by(database, spanning.transact, home)


async def _add_to_tenant(
    database: Database, transaction: Transaction, tenant: str, name: str, charges: list[Charge]
) -> None:
    if await database.call("HGET", keys.tenant(tenant), "namespace") != name.encode():
        return
    transaction.require(keys.tenant(tenant), "namespace", name)
    namespace, sums = Namespace(name), defaultdict[tuple[Tally, Row], list[Counts]](list)
    names = await _names_of_models(database, namespace, list(dict.fromkeys(charge.model for charge in charges)))
    for charge in charges:
        for place in charge._replace(model=names[charge.model]).rows():
            sums[place].append(charge.counts)
    for (tally, row), counts in sums.items():
        add_to(transaction, namespace, tally, row, Counts(*map(sum, zip(*counts, strict=True))))


async def _names_of_models(database: Database, namespace: Namespace, models: list[str]) -> dict[str, str]:
    """A model that is new when the tenant has the most is counted among the others."""
    known = await asyncio.gather(*(database.call("EXISTS", namespace.tally("model", model)) for model in models))
    new = [model for model, is_known in zip(models, known, strict=True) if not is_known]
    room = MOST_MODELS - await database.total("ZCARD", namespace.tallies("model")) if new else 0
    return {model: OTHER_MODELS if model in new[max(0, room) :] else model for model in models}
