"""Lists of ids, kept as sorted sets in the order of their names."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from itertools import chain
from typing import Literal

from storystate.storage.redis.database import Database

WALK_PAGE_SIZE = 100


async def page(database: Database, index: str, after: str | None, limit: int) -> tuple[list[str], str | None]:
    """Up to `limit` names, and the `after` of the next page if there is one."""
    parts = await database.each("ZRANGEBYLEX", index, "-" if after is None else f"({after}", "+", "LIMIT", 0, limit + 1)
    found = sorted(chain(*parts))
    names = [name.decode() for name in found[:limit]]
    return names, names[-1] if len(found) > limit else None


async def pages(database: Database, index: str) -> AsyncIterator[list[str]]:
    """On a cluster, a list that is spread is in order only within each partition."""
    for partition in database.holding(index):
        start = b"-"
        while found := await partition.call("ZRANGEBYLEX", index, start, "+", "LIMIT", 0, WALK_PAGE_SIZE):
            yield [name.decode() for name in found]
            if len(found) < WALK_PAGE_SIZE:
                break
            start = b"(" + found[-1]


async def scanned(database: Database, command: Literal["HSCAN", "ZSCAN"], key: str) -> AsyncIterator[list[str]]:
    """Pages of the names in a hash, or in a set that is not sorted by name. One may come twice."""
    for partition in database.holding(key):
        cursor = None
        while cursor != b"0":
            cursor, flat = await partition.call(command, key, cursor or 0, "COUNT", WALK_PAGE_SIZE)
            yield [name.decode() for name in flat[::2]]


async def records(database: Database, roots: Iterable[str]) -> list[bytes]:
    """The records under these keys, without any that were deleted after being listed."""
    return [
        record for record in await asyncio.gather(*(database.call("HGET", root, "record") for root in roots)) if record
    ]
