"""The replies that one API process is writing."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, Self

from storystate.chat.attempt import Attempt
from storystate.models.client import Models
from storystate.models.completion import Json
from storystate.storage.redis.database import Database

# How long an ending process waits for its stopped replies to be recorded.
CLOSING_SECONDS = 5


class Attempts:
    """Each has a task of its own, since it may outlive its request."""

    def __init__(self, models: Models) -> None:
        self.models = models
        self._running: dict[asyncio.Task[Json], Attempt] = {}

    @classmethod
    @asynccontextmanager
    async def open(cls, database: Database) -> AsyncIterator[Self]:
        async with Models.open(database) as models:
            attempts = cls(models)
            yield attempts
            for attempt in attempts._running.values():
                attempt.stop()
            if attempts._running:
                await asyncio.wait(list(attempts._running), timeout=CLOSING_SECONDS)

    def start(self, attempt: Attempt, until: Callable[[], Coroutine[Any, Any, None]] | None) -> asyncio.Task[Json]:
        """The attempt is stopped when `until` returns."""
        task = asyncio.create_task(attempt.run())
        self._running[task] = attempt
        task.add_done_callback(self._forget)
        if until is not None:
            watching = asyncio.create_task(until())
            watching.add_done_callback(lambda _: attempt.stop())
            task.add_done_callback(lambda _: watching.cancel())
        return task

    def _forget(self, task: asyncio.Task[Json]) -> None:
        del self._running[task]
        if not task.cancelled():
            # A failure is for the client to hear of, and it may have gone.
            task.exception()
