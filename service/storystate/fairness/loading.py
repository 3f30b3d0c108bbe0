"""Whoever is about to load much from Redis says so first, and in the API waits for room. Elsewhere nobody waits."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar

# What may be loaded without asking.
FREE_BYTES = 256 * 1024
# What is asked for where the size shows only as it is read. It is that of the largest message.
MUCH = 16 * 1024 * 1024

# Takes how many bytes the running request will hold in all.
room_maker: ContextVar[Callable[[int], Awaitable[None]] | None] = ContextVar("room_maker", default=None)


def must_ask() -> bool:
    return room_maker.get() is not None


async def make_room(size: int) -> None:
    if size > FREE_BYTES and (wait := room_maker.get()):
        await wait(size)
