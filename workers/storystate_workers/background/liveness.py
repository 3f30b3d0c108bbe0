"""A worker has no port to probe, so it touches a file for as long as its event loop turns and it can take jobs.

A Redis that is away does not count against it, since a restart would not help.
"""

import asyncio
import logging
from pathlib import Path

from storystate.dispatch.heartbeat import BEATING
from storystate.dispatch.worker import CLAIMING
from storystate.loops import is_failing
from storystate.settings import FromEnvironment
from storystate_workers.engine.services import Services

TOUCH_SECONDS = 2

logger = logging.getLogger(__name__)


class LivenessSettings(FromEnvironment, frozen=True, kw_only=True):
    liveness_file: Path | None = None


async def run(_: Services) -> None:
    file = LivenessSettings.load().liveness_file
    while file is not None:
        try:
            if not (is_failing(BEATING) or is_failing(CLAIMING)):
                await asyncio.to_thread(file.touch)
        except OSError as error:
            logger.error("Cannot touch the liveness file %s: %s", file, error.strerror)
        await asyncio.sleep(TOUCH_SECONDS)
