"""The limits that single users have of their own, and the guards that hold a user's writes to them."""

from collections.abc import AsyncIterator
from functools import partial

import msgspec
from msgspec import Struct

from storystate.contracts.jobs import Caller
from storystate.contracts.limits import NO_USER_LIMITS, LimitedUser, UserLimits, user_limit_named
from storystate.contracts.users import UserLimitsChange
from storystate.errors import TooLarge
from storystate.storage import keys
from storystate.storage.keys import Namespace
from storystate.storage.redis import indexes
from storystate.storage.redis.confirming import confirm
from storystate.storage.redis.database import Database, Script
from storystate.storage.redis.spanning import LOOSELY, UNPARTITIONED
from storystate.storage.redis.transaction import Stale, Transaction, Unready, until_fresh
from storystate.storage.tenancy import tenants

# What Redis needs beside the name.
OVERHEAD_BYTES = 500
# A user's bytes are summed when a limit first needs them, and again after this long. So the sum includes what an
# earlier release has written, which keeps none.
COUNTED_SECONDS = 600

_COUNT_STORED = Script("count_stored")
_decode_limits = msgspec.json.Decoder(UserLimits).decode


class LimitsRecord(Struct, frozen=True):
    user: str
    limits: UserLimits

    @property
    def bytes(self) -> int:
        return OVERHEAD_BYTES + 2 * len(self.user.encode())


class _Owned(Struct):
    """Of the record of a conversation or a shared state."""

    user: str | None
    bytes: int = 0


_decode_owned = msgspec.json.Decoder(_Owned).decode
decode_limits_record = msgspec.json.Decoder(LimitsRecord).decode


async def exist_in(database: Database, namespace: Namespace) -> bool:
    return bool(await database.call("EXISTS", namespace.limited_users))


async def of_user(database: Database, namespace: Namespace, user: str) -> UserLimits:
    stored = await database.call("HGET", namespace.limited_users, user)
    return _decode_limits(stored) if stored else NO_USER_LIMITS


async def of_conversation(database: Database, namespace: Namespace, conversation_id: str) -> LimitedUser | None:
    """None if there is no such conversation."""
    if (stored := await database.call("HGET", namespace.conversation(conversation_id).root, "record")) is None:
        return None
    user = _decode_owned(stored).user
    return LimitedUser(user or "", await of_user(database, namespace, user) if user else NO_USER_LIMITS)


def all_users(database: Database, namespace: Namespace) -> AsyncIterator[list[str]]:
    return indexes.scanned(database, "HSCAN", namespace.limited_users)


@until_fresh
async def change(database: Database, caller: Caller, user: str, changes: UserLimitsChange) -> UserLimits:
    namespace, transaction = Namespace(caller.namespace), Transaction()
    stored = await database.call("HGET", namespace.limits_of(user), "record")
    before = decode_limits_record(stored).limits if stored else NO_USER_LIMITS
    record = LimitsRecord(user, msgspec.structs.replace(before, **msgspec.to_builtins(changes)))
    # Each change empties every replica's memory of keys, and a site may set a user's limits at each sign-in.
    if record.limits != before:
        tenants.require(transaction, caller.tenant, caller.namespace)
        _remove(transaction, namespace, user, stored)
        if record.limits != NO_USER_LIMITS:
            add(transaction, namespace, record)
            transaction.charge(namespace, record.bytes, None if stored else caller.limits)
            if not stored:
                transaction.require_room(caller, is_new=True)
        await transaction.commit(database)
    else:
        await confirm(database, namespace.limits_of(user), "record", stored)
    return record.limits


def add(transaction: Transaction, namespace: Namespace, record: LimitsRecord) -> None:
    root = namespace.limits_of(record.user)
    # Each limit is also a field, for the guards.
    fields = (part for pair in msgspec.to_builtins(record.limits).items() for part in pair)
    transaction.add("HSET", root, "record", msgspec.json.encode(record), *fields)
    transaction.add("HSET", namespace.limited_users, record.user, msgspec.json.encode(record.limits))
    transaction.touch(root)


@until_fresh
async def erase(database: Database, namespace: Namespace, user: str) -> None:
    if stored := await database.call("HGET", namespace.limits_of(user), "record"):
        transaction = Transaction()
        _remove(transaction, namespace, user, stored)
        transaction.forget(namespace.limits_of(user))
        await transaction.commit(database)


def charge(transaction: Transaction, namespace: Namespace, user: str | None, size: int, by: Caller | None) -> None:
    """Count a user's stored bytes. If it is known whom the write is `by`, refuse to grow past the limit."""
    if user is None or not size:
        return
    total = namespace.user(user).stored_bytes
    # On a cluster the count lies in another partition, which is visited only if some limit may need it.
    where = LOOSELY if size < 0 or (by is not None and by.may_be_limited) else UNPARTITIONED
    if by is not None and size > 0:
        guard = total, namespace.limits_of(user), f"stored_bytes {size} {by.user_limits.stored_bytes or 0}"
        transaction.require_by("user-counted", *guard, lambda: Unready(partial(_count_stored, namespace, user)), where)
        transaction.require_by("user-total", *guard, partial(_past, "store more bytes", "stored_bytes"), where)
    transaction.add("INCRBY-EXISTING", total, size, where=where)


def require_room_for_conversation(transaction: Transaction, caller: Caller, user: str | None) -> None:
    if user is not None:
        namespace, value = Namespace(caller.namespace), f"conversations 1 {caller.user_limits.conversations or 0}"
        guard = namespace.user(user).conversations, namespace.limits_of(user), value
        transaction.require_by(
            "user-members",
            *guard,
            partial(_past, "have more conversations", "conversations"),
            "" if caller.may_be_limited else UNPARTITIONED,
        )


def _remove(transaction: Transaction, namespace: Namespace, user: str, stored: bytes | None) -> None:
    root = namespace.limits_of(user)
    transaction.require(root, "record", stored)
    transaction.add("UNLINK", root)
    transaction.add("HDEL", namespace.limited_users, user)
    transaction.touch(root)
    transaction.charge(namespace, -decode_limits_record(stored).bytes if stored else 0)
    transaction.add("PUBLISH", keys.ACCESS_CHANNEL, "")


@until_fresh
async def _count_stored(namespace: Namespace, user: str, database: Database) -> None:
    held, roots = namespace.user(user), list[str]()
    async for ids in indexes.pages(database, held.conversations):
        roots += (namespace.conversation(each).root for each in ids)
    async for ids in indexes.pages(database, held.characters):
        roots += (namespace.shared(each, user).owner for each in ids)
    if database.is_cluster:
        total = sum(_decode_owned(record).bytes for record in await indexes.records(database, roots))
        await database.call("SET", held.stored_bytes, total, "EX", COUNTED_SECONDS)
        return
    counted = (held.stored_bytes, held.conversations, held.characters, *roots)
    if not await database.run(_COUNT_STORED, counted, COUNTED_SECONDS):
        raise Stale


def _past(what: str, name: str) -> TooLarge:
    return TooLarge(f"The user would {what} than they may ({user_limit_named(name)}). Delete a conversation first.")
