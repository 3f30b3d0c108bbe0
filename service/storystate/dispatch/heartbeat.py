"""Telling Redis that a worker is alive, and renewing the leases of its jobs."""

import asyncio
import secrets
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from storystate.loops import outlasting
from storystate.storage.queue.jobs import JobQueue
from storystate.storage.redis.database import RECONNECT_SECONDS, Database

BEATING = "heartbeat"
BEAT_SECONDS = 1
# An event loop that has not turned for this long is stuck, and its jobs should go to another worker.
STUCK_SECONDS = 30


class Heartbeat:
    """It has its own thread and connection, so that a worker busy with a very large job is not taken for dead."""

    def __init__(self, redis_url: str, running_jobs: Callable[[], list[str]]) -> None:
        self._redis_url = redis_url
        self._running_jobs = running_jobs
        self._name = secrets.token_hex(8)
        self._stopping = threading.Event()
        self._turned = time.monotonic()

    @asynccontextmanager
    async def beating(self) -> AsyncIterator[None]:
        beats = self._beat(asyncio.get_running_loop())
        thread = threading.Thread(target=asyncio.run, args=[beats], name=BEATING)
        thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            await asyncio.to_thread(thread.join)

    async def _beat(self, worker_loop: asyncio.AbstractEventLoop) -> None:
        database, pause = Database(self._redis_url), 0.0
        queue = JobQueue(database)
        while not self._stopping.wait(pause):
            pause = RECONNECT_SECONDS
            with outlasting(BEATING):
                worker_loop.call_soon_threadsafe(self._note_turn)
                if time.monotonic() - self._turned < STUCK_SECONDS:
                    await queue.heartbeat(self._name, self._running_jobs())
                    pause = BEAT_SECONDS
        with outlasting(BEATING):
            await queue.leave(self._name)
        await database.close()

    def _note_turn(self) -> None:
        self._turned = time.monotonic()
