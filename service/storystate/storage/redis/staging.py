"""A transaction that keeps a large write from holding up Redis.

A hash that it changes much is copied in pieces, under a name that nobody reads, and the changes are made there in
pieces too. The commit only renames the copy. So readers of any release see all of the write or none, and a kill at
any step leaves only keys that expire. Every writer of such a hash guards its owner's version, so a copy that has
missed a write is never swapped in.

A tenant stages one write at a time, so its copies take at most what one of its conversations or characters does.
"""

import asyncio
import random
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Self

from storystate.errors import Problem, Unavailable
from storystate.fairness import large_jobs
from storystate.storage import keys
from storystate.storage.redis import hashes
from storystate.storage.redis.database import Argument, Database, RedisDown
from storystate.storage.redis.leases import Lease
from storystate.storage.redis.staged_copy import KEEP_MS, Command, StagedCopy, weight_of
from storystate.storage.redis.transaction import Stale, Transaction, Unready

# Up to this weight, a key's changes go in the commit itself.
LIGHT_WEIGHT = 1024 * 1024
# One value cannot be written in pieces, so it gains little from a copy. Up to this size it does not count.
LIGHT_VALUE_BYTES = 4 * 1024 * 1024
# Nor is a key copied that is this many times as heavy as what staging would take out of the commit.
MOST_COPIED = 50
LONGEST_PAUSE_SECONDS = 0.1


class StagingTransaction(Transaction):
    """Use it in `async with`, around the work, `stage` and the commit. Only `add_many` makes a key heavy."""

    def __init__(self, database: Database, namespace: str) -> None:
        super().__init__()
        self._database = database
        self._namespace = namespace
        self._weights: dict[str, int] = {}
        self._copies: dict[str, StagedCopy] = {}
        self._lease: Lease | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _: object, failure: BaseException | None, __: object) -> None:
        """If the commit's outcome is unknown, it may yet need its copies, and the lease lapses when they do."""
        if self._lease is None:
            return
        self._lease.let_lapse()
        is_unknown = isinstance(failure, Unavailable) and failure.outcome == "unknown"
        if isinstance(failure, Stale | Problem | None) and not is_unknown:
            with suppress(Unavailable):
                await asyncio.gather(*(copy.discard() for copy in self._copies.values()))
                await self._lease.release()

    def add_many(self, name: str, key: str, arguments: Sequence[Argument]) -> None:
        super().add_many(name, key, arguments)
        self._weights[key] = self._weights.get(key, 0) + weight_of(arguments)

    async def spill(self) -> None:
        for key in self._heavy_keys():
            await self._stage(key)

    async def stage(self) -> None:
        """Must come between the last write and the commit."""
        for key in self._heavy_keys():
            if key not in self._copies and await self._is_worth_copying(key):
                await self._stage_if_room(key)
        for key in self._copies:
            await self._stage(key)
        for copy in self._copies.values():
            copy.swap_in(self)

    def _heavy_keys(self) -> list[str]:
        return [key for key, weight in self._weights.items() if weight > LIGHT_WEIGHT and keys.is_stageable(key)]

    def _commands(self, key: str) -> list[Command]:
        return [write.command for write in self._writes if write.command[1] == key]

    async def _is_worth_copying(self, key: str) -> bool:
        weight, first = self._weights[key], [each for command in self._commands(key)[:2] for each in command]
        largest = max((len(each) for each in first if isinstance(each, bytes)), default=0)
        if weight - min(largest, LIGHT_VALUE_BYTES) <= LIGHT_WEIGHT:
            return False
        ((size, _),) = await hashes.measure(self._database, [key])
        return size <= weight + MOST_COPIED * (weight - largest)

    async def _stage_if_room(self, key: str) -> None:
        """A full Redis has no room for a copy, and must still take a write that deletes."""
        try:
            await self._stage(key)
        except RedisDown:
            raise
        except Unavailable:
            if copy := self._copies.pop(key, None):
                await copy.discard()

    async def _stage(self, key: str) -> None:
        """Move a key's writes from the commit to its copy."""
        if self._lease is None:
            await self._take_lease()
        commands = self._commands(key)
        if key not in self._copies:
            self._copies[key] = StagedCopy(self._database, key)
            await self._copies[key].begin(commands)
        for command in commands:
            await self._copies[key].write(command)
        self._writes = [write for write in self._writes if write.command[1] != key]
        self._weights[key] = 0

    async def _take_lease(self) -> None:
        await large_jobs.take_turn()
        # It does not refer to the transaction, since a cycle would leave all of its writes to the garbage collector.
        renew = partial(_renew_all, self._copies)
        self._lease = Lease(self._database, keys.staging_lease(self._namespace), KEEP_MS / 1000, renew)
        while not await self._lease.take():  # noqa: ASYNC110
            await asyncio.sleep(random.uniform(0, LONGEST_PAUSE_SECONDS))
        # Nothing is staged for a write that its guards, the quota among them, would refuse already.
        trial = Transaction()
        trial._guards = self._guards.copy()
        with suppress(Unready):
            await trial.commit(self._database)


async def _renew_all(copies: dict[str, StagedCopy]) -> None:
    await asyncio.gather(*(copy.renew() for copy in copies.values()))


async def spill(transaction: Transaction) -> None:
    """Stage what has become heavy, so that work which writes as it reads need not hold it all in memory."""
    if isinstance(transaction, StagingTransaction):
        await transaction.spill()
