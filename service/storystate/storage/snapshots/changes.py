"""The side of snapshots in Redis: which owners have changed, and what they hold."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any, Literal, NamedTuple, cast

from storystate.storage import keys
from storystate.storage.keys import Namespace
from storystate.storage.redis import hashes, indexes
from storystate.storage.redis.database import Argument, Database, Script, pairs
from storystate.storage.redis.transaction import ALL_CHANGED, Transaction
from storystate.storage.snapshots.entries import EVENTS, RECORD, Entry, entry_of
from storystate.storage.snapshots.owners import Owner
from storystate.storage.tenancy import api_keys, tenants, tokens, usage, user_limits

# Redis serves nobody else while it reads, so a read is kept to about this many fields.
PAGE_SIZE = 500
MOST_CHANGES = 10_000
# Up to these, a snapshot is read in one step, and many are written at once.
SMALL_FIELDS, SMALL_BYTES = 200, 128 * 1024

_STANDING = Script("standing")
_TAKE = Script("take_unsaved")
_MARK_SAVED = Script("mark_saved")

# A section, a field of its hash, and the value unless the field is gone.
Field = tuple[bytes, bytes, bytes | None]
Standing = Literal["saved", "changed", "new"]


class Taken(NamedTuple):
    # Where Redis cannot tell what has changed since the snapshot that was named, it gives a small owner "whole", and
    # else says "unknown". With "large", nothing was taken.
    status: Literal["changes", "whole", "unknown", "large", "deleted", "archived", "foreign"]
    record: bytes = b""
    fields: list[Field] = []
    events: list[tuple[bytes, list[bytes]]] = []
    # Of all its hashes, changed or not.
    field_count: int = 0

    @property
    def last_event(self) -> int:
        return int(self.events[-1][0][2:]) if self.events else 0

    def entries(self) -> Iterator[Entry]:
        yield Entry(RECORD).holding(self.record)
        yield from entries_of(self.fields)
        for event_id, (kind, data) in self.events:
            yield Entry(EVENTS, key=event_id[2:].decode(), type=kind.decode()).holding(data)


def entries_of(fields: list[Field]) -> Iterator[Entry]:
    return (entry_of(section.decode(), field.decode(), stored) for section, field, stored in fields)


async def unsaved(database: Database, until: float) -> AsyncIterator[list[Owner]]:
    """Pages of the owners whose first unsaved change is no later than `until`, the oldest first."""
    lists = [(partition, name) for partition in database.partitions for name in keys.UNSAVED_LISTS]

    async def scored(start: str, end: float, *options: Argument) -> list[tuple[float, bytes]]:
        asked = (each.call("ZRANGEBYSCORE", name, start, end, "WITHSCORES", *options) for each, name in lists)
        return [(float(since), root) for flat in await asyncio.gather(*asked) for root, since in pairs(flat)]

    if until == math.inf:
        # An end is needed, since writes go on. Other machines' clocks may be ahead.
        newest = await asyncio.gather(*(each.call("ZRANGE", name, -1, -1, "WITHSCORES") for each, name in lists))
        until = max([time.time(), *(float(last[1]) for last in newest if last)])
    start, end = "-inf", -math.inf
    while end < until:
        # A page ends at a time and not at a rank, because other workers are taking owners off the lists too.
        end = min([until, *(since for since, _ in await scored(start, until, "LIMIT", PAGE_SIZE // len(lists), 1))])
        roots = [root.decode() for _, root in sorted(await scored(start, end))]
        for first in range(0, len(roots), PAGE_SIZE):
            yield list(map(Owner.of, roots[first : first + PAGE_SIZE]))
        start = f"({end}"


async def standing(database: Database, owner: Owner, until: float) -> Standing:
    """As of `until`. An owner is new if Redis knows of no attempt to save it, nor of an earlier one by its name."""
    touched = (keys.unsaved_list(owner.root), owner.root, keys.unsaved(owner.root))
    return cast(Standing, (await database.run(_STANDING, touched, until)).decode())


async def take(
    database: Database,
    origin: str,
    owner: Owner,
    token: str,
    new_token: str,
    last_event: int,
    *,
    if_small: bool = False,
    late_seconds: int = 0,
) -> Taken:
    """The changes since the snapshot `token`. `late_seconds` is the store's."""
    own = (owner.root, keys.unsaved(owner.root), keys.snapshot_writers(owner.root))
    sections = (keys.section(owner.root, name) for name in (EVENTS, *owner.sections))
    most: tuple[Argument, ...] = (SMALL_FIELDS, SMALL_BYTES) if if_small else (MOST_CHANGES, "any")
    # Each partition has a copy of the origin.
    status, *found = await database.at(owner.root).run(
        _TAKE,
        (keys.ORIGIN, *own, *sections),
        origin,
        token,
        new_token,
        last_event,
        *most,
        late_seconds,
        *owner.sections,
    )
    taken = Taken(status.decode(), *found)
    return taken if await _fetch_long_values(database, owner, taken.fields) else Taken("unknown")


