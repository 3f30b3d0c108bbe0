"""Writing the snapshots of the owners that have changed."""

import asyncio
import math
import secrets
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Self, TypeVar

from storystate.errors import Unavailable
from storystate.settings import StartupError
from storystate.storage import keys
from storystate.storage.redis.database import Database
from storystate.storage.redis.format import FORMAT_VERSION
from storystate.storage.snapshots import changes, pairing
from storystate.storage.snapshots.changes import Field, Taken
from storystate.storage.snapshots.entries import Entry
from storystate.storage.snapshots.folders import SnapshotFolder
from storystate.storage.snapshots.leases import Release, try_lease
from storystate.storage.snapshots.owners import Owner
from storystate.storage.snapshots.pairing import ForeignFolder
from storystate.storage.snapshots.reading import Snapshot, read_whole
from storystate.storage.snapshots.settings import open_store
from storystate.storage.snapshots.stores import (
    Damaged,
    Manifest,
    Origin,
    OwnerFiles,
    Part,
    Postponed,
    Step,
    Store,
    part_name,
)

WRITERS = 4
READERS = 8
PART_BYTES = 1024 * 1024
MAX_STEPS = 100
SCAN_ATTEMPTS = 3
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
        origin = await self._paired_origin()
        async with self._locked(owner.digest[0], patience):
            return await self._save_and_unlist(owner, origin.id, afresh=True, notes=notes)

    async def save(self, this: Round) -> None:
        try:
            origin = await self._origin(this)
        except Postponed:
            this.postponed += 1
            return
        must_advance = this.manual or pairing.is_aged(origin)
        async for owners in changes.unsaved(self._database, this.until):
            if owners and must_advance:
                await self._advance(origin, this.patience)
                must_advance = False
            by_lock = defaultdict(list)
            for owner in owners:
                by_lock[owner.digest[0]].append(owner)
            work = [self._save_under(lock, group, origin.id, this) for lock, group in by_lock.items()]
            for failure in await asyncio.gather(*work, return_exceptions=True):
                if failure is not None:
                    raise failure
            if time.monotonic() > this.deadline:
                return

    async def _origin(self, this: Round) -> Origin:
        """An empty folder takes over from the one that this Redis was saved to before."""
        with suppress(ForeignFolder):
            return await self._paired_origin()
        known = await self._database.call("EXISTS", keys.ORIGIN)
        if known and this.manual and await self._in_thread(self.store.is_empty):
            raise StartupError(
                f"The workers do not keep their snapshots in {self.store.path}. Set STORYSTATE_DATA_DIR as they do."
            )
        async with self._locked("origin", this.patience):
            await self._follow_restore()
            try:
                return await self._paired_origin()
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
            raise ForeignFolder(self.store.path, fault)
        return origin

    async def _advance(self, origin: Origin, patience: float) -> None:
        """Left for a later round on a full disk, from which deletions must still be removed."""
        with suppress(Postponed, OSError):
            async with self._locked("origin", patience):
                if await self._paired_origin() == origin:
                    following = pairing.following(origin)
                    await pairing.note_generation(self._database, origin)
                    await self._in_thread(lambda: self.store.set_origin(following))
                    await pairing.note_generation(self._database, following)

    async def _save_under(self, lock: str, owners: list[Owner], origin: str, this: Round) -> None:
        try:
            async with self._writers, self._locked(lock, min(this.patience, this.deadline - time.monotonic())):
                for owner in owners:
                    await self._try_to_save(owner, origin, this)
        except Postponed:
            this.postponed += len(owners)

    async def _try_to_save(self, owner: Owner, origin: str, this: Round) -> None:
        if time.monotonic() > this.deadline:
            this.postponed += 1
            return
        if not await changes.is_unsaved(self._database, owner, this.until):
            return
        try:
            await self._save_and_unlist(owner, origin)
        except (Unavailable, ForeignFolder):
            raise
        except Postponed:
            this.postponed += 1
        except Exception as error:
            this.failures.append(error)
        else:
            this.saved += 1

    async def _save_and_unlist(
        self, owner: Owner, origin: str, *, afresh: bool = False, notes: Sequence[Entry] = ()
    ) -> Manifest | None:
        began, files = time.time(), self.store.of(owner)
        try:
            manifest = await self._save(owner, files, origin, afresh, notes)
        except Exception:
            with suppress(OSError):
                await self._in_thread(files.tidy)
            raise
        await changes.mark_saved(self._database, owner, began)
        return manifest

    async def _save(
        self, owner: Owner, folder: OwnerFiles, origin: str, afresh: bool, notes: Sequence[Entry]
    ) -> Manifest | None:
        before = await self._in_thread(folder.intact_manifest)
        if afresh or before is None or not owner.sections or _has_grown(before):
            before = Manifest(FORMAT_VERSION, "", 0, [])
        token = secrets.token_hex(8)
        taken = await changes.take(self._database, origin, owner, before.token, token, before.last_event)
        parts: list[Part] = []
        scanned: list[Field] = []
        for _ in range(SCAN_ATTEMPTS):
            if taken.status != "unknown":
                break
            # The scan is not of one moment, but what changed during it is taken afterwards, and comes later.
            before = Manifest(FORMAT_VERSION, "", 0, [])
            parts, scanned = await self._scan(owner, folder, token)
            taken = await changes.take(self._database, origin, owner, token, token, 0)
        if await self._has_changes(taken, folder):
            name = part_name(len(before.steps), len(parts), token)
            parts.append(await self._write(folder, name, chain(changes.entries_of(scanned), taken.entries(), notes)))
            steps = [*before.steps, Step(datetime.now(UTC), parts)]
            manifest = Manifest(FORMAT_VERSION, token, taken.last_event or before.last_event, steps)
            await self._in_thread(lambda: folder.publish(manifest))
            return manifest
        return None

    async def _has_changes(self, taken: Taken, folder: OwnerFiles) -> bool:
        match taken.status:
            case "foreign":
                raise ForeignFolder(self.store.path)
            case "unknown":
                raise Postponed
            case "deleted":
                await self._in_thread(folder.remove)
        return taken.status == "changes"

    async def _scan(self, owner: Owner, folder: OwnerFiles, token: str) -> tuple[list[Part], list[Field]]:
        """The parts that were filled, and the fields that are left over."""
        parts: list[Part] = []
        fields: list[Field] = []
        size = 0
        async for page in changes.scan(self._database, owner):
            for each in page:
                fields.append(each)
                if (size := size + len(each[1]) + len(each[2] or b"")) >= PART_BYTES:
                    parts.append(await self._write(folder, part_name(0, len(parts), token), changes.entries_of(fields)))
                    fields, size = [], 0
        return parts, fields

    async def _write(self, folder: OwnerFiles, name: str, entries: Iterable[Entry]) -> Part:
        """`entries` is lazy, so that it is converted in the thread too."""
        return await self._in_thread(lambda: folder.write(name, entries))

    @asynccontextmanager
    async def _locked(self, name: str, patience: float) -> AsyncIterator[None]:
        give_up = time.monotonic() + patience
        while (release := await self._try_lock(name)) is None:
            if time.monotonic() >= give_up:
                raise Postponed
            await asyncio.sleep(LOCK_POLL_SECONDS)
        try:
            yield
        finally:
            await release()

    async def _try_lock(self, name: str) -> Release | None:
        if not isinstance(folder := self.store, SnapshotFolder):
            return await try_lease(self._database, name)
        lock = await self._in_thread(lambda: folder.try_lock(name))
        return None if lock is None else lambda: self._in_thread(lock.close)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)


def _has_grown(manifest: Manifest) -> bool:
    """Whether the additions outweigh the first step, so that writing it all again costs no more than they did."""
    first, *added = manifest.steps
    return len(manifest.steps) >= MAX_STEPS or sum(step.bytes for step in added) > first.bytes
