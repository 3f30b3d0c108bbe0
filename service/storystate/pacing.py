"""Long work on an event loop that others share.

A short request needs about ten turns of the loop and waits for a stretch of the long work at each, so a stretch is kept
to a millisecond or two.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from time import perf_counter
from typing import Any, ParamSpec, TypeVar

from storystate.fairness.time_slices import working_for

P = ParamSpec("P")
T = TypeVar("T")

ITEMS_AT_ONCE = 250
STRETCH_SECONDS = 0.001
# Up to this many items, handing work to a thread would cost more than the pause that it saves.
FEW_ITEMS = 2000
# Work that goes by bytes, such as hashing or copying, counts this many as an item.
ITEM_BYTES = 256
# How long the thread may keep the interpreter from the loop, each time that the loop wants it back.
SWITCH_SECONDS = 0.0005

# One, since each further thread would take its share of the interpreter from the loop.
_thread = ThreadPoolExecutor(1, "aside")


async def batches(items: Iterable[T], size: int = ITEMS_AT_ONCE) -> AsyncIterator[list[T]]:
    """The loop turns between one batch and the next."""
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch
        if len(batch) == size:
            await asyncio.sleep(0)


async def paced(items: Iterable[T]) -> AsyncIterator[T]:
    """For items of uneven cost. The loop turns whenever making and using them has taken a stretch of time."""
    due = perf_counter() + STRETCH_SECONDS
    for item in items:
        yield item
        if perf_counter() > due:
            await asyncio.sleep(0)
            due = perf_counter() + STRETCH_SECONDS


async def gathered(items: Iterable[T]) -> list[T]:
    """For a lazy iterable, whose items take work to make."""
    return [item async for batch in batches(items) for item in batch]


async def aside(items: int, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a function that goes through this many items: in a thread, if they are many. Nothing else may touch them."""
    if items <= FEW_ITEMS:
        return work(*args, **kwargs)
    # A worker's tenants have threads of their own.
    thread = None if working_for.get() else _thread
    return await asyncio.get_running_loop().run_in_executor(thread, partial(work, *args, **kwargs))


async def empty(*heaps: list[Any] | dict[Any, Any]) -> None:
    removals = (heap.pop if isinstance(heap, list) else heap.popitem for heap in heaps for _ in range(len(heap)))
    async for batch in batches(removals, FEW_ITEMS):
        for remove in batch:
            remove()


def items_in(*contents: bytes) -> int:
    return sum(map(len, contents)) // ITEM_BYTES
