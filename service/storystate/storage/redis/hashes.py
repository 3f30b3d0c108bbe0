"""Going through hashes whose values may be of any size. Redis can bound a scan only by its number of fields."""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from storystate.storage.redis.database import Database, Script, pairs

PAGE_FIELDS = 500
PAGE_BYTES = 512 * 1024

_MEASURE = Script("measure")


class Measure(NamedTuple):
    # 0 if Redis will not tell.
    size: int
    length: int


async def measure(database: Database, keys: Sequence[str]) -> list[Measure]:
    return [Measure(*each) for each in await database.run(_MEASURE, keys)]


def next_count(count: int, size: int) -> int:
    """How many fields to ask for, after asking for `count` has given `size` bytes."""
    return max(1, min(2 * count, PAGE_FIELDS, count * PAGE_BYTES // (size + 1)))


async def pages(database: Database, keys: Sequence[str]) -> AsyncIterator[tuple[str, list[tuple[bytes, bytes]]]]:
    """Of one owner's hashes, each page with its key."""
    for key, (size, length) in zip(keys, await measure(database, keys) if keys else [], strict=True):
        cursor, count = None, PAGE_FIELDS if 0 < size <= PAGE_BYTES else 1
        while length and cursor != b"0":
            cursor, flat = await database.call("HSCAN", key, cursor or 0, "COUNT", count)
            yield key, list(pairs(flat))
            count = next_count(count, sum(map(len, flat)))
