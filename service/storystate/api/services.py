"""What one API process holds for all of its requests."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from storystate.api.access import KeyRing
from storystate.api.connections import Connections
from storystate.api.rooms import Rooms
from storystate.api.user_gate import UserGate
from storystate.chat.attempts import Attempts
from storystate.contracts.conversations import WakeConversation
from storystate.contracts.jobs import Caller
from storystate.dispatch.dispatcher import Dispatcher
from storystate.errors import Unavailable
from storystate.models.client import Models
from storystate.settings import Settings
from storystate.storage.redis.database import Database, Subscriber
from storystate.storage.redis.format import check_format
from storystate.storage.state import stubs
from storystate.storage.tenancy.allowances import RateLimiter
from storystate.telemetry.reporting import telemetry


class Services:
    attempts: Attempts

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings.require_redis_url(), settings.redis_replicas)
        self.subscriber = Subscriber(self.database)
        self.dispatcher = Dispatcher(self.database, settings)
        stubs.wake_through(self.database, self._wake)
        self.key_ring = KeyRing(self.database, settings.admin_key)
        self.rate_limiter = RateLimiter(self.database)
        self.user_gate = UserGate(self.database, self.rate_limiter)
        self.connections = Connections(settings.connections, settings.client_seconds)
        self.rooms = Rooms(settings, self.connections.most)
        self.stopping = False
        self._endless: set[Callable[[], None]] = set()

    async def _wake(self, caller: Caller, conversation_id: str) -> None:
        """Only workers reach the snapshots."""
        woken = await self.dispatcher.to_conversation(caller, conversation_id, WakeConversation())
        woken.checked()

    @property
    def models(self) -> Models:
        return self.attempts.models

    def forget_access(self) -> None:
        """After a change to keys, tokens or limits. Other processes hear of it a moment later."""
        self.key_ring.forget()
        self.user_gate.forget()

    def stop(self) -> None:
        """End the streams that would otherwise keep the process from draining."""
        self.stopping = True
        for end in tuple(self._endless):
            end()

    @contextmanager
    def on_stopping(self, end: Callable[[], None]) -> Iterator[None]:
        self._endless.add(end)
        try:
            yield
        finally:
            self._endless.remove(end)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        # The API starts without Redis and answers 503. The workers, which do the writing, wait for this check.
        with suppress(Unavailable):
            await check_format(self.database)
        with (
            self.dispatcher.receiving(self.subscriber),
            self.key_ring.following(self.subscriber),
            self.user_gate.following(self.subscriber),
        ):
            try:
                async with (
                    self.subscriber.running(),
                    telemetry(self.database, "api"),
                    Attempts.open(self.database) as self.attempts,
                ):
                    yield
            finally:
                await self.database.close()
