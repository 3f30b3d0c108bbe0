"""One pub/sub connection for a whole process."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from redis.exceptions import RedisError

from storystate.errors import Unavailable
from storystate.storage.database import RECONNECT_SECONDS, Database, Line

# Called with a message, or with None once subscribed, since messages may have been missed until then.
Listener = Callable[[bytes | None], None]

QUIET_SECONDS = 5


class Subscriber:
    def __init__(self, database: Database) -> None:
        self._line = Line(database.pool, self)
        self._subscribed: set[bytes] = set()
        self._listeners: dict[bytes, list[Listener]] = {}
        self._changed = asyncio.Event()

    @contextmanager
    def listening(self, channel: str, listener: Listener) -> Iterator[None]:
        name = channel.encode()
        listeners = self._listeners.setdefault(name, [])
        listeners.append(listener)
        self._changed.set()
        try:
            yield
        finally:
            listeners.remove(listener)
            if not listeners:
                del self._listeners[name]
                self._changed.set()

    async def run(self) -> None:
        try:
            while True:
                self._changed.clear()
                try:
                    await self._catch_up(self._subscribed)
                except (Unavailable, RedisError):
                    await asyncio.sleep(RECONNECT_SECONDS)
                    continue
                with suppress(TimeoutError):
                    async with asyncio.timeout(QUIET_SECONDS):
                        await self._changed.wait()
        finally:
            await self._line.close()

    def hear(self, channel: bytes, message: bytes | None) -> None:
        for listener in tuple(self._listeners.get(channel, ())):
            listener(message)

    def lose_connection(self) -> None:
        self._subscribed = set()
        self._changed.set()

    async def _catch_up(self, subscribed: set[bytes]) -> None:
        """The ping finds out about a connection that has died without a word."""
        added, dropped = self._listeners.keys() - subscribed, subscribed - self._listeners.keys()
        await asyncio.gather(
            self._line.call("PING"),
            *(self._line.call("SUBSCRIBE", channel) for channel in added),
            *(self._line.call("UNSUBSCRIBE", channel) for channel in dropped),
        )
        subscribed ^= added | dropped
        for channel in added:
            self.hear(channel, None)
