"""Turns at writing to a bucket, which has no locks of its own."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress

from storystate.errors import Unavailable
from storystate.storage import keys
from storystate.storage.redis.database import Database
from storystate.storage.redis.transaction import Stale, Transaction

LEASE_SECONDS = 6

Release = Callable[[], Awaitable[None]]


async def try_lease(database: Database, name: str) -> Release | None:
    """Unlike `flock`, it can lapse under a holder that stalls, so it only spares writers a race."""
    key, holder = keys.snapshot_lease(name), secrets.token_hex(8)

    async def change(held_by: str | None, *, keep: bool) -> None:
        transaction = Transaction()
        transaction.require(key, "holder", held_by)
        # A full Redis lets a script go on if its first write frees memory, and must still be saved.
        transaction.add("DEL", key)
        if keep:
            transaction.add("HSET", key, "holder", holder)
            transaction.add("EXPIRE", key, LEASE_SECONDS)
        await transaction.commit(database)

    async def keep_renewing() -> None:
        with suppress(Stale):
            while True:
                await asyncio.sleep(LEASE_SECONDS / 3)
                with suppress(Unavailable):
                    await change(holder, keep=True)

    async def release() -> None:
        renewing.cancel()
        with suppress(Stale, Unavailable):
            await change(holder, keep=False)

    try:
        await change(None, keep=True)
    except Stale:
        return None
    renewing = asyncio.create_task(keep_renewing())
    return release
