"""The open runs of every tenant, in the order in which a worker has to look at them."""

import time
from typing import NamedTuple

import msgspec

from storystate.storage.redis.database import Database, Script
from storystate.storage.redis.transaction import Transaction

DUE = "ss:runs:due"
# The API continues a paused run at once. Workers step in after this long, in case it has died.
GRACE_SECONDS = 1
LEASE_SECONDS = 5

_CLAIM = Script("claim_runs")


class Due(NamedTuple):
    """It outlives a deleted conversation until it comes due."""

    tenant: str
    conversation_root: str
    run: str


def schedule(transaction: Transaction, due: Due, wait_ends: float | None) -> None:
    transaction.add("ZADD", DUE, wait_ends or time.time() + GRACE_SECONDS, msgspec.json.encode(due))


def unschedule(transaction: Transaction, due: Due) -> None:
    transaction.add("ZREM", DUE, msgspec.json.encode(due))


async def claim(database: Database, limit: int) -> list[Due]:
    members = await database.run(_CLAIM, (DUE,), time.time(), LEASE_SECONDS, limit)
    return [msgspec.json.decode(member, type=Due) for member in members]
