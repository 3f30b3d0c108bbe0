"""Lists whose items can be large."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from msgspec import Raw

from storystate import exact_json
from storystate.api.parameters import PAGE_SIZE
from storystate.fairness import loading

Position = TypeVar("Position")

# A page ends early once it has so many bytes. A full one of ordinary items has far fewer.
PAGE_BYTES = 8 * 1024 * 1024


async def in_steps(
    read: Callable[[Position | None, int], Awaitable[tuple[Sequence[Any], Position | None]]],
    after: Position | None,
    limit: int,
) -> tuple[list[Any], Position | None]:
    """Encoded items, and the `after` of the next page. A step that `read` gives short ends the page."""
    items: list[Raw] = []
    size = 0
    while True:
        wanted = min(PAGE_SIZE, limit - len(items))
        step, after = await read(after, wanted)
        encoded = list(map(exact_json.encode, step))
        items += map(Raw, encoded)
        size += sum(map(len, encoded))
        if after is None or len(step) < wanted or len(items) == limit or size >= PAGE_BYTES:
            return items, after
        await loading.make_room(loading.MUCH if size > loading.FREE_BYTES else 0)
