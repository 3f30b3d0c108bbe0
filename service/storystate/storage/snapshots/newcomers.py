"""Conversations can be made faster than their snapshots are written. So those of a flood are saved in batches as they
come, and a tenant that is a batch ahead waits for that.
"""

import asyncio
from collections import Counter
from contextlib import suppress

# For each second within which a snapshot is promised. Any store writes a batch in a small part of that time.
BATCH_PER_SECOND = 8
SMALLEST_BATCH = 100
# A tenant with fewer than this in the batch is not the cause, and does not wait.
FEW = 10
# A store that hangs must not stop anybody.
LONGEST_WAIT_SECONDS = 1


class Newcomers:
    """The roots of the conversations that this worker has lately made."""

    def __init__(self, snapshot_seconds: float) -> None:
        self._batch = max(SMALLEST_BATCH, BATCH_PER_SECOND * snapshot_seconds)
        self._roots: list[str] = []
        self._by_tenant = Counter[str]()
        self._full, self._taken = asyncio.Event(), asyncio.Event()

    async def admit(self, tenant: str, root: str) -> None:
        if self._full.is_set() and self._by_tenant[tenant] >= FEW:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._taken.wait(), LONGEST_WAIT_SECONDS)
        self._roots.append(root)
        self._by_tenant[tenant] += 1
        if len(self._roots) >= self._batch:
            self._full.set()

    async def next_batch(self) -> list[str]:
        await self._full.wait()
        self._full.clear()
        self._taken.set()
        self._taken = asyncio.Event()
        return self._begin_anew()

    def end_batch(self) -> None:
        """However small it is."""
        self._full.set()

    def forget_trickle(self) -> None:
        """What has not filled a batch since the last call is left to the usual rounds."""
        if not self._full.is_set():
            self._begin_anew()

    def _begin_anew(self) -> list[str]:
        roots, self._roots = self._roots, []
        self._by_tenant.clear()
        return roots
