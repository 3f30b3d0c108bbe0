"""Work that outlives a request: what every tenant has left for later, in the order in which it comes due.

A job puts an item on an agenda in its own transaction, so the item exists exactly if the job's writes do. The item
stays until a transaction removes it. lua/claim_items.lua explains how workers share the items.
"""

import random
import time
from collections.abc import Collection
from typing import NamedTuple

import msgspec

from storystate.storage import keys
from storystate.storage.redis.database import Database, Script
from storystate.storage.redis.transaction import Transaction

LEASE_SECONDS = 5

_CLAIM = Script("claim_items")
_encode = msgspec.json.encode


class Item(NamedTuple):
    """It outlives a deleted conversation until it comes due, so it holds no id that a user chose."""

    tenant: str
    conversation_root: str
    name: str


class Agenda(NamedTuple):
    key: str

    def schedule(self, transaction: Transaction, item: Item, when: float) -> None:
        """Replaces the time that the item had. One that has come wakes the workers."""
        transaction.add("ZADD", self.key, when, _encode(item), where=item.conversation_root)
        if when <= time.time():
            transaction.add("PUBLISH", self.key, "", where=item.conversation_root)

    def remove(self, transaction: Transaction, item: Item) -> None:
        transaction.add("ZREM", self.key, _encode(item), where=item.conversation_root)

    async def claim(
        self, database: Database, room: int, renew: Collection[Item] = (), release: Collection[Item] = ()
    ) -> list[Item]:
        """Lease items that are due. The same round trip renews or releases the leases that the caller has."""
        claimed: list[Item] = []
        for partition in random.sample(database.partitions, len(database.partitions)):
            kept, ended = (
                [i for i in items if database.at(i.conversation_root) is partition] for items in (renew, release)
            )
            members = await partition.run(
                _CLAIM,
                (self.key, keys.leases(self.key)),
                *(time.time(), LEASE_SECONDS, room - len(claimed), len(kept)),
                *map(_encode, (*kept, *ended)),
            )
            claimed += (msgspec.json.decode(member, type=Item) for member in members)
        return claimed


# By the run's id: when its wait ends, or when the API process that was carrying it on may have died.
RUNS = Agenda(keys.OPEN_RUNS)
# By the attempt at a reply: when its lease ends, so that a draft whose API process died is found.
DRAFTS = Agenda(keys.OPEN_DRAFTS)
# By the id of a tracking pass, which is due at once.
PASSES = Agenda(keys.OPEN_PASSES)
# One for each conversation whose summary is behind.
SUMMARIES = Agenda(keys.OPEN_SUMMARIES)
