"""What models were used for, day by day.

A charge goes to four tallies: its user's, its character's, its model's and the tenant's. So a page of a report reads
one tally for each row, and erasing a user's leaves the totals.
"""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable
from datetime import UTC, date, datetime, timedelta
from typing import Any, get_args

import msgspec

from storystate.contracts.jobs import Caller
from storystate.contracts.usage import Grouping, Payer
from storystate.storage import keys
from storystate.storage.keys import Namespace
from storystate.storage.redis import indexes
from storystate.storage.redis.database import Argument, Database, Script
from storystate.storage.redis.nodes import Partition
from storystate.storage.redis.transaction import Stale, Transaction
from storystate.storage.tenancy import allowances, deferred_usage, tenants
from storystate.storage.tenancy.tallies import (
    KEPT_DAYS,
    MODEL_CHARACTERS,
    MOST_MODELS,
    OTHER_MODELS,
    ROW_BYTES,
    TALLY_BYTES,
    Charge,
    Counts,
    Tally,
    add_to,
    decode_counts,
    decode_row,
    let_expire,
)

SWEEP_SECONDS = 12 * 3600
# Longer than a request to a model can outlive its user.
ERASING_SECONDS = 24 * 3600

_CHARGE = Script("charge")
_DROP = Script("drop_usage")


class _TooManyModels(Exception):
    pass


def today() -> date:
    return datetime.now(UTC).date()


def first_kept_day() -> date:
    return today() - timedelta(KEPT_DAYS)


async def charge(database: Database, caller: Caller, payer: Payer, model: str, counts: Counts, tokens: int) -> None:
    """`tokens` is what the limits for the day count. It may include more, such as reasoning."""
    namespace, day, model = Namespace(caller.namespace), str(today()), model[:MODEL_CHARACTERS]
    charged = Charge(caller.tenant, namespace.name, day, payer.user, payer.character, model, counts)
    common, users = Transaction(), Transaction()
    allowances.add_tokens(common, namespace, tokens)
    (deferred_usage.note if database.is_cluster else _add_at_once)(common, users, charged)
    failed_guard = await _commit(database, common, users, charged, tokens)
    if not failed_guard:
        allowances.note_tokens(database, namespace, tokens)
    elif isinstance(common.refusal(failed_guard), _TooManyModels):
        await charge(database, caller, payer, OTHER_MODELS, counts, tokens)


async def tokens_of_user_today(database: Database, namespace: Namespace, user: str) -> int:
    day, used = await database.call("HMGET", namespace.user(user).today, "day", "used")
    return int(used) if day == str(today()).encode() else 0


async def all_tallies(database: Database, namespace: Namespace) -> AsyncIterator[list[Tally]]:
    for by in get_args(Grouping):
        async for names in indexes.pages(database, namespace.tallies(by)):
            yield [Tally(by, name) for name in names]


async def drop_old(database: Database) -> None:
    """In every tenant, unless another worker has begun that lately."""
    if not await database.call("SET", keys.USAGE_SWEPT, 1, "NX", "EX", SWEEP_SECONDS):
        return
    async for tenant in tenants.each(database):
        namespace = Namespace(tenant.namespace)
        async for tallies in all_tallies(database, namespace):
            await asyncio.gather(*(_drop(database, namespace, tally, first_kept_day()) for tally in tallies))


async def erase_user(database: Database, namespace: Namespace, user: str) -> None:
    """Once nothing else is held about the user."""
    transaction = Transaction()
    # A full Redis lets a script go on if its first write frees memory.
    transaction.add("UNLINK", namespace.erasing)
    transaction.add("SET", namespace.erasing, 1, "EX", ERASING_SECONDS)
    transaction.copy_everywhere("SET", namespace.erasing, 1, "EX", ERASING_SECONDS)
    await transaction.commit(database)
    await deferred_usage.add_up(database)
    await _drop(database, namespace, Tally("user", user), None)


async def erase_all(database: Database, namespace: Namespace) -> None:
    await deferred_usage.add_up(database)
    async for tallies in all_tallies(database, namespace):
        await asyncio.gather(*(_drop(database, namespace, tally, None) for tally in tallies))


def restore(transaction: Transaction, namespace: Namespace, tally: Tally, rows: dict[str, bytes]) -> int:
    """For a tally whose rows are in Redis again. Gives its size."""
    root, _, index = tally.keys_in(namespace)
    transaction.add("HSET", root, "record", msgspec.json.encode(tally))
    transaction.add("ZADD", index, 0, tally.name, where=root)
    day = str(today())
    todays = [decode_counts(counts) for row, counts in rows.items() if decode_row(row).day == day]
    tokens = sum(counts.prompt_tokens + counts.completion_tokens for counts in todays)
    if tally.by != "user":
        let_expire(transaction, root, tally.keys_in(namespace))
    elif tokens:
        transaction.add("HSET", namespace.user(tally.name).today, "day", day, "used", tokens)
        transaction.add("EXPIRE", namespace.user(tally.name).today, allowances.KEEP_SECONDS)
    return tally.bytes + sum(map(tally.bytes_of, rows))


def _add_at_once(common: Transaction, users: Transaction, charged: Charge) -> None:
    namespace = Namespace(charged.namespace)
    tenants.require(common, charged.tenant, charged.namespace)
    if charged.model != OTHER_MODELS:
        common.require_by("listed-or-fewer", namespace.tallies("model"), charged.model, MOST_MODELS, _TooManyModels)
    for tally, row in charged.rows():
        add_to(users if tally.by == "user" else common, namespace, tally, row, charged.counts)


async def _commit(database: Database, common: Transaction, users: Transaction, charged: Charge, tokens: int) -> int:
    """`users` is left out if the user has been erased. Gives the number of the guard that failed, or 0."""
    namespace, user = Namespace(charged.namespace), charged.user
    if user is None:
        partition, named = random.choice(database.partitions), []
    else:
        signs = namespace.signs_of(user) + ([] if database.is_cluster else [namespace.tally("user", user)])
        partition, named = database.at(*signs), [namespace.user(user).today, namespace.erasing, *signs]
    for_today = charged.day, tokens, charged.counts.prompt_tokens, allowances.KEEP_SECONDS
    first, second = users.arguments(), common.arguments()
    return int(await partition.durable.run(_CHARGE, named, *for_today, len(first), *first, *second))


async def _drop(database: Database, namespace: Namespace, tally: Tally, first_kept: date | None) -> None:
    root, rows, index = tally.keys_in(namespace)
    transaction = Transaction()
    if first_kept is None:
        transaction.forget(root)
    else:
        transaction.touch_all(root)
    # On a cluster, a charge that is between its phases would bring the tally back.
    transaction.require_by("held", root, "", "", Stale)

    def drop(partition: Partition, given: list[Argument], _spans: bool) -> Awaitable[Any]:
        return partition.durable.run(
            _DROP,
            (root, rows, index, namespace.usage),
            *(tally.name, str(first_kept or date.max), int(tally.by == "user"), ROW_BYTES, tally.bytes or TALLY_BYTES),
            *given,
        )

    await transaction.commit_by(database, drop, database.at(root).number)
