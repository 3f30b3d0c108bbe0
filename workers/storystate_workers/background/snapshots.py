"""Saves what has changed, at an interval and once more when the worker stops."""

import asyncio
import errno
import logging
import math
import os
import time
from contextlib import suppress

from opentelemetry import metrics

from storystate.errors import Unavailable
from storystate.loops import should_log
from storystate.settings import StartupError
from storystate.storage.snapshots.pairing import ForeignFolder
from storystate.storage.snapshots.saving import Round, Snapshots
from storystate.storage.snapshots.settings import SnapshotSettings
from storystate.storage.snapshots.status import report_failure
from storystate_workers.engine.services import Services

FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
DENIED = " Let the user {user} write there. On Kubernetes, a shared volume may ignore fsGroup."
LOCK_PATIENCE_SECONDS = 1

logger = logging.getLogger(__name__)
_meter = metrics.get_meter("storystate")
_writes = _meter.create_counter("storystate.snapshot.writes", description="Snapshots written or removed.")
failures = _meter.create_counter("storystate.snapshot.failures", description="Failures to save or to clear data.")


async def run(services: Services) -> None:
    for reason in ("disk_full", "io", "foreign_folder", "aof", "error"):
        # An alert on an increase needs the series from before the first failure.
        failures.add(0, {"reason": reason})
    with Snapshots(services.database, services.settings.data_dir) as snapshots:
        schedule = _Schedule(services, snapshots, SnapshotSettings.load().snapshot_seconds)
        saving = asyncio.create_task(schedule.keep_saving())
        try:
            await asyncio.shield(saving)
        finally:
            schedule.stop()
            await saving


class _Schedule:
    def __init__(self, services: Services, snapshots: Snapshots, seconds: float) -> None:
        self._services = services
        self._snapshots = snapshots
        self._seconds = seconds
        self._stopping = asyncio.Event()
        self._round = self._batch = Round(0)
        self._was_writable = False

    def stop(self) -> None:
        self._stopping.set()
        self._services.newcomers.end_batch()
        self._round.deadline = self._batch.deadline = 0

    async def keep_saving(self) -> None:
        await asyncio.gather(self._save_at_intervals(), self._save_newcomers())
        limit = self._services.settings.drain_seconds
        await self._save(last := Round(math.inf, limit, time.monotonic() + limit))
        if time.monotonic() > last.deadline and not last.failures:
            logger.warning("Stopping before every snapshot is written. The next worker will write the rest.")

    async def _save_at_intervals(self) -> None:
        """A change waits half of the promised time for others to join it, which leaves a quarter for the writing."""
        patience = 0.0
        while not self._stopping.is_set():
            self._services.newcomers.forget_trickle()
            began = time.monotonic()
            self._round = Round(time.time() - self._seconds / 2, patience, seconds=self._seconds / 4)
            await self._save(self._round)
            # The writer that was in the way may have had other owners to save.
            is_held_up = self._round.postponed and not self._round.failures
            patience = min(LOCK_PATIENCE_SECONDS, self._seconds / 30) if is_held_up else 0
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    self._stopping.wait(), began + (patience or self._seconds / 4) - time.monotonic()
                )

    async def _save_newcomers(self) -> None:
        while not self._stopping.is_set():
            roots = await self._services.newcomers.next_batch()
            if not self._stopping.is_set():
                self._batch = Round(math.inf, LOCK_PATIENCE_SECONDS, roots=roots)
                await self._save(self._batch)

    async def _save(self, this: Round) -> None:
        if not self._was_writable:
            await self._check_writable(this)
        try:
            await self._snapshots.save(this)
        except Unavailable:
            pass
        except Exception as error:
            this.failures.append(error)
        _writes.add(this.saved)
        for failure in this.failures:
            self._record(failure)
        if this.failures:
            with suppress(Unavailable):
                await report_failure(self._services.database, _reason(this.failures[-1]), max(self._seconds, 2))

    async def _check_writable(self, this: Round) -> None:
        try:
            await self._snapshots.check_writable()
            self._was_writable = True
        except OSError as error:
            this.failures.append(error)

    def _record(self, failure: Exception) -> None:
        reason = _reason(failure)
        failures.add(1, {"reason": reason})
        if not should_log("snapshot", reason):
            return
        if isinstance(failure, StartupError):
            logger.error("%s", failure)
        elif isinstance(failure, OSError):
            folder = self._snapshots.store.path
            advice = DENIED.format(user=os.geteuid()) if failure.errno in (errno.EACCES, errno.EROFS) else ""
            message = "Cannot write snapshots in %s (%s): %s. Redis still has the data.%s"
            logger.error(message, folder, reason, failure, advice)
        else:
            logger.error("A snapshot failed", exc_info=failure)


def _reason(failure: Exception) -> str:
    if isinstance(failure, OSError):
        return "disk_full" if failure.errno in FULL else "io"
    return "foreign_folder" if isinstance(failure, ForeignFolder) else "error"
