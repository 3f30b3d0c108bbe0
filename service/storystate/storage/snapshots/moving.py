"""Moving a running deployment's snapshots to another store.

They are copied while the workers go on writing. Then the workers are shut out, what they wrote meanwhile is copied too,
and Redis is paired with the new store. Redis keeps the list of what is unsaved throughout, and the old store is only
read, so a move that breaks off loses nothing and can be run again.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from itertools import islice

from msgspec import UNSET
from msgspec.structs import replace

from storystate.errors import Unavailable
from storystate.settings import StartupError
from storystate.storage import keys
from storystate.storage.redis.database import Database
from storystate.storage.redis.leases import Lease
from storystate.storage.snapshots import changes, pairing
from storystate.storage.snapshots.copying import copy_snapshot
from storystate.storage.snapshots.folders import LOCKS
from storystate.storage.snapshots.owners import Owner
from storystate.storage.snapshots.saving import Snapshots
from storystate.storage.snapshots.stores import Damaged, Missing, Origin, Store
from storystate.storage.state import stubs
from storystate.waiting import all_ended

AT_ONCE = 16

Report = Callable[[str], None]


async def move(database: Database, snapshots: Snapshots, target: Store, patience: float, report: Report) -> None:
    """`report` hears of each archived conversation whose snapshot is damaged. Other damage is mended from Redis."""
    lease = Lease(database, keys.snapshot_lease("moving"))
    if not await lease.take():
        raise StartupError("Another `storystate snapshot --to` is running. Wait for it to end.")
    try:
        if not await _has_arrived(database, target):
            await _Move(database, snapshots, target, report).run(patience)
        arrived = await asyncio.to_thread(target.origin)
        if arrived.copy_of:
            await asyncio.to_thread(target.set_origin, replace(arrived, copy_of=UNSET))
    finally:
        await lease.release()


async def _has_arrived(database: Database, target: Store) -> bool:
    with suppress(Damaged):
        return not await pairing.mismatch(database, await asyncio.to_thread(target.origin))
    return False


class _Move:
    def __init__(self, database: Database, snapshots: Snapshots, target: Store, report: Report) -> None:
        self._database = database
        self._snapshots = snapshots
        self._source = snapshots.store
        self._target = target
        self._report = report

    async def run(self, patience: float) -> None:
        with suppress(Damaged):
            await pairing.reopen(self._database, await asyncio.to_thread(self._source.origin))
        origin = await self._snapshots.origin(patience)
        successor = await asyncio.to_thread(self._claim_target, origin)
        await _for_each(self._source.owners(), self._copy_if_sound)
        try:
            await pairing.close(self._database, origin)
            for lock in LOCKS:
                # Whoever holds one began before that, and is the last.
                async with self._snapshots.locked(lock, patience):
                    pass
            await _for_each(self._source.owners(), self._copy)
            await _for_each(self._target.owners(), self._remove_if_deleted)
            if not await pairing.hand_over(self._database, origin, successor):
                raise StartupError("Redis was paired with another store meanwhile. Start no worker during a move.")
        except BaseException:
            with suppress(Unavailable):
                await pairing.reopen(self._database, origin)
            raise

    def _claim_target(self, origin: Origin) -> Origin:
        with suppress(Damaged):
            if (found := self._target.origin()).copy_of == origin.id:
                return found
        if not self._target.is_empty():
            raise StartupError(f"There are other snapshots in {self._target.path}. Name an empty store, or empty it.")
        self._target.set_origin(successor := replace(Origin.new(), copy_of=origin.id))
        return successor

    async def _copy_if_sound(self, owner: Owner) -> None:
        """One that a worker is replacing looks damaged."""
        with suppress(Damaged):
            await asyncio.to_thread(copy_snapshot, self._source, self._target, owner)

    async def _copy(self, owner: Owner) -> None:
        try:
            await asyncio.to_thread(copy_snapshot, self._source, self._target, owner)
        except Damaged as damage:
            if isinstance(damage.__cause__, OSError):
                raise damage.__cause__ from None
            await changes.mark_unsaved(self._database, owner.root)
            if await self._database.call("HEXISTS", owner.root, stubs.FIELD):
                self._report(f"{damage}. It is the only copy of an archived conversation, and is not moved.")

    async def _remove_if_deleted(self, owner: Owner) -> None:
        if not await self._database.call("HEXISTS", owner.root, "record"):
            try:
                await asyncio.to_thread(self._source.of(owner).manifest)
            except Missing:
                await asyncio.to_thread(self._target.of(owner).remove)
            except Damaged:
                pass


async def _for_each(owners: Iterator[Owner], work: Callable[[Owner], Awaitable[None]]) -> None:
    while batch := await asyncio.to_thread(list, islice(owners, AT_ONCE)):
        await all_ended(*map(work, batch))
