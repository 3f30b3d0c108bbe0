"""Turns at writing to a bucket, which has no locks of its own."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress

from storystate.errors import Unavailable
from storystate.storage import keys
from storystate.storage.redis.database import Database, Script

LEASE_SECONDS = 6

Release = Callable[[], Awaitable[None]]

_PASS = Script("pass_lease")
_NOBODY = ""


async def try_lease(database: Database, name: str) -> Release | None:
    """Unlike `flock`, it can lapse under a holder that stalls, or in a failover. So it only spares writers a race."""
    holder = secrets.token_hex(8)

    async def hand(giver: str, taker: str) -> bool:
        return bool(await database.run(_PASS, (keys.snapshot_lease(name),), giver, taker, LEASE_SECONDS))

    async def keep_renewing() -> None:
        while True:
            await asyncio.sleep(LEASE_SECONDS / 3)
            with suppress(Unavailable):
                if not await hand(holder, holder):
                    return

    async def release() -> None:
        renewing.cancel()
        with suppress(Unavailable):
            await hand(holder, _NOBODY)

    if not await hand(_NOBODY, holder):
        return None
    renewing = asyncio.create_task(keep_renewing())
    return release
