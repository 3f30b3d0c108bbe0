"""Shares one worker's sandboxes between tenants."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass


@dataclass(eq=False)
class _Waiter:
    tenant: str
    cap: int
    granted: asyncio.Event


class Slots:
    """A free slot goes to the waiting tenant that holds the fewest.

    The last quarter is only for tenants that hold none, so that nobody can fill the pool, whatever their cap.
    """

    def __init__(self, size: int) -> None:
        self._free = size
        self._reserve = size // 4
        self._held: Counter[str] = Counter()
        self._waiters: list[_Waiter] = []

    @asynccontextmanager
    async def hold(self, tenant: str, cap: int) -> AsyncIterator[None]:
        waiter = _Waiter(tenant, cap, asyncio.Event())
        self._waiters.append(waiter)
        self._grant()
        try:
            await waiter.granted.wait()
            yield
        finally:
            if waiter.granted.is_set():
                self._free += 1
                self._held -= Counter([tenant])
                self._grant()
            else:
                self._waiters.remove(waiter)

    def _grant(self) -> None:
        while eligible := [waiter for waiter in self._waiters if self._may_take(waiter)]:
            waiter = min(eligible, key=lambda waiter: self._held[waiter.tenant])
            self._waiters.remove(waiter)
            self._free -= 1
            self._held[waiter.tenant] += 1
            waiter.granted.set()

    def _may_take(self, waiter: _Waiter) -> bool:
        held = self._held[waiter.tenant]
        return held < waiter.cap and self._free > (self._reserve if held else 0)
