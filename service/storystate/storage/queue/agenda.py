"""Work that outlives a request: what every tenant has left for later, in the order in which it comes due.

A job puts an item on an agenda in its own transaction, so the item exists exactly if the job's writes do. The item
stays until a transaction removes it. lua/agenda.lua explains how workers share the items.
"""

import math
import time
from collections.abc import Collection
from typing import Any, NamedTuple

import msgspec

from storystate.storage import keys
from storystate.storage.redis.database import Argument, Script
from storystate.storage.redis.nodes import Partition
from storystate.storage.redis.transaction import Transaction

LEASE_SECONDS = 5

_SURVEY = Script("survey_items")
_TAKE = Script("take_items")
_encode = msgspec.json.encode


class Item(NamedTuple):
    """It may outlive a deleted conversation until it comes due, so it holds no id that a user chose."""

    tenant: str
    conversation_root: str
    name: str


class Survey(NamedTuple):
    # Tenants with items that are due. Of very many, a sample.
    waiting: list[str]
    is_complete: bool


class Agenda(NamedTuple):
    """Each partition has its own part, with the items of the conversations that lie there."""

    key: str

    def schedule(self, transaction: Transaction, item: Item, when: float) -> None:
        """Replaces the time that the item had. One that has come wakes the workers."""
        transaction.add("ZADD", self.key, when, _encode(item), where=item.conversation_root)
        if when <= time.time():
            transaction.add("PUBLISH", self.key, "", where=item.conversation_root)

    def remove(self, transaction: Transaction, item: Item) -> None:
        transaction.add("ZREM", self.key, _encode(item), where=item.conversation_root)

    def note(self, transaction: Transaction, listed: str, item: Item, when: float | None) -> None:
        """Keep `listed` in step with an item that may be due only much later, or with None is removed."""
        if when is None:
            transaction.add("SREM", listed, _encode(item))
            return
        transaction.add("SADD", listed, _encode(item))
        for condition in ("NX", "GT"):
            transaction.add("EXPIREAT", listed, math.ceil(when), condition)

    def remove_listed(self, transaction: Transaction, listed: str) -> None:
        transaction.add("ZREM-LISTED", listed, self.key)

    async def survey(
        self, partition: Partition, renew: Collection[Item] = (), release: Collection[Item] = ()
    ) -> Survey:
        """Who is waiting. The same round trip renews or releases the leases that the caller has."""
        tenants, has_more = await self._run(partition, _SURVEY, len(renew), *map(_encode, (*renew, *release)))
        return Survey([tenant.decode() for tenant in tenants], not has_more)

    async def take(self, partition: Partition, tenant: str, room: int) -> tuple[list[Item], int]:
        """Lease the tenant's oldest items among those that a survey has found due. Also gives how many are left."""
        members, left = await self._run(partition, _TAKE, tenant, room)
        return [msgspec.json.decode(member, type=Item) for member in members], left

    async def _run(self, partition: Partition, script: Script, *arguments: Argument) -> Any:
        named = (self.key, keys.leases(self.key), keys.waiting_tenants(self.key))
        return await partition.run(script, named, time.time(), LEASE_SECONDS, *arguments)


# By the run's id: when its wait ends, or when the API process that was carrying it on may have died.
RUNS = Agenda(keys.OPEN_RUNS)
# By the attempt at a reply: when its lease ends, so that a draft whose API process died is found.
DRAFTS = Agenda(keys.OPEN_DRAFTS)
# By the id of a tracking pass, which is due at once.
PASSES = Agenda(keys.OPEN_PASSES)
# One for each conversation whose summary is behind.
SUMMARIES = Agenda(keys.OPEN_SUMMARIES)
