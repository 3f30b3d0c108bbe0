"""Usage on a cluster. Every reply adds to the same few tallies, and would wait on their partitions. So it only notes
its charge in its user's partition. Workers add the notes up, each once, and so does whoever is about to read a tally.
"""

import asyncio
import random
import secrets
from collections import defaultdict
from typing import NamedTuple

import msgspec

from storystate.storage import keys
from storystate.storage.keys import Namespace
from storystate.storage.redis import spanning
from storystate.storage.redis.database import Database, Script
from storystate.storage.redis.transaction import Stale, Transaction, until_fresh
from storystate.storage.tenancy import allowances
from storystate.storage.tenancy.tallies import (
    MOST_MODELS,
    OTHER_MODELS,
    ROWS,
    WHOLE_TENANT,
    Counts,
    Row,
    Tally,
    decode_counts,
    let_expire,
)

# From each partition, in one transaction.
ADDED_AT_ONCE = 20

_DEFER = Script("defer_usage")
_encode = msgspec.json.encode


class Entry(NamedTuple):
    tenant: str
    namespace: str
    day: str
    user: str | None
    character: str | None
    model: str
    counts: Counts

    def rows(self) -> list[tuple[Tally, Row]]:
        totals = [
            Tally("model", self.model),
            WHOLE_TENANT,
            *([Tally("character", self.character)] if self.character else []),
        ]
        rows = [(tally, Row(self.day)) for tally in totals]
        if self.user is not None:
            rows.append((Tally("user", self.user), Row(self.day, self.character, self.model)))
        return rows


async def note(database: Database, entry: Entry, tokens: int) -> None:
    namespace, transaction, users_keys = Namespace(entry.namespace), Transaction(), list[str]()
    if entry.user is not None:
        held = namespace.user(entry.user)
        users_keys = [held.today, held.conversations, held.characters, held.api_keys, namespace.signer(entry.user)]
    allowances.add_tokens(transaction, namespace, tokens)
    partition = database.at(*users_keys) if users_keys else random.choice(database.partitions)
    await partition.durable.run(
        _DEFER,
        (keys.DEFERRED_USAGE, namespace.erasing, *users_keys),
        *(secrets.token_hex(8), _encode(entry), _encode(entry._replace(user=None))),
        *(entry.day, tokens, entry.counts.prompt_tokens, allowances.KEEP_SECONDS),
        *transaction.arguments(),
    )
    allowances.note_tokens(database, namespace, tokens)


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
    transaction, entries = Transaction(), defaultdict[tuple[str, str], list[Entry]](list)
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
                entry = msgspec.json.decode(stored, type=Entry)
                entries[entry.tenant, entry.namespace].append(entry)
    await asyncio.gather(*(_add_to_tenant(database, transaction, *owner, its) for owner, its in entries.items()))
    if transaction:
        await transaction.commit_by(database, spanning.transact, home)


async def _add_to_tenant(
    database: Database, transaction: Transaction, tenant: str, name: str, entries: list[Entry]
) -> None:
    if await database.call("HGET", keys.tenant(tenant), "namespace") != name.encode():
        return
    transaction.require(keys.tenant(tenant), "namespace", name)
    namespace, sums = Namespace(name), defaultdict[Tally, dict[str, list[Counts]]](lambda: defaultdict(list))
    names = await _names_of_models(database, namespace, list(dict.fromkeys(entry.model for entry in entries)))
    for entry in entries:
        for tally, row in entry._replace(model=names[entry.model]).rows():
            sums[tally][_encode(row).decode()].append(entry.counts)
    await asyncio.gather(*(_add_to_tally(database, transaction, namespace, *each) for each in sums.items()))


async def _names_of_models(database: Database, namespace: Namespace, models: list[str]) -> dict[str, str]:
    """A model that is new when the tenant has the most is counted among the others."""
    known = await asyncio.gather(*(database.call("EXISTS", namespace.tally("model", model)) for model in models))
    new = [model for model, is_known in zip(models, known, strict=True) if not is_known]
    room = MOST_MODELS - await database.total("ZCARD", namespace.tallies("model")) if new else 0
    return {model: OTHER_MODELS if model in new[max(0, room) :] else model for model in models}


async def _add_to_tally(
    database: Database, transaction: Transaction, namespace: Namespace, tally: Tally, added: dict[str, list[Counts]]
) -> None:
    root, rows, index = tally.keys_in(namespace)
    record, found = await asyncio.gather(database.call("HGET", root, "record"), database.call("HMGET", rows, *added))
    transaction.require(root, "record", record)
    transaction.add("HSET", root, "record", _encode(tally))
    transaction.add("ZADD", index, 0, tally.name, where=root)
    size = 0 if record else tally.bytes
    for (row, counts), stored in zip(added.items(), found, strict=True):
        transaction.require(rows, row, stored)
        before = decode_counts(stored) if stored else Counts()
        transaction.add("HSET", rows, row, _encode([sum(each) for each in zip(before, *counts, strict=True)]))
        size += 0 if stored else tally.bytes_of(row)
    transaction.touch(root, ROWS, list(added))
    transaction.charge(namespace, size)
    if tally.by != "user":
        let_expire(transaction, root, (root, rows, index))
