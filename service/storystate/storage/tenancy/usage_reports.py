"""Reading the tallies that `usage` keeps."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

from storystate.contracts.usage import Grouping, UsageEntry, UsageRow
from storystate.storage.keys import Namespace
from storystate.storage.redis import indexes
from storystate.storage.redis.database import Database, pairs
from storystate.storage.tenancy import deferred_usage, usage
from storystate.storage.tenancy.tallies import WHOLE_TENANT, Counts, Row, Tally, decode_counts, decode_row

# A page looks at no more tallies than this, so it may be short, or empty, and still have a next one.
MOST_READ = 2000


class Period(NamedTuple):
    """Both days are in it."""

    first: date = date.min
    last: date = date.max


async def page(
    database: Database,
    namespace: Namespace,
    by: Grouping,
    period: Period,
    user: str | None,
    after: str | None,
    limit: int,
) -> tuple[list[UsageRow], str | None]:
    """In the order of the keys, with the `after` of the next page."""
    await deferred_usage.add_up(database)
    if user is None and by != "day":
        return await _of_each(database, namespace, by, period, after, limit)
    groups = defaultdict[str, list[Counts]](list)
    tally = WHOLE_TENANT if user is None else Tally("user", user)
    for row, counts in await _rows(database, namespace, tally, period):
        key = user if by == "user" else getattr(row, by)
        if key is not None and (after is None or key > after):
            groups[key].append(counts)
    rows = [_sum(key, groups[key]) for key in sorted(groups)[:limit]]
    return rows, rows[-1].key if len(groups) > limit else None


async def days_of(
    database: Database, namespace: Namespace, tally: Tally, period: Period, after: str | None, limit: int
) -> tuple[list[UsageRow], str | None]:
    """One character's or model's days, as `page` gives them."""
    await deferred_usage.add_up(database)
    days = sorted((row.day, counts) for row, counts in await _rows(database, namespace, tally, period))
    rows = [UsageRow(day, *counts) for day, counts in days if after is None or day > after]
    return rows[:limit], rows[limit - 1].key if len(rows) > limit else None


async def entries_of(database: Database, namespace: Namespace, user: str) -> list[UsageEntry]:
    await deferred_usage.add_up(database)
    rows = await _rows(database, namespace, Tally("user", user), Period())
    entries = (UsageEntry(row.day, row.character, row.model, *counts) for row, counts in rows)
    return sorted(entries, key=lambda entry: (entry.day, entry.character or "", entry.model))


async def _of_each(
    database: Database, namespace: Namespace, by: Grouping, period: Period, after: str | None, limit: int
) -> tuple[list[UsageRow], str | None]:
    found, read = list[UsageRow](), 0
    while len(found) < limit and read < MOST_READ:
        size = min(indexes.WALK_PAGE_SIZE, limit - len(found))
        names, after = await indexes.page(database, namespace.tallies(by), after, size)
        tallies = await asyncio.gather(*(_rows(database, namespace, Tally(by, name), period) for name in names))
        found += (_sum(name, (counts for _, counts in rows)) for name, rows in zip(names, tallies, strict=True) if rows)
        read += size
        if after is None:
            break
    return found, after


async def _rows(database: Database, namespace: Namespace, tally: Tally, period: Period) -> list[tuple[Row, Counts]]:
    first, last = str(max(period.first, usage.first_kept_day())), str(period.last)
    stored = pairs(await database.call("HGETALL", tally.keys_in(namespace)[1]))
    return [(row, decode_counts(counts)) for name, counts in stored if first <= (row := decode_row(name)).day <= last]


def _sum(key: str, counts: Iterable[Counts]) -> UsageRow:
    return UsageRow(key, *map(sum, zip(*counts, strict=True)))
