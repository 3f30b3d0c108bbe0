"""Whoever is about to load much from Redis says so first, and in the API waits for room. Elsewhere nobody waits."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from functools import cached_property

# What may be loaded without asking.
FREE_BYTES = 256 * 1024
# What is asked for where the size shows only as it is read. It is a little more than the largest message, and than half
# of a tenant's usual share, so a tenant makes one such read at a time.
MUCH = 17 * 1024 * 1024


class Loader:
    """One request's. `wait` takes how many bytes the request will hold in all."""

    def __init__(self, wait: Callable[[int], Awaitable[None]]) -> None:
        self.wait = wait

    @cached_property
    def lock(self) -> asyncio.Lock:
        return asyncio.Lock()


loader: ContextVar[Loader | None] = ContextVar("loader", default=None)


def largest_unasked() -> int:
    """For a script that would rather say that a value is larger than return it. 0 allows any."""
    return FREE_BYTES if loader.get() else 0


@asynccontextmanager
async def room_for(size: int) -> AsyncIterator[None]:
    """The request keeps the room. Its other large reads wait for this one, so that they fit in it too."""
    if size <= FREE_BYTES or (own := loader.get()) is None:
        yield
        return
    async with own.lock:
        await own.wait(size)
        yield


async def make_room(size: int) -> None:
    if size > FREE_BYTES:
        async with room_for(size):
            pass
