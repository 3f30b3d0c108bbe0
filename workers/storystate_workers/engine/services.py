"""What one worker process holds for all of its jobs."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any, Self, TypeVar

from storystate.models.completion import Completion, Json
from storystate.settings import Settings
from storystate.storage.redis.database import Database
from storystate.storage.snapshots.newcomers import Newcomers
from storystate.storage.snapshots.settings import SnapshotSettings

T = TypeVar("T")
AskModel = Callable[[Json], Awaitable[Completion]]


class Services:
    def __init__(self, settings: Settings, offline_model: AskModel | None = None) -> None:
        """`storystate agent` has no Redis, and so no tenants and no other workers. It passes `offline_model`."""
        self.settings = settings
        self.offline_model = offline_model
        self.database = Database(settings.require_redis_url(), settings.redis_replicas)
        self.newcomers = Newcomers(SnapshotSettings.load().snapshot_seconds)
        self._opened: dict[object, asyncio.Task[Any]] = {}
        self._closing = AsyncExitStack()

    async def __aenter__(self) -> Self:
        self._closing.push_async_callback(self.database.close)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._closing.aclose()

    async def shared(self, opener: "Callable[[Services], AbstractAsyncContextManager[T]]") -> T:
        """What `opener` opens, such as the sandbox pool: opened at first use and closed with the worker."""
        if opener not in self._opened:
            self._opened[opener] = asyncio.create_task(self._closing.enter_async_context(opener(self)))
        opening: asyncio.Task[T] = self._opened[opener]
        return await asyncio.shield(opening)
