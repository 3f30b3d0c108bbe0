"""Lists of ids, kept as sorted sets in the order of their names."""

import asyncio
from collections.abc import AsyncIterator, Iterable

from storystate.storage.redis.database import Database

WALK_PAGE_SIZE = 100


async def page(database: Database, index: str, after: str | None, limit: int) -> tuple[list[str], str | None]:
    """Up to `limit` names, and the `after` of the next page if there is one."""
    found = await database.call("ZRANGEBYLEX", index, "-" if after is None else f"({after}", "+", "LIMIT", 0, limit + 1)
    names = [name.decode() for name in found[:limit]]
    return names, names[-1] if len(found) > limit else None


async def pages(database: Database, index: str) -> AsyncIterator[list[str]]:
    after = None
    while True:
        names, after = await page(database, index, after, WALK_PAGE_SIZE)
        yield names
        if after is None:
            return


async def records(database: Database, roots: Iterable[str]) -> list[bytes]:
    """The records under these keys, without any that were deleted after being listed."""
    return [
        record for record in await asyncio.gather(*(database.call("HGET", root, "record") for root in roots)) if record
    ]
