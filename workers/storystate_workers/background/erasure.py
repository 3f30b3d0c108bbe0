"""Clears deleted data from Redis's append-only file within the time that the operator has promised."""

import asyncio
import logging
import time

from storystate.errors import Unavailable
from storystate.storage.redis.append_only_file import RewriteFailed, clear_deleted
from storystate.storage.snapshots.settings import SnapshotSettings
from storystate_workers.background.snapshots import failures
from storystate_workers.engine.services import Services

logger = logging.getLogger(__name__)


async def run(services: Services) -> None:
    seconds = SnapshotSettings.load().erasure_seconds
    while True:
        try:
            # A rewrite copies the whole data set, so deletions wait for others to share it.
            await clear_deleted(services.database, time.time() - seconds / 2)
        except Unavailable:
            pass
        except RewriteFailed as error:
            failures.add(1, {"reason": "aof"})
            logger.error("Deleted data is still in Redis's append-only file: %s", error)
        await asyncio.sleep(min(60, seconds / 4))
