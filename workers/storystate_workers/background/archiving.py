"""Archives idle conversations, and wakes those that this worker's jobs and errands look for."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress

from opentelemetry import metrics

from storystate.contracts.jobs import Caller
from storystate.errors import Problem, Unavailable
from storystate.fairness.time_slices import in_slices
from storystate.loops import outlasting, should_log
from storystate.settings import StartupError
from storystate.storage.archive import archiving, idle, waking
from storystate.storage.archive.settings import ArchiveSettings
from storystate.storage.redis.database import Database
from storystate.storage.redis.format import readmit_first_release
from storystate.storage.redis.transaction import Stale
from storystate.storage.snapshots.pairing import ForeignFolder
from storystate.storage.snapshots.saving import Snapshots
from storystate.storage.snapshots.stores import Damaged, Postponed
from storystate.storage.state import stubs
from storystate_workers.engine.services import Services

# Each is held in memory while it is verified.
AT_ONCE = 2
# To wait for a snapshot's lock, which other conversations share.
LOCK_SECONDS = 10
LONGEST_PAUSE_SECONDS = 15
SOONEST_RETRY_SECONDS, LATEST_RETRY_SECONDS = 3, 300
# A request waits this long. The wake-up itself goes on, for the retry.
PATIENCE_SECONDS = 20

ADVICE = {
    "store": "is archived, and the store that holds it is not answering. Retry shortly.",
    "damaged": "is archived, and its snapshot is missing or damaged. Tell the operator, whose log names the file.",
    "error": "is archived, and could not be brought back. Tell the operator, whose log has the cause.",
}

logger = logging.getLogger(__name__)
_meter = metrics.get_meter("storystate")
_archivings = _meter.create_counter("storystate.archivings", description="Conversations that left Redis.")
_wakes = _meter.create_histogram(
    "storystate.wake.duration", "s", "Archived conversations that came back, by time taken."
)
_failures = _meter.create_counter("storystate.archive.failures", description="Failures to archive or to wake.")


class _Archive:
    def __init__(self, services: Services, snapshots: Snapshots) -> None:
        self._database = services.database
        self._snapshots = snapshots
        self.waking: dict[tuple[str, str], asyncio.Task[None]] = {}

    async def archive_idle(self, seconds: float, look_again: float) -> bool:
        """Whether more are waiting after `look_again` seconds, and the store is fit to take them."""
        roots = await idle.due(self._database, seconds)
        end = time.monotonic() + look_again
        while roots and await _to_its_end(self._archive_all(roots.take(AT_ONCE), seconds)):
            if time.monotonic() > end:
                return bool(roots)
        return False

    async def wake(self, caller: Caller, conversation_id: str) -> None:
        """Those who ask at the same time share one wake-up, and none of them can cancel it."""
        key = caller.namespace, conversation_id
        if (task := self.waking.get(key)) is None:
            task = self.waking[key] = asyncio.create_task(self._wake(caller, conversation_id))
            # Nobody may be waiting for its failure any more.
            task.add_done_callback(lambda _: self.waking.pop(key).cancelled() or task.exception())
        if not (await asyncio.wait([task], timeout=PATIENCE_SECONDS))[0]:
            raise Unavailable(f"The conversation {conversation_id!r} is still coming back from the archive. Retry.")
        task.result()

    async def _archive_all(self, roots: list[str], seconds: float) -> bool:
        """False if every one failed."""
        return any(await asyncio.gather(*(self._archive(root, seconds) for root in roots)))

    async def _archive(self, root: str, seconds: float) -> bool:
        retry = min(max(seconds, SOONEST_RETRY_SECONDS), LATEST_RETRY_SECONDS)
        try:
            with suppress(Stale, Postponed):
                if found := await idle.claim(self._database, root, seconds, retry):
                    _archivings.add(await archiving.archive(self._database, self._snapshots, found, LOCK_SECONDS))
        except Exception as error:
            # Those who write the snapshots report a foreign store, and say what to do.
            if not isinstance(error, Unavailable | ForeignFolder):
                _report("archive", error)
            return False
        return True

    async def _wake(self, caller: Caller, conversation_id: str) -> None:
        began = time.perf_counter()
        try:
            if await in_slices(caller.tenant, waking.wake(self._database, self._snapshots, caller, conversation_id)):
                _wakes.record(time.perf_counter() - began)
        except Problem as problem:
            # Whatever became of the wake-up, the request itself has done nothing.
            raise Unavailable(problem.detail) from None
        except Exception as error:
            raise Unavailable(f"The conversation {conversation_id!r} {ADVICE[_report('wake', error)]}") from None


async def run(services: Services) -> None:
    archive = await services.shared(_open)
    stubs.wake_through(services.database, archive.wake)
    for step in ("archive", "wake"):
        for reason in ADVICE:
            # An alert on an increase needs the series from before the first failure.
            _failures.add(0, {"step": step, "reason": reason})
    if (seconds := ArchiveSettings.load().archive_seconds) is None:
        await idle.enrol_again_later(services.database)
        await _until_all_are_awake(services.database)
        return
    pause = min(seconds / 4, LONGEST_PAUSE_SECONDS)
    while True:
        with outlasting("listing conversations for the archive"):
            await idle.enrol(services.database)
        with outlasting("archiving"):
            # A backlog is listed anew as often as a worker without one looks, so that it hides no other tenant's.
            if await archive.archive_idle(seconds, pause):
                continue
        await asyncio.sleep(pause)


async def _until_all_are_awake(database: Database) -> None:
    while True:
        with outlasting("looking for archived conversations"):
            if await readmit_first_release(database):
                return
        await asyncio.sleep(LONGEST_PAUSE_SECONDS)


async def _to_its_end(work: Coroutine[None, None, bool]) -> bool:
    """Cancelling a snapshot would release its lock while a thread still writes."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    finally:
        await asyncio.wait([task])


@asynccontextmanager
async def _open(services: Services) -> AsyncIterator[_Archive]:
    with Snapshots(services.database, services.settings.data_dir) as snapshots:
        archive = _Archive(services, snapshots)
        try:
            yield archive
        finally:
            for task in archive.waking.values():
                task.cancel()
            await asyncio.gather(*archive.waking.values(), return_exceptions=True)


def _report(step: str, error: Exception) -> str:
    """Returns the reason. Damage is logged for each file, and a store that is down once for them all."""
    reason = (
        "damaged" if isinstance(error, Damaged) else "store" if isinstance(error, OSError | StartupError) else "error"
    )
    _failures.add(1, {"step": step, "reason": reason})
    if should_log(step, str(error) if reason == "damaged" else reason):
        logger.error("Cannot %s a conversation (%s): %s", step, reason, error, exc_info=reason == "error" and error)
    return reason
