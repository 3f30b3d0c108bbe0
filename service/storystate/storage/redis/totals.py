"""Holding a tenant's counter to its limit on a cluster, where each partition has a part of the count.

Summing the parts for each request would make all of them wait on every partition. So a process sums them now and then,
and in between leases a share of the room that was left.
"""

import asyncio
from collections.abc import Sequence
from contextvars import Context
from dataclasses import dataclass, field
from time import monotonic

from cachetools import LRUCache

from storystate.storage.redis.nodes import Partition

LEASED_SHARE = 1 / 8
LEASE_SECONDS = 10
# A partition that takes longer is counted as it last was.
COUNTING_SECONDS = 0.5
REMEMBERED = 10_000


@dataclass(slots=True)
class _Count:
    parts: dict[int, int] = field(default_factory=dict)
    # By this process, since the parts were read.
    added: int = 0
    time: float = -LEASE_SECONDS
    renewal: asyncio.Task[None] | None = None


class Totals:
    """A counter is a hash's field, or with the empty name a key of its own."""

    def __init__(self, partitions: Sequence[Partition]) -> None:
        self._partitions = partitions
        self._counts: LRUCache[tuple[str, str], _Count] = LRUCache(REMEMBERED)

    async def read(self, key: str, name: str, limit: int, adding: int = 0) -> int:
        """Exact on one Redis, and elsewhere whenever `adding` more would come near the limit."""
        command = ("HGET", key, name) if name else ("GET", key)
        if len(self._partitions) == 1:
            return int(await self._partitions[0].call(*command) or 0)
        count = self._counts.setdefault((key, name), _Count())
        age, room = monotonic() - count.time, limit - sum(count.parts.values())
        if age >= LEASE_SECONDS or count.added + adding >= room * LEASED_SHARE:
            await self._count(command, count)
        elif age >= LEASE_SECONDS / 2 and (count.renewal is None or count.renewal.done()):
            count.renewal = asyncio.create_task(self._count(command, count), context=Context())
        return sum(count.parts.values()) + count.added

    def note(self, key: str, name: str, added: int) -> None:
        if added > 0 and (count := self._counts.get((key, name))):
            count.added += added

    async def _count(self, command: tuple[str, ...], count: _Count) -> None:
        asked, included = [partition.call(*command) for partition in self._partitions], count.added
        try:
            await asyncio.wait(asked, timeout=COUNTING_SECONDS)
        finally:
            for number, part in enumerate(asked):
                if not part.cancel() and not part.exception():
                    count.parts[number] = int(part.result() or 0)
        count.added, count.time = max(0, count.added - included), monotonic()
