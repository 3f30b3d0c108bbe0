"""Writes that are applied together, and only if what they were computed from is unchanged."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Collection, Coroutine, Sequence
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from storystate.contracts.jobs import Caller
from storystate.contracts.limits import Limits
from storystate.errors import TooLarge, Unavailable
from storystate.storage import keys
from storystate.storage.keys import Namespace
from storystate.storage.redis import spanning
from storystate.storage.redis.database import Argument, Database
from storystate.storage.redis.spanning import EVERYWHERE, FORETOLD, Commit, Guard, Where, Write

# Lua can spread only so many values into one call. Even, so that pairs stay together.
ARGUMENTS_PER_COMMAND = 2000

STALE_ATTEMPTS = 200

# Past this many changed fields, the next snapshot is told to read everything rather than given their names.
NAMED_CHANGES = 1000
ROOT_CHANGED, ALL_CHANGED = "", "*"

# About what lua/weighing.lua will find for a changed field, and for an owner that is new.
FIELD_BYTES, OWNER_BYTES = 200, 3000

P = ParamSpec("P")
T = TypeVar("T")


class Stale(Exception):
    """Someone else wrote first. Do the work again from fresh data."""


class Unready(Stale):
    """A guard needs something that is not in Redis yet. After `prepare`, the same transaction can be tried again."""

    def __init__(self, prepare: Callable[[Database], Awaitable[None]]) -> None:
        self.prepare = prepare


def until_fresh(work: Callable[P, Awaitable[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Repeat work that met stale data, after a random pause that keeps rivals from meeting again."""

    @wraps(work)
    async def repeated(*args: P.args, **kwargs: P.kwargs) -> T:
        for attempt in range(STALE_ATTEMPTS):
            try:
                return await work(*args, **kwargs)
            except Stale:
                await asyncio.sleep(random.uniform(0, min(0.1, 0.002 * attempt)))
        raise Unavailable("Too many others are writing the same data. Retry shortly.")

    return repeated


class Transaction:
    def __init__(self) -> None:
        self._guards: list[Guard] = []
        self._writes: list[Write] = []
        self._touched: dict[str, list[str]] = {}
        self._changed_fields = 0

    def __bool__(self) -> bool:
        return bool(self._writes)

    def require(self, key: str, field: str, value: str | bytes | None, error: Exception | None = None) -> None:
        """Refuse unless a hash's field has this value. None stands for a missing field."""
        self.require_by("equals", key, field, value or "", Stale if error is None else lambda: error)

    def require_gone(self, key: str) -> None:
        self.require_by("gone", key, "", "", Stale)

    def require_by(
        self, test: str, key: str, field: str, value: Argument, refusal: Callable[[], Exception], where: Where = ""
    ) -> None:
        """`test` is one of those in transaction.lua. `where` matters on a cluster: see spanning.py."""
        self._guards.append(Guard((test, key, field, value), refusal, where))

    def add(self, *command: Argument, where: Where = "") -> None:
        self._writes.append(Write(command, where))

    def copy_everywhere(self, *command: Argument) -> None:
        """On a cluster, repeat a write in the other partitions, so that each can read its key by itself."""
        self.add(*command, where=EVERYWHERE)

    def add_many(self, name: str, key: str, arguments: Sequence[Argument]) -> None:
        for start in range(0, len(arguments), ARGUMENTS_PER_COMMAND):
            self.add(name, key, *arguments[start : start + ARGUMENTS_PER_COMMAND])

    def unlink_listed(self, index: str) -> None:
        """Remove a sorted set of key names, and those keys."""
        self.add("UNLINK-LISTED", index)

    def touch(self, owner: str, section: str = "", fields: Collection[str | int] = ()) -> None:
        """Have the next snapshot save an owner's record, and these fields of its hash `section`."""
        self._changed_fields += len(fields)
        names = self._touched.setdefault(owner, [ROOT_CHANGED])
        if len(names) + len(fields) > NAMED_CHANGES:
            names[:] = [ALL_CHANGED]
        else:
            names += [f"{section} {field}" for field in fields]

    def touch_all(self, owner: str) -> None:
        """Have the next snapshot save an owner afresh."""
        self._touched[owner] = [ALL_CHANGED]

    def forget(self, owner: str) -> None:
        """Have a deleted owner's snapshot removed, and its data cleared from the append-only file."""
        self.add("UNLINK", keys.unsaved(owner))
        self.add("HSETNX", keys.ERASED, "since", time.time(), where=owner)
        self.add("HINCRBY", keys.ERASED, "count", 1, where=owner)
        self.touch_all(owner)

    def charge(self, namespace: Namespace, size: int, limits: Limits | None = None) -> None:
        """Count stored bytes. With `limits`, refuse to grow past the tenant's quota."""
        if limits is not None and size > 0:
            refusal = partial(_over_quota, limits.stored_bytes)
            self.require_by("at-most", namespace.usage, "bytes", limits.stored_bytes - size, refusal)
        if size:
            self.add("HINCRBY", namespace.usage, "bytes", size)

    def require_room(self, caller: Caller, *, is_new: bool = False, more: int = 0) -> None:
        """Refuse if the changes so far, and `more` bytes, may take the tenant's overhead past its limit."""
        if (limit := caller.later_limits.overhead_bytes) is not None:
            usage, size = Namespace(caller.namespace).usage, more + FIELD_BYTES * self._changed_fields
            size += OWNER_BYTES if is_new else 0
            self.require_by("at-most", usage, "overhead", limit - size, partial(_over_overhead, limit))
            self.add("HINCRBY", usage, "overhead", size, where=FORETOLD)
            self._changed_fields = 0

    def weigh(self, owner: str, namespace: Namespace) -> None:
        """Count an owner's overhead, as the writes so far leave it. `touch` does so for one within a namespace."""
        self.add("WEIGH", owner, namespace.root)

    def arguments(self) -> list[Argument]:
        """As transaction.lua takes them, for a script of the caller's own whose keys lie in one partition."""
        return spanning.arguments(self._guards, self._all_writes())

    def refusal(self, guard_number: int) -> Exception:
        return self._guards[guard_number - 1].refusal()

    async def commit(self, database: Database) -> None:
        await self.commit_by(database, spanning.transact, None)

    async def commit_by(self, database: Database, commit: Commit, home: int | None) -> Any:
        """`commit` runs the deciding script in the partition `home`, and its result is returned."""
        if database.is_cluster:
            owner = next(filter(keys.is_conversation, self._touched), None)
            return await spanning.commit(database, self._guards, self._all_writes(), commit, home, owner)
        result = await commit(database.partitions[0], self.arguments(), False)
        if isinstance(result, int) and result:
            raise self.refusal(result)
        return result

    def _all_writes(self) -> list[Write]:
        writes = self._writes.copy()
        for owner, names in self._touched.items():
            writes.append(Write(("SADD", keys.unsaved(owner), *names), ""))
            writes.append(Write(("ZADD", keys.unsaved_list(owner), "NX", int(time.time()), owner), owner))
            if tenants_root := keys.tenants_root(owner):
                writes.append(Write(("WEIGH", owner, tenants_root), ""))
        return writes


def _over_overhead(limit: int) -> TooLarge:
    return TooLarge(
        f"The tenant's data would take more than {limit:,} bytes of memory beside its content (limit overhead_bytes). "
        "Delete conversations, characters or keys, or ask the operator for more."
    )


def _over_quota(limit: int) -> TooLarge:
    return TooLarge(
        f"The tenant would store more than {limit:,} bytes (limit stored_bytes). "
        "Delete conversations or files, or ask the operator for more."
    )