async def _fetch_long_values(database: Database, owner: Owner, fields: list[Any]) -> bool:
    """False if one has changed since the rest were taken."""
    for place, (section, field, value) in enumerate(fields):
        if isinstance(value, int):
            fields[place][2] = await database.call("HGET", keys.section(owner.root, section.decode()), field)
            names = (ALL_CHANGED, b"%b %b" % (section, field))
            changed = await asyncio.gather(
                *(database.call("SISMEMBER", keys.unsaved(owner.root), name) for name in names)
            )
            if fields[place][2] is None or any(changed):
                return False
    return True


async def scan(database: Database, owner: Owner) -> AsyncIterator[list[Field]]:
    """Pages of all that an owner's hashes hold. Writes go on meanwhile, so the pages are not of one moment."""
    sections = {keys.section(owner.root, section): section.encode() for section in owner.sections}
    async for key, page in hashes.pages(database, list(sections)):
        yield [(sections[key], field, stored) for field, stored in page]


async def mark_saved(
    database: Database, owner: Owner, began: float, token: str = "", was_removed: bool = False
) -> None:
    own = (owner.root, keys.unsaved(owner.root), keys.snapshot_writers(owner.root))
    await database.run(_MARK_SAVED, (keys.unsaved_list(owner.root), *own), began, token, int(was_removed))


async def mark_unsaved(database: Database, root: str) -> None:
    transaction = Transaction()
    transaction.touch_all(root)
    await transaction.commit(database)


async def mark_all_unsaved(database: Database) -> None:
    async for roots in _all_roots(database):
        await asyncio.gather(*(mark_unsaved(database, root) for root in roots))


async def _all_roots(database: Database) -> AsyncIterator[list[str]]:
    async for key_ids in indexes.pages(database, api_keys.index_of(None)):
        yield [keys.api_key(key_id) for key_id in key_ids]
    async for tenant in tenants.each(database):
        yield [keys.tenant(tenant.id)]
        async for roots in roots_in(database, Namespace(tenant.namespace)):
            yield roots


async def roots_in(database: Database, namespace: Namespace) -> AsyncIterator[list[str]]:
    async for key_ids in indexes.pages(database, namespace.api_keys):
        yield [keys.api_key(key_id) for key_id in key_ids]
    async for users in tokens.users_with_tokens(database, namespace):
        yield list(map(namespace.signer, users))
    async for users in user_limits.all_users(database, namespace):
        yield list(map(namespace.limits_of, users))
    async for tallies in usage.all_tallies(database, namespace):
        yield [namespace.tally(tally.by, tally.name) for tally in tallies]
    async for characters in indexes.pages(database, namespace.characters):
        yield [namespace.character(character).root for character in characters]
        for character in characters:
            async for users in indexes.pages(database, namespace.character(character).users):
                yield [namespace.shared(character, user).owner for user in users]
    async for conversations in indexes.pages(database, namespace.conversations):
        yield [namespace.conversation(conversation).root for conversation in conversations]
