"""The side of snapshots in Redis: which owners have changed, and what they hold."""

import time
from collections.abc import AsyncIterator, Iterator
from typing import Literal, NamedTuple

from storystate.storage import keys
from storystate.storage.keys import Namespace
from storystate.storage.redis import indexes
from storystate.storage.redis.database import Database, Script, pairs
from storystate.storage.redis.transaction import ALL_CHANGED, Transaction
from storystate.storage.snapshots.entries import EVENTS, RECORD, Entry, entry_of
from storystate.storage.snapshots.owners import Owner
from storystate.storage.tenancy import api_keys, tenants, tokens, usage, user_limits

# Redis serves nobody else while it reads, so a read is kept to about this many fields.
PAGE_SIZE = 500
MOST_CHANGES = 10_000

_TAKE = Script("take_unsaved")
_MARK_SAVED = Script("mark_saved")

# A section, a field of its hash, and the value unless the field is gone.
Field = tuple[bytes, bytes, bytes | None]


class Taken(NamedTuple):
    # With "unknown", Redis cannot tell what has changed since the snapshot that was named.
    status: Literal["changes", "unknown", "deleted", "archived", "foreign"]
    record: bytes = b""
    fields: list[Field] = []
    events: list[tuple[bytes, list[bytes]]] = []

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
    """Pages of the owners whose first unsaved change is no later than `until`."""
    for listed in keys.UNSAVED_LISTS:
        async for page in _scan_pages(database, "ZSCAN", listed):
            yield [Owner.of(root.decode()) for root, since in page if float(since) <= until]


async def is_unsaved(database: Database, owner: Owner, until: float) -> bool:
    since = await database.call("ZSCORE", keys.unsaved_list(owner.root), owner.root)
    return since is not None and float(since) <= until


async def take(database: Database, origin: str, owner: Owner, token: str, new_token: str, last_event: int) -> Taken:
    sections = [keys.section(owner.root, name) for name in (EVENTS, *owner.sections)]
    touched = (keys.ORIGIN, owner.root, keys.unsaved(owner.root), *sections)
    status, *found = await database.run(
        _TAKE, touched, origin, token, new_token, last_event, MOST_CHANGES, *owner.sections
    )
    return Taken(status.decode(), *found)


async def scan(database: Database, owner: Owner) -> AsyncIterator[list[Field]]:
    """Pages of all that an owner's hashes hold. Writes go on meanwhile, so the pages are not of one moment."""
    for section in owner.sections:
        async for page in _scan_pages(database, "HSCAN", keys.section(owner.root, section)):
            yield [(section.encode(), field, stored) for field, stored in page]


async def mark_saved(database: Database, owner: Owner, began: float) -> None:
    await database.run(_MARK_SAVED, (keys.unsaved_list(owner.root), keys.unsaved(owner.root)), owner.root, began)


async def mark_all_unsaved(database: Database) -> None:
    async for roots in _all_roots(database):
        transaction = Transaction()
        for root in roots:
            transaction.add("SADD", keys.unsaved(root), ALL_CHANGED)
            transaction.add("ZADD", keys.unsaved_list(root), "NX", int(time.time()), root)
        await transaction.commit(database)


async def _all_roots(database: Database) -> AsyncIterator[list[str]]:
    async for key_ids in indexes.pages(database, api_keys.index_of(None)):
        yield [keys.api_key(key_id) for key_id in key_ids]
    async for tenant_ids in indexes.pages(database, keys.TENANTS):
        roots = [keys.tenant(tenant_id) for tenant_id in tenant_ids]
        yield roots
        for tenant in map(tenants.decode_tenant, await indexes.records(database, roots)):
            async for roots in _roots_in(database, Namespace(tenant.namespace)):
                yield roots


async def _roots_in(database: Database, namespace: Namespace) -> AsyncIterator[list[str]]:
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


async def _scan_pages(database: Database, command: str, key: str) -> AsyncIterator[list[tuple[bytes, bytes]]]:
    cursor = b"0"
    while True:
        cursor, flat = await database.call(command, key, cursor, "COUNT", PAGE_SIZE)
        yield list(pairs(flat))
        if cursor == b"0":
            return
