"""Writing one owner's snapshot. The caller holds its lock."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain
from typing import Protocol, TypeVar

from storystate.storage.redis.database import Database
from storystate.storage.redis.format import FORMAT_VERSION
from storystate.storage.snapshots import changes
from storystate.storage.snapshots.changes import Field, Taken
from storystate.storage.snapshots.entries import Entry
from storystate.storage.snapshots.owners import Owner
from storystate.storage.snapshots.pairing import ForeignFolder
from storystate.storage.snapshots.stores import Manifest, Part, Postponed, Step, Store, part_name

PART_BYTES = 1024 * 1024
MAX_STEPS = 100
SCAN_ATTEMPTS = 3

T = TypeVar("T")

_NOTHING = Manifest(FORMAT_VERSION, "", 0, [])


class InThread(Protocol):
    def __call__(self, work: Callable[[], T]) -> Awaitable[T]: ...


class Writing:
    def __init__(self, database: Database, store: Store, in_thread: InThread, owner: Owner, origin: str) -> None:
        self._database = database
        self._store = store
        self._in_thread = in_thread
        self._owner = owner
        self._origin = origin
        self._files = store.of(owner)
        self._token = secrets.token_hex(8)
        # The snapshot that is added to, and what the new step has so far.
        self._before = _NOTHING
        self._parts: list[Part] = []
        self._scanned: list[Field] = []

    async def save(
        self, large: asyncio.Semaphore, *, is_new: bool = False, afresh: bool = False, notes: Sequence[Entry] = ()
    ) -> Manifest | None:
        """None if it is gone or archived. `large` is held while there is much to write."""
        began = time.time()
        try:
            found = None if is_new else await self._in_thread(self._files.intact_manifest)
            if found and self._owner.sections and not (afresh or _has_grown(found)):
                self._before = found
            if (taken := await self._take(self._before.token, if_small=True)).status != "large":
                manifest = await self._finish(taken, notes)
            else:
                async with large:
                    manifest = await self._finish(taken := await self._take_large(), notes)
        except Exception:
            with suppress(OSError):
                await self._in_thread(self._files.tidy)
            raise
        await changes.mark_saved(self._database, self._owner, began, self._token, was_removed=taken.status == "deleted")
        return manifest

    async def _take(self, since: str, *, if_small: bool = False) -> Taken:
        return await changes.take(
            *(self._database, self._origin, self._owner, since, self._token, self._before.last_event),
            if_small=if_small,
            late_seconds=self._store.late_seconds,
        )

    async def _take_large(self) -> Taken:
        taken = await self._take(self._before.token)
        for _ in range(SCAN_ATTEMPTS):
            if taken.status != "unknown":
                break
            # The scan is not of one moment, but what changed during it is taken afterwards, and comes later.
            seen = await self._scan()
            taken = await self._take(self._token)
            if taken.status == "changes" and not _is_complete(seen, taken):
                taken = Taken("unknown")
        return taken

    async def _scan(self) -> set[int]:
        """Returns the fingerprints of the fields' names."""
        self._before, self._parts, self._scanned = _NOTHING, [], []
        seen, size = set[int](), 0
        async for page in changes.scan(self._database, self._owner):
            seen.update(map(_fingerprint, page))
            for each in page:
                self._scanned.append(each)
                if (size := size + len(each[1]) + len(each[2] or b"")) >= PART_BYTES:
                    await self._in_thread(self._write_part)
                    size = 0
        return seen

    async def _finish(self, taken: Taken, notes: Sequence[Entry]) -> Manifest | None:
        match taken.status:
            case "foreign":
                raise ForeignFolder(self._store.path)
            case "unknown":
                raise Postponed
            case "deleted":
                await self._in_thread(self._files.remove)
            case "changes" | "whole":
                return await self._in_thread(lambda: self._publish(taken, notes))
        return None

    def _write_part(self, more: Iterable[Entry] = ()) -> None:
        name = part_name(len(self._before.steps), len(self._parts), self._token)
        self._parts.append(self._files.write(name, chain(changes.entries_of(self._scanned), more)))
        self._scanned = []

    def _publish(self, taken: Taken, notes: Sequence[Entry]) -> Manifest:
        if taken.status == "whole":
            self._before = _NOTHING
        self._write_part(chain(taken.entries(), notes))
        steps = [*self._before.steps, Step(datetime.now(UTC), self._parts)]
        manifest = Manifest(FORMAT_VERSION, self._token, taken.last_event or self._before.last_event, steps)
        self._files.publish(manifest)
        return manifest


def _fingerprint(field: Field) -> int:
    section, name, _ = field
    return hash((section, name))


def _is_complete(seen: set[int], later: Taken) -> bool:
    """A scan skips fields if another server continues it, as after a failover or when a slot has moved."""
    seen.difference_update(map(_fingerprint, later.fields))
    return len(seen) + sum(stored is not None for _, _, stored in later.fields) == later.field_count


def _has_grown(manifest: Manifest) -> bool:
    """Whether the additions outweigh the first step, so that writing it all again costs no more than they did."""
    first, *added = manifest.steps
    return len(manifest.steps) >= MAX_STEPS or sum(step.bytes for step in added) > first.bytes
