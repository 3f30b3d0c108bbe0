"""The worker process."""

import asyncio
import gc
import logging
import sys
from contextlib import suppress
from types import ModuleType

import uvloop

from storystate.discovery import modules_in
from storystate.dispatch.worker import LaneWorker
from storystate.errors import Unavailable
from storystate.fairness.threads import TenantThreads
from storystate.logs import configure_logging
from storystate.loops import outlasting
from storystate.settings import Settings, StartupError, check_all_settings
from storystate.storage.redis.database import RECONNECT_SECONDS
from storystate.storage.redis.format import check_format
from storystate.storage.redis.health import check_redis
from storystate.storage.snapshots.settings import open_store
from storystate.telemetry.reporting import telemetry
from storystate_workers import background, operations
from storystate_workers.engine.services import Services
from storystate_workers.work import job_functions

RESTART_SECONDS = 1
# A thread that computes keeps the event loop waiting for this long after each of its system calls.
SWITCH_SECONDS = 0.0005

logger = logging.getLogger("storystate_workers")


async def run(settings: Settings) -> None:
    modules_in(operations)
    chores = [module for module in modules_in(background) if hasattr(module, "run")]
    check_all_settings()
    # Only for its check of a bucket's settings. Nothing is sent.
    open_store(settings.data_dir)
    asyncio.get_running_loop().set_default_executor(TenantThreads())
    sys.setswitchinterval(SWITCH_SECONDS)
    async with Services(settings) as services, telemetry(services.database, "worker"):
        await _wait_for_redis(services)
        worker = LaneWorker(services.database, settings, job_functions(services))
        # Start-up leaves many objects that live for ever, and a full collection would pause to walk them all.
        gc.freeze()
        drained = asyncio.Event()
        async with asyncio.TaskGroup() as group:
            running = [group.create_task(_keep_running(chore, services, drained)) for chore in chores]
            logger.info("The worker is taking jobs")
            with suppress(asyncio.CancelledError):
                await worker.async_run()
            drained.set()
            for chore in running:
                chore.cancel()


async def _keep_running(chore: ModuleType, services: Services, drained: asyncio.Event) -> None:
    # A chore that fails as it tidies up hides its cancellation, so that alone would not end this loop.
    while not drained.is_set():
        with outlasting(chore.__name__):
            await chore.run(services)
            return
        await asyncio.sleep(RESTART_SECONDS)


async def _wait_for_redis(services: Services) -> None:
    while True:
        with suppress(Unavailable):
            await check_redis(services.database)
            return await check_format(services.database)
        await asyncio.sleep(RECONNECT_SECONDS)


def main() -> None:
    try:
        settings = Settings.load()
        configure_logging(settings)
        uvloop.run(run(settings))
    except StartupError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
