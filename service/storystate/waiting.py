"""Two ways to wait that asyncio lacks."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress


async def all_ended(*work: Awaitable[object]) -> None:
    """Raises the first one's failure, but only once none is still running."""
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome


async def set_or_timed_out(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
