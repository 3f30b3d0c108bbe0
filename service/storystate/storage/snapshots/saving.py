"""Writing the snapshots of the owners that have changed."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import Self, TypeVar

from storystate.errors import Unavailable
from storystate.fairness.round_robin import MOST_ITEMS, RoundRobin
from storystate.settings import StartupError
from storystate.storage import keys
from storystate.storage.redis.database import Database
from storystate.storage.redis.leases import Lease
from storystate.storage.snapshots import changes, pairing
from storystate.storage.snapshots.entries import Entry
from storystate.storage.snapshots.folders import SnapshotFolder
from storystate.storage.snapshots.owners import Owner
from storystate.storage.snapshots.pairing import BeingMoved, ForeignFolder
from storystate.storage.snapshots.reading import Snapshot, read_whole
from storystate.storage.snapshots.settings import open_store
from storystate.storage.snapshots.stores import (
    Damaged,
    Manifest,
    Origin,
    Postponed,
    Store,
)
from storystate.storage.snapshots.writing import Writing
from storystate.waiting import all_ended

# Most of a small snapshot's time is spent waiting for the store. A large one takes memory, and the processor from jobs.
WRITERS, LARGE_WRITERS = 16, 2
# The other locks are left to other workers.
LOCKS_AT_ONCE = 4
READERS = 8
LOCK_POLL_SECONDS = 0.05

T = TypeVar("T")


@dataclass
class Round:
    """One pass over the owners whose first unsaved change is no later than `until`."""

    until: float
    # How long to wait for a lock that another writer holds.
    patience: float = 0
    # Nothing more is begun after this `time.monotonic()`.
    deadline: float = math.inf
    # Run by hand, so the folder may be the wrong one: an empty one, or a backup.
    manual: bool = False
    saved: int = 0
    postponed: int = 0
    failures: list[Exception] = field(default_factory=list)
    # If given, it passes over these alone.
    roots: list[str] | None = None
    # If given, tenants take turns, and after this many seconds the rest is left to the next round.
    seconds: float | None = None


class Snapshots:
    """Do not cancel its work: a lock would be released while a thread still writes. Move the round's deadline."""

    def __init__(self, database: Database, data_dir: Path | Store) -> None:
        """Given the data folder, it uses the store that the settings name."""
        self.store = open_store(data_dir) if isinstance(data_dir, Path) else data_dir
        self._database = database
        # Threads of its own, so that a volume that hangs holds up nothing else.
        self._threads = ThreadPoolExecutor(WRITERS, "snapshots")
        # A reader has a request waiting, so it does not queue behind the writers.
        self._reading_threads = ThreadPoolExecutor(READERS, "snapshots-read")
        self._writers = asyncio.Semaphore(WRITERS)
        self._large = asyncio.Semaphore(LARGE_WRITERS)
        self._locks = asyncio.Semaphore(LOCKS_AT_ONCE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown()
        self._reading_threads.shutdown(cancel_futures=True)

    async def read(self, owner: Owner) -> Snapshot:
        """`read_whole`, in a thread. This alone may be cancelled."""
        return await asyncio.get_running_loop().run_in_executor(self._reading_threads, read_whole, self.store, owner)

    async def check_writable(self) -> None:
        """Raises `OSError`. Without this, a volume that can only be read goes unnoticed until something changes."""

        def write_in(folder: Path) -> None:
            TemporaryFile(dir=next(filter(Path.exists, (folder, *folder.parents)))).close()

        if isinstance(store := self.store, SnapshotFolder):
            await self._in_thread(lambda: write_in(store.path))

    async def save_whole(self, owner: Owner, patience: float = 0, notes: Sequence[Entry] = ()) -> Manifest | None:
        """Write one owner afresh now, as a single step that holds the `notes` too. None if it is gone or archived.

        The snapshot is all that Redis holds for as long as the root's field `snapshot` is the manifest's token, and
        `keys.unsaved` of the root does not exist. Raises `Postponed`, `ForeignFolder` or `OSError`.
        """
        origin = await self.origin(patience)
        async with self.locked(owner.digest[0], patience):
            return await self._writing(owner, origin.id).save(self._large, afresh=True, notes=notes)

    async def origin(self, patience: float) -> Origin:
        """The store's. Raises `ForeignFolder` unless it is paired with this Redis."""
        with suppress(ForeignFolder):
            return await self._paired_origin()
        # Another writer may have been between the file and Redis.
        async with self.locked("origin", patience):
            await self._follow_restore()
            return await self._paired_origin()

    async def save(self, this: Round) -> None:
        try:
            origin = await self._origin(this)
        except Postponed:
            this.postponed += 1
            return
        must_advance = this.manual or pairing.is_aged(origin)
        async for owners in self._pages(this):
            if must_advance:
                await self._advance(origin, this.patience)
                must_advance = False
            by_lock = defaultdict(list)
            for owner in owners:
                by_lock[owner.digest[0]].append(owner)
            await all_ended(*(self._save_under(lock, group, origin.id, this) for lock, group in by_lock.items()))
            if time.monotonic() > this.deadline:
                return

    async def _pages(self, this: Round) -> AsyncIterator[list[Owner]]:
        if this.seconds is not None:
            waiting, end = await self._in_turns(this.until), time.monotonic() + this.seconds
            while waiting:
                yield list(map(Owner.of, waiting.take(changes.PAGE_SIZE)))
                if time.monotonic() > end:
                    return
        elif this.roots is None:
            async for owners in changes.unsaved(self._database, this.until):
                yield owners
        else:
            # Each once, because they are written at the same time.
            roots = list(dict.fromkeys(this.roots))
            for first in range(0, len(roots), changes.PAGE_SIZE):
                yield list(map(Owner.of, roots[first : first + changes.PAGE_SIZE]))

    async def _in_turns(self, until: float) -> RoundRobin[str]:
        """Deleting one character can leave many thousands of snapshots to remove."""
        waiting = RoundRobin[str]()
        async for owners in changes.unsaved(self._database, until):
            for owner in owners:
                waiting.add(owner.namespace, owner.root)
            if len(waiting) >= MOST_ITEMS:
                break
        return waiting

    async def _origin(self, this: Round) -> Origin:
        """An empty folder takes over from the one that this Redis was saved to before."""
        with suppress(ForeignFolder):
            return await self._paired_origin()
        known = await self._database.call("EXISTS", keys.ORIGIN)
        if known and this.manual and await self._in_thread(self.store.is_empty):
            raise StartupError(
                f"The workers do not keep their snapshots in {self.store.path}. "
                "Set STORYSTATE_DATA_DIR and STORYSTATE_SNAPSHOT_URL as they do."
            )
        async with self.locked("origin", this.patience):
            await self._follow_restore()
            try:
                return await self._paired_origin()
            except BeingMoved:
                raise
            except ForeignFolder:
                await pairing.refuse_while_archived(self._database, self.store.path)
                if not await self._in_thread(self.store.is_empty):
                    raise
            # Redis first, which stops whoever writes to the folder before. The file last, once all is listed.
            origin = Origin.new()
            async with pairing.taking_over(self._database, origin, self.store.path):
                await changes.mark_all_unsaved(self._database)
            await self._in_thread(lambda: self.store.set_origin(origin))
            return origin

    async def _follow_restore(self) -> None:
        with suppress(Damaged):
            if successor := await pairing.successor(self._database, await self._in_thread(self.store.origin)):
                await self._in_thread(lambda: self.store.set_origin(successor))

    async def _paired_origin(self) -> Origin:
        try:
            origin = await self._in_thread(self.store.origin)
        except Damaged as damage:
            raise ForeignFolder(self.store.path, f"cannot be matched with this Redis ({damage})") from None
        if fault := await pairing.mismatch(self._database, origin):
            raise BeingMoved(self.store.path) if fault == pairing.MOVING else ForeignFolder(self.store.path, fault)
        return origin

    async def _advance(self, origin: Origin, patience: float) -> None:
        """Left for a later round on a full disk, from which deletions must still be removed."""
        with suppress(Postponed, OSError):
            async with self.locked("origin", patience):
                if await self._paired_origin() == origin:
                    following = pairing.following(origin)
                    await pairing.note_generation(self._database, origin)
                    await self._in_thread(lambda: self.store.set_origin(following))
                    await pairing.note_generation(self._database, following)

    async def _save_under(self, lock: str, owners: list[Owner], origin: str, this: Round) -> None:
        try:
            async with self._locks, self.locked(lock, min(this.patience, this.deadline - time.monotonic())):
                await all_ended(*(self._try_to_save(owner, origin, this) for owner in owners))
        except Postponed:
            this.postponed += len(owners)

    async def _try_to_save(self, owner: Owner, origin: str, this: Round) -> None:
        async with self._writers:
            if time.monotonic() > this.deadline:
                this.postponed += 1
                return
            if (standing := await changes.standing(self._database, owner, this.until)) == "saved":
                return
            try:
                await self._save(owner, origin, seems_new=standing == "new")
            except (Unavailable, ForeignFolder):
                this.deadline = 0
                raise
            except Postponed:
                this.postponed += 1
            except Exception as error:
                this.failures.append(error)
                if time.monotonic() < this.deadline and not await self._store_answers():
                    this.deadline = 0
            else:
                this.saved += 1

    async def _save(self, owner: Owner, origin: str, *, seems_new: bool) -> None:
        if seems_new:
            # A bucket objects if it has a snapshot after all, as it may after a restore or a failover.
            with suppress(Postponed):
                await self._writing(owner, origin).save(self._large, is_new=True)
                return
        await self._writing(owner, origin).save(self._large)

    def _writing(self, owner: Owner, origin: str) -> Writing:
        return Writing(self._database, self.store, self._in_thread, owner, origin)

    async def _store_answers(self) -> bool:
        """If it does not, every other owner would wait for it in turn."""
        try:
            with suppress(Damaged):
                await self._in_thread(self.store.origin)
        except OSError:
            return False
        return True

    @asynccontextmanager
    async def locked(self, name: str, patience: float) -> AsyncIterator[None]:
        give_up = time.monotonic() + patience
        while (release := await self._try_lock(name)) is None:
            if time.monotonic() >= give_up:
                raise Postponed
            await asyncio.sleep(LOCK_POLL_SECONDS)
        try:
            yield
        finally:
            await release()

    async def _try_lock(self, name: str) -> Callable[[], Awaitable[None]] | None:
        """Gives what releases it. A bucket has no locks of its own."""
        if not isinstance(folder := self.store, SnapshotFolder):
            lease = Lease(self._database, keys.snapshot_lease(name))
            return lease.release if await lease.take() else None
        lock = await self._in_thread(lambda: folder.try_lock(name))
        return None if lock is None else lambda: self._in_thread(lock.close)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)
