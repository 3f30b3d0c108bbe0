"""Letting one process at a time do something.

A lease can lapse under a holder that stalls, or in a failover. So it spares others a race, and guards nothing.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress

from storystate.errors import Unavailable
from storystate.storage.redis.database import Database, Script

RENEWAL_SECONDS = 2
# How long others wait for a holder that has died.
USUAL_SECONDS = 6

_HOLD = Script("hold_lease")


class Lease:
    """Once taken, it renews itself, and calls `on_renewal` for whatever else expires with its holder."""

    def __init__(
        self,
        database: Database,
        key: str,
        seconds: float = USUAL_SECONDS,
        on_renewal: Callable[[], Awaitable[object]] | None = None,
    ) -> None:
        self._database = database
        self._key = key
        self._seconds = seconds
        self._on_renewal = on_renewal
        self._holder = secrets.token_hex(8)
        self._renewing: asyncio.Task[None] | None = None

    async def take(self) -> bool:
        """False if another holds it."""
        if is_taken := await self._hold(self._seconds):
            self._renewing = asyncio.create_task(self._keep_renewing())
        return is_taken

    def let_lapse(self) -> None:
        if self._renewing:
            self._renewing.cancel()

    async def release(self) -> None:
        self.let_lapse()
        with suppress(Unavailable):
            await self._hold(0)

    async def _keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(RENEWAL_SECONDS)
            with suppress(Unavailable):
                await asyncio.gather(self._hold(self._seconds), *([self._on_renewal()] if self._on_renewal else []))

    async def _hold(self, seconds: float) -> bool:
        return bool(await self._database.run(_HOLD, (self._key,), self._holder, round(seconds * 1000)))
