"""Shares a number of places between tenants: a worker's jobs, its sandboxes or its index builds."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

# Among the reserved slots, a tenant may hold one for every so many that are free.
FREE_FOR_EACH_HELD = 8


def reserve_of(size: int) -> int:
    return size // 4


class _Waiter(NamedTuple):
    cap: int
    granted: asyncio.Event


class Slots:
    """A free slot goes to the waiting tenant that holds the fewest, and equals take turns.

    The last quarter is only for tenants that hold few, so that no handful can fill the pool, whatever their caps.
    """

    def __init__(self, size: int) -> None:
        self.free = size
        self._reserve = reserve_of(size)
        self._held: dict[str, int] = {}
        # The tenant that was served last comes last.
        self._waiting: dict[str, deque[_Waiter]] = {}

    def held_by(self, tenant: str) -> int:
        return self._held.get(tenant, 0)

    def take(self, tenant: str, cap: int) -> bool:
        """Take a slot if that needs no wait."""
        if tenant in self._waiting or not self._may_take(tenant, cap):
            return False
        self._count(tenant, 1)
        return True

    async def wait(self, tenant: str, cap: int) -> None:
        """Take a slot, behind the tenant's other waiters."""
        waiter = _Waiter(cap, asyncio.Event())
        self._waiting.setdefault(tenant, deque()).append(waiter)
        self._grant()
        try:
            await waiter.granted.wait()
        except BaseException:
            if waiter.granted.is_set():
                self._count(tenant, -1)
            else:
                self._waiting[tenant].remove(waiter)
                if not self._waiting[tenant]:
                    del self._waiting[tenant]
            self._grant()
            raise

    def give_back(self, tenant: str) -> None:
        self._count(tenant, -1)
        self._grant()

    @asynccontextmanager
    async def hold(self, tenant: str, cap: int) -> AsyncIterator[None]:
        if not self.take(tenant, cap):
            await self.wait(tenant, cap)
        try:
            yield
        finally:
            self.give_back(tenant)

    def _grant(self) -> None:
        while eligible := [tenant for tenant, line in self._waiting.items() if self._may_take(tenant, line[0].cap)]:
            tenant = min(eligible, key=self.held_by)
            line = self._waiting.pop(tenant)
            line.popleft().granted.set()
            self._count(tenant, 1)
            if line:
                self._waiting[tenant] = line

    def _may_take(self, tenant: str, cap: int) -> bool:
        held = self.held_by(tenant)
        return held < cap and (self.free > self._reserve or self.free > held * FREE_FOR_EACH_HELD)

    def _count(self, tenant: str, taken: int) -> None:
        self.free -= taken
        if held := self._held.pop(tenant, 0) + taken:
            self._held[tenant] = held
